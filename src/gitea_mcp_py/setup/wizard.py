"""The `init` command, which asks a few questions and writes a working entry into a client's configuration."""

import asyncio
import hashlib
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from gitea_mcp_py import NAME
from gitea_mcp_py.config.launcher import install_for_good, installed_command, lasting_command, with_runnable_commands
from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.config.workspace import Workspace
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import repository_name
from gitea_mcp_py.setup.clients import SHELL, Client, KeyValues, Target, config_folder, installed_entries, known_clients
from gitea_mcp_py.setup.entries import Launch, ServerEntry
from gitea_mcp_py.setup.entry_plan import (
    ASK_BEFORE_READS,
    codex_output_limits,
    format_for_display,
    opencode_ask_rules,
    plan_launch,
    rules_to_allow_reads,
    values_that_remove,
    woodpecker_token_file,
)
from gitea_mcp_py.setup.questions import (
    ask,
    ask_client,
    ask_host,
    ask_token,
    ask_woodpecker,
    confirm,
    with_stored_host,
    without_link,
)
from gitea_mcp_py.setup.stored import Login, stored_logins
from gitea_mcp_py.storage import write_privately
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call, Caller
from gitea_mcp_py.toolkit.repo_argument import DefaultRepo

ENTRY_NAME = re.compile(r"[\w-]{1,40}", re.ASCII)
NEEDED_WITHOUT_QUESTIONS = (
    "Without questions, init needs --client and --yes. Unless one Gitea is set up already, "
    "it also needs GITEA_HOST and GITEA_ACCESS_TOKEN."
)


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
    logins = _logins_to_offer(client, target)
    if may_ask:
        earlier_host = _host_of(client, target.name)
        settings = ask_host(settings, earlier_host, logins)
        if earlier_host not in ("", settings.host):
            target = _ask_for_second_entry(client, target, earlier_host, settings.host)
            choices = choices._replace(target=target)
    else:
        settings = _settings_without_questions(settings, choices, logins)
    token_file = _token_file(client, target, settings.host)
    if choices.only_print:
        token_file = settings.access_token_file or token_file
        print(format_for_display(client, target.name, _build_launch(settings, choices, token_file, Launch([], {}))))
        print(f"That goes in {client.file}, and the token alone in {token_file}.", file=sys.stderr)
        if settings.woodpecker_server and settings.woodpecker_token.get_secret_value():
            print(f"Woodpecker's token goes in {woodpecker_token_file(token_file)}.", file=sys.stderr)
        return 0

    earlier = client.launch(target.name)  # finds a file that cannot be read, before the token is asked for
    _require_own_token_file(client, target.name, token_file, settings.host)
    settings = ask_token(settings, logins.get(settings.host), may_ask=may_ask)
    settings = ask_woodpecker(settings, may_ask=may_ask)
    launch = _build_launch(settings, choices, token_file, earlier)
    has_changes = client.text_with_values(_values_to_write(client, target.name, launch)) is not None
    if has_changes:
        verb = "replaces the entry of that name in" if client.entry(target.name) else "is added to"
        print(f"\nThis {verb} {client.file}:\n{format_for_display(client, target.name, launch)}")
    if may_ask and not confirm("Write it?" if has_changes else "Store the token?"):
        print("Nothing was written.")
        return 1
    if not choices.docker_image and install_for_good():
        print(f"Installed {launch.command[0]}. If your shell does not find {NAME}, run: uv tool update-shell")
    try:
        _store_tokens(settings, token_file, _host_of(client, target.name))
        _save(client, _values_to_write(client, target.name, launch))  # read again, as the client may have saved since
        if client.key in ASK_BEFORE_READS:
            _offer_reading_tools(client, choices, may_ask=may_ask)
    except OSError as error:
        raise Failure(Code.FORBIDDEN, f"{error}. Use --print, and add the entry yourself.") from None
    _print_next_steps(client, target, settings)
    return 0


def remove(target: Target) -> int:
    """Remove an entry, the rules that init added for it, and its token file. Return the exit status."""
    client = target.resolve_client(target.client or ask_client())
    if not client.entry(target.name):
        raise Failure(Code.NOT_FOUND, f'{client.file} has no entry "{target.name}". Give its --client and --name.')
    token_file = Path(client.variables(target.name).get("GITEA_ACCESS_TOKEN_FILE", ""))
    # A copy of a checkout names the original's token file, and any file outside our folder is the user's own.
    is_its_own = token_file == _token_file(client, target, _host_of(client, target.name))
    is_ours = token_file.parent == config_folder() / "tokens" and (is_its_own or not target.is_project)
    own_settings = known_clients().get(client.key, client) if target.is_project else client
    try:
        _save(client, values_that_remove(client, target.name))
        if own_settings.file != client.file and not own_settings.entry(target.name):  # a project's rules are there
            _save(own_settings, values_that_remove(own_settings, target.name))
        is_shared = any(str(token_file) in other.variables(name).values() for other, name in installed_entries())
        if is_ours and not is_shared:
            for file in (token_file, woodpecker_token_file(token_file), _backup_of(token_file)):
                file.unlink(missing_ok=True)
            print(f"Deleted {token_file}. The token still works until you delete it in Gitea's settings.")
    except OSError as error:
        raise Failure(Code.FORBIDDEN, f"{error}. Remove the entry yourself.") from None
    print(f"To remove the program too, run: uv tool uninstall {NAME}")
    return 0


def _ask_for_second_entry(client: Client, target: Target, earlier_host: str, host: str) -> Target:
    """Offer a new name, so that the entry for another Gitea is not overwritten."""
    print(f'The entry "{target.name}" is for {earlier_host}. Give that name to replace it, or another to keep both.')
    suggestion = "gitea-" + re.sub(r"[^a-z0-9]+", "-", urlsplit(host).netloc.lower())[:30].strip("-")
    while not ENTRY_NAME.fullmatch(name := ask(f"Name of the entry in {client.title}?", suggestion)):
        print("A name has letters, digits, - and _.")
    return target._replace(name=name)


def _may_ask(settings: Settings, choices: Choices) -> bool:
    """Return whether init may ask questions. Raise if it may not, and an answer is missing."""
    if not ENTRY_NAME.fullmatch(choices.target.name):
        raise Failure(Code.SETUP, "--name takes letters, digits, - and _.")
    knows_where = choices.target.client and settings.host
    if sys.stdin.isatty() and not choices.yes and not (choices.only_print and knows_where):
        return True
    if not (choices.target.client and (choices.only_print or choices.yes)):
        raise Failure(Code.SETUP, NEEDED_WITHOUT_QUESTIONS)
    return False


def _logins_to_offer(client: Client, target: Target) -> dict[str, Login]:
    """Return the stored login for each address. The entry that is about to be replaced comes first."""
    own = stored_logins([(client, target.name)])
    if target.is_project or target.file:
        # Such a file may come from anyone, and could pair their address with the path of your token.
        own = {
            host: login
            for host, login in own.items()
            if login.settings.access_token_file == _token_file(client, target, host)
        }
    return own | {host: login for host, login in stored_logins(installed_entries()).items() if host not in own}


def _settings_without_questions(settings: Settings, choices: Choices, logins: Mapping[str, Login]) -> Settings:
    """Take the address from the environment or a stored entry. Raise if there is none, or no token for it."""
    settings = with_stored_host(settings, logins)
    if settings.host and choices.only_print:
        return settings
    settings = without_link(settings)
    if not (settings.host and (settings.token or settings.host in logins)):
        raise Failure(Code.SETUP, NEEDED_WITHOUT_QUESTIONS)
    return settings


def _token_file(client: Client, target: Target, host: str) -> Path:
    """Return the path of the entry's token file. Each entry has its own, so another Gitea never gets this token."""
    name = f"{client.key}-{target.name}"
    if target.is_project or target.file:
        name += "-" + hashlib.sha256(f"{client.file} {host}".encode()).hexdigest()[:8]
    return config_folder() / "tokens" / name


def _host_of(client: Client, name: str) -> str:
    return client.variables(name).get("GITEA_HOST", "").rstrip("/")


def _require_own_token_file(client: Client, name: str, token_file: Path, host: str) -> None:
    """Refuse to store a token where a copy of this entry would send it to another Gitea."""
    for other, other_name in installed_entries():
        shares_it = str(token_file) in other.variables(other_name).values()
        if shares_it and (other.file, other_name) != (client.file, name) and _host_of(other, other_name) != host:
            problem = f'The entry "{other_name}" of {other.title} uses this token file for another Gitea.'
            raise Failure(Code.SETUP, f"{problem} Run `{NAME} init --client {other.key}` first, or give --name.")


def _backup_of(token_file: Path) -> Path:
    return token_file.with_name(f"{token_file.name}.bak")


def _build_launch(settings: Settings, choices: Choices, token_file: Path, earlier: Launch) -> Launch:
    repository = choose_project_repo(settings) if choices.target.is_project else ""
    entry = ServerEntry.read(earlier)
    command = installed_command() if choices.only_print else lasting_command()  # printing installs nothing
    return plan_launch(settings, token_file, entry, command, docker_image=choices.docker_image, repository=repository)


def _values_to_write(client: Client, name: str, launch: Launch) -> KeyValues:
    approvals = opencode_ask_rules(client, name) if client.key == "opencode" else {}
    limits = codex_output_limits(client, name) if client.key == "codex" else {}
    return {**approvals, **client.entry_values(name, launch), **limits}


def _store_tokens(settings: Settings, token_file: Path, earlier_host: str) -> None:
    if earlier_host not in ("", settings.host) and token_file.exists():  # Gitea will not show that token again
        print(f"The token for {earlier_host} is now in {token_file.replace(_backup_of(token_file))}.")
    write_privately(token_file, f"{settings.token}\n".encode())
    print(f"The token is in {token_file}, which only you can read.")
    if settings.woodpecker_server and (token := settings.woodpecker_token.get_secret_value()):
        write_privately(woodpecker_token_file(token_file), f"{token}\n".encode())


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
    if choices.allow_reads or (may_ask and confirm(f"{asks} Let it run the reading tools without asking?")):
        _save(client, values)
    elif not may_ask:
        print(f"{asks} To let it run the reading tools without asking, add --allow-reads.")


def _print_next_steps(client: Client, target: Target, settings: Settings) -> None:
    if settings.extra_headers and "GITEA_EXTRA_HEADERS" not in client.variables(target.name):
        print("GITEA_EXTRA_HEADERS may hold secrets, so it was not written. Add it to the entry's env yourself.")
    if reason := client.why_not_started(target.name):
        print(reason)
    if target.is_project:
        print(f"{client.file.name} holds no token, but its paths are this machine's.")
    restart = "" if client.key == SHELL else f"Restart {client.title}. "
    advice = f"{restart}If it does not work, run `{NAME} doctor {target.flags(client)}`."
    print(with_runnable_commands(advice, lasting_command()))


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
