"""What a tool returns: a head, rows, and what is needed to continue on the next page."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from enum import IntEnum, auto
from typing import NamedTuple, Self

from gitea_mcp_py.output.place import Place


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


class View(IntEnum):
    """How much of a pull request a result shows."""

    CHECKS = auto()
    """Not enough to act on it."""
    LIST = auto()
    """Its head, as a row of a list or the end of a wait shows it."""
    OVERVIEW = auto()
    PART_OF_DIFF = auto()
    DIFF = auto()
    """Every change that the conversation had not read."""


class Activity(NamedTuple):
    """How far the discussion of a pull request has got. The counts tell apart what happens within one second."""

    at: float
    comments: int
    reviews: int


class ShownPull(NamedTuple):
    """The state of a pull request as a result shows it."""

    repo: str
    number: int
    head: str
    base: str
    view: View = View.LIST
    merge_base: str = ""
    """The commit from which its diff starts."""
    activity: Activity | None = None


class Shown(NamedTuple):
    """What a row shows, for the session's record. Each field is empty unless it applies."""

    place: Place | None = None
    """Where the row is from, if that is not the report's source."""
    title: str = ""
    """The title of the issue, commit or page that the row names, or several on a line each."""
    path: str = ""
    blob: str = ""
    """The SHA of the file of which the row shows the bytes from `start` to `end`."""
    start: int = 0
    end: int = 0
    whole_text: str = ""
    """A text that the row shows in full, although not in a fence."""
    text_name: str = ""
    """Names what has the row's text, such as a comment, so that two versions of one text can be compared."""
    secret: str = ""
    """A value that is private however short it is."""
    attachment: str = ""
    pull: ShownPull | None = None
    facts: tuple[str, ...] = ()
    """Names of other things that a later write may depend on, such as a failed check or a notification."""
    quotes: tuple[Place, ...] = ()
    """The places whose texts a row mixes. It does not prove that any of its text is in any one of them."""
    is_setting: bool = False
    """Whether it only says how something is set up."""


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


def user_text(heading: str, text: str, text_name: str = "") -> Row:
    """Return a row with a user's text in a code fence, under a heading that says who wrote it."""
    shows = Shown(text_name=text_name, facts=(text_name, version_fact(text_name, text))) if text_name else NOTHING_SHOWN
    return Row(f"{heading}:", text, fenced=True, shows=shows) if text else Row(heading, shows=shows)


def version_fact(text_name: str, text: str) -> str:
    """Name one version of a text, so that an edit can be told from what was shown."""
    return f"{text_name} {zlib.crc32(text.encode(errors='replace'))}"


def titled_row(text: str, title: str, place: Place | None = None) -> Row:
    """Return a row that names an issue, a commit or the like by its title."""
    return Row(text, shows=Shown(place, title))


def as_rows(*texts: object) -> list[Row]:
    """Return a row for each text that is not empty."""
    return [Row(str(text)) for text in texts if text]


class Source(NamedTuple):
    """The place and commit that a result shows."""

    place: Place
    commit: str = ""

    @property
    def repo(self) -> str:
        """Return the repository's name, or "" if the place is not in one."""
        return self.place.repo if "/" in self.place.repo else ""


@dataclass(frozen=True, kw_only=True)
class Sourced:
    source: Source | None = None
    """Without it, the rows that name no place count as private, and later pages are not cached."""
    pin: Mapping[str, object] = field(default_factory=dict)
    """Arguments to put in the Next line, so that the next call reads the same thing as this one."""

    def with_source(self, place: Place, commit: str = "", /, **pin: object) -> Self:
        """Return a copy that names its place and commit, and pins these arguments in its Next line."""
        return replace(self, source=Source(place, commit), pin={**self.pin, **pin})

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
    is_saved: bool = False
    """Whether the content went into a local file. It counts as read."""
    title: str = ""
    """The title of the issue or page that `head` names."""
    shows: Shown = NOTHING_SHOWN
    """The pull request and the facts that every page shows."""
