"""The assignments that Gitea silently removes when someone loses access to a repository."""

from collections.abc import Sequence
from dataclasses import replace

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.models import Issue, Repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import list_some, plural

DEPARTURES = ("R/collaborators/*", "orgs|teams/*/members/*")
NAMES_LISTED = 40
UNKNOWN = "Gitea also takes them off the issues that they can no longer be assigned to. This token cannot list those."


def is_departure(request: Request) -> bool:
    return request.method == "DELETE" and any(map(request.route.matches, DEPARTURES))


async def assignments_at_stake(gitea: Gitea, request: Request) -> list[Issue] | None:
    """Return a departing user's issues and pull requests in the repositories that they leave, or None if unknown."""
    route = request.route

    async def read() -> list[Issue]:
        names = [route.repository or ""]
        if not route.matches("R/**"):
            listing = replace(route, segments=(*route.segments[:2], "repos"), query=())
            names = [found.full_name for found in await gitea.get_all(Repository, listing)]
        return await _assigned_in(gitea, names, route.segments[-1])

    return await gitea.site_reads.once(("assignments", route.path), lambda: none_if_unreadable(read()))


async def describe_threatened_assignments(gitea: Gitea, request: Request) -> str:
    """Say which assignments a request may remove, or return ""."""
    issues = await assignments_at_stake(gitea, request) if is_departure(request) else []
    if not issues:
        return UNKNOWN if issues is None else ""
    return (
        f"Gitea then removes their {plural(len(issues), 'assignment')}, except where they keep access in another way: "
        f"{_list_issues(issues)}."
    )


async def describe_lost_assignments(gitea: Gitea, request: Request, before: Sequence[Issue] | None) -> str:
    """Read which of the earlier assignments are gone, and say so."""
    if before is None:
        return UNKNOWN
    login = request.route.segments[-1]
    kept = {issue.id for issue in await _assigned_in(gitea, list({issue.repository for issue in before}), login)}
    lost = [issue for issue in before if issue.id not in kept]
    return f"Gitea has removed {plural(len(lost), 'assignment')} of @{login}: {_list_issues(lost)}." if lost else ""


async def _assigned_in(gitea: Gitea, repositories: Sequence[str], login: str) -> list[Issue]:
    async def read(name: str) -> list[Issue]:
        try:
            return await gitea.get_all(Issue, (Repo(gitea, name).api / "issues").where(state="all", assigned_by=login))
        except Failure as failure:
            if failure.code is not Code.NOT_FOUND:  # its issues and pull requests are switched off
                raise
            return []

    return [issue for issues in await gather_all(map(read, repositories)) for issue in issues]


def _list_issues(issues: Sequence[Issue]) -> str:
    """Name the issues, the open ones first."""
    ordered = sorted(issues, key=lambda issue: (issue.state != "open", issue.repository, issue.number))
    return list_some([f"{issue.repository}#{issue.number}" for issue in ordered], NAMES_LISTED)
