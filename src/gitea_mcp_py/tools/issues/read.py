"""list_issues and get_issue."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather, prefetch, skip
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS, LinkKind
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Issue, Reaction, TrackedTime
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.output.place import UNKNOWN_PLACE
from gitea_mcp_py.output.report import Row, as_rows
from gitea_mcp_py.output.words import format_day, join_parts, one_line, plural
from gitea_mcp_py.toolkit import (
    Call,
    Code,
    Failure,
    NumberOrLink,
    Repo,
    RepoName,
    RepoOrEverywhere,
    Report,
    Since,
    State,
    Takes,
    parse_date,
    tool,
)
from gitea_mcp_py.toolkit.authors import mark_authors, writers_of
from gitea_mcp_py.toolkit.batches import report_each, report_numbered
from gitea_mcp_py.toolkit.parameters import parse_age, parse_period, parse_since
from gitea_mcp_py.tools.issues.counts import (
    PERIODS,
    CountBy,
    Tally,
    add_tracked_times,
    count_report,
    is_overdue,
    read_tally,
)
from gitea_mcp_py.tools.issues.discussion import discussion_of, open_blockers, related_issues
from gitea_mcp_py.tools.issues.filters import Criteria, Filter
from gitea_mcp_py.tools.issues.rendering import (
    discussion_rows,
    issue_reference,
    issue_row,
    mention_rows,
    opening_rows,
    related_row,
)
from gitea_mcp_py.tools.issues.search import IssueSearch, newest_first, similar_issues

TIME_EVENTS = ("add_time_manual", "stop_tracking")
ORDERS: dict[str, Callable[[Issue], Any] | None] = {
    "newest": None,
    "oldest": lambda issue: (issue.created_at, issue.id),
    "updated": lambda issue: -issue.updated_at.timestamp(),
    "comments": lambda issue: -issue.comments,
    "due": lambda issue: issue.due_date.timestamp() if issue.due_date else math.inf,
}


@tool(
    title="List issues",
    toolset="issue",
    replaces=["GET R/issues", "GET repos/issues/search"],
    links=Takes(LinkKind.ISSUE_LIST),
)
async def list_issues(
    call: Call,
    repo: RepoOrEverywhere = "",
    query: Annotated[str, Field(description="Words in the title, body or comments; a OR b. Lags a few seconds")] = "",
    state: State = "open",
    labels: Sequence[str] = (),
    milestone: str = "",
    assignee: str = "",
    author: str = "",
    mentioned: str = "",
    since: Since = "",
    until: str = "",
    created_since: str = "",
    ready: Annotated[bool, Field(description="Open, with no open dependency")] = False,
    blocked: Annotated[bool, Field(description="Open, with one")] = False,
    due_until: Annotated[str, Field(description="A date, or today for the overdue")] = "",
    count_by: CountBy | None = None,
    similar_to: Annotated[int, Field(description="An issue's number: likely duplicates, closed too")] = 0,
    sort: Literal["newest", "oldest", "updated", "comments", "due"] = "newest",
    limit: int = 0,
) -> Report:
    """List or search issues, a line each, hundreds in one call. All filters and words must match. Use names; @me is
    you, and "none" finds those without. since and until apply to the last update. count_by gives counts instead."""
    first, last = parse_period(since, until)
    criteria = Criteria(
        query=query,
        labels=labels,
        milestone=milestone,
        assignee=assignee,
        author=author,
        mentioned=mentioned,
        since=None if count_by in PERIODS else first,
        until=None if count_by in PERIODS else last,
    )
    listed_state = "all" if (similar_to or count_by in PERIODS) and state == "open" else state
    if sum(map(bool, (ready, blocked, similar_to))) > 1 or (similar_to and count_by):
        raise Failure(Code.INVALID, "Give one of ready, blocked and similar_to. count_by goes with the first two.")
    search = await IssueSearch.create(call, repo, "issues", listed_state, criteria)
    if created := parse_since(created_since):
        # An issue was last updated no earlier than it was created, which lets Gitea leave most of them out.
        since_then = Filter(parameters={"since": max(created, first or created)})
        search = search.with_filters(since_then, Filter(lambda issue: issue.created_at >= created))
    now = call.gitea.transport.now
    if due_until.strip():
        search = search.with_filters(Filter(partial(_is_due_by, _parse_due_day(due_until), now)))
    if similar_to:
        return await similar_issues(search, similar_to, limit)

    def line(issue: Issue, *more: str) -> Row:
        shows_update = since or until or sort == "updated"
        remarks = join_parts(
            "overdue" if due_until and is_overdue(issue, now) else "",
            plural(issue.comments, "comment") if issue.comments else "",
            f"updated {format_day(issue.updated_at)}" if shows_update else "",
            "matches in a comment" if search.matches_only_in_comments(issue) else "",
        )
        return issue_row(issue, search.repo, *more, remarks, dated=bool(shows_update))

    if count_by:
        title = "Blocked" if blocked else "Ready" if ready else listed_state.capitalize()
        tally = await _tally(search, is_blocked=blocked if blocked or ready else None)
        report = replace(count_report(f"{title} issues", tally, count_by, first, last), limit=limit)
    elif ready or blocked:
        report = await _report_by_blockers(search, line, ORDERS[sort], limit, is_blocked=blocked)
    else:
        report = await search.report_issues(f"{state.capitalize()} issues", line, ORDERS[sort], limit)
    return report.with_pins(since=first, until=last, created_since=created)


def _parse_due_day(text: str) -> date | None:
    """Return the day, or None for today, which depends on the server's time zone."""
    if days_ahead := parse_age(text):
        return (datetime.now(UTC) + days_ahead).date()
    return None if text.strip().lower() in ("today", "now") else parse_date("due_until", text).date()


def _is_due_by(day: date | None, now: datetime, issue: Issue) -> bool:
    due = issue.due_date
    return due is not None and due.date() <= (day or now.astimezone(due.tzinfo).date())


async def _open_blockers(call: Call, issue: Issue) -> list[Issue]:
    return await open_blockers(Repo(call.gitea, issue.repository), issue.number)


async def _tally(search: IssueSearch, *, is_blocked: bool | None) -> Tally:
    tally = await read_tally(search)
    if is_blocked is not None:
        tally.issues = [issue for issue in tally.issues if issue.state == "open"]
        blockers = await tally.read_each(partial(_open_blockers, search.call), "dependencies")
        tally.issues = [
            issue for issue in tally.issues if issue.id in blockers and bool(blockers[issue.id]) == is_blocked
        ]
    await add_tracked_times(tally)
    return tally


async def _report_by_blockers(
    search: IssueSearch, line: Callable[..., Row], order: Callable[[Issue], Any] | None, limit: int, *, is_blocked: bool
) -> Report:
    """Report the open issues that wait for another, or for none. Gitea has no such filter, so each one is asked."""

    async def row_if_wanted(issue: Issue) -> list[Row]:
        blockers = await _open_blockers(search.call, issue)
        names = [issue_reference(one, search.repo) for one in blockers]
        if bool(names) != is_blocked:
            return []
        return [line(issue, f"blocked by {' '.join(names)}" if names else "")]

    issues = [issue for issue in await search.all_matches() if issue.state == "open"]
    places = {issue.id: place for place, issue in enumerate(sorted(issues, key=order))} if order else None
    report = await report_each(
        search.call,
        f"{'Blocked' if is_blocked else 'Ready'} issues among {len(issues)} open in {search.place}",
        issues,
        row_if_wanted,
        name=partial(issue_reference, here=search.repo),
        key=lambda issue: places[issue.id] if places else newest_first(issue),
    )
    return replace(report, limit=limit, is_list=True).with_source(
        search.repo.place("issues") if search.repo else UNKNOWN_PLACE
    )


@tool(
    title="Read issues",
    toolset="issue",
    replaces=["GET R/issues/*/comments|timeline|dependencies|blocks", "GET R/issues/{index}"],
    links=Takes(*NUMBERED_LINKS),
)
async def get_issue(call: Call, number: NumberOrLink = 0, repo: RepoName = "", numbers: Sequence[int] = ()) -> Report:
    """Read an issue whole, or up to 50 numbers: body, comments, linked pull requests, dependencies and attachments."""
    target = await call.repo(repo)
    return await report_numbered(call, target, "issues", number, numbers, partial(_report_issue, call, target))


async def _report_issue(call: Call, repo: Repo, number: int) -> Report:
    route = repo.api / "issues" / number
    issue, discussion, reactions, _ = await gather(
        call.gitea.get(Issue, route),
        discussion_of(repo, number),
        call.gitea.get_list(Reaction, route / "reactions"),
        prefetch(repo.info(), writers_of(repo)),
    )
    if issue.pull_request:
        discussion = await discussion_of(repo, number, await none_if_scope_missing(reviews_of(repo, number)) or ())
    kinds = {event.type for event in discussion.events}
    # The list of allowed repositories hides the event of a dependency that is outside it.
    has_dependencies = "add_dependency" in kinds or bool(call.gitea.policy.allowed_repos)
    blockers, blocked, tracked, _ = await gather(
        related_issues(repo, number, "dependencies") if has_dependencies else skip(),
        related_issues(repo, number, "blocks") if has_dependencies else skip(),
        _describe_tracked_time(repo, number) if kinds.intersection(TIME_EVENTS) else skip(),
        mark_authors(call, repo, [issue, *discussion.comments]),
    )
    facts = join_parts("Pinned" if issue.pin_order else "", _describe_reactions(reactions), tracked or "", by=". ")
    kind = "pull request (get_pull_request has its reviews and checks)" if issue.pull_request else "issue"
    return Report(
        f"{repo}#{number} {issue.status} {kind}: {one_line(issue.title)}",
        [
            *opening_rows(issue),
            *as_rows(facts),
            *(related_row("Depends on", other, repo) for other in blockers or ()),
            *(related_row("Blocks", other, repo) for other in blocked or ()),
            *mention_rows(repo, discussion.events),
            *await discussion_rows(discussion),
        ],
        title=issue.title,
    )


def _describe_reactions(reactions: Sequence[Reaction]) -> str:
    counts = Counter(reaction.content for reaction in reactions).most_common()
    return f"Reactions: {', '.join(f'{name} ({count})' for name, count in counts)}" if counts else ""


async def _describe_tracked_time(repo: Repo, number: int) -> str:
    """Return the sum of the tracked times. Gitea shows someone who cannot write only their own."""
    try:
        entries = await repo.gitea.get_all(TrackedTime, repo.api / "issues" / number / "times")
    except ApiError as error:
        if error.status not in (400, 403, 404):
            raise
        return ""
    hours, minutes = divmod(sum(entry.time for entry in entries) // 60, 60)
    whose = "Tracked time" if (await repo.info()).can_push else "Your tracked time"
    return f"{whose}: {hours} h {minutes} min" if entries else ""
