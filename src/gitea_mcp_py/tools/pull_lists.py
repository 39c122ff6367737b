"""Listing pull requests."""

from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Issue, Pull
from gitea_mcp_py.gitea.names import labels_of, login_of
from gitea_mcp_py.gitea.route import API
from gitea_mcp_py.text.budget import Report
from gitea_mcp_py.views.issue_search import IssueSearch
from gitea_mcp_py.views.issues import branches, issue_line
from gitea_mcp_py.views.listing import listing
from gitea_mcp_py.views.parameters import EVERYWHERE, RepoOrEverywhere, State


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
    if repo.strip() == EVERYWHERE:
        if base:
            raise Failure(Code.INVALID, "base is a branch of one repository. Name the repository, or leave base out.")
        search = await IssueSearch.start(call, repo, "pulls", state)
        search.route = search.route.where(review_requested=review_requested or None)
        await search.narrow(labels=labels, author=author)
        return await search.report(head, lambda pull: issue_line(pull, None, f"author {pull.by}"), limit=limit)

    target = await call.repo(repo)
    route = (target.api / "pulls").where(state=state)
    tests: list[Callable[[Pull], bool]] = []
    if base:
        base = (await target.branch(base)).name
        route = route.where(base_branch=base)
        tests.append(lambda pull: pull.base.ref == base)  # before 1.24, Gitea ignores the parameter
    if author:
        login = await login_of(call.gitea, author)
        route = route.where(poster=login)
        tests.append(lambda pull: pull.author.lower() == login.lower())
    if labels:  # Gitea would join them with "or"
        wanted = {label.name for label in (await labels_of(target)).pick(labels)}
        tests.append(lambda pull: wanted <= {label.name for label in pull.labels})
    if review_requested:
        mine = (API / "repos" / "issues" / "search").where(type="pulls", state=state, review_requested=True)
        awaiting = {(pull.repository, pull.number) for pull in await call.gitea.all(Issue, mine)}
        tests.append(lambda pull: (pull.base.repository, pull.number) in awaiting)

    def line(pull: Pull) -> str:
        return issue_line(pull, target, f"author {pull.by}", branches(pull))

    return await listing(call, Pull, route, line, head=f"{head} in {target}", tests=tests, limit=limit)
