"""Streaming a job's log."""

import asyncio
from collections.abc import Callable

from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.http.route import SITE, Route
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.toolkit.content import check_text_size
from gitea_mcp_py.tools.ci.checks import JobPage
from gitea_mcp_py.tools.ci.log_chunks import LogChunk, LogChunker

MOST_ATTEMPTS = 30


async def feed_log(reply: Reply, chunker: LogChunker, take: Callable[[LogChunk], bool | None]) -> None:
    """Hand each chunk to `take`, until that returns something true."""
    check_text_size(reply.length)
    async for data in reply.chunks:
        chunk = chunker.feed(data)
        check_text_size(chunker.offset)
        is_done = None if chunk is None else await asyncio.to_thread(take, chunk)
        if is_done:
            return
    await asyncio.to_thread(take, chunker.finish())


async def log_route(repo: Repo, job_id: int, page: JobPage | None) -> Route | None:
    """Without a job's id there is only the web page's log, which takes no token. None if that is out of reach too."""
    if job_id:
        return repo.api / "actions" / "jobs" / job_id / "logs"
    if not page or (await repo.info()).private:
        return None
    job = SITE / repo.owner / repo.name / "actions" / "runs" / page.run / "jobs" / page.job
    route = job / "logs"
    if await can(repo.gitea, Ability.LOGS_BY_ATTEMPT):
        for attempt in range(1, MOST_ATTEMPTS):
            if not await _exists(repo, job / "attempt" / attempt / "logs"):
                break
            route = job / "attempt" / attempt / "logs"
    return route


async def _exists(repo: Repo, route: Route) -> bool:
    try:
        await repo.gitea.download(route, lambda reply: reply.start(1))
    except ApiError as error:
        if error.status not in (404, 500):
            raise
        return False
    return True
