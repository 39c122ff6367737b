"""Where each client keeps its servers, and writing an entry there."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from gitea_mcp_py import NAME
from gitea_mcp_py.config.launcher import shell_line
from gitea_mcp_py.config.workspace import checkout_root
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.setup import jsonc, toml
from gitea_mcp_py.setup.entries import OUR_NAME, Launch, ServerEntry
from gitea_mcp_py.storage import write_privately

SHELL = "shell"
KeyValues = Mapping[tuple[str, ...], object]
"""Values to set in a configuration file, each under its path of keys. None removes one."""


@dataclass(frozen=True)
class Client:
    key: str
    title: str
    file: Path
    project_file: str = ""
    """The path of its configuration file inside a checkout."""
    section: str = "mcpServers"
    extra: Mapping[str, object] = field(default_factory=dict)
    """The keys that its entries need in addition to the command and the variables."""
    variables_key: str = "env"
    has_arguments_in_command: bool = False
    is_toml: bool = False
    expands_variables: bool = True
    rejects_bom: bool = False

    def settings(self) -> dict[str, Any]:
        with self._explain_read_errors():
            return (toml.parse if self.is_toml else jsonc.parse)(self._text())

    def entry(self, name: str) -> dict[str, Any]:
        """Return the entry with this name, or an empty dict."""
        servers = self.settings().get(self.section)
        entry = servers.get(name) if isinstance(servers, dict) else None
        return entry if isinstance(entry, dict) else {}

    def launch(self, name: str) -> Launch:
        """Return the command and variables of the entry with this name."""
        entry = self.entry(name)
        command, arguments, variables = entry.get("command", []), entry.get("args"), entry.get(self.variables_key)
        words = [
            *(command if isinstance(command, list) else [command]),
            *(arguments if isinstance(arguments, list) else ()),
        ]
        given = variables if isinstance(variables, dict) else {}
        return Launch([*map(str, words)], {key: str(value) for key, value in given.items()})

    def variables(self, name: str) -> dict[str, str]:
        return ServerEntry.read(self.launch(name)).as_variables

    def why_not_started(self, name: str) -> str:
        """Return why the client would not start this entry, with the cure, or ""."""
        entry, lists = self.entry(name), self.settings().get("mcp")
        lists = lists if self.key == "gemini-cli" and isinstance(lists, dict) else {}
        if entry.get("enabled") is False or entry.get("disabled") is True or name in (lists.get("excluded") or ()):
            return f'"{name}" is disabled in {self.file}. Switch it on in {self.title}.'
        if isinstance(lists.get("allowed"), list) and name not in lists["allowed"]:
            return f'"{name}" is disabled, since mcp.allowed in {self.file} does not list it. Add it there.'
        if self.rejects_bom and self._text().startswith(toml.BOM):
            return f"{self.file} starts with a byte order mark, which {self.title} rejects. Run `{NAME} init` again."
        return ""

    def format_entry(self, launch: Launch) -> dict[str, object]:
        """Return a launch in the format of this client's entries."""
        program, *arguments = launch.command
        command = (
            {"command": launch.command} if self.has_arguments_in_command else {"command": program, "args": arguments}
        )
        return {**self.extra, **command, self.variables_key: launch.variables}

    def entry_values(self, name: str, launch: Launch) -> KeyValues:
        """Return the values to write for an entry.

        Its other keys are kept, unless it was an entry for a remote server.
        """
        entry, earlier = self.format_entry(launch), self.entry(name)
        if "command" not in earlier:
            return {(self.section, name): entry}
        return {
            (self.section, name, key): value
            for key, value in entry.items()
            if key not in self.extra or key not in earlier
        }

    def text_with_values(self, values: KeyValues) -> str | None:
        """Return the file's text with these values set, or None if it already has them. Every other one must stay."""
        syntax = toml if self.is_toml else jsonc
        with self._explain_read_errors():
            text = before = self._text()
            expected = syntax.parse(text)
            for keys, value in values.items():
                text = syntax.without(text, keys) if value is None else syntax.with_value(text, keys, value)
                expected = jsonc.changed(expected, keys, value)
            if _without_empty_tables(syntax.parse(text)) != _without_empty_tables(expected):
                raise jsonc.NotEditable("the edit would change its other settings. Use --print, and edit it yourself")
        text = text.removeprefix(toml.BOM) if self.rejects_bom else text
        return text if text != before else None

    def save(self, text: str) -> Path | None:
        """Write the file, and return the path of the backup if there was an earlier one. A symlink is preserved."""
        file, backup = self.file.resolve(), None
        if file.exists():
            names = (self.file.with_name(f"{self.file.name}.bak{number or ''}") for number in count())
            backup = next(name for name in names if not name.exists())
            write_privately(backup, file.read_bytes())  # the earlier entry may hold a token
        write_privately(file, text.encode(), like=file if backup else None)
        return backup

    def _text(self) -> str:
        return self.file.read_bytes().decode() if self.file.exists() else ""

    @contextmanager
    def _explain_read_errors(self) -> Iterator[None]:
        try:
            yield
        except (jsonc.NotEditable, UnicodeError, OSError) as error:
            reason = "it must be saved as UTF-8" if isinstance(error, UnicodeError) else error
            raise Failure(Code.INVALID, f"{self.file} was left as it is, since it cannot be read: {reason}.") from None


class Target(NamedTuple):
    """The client and the entry that the command line selects."""

    client: str | None
    name: str
    is_project: bool = False
    file: Path | None = None

    @property
    def is_chosen(self) -> bool:
        """Return whether a flag asks for a certain entry."""
        return self.client is not None or bool(self.name != "gitea" or self.is_project or self.file)

    def chosen_clients(self) -> list[Client]:
        """Return the client that --client names, or none without that flag."""
        if self.client is None and (self.is_project or self.file):
            raise Failure(Code.SETUP, "--project and --file need --client.")
        return [] if self.client is None else [self.resolve_client(self.client)]

    def resolve_client(self, typed_client: str) -> Client:
        """Return the client with this name, using the file that --file or --project selects."""
        client = shell_client() if typed_client == SHELL else known_clients()[client_key(typed_client)]
        if self.file:
            return replace(client, file=self.file.expanduser().absolute())
        if not self.is_project:
            return client
        top = checkout_root(Path())
        if not top or not client.project_file:
            why = f"{client.title} has no settings for a project" if top else "this folder is not in a git checkout"
            raise Failure(Code.SETUP, f"--project does not apply: {why}.")
        return replace(client, file=top / client.project_file)

    def flags(self, client: Client) -> str:
        """Return the flags that select this entry again."""
        words = ["--client", client.key]
        if self.name != "gitea":
            words += ["--name", self.name]
        if self.is_project or self.file:
            words += ["--file", str(client.file)]
        return shell_line(words)


def known_clients(platform: str = sys.platform) -> dict[str, Client]:
    """Return the supported clients by key, each with the path of its settings on this platform."""
    home = Path.home()

    def folder(variable: str, default: Path) -> Path:
        return Path(os.environ.get(variable) or default)

    if platform == "win32":
        apps = folder("APPDATA", home / "AppData" / "Roaming")
        zed = apps / "Zed"
        # Installed as an MSIX package, Claude Desktop reads only its own copy of the roaming folder.
        packaged = folder("LOCALAPPDATA", home / "AppData" / "Local").glob(
            "Packages/Claude_*/LocalCache/Roaming/Claude"
        )
        desktop = next(packaged, apps / "Claude")
    elif platform == "darwin":
        apps = home / "Library" / "Application Support"
        zed, desktop = home / ".config" / "zed", apps / "Claude"
    else:
        apps = folder("XDG_CONFIG_HOME", home / ".config")
        zed, desktop = apps / "zed", apps / "Claude"
    flatpak = home / ".var" / "app" / "dev.zed.Zed" / "config" / "zed"
    if flatpak.exists() and not zed.exists():
        zed = flatpak
    opencode = folder("XDG_CONFIG_HOME", home / ".config") / "opencode" / "opencode.json"
    if not opencode.exists() and opencode.with_suffix(".jsonc").exists():
        opencode = opencode.with_suffix(".jsonc")

    own_zed = Client(
        "zed", "Zed", zed / "settings.json", ".zed/settings.json", "context_servers", expands_variables=False
    )
    clients = (
        own_zed,
        Client(
            "claude-desktop",
            "Claude Desktop",
            desktop / "claude_desktop_config.json",
            expands_variables=False,
            rejects_bom=True,
        ),
        Client("claude-code", "Claude Code", folder("CLAUDE_CONFIG_DIR", home) / ".claude.json", ".mcp.json"),
        Client(
            "vscode", "VS Code", apps / "Code" / "User" / "mcp.json", ".vscode/mcp.json", "servers", {"type": "stdio"}
        ),
        Client("cursor", "Cursor", home / ".cursor" / "mcp.json", ".cursor/mcp.json"),
        Client(
            "codex",
            "Codex",
            folder("CODEX_HOME", home / ".codex") / "config.toml",
            ".codex/config.toml",
            "mcp_servers",
            {"startup_timeout_sec": 60},  # a first start compiles the bytecode
            is_toml=True,
            expands_variables=False,
        ),
        Client("gemini-cli", "Gemini CLI", home / ".gemini" / "settings.json", ".gemini/settings.json"),
        Client(
            "opencode",
            "opencode",
            opencode,
            "opencode.json",
            "mcp",
            {"type": "local"},
            "environment",
            has_arguments_in_command=True,
        ),
        replace(own_zed, key="zed-flatpak", title="Zed Flatpak", file=flatpak / "settings.json"),
    )
    return {client.key: client for client in clients}


def shell_client() -> Client:
    """Return the place of the entry for the command line, for a user who has set up no editor."""
    return Client(SHELL, "the command line", config_folder() / "shell.json", expands_variables=False)


def config_folder() -> Path:
    return platformdirs.user_config_path(NAME, appauthor=False)


def _without_empty_tables(settings: object) -> object:
    """Drop empty tables, which TOML does not keep after their last member is removed."""
    if not isinstance(settings, dict):
        return settings
    inner = {key: _without_empty_tables(value) for key, value in settings.items()}
    return {key: value for key, value in inner.items() if value != {}}


def client_key(typed: str) -> str:
    """Return a client's key, given its key, its title or its number in the list."""
    clients = known_clients()
    for number, (key, client) in enumerate(clients.items(), 1):
        if typed.strip().lower() in (str(number), client.title.lower(), client.title.lower().replace(" ", "-")):
            return key
    return pick("client", typed, clients)


def installed_entries() -> Iterator[tuple[Client, str]]:
    """Yield the client and name of each entry that has our settings, in the user's own files that can be read."""
    for client in (shell_client(), *known_clients().values()):
        with suppress(Failure):
            servers = client.settings().get(client.section)
            for name in servers if isinstance(servers, dict) else ():
                if any(OUR_NAME.search(word) for word in client.launch(name).command):
                    yield client, name
