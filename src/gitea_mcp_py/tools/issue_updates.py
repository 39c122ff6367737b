"""Changing one issue or many."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Comment, Issue, Label, Milestone
from gitea_mcp_py.gitea.names import find_milestone, labels_of, pick_users
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.together import each, together
from gitea_mcp_py.text.dates import parse_date
from gitea_mcp_py.text.edits import Edit, apply_edits
from gitea_mcp_py.text.words import joined, one_line
from gitea_mcp_py.views.issues import NEEDS_WRITE_ACCESS, Expected, body_change, checked_title, triage
from gitea_mcp_py.views.outcome import differences
from gitea_mcp_py.views.parameters import RepoName

MOST_ISSUES = 100
Clearable = Literal["body", "labels", "assignees", "milestone", "due_date"]


@dataclass
class Plan:
    """The requests that bring one issue to the expected state. Whatever is already so is not sent."""

    issue: Issue
    comment: str
    expected: Expected = field(default_factory=Expected)
    patch: dict[str, object] = field(default_factory=dict)
    add: list[Label] = field(default_factory=list)
    remove: list[Label] = field(default_factory=list)

    def set_text(self, title: str, body: str | None, state: str | None) -> None:
        self.expected.title, self.expected.body, self.expected.state = title or None, body, state
        if title and title != self.issue.title:
            self.patch["title"] = title
        if state and state != self.issue.state:
            self.patch["state"] = state
        if body is not None and body != self.issue.body:
            self.patch |= body_change(self.issue, body)

    def set_labels(self, add: Sequence[Label], remove: set[str]) -> None:
        present = {label.name for label in self.issue.labels}
        self.add = [label for label in add if label.name not in present]
        self.remove = [label for label in self.issue.labels if label.name in remove]
        groups = {label.exclusive_group for label in self.add} - {""}
        swapped_out = {label.name for label in self.issue.labels if label.exclusive_group in groups}
        self.expected.labels = (present - remove - swapped_out) | {label.name for label in add}

    def set_assignees(self, add: Sequence[str], remove: set[str]) -> None:
        present = {user.login for user in self.issue.assignees}
        self.expected.assignees = (present - remove).union(add)
        if self.expected.assignees != present:
            self.patch["assignees"] = sorted(self.expected.assignees)

    def set_milestone(self, milestone: Milestone | None) -> None:
        self.expected.milestone = milestone.title if milestone else ""
        if milestone != self.issue.milestone:
            self.patch["milestone"] = milestone.id if milestone else 0

    def set_due_date(self, day: str) -> None:
        self.expected.due_date = day
        if not day and self.issue.due_date:
            self.patch["unset_due_date"] = True


@dataclass
class Outcome:
    line: str
    problem: Failure | None = None
    changed: bool = True


async def update_issues(
    call: Call,
    numbers: Sequence[int],
    repo: RepoName = "",
    title: str = "",
    body: str = "",
    edits: Annotated[Sequence[Edit], Field(description="Change part of the body")] = (),
    state: Literal["open", "closed"] | None = None,
    add_labels: Sequence[str] = (),
    remove_labels: Sequence[str] = (),
    add_assignees: Sequence[str] = (),
    remove_assignees: Sequence[str] = (),
    milestone: str = "",
    due_date: Annotated[str, Field(description="YYYY-MM-DD")] = "",
    clear: Annotated[Sequence[Clearable], Field(description="The only way to erase")] = (),
    comment: Annotated[str, Field(description="Added to each, e.g. why it is closed")] = "",
) -> str:
    """Change up to 100 issues or pull requests in one call: close, label, assign, edit. Use names; an unknown name or
    number changes nothing."""
    target = await call.repo(repo)
    numbers = sorted(set(numbers))
    _check_arguments(numbers, clear, title=title, body=body, edits=edits, milestone=milestone, due_date=due_date)
    title = title and checked_title(title)
    due = due_date and str(parse_date("due_date", due_date).date())
    relabels = add_labels or remove_labels or "labels" in clear
    reassigns = add_assignees or remove_assignees or "assignees" in clear
    if not (title or body or edits or state or relabels or reassigns or milestone or due or clear or comment.strip()):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing: erase with clear.")

    async with AsyncExitStack() as locks:
        for number in numbers:
            await locks.enter_async_context(call.app.lock(target, "issue", number))
        _, issues, known_labels, joining, goal = await together(
            target.writable(),
            each(call.gitea.get(Issue, target.api / "issues" / number) for number in numbers),
            labels_of(target, wanted=add_labels or remove_labels),
            pick_users(target, "assignee", add_assignees),
            find_milestone(target, milestone),
        )
        labels_on_them = [label for issue in issues for label in issue.labels]
        people_on_them = [user for issue in issues for user in issue.assignees]
        adding = known_labels.pick_compatible(add_labels)
        removing = {label.name for label in known_labels.pick(remove_labels, also=labels_on_them)}
        leaving = set(await pick_users(target, "assignee", remove_assignees, also=people_on_them))
        if both := removing & {label.name for label in adding} or leaving & set(joining):
            raise Failure(Code.INVALID, f"{', '.join(sorted(both))} is both added and removed. Give one of the two.")
        if "labels" in clear:
            removing = {label.name for label in labels_on_them} - {label.name for label in adding}
        if "assignees" in clear:
            leaving = {user.login for user in people_on_them}

        plans = [Plan(issue, comment if comment.strip() else "") for issue in issues]
        for plan in plans:
            plan.set_text(title, "" if "body" in clear else _new_body(plan.issue, body, edits), state)
            if relabels:
                plan.set_labels(adding, removing)
            if reassigns:
                plan.set_assignees(joining, leaving)
            if goal or "milestone" in clear:
                plan.set_milestone(goal)
            if due or "due_date" in clear:
                plan.set_due_date(due)
        return _report(target, numbers, await each(_carry_out(target, plan) for plan in plans))


def _check_arguments(numbers: Sequence[int], clear: Sequence[str], **given: object) -> None:
    if len(numbers) > MOST_ISSUES:
        raise Failure(Code.TOO_LARGE, f"One call changes up to {MOST_ISSUES} issues. Split the numbers.")
    if len(numbers) > 1 and (given["title"] or given["body"]):
        raise Failure(Code.INVALID, "title and body replace one issue's text. Give a single number.")
    if given["edits"] and (given["body"] or "body" in clear):
        raise Failure(Code.INVALID, "edits changes part of the body; body and clear replace it. Give one.")
    for name in clear:
        if given.get(name):
            raise Failure(Code.INVALID, f"{name} is both set and cleared. Give one of the two.")


def _new_body(issue: Issue, body: str, edits: Sequence[Edit]) -> str | None:
    return apply_edits(issue.body.encode(), edits, f"#{issue.number}").decode() if edits else body or None


async def _carry_out(repo: Repo, plan: Plan) -> Outcome:
    gitea, before = repo.gitea, plan.issue
    route = repo.api / "issues" / before.number
    stored, problem = None, None
    try:
        # Labels go singly and by id: a PUT would replace them, and with them someone else's change.
        for label in plan.remove:
            await gitea.send("DELETE", route / "labels" / label.id)
        if plan.add:
            await gitea.send("POST", route / "labels", {"labels": [label.id for label in plan.add]})
        if plan.expected.due_date:  # only this route puts the day in the server's own time zone
            await gitea.send("POST", route / "deadline", {"due_date": f"{plan.expected.due_date}T12:00:00Z"})
        if plan.patch:
            stored = await gitea.write(Issue, "PATCH", route, plan.patch)
    except Failure as failure:
        problem = failure
    try:
        stored = stored or await gitea.get(Issue, route)
    except Failure as failure:
        unknown = Failure(Code.OUTCOME_UNKNOWN, (problem or failure).message)
        return Outcome(f"#{before.number} could not be read back. {unknown.message}", unknown)

    line = joined(
        f"#{stored.number} {stored.status}",
        triage(stored),
        stored.body != before.body and "(body changed)",
        stored.title != before.title and f"titled: {one_line(stored.title)}",
        by=" ",
    )
    missed = plan.expected.missed_by(stored)
    if plan.comment and not missed:  # a comment must not announce what did not happen
        try:
            posted = await gitea.write(Comment, "POST", route / "comments", {"body": plan.comment})
            line, missed = f"{line} (comment {posted.id})", differences(comment=(plan.comment, posted.body))
        except Failure as failure:
            problem, missed = failure, ["the comment"]
    elif plan.comment:
        missed.append("the comment")
    if not missed:
        return Outcome(line)
    problem = problem or Failure(Code.PARTIAL, NEEDS_WRITE_ACCESS)
    changed = stored.model_copy(update={"updated_at": before.updated_at}) != before
    return Outcome(f"{line}\n  Not done: {'; '.join(missed)}. {problem.message}", problem, changed)


def _report(repo: Repo, numbers: Sequence[int], outcomes: Sequence[Outcome]) -> str:
    problems = [outcome.problem for outcome in outcomes if outcome.problem]
    link = repo.link("issues", *numbers) if len(numbers) == 1 else repo.link("issues")
    head = f"Updated {len(outcomes) - len(problems)} of {len(outcomes)} in {repo} {link}"
    # Failures come first, so that the output budget cannot cut them off.
    text = joined(head, *(outcome.line for outcome in sorted(outcomes, key=lambda o: not o.problem)), by="\n")
    if not problems:
        return text
    if any(problem.code is Code.OUTCOME_UNKNOWN for problem in problems):
        raise Failure(Code.OUTCOME_UNKNOWN, text)
    raise Failure(Code.PARTIAL if any(outcome.changed for outcome in outcomes) else problems[0].code, text)
