"""Splits a CI log of any length into chunks that each fit in memory."""

import asyncio
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gitea_mcp_py.gitea.http.messages import Reply
from gitea_mcp_py.output.report import Position, Row
from gitea_mcp_py.output.words import clip, decode
from gitea_mcp_py.text.patterns import LinePattern
from gitea_mcp_py.toolkit.content import check_text_size

TIMESTAMP = re.compile(rb"^\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
COLOUR = re.compile(rb"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\(B)")
CHUNK_BYTES = 1 << 18
LONGEST_MATCHING_LINE = 1_000


def strip_log_noise(text: bytes) -> bytes:
    """Remove timestamps and colour codes. The number of lines stays the same."""
    return COLOUR.sub(b"", TIMESTAMP.sub(b"", text))


@dataclass(frozen=True)
class LogChunk:
    """Some lines of a log. Those from `start` to `end` are its own, and the others are context from its neighbours."""

    raw: list[bytes]
    start: int
    end: int
    first_number: int
    first_offset: int

    @cached_property
    def lines(self) -> list[bytes]:
        return strip_log_noise(b"\n".join(self.raw)).split(b"\n")

    @cached_property
    def _text(self) -> bytes:
        return b"\n".join([*self.lines, b""])

    def matches(self, pattern: LinePattern) -> Iterator[int]:
        """Yield the index of each line that matches, including the lines of context."""
        index = counted = 0
        for offset in pattern.lines(self._text):
            index += self._text.count(b"\n", counted, offset)
            counted = offset
            yield index

    def own_matches(self, pattern: LinePattern) -> list[int]:
        return [index for index in self.matches(pattern) if self.start <= index < self.end]

    def text(self, index: int, longest: int) -> str:
        return clip(decode(self.lines[index]).rstrip(), longest)


@dataclass
class LogChunker:
    margin: int
    number: int = 1
    offset: int = 0
    _pending: bytearray = field(default_factory=bytearray)
    _carried: list[bytes] = field(default_factory=list)
    _done: int = 0
    """How many of the carried lines an earlier chunk has owned."""

    def feed(self, data: bytes) -> LogChunk | None:
        """Take more bytes of the log, and return a chunk once there are enough."""
        self._pending += data
        if len(self._pending) < CHUNK_BYTES or b"\n" not in data:
            return None
        *whole, rest = bytes(self._pending).split(b"\n")
        self._pending = bytearray(rest)
        raw = self._carried + whole
        chunk = LogChunk(raw, self._done, max(len(raw) - self.margin, self._done), self.number, self.offset)
        dropped = max(chunk.end - self.margin, 0)
        self._carried, self._done = raw[dropped:], chunk.end - dropped
        self.number += dropped
        self.offset += sum(map(len, raw[:dropped])) + dropped
        return chunk

    def finish(self) -> LogChunk:
        raw = self._carried + (bytes(self._pending).removesuffix(b"\n").split(b"\n") if self._pending else [])
        return LogChunk(raw, self._done, len(raw), self.number, self.offset)


async def feed_log(reply: Reply, chunker: LogChunker, take: Callable[[LogChunk], bool | None]) -> None:
    """Hand each chunk of a log to `take`, until that returns something true."""
    check_text_size(reply.length)
    async for data in reply.chunks:
        chunk = chunker.feed(data)
        check_text_size(chunker.offset)
        is_done = None if chunk is None else await asyncio.to_thread(take, chunk)
        if is_done:
            return
    await asyncio.to_thread(take, chunker.finish())


@dataclass(frozen=True)
class LogPosition(Position):
    offset: int
    """The byte at which reading starts again."""
    line: int
    """The number of the line that starts there."""
    first_shown: int


@dataclass
class LogSearch:
    """Collects the matching lines of a log as `12:text`, and their context as `13-text`."""

    pattern: LinePattern
    context: int
    lines: range
    max_rows: int
    rows: list[Row] = field(default_factory=list)
    count: int = 0

    def take(self, chunk: LogChunk) -> None:
        hits = set(chunk.matches(self.pattern))
        first = chunk.first_number
        own = range(max(chunk.start, self.lines.start - first), min(chunk.end, self.lines.stop - first))
        self.count += sum(index in own for index in hits)
        shown_to = own.start
        for hit in sorted(hits) if len(self.rows) <= self.max_rows else ():
            for index in range(max(hit - self.context, shown_to), min(hit + self.context + 1, own.stop)):
                text = f"{first + index}{':' if index in hits else '-'}{chunk.text(index, LONGEST_MATCHING_LINE)}"
                self.rows.append(Row(text, at=LogPosition(chunk.first_offset, first, first + index)))
                shown_to = index + 1
