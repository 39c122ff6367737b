"""What init asks at a terminal."""

import asyncio
import getpass
import sys
from pathlib import Path

from gitea_mcp_py.config.settings import Settings, validate
from gitea_mcp_py.config.workspace import Workspace, remote_urls
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import parse_remote, repository_name
from gitea_mcp_py.setup.clients import known_clients
from gitea_mcp_py.setup.doctor import describe_server, describe_token
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call, Caller
from gitea_mcp_py.toolkit.default_repo import DefaultRepo

TOKEN_ATTEMPTS = 3


def ask(question: str, default: str = "") -> str:
    try:
        return input(f"{question} [{default}] " if default else f"{question} ").strip() or default
    except EOFError:
        raise KeyboardInterrupt from None


def ask_client() -> str:
    clients = known_clients().values()
    print("\n".join(f"{number}. {client.title}" for number, client in enumerate(clients, 1)))
    return ask("Which client?", next((client.title for client in clients if client.file.exists()), "Zed"))


def ask_host(settings: Settings) -> Settings:
    remotes = (remote.site for url in remote_urls(Path()).values() if (remote := parse_remote(url)))
    while True:
        try:
            host = validate({"host": ask("Your Gitea's address?", settings.host or next(remotes, ""))}).host
        except Failure as failure:
            print(failure.message.replace("GITEA_HOST:", "That"))
            continue
        if host:  # the environment's token must not go to another host
            return settings if host == settings.host else _change_settings(settings, host=host, access_token="")


def ask_token(settings: Settings) -> Settings:
    """Return the settings with a token that Gitea accepts. Ask for one if none is set."""
    if settings.token:
        print(asyncio.run(_describe_connection(settings)))
        return settings
    access = "Read" if settings.readonly else "Read and Write"
    print(f"\nCreate a token at {settings.host}/user/settings/applications")
    print(f"  {access}: repository, issue\n  Read: user, organization, notification")
    for attempts_left in reversed(range(TOKEN_ATTEMPTS)):
        try:
            token = validate({"access_token": getpass.getpass("Paste it (it is not shown): ").strip()}).token
            if not token:
                raise Failure(Code.AUTH, "Nothing was pasted.")
            print(asyncio.run(_describe_connection(_change_settings(settings, access_token=token))))
            break
        except EOFError:
            raise KeyboardInterrupt from None
        except Failure as failure:
            if failure.code not in (Code.AUTH, Code.SETUP) or not attempts_left:
                raise
            print("Gitea does not accept that. Try again.")
    return _change_settings(settings, access_token=token)


def _change_settings(settings: Settings, **changes: str) -> Settings:
    kept = {field: getattr(settings, field) for field in settings.model_fields_set - {"access_token_file"}}
    return validate(kept | changes)


def choose_project_repo(settings: Settings) -> str:
    """Return the default repository for a project's entry: GITEA_DEFAULT_REPO, or else the checkout's."""

    async def guess() -> DefaultRepo:
        app = App(settings)
        try:
            return await Call.start(app, Caller(settings.token, _current_folder)).default_repo()
        finally:
            await app.close()

    default = asyncio.run(guess())
    if default.name and not default.doubt:
        return default.name
    why = default.doubt or f"no remote of this checkout is on {settings.host}"
    if not sys.stdin.isatty():
        raise Failure(Code.SETUP, f"Which repository is this project's? Set GITEA_DEFAULT_REPO, since {why}.")
    return repository_name(ask(f"Which repository is this project's ({why})?", default.name), settings.host)


async def _current_folder() -> Workspace:
    return Workspace([Path()])


async def _describe_connection(settings: Settings) -> str:
    app = App(settings)
    try:
        gitea = app.client(settings.token)
        return f"{await describe_server(gitea)}: {await describe_token(gitea)}."
    finally:
        await app.close()
