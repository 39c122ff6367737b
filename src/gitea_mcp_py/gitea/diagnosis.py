"""Gitea gives the same bare 404 for a dozen causes. These look-ups, made only after a refusal, tell them apart."""

import re

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import FULL_NAME
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Refusal
from gitea_mcp_py.gitea.http.route import API, API_ROOT, Route
from gitea_mcp_py.gitea.models import AttachmentSettings
from gitea_mcp_py.gitea.repository import Repo, archived, empty, read_only, switched_off
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.gitea.transport import not_gitea

# Each message takes the number that follows the path.
MISSING_THINGS = {
    "issues/comments": "comment {}. get_issue shows the ids",
    "issues": "issue or pull request #{}. list_issues shows the numbers",
    "pulls": "pull request #{}. list_pull_requests shows the numbers; an issue is read with get_issue",
    "actions/runs": "run with the id {}. The number in a run's web address may not be its id",
    "actions/jobs": "job with the id {}. get_ci_status shows the ids",
}
WRITES_CODE = "R/contents|diffpatch|branches/**"
DECODED_SLASH = (
    "a proxy before Gitea turns %2F into a slash. In nginx, pass the address on as it came: Gitea's guide to reverse "
    "proxies shows how."
)


async def diagnose(gitea: Gitea, refusal: Refusal) -> Failure:
    """A failure that names the cause, or the refusal itself if there is no more to learn."""
    route = refusal.request.route
    try:
        if refusal.is_unknown_route and route.root == API_ROOT:
            return await _unknown_route(gitea, refusal)
        name = route.repository or ""
        if refusal.code not in (Code.AUTH, Code.SCOPE) and route.matches("R/**") and FULL_NAME.fullmatch(name):
            return await _in_repository(Repo(gitea, name), refusal)
    except Failure as found:
        if found.code in (Code.NOT_FOUND, Code.NOT_GITEA) and not isinstance(found, Refusal):
            return found
    return refusal


async def _unknown_route(gitea: Gitea, refusal: Refusal) -> Failure:
    try:
        server = await server_of(gitea)
    except Refusal as second:
        return not_gitea(gitea.site, "404") if second.status == 404 else second
    route = refusal.request.route
    if route.has_encoded_slash and await decodes_slashes(gitea):
        return Failure(Code.UNSUPPORTED, f"{refusal.request} cannot reach Gitea: {DECODED_SLASH}")
    if reason := server.lacks(route):
        return Failure(Code.UNSUPPORTED, f"{refusal.request} is not offered. {reason}")
    return Failure(Code.NOT_FOUND, f"{server} has no operation {refusal.request}. search_api finds the right one.")


async def decodes_slashes(gitea: Gitea) -> bool:
    try:
        await gitea.get(object, API / "licenses" / "no/such")
    except Refusal as refusal:
        return refusal.is_unknown_route
    return False


async def _in_repository(repo: Repo, refusal: Refusal) -> Failure:
    info, request, route = await repo.info(), refusal.request, refusal.request.route
    if info.archived and request.is_write:
        return archived(info.full_name)
    if refusal.status == 404 and route.segments[-1] == "assets":
        attachments = await repo.gitea.get(AttachmentSettings, API / "settings" / "attachment")
        if not attachments.enabled:
            return Failure(Code.UNSUPPORTED, "Attachments are switched off on this server. Put the text in a comment.")
    if refusal.status in (403, 404) and (off := switched_off(info, route)):
        return off
    if refusal.status == 403 and request.is_write and not info.can_push and route.matches(WRITES_CODE):
        return read_only(info.full_name)
    if info.empty and refusal.status in (400, 404, 409) and route.matches("R/git|contents|commits|pulls/**"):
        return empty(info.full_name)
    if refusal.status == 404:
        return await _missing_thing(repo, route) or refusal
    return refusal


async def _missing_thing(repo: Repo, route: Route) -> Failure | None:
    """A 404 below a thing does not show that the thing itself is absent."""
    for path, message in MISSING_THINGS.items():
        if found := re.match(rf"{path}/(\d+)(/|\.|$)", "/".join(route.segments[3:])):
            if found[2] and await repo.gitea.find(object, repo.api.below(path) / found[1]) is not None:
                return None
            return Failure(Code.NOT_FOUND, f"{repo} has no {message.format(found[1])}.")
    return None
