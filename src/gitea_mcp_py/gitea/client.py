"""A few typed verbs for the whole API, and Gitea's paging."""

import json
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.connection import Interruption
from gitea_mcp_py.gitea.messages import Refusal, Reply, Request
from gitea_mcp_py.gitea.route import Route
from gitea_mcp_py.gitea.together import each
from gitea_mcp_py.gitea.transport import REQUESTS_AT_ONCE, Transport, not_gitea

T = TypeVar("T")

PAGE_SIZE = 50
LONGEST_LIST = 10_000


class Answer(NamedTuple):
    data: Any
    total: int | None


@dataclass
class Batch(Generic[T]):
    """Consecutive pages of one of Gitea's lists."""

    pages: dict[int, list[T]] = field(default_factory=dict)
    seen: int = 0
    """How many items Gitea sent, those that the policy hides included."""
    total: int | None = None
    next_page: int | None = None

    @property
    def items(self) -> list[T]:
        return [item for page in self.pages.values() for item in page]


class Gitea:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.site = transport.connection.site
        self.policy = transport.policy

    async def get(self, shape: type[T], route: Route) -> T:
        return self._typed(shape, (await self.answer(Request("GET", route))).data)

    async def find(self, shape: type[T], route: Route, *, absent: tuple[int, ...] = (404,)) -> T | None:
        """Like `get`, but None where Gitea answers with one of the `absent` statuses."""
        try:
            return await self.get(shape, route)
        except Refusal as refusal:
            if refusal.status in absent:
                return None
            raise

    async def unpaged(self, shape: type[T], route: Route) -> list[T]:
        """A list that Gitea sends whole, whatever page is asked for."""
        return self._typed_list(shape, (await self.answer(Request("GET", route))).data or [])

    async def all(self, shape: type[T], route: Route, most: int = LONGEST_LIST) -> list[T]:
        batch = await self.batch(shape, route, count=most + 1)
        if batch.next_page:
            raise Failure(Code.TOO_LARGE, f"{route.path} lists more than the limit of {most} items. Ask for less.")
        return batch.items

    async def batch(
        self, shape: type[T], route: Route, *, count: int, page: int = 1, seconds: float = math.inf
    ) -> Batch[T]:
        """Pages from `page` on, until they hold `count` items, the list ends or the time is up."""
        batch: Batch[T] = Batch()
        deadline = time.monotonic() + seconds
        page_size, wave, previous = 0, [page], None
        while True:
            for number, (items, total) in zip(wave, await each(self._page(route, n) for n in wave), strict=True):
                if items and items == previous:  # this list ignores paging
                    return batch
                batch.pages[number] = self._typed_list(shape, items)
                batch.seen += len(items)
                batch.total = total if number == page else batch.total
                # Gitea caps the size in silence, and thins some pages afterwards: a short page is not the last.
                page_size, previous = max(page_size, len(items)), items
            left = math.inf if batch.total is None else batch.total - (page - 1) * page_size - batch.seen
            if not previous or left <= 0:
                return batch
            following = wave[-1] + 1
            if batch.seen >= count or time.monotonic() > deadline:
                batch.next_page = following
                return batch
            pages = 1 if batch.total is None else math.ceil(min(left, count - batch.seen) / page_size)
            wave = list(range(following, following + min(pages, REQUESTS_AT_ONCE)))

    async def write(
        self, shape: type[T], method: str, route: Route, body: object = None, timeout: float | None = None
    ) -> T:
        return self._typed(shape, (await self.answer(Request(method, route, body, timeout=timeout))).data)

    async def send(self, method: str, route: Route, body: object = None, timeout: float | None = None) -> None:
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

    async def answer(self, request: Request) -> Answer:
        return await self.transport.exchange(request, self.read_json)

    async def read_json(self, reply: Reply) -> Answer:
        body = await reply.read()
        try:
            data = json.loads(body) if reply.status not in (204, 205) else None
        except ValueError:
            if "json" in reply.media_type:
                raise Interruption(Code.SERVER, "Gitea's answer was cut short. Try again.") from None
            raise not_gitea(self.site, "something that is not JSON") from None
        total = reply.headers.get("x-total-count", "")
        return Answer(data, int(total) if total.isdecimal() else None)

    async def _page(self, route: Route, number: int) -> tuple[list[Any], int | None]:
        return as_list(await self.answer(Request("GET", route.where(page=number, limit=PAGE_SIZE))))

    def _typed_list(self, shape: type[T], items: list[Any]) -> list[T]:
        return self._typed(list[shape], items)  # type: ignore[valid-type]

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
    except Refusal as refusal:
        if refusal.code is Code.SCOPE:
            return None
        raise


def as_list(answer: Answer) -> tuple[list[Any], int | None]:
    """The items of a page and the list's total. Some lists come inside an object, and an empty one may be null."""
    data, total = answer
    if isinstance(data, dict):
        total = data.get("total_count", total)
        data = next((value for value in data.values() if isinstance(value, list)), None)
    return data or [], total


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
