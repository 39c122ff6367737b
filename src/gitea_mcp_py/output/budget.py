"""The output budget: a report is cut into pages, and a cursor names the place where the next one starts."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import clip, fence, joined, some

Position = tuple[int, ...]
"""Where a tool takes up its work again: a page of Gitea's, a line and byte offset. Empty at the start."""

HIDDEN_CHARACTERS = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
# Outside a fence, only a file's path can open a line. With ./ before it, it is the same path.
FALSE_NEXT_LINE = re.compile(r"^(?=Next:)", re.MULTILINE)
LONGEST_CURSOR = "0" * 80
SMALLEST_PIECE = 200


@dataclass(frozen=True, slots=True)
class Row:
    """A line, or a heading with a body. What outgrows a page is split, and its heading repeated."""

    text: str
    body: str = ""
    fenced: bool = False
    at: Position = ()
    """Run from this position, the tool gives this row again, after any others that share the position."""
    name: str = ""
    """Shown in the list of what was left for later."""

    @property
    def mark(self) -> int:
        return zlib.crc32(f"{self.text[:500]}{self.body[:500]}{len(self.body)}".encode()) or 1


def quote(heading: str, text: str) -> Row:
    """What a user wrote, fenced under a heading that says whose it is."""
    return Row(f"{heading}:", text, fenced=True) if text else Row(heading)


def lines(*texts: object) -> list[Row]:
    return [Row(str(text)) for text in texts if text]


@dataclass(frozen=True)
class Report:
    head: str
    """Opens every page."""
    rows: Sequence[Row] = field(default_factory=list)
    more: Position | None = None
    """Set when these rows are only a batch: the position of the following one."""
    limit: int = 0
    """The most rows on a page, if the caller wants fewer than fit."""


class Cursor(NamedTuple):
    skip: int = 0
    """Rows to pass over, counted from `at`."""
    offset: int = 0
    """Characters of the row that were already shown."""
    mark: int = 0
    """Recognises the row if the list has shifted since. Zero if there is no row to recognise."""
    at: Position = ()

    def __str__(self) -> str:
        return ".".join(f"{number:x}" for number in (self.skip, self.offset, self.mark, *self.at))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text:
            return cls()
        if not re.fullmatch(r"[0-9a-f]{1,12}(\.[0-9a-f]{1,12}){2,5}", text):
            raise Failure(Code.INVALID, "That cursor is not one of ours. Copy it from a Next line, or leave it out.")
        skip, offset, mark, *at = (int(number, 16) for number in text.split("."))
        return cls(skip, offset, mark, tuple(at))

    def find(self, rows: Sequence[Row]) -> int | None:
        if not self.mark:
            return 0
        if self.skip < len(rows) and rows[self.skip].mark == self.mark:
            return self.skip
        moved = (index for index, row in enumerate(rows) if row.mark == self.mark)
        return min(moved, key=lambda index: abs(index - self.skip), default=None)


class Page(NamedTuple):
    text: str
    cursor: Cursor | None
    """Where the next page starts, if there is one."""
    row: int
    """The row that the cursor names."""
    full: bool
    """False if the rows ran out before the room did."""


def take_page(report: Report, index: int, offset: int, budget: int, next_line: Callable[[str], str]) -> Page:
    """The page that starts `offset` characters into row `index`. It never passes `budget` bytes."""
    reserved = _bytes(next_line(LONGEST_CURSOR)) + 1
    if reserved > budget // 3:
        raise Failure(Code.TOO_LARGE, "The arguments are too long to repeat in a Next line. Shorten them.")
    rows, first = report.rows, index
    names_room = budget // 16 if rows and rows[-1].name else 0
    shown = [flag_hidden(clip(report.head, budget // 8))]
    whole_room = room = budget - reserved - names_room - _bytes(shown[0]) - 1
    end = _end_of_batch(report, index)
    stop = min(end, index + report.limit) if report.limit else end

    while index < stop:
        row = rows[index]
        text, left_at = _fit(row, offset, room, budget)
        if left_at is not None and index > first and _better_on_next_page(row, rows[index - 1], room, whole_room):
            break
        shown.append(text)
        room -= _bytes(text) + 1
        offset = left_at or 0
        if left_at is not None:
            break
        index += 1

    cursor = _cursor(report, index, offset)
    if cursor is None:
        return Page("\n".join(shown), None, index, full=True)
    later = [row.name for row in rows[index:] if row.name] if names_room else []
    left = later and clip(f"Left for later: {some(later, 30)}", names_room - 1)
    return Page(joined(*shown, left, next_line(str(cursor)), by="\n"), cursor, index, full=index < end)


def flag_hidden(text: str) -> str:
    """Name the characters that a reader cannot see but that change what the text seems to say."""
    if text.isascii() or not (hidden := dict.fromkeys(HIDDEN_CHARACTERS.findall(text))):
        return text
    return f"{text}\n(hidden characters above: {some([f'U+{ord(char):04X}' for char in hidden], 4)})"


def _end_of_batch(report: Report, index: int) -> int:
    # A batch keeps its last row for the next page: a cursor that names a row notices when the list shifts.
    rows = report.rows
    keeps_last = report.more is not None and index < len(rows) - 1 and rows[-1].at != rows[0].at
    return len(rows) - keeps_last


def _better_on_next_page(row: Row, previous: Row, room: int, whole_room: int) -> bool:
    fits_whole = len(row.text) + len(row.body) < whole_room * 0.9
    return fits_whole or room < whole_room // 2 or bool(previous.name)


def _cursor(report: Report, index: int, offset: int) -> Cursor | None:
    rows = report.rows
    if index >= len(rows):
        return None if report.more is None else Cursor(at=report.more)
    start = index
    while start and rows[start - 1].at == rows[index].at:
        start -= 1
    return Cursor(index - start, offset, rows[index].mark, rows[index].at)


def _fit(row: Row, start: int, room: int, budget: int) -> tuple[str, int | None]:
    """As much of the row as fits, and the offset of what remains."""
    heading, body = (clip(row.text, budget // 8), row.body) if row.body else ("", row.text)
    if start and heading:
        heading += " (continued)"
    end = min(len(body), start + max(room, 1))
    while True:
        if end < len(body) and (line_end := body.rfind("\n", start + SMALLEST_PIECE, end)) > 0:
            end = line_end + 1
        piece = body[start:end]
        if row.fenced:
            piece = fence(piece)
        else:
            piece = ("…" if start and body[start - 1 : start] != "\n" else "") + piece.removesuffix("\n")
            piece = FALSE_NEXT_LINE.sub("./", piece)
        text = flag_hidden(joined(heading, piece, by="\n"))
        needed = _bytes(text) + 1
        if needed <= room or end <= start + 1:
            return text, (None if end == len(body) and needed <= room else end)
        end = start + max((end - start) * room // needed - 1, 1)


def _bytes(text: str) -> int:
    return len(text.encode())
