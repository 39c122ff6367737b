"""update_issues: works out from its arguments what to change in each issue."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import Once, gather, gather_all, skip
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.gitea.names import pick_users
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.text.edits import Edit, LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, Repo, RepoName, Takes, parse_date, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.schema import MayBeLink
from gitea_mcp_py.toolkit.writes import SetChange, Task, Writer, write_each
from gitea_mcp_py.tools.issues.discussion import plan_comment
from gitea_mcp_py.tools.issues.edit import Clearable, IssueChange, update_issue
from gitea_mcp_py.tools.issues.fields import CreateMissing, LabelsAndMilestone, counted_things

MAX_ISSUES = 100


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
    body, milestones = body if body.strip() else "", milestone or any(own.milestone for own in each)
    _check_arguments(
        numbers, clear, title=title, body=body, edits=edits or append, milestone=milestones, due_date=due_date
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
    resolved = Once()  # a task that is planned again reads only its issue again

    async def read_all() -> list[Issue]:
        return await resolved.once("all", lambda: gather_all(_read_issue(target, number) for number in numbers))

    async def update(number: int, writer: Writer) -> str:
        wanted, named = changes[number]
        _, issue, (wanted, choices), new_comment = await gather(
            target.require_writable(),
            _read_issue(target, number),
            resolved.once(number, partial(_resolve_names, target, wanted, named, read_all)),
            plan_comment(target, number, wanted.comment) if wanted.comment else skip(),
        )
        return await update_issue(writer, target, issue, wanted, choices, new_comment)

    def rest(left: Sequence[int]) -> dict[str, object]:
        waiting = [numbers[position] for position in left]
        own = [entry for entry in call.continuation.arguments.get("each", ()) if entry["number"] in waiting]
        return {"repo": target.full_name, "numbers": waiting, "each": own or None}

    link = target.link("issues", *numbers) if len(numbers) == 1 else target.link("issues")
    return await write_each(
        call,
        [Task(f"#{number}", [target.api / "issues" / number], partial(update, number)) for number in numbers],
        head=f"Updated {{}} in {target} {link}",
        rest=rest,
        refusing=tuple(Code),
        also_locks=counted_things(target) if any(_is_counted(*change) for change in changes.values()) else (),
    )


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


def _is_counted(wanted: IssueChange, names: Names) -> bool:
    return any([wanted.state, wanted.clear, names.add_labels, names.remove_labels, names.milestone])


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


@cached
async def _read_issue(repo: Repo, number: int) -> Issue:
    return await repo.gitea.get(Issue, repo.api / "issues" / number)


async def _resolve_names(
    repo: Repo, texts: IssueChange, names: Names, read_all: Callable[[], Awaitable[list[Issue]]]
) -> tuple[IssueChange, LabelsAndMilestone]:
    """Resolve one issue's change. What is to be removed may be known only from those issues that still have it."""
    removes = names.remove_labels or names.remove_assignees
    choices, joining, issues = await gather(
        LabelsAndMilestone.resolve(
            repo,
            names.add_labels,
            names.milestone,
            create_missing=names.create_missing,
            needs_known=names.remove_labels,
        ),
        pick_users(repo, "assignee", names.add_assignees),
        read_all() if removes else skip(),
    )
    labels_on_them = [label for issue in issues or () for label in issue.labels]
    people_on_them = [user for issue in issues or () for user in issue.assignees]
    removing = frozenset(label.name for label in choices.known.pick(names.remove_labels, also=labels_on_them))
    leaving = frozenset(await pick_users(repo, "assignee", names.remove_assignees, also=people_on_them))
    both = removing.intersection(label.name for label in choices.labels) | leaving.intersection(joining)
    if both:
        raise Failure(Code.INVALID, f"{', '.join(sorted(both))} is both added and removed. Give one of the two.")
    return replace(texts, remove_labels=removing, assignees=SetChange(frozenset(joining), leaving)), choices
