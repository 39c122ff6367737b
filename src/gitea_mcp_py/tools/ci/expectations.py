"""Works out which checks are still to come. For some seconds after a push there are none, which must not look green."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import PurePosixPath

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.actions import OWNERS_ONLY, SWITCHED_OFF, CommitRuns
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import ChangedFile, Commit, Model, Pull
from gitea_mcp_py.gitea.pulls import changed_files
from gitea_mcp_py.gitea.repository import FULL_SHA, Revision, cached
from gitea_mcp_py.gitea.statuses import Status, status_history
from gitea_mcp_py.output.words import one_line
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.tools.ci.checks import EXPECTED, MISSING, Check, run_counts
from gitea_mcp_py.tools.ci.workflows import Event, Workflow, workflows_at
from gitea_mcp_py.tools.issues.discussion import read_timeline

FRESH = timedelta(minutes=2)
"""How long after a push its checks may take to appear."""
EARLIER_HEADS = 6
SKIP_MARKER = re.compile(r"\[(?:skip ci|ci skip|no ci|skip actions|actions skip)\]")


class WorkflowState(Model):
    id: str
    state: str = ""


@dataclass(frozen=True)
class Push:
    """How a commit came to be the head of a branch, tag or open pull request."""

    commit: Commit
    events: dict[Event, datetime]
    """Each event that it set off, and when."""
    earlier_heads: Sequence[str]
    """Newest first."""
    workflows: Sequence[Workflow]
    pull: Pull | None = None
    has_several_commits: bool = False


@dataclass
class Outlook:
    """The checks that have not appeared for a commit, and why."""

    checks: list[Check] = field(default_factory=list)
    """Those that are expected or missing."""
    notes: list[str] = field(default_factory=list)
    why_no_run: list[str] = field(default_factory=list)
    last_checked_head: str = ""


async def push_of_revision(repo: Repo, revision: Revision) -> Push:
    event = Event("push")  # a bare commit may have been pushed anywhere, so only unfiltered workflows are sure to run
    if revision.is_branch:
        event = Event("push", branch=revision.name)
    elif revision.tag_name:
        event = Event("push", tag=revision.tag_name)
    commit = revision.commit
    parents = [parent.sha for parent in commit.parents[:1]]
    return Push(commit, {event: commit.details.committer.date}, parents, await workflows_at(repo, commit.sha))


async def push_of_pull(repo: Repo, pull: Pull) -> Push:
    """Describe the last push to a pull request. The timeline also remembers the heads that a forced push replaced."""
    events, revision, workflows = await gather(
        none_if_scope_missing(read_timeline(repo, pull.number)),
        repo.resolve(pull.head.sha),
        workflows_at(repo, pull.head.sha),
    )
    pushes = [(event, FULL_SHA.findall(event.body)) for event in events or () if event.type == "pull_push"]
    committed_at = revision.commit.details.committer.date
    pushed_at, pushed = max(pull.updated_at, committed_at), []
    if pushes and pull.head.sha in pushes[-1][1]:
        pushed_at, pushed = pushes[-1][0].created_at, pushes[-1][1]
    if events is None:
        shas = await _last_commits(repo, pull)
    else:
        shas = _pushed_commits([shas for _, shas in pushes])
    earlier_heads = [sha for sha in dict.fromkeys(shas) if sha != pull.head.sha][:EARLIER_HEADS]

    is_first_head = len(pushes) == 1 and bool(pushed)
    action = "opened" if is_first_head else "synchronize"
    times = _event_times(pull, action, pushed_at, committed_at if is_first_head else pushed_at)
    return Push(revision.commit, times, earlier_heads, workflows, pull, len(pushed) > 1 and not is_first_head)


def _event_times(pull: Pull, action: str, pull_changed_at: datetime, pushed_at: datetime) -> dict[Event, datetime]:
    """Return the events that a pull request's last push set off, each with its time."""
    names = ("pull_request", "pull_request_target")
    times = {Event(name, pull.base.ref, action=action): pull_changed_at for name in names}
    if pull.has_branch and not pull.is_from_fork:
        times[Event("push", pull.head.label)] = pushed_at
    return times


def _pushed_commits(pushes: Sequence[Sequence[str]]) -> list[str]:
    """Return the last commit of each push, newest first, and then all of their commits."""
    heads = [shas[-1] for shas in reversed(pushes) if shas]
    return heads + list(itertools.chain(*pushes))[::-1]


async def _last_commits(repo: Repo, pull: Pull) -> list[str]:
    route = repo.commits_route(pull.head.sha, beyond=pull.merge_base).where(page=1, limit=EARLIER_HEADS + 1)
    return [commit.sha for commit in await repo.gitea.get_or_none(list[Commit], route, absent=(404, 500)) or ()]


async def predict_checks(commit: CommitRuns, refs: Collection[str], checks: Sequence[Check], push: Push) -> Outlook:
    """Find the checks that have not appeared, for a commit on which nothing fails or runs."""
    outlook = Outlook()
    await gather(_add_workflows(outlook, commit, refs, checks, push), _add_other_systems(outlook, commit, push))
    return outlook


async def disabled_workflows(repo: Repo) -> set[str]:
    """Return the files of the disabled workflows. Forgejo and Gitea before 1.24 do not tell."""
    try:
        states = await repo.gitea.get_list(WorkflowState, repo.api / "actions" / "workflows")
    except ApiError:
        return set()
    return {workflow.id for workflow in states if workflow.state.startswith("disabled")}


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
        elif not workflow.mistake and _may_still_start(workflow, event, commit, refs, push):
            outlook.checks.append(Check(file, EXPECTED))
        else:
            await _add_missing(outlook, repo, push, workflow)


async def _workflows_by_event(repo: Repo, push: Push) -> list[tuple[Event, Sequence[Workflow]]]:
    """Pair each event with the workflows that it may start. Those for pull_request_target are the base's."""
    pairs = []
    for event, moment in push.events.items():
        if event.name != "pull_request_target":
            pairs.append((event, push.workflows))
        elif push.pull and _is_fresh(repo, moment):
            workflows = await workflows_at(repo, push.pull.base.sha)
            pairs.append((event, [workflow for workflow in workflows if not workflow.mistake]))
    return pairs


async def _why_no_run(repo: Repo, push: Push, workflow: Workflow, event: Event) -> str:
    """Return why this event starts no run of the workflow, or "" if it should start one."""
    if marker := SKIP_MARKER.search(push.commit.details.message):
        return f"the commit's message has {marker[0]}"
    if push.pull and event.action and (marker := SKIP_MARKER.search(push.pull.title)):
        return f"the title has {marker[0]}"
    files = await _changed_paths(repo, push, event) if workflow.filters_by_path(event) else []
    if workflow.triggers and not workflow.runs_on(event, files):
        return f"the filters of {one_line(workflow.file)} leave this change out"
    return ""


async def _add_missing(outlook: Outlook, repo: Repo, push: Push, workflow: Workflow) -> None:
    """Name a workflow that started no run. That fails the change that touched it, and not every later one."""
    cause = f" {workflow.mistake}." if workflow.mistake else ""
    event = next(iter(push.events))
    if workflow.path in await _changed_paths(repo, push, event):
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
    prefixes = (f"{workflow.name} / ",) if workflow.name else ("/ ", f"{PurePosixPath(workflow.file).name} / ")
    for status in commit.statuses.history:
        is_unaccounted = status.page.run in unnamed_runs if status.page else not status.is_external
        if is_unaccounted and status.event == event.name and status.context.startswith(prefixes):
            return True
    return False


def _may_still_start(workflow: Workflow, event: Event, commit: CommitRuns, refs: Collection[str], push: Push) -> bool:
    """Return whether a run may yet appear. The workflows for one event start together, within seconds."""
    started = {run.workflow for run in commit.runs if run.event == event.name and run_counts(run, refs)}
    # A member on Gitea 1.25 cannot see a queued run whose namesake has reported: it has no status and no task.
    if commit.obstacle == OWNERS_ONLY and workflow.name in {w.name for w in push.workflows if w.file in started}:
        return True
    return not started and _is_fresh(commit.repo, push.events[event])


def _hidden_jobs(workflow: Workflow, event: Event, commit: CommitRuns, checks: Sequence[Check]) -> list[Check]:
    """Find a queued job that a member on Gitea 1.25 cannot see, because another job of its name has reported."""
    runs = [check.job.run for check in checks if check.job]
    seen = sum((run.workflow, run.event) == (workflow.file, event.name) for run in runs)
    is_hidden = commit.obstacle == OWNERS_ONLY and 0 < seen < len(workflow.jobs)
    return [Check(f"a job of {workflow.file}", EXPECTED)] if is_hidden else []


async def _changed_paths(repo: Repo, push: Push, event: Event) -> list[str]:
    """Return the files that a filter looks at. For a push of several commits, the pull request's stand in."""
    if push.pull and (event.action or push.has_several_commits):
        files = await changed_files(repo, push.pull.number)
    else:
        files = await _files_of_commit(repo, push.commit.sha)
    return [name for file in files for name in (file.filename, file.previous_filename) if name]


@cached
async def _files_of_commit(repo: Repo, sha: str) -> list[ChangedFile]:
    route = (repo.api / "git" / "commits" / sha).where(stat=False, verification=False)
    return (await repo.gitea.get(Commit, route)).files


async def _add_other_systems(outlook: Outlook, commit: CommitRuns, push: Push) -> None:
    """Expect what other CI systems reported for the last head that they checked, or else for the base."""
    repo, history = commit.repo, commit.statuses.history
    is_fresh = _is_fresh(repo, max([*push.events.values(), *(status.created_at for status in history[:1])]))
    has_run = any(status.status != "skipped" for status in history)
    if has_run and not is_fresh:
        return
    bases = list({push.pull.base.sha, push.pull.merge_base} - {""}) if push.pull and is_fresh else []
    (outlook.last_checked_head, earlier), of_bases = await gather(
        _last_checked(repo, push.earlier_heads), gather_all(status_history(repo, sha) for sha in bases)
    )
    if marker := SKIP_MARKER.search(push.commit.details.message):
        outlook.why_no_run.append(f"the commit's message has {marker[0]}")
    elif is_fresh or push.pull:
        names = _unreported_external_names(history, earlier, list(itertools.chain(*of_bases)))
        outlook.checks += [Check(name, EXPECTED) for name in names]


async def _last_checked(repo: Repo, shas: Sequence[str]) -> tuple[str, list[Status]]:
    """Return the first of these commits that has any status, with its statuses."""
    for sha, statuses in zip(shas, await gather_all(status_history(repo, sha) for sha in shas), strict=True):
        if statuses:
            return sha, statuses
    return "", []


def _unreported_external_names(now: Sequence[Status], earlier: Sequence[Status], base: Sequence[Status]) -> list[str]:
    reported = _external_names(now)
    names = [name for name in _external_names(earlier) if name not in reported]
    # A system may name its check of a pull request differently, so once it reports, the base's names are not awaited.
    return names if names or reported else _external_names(base)


def explain_waits(checks: Sequence[Check], all_workflows: Sequence[Workflow]) -> tuple[list[Check], list[str]]:
    """Give queued jobs their runner's labels where the server did not, and name the `needs` that cannot be met."""
    explained: list[Check] = []
    notes: list[str] = []
    for check in checks:
        job = check.job
        workflows = [workflow for workflow in all_workflows if job and job.run.workflow in ("", workflow.file)]
        if job and check.outcome == "queued" and not job.labels:
            labels = [label for workflow in workflows for label in workflow.labels_of(job.name)]
            check = replace(check, job=replace(job, labels=list(dict.fromkeys(labels))))
        if check.outcome == "waiting":
            notes += [remark for workflow in workflows if (remark := workflow.remark_on_needs())]
        explained.append(check)
    return explained, list(dict.fromkeys(notes))


def _external_names(statuses: Sequence[Status]) -> list[str]:
    return list(dict.fromkeys(status.context for status in statuses if status.is_external))


def _is_fresh(repo: Repo, moment: datetime) -> bool:
    return repo.gitea.transport.now - moment < FRESH
