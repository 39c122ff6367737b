"""Listing pull requests."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Issue, Pull
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.dates import parse_period
from gitea_mcp_py.toolkit.parameters import RepoOrEverywhere, Since
from gitea_mcp_py.toolkit.tool import tool
from gitea_mcp_py.tools.issues.drafts import is_draft
from gitea_mcp_py.tools.issues.rendering import branches, issue_line
from gitea_mcp_py.tools.issues.search import IssueSearch, among


@tool(title="List pull requests", scope="pull_request", replaces=["GET R/pulls"])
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
    """List or search pull requests, newest first, filtered as list_issues does. With state merged, since and until go
    by the merge."""
    title = f"{state.capitalize()} pull requests"
    first, last = parse_period(since, until)
    listed_as = "closed" if state == "merged" else state
    search = await IssueSearch.start(call, repo, "pulls", listed_as)
    await search.narrow(
        query=query,
        labels=labels,
        milestone=milestone,
        assignee=assignee,
        author=author,
        since=first,
        until=None if state == "merged" else last,  # a comment may follow the merge
    )
    if state == "merged":
        search.merged_between(first, last)
    target = search.repo
    if not target:
        if base or head:
            raise Failure(Code.INVALID, "base and head are branches of one repository. Name the repository.")
        search.route = search.route.where(review_requested=review_requested or None)
        return await search.issues(
            title, lambda pull: issue_line(pull, None, f"author {pull.by}", dated=True), limit=limit
        )

    if base:
        base = (await target.branch(base)).name
        search.filters.append(lambda pull: pull.base.ref == base)  # before 1.24, Gitea ignores the parameter
    if head:
        search.filters.append(partial(_comes_from, head))
    if review_requested:
        mine = (API / "repos" / "issues" / "search").where(type="pulls", state=listed_as, review_requested=True)
        search.filters.append(among(await call.gitea.get_all(Issue, mine)))

    def line(pull: Pull) -> str:
        # Gitea calls a draft unmergeable too, and one that it has not checked since the base moved.
        may_conflict = pull.state == "open" and not pull.mergeable and not is_draft(pull)
        remarks = (f"author {pull.by}", branches(pull), may_conflict and "conflict (or unchecked)")
        return issue_line(pull, target, *remarks, dated=True)

    return await search.pulls(title, (target.api / "pulls").where(state=listed_as, base_branch=base), line, limit)


def _comes_from(head: str, pull: Pull) -> bool:
    owner, _, branch = head.strip().rpartition(":")
    is_owners = not owner or pull.head.repository.lower().startswith(f"{owner.lower()}/")
    return is_owners and pull.head.label == branch.removeprefix("refs/heads/")
