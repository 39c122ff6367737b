"""Runs and jobs of Actions, as far as this server and this user's rights show them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gitea_mcp_py.errors import Code
from gitea_mcp_py.gitea.checks import Check, checks_of
from gitea_mcp_py.gitea.messages import Refusal
from gitea_mcp_py.gitea.models import Work
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.together import each, together
from gitea_mcp_py.gitea.versions import server_of

RECENT = 100
OWNERS_ONLY = (
    "this Gitea lets only the repository's owners list runs (1.26 lifts that), and a log is found by its run. "
    "Open the link in a browser, ask an owner for the run_id, or use an owner's token."
)


class Checked(NamedTuple):
    checks: list[Check]
    obstacle: str = ""
    """Why jobs and their logs are out of reach."""


async def runs_at(repo: Repo, sha: str) -> tuple[list[Work], str]:
    """A commit's runs, newest first, or why they cannot be listed."""
    try:
        runs = await repo.gitea.batch(Work, (repo.api / "actions" / "runs").where(head_sha=sha), count=RECENT)
    except Refusal as refusal:
        return [], await _obstacle(repo, refusal)
    return sorted((run for run in runs.items if run.head_sha == sha), key=lambda run: -run.id), ""


async def checks_of_run(repo: Repo, run: Work) -> Checked:
    try:
        jobs = await repo.gitea.all(Work, repo.api / "actions" / "runs" / run.id / "jobs")
    except Refusal as refusal:
        return Checked([Check(run.workflow, run.outcome, url=run.html_url, run=run)], await _obstacle(repo, refusal))
    checks = []
    for index, job in enumerate(sorted(jobs, key=lambda job: job.id)):
        url = job.html_url or f"{run.html_url}/jobs/{index}"
        checks.append(Check(f"{run.workflow} / {job.name} ({run.event})", job.outcome, url=url, job=job, run=run))
    return Checked(checks or [Check(run.workflow, run.outcome, url=run.html_url, run=run)])


async def checks_with_jobs(repo: Repo, sha: str) -> Checked:
    """Statuses, joined with their jobs. A run that was started by hand sets no status, so its jobs are added."""
    statuses, (runs, obstacle) = await together(checks_of(repo, sha), runs_at(repo, sha))
    latest = {(run.workflow, run.event): run for run in reversed(runs)}
    from_runs = await each(checks_of_run(repo, run) for run in latest.values())
    jobs = [check for checked in from_runs for check in checked.checks]
    if obstacle == OWNERS_ONLY:
        try:
            jobs = await _started_jobs(repo, sha)
        except Refusal as refusal:
            obstacle = await _obstacle(repo, refusal)

    by_page = {job.page(repo): job for job in jobs if job.page(repo)}
    checks = []
    for status in statuses:
        if job := by_page.get(status.page(repo)):
            status = replace(status, outcome=job.outcome, job=job.job, run=job.run)
        checks.append(status)
    reported = {page[0] for status in statuses if (page := status.page(repo))}
    checks += [job for job in jobs if _run_in_address(job) not in reported]
    return Checked(checks, obstacle or next((checked.obstacle for checked in from_runs if checked.obstacle), ""))


def _run_in_address(check: Check) -> str:
    return check.url.partition("/actions/runs/")[2].partition("/")[0]


async def _started_jobs(repo: Repo, sha: str) -> list[Check]:
    """Any reader may list tasks, but a task names neither its run's id nor its job's."""
    tasks: Sequence[Work] = (await repo.gitea.batch(Work, repo.api / "actions" / "tasks", count=RECENT)).items
    latest = {(task.workflow, task.name, task.event): task for task in reversed(tasks) if task.head_sha == sha}
    return [Check(f"{t.workflow} / {t.name} ({t.event})", t.outcome, url=t.html_url) for t in latest.values()]


async def _obstacle(repo: Repo, refusal: Refusal) -> str:
    if refusal.is_unknown_route:
        return f"listing its runs and jobs is not offered. {(await server_of(repo.gitea)).lacks(refusal.request.route)}"
    if refusal.code is Code.FORBIDDEN and "owner" in refusal.detail:
        return OWNERS_ONLY
    if refusal.status in (401, 403, 404):
        return "Actions are switched off here, or closed to this user."
    raise refusal
