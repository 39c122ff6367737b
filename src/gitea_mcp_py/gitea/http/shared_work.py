"""One download for all who want it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Generic, TypeVar

K = TypeVar("K")


class SharedWork(Generic[K]):
    """Work goes on when a caller's time runs out. It ends when the last caller who waits for it is cancelled."""

    def __init__(self) -> None:
        self._tasks: dict[K, asyncio.Task[None]] = {}
        self._waiting: Counter[asyncio.Task[None]] = Counter()

    async def join(self, key: K, work: Callable[[], Coroutine[None, None, None]], deadline: float) -> bool:
        """Whether `work` itself was done. If another's was, its errors are not this caller's, who must look again."""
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
            task.exception()  # nobody may be left to ask for it
