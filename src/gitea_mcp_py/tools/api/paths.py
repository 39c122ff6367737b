"""What api_read and api_write share: checking a path that the model wrote before it is sent."""

import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from gitea_mcp_py.gitea.addresses import split_api_path
from gitea_mcp_py.gitea.compact import without_credentials
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.policy.operations import gives_credential
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.toolkit import Call, Code, Failure
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, parse_wildcard

ApiPath = Annotated[str, Field(description="Below /api/v1, with its query")]

DEFAULT_REPO = "repos/{owner}/{repo}"


async def parse_api_route(call: Call, written: str) -> Route:
    """Turn the path or URL that the model wrote into a route. {owner}/{repo} means the default repository."""
    if DEFAULT_REPO in written:
        written = written.replace(DEFAULT_REPO, f"repos/{await call.repo('')}")
    site = await site_of(call.gitea, written.strip()) if "://" in written.partition("?")[0] else call.gitea.site
    path, query = split_api_path(written, site)
    if placeholder := re.search(r"\{[\w-]+\}", path):
        raise Failure(Code.INVALID, f"The path still contains {placeholder[0]}. Put its value there.")
    route = replace(Route.parse(path, query), is_free_form=True)
    if not route.segments:
        raise Failure(Code.INVALID, "The path is empty. search_api finds one.")
    if route.segments[0].lower().partition("/")[0] == "api":
        raise Failure(Code.INVALID, "Only paths below /api/v1 can be reached. search_api finds one.")
    return route


async def wildcard_in(call: Call, route: Route) -> RepoWildcard | None:
    """Return the wildcard in a route below /repos/owner/*, or None for any other route."""
    return await parse_wildcard(call.gitea, "/".join(route.segments[1:3])) if route.matches("R/**") else None


def in_repository(route: Route, full_name: str) -> Route:
    """Return the route with this repository in place of its wildcard."""
    return replace(route, segments=("repos", *full_name.split("/"), *route.segments[3:]))


def redact_answer(route: Route, data: Any) -> Any:
    """Remove the credentials from an answer, unless the operation exists to return one and the user has allowed it."""
    return without_credentials(data, keep=("token", "client_secret") if gives_credential(route) else ())
