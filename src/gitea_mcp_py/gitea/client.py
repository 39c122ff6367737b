"""A few typed verbs that read the whole API, and Gitea's paging."""

import itertools
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import Any, Generic, NamedTuple, TypeVar, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from gitea_mcp_py.concurrency import Once, to_thread_if
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Server
from gitea_mcp_py.gitea.http.connection import Interruption
from gitea_mcp_py.gitea.http.messages import ApiError, Reply, Request
from gitea_mcp_py.gitea.http.paging import (
    LARGEST_LIST,
    LONGEST_LIST,
    PAGE_SIZE,
    Pages,
    RawPage,
    read_pages,
    read_pages_since,
    read_sparse_pages,
)
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import ApiLimits, PublicAddresses
from gitea_mcp_py.gitea.transport import Transport, not_gitea_error
from gitea_mcp_py.output.words import format_size

log = logging.getLogger(__name__)

T = TypeVar("T")

MANY_ITEMS = 300
FACT_SECONDS = 60
MAX_FACTS = 128
LONGEST_KEPT_LIST = 500


class Answer(NamedTuple):
    data: Any
    total: int | None
    length: int


@dataclass
class Batch(Generic[T]):
    """Consecutive pages of one of Gitea's lists, by number."""

    pages: dict[int, list[T]]
    seen: int
    """How many items Gitea sent, including those that the policy hides."""
    total: int | None
    next_page: int | None

    @property
    def items(self) -> list[T]:
        return [item for page in self.pages.values() for item in page]

    def up_to(self, is_end: Callable[[T], bool]) -> "Batch[T]":
        """Return the batch up to the first item for which `is_end` is true. Gitea's total no longer applies then."""
        pages = {}
        for number, items in self.pages.items():
            pages[number] = list(itertools.takewhile(lambda item: not is_end(item), items))
            if len(pages[number]) < len(items):
                return Batch(pages, self.seen, None, None)
        return Batch(pages, self.seen, None, self.next_page)


_refreshed: ContextVar[set[object] | None] = ContextVar("refreshed", default=None)


class CachedReads(Once):
    """What one call has read. Inside `reading_afresh`, each thing is read once more."""

    async def once(self, key: object, work: Callable[[], Awaitable[T]]) -> T:
        refreshed = _refreshed.get()
        if refreshed is not None and (self, key) not in refreshed:
            async with self.locks[key]:  # a read that is under way may have begun too early
                if (self, key) not in refreshed:
                    refreshed.add((self, key))
                    self.results.pop(key, None)
        return await super().once(key, work)

    def keep(self, key: object, result: object) -> None:
        """Keep a result that has just come with another answer."""
        self.results[key] = result
        if (refreshed := _refreshed.get()) is not None:
            refreshed.add((self, key))


@contextmanager
def reading_afresh() -> Iterator[None]:
    """Keep the reads in this block from being answered with what the call has read before it."""
    token = _refreshed.set(set())
    try:
        yield
    finally:
        _refreshed.reset(token)


@dataclass
class SiteFacts:
    """What rarely or never changes, kept from one call to the next: never access, visibility, a head or a check."""

    server: Server | None = None
    """The server as it was last examined, which holds for as long as its version stays the same."""
    descriptions: Once = field(default_factory=Once)
    """The API description of each version that the site has reported."""
    public_addresses: PublicAddresses | None = None
    processed_pushes: dict[tuple[str, int], tuple[str, ...]] = field(default_factory=dict)
    """The head, base and merge base that Gitea has processed for each pull request. They may be out of date."""
    _recent: dict[Hashable, tuple[float, Any]] = field(default_factory=dict)

    async def recent(self, key: Hashable, read: Callable[[], Awaitable[T]]) -> T:
        """Return a fact, and read it again if it is None or over a minute old. Those used longest ago are dropped."""
        read_at, fact = self._recent.pop(key, (0.0, None))
        if fact is None or time.monotonic() >= read_at + FACT_SECONDS:
            read_at, fact = time.monotonic(), await read()
        if not isinstance(fact, list) or len(fact) <= LONGEST_KEPT_LIST:
            self._recent[key] = (read_at, fact)
        if len(self._recent) > MAX_FACTS:
            del self._recent[next(iter(self._recent))]
        return cast(T, fact)


class Gitea:
    def __init__(self, transport: Transport, facts: SiteFacts, woodpecker: Transport | None = None) -> None:
        self.transport = transport
        self.woodpecker = woodpecker
        """The transport to the Woodpecker that builds this site's repositories, if the settings name one."""
        self.facts = facts
        self.site = transport.connection.site
        self.policy = transport.policy
        self.journal = transport.journal
        self.cached_reads: defaultdict[str, CachedReads] = defaultdict(CachedReads)
        """What this call has read about each repository, by its name in lower case."""
        self.site_reads = CachedReads()
        """What this call has read outside any repository."""
        self.commit_reads = Once()
        """What this call has worked out about commits. They never change, so it is never read afresh."""
        self._reads_under_way: dict[tuple[str, int], Once] = {}

    def transport_for(self, route: Route) -> Transport:
        """Return the transport to the server that a route is on. Each has its own token."""
        if not route.is_on_woodpecker:
            return self.transport
        if not self.woodpecker:
            raise Failure(Code.SETUP, "WOODPECKER_SERVER is not set.")
        return self.woodpecker

    def forget_reads(self) -> None:
        """Make this call read everything afresh, as it must after a wait or after a write that changes much."""
        for reads in (self.site_reads, *self.cached_reads.values()):
            reads.results.clear()
        self.journal.forget_unreadable()

    async def get(self, model: type[T], route: Route) -> T:
        return self._parse(model, (await self.request_json(Request("GET", route))).data)

    async def get_or_none(self, model: type[T], route: Route, *, absent: tuple[int, ...] = (404,)) -> T | None:
        """Read one thing, or return None if Gitea knows the route and answers with one of the `absent` statuses."""
        try:
            return await self.get(model, route)
        except ApiError as error:
            if error.status in absent and not error.is_unknown_route:
                return None
            raise

    async def get_list(self, model: type[T], route: Route) -> list[T]:
        """Read a list that comes in one answer."""
        items = as_page(await self.request_json(Request("GET", route))).items
        return await to_thread_if(len(items) > MANY_ITEMS, lambda: self._parse_list(model, items, route))

    async def get_all(self, model: type[T], route: Route) -> list[T]:
        """Read every page of a list, or raise if it is too long."""

        async def fetch(number: int, page_size: int) -> RawPage:
            page = await self._get_page(route, number, page_size)
            if (page.total or 0) > LONGEST_LIST:
                raise _too_long_error(route)
            return page

        pages = await read_pages(fetch, route, first=1, count=LONGEST_LIST + 1, seconds=math.inf)
        if pages.next_page:
            raise _too_long_error(route)
        batch = await self._parse_pages(model, route, pages)
        self.journal.note_scan(route, len(batch.items))
        return batch.items

    async def get_pages(
        self, model: type[T], route: Route, *, count: int, page: int = 1, seconds: float = math.inf
    ) -> Batch[T]:
        """Read pages from `page` on, until there are `count` items, the list ends, or a limit is reached."""
        fetch = partial(self._get_page, route)
        pages = await read_pages(fetch, route, first=page, count=count, seconds=seconds)
        return await self._parse_pages(model, route, pages)

    async def get_pages_since(self, model: type[T], route: Route, since: datetime, seconds: float) -> Batch[T]:
        """Read a list that has the newest first, until it reaches a time or a limit. Older items may come too."""
        pages = await read_pages_since(partial(self._get_page, route), route, since, seconds)
        return await self._parse_pages(model, route, pages)

    async def get_sparse_pages(
        self, model: type[T], route: Route, empty_pages: int, is_wanted: Callable[[T], bool] = lambda _: True
    ) -> list[T]:
        """Read a list that Gitea filters after paging, so that up to `empty_pages` pages in a row may be empty."""
        kept: list[T] = []
        seen = length = 0
        async for page in read_sparse_pages(partial(self._get_page, route), route, empty_pages):
            visible = self._parse_list(model, page.items, route)
            wanted = list(filter(is_wanted, visible))
            kept += wanted
            seen += len(visible)
            bytes_of_an_item = page.length // max(len(page.items), 1)
            length += bytes_of_an_item * len(wanted)
            if len(kept) > LONGEST_LIST or length > LARGEST_LIST:
                raise _too_long_error(route)
        self.journal.note_scan(route, seen)
        return kept

    async def pages_filled_by(self, items: int) -> int:
        """Return how many whole pages this many items would fill."""
        return items // min((await self.limits()).max_response_items, PAGE_SIZE) if items else 0

    async def limits(self) -> ApiLimits:
        return await self.facts.recent("limits", lambda: self.get(ApiLimits, API / "settings" / "api"))

    async def download(
        self,
        route: Route,
        consume: Callable[[Reply], Awaitable[T]],
        *,
        from_byte: int = 0,
        to_byte: int | None = None,
        timeout: float | None = None,
    ) -> T:
        """Stream an answer that is not JSON. `consume` starts afresh if the stream breaks off."""
        request = Request("GET", route, from_byte=from_byte, to_byte=to_byte, is_download=True, timeout=timeout)
        return await self.transport_for(route).send(request, consume)

    async def request_json(self, request: Request) -> Answer:
        """Send a request. Steps that want the same read at the same time share it, unless a write came between."""
        send = partial(self.transport_for(request.route).send, request, self.read_json)
        if request.is_anonymous or request.route.is_free_form:
            return await send()
        key = (request.route.address, self.journal.finished_writes)
        shared = self._reads_under_way.setdefault(key, Once())
        try:
            return await shared.once(key, send)
        finally:
            if self._reads_under_way.get(key) is shared:
                del self._reads_under_way[key]

    async def read_json(self, reply: Reply) -> Answer:
        body = await reply.read()
        try:  # the json module would first copy the whole answer at four bytes a character if it has one emoji
            data = from_json(body) if reply.status not in (204, 205) else None
        except ValueError:
            if "json" in reply.media_type:
                raise Interruption(Code.SERVER, "Gitea's answer was cut short. Try again.") from None
            raise not_gitea_error(self.site, "something that is not JSON") from None
        total = reply.headers.get("x-total-count", "")
        return Answer(data, int(total) if total.isdecimal() else None, len(body))

    async def _get_page(self, route: Route, number: int, size: int) -> RawPage:
        return as_page(await self.request_json(Request("GET", route.where(page=number, limit=size))))

    async def _parse_pages(self, model: type[T], route: Route, pages: Pages) -> Batch[T]:
        self.journal.note_unreadable(model, route, pages.unreached)
        typed = await to_thread_if(
            len(pages.items) > MANY_ITEMS,
            lambda: {number: self._parse_list(model, items, route) for number, items in pages.by_number.items()},
        )
        return Batch(typed, len(pages.items), pages.total, pages.next_page)

    def _parse_list(self, model: type[T], items: list[Any], route: Route) -> list[T]:
        """Parse the items of a list. One that is malformed is skipped and noted. A null stands for a deleted item."""
        typed: list[T] = []
        malformed: list[Failure] = []
        for item in self.policy.filter_answer([item for item in items if item is not None]):
            try:
                typed.append(self._parse(model, item))
            except Failure as failure:
                malformed.append(failure)
        if malformed and not any(isinstance(item, dict) for item in items):
            raise malformed[0]
        if malformed:
            log.warning("%s: %s", route.path, malformed[0].message)
        self.journal.note_unreadable(model, route, len(malformed))
        return typed

    def _parse(self, model: type[T], data: object) -> T:
        try:
            value: T = _adapter(model).validate_python(self.policy.filter_answer(data))  # type: ignore[arg-type]
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"])) or "its top"
            raise not_gitea_error(self.site, f"JSON of an unexpected shape (at {where})") from None
        return value


async def none_if_unreadable(read: Awaitable[T]) -> T | None:
    """Return None for what is not there, and for what the token, the user or the settings may not read."""
    try:
        return await read
    except Failure as failure:
        if failure.code not in (Code.SCOPE, Code.BLOCKED, Code.FORBIDDEN, Code.NOT_FOUND):
            raise
        return None


async def none_if_scope_missing(reading: Awaitable[T]) -> T | None:
    """Await an optional read, and return None if the token lacks the scope for it."""
    try:
        return await reading
    except ApiError as error:
        if error.code is Code.SCOPE:
            return None
        raise


def as_page(answer: Answer) -> RawPage:
    """Return the items and the total of an answer. Some lists come inside an object, and an empty one may be null."""
    data, total, length = answer
    if isinstance(data, dict):
        total = data.get("total_count", total)
        data = next((value for value in data.values() if isinstance(value, list)), None)
    return RawPage(data or [], total, length)


def _too_long_error(route: Route) -> Failure:
    limit = f"{LONGEST_LIST} items or {format_size(LARGEST_LIST)}"
    return Failure(Code.TOO_LARGE, f"{route.path} lists more than the limit of {limit}. Ask for less.")


@cache
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)
