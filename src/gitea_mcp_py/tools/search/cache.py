"""The folder of snapshots. Files appear whole or not at all, so any number of processes can share it."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from gitea_mcp_py.config.cache_room import by_last_use, discard, make_room
from gitea_mcp_py.config.folders import private_folder
from gitea_mcp_py.tools.search.format import FORMAT, DamagedSnapshot, Indexed, Snapshot, read_index, write_snapshot

INDEXES_IN_MEMORY = 4


class Cache:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.folder = private_folder(folder / "snapshots")
        self._most_bytes = most_bytes
        self._checked: dict[Path, tuple[tuple[int, int], list[Indexed]]] = {}

    def path(self, repository_url: str, commit: str) -> Path:
        key = hashlib.sha256(f"{FORMAT} {repository_url.lower()}".encode()).hexdigest()[:24]
        return self.folder / f"{key}-{commit}.snapshot"

    def open(self, path: Path, *, counts_as_use: bool = True) -> Snapshot | None:
        """The caller closes its file. None if it is missing or damaged."""
        try:
            file = path.open("rb")
        except OSError:
            return None
        try:
            stamp, index = self._checked.get(path, (None, []))
            if stamp != _stamp(path):
                index = read_index(file)
        except (DamagedSnapshot, OSError):
            file.close()
            discard(path)
            return None
        if counts_as_use:
            self._mark_used(path, index)
        return Snapshot(file, index)

    def relatives(self, path: Path) -> list[Path]:
        """The snapshots of the same repository, the last used first."""
        return by_last_use(self.folder, f"{path.name.partition('-')[0]}-*.snapshot")

    def scratch(self) -> IO[bytes]:
        """A file that vanishes even if the process is killed. It lies here because /tmp may be held in memory."""
        return tempfile.TemporaryFile(dir=private_folder(self.folder))

    def store(self, path: Path, files: Iterable[tuple[Indexed, Iterable[bytes]]]) -> None:
        handle, draft = tempfile.mkstemp(suffix=".draft", dir=self.folder)
        try:
            with os.fdopen(handle, "wb") as file:
                index = write_snapshot(file, files)
            with suppress(PermissionError):  # Windows: another process has written the same one, and is reading it
                Path(draft).replace(path)
            self._mark_used(path, index)
        finally:
            discard(Path(draft))
        make_room(self.folder.parent, self._most_bytes, keep=path)

    def _mark_used(self, path: Path, index: list[Indexed]) -> None:
        """The modification time orders eviction. Until someone else changes it, the file needs no second check."""
        with suppress(OSError):
            now = time.time_ns()
            os.utime(path, ns=(now, now))
            others = [item for item in self._checked.items() if item[0] != path]
            self._checked = dict([*others, (path, (_stamp(path), index))][-INDEXES_IN_MEMORY:])


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns
