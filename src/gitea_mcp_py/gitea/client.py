"""A few typed verbs for the whole API, and Gitea's paging."""

import itertools
import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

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
    read_thinned,
)
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.http.together import aside_if
from gitea_mcp_py.gitea.models import ApiLimits
from gitea_mcp_py.gitea.transport import Transport, not_gitea
from gitea_mcp_py.output.words import size

log = logging.getLogger(__name__)

T = TypeVar("T")

MANY_ITEMS = 300


class Answer(NamedTuple):
    data: Any
    total: int | None
    length: int


@dataclass
class Batch(Generic[T]):
    """Consecutive pages of one of Gitea's lists, by number."""

    pages: dict[int, list[T]]
    seen: int
    """How many items Gitea sent, those that the policy hides included."""
    total: int | None
    next_page: int | None

    @property
    def items(self) -> list[T]:
        return [item for page in self.pages.values() for item in page]

    def up_to(self, is_end: Callable[[T], bool]) -> "Batch[T]":
        """Gitea's total then no longer holds."""
        pages = {}
        for number, items in self.pages.items():
            pages[number] = list(itertools.takewhile(lambda item: not is_end(item), items))
            if len(pages[number]) < len(items):
                return Batch(pages, self.seen, None, None)
        return Batch(pages, self.seen, None, self.next_page)


@dataclass
class SiteFacts:
    """What is the same for every caller, and so is kept for the life of the process."""

    server: Server | None = None
    server_valid_until: float = 0
    public_site: str = ""
    page_size: int = 0


class Gitea:
    def __init__(self, transport: Transport, facts: SiteFacts) -> None:
        self.transport = transport
        self.facts = facts
        self.site = transport.connection.site
        self.policy = transport.policy
        self.journal = transport.journal

    async def get(self, shape: type[T], route: Route) -> T:
        return self._typed(shape, (await self.request_json(Request("GET", route))).data)

    async def get_or_none(self, shape: type[T], route: Route, *, absent: tuple[int, ...] = (404,)) -> T | None:
        """Like `get`, but None where Gitea answers with one of the `absent` statuses on a route that it knows."""
        try:
            return await self.get(shape, route)
        except ApiError as error:
            if error.status in absent and not error.is_unknown_route:
                return None
            raise

    async def get_list(self, shape: type[T], route: Route) -> list[T]:
        """A list that Gitea sends whole, whatever page is asked for."""
        items = as_list(await self.request_json(Request("GET", route))).items
        return await aside_if(len(items) > MANY_ITEMS, lambda: self._typed_list(shape, items, route))

    async def get_all(self, shape: type[T], route: Route) -> list[T]:
        async def fetch(number: int, page_size: int) -> RawPage:
            page = await self._page(route, number, page_size)
            if (page.total or 0) > LONGEST_LIST:
                raise _too_long(route)
            return page

        pages = await read_pages(fetch, route, first=1, count=LONGEST_LIST + 1, seconds=math.inf)
        if pages.next_page:
            raise _too_long(route)
        batch = await self._batch(shape, route, pages)
        self.journal.note_scan(route, len(batch.items))
        return batch.items

    async def get_pages(
        self, shape: type[T], route: Route, *, count: int, page: int = 1, seconds: float = math.inf
    ) -> Batch[T]:
        """Pages from `page` on, until they hold `count` items, the list ends, or the time or the room is used up."""
        fetch = partial(self._page, route)
        pages = await read_pages(fetch, route, first=page, count=count, seconds=seconds)
        return await self._batch(shape, route, pages)

    async def get_thinned(
        self, shape: type[T], route: Route, empty_pages: int, keeps: Callable[[T], bool] = lambda _: True
    ) -> list[T]:
        """From all of a list whose pages Gitea thins and miscounts. So many pages in a row may be empty."""
        kept: list[T] = []
        seen = length = 0
        async for page in read_thinned(partial(self._page, route), route, empty_pages):
            visible = self._typed_list(shape, page.items, route)
            wanted = list(filter(keeps, visible))
            kept += wanted
            seen += len(visible)
            bytes_of_an_item = page.length // max(len(page.items), 1)
            length += bytes_of_an_item * len(wanted)
            if len(kept) > LONGEST_LIST or length > LARGEST_LIST:
                raise _too_long(route)
        self.journal.note_scan(route, seen)
        return kept

    async def pages_filled_by(self, items: int) -> int:
        if items and not self.facts.page_size:
            self.facts.page_size = min((await self.limits()).max_response_items, PAGE_SIZE)
        return items // self.facts.page_size if items else 0

    async def limits(self) -> ApiLimits:
        return await self.get(ApiLimits, API / "settings" / "api")

    async def post(self, shape: type[T], route: Route, body: object = None, timeout: float | None = None) -> T:
        """Makes something, and gives Gitea's echo of it."""
        return self._typed(shape, (await self.request_json(Request("POST", route, body, timeout=timeout))).data)

    async def write(self, method: str, route: Route, body: object = None, timeout: float | None = None) -> None:
        """A write whose answer holds nothing that we need."""
        await self.transport.exchange(Request(method, route, body, timeout=timeout), Reply.read)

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
        return await self.transport.exchange(request, consume)

    async def request_json(self, request: Request) -> Answer:
        return await self.transport.exchange(request, self.read_json)

    async def read_json(self, reply: Reply) -> Answer:
        body = await reply.read()
        try:  # not the json module: for one emoji, it would first copy the whole answer at four bytes a character
            data = from_json(body) if reply.status not in (204, 205) else None
        except ValueError:
            if "json" in reply.media_type:
                raise Interruption(Code.SERVER, "Gitea's answer was cut short. Try again.") from None
            raise not_gitea(self.site, "something that is not JSON") from None
        total = reply.headers.get("x-total-count", "")
        return Answer(data, int(total) if total.isdecimal() else None, len(body))

    async def _page(self, route: Route, number: int, size: int) -> RawPage:
        return as_list(await self.request_json(Request("GET", route.where(page=number, limit=size))))

    async def _batch(self, shape: type[T], route: Route, pages: Pages) -> Batch[T]:
        self.journal.note_unreadable(shape, route, pages.unreached)
        typed = await aside_if(
            len(pages.items) > MANY_ITEMS,
            lambda: {number: self._typed_list(shape, items, route) for number, items in pages.by_number.items()},
        )
        return Batch(typed, len(pages.items), pages.total, pages.next_page)

    def _typed_list(self, shape: type[T], items: list[Any], route: Route) -> list[T]:
        """One odd item does not fail the rest. A null stands for something that was deleted."""
        typed: list[T] = []
        odd: list[Failure] = []
        for item in self.policy.visible([item for item in items if item is not None]):
            try:
                typed.append(self._typed(shape, item))
            except Failure as failure:
                odd.append(failure)
        if odd and not any(isinstance(item, dict) for item in items):
            raise odd[0]
        if odd:
            log.warning("%s: %s", route.path, odd[0].message)
        self.journal.note_unreadable(shape, route, len(odd))
        return typed

    def _typed(self, shape: type[T], data: object) -> T:
        try:
            value: T = _adapter(shape).validate_python(self.policy.visible(data))  # type: ignore[arg-type]
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"])) or "its top"
            raise not_gitea(self.site, f"JSON of an unexpected shape (at {where})") from None
        return value


async def unless_out_of_scope(reading: Awaitable[T]) -> T | None:
    """For what is good to know but needs a scope of its own."""
    try:
        return await reading
    except ApiError as error:
        if error.code is Code.SCOPE:
            return None
        raise


def as_list(answer: Answer) -> RawPage:
    """The items of a page and the list's total. Some lists come inside an object, and an empty one may be null."""
    data, total, length = answer
    if isinstance(data, dict):
        total = data.get("total_count", total)
        data = next((value for value in data.values() if isinstance(value, list)), None)
    return RawPage(data or [], total, length)


def _too_long(route: Route) -> Failure:
    limit = f"{LONGEST_LIST} items or {size(LARGEST_LIST)}"
    return Failure(Code.TOO_LARGE, f"{route.path} lists more than the limit of {limit}. Ask for less.")


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
