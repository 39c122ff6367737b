"""`init`: from nothing to a working entry in a client's settings."""

import asyncio
import getpass
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from gitea_mcp_py import NAME
from gitea_mcp_py.config.settings import Settings, as_text, validate, variable
from gitea_mcp_py.config.sources import read_env_file
from gitea_mcp_py.config.workspace import remote_urls
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import parse_remote
from gitea_mcp_py.setup.clients import Client, client_key, known_clients, write_privately
from gitea_mcp_py.setup.doctor import describe_server, describe_token
from gitea_mcp_py.setup.entries import ServerEntry
from gitea_mcp_py.setup.launcher import MOUNTS, in_docker, installed_command
from gitea_mcp_py.toolkit.app import App

CONNECTION = ("insecure", "ca_cert", "client_cert", "client_key", "unix_socket")
LIMITS = ("readonly", "scopes", "tools", "allowed_repos")
PERMISSIONS = ("allow_dangerous", "upload_dir")
TOKEN_ATTEMPTS = 3


@dataclass(frozen=True)
class Choices:
    client: str | None
    name: str
    yes: bool
    only_print: bool
    docker_image: str | None


def init(settings: Settings, choices: Choices) -> int:
    if not re.fullmatch(r"[\w-]{1,40}", choices.name, re.ASCII):
        raise Failure(Code.SETUP, "--name takes letters, digits, - and _.")
    may_ask = sys.stdin.isatty() and not choices.yes and not (choices.only_print and choices.client and settings.host)
    if not may_ask and not (
        choices.client and settings.host and (choices.only_print or (choices.yes and settings.token))
    ):
        raise Failure(Code.SETUP, "Without questions, init needs --client, --yes, GITEA_HOST and GITEA_ACCESS_TOKEN.")
    key = client_key(choices.client or _ask_client())
    client = known_clients()[key]
    if may_ask:
        settings = _with_confirmed_host(settings)
    token_file = platformdirs.user_config_path(NAME, appauthor=False) / "tokens" / f"{key}-{choices.name}"

    if choices.only_print:
        token_file = settings.access_token_file or token_file
        print(_shown(client, choices.name, _entry(client, choices, settings, token_file, ServerEntry({}, {}, None))))
        print(f"That goes in {client.file}, and the token alone in {token_file}.", file=sys.stderr)
        return 0

    entry = _entry(client, choices, settings, token_file, client.server_entry(choices.name))
    is_news = client.edited(choices.name, entry) is not None  # also finds a file that cannot be read, before the token
    token = _checked_token(settings)
    if is_news:
        verb = "replaces the entry of that name in" if client.entry(choices.name) else "is added to"
        print(f"\nThis {verb} {client.file}:\n{_shown(client, choices.name, entry)}")
    if may_ask and _ask("Write it?" if is_news else "Store the token?", "yes").lower() not in ("y", "yes"):
        print("Nothing was written.")
        return 1
    _write(client, choices.name, entry, token_file, token)
    if settings.extra_headers:
        print("GITEA_EXTRA_HEADERS may hold secrets, so it was not written. Add it to the entry's env yourself.")
    named = "" if choices.name == "gitea" else f" --name {choices.name}"
    print(f"Restart {client.title}. If it does not work, run `{NAME} doctor --client {key}{named}`.")
    return 0


def _write(client: Client, name: str, entry: Mapping[str, object], token_file: Path, token: str) -> None:
    try:
        text = client.edited(name, entry)  # afresh: the client may have saved its settings while we asked
        write_privately(token_file, f"{token}\n".encode())
        print(f"The token is in {token_file}, for you alone to read.")
        if text is None:
            print(f"{client.file} is already so.")
        else:
            backup = client.save(text)
            print(f"Wrote {client.file}" + (f"; the earlier one is {backup.name}." if backup else "."))
    except OSError as error:
        raise Failure(Code.FORBIDDEN, f"{error}. Use --print, and add the entry yourself.") from None


def _entry(
    client: Client, choices: Choices, settings: Settings, token_file: Path, earlier: ServerEntry
) -> dict[str, object]:
    variables, env_file = _kept(earlier, settings.host, may_keep_file=not choices.docker_image)
    variables |= {"GITEA_HOST": settings.host, "GITEA_ACCESS_TOKEN_FILE": str(token_file)}
    for setting in (*CONNECTION, *LIMITS, *PERMISSIONS):
        value = getattr(settings, setting)
        if value or (env_file and value is False and setting in settings.model_fields_set):  # the file may say true
            variables[variable(setting)] = as_text(value)
        elif setting in settings.model_fields_set:  # switched off in so many words
            variables.pop(variable(setting), None)
    if choices.docker_image:
        command, variables = in_docker(choices.docker_image, variables)
    else:
        command = installed_command() + (["--env-file", str(env_file)] if env_file else [])
    return {**client.extra, "command": command[0], "args": command[1:], "env": variables}


def _kept(earlier: ServerEntry, host: str, *, may_keep_file: bool) -> tuple[dict[str, str], Path | None]:
    """What the user has added to the entry stays, and so does its env file. For another Gitea only its limits do."""
    in_file = read_env_file(earlier.env_file) if earlier.env_file else {}
    limits = set(map(variable, LIMITS))
    every = {name.upper(): value for name, value in in_file.items() if value.strip()} | earlier.as_variables
    is_same_gitea = validate({"host": every.get("GITEA_HOST", "").strip()}).host == host
    kept = {name: value for name, value in every.items() if name in limits}
    if not is_same_gitea:
        return kept, None
    own = {name: value for name, value in earlier.as_variables.items() if not value.startswith(MOUNTS)}
    for name in ("GITEA_ACCESS_TOKEN", "MCP_MODE"):
        own.pop(name, None)
    return (own, earlier.env_file) if may_keep_file else (own | kept, None)


def _shown(client: Client, name: str, entry: Mapping[str, object]) -> str:
    """A variable that we did not set ourselves may hold a secret."""
    ours = {variable(field) for field in ("host", "access_token_file", *CONNECTION, *LIMITS, *PERMISSIONS)}
    variables = entry["env"]
    assert isinstance(variables, dict)
    shown = {key: value if key in ours else "(as it was)" for key, value in variables.items()}
    return json.dumps({client.section: {name: {**entry, "env": shown}}}, indent=2)


def _ask(question: str, default: str = "") -> str:
    try:
        return input(f"{question} [{default}] " if default else f"{question} ").strip() or default
    except EOFError:
        raise KeyboardInterrupt from None


def _ask_client() -> str:
    clients = known_clients().values()
    print("\n".join(f"{number}. {client.title}" for number, client in enumerate(clients, 1)))
    return _ask("Which client?", next((client.title for client in clients if client.file.exists()), "Zed"))


def _with_confirmed_host(settings: Settings) -> Settings:
    remotes = (remote.site for url in remote_urls() if (remote := parse_remote(url)))
    while True:
        try:
            host = validate({"host": _ask("Your Gitea's address?", settings.host or next(remotes, ""))}).host
        except Failure as failure:
            print(failure.message.replace("GITEA_HOST:", "That"))
            continue
        if host:  # the environment's token is for the environment's host alone
            return settings if host == settings.host else _with(settings, host=host, access_token="")


def _checked_token(settings: Settings) -> str:
    if settings.token:
        print(asyncio.run(_greeting(settings)))
        return settings.token
    access = "Read" if settings.readonly else "Read and Write"
    print(f"\nMake a token at {settings.host}/user/settings/applications")
    print(f"  {access}: repository, issue\n  Read: user, organization, notification")
    for attempts_left in reversed(range(TOKEN_ATTEMPTS)):
        try:
            token = validate({"access_token": getpass.getpass("Paste it (it is not shown): ").strip()}).token
            if not token:
                raise Failure(Code.AUTH, "Nothing was pasted.")
            print(asyncio.run(_greeting(_with(settings, access_token=token))))
            break
        except EOFError:
            raise KeyboardInterrupt from None
        except Failure as failure:
            if failure.code not in (Code.AUTH, Code.SETUP) or not attempts_left:
                raise
            print("Gitea does not accept that. Try again.")
    return token


def _with(settings: Settings, **changes: str) -> Settings:
    kept = {field: getattr(settings, field) for field in settings.model_fields_set - {"access_token_file"}}
    return validate(kept | changes)


async def _greeting(settings: Settings) -> str:
    app = App(settings)
    try:
        gitea = app.client(settings.token)
        return f"{await describe_server(gitea)}: {await describe_token(gitea)}."
    finally:
        await app.close()
