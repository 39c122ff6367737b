"""The folder of snapshots. Files appear whole or not at all, so any number of processes can share it."""

import hashlib
import logging
import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from gitea_mcp_py.config.folders import private_folder
from gitea_mcp_py.tools.search.format import FORMAT, Damaged, Indexed, Snapshot, read_index, write_snapshot

log = logging.getLogger(__name__)

INDEXES_IN_MEMORY = 4
ABANDONED_SECONDS = 600


class Cache:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._wanted_folder = folder / "snapshots"
        self._most_bytes = most_bytes
        self._stand_in: tempfile.TemporaryDirectory[str] | None = None
        self._checked: dict[Path, tuple[tuple[int, int], list[Indexed]]] = {}

    @cached_property
    def folder(self) -> Path:
        try:
            return private_folder(self._wanted_folder)
        except OSError as error:
            log.warning("%s cannot be written (%s), so snapshots last only for this run.", self._wanted_folder, error)
            self._stand_in = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            return Path(self._stand_in.name)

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
        except (Damaged, OSError):
            file.close()
            _remove(path)
            return None
        if counts_as_use:
            self._mark_used(path, index)
        return Snapshot(file, index)

    def relatives(self, path: Path) -> list[Path]:
        """The snapshots of the same repository, the last used first."""
        return [found for found, _ in self._by_last_use(f"{path.name.partition('-')[0]}-*.snapshot")]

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
            _remove(Path(draft))
        self._evict(keep=path)

    def close(self) -> None:
        if self._stand_in:
            self._stand_in.cleanup()

    def _mark_used(self, path: Path, index: list[Indexed]) -> None:
        """The modification time orders eviction. Until someone else changes it, the file needs no second check."""
        with suppress(OSError):
            now = time.time_ns()
            os.utime(path, ns=(now, now))
            others = [item for item in self._checked.items() if item[0] != path]
            self._checked = dict([*others, (path, (_stamp(path), index))][-INDEXES_IN_MEMORY:])

    def _evict(self, keep: Path) -> None:
        used = 0
        for path, stat in sorted(self._by_last_use("*.snapshot"), key=lambda found: found[0] != keep):
            used += stat.st_size
            if used > self._most_bytes and path != keep:
                _remove(path)
        for path, stat in self._by_last_use("*.draft"):
            if stat.st_mtime < time.time() - ABANDONED_SECONDS:
                _remove(path)

    def _by_last_use(self, pattern: str) -> list[tuple[Path, os.stat_result]]:
        found = []
        for path in self.folder.glob(pattern):
            with suppress(OSError):  # another process has just evicted it
                found.append((path, path.stat()))
        return sorted(found, key=lambda item: -item[1].st_mtime_ns)


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
