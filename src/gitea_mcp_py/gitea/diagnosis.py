"""Finds the cause of an error, since Gitea gives the same bare 404 for a dozen causes."""

import re

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import FULL_NAME
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API, API_ROOT, Route
from gitea_mcp_py.gitea.models import AttachmentSettings
from gitea_mcp_py.gitea.repository import (
    Repo,
    archived_error,
    disabled_unit_error,
    empty_repository_error,
    read_only_error,
)
from gitea_mcp_py.gitea.site import can, server_of
from gitea_mcp_py.gitea.transport import not_gitea_error

# Each message takes the number that follows the path.
MISSING_THINGS = {
    "issues/comments": "comment {}. get_issue shows the ids",
    "issues": "issue or pull request #{}. list_issues shows the numbers",
    "pulls": "pull request #{}. list_pull_requests shows the numbers; an issue is read with get_issue",
    "actions/runs": "run with the id {}. The number in a run's web address may not be its id",
    "actions/jobs": "job with the id {}. get_ci_status shows the ids",
}
WRITES_CODE = "R/contents|diffpatch|branches/**"
OPEN_WHILE_ARCHIVED = "R/transfer|collaborators|teams|hooks|keys|topics|forks|generate|subscription/**"
DECODED_SLASH = (
    "a proxy in front of Gitea turns %2F into a slash. In nginx, pass the address on as it came: "
    "Gitea's guide to reverse "
    "proxies shows how."
)


async def diagnose(gitea: Gitea, error: ApiError) -> Failure:
    """Return a failure that names the cause of an error, or the error itself if no more can be learnt."""
    route = error.request.route
    try:
        if error.is_unknown_route and route.root == API_ROOT:
            return await _diagnose_unknown_route(gitea, error)
        if error.status == 401 and route.is_free_form:
            await gitea.get(object, API / "settings" / "ui")  # which fails too if the token is the cause
            cause = "The token is valid, so this operation needs a password, or the site's settings forbid it."
            return Failure(Code.FORBIDDEN, f"Gitea refused {error.request} ({error.detail}). {cause}")
        name = route.repository or ""
        if error.code not in (Code.AUTH, Code.SCOPE) and route.matches("R/**") and FULL_NAME.fullmatch(name):
            return await _diagnose_in_repository(Repo(gitea, name), error)
    except Failure as found:
        if found.code in (Code.NOT_FOUND, Code.NOT_GITEA) and not isinstance(found, ApiError):
            return found
    return error


async def _diagnose_unknown_route(gitea: Gitea, error: ApiError) -> Failure:
    """Explain a route that the server does not know. It may be too old, behind a proxy, or not Gitea."""
    try:
        server = await server_of(gitea)
    except ApiError as second:
        return not_gitea_error(gitea.site, "404") if second.status == 404 else second
    route = error.request.route
    if route.has_encoded_slash and await proxy_decodes_slashes(gitea):
        return Failure(Code.UNSUPPORTED, f"{error.request} cannot reach Gitea: {DECODED_SLASH}")
    if reason := server.explain_unknown_route(route):
        return Failure(Code.UNSUPPORTED, f"{error.request} is not offered. {reason}")
    return Failure(Code.NOT_FOUND, f"{server} has no operation {error.request}. search_api finds the right one.")


async def proxy_decodes_slashes(gitea: Gitea) -> bool:
    try:
        await gitea.get(object, API / "licenses" / "no/such")
    except ApiError as error:
        return error.is_unknown_route
    return False


async def _diagnose_in_repository(repo: Repo, error: ApiError) -> Failure:
    """Explain an error by the repository's state: it may be archived or empty, or have a unit switched off."""
    info, request, route = await repo.info(), error.request, error.request.route
    if info.archived and request.is_write and not route.matches(OPEN_WHILE_ARCHIVED):
        return archived_error(info.full_name)
    if error.status == 404 and route.segments[-1] == "assets":
        attachments = await repo.gitea.get(AttachmentSettings, API / "settings" / "attachment")
        if not attachments.enabled:
            return Failure(Code.UNSUPPORTED, "Attachments are switched off on this server. Put the text in a comment.")
    if error.status in (403, 404) and (off := disabled_unit_error(info, route)):
        return off
    if error.status == 403 and (cause := await _diagnose_forbidden(repo, error)):
        return cause
    if info.empty and error.status in (400, 404, 409) and route.matches("R/git|contents|commits|pulls/**"):
        return empty_repository_error(info.full_name)
    if error.status == 404:
        return await _diagnose_missing_item(repo, route) or error
    return error


async def _diagnose_forbidden(repo: Repo, error: ApiError) -> Failure | None:
    """Explain a 403 by the user's rights or the token's limits. Return None if neither is the cause."""
    info, request = await repo.info(), error.request
    failure = None
    if request.is_write and not info.can_push and request.route.matches(WRITES_CODE):
        failure = read_only_error(info)
    if not re.search("owner|permission", error.detail) or not await can(repo.gitea, Ability.LIMITED_TOKENS):
        return failure
    # Forgejo refuses a limited token in the same words as a user without the right.
    advice = "Create a token for all repositories under Settings > Applications."
    if info.can_admin and "admin" in error.detail:
        return Failure(Code.FORBIDDEN, f"{request} needs a token that is not limited to certain repositories. {advice}")
    doubt = "If you have that access already, this token is limited to certain repositories."
    return Failure(Code.FORBIDDEN, f"{(failure or error).message} {doubt} {advice}")


async def _diagnose_missing_item(repo: Repo, route: Route) -> Failure | None:
    """Return an error that names the missing issue, comment, run or job, after checking that it really is missing."""
    for path, message in MISSING_THINGS.items():
        if found := re.match(rf"{path}/(\d+)(/|\.|$)", "/".join(route.segments[3:])):
            if found[2] and await repo.gitea.get_or_none(object, repo.api.below(path) / found[1]) is not None:
                return None
            return Failure(Code.NOT_FOUND, f"{repo} has no {message.format(found[1])}.")
    return None
