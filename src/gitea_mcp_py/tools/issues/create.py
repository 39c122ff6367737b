"""create_issue and create_issues."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.models import Issue, IssueTemplate, Label
from gitea_mcp_py.gitea.names import find_own, labels_of, pick_users
from gitea_mcp_py.gitea.pulls import parse_pull_number
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import is_among, pick
from gitea_mcp_py.output.words import join_parts, list_some, quote_name
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.authors import writers_of
from gitea_mcp_py.toolkit.batches import Done, Finish, check_batch_size, write_each
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title, parse_date
from gitea_mcp_py.toolkit.tool import Effect, tool
from gitea_mcp_py.toolkit.writes import SetChange, as_answered, create_and_read, result_or_raise
from gitea_mcp_py.tools.issues.discussion import related_issues
from gitea_mcp_py.tools.issues.fields import CreateMissing, Expected, LabelsAndMilestone, why_dropped
from gitea_mcp_py.tools.issues.rendering import describe_triage, issue_row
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
    blocked_by: Annotated[Sequence[str], Field(description="#12, or a title in this list")] = ()


class Draft(NamedTuple):
    """A new issue with every name looked up."""

    title: str
    body: str
    choices: LabelsAndMilestone
    people: Sequence[str]
    due: date | None = None
    without_template: "Draft | None" = None


class Created(NamedTuple):
    """One issue of a batch, before it is read back."""

    number: int
    blockers: Sequence[int]
    dependency_error: Failure | None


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
    due = parse_date("due_date", due_date).date() if due_date else None
    draft, form, earlier = await gather(
        _draft(target, NewIssue(title, body, labels, assignees), milestone, create_missing=create_missing),
        choose_template(target, template),
        _newest_issues(target),
    )
    draft = draft._replace(due=due)
    if form:
        draft = await _with_template(call, target, form, draft)
    await call.guard.judge_texts(Place.of(target, "issues"), [draft.title, body] if create_missing else [])
    (issue, not_done), remark, alike = await gather(
        _create(call, target, draft, earlier),
        skip() if form else _template_remark(target, body),
        search_for_title(target, draft.title),
    )
    done = join_parts(
        f"Created {target}#{issue.number}", describe_triage(issue), target.link("issues", issue.number), by=" "
    )
    return result_or_raise(
        join_parts(done, describe_duplicate(issue, [*earlier, *alike]), remark or "", by="\n"),
        not_done,
        advice=why_dropped(await target.info()),
    )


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
    blockers = _resolve_blockers(issues)
    existing = {blocker for found in blockers for blocker in found if isinstance(blocker, str)}
    drafts, earlier, _ = await gather(
        gather_all(_draft(target, issue, milestone, create_missing=create_missing) for issue in issues),
        _newest_issues(target),
        gather_all(call.gitea.get(Issue, target.api / "issues" / name[1:]) for name in existing),
    )
    await call.guard.judge_texts(
        Place.of(target, "issues"), [text for draft in drafts for text in (draft.title, draft.body)]
    )
    made: dict[int, Issue] = {}

    def name_of(blocker: int | str) -> str:
        if isinstance(blocker, str):
            return blocker
        return f"#{made[blocker].number}" if blocker in made else drafts[blocker].title

    async def create_one(place: int) -> Finish:
        if missing := [one for one in blockers[place] if isinstance(one, int) and one not in made]:
            raise Failure(Code.CONFLICT, f"It was not created, since it depends on {quote_name(name_of(missing[0]))}.")
        issue = made[place] = await _post(call, target, drafts[place], [*earlier, *made.values()])
        numbers = [int(name_of(blocker)[1:]) for blocker in blockers[place]]
        error = await _add_dependencies(target, issue.number, numbers)
        return partial(_verify_item, call, target, drafts[place], Created(issue.number, numbers, error), earlier)

    def rest(left: Sequence[int]) -> dict[str, object]:
        given = call.progress.arguments["issues"]
        return {
            "repo": target.full_name,
            "issues": [given[at] | {"blocked_by": [*map(name_of, blockers[at])]} for at in left],
        }

    return await write_each(
        call,
        _blockers_first(blockers),
        create_one,
        head=f"Created {{}} in {target} {target.link('issues')}",
        name=lambda place: quote_name(drafts[place].title),
        rest=rest,
    )


def _resolve_blockers(issues: Sequence[NewIssue]) -> list[list[int | str]]:
    """Return what blocks each issue: the place of another in the list, or `#12` for one that exists."""
    titles = [issue.title.strip() for issue in issues]

    def resolve(name: str) -> int | str:
        if not is_among(name, titles) and (number := parse_pull_number(name)):
            return f"#{number}"
        title = pick("issue in this list with the title", name, titles)
        if titles.count(title) > 1:
            raise Failure(Code.INVALID, f"blocked_by: two issues have the title {quote_name(title)}. Rename one.")
        return titles.index(title)

    return [list(dict.fromkeys(map(resolve, issue.blocked_by))) for issue in issues]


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


async def _add_dependencies(repo: Repo, number: int, blockers: Sequence[int]) -> Failure | None:
    """Make an issue depend on others. Return the error that stopped that, if any."""
    try:
        for blocker in blockers:
            wanted = {"owner": repo.owner, "repo": repo.name, "index": blocker}
            await repo.gitea.write("POST", repo.api / "issues" / number / "dependencies", wanted)
    except Failure as error:
        return error
    return None


async def _verify_item(call: Call, repo: Repo, draft: Draft, created: Created, earlier: Sequence[Issue]) -> Done:
    (issue, not_stored), not_linked = await gather(
        _read_back(call, repo, draft, created.number), _missing_dependencies(repo, *created)
    )
    names = " ".join(f"#{number}" for number in created.blockers)
    line = issue_row(issue, repo, f"blocked by {names}" if names else "").text
    line = join_parts(line, describe_duplicate(issue, earlier), by="\n  ")
    if not_done := not_stored + not_linked:
        return Done(f"{line}\n  Not done: {'; '.join(not_done)}.", Failure(Code.PARTIAL, ""))
    return Done(line)


async def _missing_dependencies(repo: Repo, number: int, blockers: Sequence[int], error: Failure | None) -> list[str]:
    """Read an issue's dependencies back, and describe those that Gitea did not store."""
    stored = {other.number for other in await related_issues(repo, number, "dependencies")} if blockers else set()
    why = error.message if error else ""
    if isinstance(error, ApiError) and error.is_not_found:
        why = "dependencies may be switched off"
    return [join_parts(f"the dependency on #{blocker}", why, by=": ") for blocker in blockers if blocker not in stored]


async def _draft(repo: Repo, issue: NewIssue, milestone: str, *, create_missing: bool) -> Draft:
    title = clean_title(issue.title)
    _, choices, people = await gather(
        repo.require_writable("issues"),
        LabelsAndMilestone.resolve(repo, issue.labels, milestone, create_missing=create_missing),
        pick_users(repo, "assignee", issue.assignees),
    )
    return Draft(title, issue.body, choices, people)


async def _with_template(call: Call, repo: Repo, form: IssueTemplate, draft: Draft) -> Draft:
    if lacking := missing_required_fields(form, draft.body):
        call.journal.remark(f"The body lacks these required fields of its template: {list_some(lacking, 10)}.")
    choices = replace(draft.choices, known=await labels_of(repo))
    choices, people = await _add_template_defaults(call, repo, form, choices, draft.people)
    title = clean_title(add_title_prefix(form, draft.title))
    return draft._replace(title=title, choices=choices, people=people, without_template=draft)


async def _create(call: Call, repo: Repo, draft: Draft, earlier: Sequence[Issue]) -> tuple[Issue, list[str]]:
    """Create an issue, and return it as Gitea stored it, with the fields that were dropped."""
    echo = await _post(call, repo, draft, earlier)
    return await _read_back(call, repo, draft, echo.number)


async def _post(call: Call, repo: Repo, draft: Draft, earlier: Sequence[Issue]) -> Issue:
    """Create an issue and any missing labels, and return Gitea's answer. `earlier` are the newest issues before it."""
    info, choices = await repo.info(), await draft.choices.create_missing(call, repo)
    fields = {
        "title": draft.title,
        "body": draft.body,
        "labels": choices.label_ids,
        "assignees": draft.people,
        "milestone": choices.milestone.id if choices.milestone else None,
        # Noon in the server's time zone is on the right day there, with or without daylight saving.
        "due_date": datetime.combine(draft.due, time(12), info.updated_at.tzinfo).isoformat() if draft.due else None,
    }
    last_number = max((issue.number for issue in earlier), default=0)

    async def look_for() -> Issue | None:
        new = [issue for issue in await _newest_issues(repo) if issue.number > last_number]
        return await find_own(repo.gitea, [one for one in new if (one.title, one.body) == (draft.title, draft.body)])

    # Gitea recounts a label's and a milestone's issues with each write, and miscounts when two overlap.
    async with call.app.lock(repo, "counters"):
        return await create_and_read(repo.gitea.post(Issue, repo.api / "issues", fields), as_answered, look_for)


async def _read_back(call: Call, repo: Repo, draft: Draft, number: int) -> tuple[Issue, list[str]]:
    """Return a new issue as Gitea stored it, and the fields that were dropped."""
    issue, info = await gather(repo.gitea.get(Issue, repo.api / "issues" / number), repo.info())
    # Only Gitea knows whether a user who cannot push may still triage, so the template's defaults were sent anyway.
    own = draft.without_template
    has_defaults = own and (own.choices.labels, own.people) != (draft.choices.labels, draft.people)
    if own and has_defaults and not (info.can_push or issue.labels or issue.assignees):
        call.journal.remark("The template's labels and assignees need write access, so they were left out.")
        draft = own._replace(title=draft.title)
    expected = Expected(
        title=draft.title,
        body=draft.body,
        labels=SetChange(frozenset(label.name for label in draft.choices.labels)),
        assignees=SetChange(frozenset(draft.people)),
        milestone=draft.choices.milestone.title if draft.choices.milestone else None,
        due_date=str(draft.due) if draft.due else None,
    )
    return issue, expected.differences_from(issue)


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


async def _newest_issues(repo: Repo) -> list[Issue]:
    return await repo.gitea.get_list(
        Issue, (repo.api / "issues").where(type="issues", state="all", page=1, limit=PAGE_SIZE)
    )
