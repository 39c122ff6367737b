"""What a tool returns: a head, rows, and what is needed to continue on the next page."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from typing import NamedTuple, Self


@dataclass(frozen=True)
class Position:
    """Where a tool resumes its work on a later page. Each kind is a subclass whose fields are integers."""

    @property
    def numbers(self) -> tuple[int, ...]:
        """Return the position as a cursor stores it: a number for its class, then its fields."""
        return (self._kind(), *astuple(self))

    @classmethod
    def read(cls, numbers: tuple[int, ...]) -> Self | None:
        """Build a position from a cursor's numbers. Return None if they belong to another class."""
        is_ours = len(numbers) == len(fields(cls)) + 1 and numbers[0] == cls._kind()
        return cls(*numbers[1:]) if is_ours else None

    @classmethod
    def _kind(cls) -> int:
        return zlib.crc32(cls.__name__.encode()) % 256


@dataclass(frozen=True, slots=True)
class Row:
    """A line, or a heading with a body. If it is too long for a page, it is split and its heading is repeated."""

    text: str
    body: str = ""
    fenced: bool = False
    at: Position | None = None
    """Resumed from this position, the tool returns this row again, after any earlier rows with the same position."""
    name: str = ""
    """The row's name in the list of what was left for later pages."""
    repo: str = ""
    """The repository that its content is from, in a report across repositories."""

    @property
    def checksum(self) -> int:
        return zlib.crc32(f"{self.text[:500]}{self.body[:500]}{len(self.body)}".encode()) or 1


def user_text(heading: str, text: str) -> Row:
    """Return a row with a user's text in a code fence, under a heading that says who wrote it."""
    return Row(f"{heading}:", text, fenced=True) if text else Row(heading)


def as_rows(*texts: object) -> list[Row]:
    """Return a row for each text that is not empty."""
    return [Row(str(text)) for text in texts if text]


class Source(NamedTuple):
    """The repository and commit that a result shows."""

    repo: str
    """Empty for a list across repositories. For an attachment, whose repository is not known, it is the path."""
    commit: str = ""

    @property
    def is_repository(self) -> bool:
        return bool(self.repo) and not self.repo.startswith("/")


@dataclass(frozen=True, kw_only=True)
class Sourced:
    source: Source | None = None
    """Later pages are cached only if this is set, since it is needed to check the caller's access again."""
    pin: Mapping[str, object] = field(default_factory=dict)
    """Arguments to put in the Next line, so that the next call reads the same thing as this one."""

    def with_source(self, repo: object, commit: str = "", /, **pin: object) -> Self:
        """Return a copy that names its repository and commit, and pins these arguments in its Next line."""
        return replace(self, source=Source(str(repo), commit), pin={**self.pin, **pin})

    def with_pins(self, **pin: object) -> Self:
        return replace(self, pin={**self.pin, **pin})


@dataclass(frozen=True)
class Picture(Sourced):
    caption: str
    data: bytes
    media_type: str


@dataclass(frozen=True)
class Report(Sourced):
    head: str
    """The first line of every page."""
    rows: Sequence[Row] = field(default_factory=list)
    more: Position | None = None
    """The position of the next batch of rows, if these are not all."""
    limit: int = 0
    """The most rows on a page, if the caller wants fewer than fit."""
    is_list: bool = False
    """Whether the rows only name things, and show none of their content."""
