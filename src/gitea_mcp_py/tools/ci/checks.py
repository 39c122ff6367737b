"""The checks of a commit: its statuses, joined with the jobs of Actions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.gitea.http.together import each, together
from gitea_mcp_py.gitea.models import Job, Run, Status, Task
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.tools.ci.runs import jobs_of, runs_at, tasks_at

FAILED = ("failure", "error", "cancelled")
PASSED = ("success", "warning", "skipped")
JOB_PAGE = re.compile(r"/([^/]+/[^/]+)/actions/runs/(\d+)/jobs/(\d+)(?:/attempt/\d+)?$")


class JobPage(NamedTuple):
    """A run and a job of Actions, as web addresses number them."""

    run: str
    job: str


@dataclass(frozen=True)
class Check:
    name: str
    outcome: str
    description: str = ""
    url: str = ""
    page: JobPage | None = None
    job: Job | None = None
    run: Run | None = None

    @property
    def failed(self) -> bool:
        return self.outcome in FAILED

    @property
    def passed(self) -> bool:
        return self.outcome in PASSED

    @property
    def pending(self) -> bool:
        return not self.failed and not self.passed

    @property
    def is_blocked(self) -> bool:
        """It waits for another job, or for someone's approval."""
        if self.job:
            return self.outcome in ("waiting", "blocked")
        return self.pending and self.description.startswith("Blocked")


@dataclass(frozen=True)
class Checked:
    checks: list[Check]
    obstacle: str = ""
    """Why jobs and their logs are out of reach."""
    tasks: Sequence[Task] = ()
    """Read only where the jobs are out of reach. They lack those that have not started."""
    first_report: datetime | None = None


async def checks_of(repo: Repo, sha: str) -> Checked:
    """Gitea's own summary reads one page of the statuses, and lets a job hide another of the same name."""
    statuses, (runs, obstacle), early_tasks = await together(
        statuses_of(repo, sha), runs_at(repo, sha), _tasks_of_a_member(repo, sha)
    )
    from_runs = await each(checks_of_run(repo, run) for run in _latest(runs))
    obstacle = obstacle or next((checked.obstacle for checked in from_runs if checked.obstacle), "")
    tasks: list[Task] = []
    if obstacle:
        tasks = await tasks_at(repo, sha) if early_tasks is None else early_tasks

    known = [*runs, *tasks]
    replaced = {run.page for run in known} - {run.page for run in _latest(known)}
    checks = [check for check in current_checks(repo, statuses) if not check.page or check.page.run not in replaced]
    for checked in from_runs:
        checks = _with_jobs(checks, checked.checks)
    checks = with_tasks(checks, [task for task in tasks if task.page not in replaced], statuses)
    return Checked(checks, obstacle, tasks, min((status.created_at for status in statuses), default=None))


async def _tasks_of_a_member(repo: Repo, sha: str) -> list[Task] | None:
    """A member may well be refused the runs, so their stand-in is asked for at the same time."""
    with suppress(Failure):
        info = await repo.info()
        if info.has_actions and not info.can_admin:
            return await tasks_at(repo, sha)
    return None


async def statuses_of(repo: Repo, sha: str) -> list[Status]:
    """All that were ever reported, oldest first."""
    route = (repo.api / "commits" / sha / "statuses").where(sort="highestindex")
    return sorted(await repo.gitea.get_all(Status, route), key=lambda status: status.id)


def current_checks(repo: Repo, statuses: Sequence[Status]) -> list[Check]:
    """A status replaces the earlier ones of its name. A job of Actions replaces only its own, or a cancelled one."""
    latest: dict[tuple[str, JobPage | None], Check] = {}
    for status in statuses:
        page = job_page(repo, status.target_url)
        for key, earlier in list(latest.items()) if page else ():
            if earlier.name == status.context and earlier.page != page and "cancelled" in earlier.description:
                del latest[key]
        latest[status.context, page] = Check(status.context, status.status, status.description, status.target_url, page)
    return list(latest.values())


async def checks_of_run(repo: Repo, run: Run) -> Checked:
    jobs, obstacle = await jobs_of(repo, run)
    checks = []
    for index, job in enumerate(jobs):
        url = job.html_url or f"{run.html_url}/jobs/{index}"
        name = f"{run.workflow} / {job.name} ({run.event})"
        checks.append(Check(name, job.outcome, url=url, page=job_page(repo, url), job=job, run=run))
    return Checked(checks or [Check(run.workflow, run.outcome, url=run.html_url, run=run)], obstacle)


def job_page(repo: Repo, url: str) -> JobPage | None:
    """Gitea writes its own addresses without the host, and leaves them as they are when the repository is renamed."""
    found = JOB_PAGE.search(url)
    if found and (url.startswith("/") or found[1].lower() == repo.full_name.lower()):
        return JobPage(found[2], found[3])
    return None


def _latest(runs: Sequence[Run]) -> list[Run]:
    """A later run of one workflow file for one event replaces the earlier."""
    ordered = sorted(runs, key=lambda run: run.run_number)
    return list({(run.workflow, run.event.removesuffix("_sync")): run for run in ordered}.values())


def _with_jobs(checks: list[Check], of_one_run: list[Check]) -> list[Check]:
    """The jobs tell the truth about their run, and the statuses add the names that protections require."""
    run = of_one_run[0].run
    assert run
    reported = {check.page: check for check in checks if check.page and check.page.run == run.page}
    if reported and not of_one_run[0].job:
        return checks
    named = [replace(job, name=reported[job.page].name) if job.page in reported else job for job in of_one_run]
    at = next((index for index, check in enumerate(checks) if check.page in reported), len(checks))
    return [*checks[:at], *named, *(check for check in checks[at:] if check.page not in reported)]


def with_tasks(checks: list[Check], tasks: Sequence[Task], statuses: Sequence[Status]) -> list[Check]:
    """Gitea stores no status for a job that was started by hand, nor one that equals the last of the same name."""
    attempts = defaultdict(list)
    for task in sorted(tasks, key=lambda task: task.id):
        name = f"{task.workflow} / {task.name} ({task.event})"
        attempts[task.page, task.name].append(Check(name, task.outcome, url=task.html_url))
    last_url = {status.context: status.target_url for status in statuses}

    for (run, job), tried in attempts.items():
        own = [check for check in checks if check.page and check.page.run == run and f" / {job} (" in check.name]
        if all(check.passed for check in own) and not (own and tried[-1].passed):
            checks = [*(check for check in checks if not (check.run and check.run.page == run)), tried[-1]]
        elif len(tried) >= len(own) and not any(attempt.pending for attempt in tried):
            outcome = min(tried[-len(own) :], key=lambda attempt: attempt.passed).outcome
            stale = [check for check in own if check.pending and check.url != last_url[check.name]]
            checks = [replace(check, outcome=outcome) if check in stale else check for check in checks]
    return checks
