"""Finds runs and their jobs, whether they are of Actions or of Woodpecker."""

from contextlib import suppress
from dataclasses import replace

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.gitea import actions
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.actions import Job, Run
from gitea_mcp_py.gitea.addresses import Link
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.woodpecker import NOT_SET, get_pipeline
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.tools.ci.pipeline_files import pipeline_files

EARLIER_ATTEMPTS = 3


async def run_in_link(repo: Repo, link: Link) -> Run:
    if link.pipeline:
        return (await get_pipeline(repo, link.pipeline.number)).run
    return await actions.find_run(repo, link.run, attempt=link.attempt, job=link.job)


async def runs_with_id(repo: Repo, run_id: int) -> list[Run]:
    """Return the run of Actions that has this id, the pipeline that has this number, or both. Raise for neither."""

    async def of_actions() -> Run | ApiError:
        try:
            return await actions.get_run(repo, run_id)
        except ApiError as error:
            return error

    async def of_woodpecker() -> Run | Failure:
        try:
            return (await get_pipeline(repo, run_id)).run
        except Failure as failure:
            return failure

    run, pipeline = await gather(of_actions(), of_woodpecker() if repo.gitea.woodpecker else skip())
    if not isinstance(run, ApiError):
        return [run, pipeline] if isinstance(pipeline, Run) else [run]
    is_absent = run.status in (403, 404)
    if is_absent and isinstance(pipeline, Run):
        return [pipeline]
    if is_absent and await has_pipeline_files(repo):
        reason = pipeline.message if isinstance(pipeline, Failure) else NOT_SET
        raise Failure(Code.NOT_FOUND, f"{repo} has no run of Actions with the id {run_id}. {reason}")
    raise run


async def has_pipeline_files(repo: Repo) -> bool:
    """Return whether the default branch has a configuration for Woodpecker."""
    with suppress(Failure):
        return bool(await pipeline_files(repo, (await repo.resolve()).sha))
    return False


async def jobs_of(repo: Repo, run: Run) -> list[Job]:
    return (await get_pipeline(repo, run.number)).jobs if run.pipeline_url else await actions.jobs_of(repo, run)


async def find_attempt(repo: Repo, run: Run, name: str, outcome: str) -> Job | None:
    """Return the last attempt at a job of a run that ended so. Only Gitea from 1.27 keeps the earlier ones."""
    attempts = [run]
    if run.last_attempt > 1 and await can(repo.gitea, Ability.ATTEMPTS):
        attempts += [replace(run, attempt=number) for number in range(run.last_attempt - 1, 0, -1)[:EARLIER_ATTEMPTS]]
    for attempt in attempts:
        for job in await jobs_of(repo, attempt):
            if (job.name, job.outcome) == (name, outcome):
                return job
    return None
