"""A diff of any size, kept in a temporary file and read a piece at a time."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import IO, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.diffs import FileDiff, Side, parse_file_diff
from gitea_mcp_py.output.words import format_size, quote_name

LARGEST_DIFF = 1_000_000_000
MAX_FILES = 100_000
LONGEST_HEADER = 30_000
LONGEST_LINE = 10_000_000
BLOCK = 1 << 20
FILE_START = b"\ndiff --git "


class SpooledFile(NamedTuple):
    outline: FileDiff
    """The file's status and line counts, without its hunks."""
    start: int
    end: int
    """With `start`, the offsets of its hunks in the temporary file."""


class DiffSpool:
    def __init__(self, file: IO[bytes], largest: int | None = None) -> None:
        self._file = file
        self._largest = largest or LARGEST_DIFF
        self.files: list[SpooledFile] = []

    async def fill(self, blocks: AsyncIterator[bytes]) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._file.write(b"\n")
        files = 0
        async for block in blocks:
            await asyncio.to_thread(self._file.write, block)  # a full write cache makes it wait for the disk
            files += block.count(FILE_START)
            if self._file.tell() > self._largest or files > MAX_FILES:
                limit = f"{format_size(self._largest)} or {MAX_FILES} files"
                raise Failure(Code.TOO_LARGE, f"The diff is over the limit of {limit}. Read its files one by one.")
        await asyncio.to_thread(self._index)

    def read_piece(
        self, file: SpooledFile, offset: int = 0, first: tuple[int, int] = (0, 0), limit: int = BLOCK
    ) -> FileDiff:
        """Read about `limit` bytes of whole lines, starting `offset` bytes into a file's hunks."""
        start = self._file.seek(min(file.start + offset, file.end))
        hunks = self._file.read(min(limit, file.end - start))
        if start + len(hunks) < file.end and not hunks.endswith(b"\n"):
            hunks += self._file.readline(LONGEST_LINE)
            if not hunks.endswith(b"\n") and start + len(hunks) < file.end:
                raise Failure(
                    Code.TOO_LARGE,
                    f"{quote_name(file.outline.path)} has a line of over {format_size(LONGEST_LINE)}. "
                    "Leave it out with glob.",
                )
        return replace(file.outline, hunks=hunks, first_numbers=first)

    def numbers(self, file: SpooledFile, side: Side) -> Iterator[int]:
        offset, first = 0, (0, 0)
        while file.start + offset < file.end:
            piece = self.read_piece(file, offset, first)
            yield from piece.numbers(side)
            offset, first = offset + len(piece.hunks), piece.numbers_after()

    def _index(self) -> None:
        end = self._file.tell()
        starts = [at + 1 for at in self._find_offsets(FILE_START, 0, end)]
        self.files = [self._file_at(start, stop) for start, stop in itertools.pairwise([*starts, end])]

    def _file_at(self, start: int, end: int) -> SpooledFile:
        self._file.seek(start)
        header, separator, _ = self._file.read(min(end - start, LONGEST_HEADER)).partition(b"\n@@ ")
        hunks = start + len(header) + 1 if separator else end
        added = removed = 0
        for _, block in self._blocks(hunks, end, overlap=1):
            added, removed = added + block.count(b"\n+"), removed + block.count(b"\n-")
        return SpooledFile(replace(parse_file_diff(header[len(FILE_START) - 1 :]), counts=(added, removed)), hunks, end)

    def _find_offsets(self, text: bytes, start: int, end: int) -> Iterator[int]:
        for offset, block in self._blocks(start, end, overlap=len(text) - 1):
            yield from (offset + found.start() for found in re.finditer(re.escape(text), block))

    def _blocks(self, start: int, end: int, overlap: int) -> Iterator[tuple[int, bytes]]:
        for offset in range(start, end, BLOCK):
            self._file.seek(offset)
            yield offset, self._file.read(min(BLOCK + overlap, end - offset))
