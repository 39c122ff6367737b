"""The questions that init asks: which client, which Gitea, which token, and which Woodpecker."""

import asyncio
import getpass
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
import yaml

from gitea_mcp_py.config.settings import Settings, validate
from gitea_mcp_py.config.workspace import remote_urls
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import parse_remote
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.policy.rules import TOKEN_AREAS
from gitea_mcp_py.gitea.site import version_of
from gitea_mcp_py.setup.clients import client_key, known_clients
from gitea_mcp_py.setup.doctor import describe_server, describe_token, describe_woodpecker
from gitea_mcp_py.setup.entry_plan import CONNECTION
from gitea_mcp_py.setup.stored import Login
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.tools.ci.pipeline_files import FOLDER, SINGLE_FILES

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


def ask_host(settings: Settings, earlier_host: str, logins: Mapping[str, Login]) -> Settings:
    """Ask for an address until a Gitea answers there. Any link into it will do."""
    remotes = [remote.site for url in remote_urls(Path()).values() if (remote := parse_remote(url))]
    default = settings.host or earlier_host or next(iter([*logins, *remotes, *tea_logins()]), "")
    while True:
        typed = ask("Your Gitea's address?", default)
        connected = with_stored_connection(settings, logins.get(typed.rstrip("/")))
        try:
            host = asyncio.run(find_server(connected, typed))
        except Failure as failure:
            print(failure.message.replace("GITEA_HOST:", "That"))
            continue
        if settings.host in (host, typed):
            return _change_settings(connected, host=host)
        return _change_settings(connected, host=host, access_token="")  # the environment's token is for another host


def with_stored_connection(settings: Settings, login: Login | None) -> Settings:
    """Return the settings with what a stored entry needs to reach its Gitea, such as a private CA."""
    if not login:
        return settings
    only_stored = login.settings.model_fields_set - settings.model_fields_set
    needed = only_stored.intersection(["extra_headers", *CONNECTION])
    return _change_settings(settings, **{name: getattr(login.settings, name) for name in needed})


def with_stored_host(settings: Settings, logins: Mapping[str, Login]) -> Settings:
    """Return the settings with the only stored address, if they have neither an address nor a token of their own."""
    if len(logins) == 1 and not settings.host and not settings.token:
        settings = _change_settings(settings, host=next(iter(logins)))
    return with_stored_connection(settings, logins.get(settings.host))


def without_link(settings: Settings) -> Settings:
    """Return the settings with Gitea's own address, if GITEA_HOST holds a link to one of its pages."""
    if not urlsplit(settings.host).path:
        return settings
    with suppress(Failure):
        _describe_with(settings, describe_server)
        return settings
    return _change_settings(settings, host=asyncio.run(find_server(settings, settings.host)))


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


def ask_token(settings: Settings, login: Login | None, *, may_ask: bool) -> Settings:
    """Return the settings with a token that Gitea accepts: the one that is set, a stored one, tea's, or a new one."""
    if settings.token:
        return _with_checked_token(settings, settings.token)
    if login and not may_ask:
        return _with_stored_tokens(settings, login)
    if login and confirm(f"Use the token that is stored for {login.client.title}?"):
        try:
            return _with_stored_tokens(settings, login)
        except Failure as failure:
            print(failure.message)
    if (token := tea_logins().get(settings.host)) and confirm("tea is signed in there. Use its token too?"):
        with suppress(Failure):
            return _with_checked_token(settings, token)
        print("Gitea does not accept tea's token.")
    print(f"\nCreate a token at {settings.host}/user/settings/applications")
    print(f"  {describe_scopes_to_choose(read_only=settings.readonly)}")
    return _paste_until_accepted("Paste it (it is not shown): ", partial(_with_checked_token, settings), "Gitea")


def describe_scopes_to_choose(*, read_only: bool) -> str:
    """Say what to choose on the page that creates a token. The bundle and the docs say the same."""
    access = "Read" if read_only else "Read and Write"
    return f"{access}: {', '.join(TOKEN_AREAS)}. To administer the site, also admin."


def _with_stored_tokens(settings: Settings, login: Login) -> Settings:
    """Return the settings with a stored entry's token, and with its Woodpecker if it has one."""
    stored = login.settings
    settings = _with_checked_token(settings, stored.token)
    if stored.woodpecker_server and not settings.woodpecker_server:
        return _change_settings(
            settings, woodpecker_server=stored.woodpecker_server, woodpecker_token=stored.woodpecker_token
        )
    return settings


def _paste_until_accepted(prompt: str, check: Callable[[str], Settings], server: str) -> Settings:
    for _ in range(TOKEN_ATTEMPTS):
        try:
            return check(getpass.getpass(prompt).strip())
        except EOFError:
            raise KeyboardInterrupt from None
        except Failure as failure:
            error = failure
            if failure.code in (Code.AUTH, Code.SETUP):
                print(f"{server} does not accept that. Try again.")
            else:
                print(f"{failure.message} Paste it again to retry.")
    raise error


def _with_checked_token(settings: Settings, token: str) -> Settings:
    async def describe(gitea: Gitea) -> str:
        return f"{await describe_server(gitea)}: {await describe_token(gitea)}."

    if not token:
        raise Failure(Code.AUTH, "Nothing was pasted.")
    if token != settings.token:
        settings = _change_settings(settings, access_token=token)
    print(_describe_with(settings, describe))
    return settings


def ask_woodpecker(settings: Settings, *, may_ask: bool) -> Settings:
    """Return the settings with a Woodpecker that accepts its token. Ask only where there is a sign of one."""
    is_configured_here = any(Path(name).exists() for name in (FOLDER, *SINGLE_FILES))
    while may_ask and is_configured_here and not settings.woodpecker_server:
        if not (address := ask("This project uses Woodpecker. Its address (Enter skips this)?")):
            break
        try:  # the environment's token must not go to another host
            site = re.sub(r"/(repos|user)(/.*)?$", "", address)
            settings = _checked_woodpecker(_change_settings(settings, woodpecker_server=site, woodpecker_token=""))
        except Failure as failure:
            print(failure.message)
    if may_ask and settings.woodpecker_server and not settings.woodpecker_token.get_secret_value():
        print(f"Private projects need your token from {settings.woodpecker_server}/user/cli-and-api")
        return _paste_until_accepted(
            "Paste it, or nothing (it is not shown): ",
            lambda token: _checked_woodpecker(_change_settings(settings, woodpecker_token=token)),
            "Woodpecker",
        )
    return _checked_woodpecker(settings) if settings.woodpecker_server else settings


def _checked_woodpecker(settings: Settings) -> Settings:
    print(f"Woodpecker: {_describe_with(settings, describe_woodpecker)}.")
    return settings


def _describe_with(settings: Settings, describe: Callable[[Gitea], Awaitable[str]]) -> str:
    async def run() -> str:
        app = App(settings)
        try:
            return await describe(app.client(settings.token))
        finally:
            await app.close()

    return asyncio.run(run())


def _change_settings(settings: Settings, **changes: object) -> Settings:
    files = {"access_token_file", "woodpecker_token_file"}
    kept = {field: getattr(settings, field) for field in settings.model_fields_set - files}
    return validate(kept | changes)
