"""Helpers for asyncio: running requests together, sharing one task between callers, and polling."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from functools import partial
from typing import Any, Generic, TypeVar, overload

from gitea_mcp_py.errors import Failure

FIRST_PAUSE = 0.15
LONGEST_PAUSE = 1.5

K = TypeVar("K")

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")


class Once:
    """Does each piece of work once, however many callers ask for its result."""

    def __init__(self) -> None:
        self.results: dict[object, Any] = {}
        self.locks: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def once(self, key: object, work: Callable[[], Awaitable[A]]) -> A:
        async with self.locks[key]:
            if key not in self.results:
                self.results[key] = await work()
            result: A = self.results[key]
        return result


class SingleFlight(Generic[K]):
    """Lets several callers share one task, such as a download.

    The task continues when a caller's time runs out. It is cancelled only if all who wait for it are.
    """

    def __init__(self) -> None:
        self._tasks: dict[K, asyncio.Task[None]] = {}
        self._waiting: Counter[asyncio.Task[None]] = Counter()

    async def run(self, key: K, work: Callable[[], Coroutine[None, None, None]], deadline: float) -> bool:
        """Run or join the task for `key`. Return True if we started it.

        If another caller started it, its errors are not raised here, so check again for its result.
        """
        is_own = key not in self._tasks
        if is_own:
            self._tasks[key] = asyncio.create_task(work())
            self._tasks[key].add_done_callback(partial(self._forget, key))
        task = self._tasks[key]
        self._waiting[task] += 1
        try:
            await asyncio.wait([task], timeout=max(deadline - time.monotonic(), 0))
        except asyncio.CancelledError:
            self._waiting[task] -= 1
            if not self._waiting[task]:
                task.cancel()
            raise
        if not task.done():
            raise TimeoutError
        if is_own:
            task.result()
        return is_own

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _forget(self, key: K, task: asyncio.Task[None]) -> None:
        del self._tasks[key], self._waiting[task]
        if not task.cancelled():
            task.exception()  # mark it as retrieved, since all callers may have left


async def gather_all(jobs: Iterable[Awaitable[A]]) -> list[A]:
    """Await all the jobs concurrently. If any fail, raise the first one's error after all have ended."""
    # No job is cancelled, since that would close its connection or leave a write's outcome unknown.
    tasks = [asyncio.ensure_future(job) for job in jobs]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]


@overload
async def gather(a: Awaitable[A], b: Awaitable[B], /) -> tuple[A, B]: ...
@overload
async def gather(a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], /) -> tuple[A, B, C]: ...
@overload
async def gather(a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], d: Awaitable[D], /) -> tuple[A, B, C, D]: ...
@overload
async def gather(
    a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], d: Awaitable[D], e: Awaitable[E], /
) -> tuple[A, B, C, D, E]: ...
async def gather(*jobs: Awaitable[Any]) -> tuple[Any, ...]:
    return tuple(await gather_all(jobs))


async def skip() -> None:
    """Do nothing, in place of a request to `gather` that is not needed."""


async def prefetch(*reads: Awaitable[object]) -> None:
    """Start a cached read early, to save a later step its round trip. Errors are left for that step to raise."""
    for outcome in await asyncio.gather(*reads, return_exceptions=True):
        if isinstance(outcome, BaseException) and not isinstance(outcome, Failure):
            raise outcome


async def to_thread_if(is_long: bool, work: Callable[[], A]) -> A:
    """Run `work` in a thread if it is long, so that it does not hold up other calls."""
    return await asyncio.to_thread(work) if is_long else work()


async def poll(seconds: float) -> AsyncIterator[None]:
    """Yield at once, and then again after each of a series of growing pauses, until `seconds` have passed.

    Use it as `async for _ in poll(5): ...`, and leave the loop when the awaited state is there.
    """
    deadline = time.monotonic() + seconds
    pause = FIRST_PAUSE
    yield
    while (seconds_left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(pause * random.uniform(0.7, 1.3), seconds_left))  # jitter separates competing writers
        pause = min(2 * pause, LONGEST_PAUSE)
        yield
