"""update_issues: works out from its arguments what to change in each issue."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import Once, gather, gather_all, skip
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.gitea.names import pick_users
from gitea_mcp_py.gitea.policy.operations import CARD_PATHS
from gitea_mcp_py.text.edits import Edit, LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, Repo, RepoName, Takes, parse_date, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.schema import MayBeLink
from gitea_mcp_py.toolkit.waiting import NotYet
from gitea_mcp_py.toolkit.writes import SetChange, Task, Writer, write_each
from gitea_mcp_py.tools.issues.boards import plan_card_move
from gitea_mcp_py.tools.issues.discussion import open_blockers, plan_comment, read_issue
from gitea_mcp_py.tools.issues.edit import Clearable, IssueChange, update_issue
from gitea_mcp_py.tools.issues.fields import CreateMissing, LabelsAndMilestone, counted_things
from gitea_mcp_py.tools.issues.rendering import issue_reference, parse_issue_reference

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
    due_date: str = ""
    comment: LongText = ""


@dataclass(frozen=True, eq=False)
class Target:
    repo: Repo
    number: int
    own: OwnChange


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
    replaces=[
        "POST PATCH DELETE R/issues/*/labels|deadline/**",
        "PATCH R/issues/{index}",
        "PUT R/issues/*/labels",
        *(f"POST DELETE {path}" for path in CARD_PATHS),
    ],
    links=Takes(*NUMBERED_LINKS, number="numbers"),
    is_batch=True,
)
async def update_issues(
    call: Call,
    numbers: Annotated[Sequence[int], MayBeLink] = (),
    repo: RepoName = "",
    issues: Annotated[Sequence[str], Field(description="Across repositories: owner/name#12")] = (),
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
    board: str = "",
    column: Annotated[str, Field(description="Moves them there on the board")] = "",
    clear: Annotated[Sequence[Clearable], Field(description="The only way to erase")] = (),
    comment: Annotated[LongText, Field(description="Added to each, e.g. why it is closed")] = "",
) -> str:
    """Change up to 100 issues or pull requests in one call: close, label, assign, edit. Use names; an unknown name or
    number changes nothing."""
    own_changes = {own.number: own for own in each}
    if len(own_changes) < len(each):
        raise Failure(Code.INVALID, "each names an issue twice. Put its changes in one entry.")
    targets = await _find_targets(call, repo, numbers, issues, own_changes)
    if board and not (column or "column" in clear):
        raise Failure(Code.INVALID, "Give column with board.")
    body, milestones = body if body.strip() else "", milestone or any(own.milestone for own in each)
    _check_arguments(
        targets,
        clear,
        title=title,
        body=body,
        edits=edits or append,
        milestone=milestones,
        column=column,
        due_date=due_date or any(own.due_date for own in each),
    )
    texts = IssueChange(
        title=clean_title(title) if title else "",
        body=body,
        edits=edits,
        append=append if append.strip() else "",
        state=state,
        due_date=_due_day(due_date),
        column=column.strip(),
        clear=clear,
        comment=comment if comment.strip() else "",
    )
    names = Names(add_labels, remove_labels, add_assignees, remove_assignees, milestone, create_missing)
    changes = {target: _with_own_change(texts, names, target.own) for target in targets}
    repositories = list({target.repo.full_name.lower(): target.repo for target in targets}.values())
    resolved = Once()  # a task that is planned again reads only its issue again

    async def read_all(repo: Repo) -> list[Issue]:
        here = [target.number for target in targets if target.repo is repo]
        return await resolved.once(repo.full_name, lambda: gather_all(read_issue(repo, number) for number in here))

    async def update(target: Target, writer: Writer) -> str:
        repo, number, (wanted, named) = target.repo, target.number, changes[target]
        _, issue, (wanted, choices), new_comment, blockers = await gather(
            repo.require_writable(),
            read_issue(repo, number),
            resolved.once(target, partial(_resolve_names, repo, wanted, named, partial(read_all, repo))),
            plan_comment(repo, number, wanted.comment) if wanted.comment else skip(),
            open_blockers(repo, number) if wanted.state == "closed" and len(targets) > 1 else skip(),
        )
        if issue.state == "open" and (
            seen := [issue_reference(one, repo) for one in blockers or () if not one.is_hidden]
        ):
            # This call may be closing those too, and the task is then run again.
            raise NotYet(f"It cannot be closed, since it depends on the open {' '.join(seen)}.", code=Code.CONFLICT)
        move = await plan_card_move(repo, issue, board, wanted.column) if wanted.column or "column" in clear else None
        return prefix(target) + await update_issue(writer, repo, issue, wanted, choices, new_comment, move)

    def prefix(target: Target) -> str:
        return target.repo.full_name if len(repositories) > 1 else ""

    def rest(left: Sequence[int]) -> dict[str, object]:
        waiting = [targets[position] for position in left]
        here = [target.number for target in waiting if target.repo is repositories[0]]
        with_entry = {target.own.number for target in waiting}
        own = [entry for entry in call.continuation.arguments.get("each", ()) if entry["number"] in with_entry]
        others = [f"{target.repo}#{target.number}" for target in waiting if target.repo is not repositories[0]]
        return {
            "repo": repositories[0].full_name,
            "numbers": here or None,
            "each": own or None,
            "issues": others or None,
        }

    is_counted = any(_is_counted(*change) for change in changes.values())
    return await write_each(
        call,
        [
            Task(f"{prefix(one)}#{one.number}", [one.repo.api / "issues" / one.number], partial(update, one))
            for one in targets
        ],
        head=f"Updated {{}} in {_describe_place(repositories, targets)}",
        rest=rest,
        refusing=tuple(Code),
        also_locks=[thing for one in repositories for thing in counted_things(one)] if is_counted else (),
    )


async def _find_targets(
    call: Call, repo: str, numbers: Sequence[int], references: Sequence[str], own: Mapping[int, OwnChange]
) -> list[Target]:
    """Return each issue once. Those of one repository share its Repo, and the numbers in `repo` come first.

    An entry of `each` is for the issue that `numbers` or else `issues` names with its number, or for the one in `repo`.
    """
    check_batch_size(references, MAX_ISSUES, "issues")
    referred = [parse_issue_reference("issues", text, repo) for text in references]
    in_repo = sorted({*numbers, *(own.keys() - {number for _, number in referred})})
    for number in own.keys() - in_repo:
        if len({name.lower() for name, other in referred if other == number}) > 1:
            raise Failure(Code.INVALID, f"each: several of issues have the number {number}. Make a call for each.")
    named = [*((repo, number) for number in in_repo), *referred]
    repositories: dict[str, Repo] = {}
    targets: dict[tuple[str, int], Target] = {}
    found = {name: await call.repo(name) for name in dict(named)}
    for position, (name, number) in enumerate(named):
        key = found[name].full_name.lower()
        entry = own.get(number) if position < len(in_repo) or number not in in_repo else None
        targets.setdefault(
            (key, number), Target(repositories.setdefault(key, found[name]), number, entry or OwnChange(0))
        )
    return list(targets.values())


def _describe_place(repositories: Sequence[Repo], targets: Sequence[Target]) -> str:
    first, *others = repositories
    if others:
        return f"{len(repositories)} repositories"
    return f"{first} {first.link('issues', targets[0].number) if len(targets) == 1 else first.link('issues')}"


def _due_day(text: str) -> str:
    return str(parse_date("due_date", text).date()) if text else ""


def _with_own_change(texts: IssueChange, names: Names, own: OwnChange) -> tuple[IssueChange, Names]:
    """Add one issue's entry in `each` to the change for all. Lists are joined, and its own single values win."""
    texts = replace(
        texts,
        title=clean_title(own.title) if own.title else texts.title,
        state=own.state or texts.state,
        due_date=_due_day(own.due_date) or texts.due_date,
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


def _check_arguments(targets: Sequence[Target], clear: Sequence[str], **given: object) -> None:
    if not targets:
        raise Failure(Code.INVALID, "Give numbers, issues or each.")
    check_batch_size(targets, MAX_ISSUES, "issues")
    if len(targets) > 1 and (given["title"] or given["body"]):
        raise Failure(Code.INVALID, "title and body replace one issue's text. Give a single number.")
    if given["edits"] and (given["body"] or "body" in clear):
        raise Failure(Code.INVALID, "edits and append change part of the body; body and clear replace it. Give one.")
    for name in clear:
        if given.get(name):
            raise Failure(Code.INVALID, f"{name} is both set and cleared. Give one of the two.")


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
