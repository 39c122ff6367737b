"""update_issues: changes one issue or many, each from a fresh read, and verifies every change."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, prefetch, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.drafts import is_draft, keep_draft_prefix
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Event, Issue, Label, Milestone
from gitea_mcp_py.gitea.names import my_login, pick_users
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import join_parts, one_line
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.text.edits import Edit, LongText, append_text, apply_edits
from gitea_mcp_py.toolkit.batches import ITEMS_AT_ONCE, Done, check_batch_size, write_each
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title, parse_date
from gitea_mcp_py.toolkit.schema import MayBeLink
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import (
    MAY_BE_DONE,
    SetChange,
    differences,
    remark_on_removed_secret,
    write_and_read,
)
from gitea_mcp_py.tools.issues.discussion import (
    RecentComments,
    check_overwritten_title,
    latest_events,
    post_comment,
    recent_comments,
)
from gitea_mcp_py.tools.issues.fields import (
    DELETE_FROM_HISTORY,
    CreateMissing,
    Expected,
    LabelsAndMilestone,
    body_change,
    check_new_body,
    why_dropped,
)
from gitea_mcp_py.tools.issues.rendering import describe_triage

SENT_BESIDE_LABELS = {"milestone", "assignees"}
"""Fields that can be sent together with labels. A state makes Gitea recount labels, and a text may conflict."""

Clearable = Literal["body", "labels", "assignees", "milestone", "due_date"]

MAX_ISSUES = 100
MOST_READ_BACK_SINGLY = 2
FRESH_SECONDS = 2
"""For how long the first reading of an issue may stand in for one just before its write."""
RECENT = timedelta(seconds=3)


@dataclass
class AssigneeWatch:
    """Notices if our write undid someone else's change of assignees. Gitea accepts them only as a whole list."""

    repo: Repo
    number: int
    is_needed: bool
    _since: datetime = field(init=False)
    _known: set[int] = field(default_factory=set)

    async def start(self, issue: Issue) -> None:
        """Note which events came before this reading of the issue. Gitea's times have only whole seconds."""
        self._since = issue.updated_at + timedelta(seconds=1)
        if _was_just_changed(self.repo, issue):
            self._since = issue.updated_at - RECENT
            self._known = {event.id for event in await self._events() if event.created_at <= issue.updated_at}

    async def find_undone_changes(self, issue_as_read: Issue, wanted: SetChange) -> SetChange:
        """Return the change that restores what our write undid, judging by the timeline."""
        events = await self._events()
        last = {event.assignee: event for event in events if event.id not in self._known}
        unasked = [event for person, event in last.items() if person not in wanted.names]
        me = await none_if_scope_missing(my_login(self.repo.gitea)) if unasked else None
        us = {me} if me else {event.author for event in events if event.assignee in wanted.names}
        side_effects = [event for event in unasked if event.author in us]
        as_read = {user.login for user in issue_as_read.assignees}
        return SetChange(
            frozenset(event.assignee for event in side_effects if event.removed_assignee) - as_read,
            frozenset(event.assignee for event in side_effects if not event.removed_assignee) & as_read,
        )

    async def _events(self) -> list[Event]:
        if not self.is_needed:
            return []
        events = await latest_events(self.repo, self.number, self._since)
        return [event for event in events if event.type == "assignees"]


@dataclass(frozen=True)
class IssueChange:
    """A requested change with every name resolved. It can be applied to any issue."""

    title: str = ""
    body: str = ""
    edits: Sequence[Edit] = ()
    append: str = ""
    state: str | None = None
    add_labels: Sequence[Label] = ()
    remove_labels: frozenset[str] = frozenset()
    assignees: SetChange = field(default_factory=SetChange)
    milestone: Milestone | None = None
    due_date: str = ""
    clear: Sequence[Clearable] = ()
    comment: str = ""

    @property
    def replaces_whole_values(self) -> bool:
        """Return whether it writes a whole text or list, which would undo a change by someone else since a reading."""
        return any([self.title, self.body, self.edits, self.append, self.clear])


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


@dataclass(frozen=True)
class OwnChange:
    """What one entry of `each` changes, beyond what the arguments change in all."""

    number: int
    title: str = ""
    state: Literal["open", "closed"] | None = None
    add_labels: Sequence[str] = ()
    remove_labels: Sequence[str] = ()
    add_assignees: Sequence[str] = ()
    milestone: str = ""
    comment: LongText = ""


class Names(NamedTuple):
    """The arguments that name labels, users and a milestone."""

    add_labels: Sequence[str]
    remove_labels: Sequence[str]
    add_assignees: Sequence[str]
    remove_assignees: Sequence[str]
    milestone: str
    create_missing: bool


class Resolved(NamedTuple):
    """One issue as it was read, and its change. The labels and milestone in `choices` may not exist yet."""

    issue: Issue
    wanted: IssueChange
    choices: LabelsAndMilestone


@tool(
    title="Update issues",
    toolset="issue",
    effect=Effect.CHANGES,
    replaces=["POST PATCH DELETE R/issues/*/labels|deadline/**", "PATCH R/issues/{index}", "PUT R/issues/*/labels"],
    links=Takes(*NUMBERED_LINKS, number="numbers"),
    is_batch=True,
)
async def update_issues(
    call: Call,
    numbers: Annotated[Sequence[int], MayBeLink] = (),
    repo: RepoName = "",
    each: Annotated[Sequence[OwnChange], Field(description="A different change for each issue")] = (),
    title: str = "",
    body: LongText = "",
    edits: Annotated[Sequence[Edit], Field(description="Change part of the body")] = (),
    append: Annotated[LongText, Field(description="Add to the end of the body")] = "",
    state: Literal["open", "closed"] | None = None,
    add_labels: Sequence[str] = (),
    remove_labels: Sequence[str] = (),
    add_assignees: Sequence[str] = (),
    remove_assignees: Sequence[str] = (),
    milestone: str = "",
    create_missing: CreateMissing = False,
    due_date: Annotated[str, Field(description="YYYY-MM-DD")] = "",
    clear: Annotated[Sequence[Clearable], Field(description="The only way to erase")] = (),
    comment: Annotated[LongText, Field(description="Added to each, e.g. why it is closed")] = "",
) -> str:
    """Change up to 100 issues or pull requests in one call: close, label, assign, edit. Use names; an unknown name or
    number changes nothing."""
    target = await call.repo(repo)
    own_changes = {own.number: own for own in each}
    if len(own_changes) < len(each):
        raise Failure(Code.INVALID, "each names an issue twice. Put its changes in one entry.")
    numbers = sorted({*numbers, *own_changes})
    _check_arguments(
        numbers, clear, title=title, body=body, edits=edits or append, milestone=milestone, due_date=due_date
    )
    texts = IssueChange(
        title=clean_title(title) if title else "",
        body=body,
        edits=edits,
        append=append if append.strip() else "",
        state=state,
        due_date=str(parse_date("due_date", due_date).date()) if due_date else "",
        clear=clear,
        comment=comment if comment.strip() else "",
    )
    names = Names(add_labels, remove_labels, add_assignees, remove_assignees, milestone, create_missing)
    changes = {number: _with_own_change(texts, names, own_changes.get(number, OwnChange(number))) for number in numbers}
    return await _update_all(call, target, await _prepare(call, target, changes))


def _with_own_change(texts: IssueChange, names: Names, own: OwnChange) -> tuple[IssueChange, Names]:
    """Add one issue's entry in `each` to the change for all. Lists are joined, and its own single values win."""
    texts = replace(
        texts,
        title=clean_title(own.title) if own.title else texts.title,
        state=own.state or texts.state,
        comment=own.comment if own.comment.strip() else texts.comment,
    )
    names = names._replace(
        add_labels=[*names.add_labels, *own.add_labels],
        remove_labels=[*names.remove_labels, *own.remove_labels],
        add_assignees=[*names.add_assignees, *own.add_assignees],
        milestone=own.milestone or names.milestone,
    )
    if texts == IssueChange() and not any(names._replace(create_missing=False)):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing: erase with clear.")
    return texts, names


async def _prepare(call: Call, repo: Repo, changes: Mapping[int, tuple[IssueChange, Names]]) -> list[Resolved]:
    """Look up and check everything, and only then create any missing labels, so that a refusal changes nothing."""
    issues = gather_all(repo.gitea.get(Issue, repo.api / "issues" / number) for number in changes)
    _, read, _ = await gather(
        repo.require_writable(), issues, prefetch(*(_look_up(repo, names) for _, names in changes.values()))
    )
    resolved = [await _resolve_names(repo, issue, read, *changes[issue.number]) for issue in read]
    for one in resolved:
        await _check_texts(call, repo, one.wanted, one.issue)
    await call.permissions.require()
    ready = []
    for issue, wanted, planned in resolved:
        choices = await planned.create_missing(call, repo)
        ready.append(Resolved(issue, replace(wanted, add_labels=choices.labels, milestone=choices.milestone), choices))
    return ready


def _check_arguments(numbers: Sequence[int], clear: Sequence[str], **given: object) -> None:
    if not numbers:
        raise Failure(Code.INVALID, "Give numbers, or each.")
    check_batch_size(numbers, MAX_ISSUES, "issues")
    if len(numbers) > 1 and (given["title"] or given["body"]):
        raise Failure(Code.INVALID, "title and body replace one issue's text. Give a single number.")
    if given["edits"] and (given["body"] or "body" in clear):
        raise Failure(Code.INVALID, "edits and append change part of the body; body and clear replace it. Give one.")
    for name in clear:
        if given.get(name):
            raise Failure(Code.INVALID, f"{name} is both set and cleared. Give one of the two.")


async def _check_texts(call: Call, repo: Repo, wanted: IssueChange, issue: Issue) -> None:
    """Check one issue's new texts before any issue is written, so that a refusal leaves nothing half done."""
    body = plan_update(wanted, issue).expected.body  # raises if an edit does not apply
    if body is not None:
        await check_new_body(call, repo, issue, body, is_edit=bool(wanted.edits or wanted.append))
    await call.guard.judge_texts(Place.of(repo, "issues"), [wanted.title, body or "", wanted.comment])


async def _look_up(repo: Repo, names: Names) -> tuple[LabelsAndMilestone, list[str]]:
    """Look up the labels, the milestone and the new assignees that a change names."""
    return await gather(
        LabelsAndMilestone.resolve(
            repo,
            names.add_labels,
            names.milestone,
            create_missing=names.create_missing,
            needs_known=names.remove_labels,
        ),
        pick_users(repo, "assignee", names.add_assignees),
    )


async def _resolve_names(
    repo: Repo, issue: Issue, issues: Sequence[Issue], texts: IssueChange, names: Names
) -> Resolved:
    """Resolve one issue's change. What is to be removed may be known only from the `issues` that still have it."""
    choices, joining = await _look_up(repo, names)
    labels_on_them = [label for other in issues for label in other.labels]
    people_on_them = [user for other in issues for user in other.assignees]
    removing = frozenset(label.name for label in choices.known.pick(names.remove_labels, also=labels_on_them))
    leaving = frozenset(await pick_users(repo, "assignee", names.remove_assignees, also=people_on_them))
    both = removing.intersection(label.name for label in choices.labels) | leaving.intersection(joining)
    if both:
        raise Failure(Code.INVALID, f"{', '.join(sorted(both))} is both added and removed. Give one of the two.")
    assignees = SetChange(frozenset(joining), leaving)
    return Resolved(issue, replace(texts, remove_labels=removing, assignees=assignees), choices)


class IssueBatch:
    """Orders the writes of several issues, and reads them back.

    On PostgreSQL, writes that overlap leave Gitea's counters wrong. A final write on its own recalculates them.
    """

    def __init__(self, repo: Repo, plans: Sequence[Plan]) -> None:
        self.repo = repo
        self.alone = _last_for_each_counter(plans)
        self._counters = {planned.issue.number: planned.counters for planned in plans}
        self.in_order = [*(number for number in self._counters if number not in self.alone), *self.alone]
        self.written = {number: asyncio.Event() for number in self.in_order}
        # Of a larger batch, the later issues start only when the first ones have been read back.
        self.shares_read_back = MOST_READ_BACK_SINGLY < len(plans) <= ITEMS_AT_ONCE
        self._since = repo.gitea.transport.now.replace(microsecond=0) - RECENT

    async def wait_for_turn(self, number: int) -> None:
        """Wait for the earlier writes that share a counter with this one, if it must be their last."""
        for earlier in self.in_order[: self.in_order.index(number)]:
            if number in self.alone and self._counters[earlier] & self._counters[number]:
                await self.written[earlier].wait()

    async def read_back(self, number: int) -> Issue:
        """Read an issue after its write. Those that are written at once share one list of the recent changes."""
        route = self.repo.api / "issues"
        if self.shares_read_back:
            await gather_all(event.wait() for event in self.written.values())
            recent = route.where(state="all", since=self._since, page=1, limit=PAGE_SIZE)
            with suppress(Failure):
                for issue in await self.repo.gitea.get_list(Issue, recent):
                    if issue.number == number:
                        return issue
        return await self.repo.gitea.get(Issue, route / number)


async def _update_all(call: Call, repo: Repo, resolved: Sequence[Resolved]) -> str:
    changes = {one.issue.number: one for one in resolved}
    batch = IssueBatch(repo, [plan_update(one.wanted, one.issue) for one in resolved])

    async def update_one(number: int) -> Done:
        try:
            await batch.wait_for_turn(number)
            async with call.app.lock(repo, "issue", number):
                return await update_issue(call, repo, changes[number], batch)
        finally:
            batch.written[number].set()

    def rest(left: Sequence[int]) -> dict[str, object]:
        each = [own for own in call.progress.arguments.get("each", ()) if own["number"] in left]
        return {"repo": repo.full_name, "numbers": sorted(left), "each": each or None}

    link = repo.link("issues", *changes) if len(changes) == 1 else repo.link("issues")
    # Two batches that each hold some issues while they wait for the others could block each other.
    async with call.app.lock(repo, "counters") if batch.alone or batch.shares_read_back else nullcontext():
        return await write_each(
            call,
            batch.in_order,
            update_one,
            head=f"Updated {{}} in {repo} {link}",
            name="#{}".format,
            rest=rest,
            place=lambda number: repo.api / "issues" / number,
            order=int,
        )


def _last_for_each_counter(plans: Sequence[Plan]) -> list[int]:
    """Choose a few issues that together touch every counter that several of the writes share."""
    uses = Counter(counter for planned in plans for counter in planned.counters)
    shared = {counter for counter, count in uses.items() if count > 1 or len(plans) == 1}
    numbers = []
    while shared:
        last = max(reversed(plans), key=lambda planned: len(planned.counters & shared))
        numbers.append(last.issue.number)
        shared -= last.counters
    return numbers


def plan_update(wanted: IssueChange, issue: Issue) -> Plan:
    """Work out what one issue should hold after the change, and which requests bring that about."""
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


async def update_issue(call: Call, repo: Repo, resolved: Resolved, batch: IssueBatch) -> Done:
    """Change one issue, and verify the result. It is read again first, unless the earlier reading will do."""
    issue, wanted, _ = resolved
    number, route = issue.number, repo.api / "issues" / issue.number
    try:
        is_stale = wanted.replaces_whole_values or call.progress.seconds > FRESH_SECONDS
        read_again, earlier_comments = await gather(
            repo.gitea.get(Issue, route) if is_stale else skip(),
            recent_comments(repo, number) if wanted.comment else skip(),
        )
        issue = read_again or issue
        planned = plan_update(wanted, issue)
        watch = AssigneeWatch(repo, number, is_needed="assignees" in planned.patch)
        await watch.start(issue)
        if planned.expected.body is not None:  # someone may have edited it since the first read
            await check_new_body(call, repo, issue, planned.expected.body, is_edit=bool(wanted.edits or wanted.append))
    except Failure as failure:
        return Done(f"#{number} was left as it is. {failure.message}", failure, changed_anything=False)

    async def read_back() -> Issue:
        batch.written[number].set()
        # A comment is posted after this reading, so it should not wait for the other issues.
        reading = repo.gitea.get(Issue, route) if wanted.comment else batch.read_back(number)
        stored, undone = await gather(reading, watch.find_undone_changes(issue, planned.expected.assignees))
        if not undone.names:
            return stored
        people = undone.apply(user.login for user in stored.assignees)
        await repo.gitea.write("PATCH", route, {"assignees": sorted(people)})
        return await repo.gitea.get(Issue, route)

    try:
        stored, error = await write_and_read(_send_plan(repo, planned), read_back)
    except Failure as failure:
        return Done(f"#{number} could not be read back. {failure.message}", Failure(Code.OUTCOME_UNKNOWN, ""))
    remark_on_removed_secret(call, issue.body, stored.body, DELETE_FROM_HISTORY)
    return await _verify_and_comment(repo, planned, stored, error, wanted.comment, earlier_comments)


def _was_just_changed(repo: Repo, issue: Issue) -> bool:
    return issue.updated_at > repo.gitea.transport.now - RECENT - timedelta(seconds=FRESH_SECONDS)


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
    if expected.milestone is not None and (milestone and milestone.id) != (issue.milestone and issue.milestone.id):
        patch["milestone"] = milestone.id if milestone else 0
    if expected.due_date == "" and issue.due_date:
        patch["unset_due_date"] = True
    return patch


async def _send_plan(repo: Repo, planned: Plan) -> None:
    """Send the planned requests. If a response is lost, send the other requests before raising that error."""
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
) -> Done:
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
        return Done(line)
    changed_anything = planned.expected.differences_from(stored) != planned.expected.differences_from(before)
    problem = error or Failure(Code.PARTIAL, why_dropped(await repo.info()))
    return Done(f"{line}\n  Not done: {'; '.join(missed)}. {problem.message}", problem, changed_anything)
