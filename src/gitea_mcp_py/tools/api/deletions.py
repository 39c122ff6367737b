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

PERMANENT = "permanently destroys {}"
# A GET on the same path returns everything that a DELETE removes.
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


async def prepare_deletion(gitea: Gitea, request: Request, budget: int) -> str:
    """Read what is about to be deleted, and return how to restore it. Refuse if it could not be restored."""
    route = _readable_route(request.route)
    if route.matches("R/branches|tags/*/**") or route.matches("R/wiki/page/**"):
        return await _how_to_restore_from_git(repo_of(gitea, route), route)
    deleted = await _read_before_deletion(gitea, route)
    if isinstance(deleted, dict):
        if deleted.get("assets") or (
            route.matches("R/issues/comments/*") and await gitea.get(object, route / "assets")
        ):
            gitea.policy.require_dangerous(request, PERMANENT.format("its attached files"))
        if deleted.get("comments_count") and route.matches("R/pulls/**"):
            gitea.policy.require_dangerous(request, PERMANENT.format("its line comments"))
        if route.matches("R/labels|milestones/*"):
            deleted["was_on_issues"] = await _issues_using(repo_of(gitea, route), deleted)
    text = compact_json(compact(without_credentials(deleted)))
    if len(text.encode()) > budget:
        gitea.policy.require_dangerous(request, PERMANENT.format("more text than a result can keep"))
    return f"To restore it, create it again with these values: {clip(text, budget)}" if deleted else ""


async def _read_before_deletion(gitea: Gitea, route: Route) -> Any:
    """Return what is about to be deleted, or None if deleting it loses nothing."""
    if route.matches("R/issues/*/times/*"):
        times = await gitea.get_all(dict[str, Any], replace(route, segments=route.segments[:-1]))
        return [entry for entry in times if str(entry["id"]) == route.segments[-1]]
    if route.matches("R/issues/*/times"):
        return await gitea.get_all(object, route)
    return await gitea.get_or_none(object, route) if any(map(route.matches, READABLE)) else None


def _readable_route(route: Route) -> Route:
    """Return the route at which the thing that is being deleted can be read."""
    route = replace(route, query=(), is_free_form=False)
    if route.matches("R/issues/*/comments/*"):  # an older address of the same comment
        return replace(route, segments=(*route.segments[:4], *route.segments[5:]))
    return route


async def _how_to_restore_from_git(repo: Repo, route: Route) -> str:
    if route.matches("R/wiki/**"):
        page = await repo.gitea.get(WikiPage, route)
        return f"Its text stays in the wiki's git history, at the revision {page.revision}."
    if route.matches("R/branches/**"):
        branch = await repo.get_branch("/".join(route.segments[4:]))
        return f"To restore it: create_branch {compact_json({'branch': branch.name, 'from_ref': branch.sha})}"
    tag = await repo.gitea.get(Tag, route)
    body = {"tag_name": tag.name, "target": tag.sha, "message": clip(tag.message, 2000)}
    return f"To restore it: api_write POST {repo.api.path}/tags {compact_json(body)}"


async def _issues_using(repo: Repo, thing: Mapping[str, Any]) -> list[int]:
    """Return the numbers of the issues that have this label or milestone."""
    route = (repo.api / "issues").where(state="all")
    if "title" in thing:
        issues = await repo.gitea.get_all(Issue, route.where(milestones=thing["id"]))
        return [issue.number for issue in issues if issue.milestone and issue.milestone.id == thing["id"]]
    issues = await repo.gitea.get_all(Issue, route.where(labels=thing["name"]))
    return [issue.number for issue in issues if thing["id"] in map(attrgetter("id"), issue.labels)]
