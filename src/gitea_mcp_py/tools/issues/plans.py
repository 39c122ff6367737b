"""Bringing one issue to a wanted state: plan from a fresh read, apply, verify."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import Edit, apply_edits
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import each, nothing, together
from gitea_mcp_py.gitea.models import Issue, Label, Milestone
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import joined, one_line
from gitea_mcp_py.toolkit.outcome import MAY_BE_DONE, change, differences
from gitea_mcp_py.toolkit.parameters import checked_title
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.tools.issues.assignees import AssigneeWatch
from gitea_mcp_py.tools.issues.discussion import RecentComments, overwritten_title, post_comment, recent_comments
from gitea_mcp_py.tools.issues.drafts import is_draft, retitled
from gitea_mcp_py.tools.issues.expected import Expected, body_change, why_dropped
from gitea_mcp_py.tools.issues.rendering import triage

SENT_BESIDE_LABELS = {"milestone", "assignees"}
"""Any other field goes first: a state recounts the labels, and a text may be refused as a conflict."""

Clearable = Literal["body", "labels", "assignees", "milestone", "due_date"]


@dataclass(frozen=True)
class Wanted:
    """A change with every name resolved. It applies to any issue."""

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
    """The requests for one issue. Whatever is already so is not sent."""

    issue: Issue
    expected: Expected
    patch: Mapping[str, object]
    add_labels: Sequence[Label]
    remove_labels: Sequence[Label]

    @property
    def replaced_groups(self) -> set[str]:
        """Gitea itself takes their other labels off."""
        return {label.exclusive_group for label in self.add_labels} - {""}

    @property
    def counters(self) -> set[str]:
        """What Gitea recounts when it takes these requests."""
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


def plan(wanted: Wanted, issue: Issue) -> Plan:
    labels = {label.name for label in issue.labels}
    adding = frozenset(label.name for label in wanted.add_labels)
    removing = frozenset(labels - adding) if "labels" in wanted.clear else wanted.remove_labels
    assignees = wanted.assignees
    if "assignees" in wanted.clear:
        assignees = SetChange(assignees.add, frozenset(user.login for user in issue.assignees) - assignees.add)
    expected = Expected(
        title=checked_title(retitled(issue, wanted.title)) if wanted.title else None,
        draft=True if wanted.title and is_draft(issue) else None,
        body=_body(wanted, issue),
        state=wanted.state,
        labels=SetChange(adding, removing),
        assignees=assignees,
        milestone=_set_or_cleared(wanted.milestone.title if wanted.milestone else "", "milestone" in wanted.clear),
        due_date=_set_or_cleared(wanted.due_date, "due_date" in wanted.clear),
    )
    return Plan(
        issue,
        expected,
        _patch(issue, expected, wanted.milestone),
        [label for label in wanted.add_labels if label.name not in labels],
        [label for label in issue.labels if label.name in removing],
    )


async def update(repo: Repo, number: int, wanted: Wanted, on_written: Callable[[], None]) -> Outcome:
    """The issue is read just before its own write, so that what others did until then stays.

    `on_written` is called before it is read back.
    """
    route = repo.api / "issues" / number
    watch = AssigneeWatch(repo, number, is_needed=bool(wanted.assignees.names) or "assignees" in wanted.clear)
    try:
        issue, earlier_comments, _ = await together(
            repo.gitea.get(Issue, route), recent_comments(repo, number) if wanted.comment else nothing(), watch.start()
        )
        planned = plan(wanted, issue)
    except Failure as failure:
        return Outcome(f"#{number} was left as it is. {failure.message}", failure, is_changed=False)

    async def read_back() -> Issue:
        on_written()
        stored, undone = await together(repo.gitea.get(Issue, route), watch.undone(issue, planned.expected.assignees))
        if not undone.names:
            return stored
        people = undone.applied_to(user.login for user in stored.assignees)
        await repo.gitea.write("PATCH", route, {"assignees": sorted(people)})
        return await repo.gitea.get(Issue, route)

    try:
        stored, error = await change(_apply(repo, planned), read_back)
    except Failure as failure:
        return Outcome(f"#{number} could not be read back. {failure.message}", Failure(Code.OUTCOME_UNKNOWN, ""))
    return await _verify(repo, planned, stored, error, wanted.comment, earlier_comments)


def _body(wanted: Wanted, issue: Issue) -> str | None:
    if wanted.edits:
        return apply_edits(issue.body.encode(), wanted.edits, f"#{issue.number}").decode()
    return _set_or_cleared(wanted.body, "body" in wanted.clear)


def _set_or_cleared(value: str, is_cleared: bool) -> str | None:
    return "" if is_cleared else value or None


def _patch(issue: Issue, expected: Expected, milestone: Milestone | None) -> dict[str, object]:
    patch: dict[str, object] = {}
    if expected.title not in (None, issue.title):
        patch["title"] = expected.title
    if expected.state not in (None, issue.state):
        patch["state"] = expected.state
    if expected.body not in (None, issue.body):
        patch |= body_change(issue, expected.body or "")
    present = {user.login for user in issue.assignees}
    if expected.assignees.applied_to(present) != present:
        patch["assignees"] = sorted(expected.assignees.applied_to(present))
    if expected.milestone is not None and milestone != issue.milestone:
        patch["milestone"] = milestone.id if milestone else 0
    if expected.due_date == "" and issue.due_date:
        patch["unset_due_date"] = True
    return patch


async def _apply(repo: Repo, planned: Plan) -> None:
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
        # Labels go singly and by id: a PUT would replace them, and with them someone else's change.
        leaving = [label for label in planned.remove_labels if label.exclusive_group not in planned.replaced_groups]
        removals = [send("DELETE", route / "labels" / label.id) for label in leaving]
        ids = [label.id for label in planned.add_labels]
        await each([*removals, send("POST", route / "labels", {"labels": ids}) if ids else nothing()])

    if planned.patch.keys() <= SENT_BESIDE_LABELS:
        await together(patch(), relabel())
    else:
        await patch()
        await relabel()
    if planned.expected.due_date:  # only this route puts the day in the server's own time zone
        await send("POST", route / "deadline", {"due_date": f"{planned.expected.due_date}T12:00:00Z"})
    if lost_answers:
        raise lost_answers[0]


async def _verify(
    repo: Repo, planned: Plan, stored: Issue, error: Failure | None, comment: str, earlier: RecentComments | None
) -> Outcome:
    before = planned.issue
    line = joined(
        f"#{stored.number} {stored.status}",
        triage(stored),
        "body" in planned.patch and stored.body != before.body and "(body changed)",
        stored.title != before.title and f"titled: {one_line(stored.title)}",
        by=" ",
    )
    missed = planned.expected.missed_by(stored) + await overwritten_title(repo, before, planned.patch.get("title"))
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
    is_changed = planned.expected.missed_by(stored) != planned.expected.missed_by(before)
    problem = error or Failure(Code.PARTIAL, why_dropped(await repo.info()))
    return Outcome(f"{line}\n  Not done: {'; '.join(missed)}. {problem.message}", problem, is_changed)
