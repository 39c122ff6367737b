"""Listing, reading and opening issues."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, time
from typing import Annotated, Any, Literal

from pydantic import Field

from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.gitea.names import find_milestone, labels_of, mine_among, pick_users
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.budget import Report, lines
from gitea_mcp_py.output.words import day, joined, one_line, plural
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.dates import parse_date
from gitea_mcp_py.toolkit.outcome import SetChange, confirmed, create
from gitea_mcp_py.toolkit.parameters import RepoName, RepoOrEverywhere, Since, State
from gitea_mcp_py.tools.issues.discussion import discussion_of, related
from gitea_mcp_py.tools.issues.filters import IssueSearch
from gitea_mcp_py.tools.issues.rendering import (
    Expected,
    brief,
    checked_title,
    discussion_rows,
    issue_line,
    mentions,
    opening,
    triage,
    why_dropped,
)

ORDERS: dict[str, Callable[[Issue], Any] | None] = {
    "newest": None,
    "oldest": lambda issue: (issue.created_at, issue.id),
    "updated": lambda issue: -issue.updated_at.timestamp(),
    "comments": lambda issue: -issue.comments,
    "due": lambda issue: issue.due_date.timestamp() if issue.due_date else math.inf,
}


async def list_issues(
    call: Call,
    repo: RepoOrEverywhere = "",
    query: Annotated[str, Field(description="Words in the title, body or comments; a OR b. Lags a few seconds")] = "",
    state: State = "open",
    labels: Sequence[str] = (),
    milestone: str = "",
    assignee: str = "",
    author: str = "",
    since: Since = "",
    sort: Literal["newest", "oldest", "updated", "comments", "due"] = "newest",
    limit: int = 0,
) -> Report:
    """List or search issues, a line each, hundreds in one call. All filters and words must match. Use names; @me is
    you, and "none" finds those without. since means updated since."""
    search = await IssueSearch.start(call, repo, "issues", state)
    await search.narrow(
        query=query, labels=labels, milestone=milestone, assignee=assignee, author=author, since=call.since(since)
    )

    def line(issue: Issue) -> str:
        updated = (since or sort == "updated") and f"updated {day(issue.updated_at)}"
        return issue_line(issue, search.repo, issue.comments and plural(issue.comments, "comment"), updated)

    return await search.issues(f"{state.capitalize()} issues", line, ORDERS[sort], limit)


async def get_issue(call: Call, number: int, repo: RepoName = "") -> Report:
    """Read an issue whole: body, comments, linked pull requests, dependencies and attachments."""
    target = await call.repo(repo)
    issue, said, _ = await together(
        call.gitea.get(Issue, target.api / "issues" / number),
        discussion_of(target, number),
        unless_out_of_scope(target.info()),
    )
    if issue.pull_request:
        said = await discussion_of(target, number, await unless_out_of_scope(reviews_of(target, number)) or ())
    await target.attribute([issue, *said.comments])
    blockers: list[Issue] = []
    blocked: list[Issue] = []
    if any(event.type == "add_dependency" for event in said.events):
        blockers, blocked = await together(related(target, number, "dependencies"), related(target, number, "blocks"))
    kind = "pull request (get_pull_request has its reviews and checks)" if issue.pull_request else "issue"
    return Report(
        f"{target}#{number} {issue.status} {kind}: {one_line(issue.title)}",
        [
            *opening(issue),
            *lines(*(f"Depends on {brief(other, target)}" for other in blockers)),
            *lines(*(f"Blocks {brief(other, target)}" for other in blocked)),
            *mentions(target, said.events),
            *discussion_rows(said),
        ],
    )


async def create_issue(
    call: Call,
    title: str,
    repo: RepoName = "",
    body: str = "",
    labels: Sequence[str] = (),
    assignees: Sequence[str] = (),
    milestone: str = "",
    due_date: Annotated[str, Field(description="YYYY-MM-DD")] = "",
) -> str:
    """Open an issue. Labels, assignees and the milestone go by name; an unknown one creates nothing."""
    target = await call.repo(repo)
    title = checked_title(title)
    due = parse_date("due_date", due_date).date() if due_date else None
    info, known_labels, people, goal, newest = await together(
        target.writable("issues"),
        labels_of(target, wanted=labels),
        pick_users(target, "assignee", assignees),
        find_milestone(target, milestone),
        _newest_issues(target, 1),
    )
    chosen = known_labels.pick_compatible(labels)
    fields = {
        "title": title,
        "body": body,
        "labels": [label.id for label in chosen],
        "assignees": people,
        "milestone": goal and goal.id,
        # Noon in the server's own zone is that day there, summer time or not.
        "due_date": due and datetime.combine(due, time(12), info.updated_at.tzinfo).isoformat(),
    }
    # Gitea recounts a label's and a milestone's issues with each write, and miscounts when two overlap.
    async with call.app.lock(target, "counters"):
        issue = await _open(target, fields, after=max((issue.number for issue in newest), default=0))
    expected = Expected(
        title=title,
        body=body,
        labels=SetChange(frozenset(label.name for label in chosen)),
        assignees=SetChange(frozenset(people)),
        milestone=goal.title if goal else None,
        due_date=str(due) if due else None,
    )
    done = joined(f"Created {target}#{issue.number}", triage(issue), target.link("issues", issue.number), by=" ")
    return confirmed(done, expected.missed_by(issue), why_dropped(info))


async def _open(repo: Repo, fields: Mapping[str, object], after: int) -> Issue:
    async def look_for() -> Issue | None:
        new = [issue for issue in await _newest_issues(repo, PAGE_SIZE) if issue.number > after]
        alike = [issue for issue in new if (issue.title, issue.body) == (fields["title"], fields["body"])]
        return await mine_among(repo.gitea, alike)

    route = repo.api / "issues"
    return await create(
        repo.gitea.write(Issue, "POST", route, fields),
        lambda echo: repo.gitea.get(Issue, route / echo.number),
        look_for,
    )


async def _newest_issues(repo: Repo, count: int) -> list[Issue]:
    return await repo.gitea.unpaged(Issue, (repo.api / "issues").where(type="issues", state="all", page=1, limit=count))
