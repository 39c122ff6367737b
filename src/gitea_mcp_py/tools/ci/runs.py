"""Runs, jobs and tasks of Actions, as far as this server and this user's rights show them."""

import re
from collections.abc import Iterable
from contextlib import suppress

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.models import Artifact, Job, Pull, Run, Task
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.toolkit.authors import attribute
from gitea_mcp_py.toolkit.call import Call

RECENT = 100
OWNERS_ONLY = (
    "this Gitea lets only the repository's owners list runs (1.26 lifts that), and a log is found by its run. "
    "Open the link in a browser, ask an owner for the run_id, or use an owner's token."
)
SWITCHED_OFF = "Actions are switched off here, or closed to this user."


async def runs_at(repo: Repo, sha: str) -> tuple[list[Run], str]:
    """A commit's runs, newest first, or why they cannot be listed."""
    try:
        runs = await repo.gitea.get_pages(Run, (repo.api / "actions" / "runs").where(head_sha=sha), count=RECENT)
    except ApiError as error:
        return [], await _obstacle(repo, error)
    return sorted((run for run in runs.items if run.head_sha == sha), key=lambda run: -run.id), ""


async def recent_runs(repo: Repo) -> list[Run]:
    """Empty where they cannot be listed."""
    try:
        return (await repo.gitea.get_pages(Run, repo.api / "actions" / "runs", count=RECENT)).items
    except ApiError as error:
        await _obstacle(repo, error)
        return []


async def artifacts_of(repo: Repo, run: Run) -> list[Artifact]:
    try:
        batch = await repo.gitea.get_pages(Artifact, repo.api / "actions" / "runs" / run.id / "artifacts", count=RECENT)
    except ApiError as error:
        if error.status not in (401, 403, 404):
            raise
        return []
    return [artifact for artifact in batch.items if not artifact.expired]


async def jobs_of(repo: Repo, run: Run) -> tuple[list[Job], str]:
    try:
        jobs = await repo.gitea.get_all(Job, repo.api / "actions" / "runs" / run.id / "jobs")
    except ApiError as error:
        return [], await _obstacle(repo, error)
    return sorted(jobs, key=lambda job: job.id), ""


async def note_authors(call: Call, repo: Repo, runs: Iterable[Run]) -> None:
    """For the guard: a pull request's author decides what its logs say."""
    numbers = {found[1] for run in runs if (found := re.match(r"(?:#|refs/pull/)(\d+)", run.ref))}
    pulls = await each(
        repo.gitea.get_or_none(Pull, repo.api / "pulls" / number, absent=(403, 404)) for number in numbers
    )
    if pulls:
        await attribute(call, repo, [pull for pull in pulls if pull])


async def recent_tasks(repo: Repo, count: int = RECENT) -> list[Task]:
    """Any reader may list them. Empty where the server has no such list."""
    try:
        return (await repo.gitea.get_pages(Task, repo.api / "actions" / "tasks", count=count)).items
    except ApiError as error:
        if error.status not in (401, 403, 404):
            raise
        return []


async def tasks_at(repo: Repo, sha: str) -> list[Task]:
    return [task for task in await recent_tasks(repo) if task.head_sha == sha]


async def run_at_page(repo: Repo, page: str) -> Run:
    """The run that a web address numbers so. Where runs cannot be listed, a task of it stands in."""
    route = repo.api / "actions" / "runs"
    with suppress(ApiError):
        run = await repo.gitea.get_or_none(Run, route / page)
        if run and run.page == page:
            return run
        newest = (await repo.gitea.get_pages(Run, route, count=1)).items
        behind = max(newest[0].run_number - int(page), 0) if newest else 0
        for run in (await repo.gitea.get_pages(Run, route, count=min(behind + 1, LONGEST_LIST))).items:
            if run.page == page:
                return run
    for count in (RECENT, 20 * RECENT):
        for task in await recent_tasks(repo, count):
            if task.page == page:
                return task
    raise Failure(
        Code.NOT_FOUND,
        f"Run {page} of {repo} is not among those that you can list: it may not have started, or be too old. "
        "Give get_ci_status its pull request or branch.",
    )


async def _obstacle(repo: Repo, error: ApiError) -> str:
    if error.is_unknown_route:
        return f"listing its runs and jobs is not offered. {(await server_of(repo.gitea)).lacks(error.request.route)}"
    if error.code is Code.FORBIDDEN and "owner" in error.detail:
        return OWNERS_ONLY
    if error.status in (401, 403, 404):
        return SWITCHED_OFF
    raise error
