"""What each caller has been shown, as far as the guard on private text needs to know."""

import hashlib
import math
import re
import time
from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from gitea_mcp_py.gitea.policy.passages import fingerprints

K = TypeVar("K")
V = TypeVar("V")

OUTSIDER_SECONDS = 30 * 60
MOST_FINGERPRINTS = 4_000_000
"""For all callers together: 32 MB, or about a thousand full results."""
MOST_CALLERS = 1_000
MOST_PLACES = 1_000
PAGE_OVERHEAD = 30
ATTACHED = re.compile(r"^Attached (/attachments/[0-9a-f-]{36})", re.MULTILINE)


class Sighting(NamedTuple):
    place: str
    """A repository's name in lower case, or an attachment's path."""
    fingerprints: "array[int]"

    @property
    def size(self) -> int:
        return len(self.fingerprints) + PAGE_OVERHEAD


@dataclass
class Memory:
    sightings: dict[int, Sighting] = field(default_factory=dict)
    """By the hash of the place and the text, so that what is read again takes no more room. The oldest first."""
    size: int = 0
    last_shown: dict[str, float] = field(default_factory=dict)
    outsiders: dict[str, deque[float]] = field(default_factory=dict)
    """When an outsider's text was shown in each repository. At most one time a minute is kept."""
    homes: dict[str, str] = field(default_factory=dict)
    """The repository that lists each attachment."""

    def note_outsider(self, repository: str) -> None:
        times, now = self.outsiders.get(repository.lower()) or deque(maxlen=31), time.monotonic()
        if not times or now - times[-1] > 60:
            times.append(now)
        _put(self.outsiders, repository.lower(), times)

    def shown_after_an_outsider(self) -> list[tuple[str, str]]:
        """Each place whose content followed an outsider's recent text in another repository, with that repository."""
        recent = time.monotonic() - OUTSIDER_SECONDS - 60
        first = {home: next((at for at in times if at > recent), math.inf) for home, times in self.outsiders.items()}
        return [
            (place, home)
            for place, shown_at in self.last_shown.items()
            for home, outsider_at in first.items()
            if place != home and outsider_at < shown_at
        ]


class Memories:
    """One for each token. When they outgrow their room, the largest forgets its oldest."""

    def __init__(self) -> None:
        self._by_token: dict[bytes, Memory] = {}

    def of(self, token: str) -> Memory:
        key = hashlib.sha256(token.encode()).digest()
        memory = self._by_token.get(key) or Memory()
        _put(self._by_token, key, memory, MOST_CALLERS)
        return memory

    def note(self, token: str, place: str, text: str) -> None:
        memory = self.of(token)
        place = memory.homes.get(place, place.lower())
        for attachment in ATTACHED.findall(text):
            _put(memory.homes, attachment, memory.homes.get(attachment, place))
        _put(memory.last_shown, place, time.monotonic())
        key = hash((place, text))
        sighting = memory.sightings.pop(key, None)
        if not sighting:
            sighting = Sighting(place, fingerprints(text))
            memory.size += sighting.size
        memory.sightings[key] = sighting
        while sum(other.size for other in self._by_token.values()) > MOST_FINGERPRINTS:
            largest = max(self._by_token.values(), key=lambda other: other.size)
            largest.size -= largest.sightings.pop(next(iter(largest.sightings))).size


def _put(table: dict[K, V], key: K, value: V, most: int = MOST_PLACES) -> None:
    """The entry that was put longest ago makes room."""
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
