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


class ShownPull(NamedTuple):
    """The state of a pull request as a result shows it."""

    repo: str
    number: int
    head: str
    base: str
    has_diff: bool = False


class Shown(NamedTuple):
    """What a row shows, for the session's record. Each field is empty unless it applies."""

    repo: str = ""
    """The repository that the row is from, if it is not the report's own."""
    unit: str = ""
    """The part of that repository, such as "issues", if it is not the one that the tool usually reads."""
    title: str = ""
    """The title of the issue, commit or page that the row names."""
    path: str = ""
    blob: str = ""
    """The SHA of the file of which the row shows the bytes from `start` to `end`."""
    start: int = 0
    end: int = 0
    whole_text: str = ""
    """A text that the row shows in full, although not in a fence."""
    secret: str = ""
    """A value that is private however short it is."""
    attachment: str = ""
    pull: ShownPull | None = None


NOTHING_SHOWN = Shown()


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
    shows: Shown = NOTHING_SHOWN

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.body.encode(errors="replace"), zlib.crc32(self.text[:500].encode())) or 1


def user_text(heading: str, text: str) -> Row:
    """Return a row with a user's text in a code fence, under a heading that says who wrote it."""
    return Row(f"{heading}:", text, fenced=True) if text else Row(heading)


def titled_row(text: str, title: str, repo: str = "", unit: str = "") -> Row:
    """Return a row that names an issue, a commit or the like by its title."""
    return Row(text, shows=Shown(repo, unit, title))


def as_rows(*texts: object) -> list[Row]:
    """Return a row for each text that is not empty."""
    return [Row(str(text)) for text in texts if text]


class Source(NamedTuple):
    """The repository and commit that a result shows."""

    repo: str
    """Empty for a list across repositories. For an attachment, whose repository is not known, it is the uuid."""
    commit: str = ""
    unit: str = ""
    """The part of the repository, if it is not the one that the tool usually reads."""

    @property
    def is_repository(self) -> bool:
        return "/" in self.repo


@dataclass(frozen=True, kw_only=True)
class Sourced:
    source: Source | None = None
    """Later pages are cached only if this is set, since it is needed to check the caller's access again."""
    pin: Mapping[str, object] = field(default_factory=dict)
    """Arguments to put in the Next line, so that the next call reads the same thing as this one."""

    def with_source(self, repo: object, commit: str = "", /, **pin: object) -> Self:
        """Return a copy that names its repository and commit, and pins these arguments in its Next line."""
        return replace(self, source=Source(str(repo), commit), pin={**self.pin, **pin})

    def in_unit(self, unit: str) -> Self:
        """Return a copy whose source is this part of its repository."""
        return replace(self, source=self.source and self.source._replace(unit=unit))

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
    title: str = ""
    """The title of the issue or page that `head` names."""
