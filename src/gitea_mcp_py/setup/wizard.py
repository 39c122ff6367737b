"""The `init` command, which asks a few questions and writes a working entry into a client's configuration."""

import asyncio
import getpass
import hashlib
import re
import sys
from pathlib import Path
from typing import NamedTuple

import platformdirs

from gitea_mcp_py import NAME
from gitea_mcp_py.config.launcher import with_runnable_commands
from gitea_mcp_py.config.settings import Settings, validate
from gitea_mcp_py.config.workspace import Workspace, remote_urls
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import parse_remote, repository_name
from gitea_mcp_py.setup.clients import Client, KeyValues, Target, known_clients
from gitea_mcp_py.setup.doctor import describe_server, describe_token
from gitea_mcp_py.setup.entries import Launch, ServerEntry
from gitea_mcp_py.setup.entry_plan import (
    ASK_BEFORE_READS,
    codex_output_limits,
    format_for_display,
    opencode_ask_rules,
    plan_launch,
    rules_to_allow_reads,
)
from gitea_mcp_py.storage import write_privately
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call, Caller
from gitea_mcp_py.toolkit.repo_argument import DefaultRepo

TOKEN_ATTEMPTS = 3


class Choices(NamedTuple):
    target: Target
    yes: bool
    only_print: bool
    docker_image: str | None
    allow_reads: bool


def init(settings: Settings, choices: Choices) -> int:
    """Ask for the client, host and token, write the entry, and return the exit status."""
    target, may_ask = choices.target, _may_ask(settings, choices)
    client = target.resolve_client(target.client or ask_client())
    if may_ask:
        settings = ask_host(settings)
    token_file = _token_file(client, target, settings.host)
    if choices.only_print:
        token_file = settings.access_token_file or token_file
        print(format_for_display(client, target.name, _build_launch(settings, choices, token_file, Launch([], {}))))
        print(f"That goes in {client.file}, and the token alone in {token_file}.", file=sys.stderr)
        return 0

    earlier = client.launch(target.name)  # finds a file that cannot be read, before the token is asked for
    settings = ask_token(settings)
    launch = _build_launch(settings, choices, token_file, earlier)
    has_changes = client.text_with_values(_values_to_write(client, target.name, launch)) is not None
    if has_changes:
        verb = "replaces the entry of that name in" if client.entry(target.name) else "is added to"
        print(f"\nThis {verb} {client.file}:\n{format_for_display(client, target.name, launch)}")
    if may_ask and not _confirm("Write it?" if has_changes else "Store the token?"):
        print("Nothing was written.")
        return 1
    try:
        write_privately(token_file, f"{settings.token}\n".encode())
        print(f"The token is in {token_file}, which only you can read.")
        _save(client, _values_to_write(client, target.name, launch))  # read again, as the client may have saved since
        if client.key in ASK_BEFORE_READS:
            _offer_reading_tools(client, choices, may_ask=may_ask)
    except OSError as error:
        raise Failure(Code.FORBIDDEN, f"{error}. Use --print, and add the entry yourself.") from None
    _print_next_steps(client, target, settings)
    return 0


def _may_ask(settings: Settings, choices: Choices) -> bool:
    """Return whether init may ask questions. Raise if it may not, and an answer is missing."""
    if not re.fullmatch(r"[\w-]{1,40}", choices.target.name, re.ASCII):
        raise Failure(Code.SETUP, "--name takes letters, digits, - and _.")
    knows_where = choices.target.client and settings.host
    if sys.stdin.isatty() and not choices.yes and not (choices.only_print and knows_where):
        return True
    if not (knows_where and (choices.only_print or (choices.yes and settings.token))):
        raise Failure(Code.SETUP, "Without questions, init needs --client, --yes, GITEA_HOST and GITEA_ACCESS_TOKEN.")
    return False


def _token_file(client: Client, target: Target, host: str) -> Path:
    """Return the path of the entry's token file. Each entry has its own, so another Gitea never gets this token."""
    name = f"{client.key}-{target.name}"
    if target.is_project or target.file:
        name += "-" + hashlib.sha256(f"{client.file} {host}".encode()).hexdigest()[:8]
    return platformdirs.user_config_path(NAME, appauthor=False) / "tokens" / name


def _build_launch(settings: Settings, choices: Choices, token_file: Path, earlier: Launch) -> Launch:
    repository = choose_project_repo(settings) if choices.target.is_project else ""
    entry = ServerEntry.read(earlier)
    return plan_launch(settings, token_file, entry, docker_image=choices.docker_image, repository=repository)


def _values_to_write(client: Client, name: str, launch: Launch) -> KeyValues:
    approvals = opencode_ask_rules(client, name) if client.key == "opencode" else {}
    limits = codex_output_limits(client, name) if client.key == "codex" else {}
    return {**approvals, **client.entry_values(name, launch), **limits}


def _save(client: Client, values: KeyValues) -> None:
    text = client.text_with_values(values)
    if text is None:
        print(f"{client.file} is already up to date.")
        return
    backup = client.save(text)
    print(f"Wrote {client.file}" + (f"; the earlier one is {backup.name}." if backup else "."))


def _offer_reading_tools(client: Client, choices: Choices, *, may_ask: bool) -> None:
    if choices.target.is_project:  # a project cannot grant permissions
        client = known_clients()[client.key]
    values = rules_to_allow_reads(client, choices.target.name)
    if not values:
        return
    asks = f"{client.title} asks before every call."
    if choices.allow_reads or (may_ask and _confirm(f"{asks} Let it run the reading tools without asking?")):
        _save(client, values)
    elif not may_ask:
        print(f"{asks} To let it run the reading tools without asking, add --allow-reads.")


def _print_next_steps(client: Client, target: Target, settings: Settings) -> None:
    if settings.extra_headers:
        print("GITEA_EXTRA_HEADERS may hold secrets, so it was not written. Add it to the entry's env yourself.")
    if client.is_disabled(target.name):
        print(f"The entry is disabled. Switch it on in {client.title}.")
    if target.is_project:
        print(f"{client.file.name} holds no token, but its paths are this machine's.")
    print(
        with_runnable_commands(
            f"Restart {client.title}. If it does not work, run `{NAME} doctor {target.flags(client)}`."
        )
    )


def _confirm(question: str) -> bool:
    return ask(question, "yes").lower() in ("y", "yes")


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
