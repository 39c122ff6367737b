"""One download for all who want it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Generic, TypeVar

K = TypeVar("K")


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
