"""Independent requests run at the same time. The first failure, in the order given, is the one raised."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar, overload

from gitea_mcp_py.errors import Failure

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")


async def gather_all(jobs: Iterable[Awaitable[A]]) -> list[A]:
    """Await all the jobs concurrently. If any fail, raise the first one's error after all have ended."""
    # No job is cancelled, since that would close its connection or leave a write's outcome unknown.
    results: list[A] = []
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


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
