"""The output budget: a report is cut into pages, and a cursor names the place where the next one starts."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.report import Report, Row
from gitea_mcp_py.output.words import clip, fence, joined, some

HIDDEN_CHARACTERS = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
# Outside a fence, only a file's path can open a line. With ./ before it, it is the same path.
FALSE_NEXT_LINE = re.compile(r"^(?=Next:)", re.MULTILINE)
LONGEST_CURSOR = "0" * 80
SMALLEST_PIECE = 200


class Cursor(NamedTuple):
    skip: int = 0
    """Rows to pass over, counted from `at`."""
    offset: int = 0
    """Characters of the row that were already shown."""
    mark: int = 0
    """Recognises the row if the list has shifted since. Zero if there is no row to recognise."""
    at: tuple[int, ...] = ()
    """The numbers of a Position. Empty at the start."""

    def __str__(self) -> str:
        return ".".join(f"{number:x}" for number in (self.skip, self.offset, self.mark, *self.at))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text:
            return cls()
        if not re.fullmatch(r"[0-9a-f]{1,12}(\.[0-9a-f]{1,12}){2,8}", text):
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
    left = _left_for_later(rows[index:], names_room) if names_room else ""
    return Page(joined(*shown, left, next_line(str(cursor)), by="\n"), cursor, index, full=index < end)


def _left_for_later(rows: Sequence[Row], room: int) -> str:
    names = [row.name for row in rows if row.name]
    return clip(f"Left for later: {some(names, 30)}", room - 1) if names else ""


def flag_hidden(text: str) -> str:
    """Name the characters that a reader cannot see but that change what the text seems to say."""
    hidden = {} if text.isascii() else dict.fromkeys(HIDDEN_CHARACTERS.findall(text))
    if not hidden:
        return text
    return f"{text}\n(hidden characters above: {some([f'U+{ord(char):04X}' for char in hidden], 4)})"


def _end_of_batch(report: Report, index: int) -> int:
    # A batch keeps its last row for the next page: a cursor that names a row notices when the list shifts.
    rows = report.rows
    keeps_last = report.more is not None and index < len(rows) - 1 and rows[-1].at != rows[0].at
    return len(rows) - 1 if keeps_last else len(rows)


def _better_on_next_page(row: Row, previous: Row, room: int, whole_room: int) -> bool:
    fits_whole = len(row.text) + len(row.body) < whole_room * 0.9
    return fits_whole or room < whole_room // 2 or bool(previous.name)


def _cursor(report: Report, index: int, offset: int) -> Cursor | None:
    rows = report.rows
    if index >= len(rows):
        return None if report.more is None else Cursor(at=report.more.numbers)
    start = index
    while start and rows[start - 1].at == rows[index].at:
        start -= 1
    at = rows[index].at
    return Cursor(index - start, offset, rows[index].mark, at.numbers if at else ())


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
