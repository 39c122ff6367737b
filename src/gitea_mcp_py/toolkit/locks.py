"""Keeps two calls from writing to one thing at the same time."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from gitea_mcp_py.gitea.http.route import Route


class Locks:
    """Locks routes, each with all that is below it. Calls get their locks in the order in which they asked."""

    def __init__(self) -> None:
        self._claims: dict[asyncio.Event, Sequence[Route]] = {}

    @asynccontextmanager
    async def hold(self, things: Sequence[Route]) -> AsyncIterator[None]:
        """Hold all of these at once. A claim waits only for earlier ones, so two can never wait for each other."""
        earlier = [released for released, claimed in self._claims.items() if overlap(claimed, things)]
        own = asyncio.Event()
        self._claims[own] = things
        try:
            for released in earlier:
                await released.wait()
            yield
        finally:
            del self._claims[own]
            own.set()


def overlap(some: Sequence[Route], others: Sequence[Route]) -> bool:
    return any(one.is_below(other) or other.is_below(one) for one in some for other in others)


def things_of(route: Route) -> list[Route]:
    """Return what a request to this route must lock: its issue, its part of a repository, or its owner."""
    if not route.matches("R/**"):
        return [Route(route.segments[:2])]
    repo = Route(route.segments[:3])
    if route.matches("R/issues/comments/*/**"):
        return [repo / "issues" / "comments" / route.segments[5]]
    if route.matches("R/pulls/*/update|merge"):
        return [repo / "issues" / route.segments[4], repo / "branches"]
    if route.matches("R/issues|pulls/*/**"):  # a pull request is an issue too
        return [repo / "issues" / route.segments[4]]
    return [Route(route.segments[:4])]
