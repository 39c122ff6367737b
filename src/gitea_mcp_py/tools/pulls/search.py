"""Listing pull requests."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.drafts import may_conflict
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Issue, Pull
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Report, Row
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import RepoOrEverywhere, Since, parse_period
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.issues.filters import Criteria, Filter
from gitea_mcp_py.tools.issues.rendering import describe_branches, issue_row
from gitea_mcp_py.tools.issues.search import IssueSearch, membership_test


@tool(title="List pull requests", toolset="pull_request", replaces=["GET R/pulls"], links=Takes(LinkKind.PULL_LIST))
async def list_pull_requests(
    call: Call,
    repo: RepoOrEverywhere = "",
    query: Annotated[str, Field(description="Words")] = "",
    state: Literal["open", "closed", "merged", "all"] = "open",
    author: str = "",
    assignee: str = "",
    labels: Sequence[str] = (),
    milestone: str = "",
    base: str = "",
    head: str = "",
    since: Since = "",
    until: str = "",
    review_requested: Annotated[bool, Field(description="Only those awaiting your review")] = False,
    limit: int = 0,
) -> Report:
    """List or search pull requests, newest first, filtered as list_issues does. With state merged, since and until
    apply to the merge."""
    first, last = parse_period(since, until)
    criteria = Criteria(
        query=query,
        labels=labels,
        milestone=milestone,
        assignee=assignee,
        author=author,
        since=first,
        until=None if state == "merged" else last,  # a comment may follow the merge
    )
    listed_state = "closed" if state == "merged" else state
    search = await IssueSearch.create(call, repo, "pulls", listed_state, criteria)
    if state == "merged":
        search = search.with_filters(Filter(partial(_was_merged_between, first, last)))
    title = f"{state.capitalize()} pull requests"
    if target := search.repo:
        base = (await target.get_branch(base)).name if base else ""
        search = search.with_filters(*await _pull_filters(call, listed_state, base, head, review_requested))
        route = (target.api / "pulls").where(state=listed_state, base_branch=base)
        report = await search.report_pulls(title, route, partial(_pull_row, target), limit)
    elif base or head:
        raise Failure(Code.INVALID, "base and head are branches of one repository. Name the repository.")
    else:
        search = search.with_filters(Filter(parameters={"review_requested": review_requested or None}))
        report = await search.report_issues(
            title, lambda pull: issue_row(pull, None, f"author {pull.author_label}", dated=True), limit=limit
        )
    return report.with_pins(since=first, until=last)


async def _pull_filters(call: Call, state: str, base: str, head: str, review_requested: bool) -> list[Filter]:
    """Return the filters that apply only to the pull requests of one repository."""
    filters = []
    if base:
        filters.append(Filter(lambda pull: pull.base.ref == base))  # before 1.24, Gitea ignores the parameter
    if head:
        filters.append(Filter(partial(_comes_from, head)))
    if review_requested:
        mine = (API / "repos" / "issues" / "search").where(type="pulls", state=state, review_requested=True)
        filters.append(Filter(membership_test(await call.gitea.get_all(Issue, mine))))
    return filters


def _pull_row(repo: Repo, pull: Pull) -> Row:
    conflict = "conflict (or unchecked)" if may_conflict(pull) else ""
    return issue_row(pull, repo, f"author {pull.author_label}", describe_branches(pull), conflict, dated=True)


def _was_merged_between(since: datetime | None, until: datetime | None, pull: Issue) -> bool:
    merged_at = pull.ended_at
    if pull.status != "merged" or not merged_at:
        return False
    return (since or merged_at) <= merged_at <= (until or merged_at)


def _comes_from(head: str, pull: Pull) -> bool:
    owner, _, branch = head.strip().rpartition(":")
    is_owners = not owner or pull.head.repository.lower().startswith(f"{owner.lower()}/")
    return is_owners and pull.head.label == branch.removeprefix("refs/heads/")
