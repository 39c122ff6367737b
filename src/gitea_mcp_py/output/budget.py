"""Cuts a report into pages that fit the output budget. A cursor says where the next page starts."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.report import Report, Row
from gitea_mcp_py.output.words import clip, compact_json, fence, join_parts, list_some

HIDDEN_CHARACTERS = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
# A file named "Next: ..." could pass for our own last line. It is shown as "./Next: ...", which is the same path.
FALSE_NEXT_LINE = re.compile(r"^(?=Next:)", re.MULTILINE)
LONGEST_CURSOR = "0" * 80
SMALLEST_PIECE = 200


class Cursor(NamedTuple):
    skip: int = 0
    """How many rows to skip, counted from `at`."""
    offset: int = 0
    """Characters of the row that were already shown."""
    checksum: int = 0
    """Identifies the row in case the list has shifted. It is 0 if there is no row to identify."""
    at: tuple[int, ...] = ()
    """The numbers of a Position. Empty at the start."""

    def __str__(self) -> str:
        return ".".join(f"{number:x}" for number in (self.skip, self.offset, self.checksum, *self.at))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text:
            return cls()
        if not re.fullmatch(r"[0-9a-f]{1,12}(\.[0-9a-f]{1,12}){2,8}", text):
            raise Failure(Code.INVALID, "That cursor is not valid. Copy it from a Next line, or leave it out.")
        skip, offset, checksum, *at = (int(number, 16) for number in text.split("."))
        return cls(skip, offset, checksum, tuple(at))

    def find(self, rows: Sequence[Row]) -> int | None:
        """Return the index of the cursor's row, or None if it is no longer among these rows."""
        if not self.checksum:
            return 0
        if self.skip < len(rows) and rows[self.skip].checksum == self.checksum:
            return self.skip
        moved = (index for index, row in enumerate(rows) if row.checksum == self.checksum)
        return min(moved, key=lambda index: abs(index - self.skip), default=None)


class ShownRow(NamedTuple):
    """A row, and as much of its text as one page holds."""

    row: Row
    text: str
    is_finished: bool


class Page(NamedTuple):
    text: str
    cursor: Cursor | None
    """Where the next page starts, if there is one."""
    row: int
    """The row that the cursor names."""
    is_full: bool
    """False if the rows ran out before the budget did."""
    rows: Sequence[ShownRow]


def take_page(report: Report, index: int, offset: int, budget: int, next_line: Callable[[str], str]) -> Page:
    """Return the page that starts `offset` characters into row `index`. It is never larger than `budget` bytes."""
    reserved = _byte_length(next_line(LONGEST_CURSOR)) + 1
    if reserved > budget // 3:
        raise Failure(Code.TOO_LARGE, "The arguments are too long to repeat in a Next line. Shorten them.")
    rows, first = report.rows, index
    bytes_for_names = budget // 16 if rows and rows[-1].name else 0
    head, shown = flag_hidden(clip(report.head, budget // 8)), []
    page_bytes = bytes_left = budget - reserved - bytes_for_names - _byte_length(head) - 1
    end = _end_of_batch(report, index)
    stop = min(end, index + report.limit) if report.limit else end

    while index < stop:
        row = rows[index]
        text, left_at = _fit_row(row, offset, bytes_left, budget)
        if (
            left_at is not None
            and index > first
            and _should_move_to_next_page(row, rows[index - 1], bytes_left, page_bytes)
        ):
            break
        shown.append(ShownRow(row, text, is_finished=left_at is None))
        bytes_left -= _byte_length(text) + 1
        offset = left_at or 0
        if left_at is not None:
            break
        index += 1

    cursor = _cursor_at(report, index, offset)
    text = "\n".join([head, *(part.text for part in shown)])
    if cursor is None:
        return Page(text, None, index, is_full=True, rows=shown)
    left = _left_for_later(rows[index:], bytes_for_names) if bytes_for_names else ""
    return Page(join_parts(text, left, next_line(str(cursor)), by="\n"), cursor, index, is_full=index < end, rows=shown)


def _left_for_later(rows: Sequence[Row], bytes_left: int) -> str:
    names = [row.name for row in rows if row.name]
    return clip(f"Left for later: {list_some(names, 30)}", bytes_left - 1) if names else ""


def format_next_line(tool_name: str, arguments: object) -> str:
    """Return the line that continues a call. It has no apostrophe, since a shell gets its JSON between two."""
    return f"Next: {tool_name} " + compact_json(arguments).replace("'", r"\u0027")


def split_next_line(text: str) -> tuple[str, str]:
    """Split off a result's Next line with the line break before it. The second part is empty if there is none."""
    body, line_break, last = text.rpartition("\n")
    return (body, line_break + last) if line_break and last.startswith("Next: ") else (text, "")


def flag_hidden(text: str) -> str:
    """Add a note if the text has invisible characters that change what it seems to say."""
    hidden = {} if text.isascii() else dict.fromkeys(HIDDEN_CHARACTERS.findall(text))
    if not hidden:
        return text
    return f"{text}\n(hidden characters above: {list_some([f'U+{ord(char):04X}' for char in hidden], 4)})"


def _end_of_batch(report: Report, index: int) -> int:
    # A batch keeps its last row for the next page: a cursor that names a row notices when the list shifts.
    rows = report.rows
    keeps_last = report.more is not None and index < len(rows) - 1 and rows[-1].at != rows[0].at
    return len(rows) - 1 if keeps_last else len(rows)


def _should_move_to_next_page(row: Row, previous: Row, bytes_left: int, page_bytes: int) -> bool:
    """Return whether a row that does not fit should start the next page instead of being split here."""
    fits_whole = len(row.text) + len(row.body) < page_bytes * 0.9
    return fits_whole or bytes_left < page_bytes // 2 or bool(previous.name)


def _cursor_at(report: Report, index: int, offset: int) -> Cursor | None:
    """Return the cursor for this row and offset, or None if nothing is left to show."""
    rows = report.rows
    if index >= len(rows):
        return None if report.more is None else Cursor(at=report.more.numbers)
    start = index
    while start and rows[start - 1].at == rows[index].at:
        start -= 1
    at = rows[index].at
    return Cursor(index - start, offset, rows[index].checksum, at.numbers if at else ())


def _fit_row(row: Row, start: int, bytes_left: int, budget: int) -> tuple[str, int | None]:
    """Return as much of the row as fits, and the offset of the rest if there is any."""
    heading, body = (clip(row.text, budget // 8), row.body) if row.body else ("", row.text)
    if start and heading:
        heading += " (continued)"
    end = min(len(body), start + max(bytes_left, 1))
    while True:
        if end < len(body) and (line_end := body.rfind("\n", start + SMALLEST_PIECE, end)) > 0:
            end = line_end + 1
        piece = body[start:end]
        if row.fenced:
            piece = fence(piece)
        else:
            piece = ("…" if start and body[start - 1 : start] != "\n" else "") + piece.removesuffix("\n")
            piece = FALSE_NEXT_LINE.sub("./", piece)
        text = flag_hidden(join_parts(heading, piece, by="\n"))
        needed = _byte_length(text) + 1
        if needed <= bytes_left or end <= start + 1:
            return text, (None if end == len(body) and needed <= bytes_left else end)
        end = start + max((end - start) * bytes_left // needed - 1, 1)


def _byte_length(text: str) -> int:
    return len(text.encode())
