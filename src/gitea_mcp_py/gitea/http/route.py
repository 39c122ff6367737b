"""Addresses on the server, built so that no value can change their shape."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlencode

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import quote_name

API_ROOT = "/api/v1"
WOODPECKER_ROOT = "/api"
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
    """An address on the server. `API / "repos" / owner` adds exactly one segment, whatever `owner` contains."""

    segments: tuple[str, ...] = ()
    query: tuple[tuple[str, str], ...] = ()
    root: str = API_ROOT
    is_free_form: bool = False
    """Whether the model wrote this path. The table of operations then applies to it."""

    def __truediv__(self, value: str | int) -> Self:
        segment = value if isinstance(value, str) else str(value)
        # A proxy may decode %2F or read a backslash as a slash, so the pieces between those are checked too.
        if "\0" in segment or not segment or {".", ".."} & set(re.split(r"[/\\]", segment)):
            raise Failure(Code.INVALID, f"{quote_name(segment)} cannot be part of a path: empty, . and .. are refused.")
        return replace(self, segments=(*self.segments, segment))

    def below(self, path: str) -> Self:
        """Add a file's path, a segment for each of its parts."""
        route = self
        for part in path.split("/"):
            route /= part
        return route

    def add_encoded(self, segment: str) -> Self:
        """Add a segment that is already percent-encoded."""
        return self / _Encoded(segment)

    def where(self, **parameters: object) -> Self:
        """Set query parameters. None and "" are left out; `not_` is sent as `not`."""
        given = {
            name.rstrip("_"): _format_parameter(value) for name, value in parameters.items() if value not in (None, "")
        }
        return replace(self, query=(*(pair for pair in self.query if pair[0] not in given), *given.items()))

    @classmethod
    def parse(cls, path: str, query: str = "", root: str = API_ROOT) -> Self:
        """Split a written path into segments.

        The request is later built from those, so the policy sees what is sent.
        """
        route = cls((), tuple(parse_qsl(query, keep_blank_values=True)), root)
        for part in filter(None, path.split("/")):
            route = route.add_encoded(part)
        return route

    @cached_property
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
        """Return whether a segment contains a slash.

        Some proxies decode %2F, and Gitea then does not know the route.
        """
        return any("/" in segment for segment in self.segments)

    @property
    def repository(self) -> str | None:
        """Return the `owner/name` that this route belongs to, if any."""
        if self.root != API_ROOT:
            return "/".join(self.segments[:2]) if len(self.segments) > 2 and not self.root else None
        for prefix in REPOSITORY_PREFIXES:
            if self.matches(f"{prefix}/*/*/**") and not self.matches("repos/issues/search"):
                start = prefix.count("/") + 1
                return "/".join(self.segments[start : start + 2])
        return None

    @property
    def is_on_woodpecker(self) -> bool:
        return self.root == WOODPECKER_ROOT

    def is_below(self, other: "Route") -> bool:
        """Return whether this path is the other one or continues it, ignoring case."""
        return f"{self.path}/".lower().startswith(f"{other.path}/".lower())

    def matches(self, pattern: str) -> bool:
        """Match the path against a pattern, ignoring case.

        `*` is one segment, a final `**` is any number of them, `a|b` is a choice, and `R` is short for `repos/*/*`.
        """
        parts, open_ended = _parse_pattern(pattern)
        if len(self.segments) < len(parts) or (len(self.segments) > len(parts) and not open_ended):
            return False
        return all("*" in part or given.lower() in part for part, given in zip(parts, self.segments, strict=False))


@cache
def _parse_pattern(pattern: str) -> tuple[list[list[str]], bool]:
    parts = re.sub(r"^R\b", "repos/*/*", pattern).split("/")
    return [part.split("|") for part in parts if part != "**"], parts[-1] == "**"


def _format_parameter(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


API = Route()
SITE = Route(root="")
WOODPECKER = Route(root=WOODPECKER_ROOT)
