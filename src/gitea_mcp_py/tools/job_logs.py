"""Reading a job's log."""

import sys
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.messages import Refusal, Reply
from gitea_mcp_py.gitea.models import Work
from gitea_mcp_py.gitea.route import Route
from gitea_mcp_py.text.budget import Report
from gitea_mcp_py.text.logs import LogSearch, Stretch, Stretcher, plain
from gitea_mcp_py.text.patterns import LinePattern
from gitea_mcp_py.text.words import plural
from gitea_mcp_py.views.content import Picture, read_content
from gitea_mcp_py.views.logs import feed_log, log_route
from gitea_mcp_py.views.parameters import Context, RepoName, check_context

ROWS_IN_A_BATCH = 20_000


async def get_job_log(
    call: Call,
    job_id: int,
    repo: RepoName = "",
    pattern: Annotated[str, Field(description="Regex, any case")] = "",
    context: Context = 0,
    start_line: int = 0,
    end_line: int = 0,
) -> Report | Picture:
    """Read an Actions job's log, by pattern or by range of lines. Start with get_ci_status: it finds the cause and
    gives job_id."""
    target = await call.repo(repo)
    check_context(context)
    route, name = log_route(target, job_id), f"{target} job {job_id}"
    try:
        if pattern:
            wanted = range(start_line, end_line + 1 if end_line else sys.maxsize)
            return await _search_log(call, route, name, pattern, context, wanted)
        return (await read_content(call, route, start_line, end_line, is_text=True)).shown(name, tidy=plain)
    except Refusal as refusal:
        if refusal.status not in (404, 500) or refusal.is_unknown_route:
            raise
    # Gitea answers 404 or 500 alike for a job that is unknown, has not started, or has printed nothing.
    job = await call.gitea.find(Work, target.api / "actions" / "jobs" / job_id, absent=(404, 500))
    if not job:
        await target.info()
        raise Failure(Code.NOT_FOUND, f"{target} has no job with the id {job_id}. get_ci_status shows the ids.")
    raise Failure(Code.NOT_FOUND, f"Job {job_id} ({job.outcome}) has no log: none yet, or it has expired.")


async def _search_log(call: Call, route: Route, name: str, pattern: str, context: int, wanted: range) -> Report:
    compiled = LinePattern(pattern, ignore_case=True)
    offset, number, from_line = call.resume(0, 1, wanted.start)

    async def consume(reply: Reply) -> LogSearch:
        search = LogSearch(compiled, context, range(from_line, wanted.stop), ROWS_IN_A_BATCH)

        def take(stretch: Stretch) -> bool:
            search.take(stretch)
            return bool(call.position) and len(search.rows) > ROWS_IN_A_BATCH  # only the first call counts them all

        await feed_log(reply, Stretcher(context, number, offset), take)
        return search

    search = await call.gitea.download(route, consume, from_byte=offset)
    more = search.rows[ROWS_IN_A_BATCH].at if len(search.rows) > ROWS_IN_A_BATCH else None
    found = "more matches" if call.position else plural(search.count, "matching line")
    return Report(f"{name}: {found}", search.rows[:ROWS_IN_A_BATCH], more)
