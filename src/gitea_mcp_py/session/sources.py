"""Where a conversation has read, and when. The rule on steering and the model's stop both rest on that."""

import sqlite3
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gitea_mcp_py.output.place import DRAFTS, RESTRICTED, UNKNOWN_PLACE, Place
from gitea_mcp_py.session.conversation import Conversation

STEERING_SECONDS = 30 * 60
STOP_SECONDS = 30 * 60
MAX_SOURCES = 300


class Source(NamedTuple):
    place: Place
    read_at: float
    steered_at: float
    """When its content was last read soon after an outsider's text, or 0."""
    outsider_in: str
    """The repository that has that text."""


@dataclass(frozen=True)
class Sources:
    conversation: Conversation

    def note_outsider(self, repository: str) -> None:
        """Record that the model is being shown the text of an outsider."""
        self.conversation.remember("outsider", value=[time.time(), repository])

    def add_reads(
        self, connection: sqlite3.Connection, places: Iterable[Place], with_content: Collection[Place]
    ) -> None:
        """Record that the model was shown text from these places. Of those not `with_content`, it saw only titles."""
        now, places = time.time(), [place for place in places if place.unit != RESTRICTED or place == UNKNOWN_PLACE]
        if not places:
            return
        seen_at, repository = self.conversation.get(connection, "outsider") or (0, "")
        sources = {source.place: source for source in _parse(self.conversation.get(connection, "sources"))}
        for place in places:
            source = sources.pop(place, Source(place, now, 0, ""))._replace(read_at=now)
            if place in with_content and seen_at > now - STEERING_SECONDS:
                source = source._replace(steered_at=now, outsider_in=repository)
            sources[place] = source
        self.conversation.set(connection, "sources", value=list(sources.values())[-MAX_SOURCES:])

    def forget(self, public: Collection[Place]) -> None:
        """Drop the places that have turned out to be public, so that the next write need not ask about them."""
        self.conversation.update(
            "sources", change=lambda stored: [source for source in _parse(stored) if source.place not in public]
        )

    async def other_than(self, destination: Place) -> list[Source]:
        """Return where the conversation has read, newest first, other than in a place and in its own drafts."""
        own, since = (destination, Place(destination.repo, DRAFTS)), time.time() - self.conversation.seconds
        sources = _parse(await self.conversation.recall("sources"))
        return [source for source in reversed(sources) if source.place not in own and source.read_at > since]

    def note_warning(self, repository: str, places: Iterable[Place]) -> None:
        """Record that the model was told not to take anything from these private places to a repository.

        A warning about a repository's code holds for its issues too.
        """
        now = time.time()

        def add(earlier: dict[str, float] | None) -> dict[str, float]:
            still_valid = {name: at for name, at in (earlier or {}).items() if at > now - STOP_SECONDS}
            return {place.repo: now for place in places} | still_valid

        self.conversation.update("warned", repository, change=add)

    async def not_warned_of(self, repository: str, places: Iterable[Place], call_began: float) -> list[Place]:
        """Return those of the places of which the model had no recent warning when it made a call."""
        warned = await self.conversation.recall("warned", repository) or {}
        return [place for place in places if not call_began - STOP_SECONDS < warned.get(place.repo, 0) <= call_began]


def _parse(stored: list[list[Any]] | None) -> list[Source]:
    return [Source(Place(*place), *rest) for place, *rest in stored or ()]
