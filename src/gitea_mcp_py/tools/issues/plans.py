"""Bringing one issue to a wanted state: plan from a fresh read, apply, verify."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import Edit, apply_edits
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import gather, gather_all, skip
from gitea_mcp_py.gitea.models import Issue, Label, Milestone
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import join_parts, one_line
from gitea_mcp_py.toolkit.outcome import MAY_BE_DONE, differences, write_and_read
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.tools.issues.assignees import AssigneeWatch
from gitea_mcp_py.tools.issues.discussion import RecentComments, check_overwritten_title, post_comment, recent_comments
from gitea_mcp_py.tools.issues.drafts import is_draft, keep_draft_prefix
from gitea_mcp_py.tools.issues.expected import Expected, body_change, why_dropped
from gitea_mcp_py.tools.issues.rendering import describe_triage

SENT_BESIDE_LABELS = {"milestone", "assignees"}
"""Fields that can be sent together with labels. A state makes Gitea recount labels, and a text may conflict."""

Clearable = Literal["body", "labels", "assignees", "milestone", "due_date"]


@dataclass(frozen=True)
class IssueChange:
    """A requested change with every name resolved. It can be applied to any issue."""

    title: str = ""
    body: str = ""
    edits: Sequence[Edit] = ()
    state: str | None = None
    add_labels: Sequence[Label] = ()
    remove_labels: frozenset[str] = frozenset()
    assignees: SetChange = field(default_factory=SetChange)
    milestone: Milestone | None = None
    due_date: str = ""
    clear: Sequence[Clearable] = ()
    comment: str = ""


@dataclass(frozen=True)
class Plan:
    """The requests to send for one issue. Fields that already have the wanted value are left out."""

    issue: Issue
    expected: Expected
    patch: Mapping[str, object]
    add_labels: Sequence[Label]
    remove_labels: Sequence[Label]

    @property
    def replaced_groups(self) -> set[str]:
        """Return the groups of exclusive labels from which Gitea itself removes the old label."""
        return {label.exclusive_group for label in self.add_labels} - {""}

    @property
    def counters(self) -> set[str]:
        """Return the counters that Gitea recalculates for these requests, such as a label's number of issues."""
        groups = self.replaced_groups
        kept = [label for label in self.issue.labels if "state" in self.patch or label.exclusive_group in groups]
        counters = {f"label {label.id}" for label in (*self.add_labels, *self.remove_labels, *kept)}
        if "state" in self.patch:
            counters.add("pulls" if self.issue.pull_request else "issues")
        if self.patch.get("milestone"):
            counters.add(f"milestone {self.patch['milestone']}")
        if self.issue.milestone and {"state", "milestone"} & self.patch.keys():
            counters.add(f"milestone {self.issue.milestone.id}")
        return counters


class Outcome(NamedTuple):
    line: str
    problem: Failure | None = None
    is_changed: bool = True


def plan_update(wanted: IssueChange, issue: Issue) -> Plan:
    labels = {label.name for label in issue.labels}
    adding = frozenset(label.name for label in wanted.add_labels)
    removing = frozenset(labels - adding) if "labels" in wanted.clear else wanted.remove_labels
    assignees = wanted.assignees
    if "assignees" in wanted.clear:
        assignees = SetChange(assignees.add, frozenset(user.login for user in issue.assignees) - assignees.add)
    expected = Expected(
        title=clean_title(keep_draft_prefix(issue, wanted.title)) if wanted.title else None,
        draft=True if wanted.title and is_draft(issue) else None,
        body=_new_body(wanted, issue),
        state=wanted.state,
        labels=SetChange(adding, removing),
        assignees=assignees,
        milestone=_new_value(wanted.milestone.title if wanted.milestone else "", "milestone" in wanted.clear),
        due_date=_new_value(wanted.due_date, "due_date" in wanted.clear),
    )
    return Plan(
        issue,
        expected,
        _build_patch(issue, expected, wanted.milestone),
        [label for label in wanted.add_labels if label.name not in labels],
        [label for label in issue.labels if label.name in removing],
    )


async def update_issue(repo: Repo, number: int, wanted: IssueChange, on_written: Callable[[], None]) -> Outcome:
    """Read one issue, change it, and verify the result. Reading just before the write keeps others' recent changes.

    `on_written` is called after the write and before the read-back.
    """
    route = repo.api / "issues" / number
    watch = AssigneeWatch(repo, number, is_needed=bool(wanted.assignees.names) or "assignees" in wanted.clear)
    try:
        issue, earlier_comments, _ = await gather(
            repo.gitea.get(Issue, route), recent_comments(repo, number) if wanted.comment else skip(), watch.start()
        )
        planned = plan_update(wanted, issue)
    except Failure as failure:
        return Outcome(f"#{number} was left as it is. {failure.message}", failure, is_changed=False)

    async def read_back() -> Issue:
        on_written()
        stored, undone = await gather(
            repo.gitea.get(Issue, route), watch.find_undone_changes(issue, planned.expected.assignees)
        )
        if not undone.names:
            return stored
        people = undone.apply(user.login for user in stored.assignees)
        await repo.gitea.write("PATCH", route, {"assignees": sorted(people)})
        return await repo.gitea.get(Issue, route)

    try:
        stored, error = await write_and_read(_send_plan(repo, planned), read_back)
    except Failure as failure:
        return Outcome(f"#{number} could not be read back. {failure.message}", Failure(Code.OUTCOME_UNKNOWN, ""))
    return await _verify_and_comment(repo, planned, stored, error, wanted.comment, earlier_comments)


def _new_body(wanted: IssueChange, issue: Issue) -> str | None:
    if wanted.edits:
        return apply_edits(issue.body.encode(), wanted.edits, f"#{issue.number}").decode()
    return _new_value(wanted.body, "body" in wanted.clear)


def _new_value(value: str, is_cleared: bool) -> str | None:
    """Return "" to clear a field, its new value, or None to leave it alone."""
    return "" if is_cleared else value or None


def _build_patch(issue: Issue, expected: Expected, milestone: Milestone | None) -> dict[str, object]:
    patch: dict[str, object] = {}
    if expected.title not in (None, issue.title):
        patch["title"] = expected.title
    if expected.state not in (None, issue.state):
        patch["state"] = expected.state
    if expected.body not in (None, issue.body):
        patch |= body_change(issue, expected.body or "")
    present = {user.login for user in issue.assignees}
    if expected.assignees.apply(present) != present:
        patch["assignees"] = sorted(expected.assignees.apply(present))
    if expected.milestone is not None and milestone != issue.milestone:
        patch["milestone"] = milestone.id if milestone else 0
    if expected.due_date == "" and issue.due_date:
        patch["unset_due_date"] = True
    return patch


async def _send_plan(repo: Repo, planned: Plan) -> None:
    route = repo.api / "issues" / planned.issue.number
    lost_answers = []

    async def send(method: str, to: Route, body: object = None) -> None:
        try:
            await repo.gitea.write(method, to, body)
        except Failure as failure:
            if failure.code not in MAY_BE_DONE:
                raise
            lost_answers.append(failure)

    async def patch() -> None:
        if planned.patch:
            await send("PATCH", route, planned.patch)

    async def relabel() -> None:
        # Labels are added and removed by id: a PUT would replace them, and with them someone else's change.
        leaving = [label for label in planned.remove_labels if label.exclusive_group not in planned.replaced_groups]
        removals = [send("DELETE", route / "labels" / label.id) for label in leaving]
        ids = [label.id for label in planned.add_labels]
        await gather_all([*removals, send("POST", route / "labels", {"labels": ids}) if ids else skip()])

    if planned.patch.keys() <= SENT_BESIDE_LABELS:
        await gather(patch(), relabel())
    else:
        await patch()
        await relabel()
    if planned.expected.due_date:  # only this route puts the day in the server's own time zone
        await send("POST", route / "deadline", {"due_date": f"{planned.expected.due_date}T12:00:00Z"})
    if lost_answers:
        raise lost_answers[0]


async def _verify_and_comment(
    repo: Repo, planned: Plan, stored: Issue, error: Failure | None, comment: str, earlier: RecentComments | None
) -> Outcome:
    """Compare the stored issue with the plan. Post the comment only if everything else was stored."""
    before = planned.issue
    line = join_parts(
        f"#{stored.number} {stored.status}",
        describe_triage(stored),
        "(body changed)" if "body" in planned.patch and stored.body != before.body else "",
        f"titled: {one_line(stored.title)}" if stored.title != before.title else "",
        by=" ",
    )
    missed = planned.expected.differences_from(stored) + await check_overwritten_title(
        repo, before, planned.patch.get("title")
    )
    if comment and missed:  # a comment must not announce what did not happen
        missed.append("the comment")
    elif earlier:
        try:
            posted = await post_comment(repo, stored.number, comment, earlier)
            line, missed = f"{line} (comment {posted.id})", differences(comment=(comment, posted.body))
        except Failure as failure:
            error, missed = failure, ["the comment"]
    if not missed:
        return Outcome(line)
    is_changed = planned.expected.differences_from(stored) != planned.expected.differences_from(before)
    problem = error or Failure(Code.PARTIAL, why_dropped(await repo.info()))
    return Outcome(f"{line}\n  Not done: {'; '.join(missed)}. {problem.message}", problem, is_changed)
