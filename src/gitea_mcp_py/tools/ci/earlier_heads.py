"""Finds the checks of a pull request that failed on an earlier head, and have not run since. Only a pass clears one."""

import re
from collections.abc import Collection, Sequence
from datetime import timedelta

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.actions import PASSED, CommitRuns, Job
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import changed_files
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.statuses import Status, status_history
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.tools.ci.checks import Check, checks_at, run_counts
from gitea_mcp_py.tools.ci.workflows import Event, Workflow, disabled_workflows, workflows_at

LONGEST_SILENCE = timedelta(hours=1)
"""After this, another CI system is no longer expected to finish a check of an earlier head."""
FROM_ANOTHER_REPOSITORY = re.compile(r"[\w.-]+/[\w.-]+: ")
"""How the status of an organisation's shared workflow starts."""


@cached
async def earlier_statuses(repo: Repo, sha: str) -> list[Status]:
    return await status_history(repo, sha)


async def standing_checks(
    repo: Repo, pull: Pull, earlier_heads: Sequence[str], refs: Collection[str], checks: Sequence[Check]
) -> list[tuple[str, Check]]:
    """Return the commit and last result of each check that has none among the head's `checks`, unless it passed."""
    histories = await gather_all(earlier_statuses(repo, sha) for sha in earlier_heads)
    open_names = {name for history in histories for name in _names_that_did_not_pass(history)}
    open_names -= {check.name for check in checks if check.outcome != "skipped"}
    standing, passed_jobs = [], _passed_jobs(checks)
    for sha, history in zip(earlier_heads, histories, strict=True):
        # A workflow may have had another name, which starts the name of each status.
        endings = {name.partition(" / ")[2] or name for name in open_names}
        if not any(status.context.endswith(tuple(endings)) for status in history):
            continue
        earlier = await checks_at(await CommitRuns.read(repo, sha), refs)
        is_abandoned = repo.gitea.transport.now - history[-1].created_at > LONGEST_SILENCE
        results = [check for check in earlier if check.name in open_names and _is_a_result_for(refs, check)]
        results = [check for check in results if check.job or not (check.pending and is_abandoned)]
        open_names -= {check.name for check in results}
        for check in results:
            if check.passed or (check.job and _job_key(check.job) in passed_jobs):
                continue
            if not check.job or await _still_applies(repo, pull, check.name, check.job, checks):
                standing.append((sha, check))
        passed_jobs |= _passed_jobs(earlier)
    return standing


def _job_key(job: Job) -> tuple[str, ...]:
    return job.run.workflow, job.run.event, job.run.ref, job.name


def _passed_jobs(checks: Sequence[Check]) -> set[tuple[str, ...]]:
    passed = [check.job for check in checks if check.job and check.outcome == "success"]
    return {_job_key(job) for job in passed if job.run.workflow}


def _names_that_did_not_pass(history: Sequence[Status]) -> set[str]:
    """Return the names whose last status, of any one job, is not a pass. A later skip may have hidden that."""
    last = {(status.context, status.page): status for status in history if status.status != "skipped" or status.page}
    return {status.context for status in last.values() if status.status not in PASSED}


def _is_a_result_for(refs: Collection[str], check: Check) -> bool:
    return check.outcome != "skipped" and (not check.job or run_counts(check.job.run, refs))


async def _still_applies(repo: Repo, pull: Pull, name: str, job: Job, checks: Sequence[Check]) -> bool:
    """Return False if a job is gone, or if its workflow's filters leave out all that the pull request changes now."""
    event = Event(job.run.event, pull.head.label if job.run.event == "push" else pull.base.ref)
    if FROM_ANOTHER_REPOSITORY.match(name) or not event.name.startswith(("push", "pull_request")):
        return True
    workflows = await workflows_at(repo, pull.base.sha if event.name == "pull_request_target" else pull.head.sha)
    by_file = [one for one in workflows if one.file == job.run.workflow]
    workflow = next(iter(by_file or [one for one in workflows if one.owns_status(name)]), None)
    if not workflow or not job.name or not _has_job(workflow, event, name, job, checks):
        return False
    files = await changed_files(repo, pull.number) if workflow.filters_by_path(event) else []
    paths = [path for file in files for path in (file.filename, file.previous_filename) if path]
    return workflow.runs_on(event, paths) and workflow.file not in await disabled_workflows(repo)


def _has_job(workflow: Workflow, event: Event, name: str, job: Job, checks: Sequence[Check]) -> bool:
    """Return whether a workflow still has a job. A run on the head tells that best, since a matrix may have changed."""
    run = (workflow.file, event.name)
    if of_its_run := [check for check in checks if check.job and (check.job.run.workflow, check.job.run.event) == run]:
        same = [check for check in of_its_run if check.name == name or (check.job and check.job.name == job.name)]
        return any(check.outcome == "skipped" for check in same)
    return bool(workflow.jobs_named(job.name)) or any("uses" in other for other in workflow.jobs.values())
