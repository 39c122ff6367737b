"""Remarks on requests that Gitea answers with success, although they do less than they seem to."""

from typing import Any

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.access import grants_of
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.words import list_some
from gitea_mcp_py.toolkit import Call, Repo
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, repositories_in
from gitea_mcp_py.toolkit.writes.read_back import exists

# A protection stores each of these lists, but uses it only if the switch is on.
SWITCHES_BY_LIST = {
    "status_check_contexts": "enable_status_check",
    "push_whitelist_usernames": "enable_push_whitelist",
    "push_whitelist_teams": "enable_push_whitelist",
    "merge_whitelist_usernames": "enable_merge_whitelist",
    "merge_whitelist_teams": "enable_merge_whitelist",
    "approvals_whitelist_username": "enable_approvals_whitelist",
    "approvals_whitelist_teams": "enable_approvals_whitelist",
}
ONLY_QUEUED = (
    "The sync was only queued, and the API does not say whether it works. mirror_updated is the time of the last "
    "attempt, even a failed one, so compare the commits with the source's."
)


async def remarks_on_effect(call: Call, request: Request, stored: Any) -> list[str]:
    route, body = request.route, request.body if isinstance(request.body, dict) else {}
    if route.matches("R/mirror-sync|push_mirrors-sync"):
        return [ONLY_QUEUED]
    if request.method == "DELETE" and (route.matches("orgs/*/members/*") or route.matches("R/collaborators/*")):
        return [await _describe_remaining_access(call, route)]
    if route.matches("admin/hooks") and "is_system_webhook" not in str(body.get("config")):
        return ['It is only copied into new repositories. One for all needs "is_system_webhook": "true" in its config.']
    if not isinstance(stored, dict):
        return []
    if "hooks" in route.segments and stored.get("active") is False:
        return ['The webhook is off, so it sends nothing. To switch it on, set "active": true.']
    off = {switch for name, switch in SWITCHES_BY_LIST.items() if body.get(name) and stored.get(switch) is False}
    if "enable_push_whitelist" in off and stored.get("enable_push") is False:
        off.add("enable_push")
    return [f"{switch} is off, so its list has no effect. Set it to true." for switch in sorted(off)]


async def _describe_remaining_access(call: Call, route: Route) -> str:
    """Say what a user can still reach after being removed from an organisation or from one repository."""
    login = route.segments[-1]
    if route.repository:
        grants = await grants_of(Repo(call.gitea, route.repository), login)
        return f"@{login} still has {grants}." if grants else ""
    repos = await repositories_in(call.gitea, RepoWildcard(route.segments[1]))
    routes = [Repo(call.gitea, info.full_name).api / "collaborators" / login for info in repos]
    answers = await gather_all(exists(call.gitea, route) for route in routes)
    kept = [info.full_name for info, is_there in zip(repos, answers, strict=True) if is_there]
    if not kept:
        return f"@{login} is a collaborator of none of its repositories."
    advice = f"Remove each with DELETE /repos/{kept[0]}/collaborators/{login}."
    return f"@{login} is still a collaborator of {list_some(kept, 100)}. {advice}"
