"""Listing, reading and opening issues."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, time
from typing import Annotated, Any, Literal

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.gitea.messages import Refusal
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.gitea.names import find_milestone, labels_of, pick_users
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.together import together
from gitea_mcp_py.text.budget import Report, lines
from gitea_mcp_py.text.dates import parse_date
from gitea_mcp_py.text.words import day, joined, one_line, plural
from gitea_mcp_py.views.issue_search import IssueSearch
from gitea_mcp_py.views.issues import (
    NEEDS_WRITE_ACCESS,
    Expected,
    brief,
    checked_title,
    discussion,
    issue_line,
    links,
    opening,
    timeline,
    triage,
)
from gitea_mcp_py.views.outcome import confirmed
from gitea_mcp_py.views.parameters import RepoName, RepoOrEverywhere, Since, State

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
    query: Annotated[str, Field(description="Words in the title, body or comments; lags a few seconds")] = "",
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
    await search.narrow(labels=labels, milestone=milestone, assignee=assignee, author=author, since=since)
    await search.words(query)

    def line(issue: Issue) -> str:
        updated = (since or sort == "updated") and f"updated {day(issue.updated_at)}"
        return issue_line(issue, search.repo, issue.comments and plural(issue.comments, "comment"), updated)

    return await search.report(f"{state.capitalize()} issues", line, ORDERS[sort], limit)


async def get_issue(call: Call, number: int, repo: RepoName = "") -> Report:
    """Read an issue whole: body, comments, linked pull requests, dependencies and attachments."""
    target = await call.repo(repo)
    issue, events = await together(call.gitea.get(Issue, target.api / "issues" / number), timeline(target, number))
    blockers: list[Issue] = []
    blocked: list[Issue] = []
    if any(event.type == "add_dependency" for event in events):
        blockers, blocked = await together(_related(target, number, "dependencies"), _related(target, number, "blocks"))
    kind = "pull request (get_pull_request has its reviews and checks)" if issue.pull_request else "issue"
    return Report(
        f"{target}#{number} {issue.status} {kind}: {one_line(issue.title)}",
        [
            *opening(issue),
            *lines(*(f"Depends on {brief(other, target)}" for other in blockers)),
            *lines(*(f"Blocks {brief(other, target)}" for other in blocked)),
            *links(target, events),
            *discussion(events),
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
    info, known_labels, people, goal = await together(
        target.writable(),
        labels_of(target, wanted=labels),
        pick_users(target, "assignee", assignees),
        find_milestone(target, milestone),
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
    issue = await call.gitea.write(Issue, "POST", target.api / "issues", fields)
    expected = Expected(
        title=title,
        body=body,
        labels={label.name for label in chosen},
        assignees=set(people),
        milestone=goal.title if goal else None,
        due_date=str(due) if due else None,
    )
    done = joined(f"Created {target}#{issue.number}", triage(issue), target.link("issues", issue.number), by=" ")
    return confirmed(done, expected.missed_by(issue), NEEDS_WRITE_ACCESS)


async def _related(repo: Repo, number: int, relation: str) -> list[Issue]:
    try:
        return await repo.gitea.all(Issue, repo.api / "issues" / number / relation)
    except Refusal as refusal:
        if refusal.status != 404:  # dependencies have since been switched off
            raise
        return []
