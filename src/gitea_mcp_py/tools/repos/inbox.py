"""get_inbox: what needs the user, across repositories."""

from collections import defaultdict
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.client import none_if_unreadable
from gitea_mcp_py.gitea.drafts import may_conflict
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Issue, Repository
from gitea_mcp_py.gitea.pulls import get_current_pull, reviews_of
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.output.report import Row
from gitea_mcp_py.output.words import join_parts, list_some
from gitea_mcp_py.toolkit import Call, Repo, Report, TextOrLink, tool
from gitea_mcp_py.toolkit.batches import report_each
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard
from gitea_mcp_py.tools.issues.rendering import issue_reference, issue_row
from gitea_mcp_py.tools.pulls.merge_verdict import merge_verdict
from gitea_mcp_py.tools.repos.maintenance import maintained_repositories, maintainer_rows

MY_PULLS = "created"
ASSIGNED = "assigned"
# Gitea's filters for the token's user, the most urgent first.
REASONS = {
    "review_requested": "your review is requested",
    MY_PULLS: "",
    "mentioned": "you are mentioned",
    ASSIGNED: "assigned to you",
}


@tool(title="What needs me", toolset="notification")
async def get_inbox(call: Call, repo: Annotated[TextOrLink, Field(description="Default: all")] = "") -> Report:
    """List what needs you, with the reason: review requests, mentions, assignments, and your pull requests that are
    red, have requested changes or are ready. Where you may merge, also a red default branch, unreviewed pull requests
    and held runs."""
    among = await parse_wildcard(call.gitea, repo.strip() or "*")
    only = None if among else await call.repo(repo)
    (issues, filters_by_id), maintained = await gather(
        _find_my_issues(call, only, among.owner if among else ""),
        none_if_unreadable(maintained_repositories(call, only or among)),
    )
    if maintained is None:
        call.journal.remark("The repositories that you maintain could not be read, so they were not looked at.")
    listed = {(issue.repository, issue.number) for issue in issues.values()}

    async def rows_of(item: Issue | Repository) -> list[Row]:
        if isinstance(item, Issue):
            return await rows_of_issue(item)
        return await maintainer_rows(Repo.known(call.gitea, item), listed)

    async def rows_of_issue(issue: Issue) -> list[Row]:
        info = await none_if_unreadable(Repo(call.gitea, issue.repository).info())
        if info and info.archived:
            return []
        filters = filters_by_id[issue.id]
        own = await _what_own_pull_needs(call, issue) if MY_PULLS in filters else ""
        reasons = join_parts(own, *(REASONS[name] for name in filters))
        kind = "pull request" if issue.pull_request else "issue"
        return [issue_row(issue, None, f"{kind} by {issue.author_label}", reasons)] if reasons else []

    urgent = [issue for issue in issues.values() if filters_by_id[issue.id] != [ASSIGNED]]
    only_assigned = [issue for issue in issues.values() if filters_by_id[issue.id] == [ASSIGNED]]
    items: list[Issue | Repository] = [*urgent, *(maintained or ()), *only_assigned]
    places = {id(item): place for place, item in enumerate(items)}
    report = await report_each(
        call,
        f"What needs you in {only or among}",
        items,
        rows_of,
        name=lambda item: item.full_name if isinstance(item, Repository) else issue_reference(item, None),
        key=lambda item: places[id(item)],
    )
    return replace(report, head=report.head if report.more else f"{report.head}: {len(report.rows)}", is_list=True)


async def _find_my_issues(call: Call, only: Repo | None, owner: str) -> tuple[dict[int, Issue], dict[int, list[str]]]:
    """Return the open issues and pull requests that concern the user, and the filters that found each, by id."""
    route = (API / "repos" / "issues" / "search").where(state="open", owner=only.owner if only else owner)
    lists = await gather_all(
        call.gitea.get_all(Issue, route.where(**{name: True}, type="pulls" if name == MY_PULLS else None))
        for name in REASONS
    )
    issues: dict[int, Issue] = {}
    filters_by_id: defaultdict[int, list[str]] = defaultdict(list)
    for name, found in zip(REASONS, lists, strict=True):
        for issue in sorted(found, key=lambda issue: issue.updated_at, reverse=True):
            if not only or is_same_name(issue.repository, only.full_name):
                issues.setdefault(issue.id, issue)
                filters_by_id[issue.id].append(name)
    return issues, filters_by_id


async def _what_own_pull_needs(call: Call, issue: Issue) -> str:
    """Say what one of the user's pull requests needs from them, or return "" if it only waits for others."""
    repo = Repo(call.gitea, issue.repository)
    pull, reviews = await gather(get_current_pull(repo, issue.number), reviews_of(repo, issue.number))
    verdict = await merge_verdict(repo, pull, reviews)
    failed = [check.name for check in verdict.checks.checks if check.failed]
    return join_parts(
        f"failing checks: {list_some(failed, 3)}" if failed else "",
        f"changes requested by {list_some([review.author_label for review in verdict.objections], 3)}"
        if verdict.objections
        else "",
        "still being checked, or a conflict" if may_conflict(pull) else "",
        "" if verdict.obstacles else str(verdict).removeprefix("is ").removesuffix("."),
    )
