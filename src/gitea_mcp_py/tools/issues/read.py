"""list_issues and get_issue."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS, LinkKind
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.output.report import Report, Row
from gitea_mcp_py.output.words import format_day, join_parts, one_line, plural
from gitea_mcp_py.toolkit.authors import load_authors
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import NumberOrLink, RepoName, RepoOrEverywhere, Since, State, parse_period
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.issues.discussion import discussion_of, related_issues
from gitea_mcp_py.tools.issues.filters import Criteria
from gitea_mcp_py.tools.issues.rendering import (
    discussion_rows,
    issue_row,
    mention_rows,
    opening_rows,
    related_row,
)
from gitea_mcp_py.tools.issues.search import IssueSearch, similar_issues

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
    similar_to: Annotated[int, Field(description="An issue's number: likely duplicates, closed too")] = 0,
    sort: Literal["newest", "oldest", "updated", "comments", "due"] = "newest",
    limit: int = 0,
) -> Report:
    """List or search issues, a line each, hundreds in one call. All filters and words must match. Use names; @me is
    you, and "none" finds those without. since and until apply to the last update."""
    first, last = parse_period(since, until)
    criteria = Criteria(
        query=query,
        labels=labels,
        milestone=milestone,
        assignee=assignee,
        author=author,
        mentioned=mentioned,
        since=first,
        until=last,
    )
    listed_state = "all" if similar_to and state == "open" else state
    search = await IssueSearch.create(call, repo, "issues", listed_state, criteria)
    if similar_to:
        return await similar_issues(search, similar_to, limit)

    def line(issue: Issue) -> Row:
        shows_update = since or until or sort == "updated"
        remarks = join_parts(
            plural(issue.comments, "comment") if issue.comments else "",
            f"updated {format_day(issue.updated_at)}" if shows_update else "",
        )
        return issue_row(issue, search.repo, remarks, dated=bool(shows_update))

    report = await search.report_issues(f"{state.capitalize()} issues", line, ORDERS[sort], limit)
    return report.with_pins(since=first, until=last)


@tool(
    title="Read an issue",
    toolset="issue",
    replaces=["GET R/issues/*/comments|timeline|dependencies|blocks", "GET R/issues/{index}"],
    links=Takes(*NUMBERED_LINKS),
)
async def get_issue(call: Call, number: NumberOrLink, repo: RepoName = "") -> Report:
    """Read an issue whole: body, comments, linked pull requests, dependencies and attachments."""
    target = await call.repo(repo)
    issue, discussion, authors = await gather(
        call.gitea.get(Issue, target.api / "issues" / number),
        discussion_of(target, number),
        load_authors(target),
    )
    if issue.pull_request:
        discussion = await discussion_of(target, number, await none_if_scope_missing(reviews_of(target, number)) or ())
    await authors.mark(call, [issue, *discussion.comments])
    blockers: list[Issue] = []
    blocked: list[Issue] = []
    if any(event.type == "add_dependency" for event in discussion.events):
        blockers, blocked = await gather(
            related_issues(target, number, "dependencies"), related_issues(target, number, "blocks")
        )
    kind = "pull request (get_pull_request has its reviews and checks)" if issue.pull_request else "issue"
    return Report(
        f"{target}#{number} {issue.status} {kind}: {one_line(issue.title)}",
        [
            *opening_rows(issue),
            *(related_row("Depends on", other, target) for other in blockers),
            *(related_row("Blocks", other, target) for other in blocked),
            *mention_rows(target, discussion.events),
            *await discussion_rows(discussion),
        ],
        title=issue.title,
    ).with_source(target)
