"""Finds out which server this is, and under which address it publishes itself."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability, Server
from gitea_mcp_py.gitea.addresses import path_on_site, repository_at
from gitea_mcp_py.gitea.client import Gitea, as_page
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import API, SITE, Route
from gitea_mcp_py.gitea.models import Version
from gitea_mcp_py.gitea.swagger import ApiDescription


async def version_of(gitea: Gitea) -> str:
    return (await gitea.get(Version, API / "version")).version


async def server_of(gitea: Gitea) -> Server:
    """Return what the server is and can do. It is examined once for each version that the site reports."""
    return await gitea.facts.recent("server", lambda: gitea.site_reads.once("server", lambda: _examine(gitea)))


async def _examine(gitea: Gitea) -> Server:
    version, known = await version_of(gitea), gitea.facts.server
    if not known or known.version != version:
        is_forgejo, swagger = await gather(
            _is_forgejo(gitea, version), _get_if_published(gitea, SITE / "swagger.v1.json")
        )
        description = ApiDescription.read(swagger) if swagger else None
        known = gitea.facts.server = Server(version, is_forgejo, description)
    return known


async def name_of_server(gitea: Gitea) -> str:
    """Return the server's name and version, without the download of its API description that `server_of` needs."""
    version = await version_of(gitea)
    return str(Server(version, await _is_forgejo(gitea, version), None))


async def can(gitea: Gitea, ability: Ability) -> bool:
    return (await server_of(gitea)).can(ability)


async def _is_forgejo(gitea: Gitea, version: str) -> bool:
    """Return whether the server is Forgejo. Some of its builds lack the version suffix, so its own API is probed."""
    if "+gitea-" in version or version.startswith("1."):
        return "+gitea-" in version
    return bool(await _get_if_published(gitea, Route(("forgejo", "v1", "version"), root="/api")))


async def _get_if_published(gitea: Gitea, route: Route) -> Any:
    """Read a JSON document, or return None if the server does not serve it."""
    try:
        return (await gitea.request_json(Request("GET", route))).data
    except Failure as failure:
        if failure.code in (Code.NOT_FOUND, Code.FORBIDDEN, Code.NOT_GITEA, Code.AUTH):
            return None
        raise


async def public_site(gitea: Gitea) -> str:
    """Return Gitea's ROOT_URL, which its own links start with. It is only shown, never contacted."""
    if not gitea.facts.public_site:
        with suppress(ApiError):
            route = (API / "repos" / "search").where(limit=1)
            for found in as_page(await gitea.request_json(Request("GET", route))).items:
                gitea.facts.public_site = found["html_url"].rsplit("/", 2)[0]
    return gitea.facts.public_site or gitea.site


async def site_of(gitea: Gitea, address: str) -> str:
    """Return the public address if `address` is under it, and otherwise the configured one."""
    if path_on_site(address, gitea.site) is None and path_on_site(address, await public_site(gitea)) is not None:
        return await public_site(gitea)
    return gitea.site


async def repositories_at(gitea: Gitea, remotes: Mapping[str, str]) -> dict[str, str]:
    """Return the repository that each git remote names, leaving out those on other servers."""
    names = {remote: repository_at(url, await site_of(gitea, url)) for remote, url in remotes.items()}
    return {remote: name for remote, name in names.items() if name}
