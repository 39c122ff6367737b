"""The snapshot files. Each holds all the text of a commit in path order, then an index, then a checksum.

A file appears whole or not at all, so any number of processes can share the folder.
"""

import hashlib
import json
import os
import struct
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from gitea_mcp_py.storage import discard, ensure_private_folder, evict_to_fit, sort_by_last_use

FORMAT = 3
KEPT_FOR_ONE_REPOSITORY = 4
TRAILER = struct.Struct("<QI")
BLOCK = 1 << 18  # stays in the processor's cache between the read and the scan

INDEXES_IN_MEMORY = 4


class IndexEntry(NamedTuple):
    path: str
    sha: str
    offset: int = 0
    length: int = 0
    """The length of its text, which always ends in a line break here. 0 if the text is not stored."""
    skipped: str = ""
    """Why it is not searched."""
    encoding: str = ""
    """The encoding from which its text was converted to UTF-8, or UNKNOWN_ENCODING if its bytes are stored."""
    may_be_misread: bool = False
    """Whether that encoding is only one of several that fit."""


class DamagedSnapshot(Exception):
    pass


@dataclass(frozen=True)
class Snapshot:
    file: IO[bytes]
    index: list[IndexEntry]

    def text(self, entry: IndexEntry) -> bytes:
        self.file.seek(entry.offset)
        return self.file.read(entry.length)

    def blocks(self, entry: IndexEntry) -> Iterator[bytes]:
        self.file.seek(entry.offset)
        for done in range(0, entry.length, BLOCK):
            yield self.file.read(min(BLOCK, entry.length - done))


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
        """Write a snapshot atomically, and evict older ones if the cache is then too large."""
        handle, draft = tempfile.mkstemp(suffix=".draft", dir=self.folder)
        try:
            with os.fdopen(handle, "wb") as file:
                index = write_snapshot(file, files)
            with suppress(PermissionError):  # Windows: another process has written the same one, and is reading it
                Path(draft).replace(path)
            self._mark_used(path, index)
        finally:
            discard(Path(draft))
        for old in self.same_repository(path)[KEPT_FOR_ONE_REPOSITORY:]:
            discard(old)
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


def write_snapshot(file: IO[bytes], files: Iterable[tuple[IndexEntry, Iterable[bytes]]]) -> list[IndexEntry]:
    index, checksum = [], 0
    for entry, blocks in files:
        offset = file.tell()
        for block in blocks:
            file.write(block)
            checksum = zlib.crc32(block, checksum)
        index.append(entry._replace(offset=offset, length=file.tell() - offset))
    start, listing = file.tell(), json.dumps(index).encode()
    file.write(listing + TRAILER.pack(start, zlib.crc32(listing, checksum)))
    return index


def read_index(file: IO[bytes]) -> list[IndexEntry]:
    """Verify the checksum of the whole file, and return its index."""
    end = file.seek(0, 2) - TRAILER.size
    if end < 0:
        raise DamagedSnapshot
    file.seek(end)
    start, expected = TRAILER.unpack(file.read())
    file.seek(0)
    checksum = 0
    for offset in range(0, end, BLOCK):
        checksum = zlib.crc32(file.read(min(BLOCK, end - offset)), checksum)
    if checksum != expected or start >= end:
        raise DamagedSnapshot
    try:
        file.seek(start)
        return [IndexEntry(*entry) for entry in json.loads(file.read(end - start))]
    except (ValueError, TypeError) as error:
        raise DamagedSnapshot from error
