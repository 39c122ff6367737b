"""The one verdict on a commit's checks. Every tool that shows them or acts on them asks here."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial

from gitea_mcp_py.git.patterns import gitea_glob
from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import each, together
from gitea_mcp_py.gitea.models import Branch, Commit, Pull, Run, Task
from gitea_mcp_py.gitea.pulls import base_branch
from gitea_mcp_py.gitea.repository import FULL_SHA, Repo, Revision
from gitea_mcp_py.output.words import joined, some
from gitea_mcp_py.tools.ci.checks import (
    Check,
    Checked,
    checks_of,
    checks_of_run,
    current_checks,
    statuses_of,
    with_tasks,
)
from gitea_mcp_py.tools.ci.runs import OWNERS_ONLY, SWITCHED_OFF, tasks_at
from gitea_mcp_py.tools.ci.workflow_files import workflows_at
from gitea_mcp_py.tools.issues.discussion import timeline

FRESH = timedelta(minutes=2)
"""How long after a push its checks may take to appear."""
EARLIER_HEADS = 6


class CheckState(Enum):
    PASSED = auto()
    FAILED = auto()
    PENDING = auto()
    NOT_REPORTED = auto()
    """Nothing fails or runs, but a check is expected that has not appeared."""
    NO_CI = auto()
    UNSEEN = auto()


@dataclass(frozen=True)
class CheckVerdict:
    checks: Sequence[Check] = ()
    required: Sequence[str] = ()
    """What the branch's protection requires, and has not reported."""
    expected: Sequence[str] = ()
    """What an earlier head had or a workflow will bring, and has not reported."""
    unseen: str = ""
    """Why some checks cannot be read."""
    log_obstacle: str = ""

    @property
    def state(self) -> CheckState:
        if any(check.failed for check in self.checks):
            return CheckState.FAILED
        if self.unseen:
            return CheckState.UNSEEN
        if any(check.pending for check in self.checks):
            return CheckState.PENDING
        if self.required or self.expected:
            return CheckState.NOT_REPORTED
        return CheckState.PASSED if self.checks else CheckState.NO_CI

    @property
    def may_change(self) -> bool:
        return bool(self.required or self.expected) or any(check.pending for check in self.checks)

    @property
    def obstacles(self) -> list[str]:
        groups = {
            "failing checks": [check.name for check in self.checks if check.failed],
            "pending checks": [check.name for check in self.checks if check.pending],
            "required checks that have not reported": self.required,
            "pending checks that have not reported yet": self.expected,
        }
        obstacles = [f"{kind}: {some(names, 5)}" for kind, names in groups.items() if names]
        if self.unseen:
            obstacles.append(f"the checks cannot be seen ({self.unseen})")
        return obstacles

    def __str__(self) -> str:
        state = self.state
        if state is CheckState.NO_CI:
            return "no checks, which is not the same as passing"
        if state is CheckState.UNSEEN:
            return f"not known, since they cannot be seen ({self.unseen})"
        if state is CheckState.NOT_REPORTED:
            awaited = f"not reported yet: {some([*self.required, *self.expected], 5)}"
            return f"pending ({joined(self._counts, awaited, by='; ')})"
        if all(check.outcome == "skipped" for check in self.checks):
            return f"nothing ran ({self._counts})"
        word = {CheckState.FAILED: "failing", CheckState.PENDING: "pending", CheckState.PASSED: "passing"}[state]
        if {check.outcome for check in self.checks if check.failed} == {"cancelled"}:
            word = "not passing"
        approval = "; its run may need a maintainer's approval" if self._awaits_approval else ""
        return f"{word} ({self._counts}{approval})"

    @property
    def _counts(self) -> str:
        counts = {
            "failed": sum(check.failed and check.outcome != "cancelled" for check in self.checks),
            "cancelled": sum(check.outcome == "cancelled" for check in self.checks),
            "pending": sum(check.pending for check in self.checks),
            "passed": sum(check.outcome == "success" for check in self.checks),
            "warned": sum(check.outcome == "warning" for check in self.checks),
            "skipped": sum(check.outcome == "skipped" for check in self.checks),
        }
        return ", ".join(f"{count} {word}" for word, count in counts.items() if count)

    @property
    def _awaits_approval(self) -> bool:
        """A run of a fork's pull request is held with all of its jobs blocked."""
        runs = defaultdict(list)
        for check in self.checks:
            if check.page and "(pull_request" in check.name:
                runs[check.page.run].append(check.is_blocked)
        return any(map(all, runs.values()))


@dataclass(frozen=True)
class _Head:
    """A commit, and how it came to be where checks would run on it."""

    sha: str
    pushed_at: datetime
    events: Mapping[str, str]
    """Each event that it sets off, and the branch that a workflow's filter looks at."""
    earlier: Callable[[], Awaitable[list[str]]]
    """The heads before it, newest first."""
    is_awaited_for_good: bool = False


async def verdict_on_pull(repo: Repo, pull: Pull) -> CheckVerdict:
    events = {"pull_request": pull.base.ref, "pull_request_target": pull.base.ref}
    if pull.has_branch and pull.head.repository == pull.base.repository:
        events["push"] = pull.head.label
    is_open = pull.state == "open"
    head = _Head(pull.head.sha, pull.updated_at, events if is_open else {}, partial(_heads_of, repo, pull), is_open)
    verdict, base = await together(_verdict(repo, head), base_branch(repo, pull))
    required = _missing(base, verdict.checks) if is_open else []
    return replace(verdict, required=required, expected=[name for name in verdict.expected if name not in required])


async def verdict_on_commit(repo: Repo, revision: Revision) -> CheckVerdict:
    async def parent() -> list[str]:
        return [parent.sha for parent in revision.commit.parents[:1]]

    pushed_at = revision.commit.details.committer.date
    return await _verdict(repo, _Head(revision.sha, pushed_at, {"push": revision.name}, parent))


async def verdict_on_run(repo: Repo, run: Run) -> CheckVerdict:
    if not isinstance(run, Task):
        checked = await checks_of_run(repo, run)
        return CheckVerdict(checked.checks, log_obstacle=checked.obstacle)
    # Only a task of it is known, so its jobs are picked from the statuses of its commit.
    statuses, tasks = await together(statuses_of(repo, run.head_sha), tasks_at(repo, run.head_sha))
    checks = [check for check in current_checks(repo, statuses) if check.page and check.page.run == run.page]
    own_tasks = [task for task in tasks if task.page == run.page]
    return CheckVerdict(with_tasks(checks, own_tasks, statuses), log_obstacle=OWNERS_ONLY)


def is_required(branch: Branch | None, name: str) -> bool:
    return any(gitea_glob(pattern)(name) for pattern in _required_patterns(branch))


def _required_patterns(branch: Branch | None) -> list[str]:
    if not branch or not branch.enable_status_check:
        return []
    return branch.status_check_contexts or ["*"]


def _missing(branch: Branch | None, checks: Sequence[Check]) -> list[str]:
    names = [check.name for check in checks]
    return [pattern for pattern in _required_patterns(branch) if not any(map(gitea_glob(pattern), names))]


async def _verdict(repo: Repo, head: _Head) -> CheckVerdict:
    try:
        checked = await checks_of(repo, head.sha)
    except ApiError as error:
        if error.status != 403:
            raise
        return CheckVerdict(unseen=error.message)
    has_gap = any(path.endswith(("/statuses", "/runs", "/jobs")) for path in repo.gitea.gaps)
    verdict = CheckVerdict(
        checked.checks, unseen="Gitea sent one that cannot be read" if has_gap else "", log_obstacle=checked.obstacle
    )
    if verdict.state not in (CheckState.PASSED, CheckState.NO_CI):
        return verdict
    by_history, by_workflow = await together(
        _expected_by_history(repo, head, checked), _expected_by_workflows(repo, head, checked)
    )
    return replace(verdict, expected=by_history or by_workflow)


async def _expected_by_history(repo: Repo, head: _Head, checked: Checked) -> list[str]:
    is_fresh = _is_fresh(repo, checked.first_report or head.pushed_at)
    if not head.events or not (is_fresh or (head.is_awaited_for_good and not checked.checks)):
        return []
    earlier = await each(statuses_of(repo, sha) for sha in await head.earlier())
    before = current_checks(repo, next((statuses for statuses in earlier if statuses), []))
    # The workflows for one event start together, so a job that is missing beside others of its event is not coming.
    names = {check.name for check in checked.checks}
    events = {_event_of(check) for check in checked.checks if check.page}
    return [
        check.name for check in before if check.name not in names and not (check.page and _event_of(check) in events)
    ]


async def _expected_by_workflows(repo: Repo, head: _Head, checked: Checked) -> list[str]:
    if checked.tasks:
        return await _twins_not_started(repo, head.sha, checked.tasks)
    has_started = any(check.page or check.run for check in checked.checks)
    if has_started or checked.obstacle == SWITCHED_OFF or not head.events or not _is_fresh(repo, head.pushed_at):
        return []
    info, workflows = await together(repo.info(), workflows_at(repo, head.sha))
    if not info.has_actions:
        return []
    return [workflow.file for workflow in workflows if any(workflow.runs_on(*event) for event in head.events.items())]


async def _twins_not_started(repo: Repo, sha: str, tasks: Sequence[Task]) -> list[str]:
    """Of two workflows with one name, the second sets no status while it waits, and it has no task yet."""
    workflows = {workflow.file: workflow for workflow in await workflows_at(repo, sha, fewest=2)}
    started = {task.workflow: task.event.removesuffix("_sync") for task in tasks if task.workflow in workflows}
    return [
        twin.file
        for twin in workflows.values()
        if twin.file not in started and any(twin.is_twin_of(workflows[file], event) for file, event in started.items())
    ]


async def _heads_of(repo: Repo, pull: Pull) -> list[str]:
    """The timeline also remembers the heads that a forced push has replaced."""
    events = await unless_out_of_scope(timeline(repo, pull.number))
    if events is None:
        route = repo.commits(pull.head.sha, beyond=pull.merge_base).where(page=1, limit=EARLIER_HEADS + 1)
        shas = [commit.sha for commit in await repo.gitea.get_or_none(list[Commit], route, absent=(404, 500)) or ()]
    else:
        pushes = [re.findall(FULL_SHA, event.body) for event in reversed(events) if event.type == "pull_push"]
        shas = [push[-1] for push in pushes if push] + [sha for push in pushes for sha in reversed(push)]
    return [sha for sha in dict.fromkeys(shas) if sha != pull.head.sha][:EARLIER_HEADS]


def _is_fresh(repo: Repo, moment: datetime) -> bool:
    return repo.gitea.transport.now - moment < FRESH


def _event_of(check: Check) -> str:
    return check.name.rpartition("(")[2]
