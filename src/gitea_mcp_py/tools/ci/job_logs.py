"""Reading a job's log."""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.actions import (
    FAILED,
    Job,
    PipelineStep,
    Run,
    find_job,
    find_run,
    jobs_of,
    log_route,
    why_no_log,
)
from gitea_mcp_py.gitea.addresses import Link, LinkKind, PipelineLink
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.woodpecker import download_log, get_pipeline, place_of_logs
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.report import Picture
from gitea_mcp_py.output.words import clip, join_parts, list_some, one_line, plural, quote_name
from gitea_mcp_py.text.patterns import LinePattern
from gitea_mcp_py.toolkit import Call, Code, Failure, NumberOrLink, Repo, RepoName, Report, Takes, tool
from gitea_mcp_py.toolkit.authors import mark_authors
from gitea_mcp_py.toolkit.content import Download, read_content
from gitea_mcp_py.toolkit.local_files import Save, save_download
from gitea_mcp_py.toolkit.parameters import Context, check_context
from gitea_mcp_py.tools.ci.checks import job_link, run_line
from gitea_mcp_py.tools.ci.failure_logs import failed_steps_of, pipeline_steps
from gitea_mcp_py.tools.ci.log_chunks import LogChunk, LogChunker, LogPosition, LogSearch, feed_log, strip_log_noise

ROWS_IN_A_BATCH = 20_000


class Log(NamedTuple):
    download: Download
    name: str
    file_name: str
    place: Place


@tool(title="Read a job's log", toolset="actions", replaces=["GET R/actions/jobs/*/logs"], links=Takes(LinkKind.RUN))
async def get_job_log(
    call: Call,
    job_id: NumberOrLink = 0,
    repo: RepoName = "",
    pattern: Annotated[str, Field(description="Regex, any case")] = "",
    context: Context = 0,
    start_line: int = 0,
    end_line: int = 0,
    save: Save = False,
) -> Report | Picture:
    """Read a job's log, by pattern or by range of lines. Start with get_ci_status: it finds the cause and gives
    job_id, or a link to pass as repo."""
    target = await call.repo(repo)
    check_context(context)
    if save and (pattern or start_line or end_line):
        raise Failure(Code.INVALID, "save writes the whole log. Leave pattern and the lines out.")
    pipeline = call.link.pipeline if call.link else None
    log = await (_log_of_step(call, target, pipeline, job_id) if pipeline else _log_of_job(call, target, job_id))
    try:
        if save:
            return (await save_download(call, log.download, log.name, log.file_name)).with_source(log.place)
        if pattern:
            wanted = range(start_line, end_line + 1 if end_line else sys.maxsize)
            return (await _search_log(call, log, pattern, context, wanted)).with_source(log.place)
        content = await read_content(call, log.download, start_line, end_line, is_text=True)
        return content.as_result(log.name, tidy=strip_log_noise).with_source(log.place)
    except ApiError as error:
        if error.status not in (404, 500) or (error.is_unknown_route and error.request.route.root):
            raise
    # Gitea answers 404 or 500 alike for a job that has not started, and one that has printed nothing.
    raise Failure(Code.NOT_FOUND, f"{log.name} has no log: none yet, or it has expired.")


async def _log_of_job(call: Call, repo: Repo, job_id: int) -> Log:
    job = await _find_named_job(call, repo, job_id)
    route, _ = await gather(log_route(repo, job), note_authors(call, repo, [job.run]))
    if not route:
        raise await _no_log_error(repo, job)
    # Ids count through the whole server, so a wrong one may well be another run's.
    name = join_parts(
        f"{repo} {run_line(job.run)}, job", str(job.id or ""), f"{quote_name(job.name)} ({job.outcome})", by=" "
    )
    if not job.run.page:
        name = f"{repo} job {job.id} (this server does not say of which run)"
    return Log(partial(call.gitea.download, route), name, f"job-{job.id}.log", repo.place("actions"))


async def _log_of_step(call: Call, repo: Repo, link: PipelineLink, job_id: int) -> Log:
    """Find the log that a link to Woodpecker names. There each step has its own, and `job_id` picks one."""
    pipeline = await get_pipeline(repo, link.number)
    if pipeline.error and not pipeline.jobs:
        raise Failure(Code.NOT_FOUND, f"It has no log, since it did not start: {one_line(clip(pipeline.error, 600))}")
    job, step = await _pick_step(repo, pipeline.jobs, job_id or link.part)
    place, _ = await gather(place_of_logs(repo), note_authors(call, repo, [job.run]))
    name = f"{repo} {run_line(job.run)}, job {quote_name(job.name)}, step {quote_name(step.name)} ({step.conclusion})"
    if others := [f"{other.page} {other.name}" for other in pipeline_steps(job) if other != step]:
        call.journal.remark(f"Its other steps, by job_id: {list_some(others, 20)}.")
    return Log(partial(download_log, repo, job.run, step), name, f"step-{step.id}.log", place)


async def _pick_step(repo: Repo, jobs: Sequence[Job], number: int) -> tuple[Job, PipelineStep]:
    """Return the step with this number. For a workflow or a pipeline, that is the failed one, or else the last."""
    for job in jobs:
        if steps := [step for step in pipeline_steps(job) if step.page == number]:
            return job, steps[0]
    named = [job for job in jobs if job.page and job.steps and number in (0, int(job.page.job))]
    if len(named) > 1:
        named = [job for job in named if job.outcome in FAILED and job.has_runner]
    if len(named) != 1:
        raise _no_single_job_error()
    ran = [step for step in pipeline_steps(named[0]) if step.conclusion not in ("skipped", "queued")]
    failed = await failed_steps_of(repo, named[0]) if named[0].outcome in FAILED else []
    return named[0], (failed or ran[-1:] or pipeline_steps(named[0]))[0]


def _no_single_job_error() -> Failure:
    return Failure(Code.INVALID, "That does not name one job of the run. get_ci_status with the same link lists them.")


async def note_authors(call: Call, repo: Repo, runs: Iterable[Run]) -> None:
    """Tell the guard who wrote the pull requests of these runs, since their authors decide what the logs say."""
    routes = {repo.api / "pulls" / run.pull_number for run in runs if run.pull_number}
    pulls = await gather_all(repo.gitea.get_or_none(Pull, route, absent=(403, 404)) for route in routes)
    if pulls:
        await mark_authors(call, repo, [pull for pull in pulls if pull])


async def _no_log_error(repo: Repo, job: Job) -> Failure:
    return Failure(Code.FORBIDDEN, f"That log cannot be read: {await why_no_log(repo, job_link(repo, job))}")


async def _find_named_job(call: Call, repo: Repo, job_id: int) -> Job:
    if call.link and call.link.run:
        return await _job_in_link(repo, call.link, job_id)
    if job_id:
        return await _job_with_id(repo, job_id)
    raise Failure(Code.INVALID, "Give job_id, or a job's link as repo. get_ci_status shows both.")


async def _job_in_link(repo: Repo, link: Link, job_id: int) -> Job:
    """Return the job that a link names. For a link to a run, that is its only job or its only failed one."""
    run = await find_run(repo, link.run, attempt=link.attempt, job=link.job)
    every_job = await jobs_of(repo, run)
    if every_job and not any(job.page for job in every_job):
        raise await _no_log_error(repo, every_job[0])
    jobs = [job for job in every_job if job.page and link.job in ("", job.page.job)]
    if job_id:
        jobs = [job for job in jobs if job.id == job_id]
    elif len(jobs) > 1:
        jobs = [job for job in jobs if job.outcome in FAILED and job.has_runner]
    if len(jobs) != 1:
        raise _no_single_job_error()
    return jobs[0]


async def _job_with_id(repo: Repo, job_id: int) -> Job:
    if job := await find_job(repo, job_id):
        return job
    await repo.info()  # raises if it is the repository that is missing
    raise Failure(Code.NOT_FOUND, f"{repo} has no job with the id {job_id}. get_ci_status shows the ids.")


async def _search_log(call: Call, log: Log, pattern: str, context: int, wanted: range) -> Report:
    compiled = LinePattern(pattern, ignore_case=True)
    at = call.resume(LogPosition(offset=0, line=1, first_shown=wanted.start))

    async def consume(reply: Reply) -> LogSearch:
        search = LogSearch(compiled, context, range(at.first_shown, wanted.stop), ROWS_IN_A_BATCH)

        def take(chunk: LogChunk) -> bool:
            search.take(chunk)
            return call.is_continued and len(search.rows) > ROWS_IN_A_BATCH  # only the first call counts them all

        await feed_log(reply, LogChunker(context, at.line, at.offset), take)
        return search

    search = await log.download(consume, from_byte=at.offset)
    more = search.rows[ROWS_IN_A_BATCH].at if len(search.rows) > ROWS_IN_A_BATCH else None
    found = "more matches" if call.is_continued else plural(search.count, "matching line")
    return Report(f"{log.name}: {found}", search.rows[:ROWS_IN_A_BATCH], more)
