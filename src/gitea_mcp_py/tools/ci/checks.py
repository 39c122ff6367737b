"""A commit's checks: the statuses that the server shows, and the jobs that those statuses hide."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.actions import FAILED, PASSED, CommitRuns, Job, Run, worst_outcome
from gitea_mcp_py.gitea.addresses import PipelineLink
from gitea_mcp_py.gitea.statuses import Status, without_event
from gitea_mcp_py.output.words import clip, join_parts, list_some, one_line, short_sha
from gitea_mcp_py.toolkit import Repo

COUNTED_EVENTS = ("push", "pull_request", "pull_request_target", "workflow_dispatch", "release")
ANY_PULL = "#*"
WOODPECKER = "Woodpecker"
"""Starts the name of a check that stands for a whole pipeline."""

# Outcomes of our own, beside the server's.
FORGIVEN = "forgiven"
"""The job failed, but its workflow lets the run pass."""
MISSING = "missing"
"""It should have reported, and will not."""
EXPECTED = "expected"
REQUIRED = "required"
"""The branch's protection requires it, and it has not reported yet."""


@dataclass(frozen=True)
class Check:
    name: str
    outcome: str
    description: str = ""
    url: str = ""
    job: Job | None = None
    pipeline: PipelineLink | None = None
    earlier_head: str = ""
    """The commit that it is from, if it still stands against a later one."""
    tells_cause: bool = False
    """Whether its description has the cause, since there is no log."""

    @property
    def label(self) -> str:
        """Return its name for a list of obstacles."""
        return f"{self.name} ({self.description})" if self.tells_cause else self.name

    @property
    def kind(self) -> str:
        """Return what it has in common with the same check of another commit or event."""
        return without_event(self.name.removesuffix(f" at {short_sha(self.earlier_head)}"))

    @property
    def failed(self) -> bool:
        return self.outcome in (*FAILED, MISSING)

    @property
    def passed(self) -> bool:
        return self.outcome in (*PASSED, FORGIVEN)

    @property
    def pending(self) -> bool:
        return not self.failed and not self.passed


def run_counts(run: Run, refs: Collection[str]) -> bool:
    """Return whether a run decides about these refs. With no refs, or if the run's ref is not known, any ref does."""
    is_own = not refs or not run.ref or run.ref in refs or (run.pull_number is not None and ANY_PULL in refs)
    return is_own and run.event in COUNTED_EVENTS


async def checks_at(commit: CommitRuns, refs: Collection[str]) -> list[Check]:
    """Return each current status, and then each job that counts and that no later run has replaced."""
    current = commit.statuses.current
    shown_pages = {status.page for status in current if status.page}
    shown_runs = {page.run for page in shown_pages}
    counted = _runs_that_count(commit.runs, refs)
    runs = [run for run in commit.runs if run in counted or run.page in shown_runs]
    jobs = list(itertools.chain(*await gather_all(map(commit.jobs_of, runs))))

    checks = _checks_of_statuses([_unless_skipped(status, commit.statuses.history) for status in current], jobs)
    names = {page: status.context for page, status in commit.statuses.last_of_each_job.items()}
    named_jobs = [(names.get(job.page, "") if job.page else "", job) for job in jobs if job.run in counted]
    checks += [check_of_job(job, name) for name, job in _drop_replaced_jobs(named_jobs) if job.page not in shown_pages]
    return without_callers(checks)


def _runs_that_count(runs: Sequence[Run], refs: Collection[str]) -> list[Run]:
    """Return the runs for these refs, without older ones that passed. Those may be very many, and hide nothing.

    One that follows a run which did not pass is kept, since it may be what clears that.
    """
    newest = {(run.workflow, run.event, run.ref): run for run in runs if run.outcome != "skipped"}.values()
    counted, troubled = [], set()
    for run in runs:
        kind = (run.workflow, run.event, run.ref)
        if run.outcome not in PASSED:
            troubled.add(kind)
        if run_counts(run, refs) and (run in newest or run.outcome != "success" or kind in troubled):
            counted.append(run)
    return counted


def check_of_job(job: Job, name: str = "") -> Check:
    is_forgiven = job.outcome == "failure" and job.run.outcome == "success"
    default_name = f"{job.run.workflow} / {job.name} ({job.run.event})".strip()
    if job.run.pipeline_url:
        default_name, is_forgiven = job.name, False
    return Check(name or default_name, FORGIVEN if is_forgiven else job.outcome, job=job)


def without_callers(checks: Sequence[Check]) -> list[Check]:
    """Leave out each job that failed only because a job of the reusable workflow that it calls did."""
    failed_jobs = [check.job for check in checks if check.job and check.outcome == "failure"]
    explained_runs = {job.run for job in failed_jobs if job.has_runner}
    callers = [job for job in failed_jobs if not job.has_runner and job.run in explained_runs]
    return [check for check in checks if check.job not in callers]


def _unless_skipped(status: Status, history: Sequence[Status]) -> Status:
    """Return the failure that another CI system has replaced with a skip, if there is one, or else the status."""
    if status.status != "skipped" or status.page:
        return status
    namesakes = [earlier for earlier in history if earlier.context == status.context and not earlier.page]
    results = [earlier for earlier in namesakes if earlier.status not in ("skipped", "pending")]
    return results[-1] if results and results[-1].status in FAILED else status


def _checks_of_statuses(statuses: Sequence[Status], jobs: Sequence[Job]) -> list[Check]:
    """Return a check for each status. Where the status and its job disagree, the worse one counts."""
    jobs_by_page = {job.page: job for job in jobs}
    checks = []
    for status in statuses:
        if status.page and (job := jobs_by_page.get(status.page)):
            checks.append(Check(status.context, worst_outcome([job.outcome, status.status]), job=job))
        else:
            checks.append(
                Check(status.context, status.status, status.description, status.target_url, None, status.pipeline)
            )
    return checks


def _drop_replaced_jobs(named_jobs: Sequence[tuple[str, Job]]) -> list[tuple[str, Job]]:
    """Keep the last job that was not skipped, for each workflow, source, event and ref. They come oldest first.

    Only the name of a job's status tells the source of a scoped workflow.
    """

    def identity(name: str, job: Job) -> tuple[str, ...]:
        return name, job.name, job.run.workflow, job.run.event, job.run.ref

    last_runs = {identity(name, job): job.run for name, job in named_jobs}
    last_runs |= {identity(name, job): job.run for name, job in named_jobs if job.outcome != "skipped"}
    kept = []
    for name, job in named_jobs:
        # If it is not known which workflow ran, the later run may be another workflow's. So a failure still counts.
        is_in_doubt = not job.run.workflow and job.outcome not in (*PASSED, "cancelled")
        if last_runs[identity(name, job)] == job.run or is_in_doubt:
            kept.append((name, job))
    return kept


def reject_warning(check: Check) -> Check:
    if check.outcome != "warning":
        return check
    reason = join_parts("a warning, which this server does not let pass", check.description, by=": ")
    return replace(check, outcome="failure", description=reason)


def sort_worst_first(checks: Sequence[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: (not check.failed, check.outcome == "cancelled", not check.pending))


def check_line(repo: Repo, check: Check) -> str:
    """Format a check's outcome and name, with the ids or link that lead to its log."""
    job, place = check.job, one_line(check.url)
    if job and job.id:
        place = f"job_id {job.id}, run_id {job.run.id}"
    elif job and (check.failed or job.run.pipeline_url):
        place = job_link(repo, job)
    description = one_line(check.description if check.tells_cause else clip(check.description, 300))
    if job and check.outcome == "queued":
        description = _describe_wait(repo, job)
    return join_parts(
        join_parts(check.outcome, one_line(check.name), f"({place})" if place else "", by=" "), description, by=": "
    )


def job_link(repo: Repo, job: Job) -> str:
    link, page = run_link(repo, job.run), job.page.job if job.page else ""
    return join_parts(link, page, by="/" if job.run.pipeline_url else "/jobs/")


def run_link(repo: Repo, run: Run) -> str:
    return run.pipeline_url or repo.link("actions", "runs", run.page)


def run_line(run: Run) -> str:
    number = f"run_id {run.id}" if run.id else f"run {run.page}"
    if run.pipeline_url:
        number = f"pipeline {run.number}"
    facts = join_parts(one_line(run.workflow), run.event, one_line(run.ref))
    return join_parts(
        number, f"attempt {run.attempt}" if run.attempt else "", f"({facts} at {short_sha(run.head_sha)})", by=" "
    )


def _describe_wait(repo: Repo, job: Job) -> str:
    """Say how long a queued job has waited, and for which runner."""
    runner = f"a runner with the label {list_some(job.labels, 5)}" if job.labels else "a runner"
    if not job.created_at:
        return f"it waits for {runner}"
    waited = max(repo.gitea.transport.now - job.created_at, timedelta())
    if waited < timedelta(minutes=2):
        return f"it has waited {waited.seconds} s for {runner}"
    return f"it has waited {waited // timedelta(minutes=1)} min for {runner}"
