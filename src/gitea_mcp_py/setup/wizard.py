"""`init`: from nothing to a working entry in a client's settings."""

import hashlib
import re
import sys
from pathlib import Path
from typing import NamedTuple

import platformdirs

from gitea_mcp_py import NAME
from gitea_mcp_py.config.folders import write_privately
from gitea_mcp_py.config.launcher import with_runnable_commands
from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.setup.approvals import (
    ASK_BEFORE_READS,
    codex_whole_pages,
    opencode_writing_tools,
    reading_tools_allowed,
)
from gitea_mcp_py.setup.clients import Client, KeyValues, Target, known_clients
from gitea_mcp_py.setup.entries import Launch, ServerEntry
from gitea_mcp_py.setup.entry_plan import planned_launch, shown
from gitea_mcp_py.setup.questions import ask, ask_client, checked_token, repository_here, with_confirmed_host


class Choices(NamedTuple):
    target: Target
    yes: bool
    only_print: bool
    docker_image: str | None
    allow_reads: bool


def init(settings: Settings, choices: Choices) -> int:
    target, may_ask = choices.target, _may_ask(settings, choices)
    client = target.resolved(target.client or ask_client())
    if may_ask:
        settings = with_confirmed_host(settings)
    token_file = _token_file(client, target, settings.host)
    if choices.only_print:
        token_file = settings.access_token_file or token_file
        print(shown(client, target.name, _launch(settings, choices, token_file, Launch([], {}))))
        print(f"That goes in {client.file}, and the token alone in {token_file}.", file=sys.stderr)
        return 0

    earlier = client.launch(target.name)  # finds a file that cannot be read, before the token is asked for
    settings = checked_token(settings)
    launch = _launch(settings, choices, token_file, earlier)
    is_news = client.edited(_values(client, target.name, launch)) is not None
    if is_news:
        verb = "replaces the entry of that name in" if client.entry(target.name) else "is added to"
        print(f"\nThis {verb} {client.file}:\n{shown(client, target.name, launch)}")
    if may_ask and not _agrees("Write it?" if is_news else "Store the token?"):
        print("Nothing was written.")
        return 1
    try:
        write_privately(token_file, f"{settings.token}\n".encode())
        print(f"The token is in {token_file}, for you alone to read.")
        _save(client, _values(client, target.name, launch))  # afresh: the client may have saved while we asked
        if client.key in ASK_BEFORE_READS:
            _offer_reading_tools(client, choices, may_ask=may_ask)
    except OSError as error:
        raise Failure(Code.FORBIDDEN, f"{error}. Use --print, and add the entry yourself.") from None
    _say_what_is_left(client, target, settings)
    return 0


def _may_ask(settings: Settings, choices: Choices) -> bool:
    """Raises if it may not, and lacks an answer."""
    if not re.fullmatch(r"[\w-]{1,40}", choices.target.name, re.ASCII):
        raise Failure(Code.SETUP, "--name takes letters, digits, - and _.")
    knows_where = choices.target.client and settings.host
    if sys.stdin.isatty() and not choices.yes and not (choices.only_print and knows_where):
        return True
    if not (knows_where and (choices.only_print or (choices.yes and settings.token))):
        raise Failure(Code.SETUP, "Without questions, init needs --client, --yes, GITEA_HOST and GITEA_ACCESS_TOKEN.")
    return False


def _token_file(client: Client, target: Target, host: str) -> Path:
    """One for each entry, so that an entry for another Gitea never gets this token."""
    name = f"{client.key}-{target.name}"
    if target.is_project or target.file:
        name += "-" + hashlib.sha256(f"{client.file} {host}".encode()).hexdigest()[:8]
    return platformdirs.user_config_path(NAME, appauthor=False) / "tokens" / name


def _launch(settings: Settings, choices: Choices, token_file: Path, earlier: Launch) -> Launch:
    repository = repository_here(settings) if choices.target.is_project else ""
    entry = ServerEntry.read(earlier)
    return planned_launch(settings, token_file, entry, docker_image=choices.docker_image, repository=repository)


def _values(client: Client, name: str, launch: Launch) -> KeyValues:
    approvals = opencode_writing_tools(client, name) if client.key == "opencode" else {}
    limits = codex_whole_pages(client, name) if client.key == "codex" else {}
    return {**approvals, **client.entry_values(name, launch), **limits}


def _save(client: Client, values: KeyValues) -> None:
    text = client.edited(values)
    if text is None:
        print(f"{client.file} is already so.")
        return
    backup = client.save(text)
    print(f"Wrote {client.file}" + (f"; the earlier one is {backup.name}." if backup else "."))


def _offer_reading_tools(client: Client, choices: Choices, *, may_ask: bool) -> None:
    if choices.target.is_project:  # a project cannot grant permissions
        client = known_clients()[client.key]
    values = reading_tools_allowed(client, choices.target.name)
    if not values:
        return
    asks = f"{client.title} asks before every call."
    if choices.allow_reads or (may_ask and _agrees(f"{asks} Let it run the reading tools unasked?")):
        _save(client, values)
    elif not may_ask:
        print(f"{asks} To let it run the reading tools unasked, add --allow-reads.")


def _say_what_is_left(client: Client, target: Target, settings: Settings) -> None:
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


def _agrees(question: str) -> bool:
    return ask(question, "yes").lower() in ("y", "yes")
