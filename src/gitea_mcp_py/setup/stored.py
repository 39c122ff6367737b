"""Finds the settings that init has stored in the clients' entries, for the commands that a user runs in a shell."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gitea_mcp_py import NAME
from gitea_mcp_py.config.settings import Settings, as_text
from gitea_mcp_py.config.sources import load_settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import list_some
from gitea_mcp_py.setup.clients import Client, Target, installed_entries
from gitea_mcp_py.setup.entries import Launch, ServerEntry
from gitea_mcp_py.setup.trial import expanded_launch

SETTINGS_OF_A_LOGIN = ("host", "access_token", "access_token_file")


class Login(NamedTuple):
    """An entry that has an address and a token."""

    client: Client
    settings: Settings


def clients_with_entry(name: str) -> list[Client]:
    """Return the clients whose own settings have our entry under this name."""
    return [client for client, entry_name in installed_entries() if entry_name == name]


def load_entry(
    launch: Launch, flags: Mapping[str, str], env_file: Path | None = None
) -> tuple[Settings, dict[str, str]]:
    """Return the settings that an entry starts the server with, and the source of each. `flags` override them."""
    entry = ServerEntry.read(launch)
    return load_settings({**entry.flags, **flags}, env_file or entry.env_file, entry.variables)


def settings_for_shell(flags: Mapping[str, str], env_file: Path | None, target: Target) -> Settings:
    """Return the settings of the environment if it names a Gitea, or else those of the entry that init stored."""
    from_shell, sources = load_settings(flags, env_file)
    if target.client:
        clients = [target.resolve_client(target.client)]
    else:
        clients = [] if from_shell.host else clients_with_entry(target.name)
    launches = _launches_outside_docker(clients, target.name)
    if not launches:
        if target.client or target.name != "gitea":
            problem = f'There is no entry "{target.name}" to take the settings from.'
            raise Failure(Code.SETUP, f"{problem} Run `{NAME} init`.")
        return from_shell

    # What the shell sets still applies, except a token, which may be for another Gitea.
    overrides = {name: as_text(getattr(from_shell, name)) for name in sources if name not in SETTINGS_OF_A_LOGIN}
    first, *others = [load_entry(launch, overrides)[0] for launch in launches]
    if any(other.host != first.host for other in others):
        raise Failure(Code.SETUP, f"The entries of {list_some([one.key for one in clients], 9)} differ. Give --client.")
    return first


def stored_logins(entries: Iterable[tuple[Client, str]]) -> dict[str, Login]:
    """Return the first of these entries that has a token, for each address. Broken entries are passed over."""
    logins: dict[str, Login] = {}
    for client, name in entries:
        with suppress(Failure):
            for launch in _launches_outside_docker([client], name):
                settings, _ = load_entry(launch, {})
                if settings.host and settings.token:
                    logins.setdefault(settings.host, Login(client, settings))
    return logins


def _launches_outside_docker(clients: Iterable[Client], name: str) -> list[Launch]:
    """Read these clients' entries. One for Docker is left out, since its paths are inside the container."""
    launches = [expanded_launch(client, name) for client in clients]
    return [launch for launch in launches if launch.command and not launch.is_in_docker]
