"""Git's conflict markers in a text."""

from collections.abc import Iterator
from typing import NamedTuple

import re2

USUAL_MARKER_LENGTH = 7


class Marker(NamedTuple):
    sign: bytes
    """One of < | = >"""
    start: int
    end: int
    """The offset just after the marker's line break."""


def find_markers(text: bytes, length: int = USUAL_MARKER_LENGTH) -> Iterator[Marker]:
    """Find the conflict markers in a text. This uses RE2, which lets other calls run while it scans."""
    for found in re2.finditer(rb"(?m)^(?:<{%d}|\|{%d}|={%d}|>{%d})(?:[ \r]|$)" % ((length,) * 4), text):
        start = found.start()
        yield Marker(text[start : start + 1], start, text.find(b"\n", start) + 1 or len(text))
