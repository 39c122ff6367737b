"""Where each client keeps its servers, and writing an entry there."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import pick
from gitea_mcp_py.setup import jsonc
from gitea_mcp_py.setup.entries import ServerEntry


@dataclass(frozen=True)
class Client:
    title: str
    file: Path
    section: str = "mcpServers"
    extra: Mapping[str, str] = field(default_factory=dict)

    def entry(self, name: str) -> dict[str, Any]:
        """Empty if there is none."""
        with self._reading():
            servers = jsonc.parse(self._text()).get(self.section)
        entry = servers.get(name) if isinstance(servers, dict) else None
        return entry if isinstance(entry, dict) else {}

    def server_entry(self, name: str) -> ServerEntry:
        entry = self.entry(name)
        arguments = entry["args"] if isinstance(entry.get("args"), list) else []
        variables = entry["env"] if isinstance(entry.get("env"), dict) else {}
        return ServerEntry.read([str(entry.get("command", "")), *map(str, arguments)], variables)

    def variables(self, name: str) -> dict[str, str]:
        return self.server_entry(name).as_variables

    def edited(self, name: str, entry: Mapping[str, object]) -> str | None:
        """The file's text with the entry in it, or None if it already is so. Other keys of that entry stay."""
        with self._reading():
            text = before = self._text()
            if "command" in self.entry(name):  # of an entry for a remote server, nothing may stay
                for key, value in entry.items():
                    text = jsonc.with_value(text, [self.section, name, key], value)
            else:
                text = jsonc.with_value(text, [self.section, name], entry)
        return text if text != before else None

    def save(self, text: str) -> Path | None:
        """Gives the backup, if there was a file. A symlink keeps pointing at the file that is replaced."""
        file, backup = self.file.resolve(), None
        if file.exists():
            names = (self.file.with_name(f"{self.file.name}.bak{number or ''}") for number in count())
            backup = next(name for name in names if not name.exists())
            write_privately(backup, file.read_bytes(), like=file)
        write_privately(file, text.encode(), like=file if backup else None)
        return backup

    def _text(self) -> str:
        return self.file.read_bytes().decode() if self.file.exists() else ""

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (jsonc.NotEditable, UnicodeError, OSError) as error:
            reason = "it must be saved as UTF-8" if isinstance(error, UnicodeError) else error
            raise Failure(Code.INVALID, f"{self.file} was left as it is, since it cannot be read: {reason}.") from None


def write_privately(file: Path, data: bytes, like: Path | None = None) -> None:
    """Atomically, and for its owner alone unless it takes the owner and permissions of `like`."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=file.parent)
    draft = Path(name)
    try:
        with os.fdopen(handle, "wb") as opened:
            opened.write(data)
            opened.flush()
            os.fsync(handle)
        if like:
            if (owner := (like.stat().st_uid, like.stat().st_gid)) != (draft.stat().st_uid, draft.stat().st_gid):
                shutil.chown(draft, *owner)
            shutil.copymode(like, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def known_clients(platform: str = sys.platform) -> dict[str, Client]:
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
    return {
        "zed": Client("Zed", zed / "settings.json", "context_servers"),
        "claude-desktop": Client("Claude Desktop", desktop / "claude_desktop_config.json"),
        "claude-code": Client("Claude Code", folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"),
        "vscode": Client("VS Code", apps / "Code" / "User" / "mcp.json", "servers", {"type": "stdio"}),
        "cursor": Client("Cursor", home / ".cursor" / "mcp.json"),
    }


def client_key(typed: str) -> str:
    """From a key, a title or a place in the list."""
    clients = known_clients()
    for number, (key, client) in enumerate(clients.items(), 1):
        if typed.strip().lower() in (str(number), client.title.lower(), client.title.lower().replace(" ", "-")):
            return key
    return pick("client", typed, clients)


def entry_of(typed_client: str, name: str) -> ServerEntry:
    client = known_clients()[client_key(typed_client)]
    if not client.entry(name):
        raise Failure(Code.SETUP, f'{client.file} has no entry "{name}". Run init, or give --name.')
    return client.server_entry(name)
