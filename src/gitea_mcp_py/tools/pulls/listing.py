"""Listing pull requests."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Issue, Pull
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import RepoOrEverywhere, State
from gitea_mcp_py.toolkit.tool import tool
from gitea_mcp_py.tools.issues.filters import IssueSearch, among
from gitea_mcp_py.tools.issues.rendering import branches, issue_line


@tool(title="List pull requests", scope="pull_request", replaces=["GET R/pulls"])
async def list_pull_requests(
    call: Call,
    repo: RepoOrEverywhere = "",
    state: State = "open",
    author: str = "",
    labels: Sequence[str] = (),
    base: str = "",
    review_requested: Annotated[bool, Field(description="Only those awaiting your review")] = False,
    limit: int = 0,
) -> Report:
    """List pull requests, newest first. All filters must match; @me is you."""
    head = f"{state.capitalize()} pull requests"
    search = await IssueSearch.start(call, repo, "pulls", state)
    await search.narrow(labels=labels, author=author)
    target = search.repo
    if not target:
        if base:
            raise Failure(Code.INVALID, "base is a branch of one repository. Name the repository, or leave base out.")
        search.route = search.route.where(review_requested=review_requested or None)
        return await search.issues(head, lambda pull: issue_line(pull, None, f"author {pull.by}"), limit=limit)

    if base:
        base = (await target.branch(base)).name
        search.filters.append(lambda pull: pull.base.ref == base)  # before 1.24, Gitea ignores the parameter
    if review_requested:
        mine = (API / "repos" / "issues" / "search").where(type="pulls", state=state, review_requested=True)
        search.filters.append(among(await call.gitea.get_all(Issue, mine)))

    def line(pull: Pull) -> str:
        return issue_line(pull, target, f"author {pull.by}", branches(pull))

    return await search.pulls(head, (target.api / "pulls").where(state=state, base_branch=base), line, limit)
