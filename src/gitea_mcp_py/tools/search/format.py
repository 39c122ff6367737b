"""One file holds a commit's text: every text file in path order, then an index, then a checksum of both."""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

FORMAT = 1
TRAILER = struct.Struct("<QI")
BLOCK = 1 << 18  # stays in the processor's cache between the read and the scan


class IndexEntry(NamedTuple):
    path: str
    sha: str
    offset: int = 0
    length: int = 0
    """The length of its text, which always ends in a line break here. 0 if the text is not stored."""
    skipped: str = ""
    """Why it is not searched."""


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
