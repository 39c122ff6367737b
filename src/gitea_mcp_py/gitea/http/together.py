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


async def each(jobs: Iterable[Awaitable[A]]) -> list[A]:
    # The others are left to end: cancelling a request would cost its connection, or leave a write in doubt.
    results: list[A] = []
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


@overload
async def together(a: Awaitable[A], b: Awaitable[B], /) -> tuple[A, B]: ...
@overload
async def together(a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], /) -> tuple[A, B, C]: ...
@overload
async def together(a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], d: Awaitable[D], /) -> tuple[A, B, C, D]: ...
@overload
async def together(
    a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], d: Awaitable[D], e: Awaitable[E], /
) -> tuple[A, B, C, D, E]: ...
async def together(*jobs: Awaitable[Any]) -> tuple[Any, ...]:
    return tuple(await each(jobs))


async def nothing() -> None:
    """Stands in for a request that is not needed."""


async def ahead(*reads: Awaitable[object]) -> None:
    """Starts remembered reads early, to save a later step its round trip. That step meets any failure itself."""
    for outcome in await asyncio.gather(*reads, return_exceptions=True):
        if isinstance(outcome, BaseException) and not isinstance(outcome, Failure):
            raise outcome


async def aside_if(is_long: bool, work: Callable[[], A]) -> A:
    """Long work goes to a thread, so that it holds up no other call."""
    return await asyncio.to_thread(work) if is_long else work()
