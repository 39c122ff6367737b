"""Changes one issue or pull request, and keeps what others change at the same time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.drafts import is_draft, keep_draft_prefix
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.models import Comment, Event, Issue, Label, Milestone
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.timelines import latest_events
from gitea_mcp_py.output.words import join_parts, one_line
from gitea_mcp_py.text.edits import Edit, append_text, apply_edits
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import Change, Sent, SetChange, Waiver, Writer
from gitea_mcp_py.tools.issues.discussion import check_overwritten_title
from gitea_mcp_py.tools.issues.fields import Expected, LabelsAndMilestone, issue_fields, text_patch, why_dropped
from gitea_mcp_py.tools.issues.rendering import describe_triage

Clearable = Literal["body", "labels", "assignees", "milestone", "due_date", "column"]

SENT_BESIDE_LABELS = {"milestone", "assignees"}
"""Fields that can be sent together with labels. A state makes Gitea recount labels, and a text may conflict."""
RECENT = timedelta(seconds=3)


@dataclass(frozen=True)
class IssueChange:
    """What is asked of one issue, apart from its new labels and milestone."""

    title: str = ""
    body: str = ""
    edits: Sequence[Edit] = ()
    append: str = ""
    state: str | None = None
    remove_labels: frozenset[str] = frozenset()
    assignees: SetChange = field(default_factory=SetChange)
    due_date: str = ""
    column: str = ""
    clear: Sequence[Clearable] = ()
    comment: str = ""


@dataclass
class AssigneeWatch:
    """Notices if our write undid someone else's change of assignees. Gitea accepts them only as a whole list."""

    repo: Repo
    number: int
    is_needed: bool
    _since: datetime = field(init=False)
    _known: set[int] = field(default_factory=set)
    undone: SetChange = field(default_factory=SetChange)
    """The change that restores what our write undid."""

    async def start(self, issue: Issue) -> None:
        """Note which events came before this reading of the issue. Gitea's times have only whole seconds."""
        self._since = issue.updated_at + timedelta(seconds=1)
        if issue.updated_at > self.repo.gitea.transport.now - 2 * RECENT:
            self._since = issue.updated_at - RECENT
            self._known = {event.id for event in await self._events() if event.created_at <= issue.updated_at}

    async def find_undone_changes(self, issue_as_read: Issue, wanted: SetChange) -> None:
        """Find out from the timeline what our write has undone."""
        events = await self._events()
        last = {event.assignee: event for event in events if event.id not in self._known}
        unasked = [event for person, event in last.items() if person not in wanted.names]
        me = await none_if_scope_missing(my_login(self.repo.gitea)) if unasked else None
        us = {me} if me else {event.author for event in events if event.assignee in wanted.names}
        side_effects = [event for event in unasked if event.author in us]
        as_read = {user.login for user in issue_as_read.assignees}
        self.undone = SetChange(
            frozenset(event.assignee for event in side_effects if event.removed_assignee) - as_read,
            frozenset(event.assignee for event in side_effects if not event.removed_assignee) & as_read,
        )

    async def _events(self) -> list[Event]:
        if not self.is_needed:
            return []
        events = await latest_events(self.repo, self.number, self._since)
        return [event for event in events if event.type == "assignees"]


async def update_issue(
    writer: Writer,
    repo: Repo,
    issue: Issue,
    wanted: IssueChange,
    choices: LabelsAndMilestone,
    comment: Change[Comment] | None,
    card_move: Change[str] | None = None,
) -> str:
    """Change an issue, and return its line of the result. The comment is posted only if all else was stored."""
    patch = _build_patch(issue, _expected_of(issue, wanted, choices), choices.milestone)
    watch = AssigneeWatch(repo, issue.number, is_needed="assignees" in patch)
    await watch.start(issue)
    await writer.check(card_move, comment)
    stored = await choices.make_with(writer, repo, partial(_plan_edit, repo, issue, wanted, watch))
    if watch.undone.names:
        stored = await writer.make(_plan_assignees(repo, stored, watch.undone))
    writer.not_done += await check_overwritten_title(repo, issue, patch.get("title"))
    writer.advice = why_dropped(await repo.info())
    writer.summary = join_parts(
        f"#{stored.number} {stored.status}",
        describe_triage(stored),
        "(body changed)" if "body" in patch and stored.body != issue.body else "",
        f"titled: {one_line(stored.title)}" if stored.title != issue.title else "",
        by=" ",
    )
    if card_move:
        writer.summary += f" {await writer.make(card_move)}"
    if not comment or writer.not_done:  # a comment must not announce what did not happen
        return writer.summary
    return f"{writer.summary} (comment {(await writer.make(comment)).id})"


def _expected_of(issue: Issue, wanted: IssueChange, choices: LabelsAndMilestone) -> Expected:
    """Work out what an issue should hold after the change."""
    adding = frozenset(label.name for label in choices.labels)
    removing, assignees = wanted.remove_labels, wanted.assignees
    if "labels" in wanted.clear:
        removing = frozenset(label.name for label in issue.labels) - adding
    if "assignees" in wanted.clear:
        assignees = SetChange(assignees.add, frozenset(user.login for user in issue.assignees) - assignees.add)
    return Expected(
        title=clean_title(keep_draft_prefix(issue, wanted.title)) if wanted.title else None,
        draft=True if wanted.title and is_draft(issue) else None,
        body=_new_body(wanted, issue),
        state=wanted.state,
        labels=SetChange(adding, removing),
        assignees=assignees,
        milestone=_new_value(choices.milestone.title if choices.milestone else "", "milestone" in wanted.clear),
        due_date=_new_value(wanted.due_date, "due_date" in wanted.clear),
    )


def _plan_edit(
    repo: Repo, issue: Issue, wanted: IssueChange, watch: AssigneeWatch, choices: LabelsAndMilestone
) -> Change[Issue]:
    """Plan the requests that bring the expected state about. Fields that have their value already are left out."""
    expected = _expected_of(issue, wanted, choices)
    route, patch = repo.api / "issues" / issue.number, _build_patch(issue, expected, choices.milestone)
    present = {label.name for label in issue.labels}
    adding = [label for label in choices.labels if label.name not in present]
    swapped = [
        label for label in issue.labels if label.exclusive_group in {one.exclusive_group or None for one in adding}
    ]
    removing = [label for label in issue.labels if label.name in expected.labels.remove and label not in swapped]

    # Labels are added and removed by id: a PUT would replace them, and with them someone else's change.
    others = [Request("DELETE", route / "labels" / label.id) for label in removing]
    if adding:
        others.append(Request("POST", route / "labels", {"labels": [label.id for label in adding]}))
    deadline = []
    if expected.due_date:  # only this route puts the day in the server's own time zone
        deadline.append(Request("POST", route / "deadline", {"due_date": f"{expected.due_date}T12:00:00Z"}))
    patching = [Request("PATCH", route, patch)] if patch else []
    steps = [patching + others, deadline] if patch.keys() <= SENT_BESIDE_LABELS else [patching, others, deadline]

    async def read(_: Sent) -> Issue:
        stored, _undone = await gather(
            repo.gitea.get(Issue, route), watch.find_undone_changes(issue, expected.assignees)
        )
        return stored

    return Change(
        what="the edit",
        before=issue,
        requests=steps,
        read=read,
        expected=expected._asdict(),
        fields=issue_fields,
        is_edit=bool(wanted.edits or wanted.append),
        counters=_counters(issue, patch, [*adding, *swapped, *removing]),
        waives=[Waiver.OWN_CHECKS],  # it deletes only the links to labels that were named
    )


def _plan_assignees(repo: Repo, issue: Issue, wanted: SetChange) -> Change[Issue]:
    route, expected = repo.api / "issues" / issue.number, Expected(assignees=wanted)
    return Change(
        what="restoring the assignees that someone set meanwhile",
        before=issue,
        requests=[Request("PATCH", route, _build_patch(issue, expected, None))],
        read=lambda _: repo.gitea.get(Issue, route),
        expected=expected._asdict(),
        fields=issue_fields,
    )


def _counters(issue: Issue, patch: Mapping[str, object], changed_labels: Sequence[Label]) -> frozenset[str]:
    """Return the counts that Gitea recalculates for an edit."""
    counters = {f"label {label.name}" for label in changed_labels}
    if "state" in patch:
        counters |= {"pulls" if issue.pull_request else "issues", *(f"label {label.name}" for label in issue.labels)}
    if "milestone" in patch:
        counters.add(f"milestone {patch['milestone']}")
    if issue.milestone and {"state", "milestone"} & patch.keys():
        counters.add(f"milestone {issue.milestone.id}")
    return frozenset(counters)


def _new_body(wanted: IssueChange, issue: Issue) -> str | None:
    if wanted.edits or wanted.append:
        edited = apply_edits(issue.body.encode(), wanted.edits, f"#{issue.number}")
        return append_text(edited, wanted.append).decode()
    return _new_value(wanted.body, "body" in wanted.clear)


def _new_value(value: str, is_cleared: bool) -> str | None:
    """Return "" to clear a field, its new value, or None to leave it alone."""
    return "" if is_cleared else value or None


def _build_patch(issue: Issue, expected: Expected, milestone: Milestone | None) -> dict[str, object]:
    """Return the fields of the PATCH request: those whose expected value differs from the current one."""
    patch = text_patch(issue, expected)
    present = {user.login for user in issue.assignees}
    if expected.assignees.apply(present) != present:
        patch["assignees"] = sorted(expected.assignees.apply(present))
    if expected.milestone is not None and (milestone and milestone.id) != (issue.milestone and issue.milestone.id):
        patch["milestone"] = milestone.id if milestone else 0
    if expected.due_date == "" and issue.due_date:
        patch["unset_due_date"] = True
    return patch
