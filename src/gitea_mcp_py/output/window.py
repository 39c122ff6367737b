"""Takes a range of numbered lines out of a stream of any length, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.report import NOTHING_SHOWN, Position, Row, Shown
from gitea_mcp_py.output.words import decode, plural


@dataclass(frozen=True)
class LinePosition(Position):
    line: int = 1
    offset: int = 0
    is_converted: int = False
    """Whether the offset counts the bytes of a text that was converted to UTF-8."""


@dataclass
class Window:
    """Keeps about `capacity` bytes from `start_line` on, and counts all the lines that it is fed."""

    capacity: int
    start_line: int = 0
    end_line: int = 0
    line: int = 1
    """The line that the stream has reached."""
    offset: int = 0
    """The byte that the stream has reached."""
    is_converted: bool = False
    _kept: bytearray = field(default_factory=bytearray)
    _kept_at: tuple[int, int] | None = None
    _line_is_open: bool = False

    def __post_init__(self) -> None:
        check_line_order(self.start_line, self.end_line)

    def feed(self, chunk: bytes) -> None:
        """Take the next chunk of the stream. Count its lines, and keep it if it is in the wanted range."""
        line_ends = chunk.count(b"\n")
        if self._kept_at is None and self.line + line_ends >= self.start_line:
            passed = max(self.start_line - self.line, 0)
            wanted = chunk.split(b"\n", passed)[-1]
            self._kept_at = (self.line + passed, self.offset + len(chunk) - len(wanted))
            self._kept += wanted
        elif self._kept_at and not self.is_full:
            self._kept += chunk
        self.line += line_ends
        self.offset += len(chunk)
        self._line_is_open = not chunk.endswith(b"\n")

    @property
    def is_full(self) -> bool:
        return len(self._kept) > self.capacity

    @property
    def line_count(self) -> int:
        return self.line - 1 + self._line_is_open

    def check_range(self) -> None:
        if self.start_line > max(self.line_count, 1):
            there = plural(self.line_count, "line")
            raise Failure(Code.INVALID, f"start_line {self.start_line} is past the end: it has {there}.")

    def rows(
        self, tidy: Callable[[bytes], bytes] = bytes, file: Shown = NOTHING_SHOWN
    ) -> tuple[list[Row], LinePosition | None]:
        """Return the numbered lines, and the position to continue from if more of the wanted lines remain."""
        number, offset = self._kept_at or (1, 0)
        rows = []
        for line in self._kept_lines():
            if 0 < self.end_line < number:
                break
            ends = line.endswith(b"\n")
            text = line[:-1].removesuffix(b"\r") if ends else line
            shows = file._replace(start=offset, end=offset + len(line)) if file.blob else file
            rows.append(
                Row(f"{number}\t{decode(tidy(text))}", at=LinePosition(number, offset, self.is_converted), shows=shows)
            )
            number, offset = number + ends, offset + len(line)
        has_more = self.is_full and not 0 < self.end_line < number
        return rows, LinePosition(number, offset, self.is_converted) if has_more else None

    def _kept_lines(self) -> Iterator[bytes]:
        """Yield the complete lines that were kept. A line that is longer than the window is yielded in part."""
        *whole, last = bytes(self._kept[: self.capacity]).split(b"\n")
        yield from (line + b"\n" for line in whole)
        if not self.is_full:
            yield from filter(None, [last])
        elif not whole:  # one line outgrows the window: it comes in parts, each cut between characters
            cut = next(
                (at for at in range(self.capacity, self.capacity - 4, -1) if self._kept[at] & 0xC0 != 0x80),
                self.capacity,
            )
            yield last[:cut]


def check_line_order(start_line: int, end_line: int) -> None:
    if 0 < end_line < start_line:
        raise Failure(Code.INVALID, "end_line comes before start_line. Swap them.")
