"""update_issues: changes one issue or many, each from a fresh read, and verifies every change."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import Edit, LongText
from gitea_mcp_py.gitea.http.together import gather, gather_all
from gitea_mcp_py.gitea.links import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.gitea.names import pick_users
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.dates import parse_date
from gitea_mcp_py.toolkit.outcome import ExplainedFailure
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title
from gitea_mcp_py.toolkit.schema import MayBeLink
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.tools.issues.missing import CreateMissing, LabelsAndMilestone
from gitea_mcp_py.tools.issues.plans import Clearable, IssueChange, Outcome, Plan, plan_update, update_issue

MAX_ISSUES = 100
ISSUES_AT_ONCE = 10


class Names(NamedTuple):
    """The arguments that name labels, users and a milestone."""

    add_labels: Sequence[str]
    remove_labels: Sequence[str]
    add_assignees: Sequence[str]
    remove_assignees: Sequence[str]
    milestone: str
    create_missing: bool


@tool(
    title="Update issues",
    toolset="issue",
    effect=Effect.CHANGES,
    replaces=["POST PATCH DELETE R/issues/*/labels|deadline/**", "PATCH R/issues/{index}", "PUT R/issues/*/labels"],
    links=Takes(*NUMBERED_LINKS, number="numbers"),
)
async def update_issues(
    call: Call,
    numbers: Annotated[Sequence[int], MayBeLink],
    repo: RepoName = "",
    title: str = "",
    body: LongText = "",
    edits: Annotated[Sequence[Edit], Field(description="Change part of the body")] = (),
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
    numbers = sorted(set(numbers))
    _check_arguments(numbers, clear, title=title, body=body, edits=edits, milestone=milestone, due_date=due_date)
    texts = IssueChange(
        title=clean_title(title) if title else "",
        body=body,
        edits=edits,
        state=state,
        due_date=str(parse_date("due_date", due_date).date()) if due_date else "",
        clear=clear,
        comment=comment if comment.strip() else "",
    )
    names = Names(add_labels, remove_labels, add_assignees, remove_assignees, milestone, create_missing)
    if texts == IssueChange() and not any(names._replace(create_missing=False)):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing: erase with clear.")

    wanted, choices, issues = await _resolve_names(target, numbers, texts, names)
    for issue in issues:
        call.guard.exempt_existing(issue.body)
    # These texts are sent after other writes, so a refusal must come now, before anything is written.
    await call.guard.check_texts(target.full_name, [comment, *([title, body] if create_missing else [])])
    for issue in issues:
        plan_update(wanted, issue)  # raises, before any write, if an edit does not apply
    choices = await choices.create_missing(call, target)
    wanted = replace(wanted, add_labels=choices.labels, milestone=choices.milestone)
    plans = [plan_update(wanted, issue) for issue in issues]
    return _summarise(target, numbers, await _update_all(call, target, wanted, plans))


def _check_arguments(numbers: Sequence[int], clear: Sequence[str], **given: object) -> None:
    if len(numbers) > MAX_ISSUES:
        raise Failure(Code.TOO_LARGE, f"One call changes up to {MAX_ISSUES} issues. Split the numbers.")
    if len(numbers) > 1 and (given["title"] or given["body"]):
        raise Failure(Code.INVALID, "title and body replace one issue's text. Give a single number.")
    if given["edits"] and (given["body"] or "body" in clear):
        raise Failure(Code.INVALID, "edits changes part of the body; body and clear replace it. Give one.")
    for name in clear:
        if given.get(name):
            raise Failure(Code.INVALID, f"{name} is both set and cleared. Give one of the two.")


async def _resolve_names(
    repo: Repo, numbers: Sequence[int], texts: IssueChange, names: Names
) -> tuple[IssueChange, LabelsAndMilestone, list[Issue]]:
    _, issues, choices, joining = await gather(
        repo.require_writable(),
        gather_all(repo.gitea.get(Issue, repo.api / "issues" / number) for number in numbers),
        LabelsAndMilestone.resolve(
            repo,
            names.add_labels,
            names.milestone,
            create_missing=names.create_missing,
            needs_known=names.remove_labels,
        ),
        pick_users(repo, "assignee", names.add_assignees),
    )
    labels_on_them = [label for issue in issues for label in issue.labels]
    people_on_them = [user for issue in issues for user in issue.assignees]
    removing = frozenset(label.name for label in choices.known.pick(names.remove_labels, also=labels_on_them))
    leaving = frozenset(await pick_users(repo, "assignee", names.remove_assignees, also=people_on_them))
    both = removing.intersection(label.name for label in choices.labels) | leaving.intersection(joining)
    if both:
        raise Failure(Code.INVALID, f"{', '.join(sorted(both))} is both added and removed. Give one of the two.")
    assignees = SetChange(frozenset(joining), leaving)
    return replace(texts, remove_labels=removing, assignees=assignees), choices, issues


async def _update_all(call: Call, repo: Repo, wanted: IssueChange, plans: Sequence[Plan]) -> list[Outcome]:
    """Update the issues concurrently, but write the last one for each counter alone.

    On PostgreSQL, writes that overlap leave Gitea's counters wrong. A final write on its own recalculates them.
    """
    slots = asyncio.Semaphore(ISSUES_AT_ONCE)
    written = {planned.issue.number: asyncio.Event() for planned in plans}

    async def update_one(number: int, after: Sequence[int] = ()) -> Outcome:
        await gather_all(written[earlier].wait() for earlier in after)
        try:
            async with slots, call.app.lock(repo, "issue", number):
                if call.seconds_left:
                    return await update_issue(repo, number, wanted, on_written=written[number].set)
        finally:
            written[number].set()
        late = Failure(Code.TIMEOUT, "The call's time ran out. Call again for it.")
        return Outcome(f"#{number} was left as it is. {late.message}", late, is_changed=False)

    alone = _last_for_each_counter(plans)
    at_once = [number for number in written if number not in alone]
    waits_for = {number: [*at_once, *alone[:place]] for place, number in enumerate(alone)}
    async with call.app.lock(repo, "counters") if alone else nullcontext():
        return await gather_all(update_one(number, waits_for.get(number, ())) for number in written)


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


def _summarise(repo: Repo, numbers: Sequence[int], outcomes: Sequence[Outcome]) -> str:
    problems = [outcome.problem for outcome in outcomes if outcome.problem]
    link = repo.link("issues", *numbers) if len(numbers) == 1 else repo.link("issues")
    head = f"Updated {len(outcomes) - len(problems)} of {len(outcomes)} in {repo} {link}"
    # Failures come first, so that the output budget cannot cut them off.
    text = join_parts(head, *(outcome.line for outcome in sorted(outcomes, key=lambda o: not o.problem)), by="\n")
    if not problems:
        return text
    if any(problem.code is Code.OUTCOME_UNKNOWN for problem in problems):
        raise ExplainedFailure(Code.OUTCOME_UNKNOWN, text)
    raise ExplainedFailure(Code.PARTIAL if any(outcome.is_changed for outcome in outcomes) else problems[0].code, text)
