"""Lets blocking code read a download while it arrives, so that we unpack an archive while Gitea still packs it."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from gitea_mcp_py.gitea.http.messages import Reply


async def pipe_to_thread(reply: Reply, read: Callable[[IO[bytes]], None]) -> None:
    """Let blocking code read a download while it arrives.

    If the download ends early, `read` sees the end of its file.
    """
    reading, writing = os.pipe()

    def read_to_the_end() -> None:
        with os.fdopen(reading, "rb") as source:
            try:
                read(source)
            finally:
                while source.read1():  # or the writer would wait for ever
                    pass

    # A thread of its own: in the shared pool, readers could take every place that their writers need.
    with ThreadPoolExecutor(1) as thread:
        with os.fdopen(writing, "wb") as sink:
            reader = thread.submit(read_to_the_end)
            async for chunk in reply.chunks:
                await asyncio.to_thread(sink.write, chunk)
        await asyncio.wrap_future(reader)
