"""The one loop for waiting until Gitea has finished something in the background."""

import asyncio
import random
import time
from collections.abc import AsyncIterator

FIRST_PAUSE = 0.15
LONGEST_PAUSE = 1.5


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
