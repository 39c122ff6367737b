"""The questions that init asks: which client, which Gitea, and which token."""

import asyncio
import getpass
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
import yaml

from gitea_mcp_py.config.settings import Settings, validate
from gitea_mcp_py.config.workspace import remote_urls
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import parse_remote
from gitea_mcp_py.gitea.policy.rules import TOKEN_AREAS
from gitea_mcp_py.gitea.site import version_of
from gitea_mcp_py.setup.clients import client_key, known_clients
from gitea_mcp_py.setup.doctor import describe_server, describe_token
from gitea_mcp_py.toolkit.app import App

TOKEN_ATTEMPTS = 3
SECONDS_TO_FIND_A_SERVER = 5


def ask(question: str, default: str = "") -> str:
    try:
        return input(f"{question} [{default}] " if default else f"{question} ").strip() or default
    except EOFError:
        raise KeyboardInterrupt from None


def confirm(question: str) -> bool:
    return ask(question, "yes").lower() in ("y", "yes")


def ask_client() -> str:
    clients = known_clients().values()
    print("\n".join(f"{number}. {client.title}" for number, client in enumerate(clients, 1)))
    while True:
        try:
            return client_key(ask("Which client?", next((one.title for one in clients if one.file.exists()), "Zed")))
        except Failure as failure:
            print(failure.message)


def ask_host(settings: Settings, earlier_host: str) -> Settings:
    """Ask for an address until a Gitea answers there. Any link into it will do."""
    remotes = [remote.site for url in remote_urls(Path()).values() if (remote := parse_remote(url))]
    default = settings.host or earlier_host or next(iter([*remotes, *tea_logins()]), "")
    while True:
        try:
            host = asyncio.run(find_server(settings, ask("Your Gitea's address?", default)))
        except Failure as failure:
            print(failure.message.replace("GITEA_HOST:", "That"))
            continue
        # The environment's token must not go to another host.
        return settings if host == settings.host else _change_settings(settings, host=host, access_token="")


async def find_server(settings: Settings, typed: str) -> str:
    """Return the address under which Gitea's API answers, or raise why the likeliest one does not. No token is sent."""
    failures = []
    for host in _candidate_hosts(typed):
        try:
            app = App(_change_settings(settings, host=host, access_token="", timeout=str(SECONDS_TO_FIND_A_SERVER)))
        except Failure as failure:
            failures.append(failure)
            continue
        try:
            await version_of(app.client(""))
        except Failure as failure:
            if failure.code is not Code.AUTH:  # a site that requires sign-in
                failures.append(failure)
                continue
        finally:
            await app.close()
        return app.settings.host
    raise failures[0] if failures else Failure(Code.SETUP, "Give an address, such as https://git.example.com.")


def _candidate_hosts(typed: str) -> Iterator[str]:
    """Yield the site and then each longer part of the path, with https and then, unless a scheme was typed, http."""
    if re.match(r"ssh://|[\w.-]+@", typed) and (remote := parse_remote(typed)):
        typed = remote.site
    schemes = [""] if "://" in typed else ["https://", "http://"]
    for scheme in schemes if typed else ():
        with suppress(ValueError):
            url = urlsplit(scheme + typed)
            folders = url.path.strip("/").split("/") if url.path.strip("/") else []
            for depth in range(min(len(folders), 3) + 1):
                yield "/".join([f"{url.scheme}://{url.netloc}", *folders[:depth]])


def tea_logins() -> dict[str, str]:
    """Return the token for each address that tea, Gitea's own command line, is signed in to. OAuth tokens expire."""
    for file in (
        platformdirs.user_config_path("tea", appauthor=False) / "config.yml",
        Path.home() / ".tea" / "tea.yml",
    ):
        with suppress(OSError, yaml.YAMLError, TypeError, KeyError, AttributeError):
            logins = yaml.safe_load(file.read_bytes())["logins"]
            lasting = [login for login in logins if login.get("token") and not login.get("refresh_token")]
            return {login["url"].rstrip("/"): str(login["token"]) for login in lasting}
    return {}


def ask_token(settings: Settings) -> Settings:
    """Return the settings with a token that Gitea accepts. If none is set, offer tea's, or ask for one."""
    if settings.token:
        return _with_checked_token(settings, settings.token)
    if (token := tea_logins().get(settings.host)) and confirm("tea is signed in there. Use its token too?"):
        with suppress(Failure):
            return _with_checked_token(settings, token)
        print("Gitea does not accept tea's token.")
    print(f"\nCreate a token at {settings.host}/user/settings/applications")
    print(f"  {'Read' if settings.readonly else 'Read and Write'}: {', '.join(TOKEN_AREAS)}")
    for _ in range(TOKEN_ATTEMPTS):
        try:
            return _with_checked_token(settings, getpass.getpass("Paste it (it is not shown): ").strip())
        except EOFError:
            raise KeyboardInterrupt from None
        except Failure as failure:
            error = failure
            is_wrong = failure.code in (Code.AUTH, Code.SETUP)
            print(
                "Gitea does not accept that. Try again." if is_wrong else f"{failure.message} Paste it again to retry."
            )
    raise error


def _with_checked_token(settings: Settings, token: str) -> Settings:
    async def describe() -> str:
        app = App(settings)
        try:
            gitea = app.client(settings.token)
            return f"{await describe_server(gitea)}: {await describe_token(gitea)}."
        finally:
            await app.close()

    if not token:
        raise Failure(Code.AUTH, "Nothing was pasted.")
    if token != settings.token:
        settings = _change_settings(settings, access_token=token)
    print(asyncio.run(describe()))
    return settings


def _change_settings(settings: Settings, **changes: str) -> Settings:
    kept = {field: getattr(settings, field) for field in settings.model_fields_set - {"access_token_file"}}
    return validate(kept | changes)
