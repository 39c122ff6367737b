"""Finds the settings that init has stored in the clients' entries, for the commands that a user runs in a shell."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gitea_mcp_py import NAME
from gitea_mcp_py.config.flags import variable_name
from gitea_mcp_py.config.settings import Settings, as_text
from gitea_mcp_py.config.sources import load_settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import list_some
from gitea_mcp_py.setup.clients import Client, Target, installed_entries, known_clients, shell_client
from gitea_mcp_py.setup.entries import OUR_NAME, Launch, ServerEntry
from gitea_mcp_py.setup.entry_plan import LIMITS
from gitea_mcp_py.setup.trial import expanded_launch

SETTINGS_OF_A_LOGIN = ("host", "access_token", "access_token_file")


class Login(NamedTuple):
    """An entry that has an address and a token."""

    client: Client
    settings: Settings


def clients_with_entry(name: str) -> list[Client]:
    """Return the clients whose own settings have our entry under this name."""
    require_readable_entries()
    return [client for client, entry_name in installed_entries() if entry_name == name]


def require_readable_entries() -> None:
    """Raise if a client's file names this program but cannot be read. Its entry may have restrictions."""
    for client in (shell_client(), *known_clients().values()):
        with suppress(OSError):
            if OUR_NAME.search(client.file.read_text(encoding="utf-8", errors="replace")):
                client.settings()


def project_entries(name: str) -> dict[str, dict[str, str]]:
    """Return the variables of each entry of the current checkout, by the flags that choose it.

    Such a file may come from anyone, so its entry is used only when the user chooses it.
    """
    found = {}
    for key in known_clients():
        with suppress(Failure):
            if variables := Target(key, name, is_project=True).resolve_client(key).variables(name):
                found[f"--client {key} --project"] = variables
    return found


def load_entry(
    launch: Launch, flags: Mapping[str, str], env_file: Path | None = None
) -> tuple[Settings, dict[str, str]]:
    """Return the settings that an entry starts the server with, and the source of each. `flags` override them."""
    entry = ServerEntry.read(launch)
    settings, sources = load_settings({**entry.flags, **flags}, env_file or entry.env_file, entry.variables)
    if "host" in flags or env_file:
        own, _ = load_settings(entry.flags, entry.env_file, entry.variables)
        if own.host not in ("", settings.host):  # its token must not go there
            raise Failure(Code.SETUP, f"That entry is for {own.host}, not {settings.host}. Choose one of the two.")
    return settings, sources


def settings_for_shell(flags: Mapping[str, str], env_file: Path | None, target: Target) -> Settings:
    """Return the settings of the entry that the flags choose, or else of the environment, or else of init's entry."""
    from_shell, sources = load_settings(flags, env_file)
    if from_shell.host and not target.is_chosen:
        return from_shell
    clients = target.chosen_clients() or clients_with_entry(target.name)
    launches = _launches_outside_docker(clients, target.name)

    # What the shell sets still applies, except a token, which may be for another Gitea.
    overrides = {name: as_text(getattr(from_shell, name)) for name in sources if name not in SETTINGS_OF_A_LOGIN}
    overrides |= {"host": flags["host"]} if "host" in flags else {}
    first, *others = [load_entry(launch, overrides)[0] for launch in launches] or [from_shell]
    if any(other.host != first.host for other in others):
        raise Failure(Code.SETUP, f"The entries of {list_some([one.key for one in clients], 9)} differ. Give --client.")
    if not target.client:
        _refuse_other_project_entry(target.name, first)
    if target.is_chosen and not launches:
        raise Failure(Code.SETUP, f'There is no entry "{target.name}" to take the settings from. Run `{NAME} init`.')
    return first


def refuse_other_names(name: str) -> None:
    """Raise if init has stored entries only under other names, and say which."""
    if names := sorted({other for _, other in installed_entries()} - {name}):
        raise Failure(Code.SETUP, f'There is no entry "{name}". Give --name with one of these: {list_some(names, 9)}.')


def _refuse_other_project_entry(name: str, settings: Settings) -> None:
    """Refuse to use the user's own entry where the checkout's is for another Gitea, or has restrictions."""
    for flags, variables in project_entries(name).items():
        is_restricted = any(variable_name(limit) in variables for limit in LIMITS)
        if is_restricted or variables.get("GITEA_HOST", settings.host).rstrip("/") != settings.host:
            advice = f"Give {flags} to use it, or --client alone for your own."
            raise Failure(Code.SETUP, f"This checkout has an entry with other settings. {advice}")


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
