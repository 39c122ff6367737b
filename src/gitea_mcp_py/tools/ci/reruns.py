"""Running the failed jobs of a run again."""

from collections.abc import Sequence
from functools import partial

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.actions import FAILED, PASSED, Job, Run, find_run, get_run, jobs_of
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.site import can, server_of
from gitea_mcp_py.gitea.woodpecker import Pipeline, get_pipeline, in_woodpeckers_words, list_pipelines, pipelines_route
from gitea_mcp_py.output.words import list_some, one_line
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.toolkit.writes import Change, Sent, Writer, write_one
from gitea_mcp_py.tools.ci.checks import run_line, run_link
from gitea_mcp_py.tools.ci.runs import has_pipeline_files, run_in_link, runs_with_id


async def rerun_failed_jobs(call: Call, repo: Repo, run_id: int) -> str:
    """Rerun what the call's link or the id names, and return the result."""
    run = await _find_run(call, repo, run_id)
    if run.pipeline_url:
        return await write_one(call, [await pipelines_route(repo)], partial(_restart_pipeline, repo, run.number))
    (await server_of(call.gitea)).require(Ability.RERUN, "rerun jobs through its API")
    return await write_one(call, [repo.api / "actions" / "runs" / run.id], partial(_rerun_jobs, repo, run.id))


async def _find_run(call: Call, repo: Repo, run_id: int) -> Run:
    link = call.link
    may_be_pipeline = link.pipeline if link and link.run else call.gitea.woodpecker or await has_pipeline_files(repo)
    if not may_be_pipeline:
        (await server_of(call.gitea)).require(Ability.RERUN, "rerun jobs through its API")
    if not (link and link.run):
        run, *others = await runs_with_id(repo, run_id)
        if others and others[0].outcome in FAILED:
            links = " or ".join(run_link(repo, one) for one in (run, *others))
            raise Failure(Code.INVALID, f"Both Actions and Woodpecker have a run {run_id}. Pass {links} as repo.")
        return run
    run = await (run_in_link(repo, link) if link.pipeline else find_run(repo, link.run))
    if run_id not in (0, run.id or run.number):
        raise Failure(Code.INVALID, "The link names another run than rerun does. Give one.")
    return run


async def _rerun_jobs(repo: Repo, run_id: int, writer: Writer) -> str:
    _, run = await gather(repo.require_writable("actions"), get_run(repo, run_id))
    _require_ended(run)
    failed = [job for job in await jobs_of(repo, run) if job.outcome in FAILED]
    if not failed:
        raise Failure(Code.CONFLICT, f"{run_line(run)} has no failed job, so nothing was rerun.")
    route, after = repo.api / "actions", failed
    if await can(repo.gitea, Ability.RERUN_FAILED_JOBS):
        request = Request("POST", route / "runs" / run_id / "rerun-failed-jobs")
        after = await writer.make(_plan_rerun(repo, run, "the rerun", failed, request))
    else:
        for job in failed:
            if job in after:  # Forgejo takes one job at a time, and restarts those that need it too
                request = Request("POST", route / "jobs" / job.id / "rerun")
                after = await writer.make(_plan_rerun(repo, run, f"the rerun of job {job.id}", [job], request))
    started = list_some([job.name for job in failed if job not in after], 10)
    return f"Rerunning {started} of {repo} {run_line(run)} {run_link(repo, run)}"


def _plan_rerun(repo: Repo, run: Run, what: str, failed: Sequence[Job], request: Request) -> Change[list[Job]]:
    # A restarted job has a new id, attempt or times, even if it has already failed once more.
    return Change(
        what=what,
        before=list(failed),
        requests=[request],
        read=lambda _: jobs_of(repo, run),
        problems=lambda jobs: [f"rerunning {one_line(job.name)}" for job in failed if job in jobs],
    )


async def _restart_pipeline(repo: Repo, number: int, writer: Writer) -> str:
    """Have Woodpecker run a whole pipeline again, under a new number. It cannot do that for single workflows."""
    info, old = await gather(repo.require_writable(), get_pipeline(repo, number))
    if not info.can_push:
        raise Failure(Code.FORBIDDEN, f"You may only read {repo}, so nothing was rerun.")
    _require_ended(old.run)
    if old.status == "declined":
        raise Failure(Code.CONFLICT, f"{run_line(old.run)} was declined, and a restart would run it without approval.")
    if old.run.outcome not in FAILED:
        raise Failure(Code.CONFLICT, f"{run_line(old.run)} has not failed, so nothing was rerun.")
    before = await list_pipelines(repo, old.ref)
    if running := [one for one in before if one.parent == number and one.run.outcome not in (*FAILED, *PASSED)]:
        return f"Nothing was sent: {repo} {run_line(running[0].run)} is already running it again. {running[0].url}"
    known = {pipeline.number for pipeline in before}

    async def read(_: Sent) -> Pipeline | None:
        listed = await list_pipelines(repo, old.ref)
        return next((one for one in listed if one.parent == number and one.number not in known), None)

    async def explain(error: Failure) -> Failure:
        return in_woodpeckers_words(repo.gitea, error, f"pipeline {number} that you may restart")

    new = await writer.make(
        Change(
            what="the restart",
            before=None,
            requests=[Request("POST", await pipelines_route(repo) / number)],
            read=read,
            problems=lambda new: [f"running it: {one_line(new.error)}"] if new.status == "error" else [],
            on_error=explain,
        )
    )
    return f"Rerunning all of pipeline {number} of {repo} as {run_line(new.run)} {new.url}"


def _require_ended(run: Run) -> None:
    if run.outcome not in (*FAILED, *PASSED):
        raise Failure(Code.CONFLICT, f"{run_line(run)} has not ended. get_ci_status can wait for it.")
