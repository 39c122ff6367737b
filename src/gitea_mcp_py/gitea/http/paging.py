"""Reads Gitea's paged lists so that each item comes exactly once, whatever the server's page size and order."""

import itertools
import json
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.http.route import Route

PAGE_SIZE = 50
LONGEST_LIST = 10_000
LARGEST_LIST = 30_000_000
"""Bytes of JSON. Parsed, they take over three times as much."""
PAGES_AT_ONCE = 12
GROWTH = 3
"""Where it is unknown how many pages are needed, each wave has this many times as many as were read before it."""
MAX_REREADINGS = 8

# Gitea sorts these by a time alone. Among equal times, PostgreSQL gives each page an order of its own.
SORTED_BY_TIME = {
    "notifications": "updated_at",
    "R/notifications": "updated_at",
    "R/statuses/*": "created_at",
    "R/commits/*/statuses": "created_at",
    "R/activities/feeds": "created",
    "users|orgs|teams/*/activities/feeds": "created",
}
# The field that identifies an item. A field called `id` need not: a tag's is the SHA that other tags share.
KEY_FIELDS = {
    "R/tags|branches": "name",
    "R/commits": "sha",
    "R/pulls/*/commits": "sha",
    "R/pulls/*/files": "filename",
    "R/issues|pulls|labels|milestones|releases|forks|notifications": "id",
    "R/issues/*/timeline|dependencies|blocks": "id",
    "R/pulls/*/reviews": "id",
    "R/actions/runs|jobs|tasks|artifacts": "id",
    "R/actions/runs/**": "id",
    "repos/search": "id",
    "repos/issues/search": "id",
    "orgs|users|teams/*/repos|labels|members|teams": "id",
    "user/repos|orgs": "id",
    "notifications": "id",
}
SORT_FIELDS = {"updated": "updated_at", "created": "created_at"}


class RawPage(NamedTuple):
    items: list[Any]
    total: int | None
    length: int
    """The size of the answer, in bytes."""


Fetch = Callable[[int, int], Awaitable[RawPage]]
"""Takes a page's number and size."""


@dataclass
class Pages:
    """Consecutive pages of one list. Pages that share a run of equal times count as one, under the first number."""

    by_number: dict[int, list[Any]] = field(default_factory=dict)
    total: int | None = None
    next_page: int | None = None
    size: int = 0
    length: int = 0
    """The size of all the answers, in bytes."""
    has_shifted: bool = False
    unreached: int = 0
    """How many items the list counts that no page would show."""

    def add(self, number: int, page: RawPage) -> None:
        self.has_shifted |= bool(page.items) and page.total != self.total
        self.by_number[number] = page.items
        # Gitea caps the size silently, and drops items from some pages. So a short page need not be the last.
        self.size = max(self.size, len(page.items))
        self.length += page.length

    @property
    def is_full(self) -> bool:
        return self.length >= LARGEST_LIST or sum(map(len, self.by_number.values())) >= LONGEST_LIST

    @property
    def items(self) -> list[Any]:
        return [item for page in self.by_number.values() for item in page]


def time_field(route: Route) -> str:
    """Return the time field by which this list is sorted, if items with equal times can come in any order."""
    sort = dict(route.query).get("sort", "")
    if route.matches("repos/search"):
        return SORT_FIELDS.get(sort, "")
    if sort:
        return ""
    return next((name for pattern, name in SORTED_BY_TIME.items() if route.matches(pattern)), "")


def key_field(route: Route) -> str:
    return next((name for pattern, name in KEY_FIELDS.items() if route.matches(pattern)), "")


async def read_pages(fetch: Fetch, route: Route, *, first: int, count: int, seconds: float) -> Pages:
    """Read pages from `first` on, until there are `count` items, the list ends, or a limit of time or size is hit."""
    pages, deadline = Pages(), time.monotonic() + seconds
    await _read_more(pages, fetch, first, count, deadline)
    if tied_by := time_field(route):
        await _read_past_equal_times(pages, fetch, tied_by, deadline)
    await _remove_duplicates(pages, fetch, tied_by, key_field(route))
    return pages


async def read_pages_since(fetch: Fetch, route: Route, since: datetime, seconds: float) -> Pages:
    """Read a list that has the newest first, until an item is older than `since` or a limit of time or size is hit."""
    pages, deadline, name = Pages(), time.monotonic() + seconds, time_field(route)
    await _read_more(pages, fetch, 1, 1, deadline)
    while pages.next_page and not pages.is_full and time.monotonic() < deadline:
        times = [_field(item, name) for item in pages.by_number[pages.next_page - 1]]
        if any(text and datetime.fromisoformat(text) < since for text in times):
            break
        more = min(GROWTH * len(pages.by_number), PAGES_AT_ONCE) * pages.size
        await _read_more(pages, fetch, pages.next_page, len(pages.items) + more, deadline)
    await _remove_duplicates(pages, fetch, name, key_field(route))
    return pages


async def read_sparse_pages(fetch: Fetch, route: Route, empty_in_a_row: int) -> AsyncIterator[RawPage]:
    """Read a list that Gitea filters after paging. It has ended after more than `empty_in_a_row` empty pages."""
    seen: set[object] = set()
    following, empty, wave = 1, 0, empty_in_a_row + 2
    while empty <= empty_in_a_row:
        for page in await gather_all(fetch(number, PAGE_SIZE) for number in range(following, following + wave)):
            by_identity = {_identity(item, key_field(route)): item for item in page.items}
            fresh = {identity: item for identity, item in by_identity.items() if identity not in seen}
            empty = 0 if fresh or None in page.items else empty + 1
            seen.update(fresh)
            yield page._replace(items=list(fresh.values()))
        following, wave = following + wave, min(2 * wave, PAGES_AT_ONCE)


async def _read_more(pages: Pages, fetch: Fetch, start: int, count: int, deadline: float) -> None:
    """Add pages from `start` on to `pages`, several at a time once the list's length is known."""
    first = min(pages.by_number, default=start)
    seen = len(pages.items)
    wave = _next_wave(pages, start, count - seen) if count > seen > 0 else [start]
    pages.next_page = None
    while True:
        for number, page in zip(wave, await gather_all(fetch(number, PAGE_SIZE) for number in wave), strict=True):
            if page.items and page.items == pages.by_number.get(number - 1) and page.total in (None, len(page.items)):
                return  # this list ignores paging
            if number == first:
                pages.total = page.total
            pages.add(number, page)
            seen += len(page.items)
        left = math.inf if pages.total is None else pages.total - (first - 1) * pages.size - seen
        if not pages.by_number[wave[-1]] or left <= 0:
            return
        following = wave[-1] + 1
        if seen >= count or pages.length >= LARGEST_LIST or time.monotonic() > deadline:
            pages.next_page = following
            return
        wave = _next_wave(pages, following, min(left, count - seen))


def _next_wave(pages: Pages, start: int, items: float) -> list[int]:
    """Return the numbers of the pages to read at once, for this many more items."""
    if pages.total is None:
        return [start]
    fitting = math.ceil((LARGEST_LIST - pages.length) / (pages.length / len(pages.by_number)))
    return list(range(start, start + min(math.ceil(items / pages.size), fitting, PAGES_AT_ONCE)))


async def _read_past_equal_times(pages: Pages, fetch: Fetch, name: str, deadline: float) -> None:
    """Keep reading until a page starts with a new time, since items with equal times must be sorted together."""
    while pages.next_page and not pages.is_full and time.monotonic() < deadline:
        following = pages.next_page
        await _read_more(pages, fetch, following, 0, deadline)
        if not _is_tied(pages.by_number[following - 1], pages.by_number.get(following, []), name):
            if pages.next_page:
                del pages.by_number[following]
                pages.next_page = following
            return


async def _remove_duplicates(pages: Pages, fetch: Fetch, tied_by: str, key: str) -> None:
    """Remove items that came twice, and find the ones that they displaced by reading again with other page sizes."""
    first, expected = min(pages.by_number), len(pages.items)
    if len(pages.by_number) == 1 and not tied_by:  # nothing can move within one answer
        return
    start = (first - 1) * pages.size
    positions: dict[object, tuple[int, Any]] = {}
    for number, items in pages.by_number.items():
        for place, item in enumerate(items, (number - 1) * pages.size):
            positions.setdefault(_identity(item, key), (place, item))
    if len(positions) == expected and not pages.has_shifted and not tied_by:
        return

    must_look_again = pages.has_shifted
    for size in range(pages.size - 1, max(pages.size - 1 - MAX_REREADINGS, 0), -1):
        if len(positions) >= expected and not must_look_again:
            break
        must_look_again = False
        numbers = range(start // size + 1, math.ceil((start + expected) / size) + 1)
        for number, page in zip(numbers, await gather_all(fetch(number, size) for number in numbers), strict=True):
            for place, item in enumerate(page.items, (number - 1) * size):
                if start <= place < start + expected:
                    positions.setdefault(_identity(item, key), (place, item))
    pages.unreached = max(expected - len(positions), 0)
    pages.by_number = _group_into_pages(sorted(positions.values(), key=lambda found: found[0]), pages, tied_by)


def _group_into_pages(positioned: list[tuple[int, Any]], pages: Pages, tied_by: str) -> dict[int, list[Any]]:
    """Put items back into pages by their positions, and keep items with equal times on one page."""
    groups: dict[int, list[Any]] = {}
    number = min(pages.by_number)
    for _, run in itertools.groupby(positioned, key=lambda found: _field(found[1], tied_by) or found[0]):
        tied = list(run)
        page, place_on_page = divmod(tied[0][0], pages.size)
        if not tied_by or not place_on_page:
            number = page + 1
        groups.setdefault(number, []).extend(sorted((item for _, item in tied), key=_newest_first))
    return groups


def _is_tied(page: list[Any], following: list[Any], name: str) -> bool:
    return bool(page and following) and _field(page[-1], name) == _field(following[0], name)


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, dict) else None


def _newest_first(item: Any) -> int:
    number = _field(item, "id")
    return -number if isinstance(number, int) else 0


def _identity(item: Any, key: str) -> object:
    """Return what tells an item from the others of its list: its key, or else all that it holds."""
    return _field(item, key) or json.dumps(item, sort_keys=True)
