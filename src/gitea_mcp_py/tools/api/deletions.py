"""A deletion comes with what restores it. What cannot be brought back is guarded."""

from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Issue, Tag, WikiPage
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import clip, compact_json
from gitea_mcp_py.tools.api.compact import compact, without_credentials
from gitea_mcp_py.tools.api.paths import repo_of

FOR_GOOD = "destroys {} for good"
# Their own address tells all that they hold.
READABLE = (
    "R/releases|labels|milestones/*",
    "R/releases/tags/**",
    "R/issues/comments/*",
    "R/issues/*/labels|times",
    "R/pulls/*/reviews/*",
    "R/pulls/*/reviews/*/comments/*",
    "R/actions/variables/*",
    "orgs/*/actions/variables/*",
    "user/actions/variables/*",
)


async def way_back(gitea: Gitea, request: Request, room: int) -> str:
    """Read before the deletion, and shown after it. "" where nothing is lost."""
    route = _readable_route(request.route)
    if route.matches("R/branches|tags/*/**") or route.matches("R/wiki/page/**"):
        return await _in_git(repo_of(gitea, route), route)
    was = await _read_before_deletion(gitea, route)
    if isinstance(was, dict):
        if was.get("assets") or (route.matches("R/issues/comments/*") and await gitea.get(object, route / "assets")):
            gitea.policy.require_dangerous(request, FOR_GOOD.format("its attached files"))
        if was.get("comments_count") and route.matches("R/pulls/**"):
            gitea.policy.require_dangerous(request, FOR_GOOD.format("its line comments"))
        if route.matches("R/labels|milestones/*"):
            was["was_on_issues"] = await _issues_with(repo_of(gitea, route), was)
    text = compact_json(compact(without_credentials(was)))
    if len(text.encode()) > room:
        gitea.policy.require_dangerous(request, FOR_GOOD.format("more text than a result can keep"))
    return f"To restore it, make it again as it was: {clip(text, room)}" if was else ""


async def _read_before_deletion(gitea: Gitea, route: Route) -> Any:
    """Return what is about to be deleted, or None if deleting it loses nothing."""
    if route.matches("R/issues/*/times/*"):
        times = await gitea.get_all(dict[str, Any], replace(route, segments=route.segments[:-1]))
        return [entry for entry in times if str(entry["id"]) == route.segments[-1]]
    if route.matches("R/issues/*/times"):
        return await gitea.get_all(object, route)
    return await gitea.get_or_none(object, route) if any(map(route.matches, READABLE)) else None


def _readable_route(route: Route) -> Route:
    route = replace(route, query=(), is_free_form=False)
    if route.matches("R/issues/*/comments/*"):  # an older address of the same comment
        return replace(route, segments=(*route.segments[:4], *route.segments[5:]))
    return route


async def _in_git(repo: Repo, route: Route) -> str:
    if route.matches("R/wiki/**"):
        page = await repo.gitea.get(WikiPage, route)
        return f"Its text stays in the wiki's git history, at the revision {page.revision}."
    if route.matches("R/branches/**"):
        branch = await repo.branch("/".join(route.segments[4:]))
        return f"To restore it: create_branch {compact_json({'branch': branch.name, 'from_ref': branch.sha})}"
    tag = await repo.gitea.get(Tag, route)
    body = {"tag_name": tag.name, "target": tag.sha, "message": clip(tag.message, 2000)}
    return f"To restore it: api_write POST {repo.api.path}/tags {compact_json(body)}"


async def _issues_with(repo: Repo, thing: Mapping[str, Any]) -> list[int]:
    route = (repo.api / "issues").where(state="all")
    if "title" in thing:
        issues = await repo.gitea.get_all(Issue, route.where(milestones=thing["id"]))
        return [issue.number for issue in issues if issue.milestone and issue.milestone.id == thing["id"]]
    issues = await repo.gitea.get_all(Issue, route.where(labels=thing["name"]))
    return [issue.number for issue in issues if thing["id"] in map(attrgetter("id"), issue.labels)]
