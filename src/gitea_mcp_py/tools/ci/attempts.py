"""Reads a repository's recent runs, and each attempt at their jobs, from Actions and from Woodpecker."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.gitea import actions
from gitea_mcp_py.gitea.actions import Job, Run, Task, list_tasks
from gitea_mcp_py.gitea.client import Batch
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.woodpecker import NOT_SET, PIPELINES_ON_A_PAGE, Pipeline, get_pipeline, list_pipelines
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.tools.ci.runs import has_pipeline_files

RECENT_JOBS = 200
"""How many jobs are read. With a filter, ten times as many are."""
PAGES_OF_PIPELINES = 4
"""How many pages are read with a filter. Each pipeline takes a request of its own."""
JOBS_AT_THE_EDGE = 10


class Attempt(NamedTuple):
    run: Run
    name: str
    outcome: str
    order: int
    created_at: datetime
    duration: timedelta | None
    """None until it has ended."""

    @classmethod
    def of_task(cls, task: Task) -> Self:
        duration = _duration(task.outcome, task.run_started_at, task.updated_at)  # a task is last updated as it ends
        return cls(task.run, task.name, task.outcome, task.id, task.created_at, duration)

    @classmethod
    def of_job(cls, job: Job, created_at: datetime) -> Self:
        duration = _duration(job.outcome, job.started_at, job.completed_at)
        return cls(job.run, job.name, job.outcome, job.run.number, created_at, duration)


@dataclass(frozen=True)
class History:
    attempts: Sequence[Attempt] = ()
    idle_runs: Sequence[Run] = ()
    """Those in which no job has started."""
    known_runs: Sequence[Run] = ()
    """All that were read, even outside the period."""
    limit: str = ""
    """Says where the reading ended, if that is before the period does."""


async def read_history(call: Call, repo: Repo, since: datetime | None, *, looks_far: bool) -> History:
    """Read the runs of both systems. If one of them cannot be read, a remark says so."""

    async def of_actions() -> History | ApiError:
        try:
            return await _read_actions(call, repo, since, looks_far=looks_far)
        except ApiError as error:
            return error

    own, pipelines = await gather(
        of_actions(), _read_pipelines(repo, since, looks_far=looks_far) if repo.gitea.woodpecker else skip()
    )
    is_empty = isinstance(own, ApiError) or not own.known_runs
    if not pipelines and is_empty and await has_pipeline_files(repo):
        pipelines = Failure(Code.SETUP, NOT_SET)
    if isinstance(pipelines, Failure) and pipelines.code is not Code.NOT_FOUND:
        call.journal.remark(f"Pipelines are left out: {pipelines.message}")
    elif isinstance(pipelines, Failure) and is_empty and await has_pipeline_files(repo):
        call.journal.remark(pipelines.message)
    if isinstance(own, ApiError):
        if not pipelines or own.status not in (403, 404):
            raise own
        own = History()
    if not isinstance(pipelines, History):
        return own
    return History(
        [*own.attempts, *pipelines.attempts],
        [*own.idle_runs, *pipelines.idle_runs],
        [*own.known_runs, *pipelines.known_runs],
        " and ".join(filter(None, (own.limit, pipelines.limit))),
    )


async def _read_actions(call: Call, repo: Repo, since: datetime | None, *, looks_far: bool) -> History:
    batch, (listed, _) = await gather(_read_tasks(call, repo, since, looks_far=looks_far), actions.list_runs(repo))
    details = {run.page: run for run in listed}
    attempts = []
    for attempt in map(Attempt.of_task, _tasks_of_complete_runs(batch, since)):
        # A task tells the real event, which Gitea 1.25 does not always give for a run.
        run = replace(details.get(attempt.run.page, attempt.run), event=attempt.run.event)
        attempts.append(attempt._replace(run=run))
    is_cut = batch.next_page and not _reaches_back_to(batch, since)
    known_runs = [*(task.run for task in batch.items), *listed]
    return History(
        attempts, _runs_without_task(listed, batch, since), known_runs, f"{batch.seen} jobs" if is_cut else ""
    )


async def _read_pipelines(repo: Repo, since: datetime | None, *, looks_far: bool) -> History | Failure:
    listed: list[Pipeline] = []
    try:
        for page in range(1, (PAGES_OF_PIPELINES if looks_far else 1) + 1):
            listed += await list_pipelines(repo, page=page)
            is_cut = len(listed) == page * PIPELINES_ON_A_PAGE and not (since and listed[-1].created < since)
            if not is_cut:
                break
        numbers = dict.fromkeys(one.number for one in listed if not since or one.created >= since)
        pipelines = await gather_all(get_pipeline(repo, number) for number in numbers)
    except Failure as failure:
        return failure
    attempts = [[Attempt.of_job(job, one.created) for job in one.jobs if job.has_runner] for one in pipelines]
    idle_runs = [pipeline.run for pipeline, started in zip(pipelines, attempts, strict=True) if not started]
    limit = f"{len(listed)} pipelines" if is_cut else ""
    return History(list(itertools.chain(*attempts)), idle_runs, [one.run for one in listed], limit)


def _duration(outcome: str, start: datetime | None, end: datetime | None) -> timedelta | None:
    has_ended = outcome in (*actions.FAILED, *actions.PASSED)
    return end - start if has_ended and start and end and start.year > 1970 and start <= end else None


async def _read_tasks(call: Call, repo: Repo, since: datetime | None, *, looks_far: bool) -> Batch[Task]:
    if not looks_far:
        return await list_tasks(repo, RECENT_JOBS)
    if since:  # the recent jobs may reach back far enough
        recent = await list_tasks(repo, RECENT_JOBS)
        if not recent.next_page or _reaches_back_to(recent, since):
            return recent
    return await list_tasks(repo, 10 * RECENT_JOBS, seconds=call.step_seconds)


def _reaches_back_to(batch: Batch[Task], since: datetime | None) -> bool:
    return since is not None and any(task.created_at < since for task in batch.items)


def _tasks_of_complete_runs(batch: Batch[Task], since: datetime | None) -> list[Task]:
    """Return the tasks of the runs in the period, without runs that may have more tasks beyond the batch."""
    tasks = batch.items
    edge = max(task.run_number for task in tasks[-JOBS_AT_THE_EDGE:]) if batch.next_page and tasks else 0
    recent = {
        task.run.page for task in tasks if task.run_number > edge and task.created_at >= (since or task.created_at)
    }
    return [task for task in tasks if task.run.page in recent]


def _runs_without_task(listed: Sequence[Run], batch: Batch[Task], since: datetime | None) -> list[Run]:
    """Return the runs that are waiting or were cancelled while waiting.

    They have no date, so their numbers are used.
    """
    started = {task.run.page for task in batch.items}
    too_old = [task.run_number for task in batch.items if since and task.created_at < since]
    edge = max([*too_old, *(task.run_number for task in batch.items[-1:] if batch.next_page)], default=0)
    return [run for run in listed if run.page not in started and run.number > edge]
