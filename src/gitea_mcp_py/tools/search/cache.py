"""The snapshot files. Each holds all the text of a commit in path order, then an index, then a checksum.

A file appears whole or not at all, so any number of processes can share the folder.
"""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from gitea_mcp_py.config.cache_room import discard, evict_to_fit, sort_by_last_use
from gitea_mcp_py.config.folders import ensure_private_folder
from gitea_mcp_py.tools.search.format import FORMAT, DamagedSnapshot, IndexEntry, Snapshot, read_index, write_snapshot

INDEXES_IN_MEMORY = 4


class SnapshotFolder:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder = ensure_private_folder(folder / "snapshots")
        self._max_bytes = max_bytes
        self._checked: dict[Path, tuple[tuple[int, int], list[IndexEntry]]] = {}

    def path(self, repository_url: str, commit: str) -> Path:
        key = hashlib.sha256(f"{FORMAT} {repository_url.lower()}".encode()).hexdigest()[:24]
        return self.folder / f"{key}-{commit}.snapshot"

    def open(self, path: Path, *, counts_as_use: bool = True) -> Snapshot | None:
        """Open a snapshot, or return None if it is missing or damaged. The caller must close its file."""
        try:
            file = path.open("rb")
        except OSError:
            return None
        try:
            stamp, index = self._checked.get(path, (None, []))
            if stamp != _size_and_time(path):
                index = read_index(file)
        except (DamagedSnapshot, OSError):
            file.close()
            discard(path)
            return None
        if counts_as_use:
            self._mark_used(path, index)
        return Snapshot(file, index)

    def same_repository(self, path: Path) -> list[Path]:
        """Return the snapshots of the same repository as this one, the most recently used first."""
        return sort_by_last_use(self.folder, f"{path.name.partition('-')[0]}-*.snapshot")

    def temporary_file(self) -> IO[bytes]:
        """Open a file that vanishes even if the process is killed. It is not in /tmp, which may be held in memory."""
        return tempfile.TemporaryFile(dir=ensure_private_folder(self.folder))

    def store(self, path: Path, files: Iterable[tuple[IndexEntry, Iterable[bytes]]]) -> None:
        handle, draft = tempfile.mkstemp(suffix=".draft", dir=self.folder)
        try:
            with os.fdopen(handle, "wb") as file:
                index = write_snapshot(file, files)
            with suppress(PermissionError):  # Windows: another process has written the same one, and is reading it
                Path(draft).replace(path)
            self._mark_used(path, index)
        finally:
            discard(Path(draft))
        evict_to_fit(self.folder.parent, self._max_bytes, keep=path)

    def _mark_used(self, path: Path, index: list[IndexEntry]) -> None:
        """Set the modification time, which orders eviction, and remember that this version of the file is intact."""
        with suppress(OSError):
            now = time.time_ns()
            os.utime(path, ns=(now, now))
            others = [item for item in self._checked.items() if item[0] != path]
            self._checked = dict([*others, (path, (_size_and_time(path), index))][-INDEXES_IN_MEMORY:])


def _size_and_time(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns
