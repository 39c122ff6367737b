"""Works out which checks are still to come. For some seconds after a push there are none, which must not look green."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.actions import OWNERS_ONLY, SWITCHED_OFF, CommitRuns
from gitea_mcp_py.gitea.pulls import changed_files
from gitea_mcp_py.gitea.repository import files_of_commit
from gitea_mcp_py.gitea.statuses import Status
from gitea_mcp_py.gitea.yaml_files import as_list
from gitea_mcp_py.output.words import one_line
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.tools.ci.checks import EXPECTED, MISSING, Check, run_counts
from gitea_mcp_py.tools.ci.earlier_heads import earlier_statuses
from gitea_mcp_py.tools.ci.pushes import FRESH, Push, age_of
from gitea_mcp_py.tools.ci.workflows import Event, Workflow, disabled_workflows, workflows_at

TOGETHER = timedelta(seconds=10)
"""How long after a push the last of the runs for one event may appear, once the first has."""
SKIP_MARKER = re.compile(r"\[(?:skip ci|ci skip|no ci|skip actions|actions skip)\]")


@dataclass
class Outlook:
    """The checks that have not appeared for a commit, and why."""

    checks: list[Check] = field(default_factory=list)
    """Those that are expected or missing."""
    notes: list[str] = field(default_factory=list)
    why_no_run: list[str] = field(default_factory=list)
    last_checked_head: str = ""
    lacks_pipeline: bool = False
    """Whether Woodpecker leaves this change out."""


async def predict_checks(commit: CommitRuns, refs: Collection[str], checks: Sequence[Check], push: Push) -> Outlook:
    """Find the checks that have not appeared, for a commit on which nothing fails or runs."""
    outlook = Outlook()
    await gather(_add_workflows(outlook, commit, refs, checks, push), _add_other_systems(outlook, commit, push))
    return outlook


async def _add_workflows(
    outlook: Outlook, commit: CommitRuns, refs: Collection[str], checks: Sequence[Check], push: Push
) -> None:
    """Add the workflows that this push should have started, and that have no run yet."""
    repo = commit.repo
    if commit.obstacle == SWITCHED_OFF or not (await repo.info()).has_actions:
        return
    due: dict[str, tuple[Workflow, Event]] = {}
    for event, workflows in await _workflows_by_event(repo, push):
        for workflow in workflows:
            is_unreadable = workflow.mistake is not None and not workflow.triggers
            if (event.name not in workflow.triggers and not is_unreadable) or workflow.file in due:
                continue
            if has_started(workflow, event, commit, refs):
                outlook.checks += _hidden_jobs(workflow, event, commit, checks)
            elif reason := await _why_no_run(repo, push, workflow, event):
                outlook.why_no_run.append(reason)
            else:
                due[workflow.file] = (workflow, event)
    if due:
        await _add_unstarted(outlook, commit, refs, push, due)


async def _add_unstarted(
    outlook: Outlook, commit: CommitRuns, refs: Collection[str], push: Push, due: Mapping[str, tuple[Workflow, Event]]
) -> None:
    """Sort the workflows that should have started into disabled, still expected, and missing."""
    repo = commit.repo
    disabled = await disabled_workflows(repo)
    for file, (workflow, event) in due.items():
        if file in disabled:
            outlook.why_no_run.append(f"{one_line(file)} is disabled")
        elif not workflow.mistake and await _may_still_start(workflow, event, commit, refs, push):
            outlook.checks.append(Check(file, EXPECTED))
        else:
            await _add_missing(outlook, repo, push, workflow, event)


async def _workflows_by_event(repo: Repo, push: Push) -> list[tuple[Event, Sequence[Workflow]]]:
    """Pair each event with the workflows that it may start. Those for pull_request_target are the base's."""
    pairs = []
    for event in push.events:
        if event.name != "pull_request_target":
            pairs.append((event, push.workflows))
        elif push.pull and (push.has_new_base or await age_of(repo, push) < FRESH):
            workflows = await workflows_at(repo, push.pull.base.sha)
            pairs.append((event, [workflow for workflow in workflows if not workflow.mistake]))
    return pairs


async def _why_no_run(repo: Repo, push: Push, workflow: Workflow, event: Event) -> str:
    """Return why this event starts no run of the workflow, or "" if it should start one."""
    if marker := SKIP_MARKER.search(push.commit.details.message):
        return f"the commit's message has {marker[0]}"
    if push.pull and event.action and (marker := SKIP_MARKER.search(push.pull.title)):
        return f"the title has {marker[0]}"
    files = await changed_paths(repo, push, event) if workflow.filters_by_path(event) else []
    if workflow.triggers and not workflow.runs_on(event, files):
        return f"the filters of {one_line(workflow.file)} leave this change out"
    return ""


async def _add_missing(outlook: Outlook, repo: Repo, push: Push, workflow: Workflow, event: Event) -> None:
    """Name a workflow that started no run. That stops a pull request, unless the workflow was broken before it."""
    cause = f" {workflow.mistake}." if workflow.mistake else ""
    # Which files a push has changed is not known for sure, since the server does not say where it began.
    is_certain = not workflow.mistake and bool(event.action or not workflow.filters_by_path(event))
    if push.pull and push.has_new_base and is_certain and event.action:
        cause = f" A new base starts no run, but a push to #{push.pull.number} would."
    if (push.pull and is_certain) or workflow.path in await changed_paths(repo, push, push.events[0]):
        outlook.checks.append(Check(workflow.file, MISSING, f"it should have run, and did not.{cause}"))
    else:
        outlook.notes.append(f"{one_line(workflow.file)} should have run, and did not.{cause}")


def has_started(workflow: Workflow, event: Event, commit: CommitRuns, refs: Collection[str]) -> bool:
    """Return whether the commit has a run or a status of this workflow for this event."""
    runs = [run for run in commit.runs if run.event == event.name and run_counts(run, refs)]
    if any(run.workflow == workflow.file for run in runs):
        return True
    # Where the run's workflow is not known, or the server has skipped it, only the name of a status tells.
    unnamed_runs = {run.page for run in runs if not run.workflow}
    # The same commit may have been skipped on another branch, before it was fast-forwarded to this one.
    is_sure_to_run = event.name == "push" and not workflow.filters_by_path(event) and workflow.runs_on(event, [])
    for status in commit.statuses.history:
        is_skip_elsewhere = is_sure_to_run and bool(event.branch) and status.status == "skipped"
        is_unaccounted = (
            status.page.run in unnamed_runs if status.page else not (status.is_external or is_skip_elsewhere)
        )
        if is_unaccounted and status.event == event.name and workflow.owns_status(status.context):
            return True
    return False


async def _may_still_start(
    workflow: Workflow, event: Event, commit: CommitRuns, refs: Collection[str], push: Push
) -> bool:
    """Return whether a run may yet appear. The workflows for one event start together, within seconds."""
    started = {run.workflow for run in commit.runs if run.event == event.name and run_counts(run, refs)}
    # A member on Gitea 1.25 cannot see a queued run whose namesake has reported: it has no status and no task.
    if commit.obstacle == OWNERS_ONLY and workflow.name in {w.name for w in push.workflows if w.file in started}:
        return True
    if push.has_new_base and event.action and "edited" not in as_list(workflow.triggers[event.name].get("types")):
        return False
    return await age_of(commit.repo, push) < (TOGETHER if started else FRESH)


def _hidden_jobs(workflow: Workflow, event: Event, commit: CommitRuns, checks: Sequence[Check]) -> list[Check]:
    """Find a queued job that a member on Gitea 1.25 cannot see, because another job of its name has reported."""
    runs = [check.job.run for check in checks if check.job]
    seen = sum((run.workflow, run.event) == (workflow.file, event.name) for run in runs)
    is_hidden = commit.obstacle == OWNERS_ONLY and 0 < seen < len(workflow.jobs)
    return [Check(f"a job of {workflow.file}", EXPECTED)] if is_hidden else []


async def changed_paths(repo: Repo, push: Push, event: Event) -> list[str]:
    """Return the files that a filter looks at, or some more. The server does not say where a push began."""
    if push.pull and (event.action or not push.changes):
        files = await changed_files(repo, push.pull.number)
    else:
        files = [*itertools.chain(*await gather_all(files_of_commit(repo, sha) for sha in push.changes))]
    return [name for file in files for name in (file.filename, file.previous_filename) if name]


async def _add_other_systems(outlook: Outlook, commit: CommitRuns, push: Push) -> None:
    """Expect what other CI systems reported for the last head that they checked, or else for the base."""
    repo, history, now = commit.repo, commit.statuses.history, commit.repo.gitea.transport.now
    times = [push.pushed_at or push.commit.details.committer.date, *(status.created_at for status in history[:1])]
    is_fresh = now - max(times) < FRESH
    has_run = any(status.status != "skipped" for status in history)
    if has_run and not is_fresh:
        return
    bases = list({push.pull.base.sha, push.pull.merge_base} - {""}) if push.pull and is_fresh else []
    (outlook.last_checked_head, earlier), of_bases = await gather(
        _last_checked(repo, push.earlier_heads), gather_all(earlier_statuses(repo, sha) for sha in bases)
    )
    names = _unreported_external_names(history, earlier, list(itertools.chain(*of_bases)))
    if marker := SKIP_MARKER.search(push.commit.details.message):
        outlook.why_no_run.append(f"the commit's message has {marker[0]}")
    elif names and (is_fresh or push.pull or await age_of(repo, push) < FRESH):
        outlook.checks += [Check(name, EXPECTED) for name in names]


async def _last_checked(repo: Repo, shas: Sequence[str]) -> tuple[str, list[Status]]:
    """Return the first of these commits that has any status, with its statuses."""
    for sha, statuses in zip(shas, await gather_all(earlier_statuses(repo, sha) for sha in shas), strict=True):
        if statuses:
            return sha, statuses
    return "", []


def _unreported_external_names(now: Sequence[Status], earlier: Sequence[Status], base: Sequence[Status]) -> list[str]:
    reported = _external_names(now)
    names = [name for name in _external_names(earlier) if name not in reported]
    # A system may name its check of a pull request differently, so once it reports, the base's names are not awaited.
    return names if names or reported else _external_names(base)


def explain_waits(checks: Sequence[Check], all_workflows: Sequence[Workflow]) -> tuple[list[Check], list[str]]:
    """Give queued jobs their runner's labels where the server did not, and say why a job or a run cannot start."""
    explained: list[Check] = []
    notes: list[str] = []
    for check in checks:
        job = check.job
        workflows = [workflow for workflow in all_workflows if job and job.run.workflow in ("", workflow.file)]
        if job and check.outcome == "queued" and not job.labels:
            labels = [label for workflow in workflows for label in workflow.labels_of(job.name)]
            check = replace(check, job=replace(job, labels=list(dict.fromkeys(labels))))
        if job and not job.name and check.failed:  # Gitea 28 makes a run without jobs, and its API hides the reason
            mistakes = [str(workflow.mistake) for workflow in workflows if workflow.mistake]
            check = replace(check, description=". ".join(["its run has no jobs", *mistakes[:1]]), tells_cause=True)
        if check.outcome in ("waiting", "requested"):
            notes += [remark for workflow in workflows if (remark := workflow.remark_on_needs())]
        explained.append(check)
    return explained, list(dict.fromkeys(notes))


def _external_names(statuses: Sequence[Status]) -> list[str]:
    return list(dict.fromkeys(status.context for status in statuses if status.is_external and not status.pipeline))
