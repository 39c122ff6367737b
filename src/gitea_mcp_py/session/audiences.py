"""Finds out who can read a part of a repository."""

from collections.abc import Collection
from enum import IntEnum

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import API, SITE, Route
from gitea_mcp_py.gitea.models import User
from gitea_mcp_py.gitea.repository import Repo, cached
from gitea_mcp_py.output.place import ATTACHMENT, RESTRICTED, Place

# The first pattern that matches decides.
UNITS_BY_ROUTE = {
    "R/hooks|keys|push_mirrors|collaborators|teams|branch_protections|tag_protections|notifications/**": RESTRICTED,
    "R/actions/secrets|variables|runners/**": RESTRICTED,
    "R/issues|labels|milestones|times/**": "issues",
    "R/pulls/**": "pulls",
    "R/wiki/**": "wiki",
    "R/releases/**": "releases",
    "R/actions/**": "actions",
}
RESTRICTED_OUTSIDE_REPOSITORIES = (
    "orgs/*/hooks|actions|teams|members/**",
    "user/actions|hooks|applications|emails|keys|gpg_keys/**",
    "teams|admin|notifications|markdown|markup/**",
)


class Audience(IntEnum):
    """Who can read something. A wider audience is greater."""

    GRANTED = 0
    SIGNED_IN = 1
    ANYONE = 2

    def __str__(self) -> str:
        return ("only those with access", "every signed-in user", "anyone")[self]


def place_of(route: Route) -> Place:
    """Return the place that an API route reads or writes."""
    if route.repository and route.matches("R/**"):
        unit = next((unit for pattern, unit in UNITS_BY_ROUTE.items() if route.matches(pattern)), "code")
        return Place.of(route.repository, unit)
    owner = route.segments[1] if route.matches("org|orgs|users|packages/*/**") else ""
    return Place.of(owner, RESTRICTED if any(map(route.matches, RESTRICTED_OUTSIDE_REPOSITORIES)) else "profile")


async def audience_of(gitea: Gitea, place: Place, default: Audience = Audience.GRANTED) -> Audience:
    """Return who can read a place now, or `default` for a repository that the settings do not let us ask about."""
    if place.is_restricted:
        return Audience.GRANTED
    if place.unit == ATTACHMENT:
        is_open = await _opens_without_token(gitea, SITE / "attachments" / place.repo)
        return Audience.ANYONE if is_open else Audience.GRANTED
    if "/" not in place.repo:
        return await audience_of_owner(gitea, place.repo)
    if not gitea.policy.allows(place.repo):
        return default
    return await _audience_of_unit(Repo(gitea, place.repo), place.unit)


async def narrower_places(gitea: Gitea, destination: Place, places: Collection[Place]) -> dict[Place, Audience]:
    """Return those of the places that fewer people can read than the destination, each with its audience."""
    widest = await audience_of(gitea, destination) if places else Audience.GRANTED
    if widest is Audience.GRANTED:
        return {}
    audiences = await gather_all(audience_of(gitea, place) for place in places)
    return {place: audience for place, audience in zip(places, audiences, strict=True) if audience < widest}


async def audience_of_owner(gitea: Gitea, owner: str) -> Audience:
    """Return who can read the profile and the non-private repositories of a user or organisation. "" is the caller."""
    try:
        visibility = (await gitea.get(User, API / "users" / owner if owner else API / "user")).visibility
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        visibility = "public"
    if visibility == "private":
        return Audience.GRANTED
    return Audience.ANYONE if visibility != "limited" and await _is_site_open(gitea) else Audience.SIGNED_IN


async def is_open_to_strangers(repo: Repo, unit: str = "issues") -> bool:
    """Return whether anyone can post there. On a site that requires sign-in, every user is a colleague."""
    audience = await audience_of(repo.gitea, Place.of(repo, unit))
    return audience is Audience.ANYONE or (audience is Audience.SIGNED_IN and await _is_site_open(repo.gitea))


@cached
async def _audience_of_unit(repo: Repo, unit: str) -> Audience:
    # The flags cannot tell whether the site requires sign-in, or whether a unit is open under Public Access.
    info, is_open = await gather(
        none_if_unreadable(repo.info()), _opens_without_token(repo.gitea, _probe_route(repo, unit))
    )
    if is_open:
        return Audience.ANYONE
    # Gitea calls a repository internal if it is not private itself, but its owner is.
    if not info or info.private or info.internal:
        return Audience.GRANTED
    # A unit that is switched off or empty does not open either, so the repository as a whole decides.
    return Audience.ANYONE if await _opens_without_token(repo.gitea, repo.api) else Audience.SIGNED_IN


def _probe_route(repo: Repo, unit: str) -> Route:
    """Return a cheap request that succeeds only for those who can read this unit."""
    paths = {"code": "languages", "wiki": "wiki/pages", "actions": "actions/tasks"}
    return repo.api.below(paths.get(unit, unit)).where(page=1, limit=1)


async def _is_site_open(gitea: Gitea) -> bool:
    return await _opens_without_token(gitea, API / "version")


async def _opens_without_token(gitea: Gitea, route: Route) -> bool:
    request = Request("GET", route, is_download=True, is_anonymous=True)
    try:
        await gitea.transport.send(request, lambda reply: reply.read_start(100_000))
    except Failure as failure:
        # One badly named file breaks a wiki's list for good. The repository as a whole then decides.
        is_broken_wiki = isinstance(failure, ApiError) and failure.status == 500 and route.matches("R/wiki/pages")
        is_closed = failure.code in (Code.AUTH, Code.FORBIDDEN, Code.NOT_FOUND, Code.NOT_GITEA, Code.CONFLICT)
        if not (is_closed or is_broken_wiki):
            raise
        return False
    return True
