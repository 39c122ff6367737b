"""Finds what `git grep -n` would in a snapshot. It reads one block at a time, so memory stays bounded."""

import itertools
import time
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gitea_mcp_py.output.report import Position, Row, Shown
from gitea_mcp_py.output.words import decode, one_line
from gitea_mcp_py.text.patterns import LinePattern
from gitea_mcp_py.toolkit import Code, Failure
from gitea_mcp_py.toolkit.snapshot_files import BLOCK, IndexEntry, Snapshot

LONGEST_LINE = 500


@dataclass(frozen=True)
class GrepPosition(Position):
    offset: int = 0
    """The offset of the matching line in the snapshot."""
    first_line: int = 1
    """The number of the first line of context that has not been shown yet."""


class ContextLines(NamedTuple):
    """How many lines are shown with each match."""

    before: int
    after: int


class Hit(NamedTuple):
    file: IndexEntry
    offset: int
    """The offset of the line in the snapshot."""


class Matches(NamedTuple):
    rows: list[Row]
    more: Position | None
    lines: int
    files: int


@dataclass(frozen=True)
class Grep:
    snapshot: Snapshot
    files: list[IndexEntry]
    pattern: LinePattern
    around: ContextLines
    deadline: float
    prefix: str = ""
    """The text to put before each path."""

    def run(self, start: GrepPosition, limit: int) -> Matches:
        """Return rows for up to `limit` matching lines from `start` on.

        The first page also counts all other matches.
        """
        offset, first_line = start.offset, start.first_line
        hits = self._hits(offset)
        if self.pattern.has_text_anchors:
            hits = self._check_text_anchors(hits, offset)
        kept = list(itertools.islice(hits, limit + 1))
        lines, paths = len(kept), {hit.file.path for hit in kept}
        for hit in hits if not offset else ():
            lines += 1
            paths.add(hit.file.path)
        rows: list[Row] = []
        for file, in_file in itertools.groupby(kept, key=lambda hit: hit.file):
            rows += self._rows(file, [hit.offset - file.offset for hit in in_file], first_line)
            first_line = 1
        return Matches(rows[:limit], rows[limit].at if len(rows) > limit else None, lines, len(paths))

    def _hits(self, from_offset: int) -> Iterator[Hit]:
        """Yield the file and offset of each matching line, starting at this offset in the snapshot."""
        starts, file = [entry.offset for entry in self.files], self.snapshot.file
        for start, end in self._spans():
            offset = file.seek(max(start, from_offset))
            while offset < end and (block := file.read(min(BLOCK, end - offset))):
                if time.monotonic() > self.deadline:
                    raise Failure(
                        Code.TIMEOUT, "The search ran out of time. Narrow it with glob, or a plainer pattern."
                    )
                if b"\n" not in block:
                    block += file.readline()
                for line in self.pattern.lines(block):
                    yield Hit(self.files[bisect_right(starts, offset + line) - 1], offset + line)
                offset = file.seek(offset + block.rfind(b"\n") + 1)

    def _check_text_anchors(self, hits: Iterator[Hit], resumed_at: int) -> Iterator[Hit]:
        """Keep the hits for which \\A and \\Z hold.

        To git, the text starts at the top of a file and after each match.
        """
        text_starts_at = resumed_at
        for hit in hits:
            self.snapshot.file.seek(hit.offset)
            line = self.snapshot.file.readline()
            end = hit.offset + len(line)
            at_start, at_end = hit.offset in (hit.file.offset, text_starts_at), end == hit.file.offset + hit.file.length
            if self.pattern.matches_in_place(line[:-1], at_start=at_start, at_end=at_end):
                text_starts_at = end
                yield hit

    def _spans(self) -> list[list[int]]:
        """Return the byte ranges to scan. Files that are next to each other form one range."""
        spans: list[list[int]] = []
        for entry in self.files:
            if spans and spans[-1][1] == entry.offset:
                spans[-1][1] += entry.length
            else:
                spans.append([entry.offset, entry.offset + entry.length])
        return spans

    def _rows(self, file: IndexEntry, starts: list[int], first_line: int) -> Iterator[Row]:
        """Yield a row for each matching line, with the context that the previous row has not shown."""
        text, path = self.snapshot.text(file), self.prefix + one_line(file.path)
        gaps = (text.count(b"\n", earlier, start) for earlier, start in itertools.pairwise([0, *starts]))
        numbers = [count + 1 for count in itertools.accumulate(gaps)]
        before, after = self.around
        for start, number, following in itertools.zip_longest(starts, numbers, numbers[1:]):
            first = max(number - before, first_line)
            last = min(number + after, following - 1) if following else number + after
            at = start
            for _ in range(number - first):
                at = text.rfind(b"\n", 0, at - 1) + 1
            shown = []
            for line in range(first, last + 1):
                if (end := text.find(b"\n", at)) < 0:
                    break
                shown.append((f"{path}:{line}:" if line == number else f"{line}-") + self._excerpt(text[at:end]))
                at = end + 1
            if after and (not following or following - before > last + 1):
                shown.append("--")
            yield Row("\n".join(shown), at=GrepPosition(file.offset + start, first), shows=Shown(path=file.path))
            first_line = last + 1

    def _excerpt(self, line: bytes) -> str:
        """Return a line, or the part around its match if it is long."""
        if len(line) <= LONGEST_LINE:
            return decode(line.removesuffix(b"\r"))
        start = max(self.pattern.column(line) - LONGEST_LINE // 4, 0)
        excerpt = line[start : start + LONGEST_LINE].decode(errors="ignore")
        return f"{'…' if start else ''}{excerpt}… (part of a line of {len(line)} bytes)"
