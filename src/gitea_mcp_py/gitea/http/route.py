"""Addresses on the server, built so that no value can change their shape."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlencode

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import quoted

API_ROOT = "/api/v1"
LONGEST_ADDRESS = 8_000
REPOSITORY_PREFIXES = ("repos", "user/starred", "teams/*/repos", "admin/unadopted")


class _Encoded(str):
    """A decoded segment that remembers its plus signs: in a wiki page's address, + and %2B differ."""

    spelling: str

    def __new__(cls, encoded: str) -> Self:
        segment = super().__new__(cls, unquote(encoded))
        segment.spelling = "+".join(quote(unquote(piece), safe="") for piece in encoded.split("+"))
        return segment


@dataclass(frozen=True)
class Route:
    """`API / "repos" / owner` adds one checked segment, whatever `owner` holds."""

    segments: tuple[str, ...] = ()
    query: tuple[tuple[str, str], ...] = ()
    root: str = API_ROOT
    is_free_form: bool = False
    """The model wrote this path, so the table of operations applies."""

    def __truediv__(self, value: str | int) -> Self:
        segment = value if isinstance(value, str) else str(value)
        # A proxy may decode %2F or read a backslash as a slash, so the pieces between those are checked too.
        if "\0" in segment or not segment or {".", ".."} & set(re.split(r"[/\\]", segment)):
            raise Failure(Code.INVALID, f"{quoted(segment)} cannot be part of a path: empty, . and .. are refused.")
        return replace(self, segments=(*self.segments, segment))

    def below(self, path: str) -> Self:
        """Add a file's path, a segment for each of its parts."""
        route = self
        for part in path.split("/"):
            route /= part
        return route

    def encoded(self, segment: str) -> Self:
        """Add a segment that is already percent-encoded."""
        return self / _Encoded(segment)

    def where(self, **parameters: object) -> Self:
        """Set query parameters. None and "" are left out; `not_` is sent as `not`."""
        given = {name.rstrip("_"): _spelt(value) for name, value in parameters.items() if value not in (None, "")}
        return replace(self, query=(*(pair for pair in self.query if pair[0] not in given), *given.items()))

    @classmethod
    def parse(cls, path: str, query: str = "", root: str = API_ROOT) -> Self:
        """Take a written path apart. What is sent is built again from the parts that the policy has seen."""
        route = cls((), tuple(parse_qsl(query, keep_blank_values=True)), root)
        for part in filter(None, path.split("/")):
            route = route.encoded(part)
        return route

    @property
    def path(self) -> str:
        return "".join(
            f"/{part.spelling if isinstance(part, _Encoded) else quote(part, safe='')}" for part in self.segments
        )

    @property
    def address(self) -> str:
        address = self.root + self.path + (f"?{urlencode(self.query)}" if self.query else "")
        if len(address) > LONGEST_ADDRESS:
            raise Failure(Code.TOO_LARGE, f"A request's address may have {LONGEST_ADDRESS} characters. Shorten it.")
        return address

    @property
    def has_encoded_slash(self) -> bool:
        """Some proxies decode %2F, and Gitea then does not know the route."""
        return any("/" in segment for segment in self.segments)

    @property
    def repository(self) -> str | None:
        """The `owner/name` that this route belongs to."""
        if self.root != API_ROOT:
            return "/".join(self.segments[:2]) if len(self.segments) > 2 and not self.root else None
        for prefix in REPOSITORY_PREFIXES:
            if self.matches(f"{prefix}/*/*/**") and not self.matches("repos/issues/search"):
                start = prefix.count("/") + 1
                return "/".join(self.segments[start : start + 2])
        return None

    def matches(self, pattern: str) -> bool:
        """`*` is one segment, a last `**` any number, `a|b` a choice, and `R` is `repos/*/*`. Case is ignored."""
        parts, open_ended = _parse_pattern(pattern)
        if len(self.segments) < len(parts) or (len(self.segments) > len(parts) and not open_ended):
            return False
        return all("*" in part or given.lower() in part for part, given in zip(parts, self.segments, strict=False))


@cache
def _parse_pattern(pattern: str) -> tuple[list[list[str]], bool]:
    parts = re.sub(r"^R\b", "repos/*/*", pattern).split("/")
    return [part.split("|") for part in parts if part != "**"], parts[-1] == "**"


def _spelt(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


API = Route()
SITE = Route(root="")
