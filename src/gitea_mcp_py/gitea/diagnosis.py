"""Gitea gives the same bare 404 for a dozen causes. These look-ups, made only after a refusal, tell them apart."""

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.messages import Refusal
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.repository import Repo, archived, empty
from gitea_mcp_py.gitea.route import API_ROOT, Route
from gitea_mcp_py.gitea.transport import not_gitea
from gitea_mcp_py.gitea.versions import server_of
from gitea_mcp_py.text.remotes import FULL_NAME

NO_ISSUE = "issue or pull request #{}. list_issues shows the numbers"
NO_PULL_REQUEST = "pull request #{}. list_pull_requests shows the numbers; an issue is read with get_issue"
# Each message takes the first number in the path.
MISSING_THINGS = {
    "R/issues/*": NO_ISSUE,
    "R/issues/*/timeline|comments|assets": NO_ISSUE,
    "R/pulls/*": NO_PULL_REQUEST,
    "R/pulls/*/reviews": NO_PULL_REQUEST,
    "R/actions/runs/*": "run with the id {}. The number in a run's web address may not be its id",
    "R/actions/jobs/*": "job with the id {}. get_ci_status shows the ids",
}


async def diagnose(gitea: Gitea, refusal: Refusal) -> Failure:
    """A failure that names the cause, or the refusal itself if there is no more to learn."""
    route = refusal.request.route
    try:
        if refusal.is_unknown_route and route.root == API_ROOT:
            return await _unknown_route(gitea, refusal)
        name = route.repository or ""
        if refusal.code not in (Code.AUTH, Code.SCOPE) and route.matches("R/**") and FULL_NAME.fullmatch(name):
            return _in_repository(await Repo(gitea, name).info(), refusal)
    except Failure as found:
        if found.code in (Code.NOT_FOUND, Code.NOT_GITEA) and not isinstance(found, Refusal):
            return found
    return refusal


def switched_off(repository: Repository, route: Route) -> Failure | None:
    units = (
        ("R/issues/**", "Issues are", repository.has_issues and not repository.external_tracker),
        ("R/pulls/**", "Pull requests are", repository.has_pull_requests),
        ("R/wiki/**", "The wiki is", repository.has_wiki and not repository.external_wiki),
        ("R/releases/**", "Releases are", repository.has_releases),
        ("R/actions/**", "Actions are", repository.has_actions),
        ("R/git|contents|commits|branches|tags/**", "Code is", repository.has_code),
    )
    for pattern, unit, is_on in units:
        if not is_on and route.matches(pattern):
            name = repository.full_name
            return Failure(Code.UNSUPPORTED, f"{unit} switched off in {name}, or kept elsewhere. See its settings.")
    return None


async def _unknown_route(gitea: Gitea, refusal: Refusal) -> Failure:
    try:
        server = await server_of(gitea)
    except Refusal as second:
        return not_gitea(gitea.site, "404") if second.status == 404 else second
    if reason := server.lacks(refusal.request.route):
        return Failure(Code.UNSUPPORTED, f"{refusal.request} is not offered. {reason}")
    return Failure(Code.NOT_FOUND, f"{server} has no operation {refusal.request}. search_api finds the right one.")


def _in_repository(repository: Repository, refusal: Refusal) -> Failure:
    route, name = refusal.request.route, repository.full_name
    if repository.archived and refusal.request.is_write:
        return archived(name)
    if refusal.status in (403, 404) and (off := switched_off(repository, route)):
        return off
    if repository.empty and refusal.status in (400, 404, 409) and route.matches("R/git|contents|commits|pulls/**"):
        return empty(name)
    if refusal.status == 404 and (number := next(filter(str.isdecimal, route.segments[3:]), None)):
        for pattern, thing in MISSING_THINGS.items():
            if route.matches(pattern):
                return Failure(Code.NOT_FOUND, f"{name} has no {thing.format(number)}.")
    return refusal
