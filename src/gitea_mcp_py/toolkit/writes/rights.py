"""Refuses a request that the token surely could not carry out, before the user is asked to allow it."""

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.access import team_at
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Model
from gitea_mcp_py.gitea.names import describe_own_token, my_user
from gitea_mcp_py.gitea.repository import repo_of

FOR_REPOSITORY_ADMINS = (
    "R",
    "R/transfer",
    "R/issues/*",
    "R/hooks|keys|push_mirrors|push_mirrors-sync|collaborators|teams|branch_protections|tag_protections/**",
    "R/actions/secrets|runners/**",
    "R/pulls/*/reviews/*/dismissals",
)
FOR_OWNERS = ("orgs/*", "orgs/*/rename|hooks|teams|members|blocks|labels|actions/**", "teams/*", "teams/*/members/*")
# The first pattern that matches decides.
SCOPES = {
    "admin/**": "admin",
    "R/issues|labels|milestones/**": "issue",
    "R/**": "repository",
    "orgs|teams/**": "organization",
    "packages/**": "package",
    "user/**": "user",
}


class _OrganisationRights(Model):
    is_owner: bool = False


async def require_rights(gitea: Gitea, request: Request) -> None:
    """Raise if the user lacks the role that a guarded request needs, or the token its scope.

    What cannot be read lets it pass. An earlier request of the same batch may yet create that.
    """
    role, scope = await gather(_missing_role(gitea, request.route), _missing_scope(gitea, request))
    if scope:
        raise Failure(Code.SCOPE, f"Nothing was sent: {request} needs a token with the scope {scope}. Tell the user.")
    if role:
        raise Failure(Code.FORBIDDEN, f"Nothing was sent: only {role} can do {request}. Ask one of them.")


async def _missing_role(gitea: Gitea, route: Route) -> str:
    if any(map(route.matches, FOR_REPOSITORY_ADMINS)):
        info = await none_if_unreadable(repo_of(gitea, route).info())
        return f"the admins of {info.full_name}" if info and not info.can_admin else ""
    if not (route.matches("admin/**") or any(map(route.matches, FOR_OWNERS))):
        return ""
    me, team = await gather(none_if_unreadable(my_user(gitea)), team_at(gitea, route))
    if not me or me.is_admin or (route.matches("teams/**") and not team):
        return ""
    if route.matches("admin/**"):
        return "the site's admins"
    organisation = team.organisation if team else route.segments[1]
    own = API / "users" / me.login / "orgs" / organisation / "permissions"
    rights = await none_if_unreadable(gitea.get(_OrganisationRights, own))
    return f"the owners of {organisation}" if rights and not rights.is_owner else ""


async def _missing_scope(gitea: Gitea, request: Request) -> str:
    """Return the scope that a write needs and the token lacks. Only Gitea from 1.27 tells a token's scopes."""
    kind = next((kind for pattern, kind in SCOPES.items() if request.route.matches(pattern)), "")
    if not (kind and request.is_write):
        return ""
    token = await gitea.site_reads.once("token", lambda: none_if_unreadable(describe_own_token(gitea)))
    return f"write:{kind}" if token and token.scopes and not {"all", f"write:{kind}"} & set(token.scopes) else ""
