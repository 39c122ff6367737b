"""What a tool returns: rows under a head, with what it takes to go on."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from typing import NamedTuple, Self


@dataclass(frozen=True)
class Position:
    """Where a tool takes up its work again. Each kind is a subclass whose fields are whole numbers."""

    @property
    def numbers(self) -> tuple[int, ...]:
        """As a cursor holds it: the kind, then the fields."""
        return (self._kind(), *astuple(self))

    @classmethod
    def read(cls, numbers: tuple[int, ...]) -> Self | None:
        """None if they are another kind's."""
        is_ours = len(numbers) == len(fields(cls)) + 1 and numbers[0] == cls._kind()
        return cls(*numbers[1:]) if is_ours else None

    @classmethod
    def _kind(cls) -> int:
        return zlib.crc32(cls.__name__.encode()) % 256


@dataclass(frozen=True, slots=True)
class Row:
    """A line, or a heading with a body. What outgrows a page is split, and its heading repeated."""

    text: str
    body: str = ""
    fenced: bool = False
    at: Position | None = None
    """Run from this position, the tool gives this row again, after any others that share the position."""
    name: str = ""
    """Shown in the list of what was left for later."""
    repo: str = ""
    """Whose content it is, in a report across repositories."""

    @property
    def mark(self) -> int:
        return zlib.crc32(f"{self.text[:500]}{self.body[:500]}{len(self.body)}".encode()) or 1


def user_text(heading: str, text: str) -> Row:
    """What a user wrote, fenced under a heading that says whose it is."""
    return Row(f"{heading}:", text, fenced=True) if text else Row(heading)


def lines(*texts: object) -> list[Row]:
    return [Row(str(text)) for text in texts if text]


class Source(NamedTuple):
    """What a result shows."""

    repo: str
    """Empty for a list across repositories. An attachment, whose repository is not known, stands here by its path."""
    commit: str = ""

    @property
    def is_repository(self) -> bool:
        return bool(self.repo) and not self.repo.startswith("/")


@dataclass(frozen=True, kw_only=True)
class Shown:
    source: Source | None = None
    """The Next line names its repository. Later pages are held in memory only if it is set, to check access again."""
    pin: Mapping[str, object] = field(default_factory=dict)
    """Arguments that the Next line states outright, so that it reads the same thing as this call."""

    def about(self, repo: object, commit: str = "", /, **pin: object) -> Self:
        return replace(self, source=Source(str(repo), commit), pin={**self.pin, **pin})

    def pinning(self, **pin: object) -> Self:
        return replace(self, pin={**self.pin, **pin})


@dataclass(frozen=True)
class Picture(Shown):
    caption: str
    data: bytes
    media_type: str


@dataclass(frozen=True)
class Report(Shown):
    head: str
    """Opens every page."""
    rows: Sequence[Row] = field(default_factory=list)
    more: Position | None = None
    """Set when these rows are only a batch: the position of the following one."""
    limit: int = 0
    """The most rows on a page, if the caller wants fewer than fit."""
    is_list: bool = False
    """Its rows only name things, and show none of their content."""
