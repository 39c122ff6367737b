"""Reading a job's log."""

import sys
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.patterns import LinePattern
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import Link, LinkKind
from gitea_mcp_py.gitea.models import Job, Run
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Picture, Report
from gitea_mcp_py.output.words import plural, quoted
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.content import read_content
from gitea_mcp_py.toolkit.parameters import Context, RepoName, check_context
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.ci.checks import JobPage
from gitea_mcp_py.tools.ci.log_chunks import LogChunk, LogChunker, LogPosition, LogSearch, plain
from gitea_mcp_py.tools.ci.log_sources import feed_log, log_route
from gitea_mcp_py.tools.ci.rendering import run_line
from gitea_mcp_py.tools.ci.runs import OWNERS_ONLY, note_authors, run_at_page
from gitea_mcp_py.tools.ci.verdict import verdict_on_run

ROWS_IN_A_BATCH = 20_000


@tool(title="Read a job's log", scope="actions", replaces=["GET R/actions/jobs/*/logs"], links=Takes(LinkKind.RUN))
async def get_job_log(
    call: Call,
    job_id: int = 0,
    repo: RepoName = "",
    pattern: Annotated[str, Field(description="Regex, any case")] = "",
    context: Context = 0,
    start_line: int = 0,
    end_line: int = 0,
) -> Report | Picture:
    """Read an Actions job's log, by pattern or by range of lines. Start with get_ci_status: it finds the cause and
    gives job_id, or a link to pass as repo."""
    target = await call.repo(repo)
    check_context(context)
    job_id, page = await _job_in_link(target, call.link, job_id) if call.link and call.link.run else (job_id, None)
    if not job_id and not page:
        raise Failure(Code.INVALID, "Give job_id, or a job's link as repo. get_ci_status shows both.")
    route, name = await together(log_route(target, job_id, page), _whose(call, target, job_id, page))
    if not route:
        raise Failure(Code.FORBIDDEN, f"That log is out of reach: {OWNERS_ONLY}")
    try:
        if pattern:
            wanted = range(start_line, end_line + 1 if end_line else sys.maxsize)
            return (await _search_log(call, route, name, pattern, context, wanted)).about(target)
        return (
            (await read_content(call, route, start_line, end_line, is_text=True)).shown(name, tidy=plain).about(target)
        )
    except ApiError as error:
        if error.status not in (404, 500) or (error.is_unknown_route and job_id):
            raise
    # Gitea answers 404 or 500 alike for a job that has not started, and one that has printed nothing.
    raise Failure(Code.NOT_FOUND, f"{name} has no log: none yet, or it has expired.")


async def _job_in_link(repo: Repo, link: Link, job_id: int) -> tuple[int, JobPage | None]:
    checks = (await verdict_on_run(repo, await run_at_page(repo, link.run))).checks
    named = [check for check in checks if check.page and link.job in ("", check.page.job)]
    if job_id:
        named = [check for check in named if check.job and check.job.id == job_id]
    elif len(named) > 1:
        named = [check for check in named if check.failed]
    if len(named) != 1:
        raise Failure(
            Code.INVALID, "That does not name one job of the run. get_ci_status with the same link lists them."
        )
    return named[0].job.id if named[0].job else 0, named[0].page


async def _whose(call: Call, repo: Repo, job_id: int, page: JobPage | None) -> str:
    """Ids count through the whole server, so a wrong one may well be another run's."""
    if page and not job_id:
        run = await run_at_page(repo, page.run)
        await note_authors(call, repo, [run])
        return f"{repo} job {page.job} of {run_line(run)}"
    try:
        job = await repo.gitea.get_or_none(Job, repo.api / "actions" / "jobs" / job_id, absent=(404, 500))
    except ApiError as error:
        if not error.is_unknown_route:
            raise
        return f"{repo} job {job_id} (this server does not say of which run)"
    if not job:
        await repo.info()
        raise Failure(Code.NOT_FOUND, f"{repo} has no job with the id {job_id}. get_ci_status shows the ids.")
    run = await repo.gitea.get(Run, repo.api / "actions" / "runs" / job.run_id)
    await note_authors(call, repo, [run])
    return f"{repo} {run_line(run)}, job {job_id} {quoted(job.name)} ({job.outcome})"


async def _search_log(call: Call, route: Route, name: str, pattern: str, context: int, wanted: range) -> Report:
    compiled = LinePattern(pattern, ignore_case=True)
    at = call.resume(LogPosition(offset=0, line=1, first_shown=wanted.start))

    async def consume(reply: Reply) -> LogSearch:
        search = LogSearch(compiled, context, range(at.first_shown, wanted.stop), ROWS_IN_A_BATCH)

        def take(chunk: LogChunk) -> bool:
            search.take(chunk)
            return call.is_continued and len(search.rows) > ROWS_IN_A_BATCH  # only the first call counts them all

        await feed_log(reply, LogChunker(context, at.line, at.offset), take)
        return search

    search = await call.gitea.download(route, consume, from_byte=at.offset)
    more = search.rows[ROWS_IN_A_BATCH].at if len(search.rows) > ROWS_IN_A_BATCH else None
    found = "more matches" if call.is_continued else plural(search.count, "matching line")
    return Report(f"{name}: {found}", search.rows[:ROWS_IN_A_BATCH], more)
