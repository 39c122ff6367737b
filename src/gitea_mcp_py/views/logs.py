"""Streaming a job's log."""

import asyncio
from collections.abc import Callable

from gitea_mcp_py.gitea.messages import Reply
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.route import Route
from gitea_mcp_py.text.logs import Stretch, Stretcher
from gitea_mcp_py.views.content import check_text_size


async def feed_log(reply: Reply, stretcher: Stretcher, take: Callable[[Stretch], bool | None]) -> None:
    """Hand each stretch to `take`, until that returns something true."""
    check_text_size(reply.length)
    async for chunk in reply.chunks:
        stretch = stretcher.feed(chunk)
        is_done = None if stretch is None else await asyncio.to_thread(take, stretch)
        if is_done:
            return
    await asyncio.to_thread(take, stretcher.finish())


def log_route(repo: Repo, job_id: int) -> Route:
    return repo.api / "actions" / "jobs" / job_id / "logs"
