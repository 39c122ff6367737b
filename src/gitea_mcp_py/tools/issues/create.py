"""create_issue and create_issues."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.models import Issue, IssueTemplate, Label, Repository
from gitea_mcp_py.gitea.names import find_own, labels_of, pick_users
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.output.choices import is_among, is_same_name, pick
from gitea_mcp_py.output.words import join_parts, list_some, quote_name
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, Repo, RepoName, parse_date, tool
from gitea_mcp_py.toolkit.authors import writers_of
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import Change, Sent, SetChange, Task, Writer, write_each, write_one
from gitea_mcp_py.toolkit.writes.change import differences
from gitea_mcp_py.tools.issues.discussion import read_issue, related_issues
from gitea_mcp_py.tools.issues.fields import (
    CreateMissing,
    Expected,
    LabelsAndMilestone,
    counted_things,
    issue_fields,
    why_dropped,
)
from gitea_mcp_py.tools.issues.rendering import REFERENCE, describe_triage, issue_row, parse_issue_reference
from gitea_mcp_py.tools.issues.search import describe_duplicate, search_for_title
from gitea_mcp_py.tools.issues.templates import (
    SINGLE_ISSUE_TEMPLATE_NAME,
    add_title_prefix,
    choose_template,
    existing_names,
    missing_required_fields,
    remark_on_template,
)

MAX_NEW_ISSUES = 50


@dataclass(frozen=True)
class NewIssue:
    title: str
    body: LongText = ""
    labels: Sequence[str] = ()
    assignees: Sequence[str] = ()
    due_date: str = ""
    blocked_by: Annotated[Sequence[str], Field(description="#12, or a title in this list")] = ()


class Draft(NamedTuple):
    """A new issue with every name looked up."""

    title: str
    body: str
    choices: LabelsAndMilestone
    people: Sequence[str]
    due: date | None = None
    without_template: "Draft | None" = None


@tool(title="Open an issue", toolset="issue", effect=Effect.ADDS, replaces=["POST R/issues"])
async def create_issue(
    call: Call,
    title: str,
    repo: RepoName = "",
    body: LongText = "",
    labels: Sequence[str] = (),
    assignees: Sequence[str] = (),
    milestone: str = "",
    create_missing: CreateMissing = False,
    due_date: Annotated[str, Field(description="YYYY-MM-DD")] = "",
    template: Annotated[str, Field(description="Adds its title prefix, labels, assignees")] = "",
) -> str:
    """Open an issue. Labels, assignees and the milestone are given by name; an unknown one creates nothing."""
    target = await call.repo(repo)

    async def create(writer: Writer) -> str:
        draft, form, earlier = await gather(
            _draft(
                target, NewIssue(title, body, labels, assignees, due_date), milestone, create_missing=create_missing
            ),
            choose_template(target, template),
            _newest_issues(target),
        )
        if form:
            draft = await _with_template(call, target, form, draft)
        issue, remark, alike = await gather(
            _create(writer, target, draft, {issue.number for issue in earlier}),
            skip() if form else _template_remark(target, body),
            search_for_title(target, draft.title),
        )
        link = target.link("issues", issue.number)
        done = join_parts(f"Created {target}#{issue.number}", describe_triage(issue), link, by=" ")
        return join_parts(done, describe_duplicate(issue, [*earlier, *alike]), remark or "", by="\n")

    return await write_one(call, counted_things(target), create)


@tool(title="Open several issues", toolset="issue", effect=Effect.ADDS, is_batch=True)
async def create_issues(
    call: Call,
    issues: Sequence[NewIssue] = (),
    repo: RepoName = "",
    milestone: str = "",
    create_missing: CreateMissing = False,
) -> str:
    """Open up to 50 issues, with dependencies between them. An unknown name creates nothing."""
    target = await call.repo(repo)
    if not issues:
        raise Failure(Code.INVALID, "Missing or empty: issues. Call again with it.")
    check_batch_size(issues, MAX_NEW_ISSUES, "issues")
    blockers = await _resolve_blockers(call, target, issues)
    order = _blockers_first(blockers)
    # Each blocker as #12 or owner/name#12. Those in the list are added as they are created.
    references: dict[int | str, str] = {name: name for found in blockers for name in found if isinstance(name, str)}
    has_ended = [asyncio.Event() for _ in issues]
    taken: set[int] = set()

    async def create(place: int, writer: Writer) -> str:
        writer.has_done_main_step = False
        try:
            draft, earlier, _ = await gather(
                _draft(target, issues[place], milestone, create_missing=create_missing),
                _newest_issues(target),
                gather_all(read_issue(*_locate(target, name)) for name in blockers[place] if isinstance(name, str)),
            )
            taken.update(issue.number for issue in earlier)
            await writer.check(_plan_issue(target, await target.info(), draft, taken), *draft.choices.creations(target))
            await writer.wait_for_turn()
            for blocker in (one for one in blockers[place] if isinstance(one, int)):
                await has_ended[blocker].wait()
                if blocker not in references:
                    raise _dropped_error(issues[blocker])
            issue = await _create(writer, target, draft, taken)
            references[place], writer.has_done_main_step = f"#{issue.number}", True
        finally:
            has_ended[place].set()
        line = await _add_dependencies(writer, target, issue, [references[blocker] for blocker in blockers[place]])
        return join_parts(line, describe_duplicate(issue, earlier), by="\n  ")

    return await write_each(
        call,
        [
            Task(quote_name(issues[place].title.strip()), counted_things(target), partial(create, place))
            for place in order
        ],
        head=f"Created {{}} in {target} {target.link('issues')}",
        rest=lambda left: _rest(call, target, [order[position] for position in left], blockers, references),
        refusing=tuple(Code),
        in_order=True,
    )


def _dropped_error(blocker: NewIssue) -> Failure:
    return Failure(Code.CONFLICT, f"It was not created, since it depends on {quote_name(blocker.title.strip())}.")


def _rest(
    call: Call,
    repo: Repo,
    left: Sequence[int],
    blockers: Sequence[Sequence[int | str]],
    references: Mapping[int | str, str],
) -> dict[str, object]:
    """Return the arguments that create the issues that are left, except those that depend on one that has failed."""
    given = call.continuation.arguments["issues"]
    names = dict(references)
    kept = []
    for place in left:
        if all(blocker in names for blocker in blockers[place]):
            kept.append(given[place] | {"blocked_by": [names[blocker] for blocker in blockers[place]]})
            names[place] = given[place]["title"]
        else:
            title = quote_name(given[place]["title"])
            call.journal.remark(f"{title} is not in the Next line, since it depends on one that was not created.")
    return {"repo": repo.full_name, "issues": kept}


def _locate(here: Repo, reference: str) -> tuple[Repo, int]:
    name, _, number = reference.partition("#")
    return Repo(here.gitea, name) if name else here, int(number)


async def _resolve_blockers(call: Call, here: Repo, issues: Sequence[NewIssue]) -> list[list[int | str]]:
    """Return what blocks each issue: the place of another in the list, or a reference to one that exists."""
    titles = [issue.title.strip() for issue in issues]

    async def resolve(name: str) -> int | str:
        if not is_among(name, titles) and REFERENCE.fullmatch(name.strip()):
            repository, number = parse_issue_reference("blocked_by", name, here.full_name)
            there = await call.repo(repository)
            return f"{'' if is_same_name(there.full_name, here.full_name) else there}#{number}"
        title = pick("issue in this list with the title", name, titles)
        if titles.count(title) > 1:
            raise Failure(Code.INVALID, f"blocked_by: two issues have the title {quote_name(title)}. Rename one.")
        return titles.index(title)

    return [list(dict.fromkeys([await resolve(name) for name in issue.blocked_by])) for issue in issues]


def _blockers_first(blockers: Sequence[Sequence[int | str]]) -> list[int]:
    """Return the places of the issues in their given order, except that each comes after those that block it."""
    order: list[int] = []
    while len(order) < len(blockers):
        waiting = [place for place in range(len(blockers)) if place not in order]
        ready = [place for place in waiting if not set(blockers[place]).intersection(waiting)]
        if not ready:
            raise Failure(Code.INVALID, "blocked_by goes in a circle, so nothing was created. Remove one link.")
        order.append(ready[0])
    return order


async def _add_dependencies(writer: Writer, repo: Repo, issue: Issue, names: Sequence[str]) -> str:
    """Make a new issue depend on others, and return its line of the result."""
    writer.summary = issue_row(issue, repo, "").text
    if not names:
        return writer.summary
    route, places = repo.api / "issues" / issue.number / "dependencies", [_locate(repo, name) for name in names]
    wanted = [other.id for other in await gather_all(read_issue(*place) for place in places)]

    async def read(_: Sent) -> set[int]:
        return {other.id for other in await related_issues(repo, issue.number, "dependencies")}

    async def explain(error: Failure) -> Failure:
        is_off = isinstance(error, ApiError) and error.is_not_found
        return Failure(Code.UNSUPPORTED, "Its dependencies may be switched off.") if is_off else error

    change = Change(
        what=f"the dependency on {' '.join(names)}",
        before=set[int](),
        requests=[Request("POST", route, {"owner": one.owner, "repo": one.name, "index": at}) for one, at in places],
        read=read,
        problems=lambda stored: [
            f"the dependency on {name}" for name, key in zip(names, wanted, strict=True) if key not in stored
        ],
        on_error=explain,
    )
    await writer.make(change)
    return issue_row(issue, repo, f"blocked by {' '.join(names)}").text


async def _draft(repo: Repo, issue: NewIssue, milestone: str, *, create_missing: bool) -> Draft:
    title, due = clean_title(issue.title), parse_date("due_date", issue.due_date).date() if issue.due_date else None
    _, choices, people = await gather(
        repo.require_writable("issues"),
        LabelsAndMilestone.resolve(repo, issue.labels, milestone, create_missing=create_missing),
        pick_users(repo, "assignee", issue.assignees),
    )
    return Draft(title, issue.body, choices, people, due)


async def _with_template(call: Call, repo: Repo, form: IssueTemplate, draft: Draft) -> Draft:
    if lacking := missing_required_fields(form, draft.body):
        call.journal.remark(f"The body lacks these required fields of its template: {list_some(lacking, 10)}.")
    choices = replace(draft.choices, known=await labels_of(repo))
    choices, people = await _add_template_defaults(call, repo, form, choices, draft.people)
    title = clean_title(add_title_prefix(form, draft.title))
    return draft._replace(title=title, choices=choices, people=people, without_template=draft)


async def _create(writer: Writer, repo: Repo, draft: Draft, taken: set[int]) -> Issue:
    """Create an issue and any missing labels, and return it as Gitea stored it."""
    info = await repo.info()
    writer.advice = why_dropped(info)
    issue = await draft.choices.make_with(
        writer, repo, lambda choices: _plan_issue(repo, info, draft._replace(choices=choices), taken)
    )
    writer.summary = f"Created {repo}#{issue.number}"
    return issue


def _plan_issue(repo: Repo, info: Repository, draft: Draft, taken: set[int]) -> Change[Issue]:
    """Plan a new issue. `taken` has the numbers of the newest ones before it, and gets its own."""
    choices = draft.choices
    body = {
        "title": draft.title,
        "body": draft.body,
        "labels": choices.label_ids,
        "assignees": draft.people,
        "milestone": choices.milestone.id if choices.milestone else None,
        # Noon in the server's time zone is on the right day there, with or without daylight saving.
        "due_date": datetime.combine(draft.due, time(12), info.updated_at.tzinfo).isoformat() if draft.due else None,
    }

    async def read(sent: Sent) -> Issue | None:
        last_number = max(taken, default=0)
        if (sent.get("number") or 0) > last_number:
            taken.add(sent.get("number"))
            return await repo.gitea.get(Issue, repo.api / "issues" / sent.get("number"))
        new = [issue for issue in await _newest_issues(repo) if issue.number > last_number]
        found = await find_own(repo.gitea, [one for one in new if (one.title, one.body) == (draft.title, draft.body)])
        taken.update([found.number] if found else ())
        return found

    return Change(
        what="the issue",
        before=None,
        requests=[Request("POST", repo.api / "issues", body)],
        read=read,
        problems=partial(_dropped_fields, repo, info, draft),
    )


def _dropped_fields(repo: Repo, info: Repository, draft: Draft, issue: Issue) -> list[str]:
    # Only Gitea knows whether a user who cannot push may still triage, so the template's defaults were sent anyway.
    own = draft.without_template
    has_defaults = own and (own.choices.labels, own.people) != (draft.choices.labels, draft.people)
    if own and has_defaults and not (info.can_push or issue.labels or issue.assignees):
        repo.gitea.journal.remark("The template's labels and assignees need write access, so they were left out.")
        draft = own._replace(title=draft.title)
    expected = Expected(
        title=draft.title,
        body=draft.body,
        labels=SetChange(frozenset(label.name for label in draft.choices.labels)),
        assignees=SetChange(frozenset(draft.people)),
        milestone=draft.choices.milestone.title if draft.choices.milestone else None,
        due_date=str(draft.due) if draft.due else None,
    )
    return differences(expected._asdict(), issue_fields(issue))


async def _template_remark(repo: Repo, body: str) -> str:
    """Return a remark if the body ignores a single ISSUE_TEMPLATE.md. Gitea's API lists only a folder of templates."""
    with suppress(Failure):
        head = await repo.find_commit(f"refs/heads/{(await repo.info()).default_branch}")
        return await remark_on_template(repo, head.sha, body, SINGLE_ISSUE_TEMPLATE_NAME) if head else ""
    return ""


async def _add_template_defaults(
    call: Call, repo: Repo, form: IssueTemplate, choices: LabelsAndMilestone, people: Sequence[str]
) -> tuple[LabelsAndMilestone, list[str]]:
    """Add a template's labels and assignees. A requested label wins over one of the template's that it excludes."""
    labels = choices.known.pick(existing_names(form.labels, [label.name for label in choices.known.all]))
    if len(labels) < len(form.labels) and choices.known.organisation is None:
        call.journal.remark(
            "Some of the template's labels were left out. An organisation's labels need the scope read:organization."
        )
    writers = sorted(await writers_of(repo) or ()) if form.assignees else []
    assignees = [pick("assignee", name, writers) for name in existing_names(form.assignees, writers)]
    return replace(choices, labels=_add_compatible(choices.labels, labels)), list(dict.fromkeys([*people, *assignees]))


def _add_compatible(chosen: Sequence[Label], defaults: Sequence[Label]) -> list[Label]:
    """Add each default label that does not repeat or exclude a chosen one."""
    taken = {label.exclusive_group or label.name for label in chosen}
    by_group = {label.exclusive_group or label.name: label for label in defaults}
    return [*chosen, *(label for group, label in by_group.items() if group not in taken)]


@cached
async def _newest_issues(repo: Repo) -> list[Issue]:
    return await repo.gitea.get_list(
        Issue, (repo.api / "issues").where(type="issues", state="all", page=1, limit=PAGE_SIZE)
    )
