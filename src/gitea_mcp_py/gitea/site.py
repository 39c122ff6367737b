"""Finds out which server this is, and under which address it publishes itself."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability, Server, is_known_release
from gitea_mcp_py.gitea.addresses import parse_remote, path_on_site
from gitea_mcp_py.gitea.client import Gitea, as_page
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import API, API_ROOT, SITE, Route
from gitea_mcp_py.gitea.models import PublicAddresses, Version
from gitea_mcp_py.gitea.swagger import ApiDescription

UNSET_DOMAIN = "localhost"
"""What Gitea calls itself if its admin has set no domain. That says nothing about where users reach it."""


async def version_of(gitea: Gitea) -> str:
    return (await gitea.get(Version, API / "version")).version


async def server_of(gitea: Gitea) -> Server:
    """Return what the server is and can do. It is examined once for each version that the site reports."""
    return await gitea.facts.recent("server", lambda: gitea.site_reads.once("server", lambda: _examine(gitea)))


async def _examine(gitea: Gitea) -> Server:
    version, known = await version_of(gitea), gitea.facts.server
    if not known or known.version != version:
        is_forgejo, description = await gather(
            _is_forgejo(gitea, version), skip() if is_known_release(version) else _description_at(gitea, version)
        )
        known = gitea.facts.server = Server(version, is_forgejo, description)
    return known


async def description_of(gitea: Gitea) -> ApiDescription | None:
    """Return the server's description of its API, or None if it publishes none."""
    return await _description_at(gitea, (await server_of(gitea)).version)


async def _description_at(gitea: Gitea, version: str) -> ApiDescription | None:
    async def download() -> ApiDescription | None:
        swagger = await _get_if_published(gitea, SITE / "swagger.v1.json")
        return ApiDescription.read(swagger) if swagger else None

    return await gitea.facts.descriptions.once(version, download)


async def name_of_server(gitea: Gitea) -> str:
    """Return the server's name and version, without the download of its API description that `server_of` may need."""
    version = await version_of(gitea)
    return str(Server(version, await _is_forgejo(gitea, version), None))


async def can(gitea: Gitea, ability: Ability) -> bool:
    return (await server_of(gitea)).can(ability)


async def _is_forgejo(gitea: Gitea, version: str) -> bool:
    """Return whether the server is Forgejo. Some of its builds lack the version suffix, so its own API is probed."""
    if "+gitea-" in version or version.startswith("1.") or is_known_release(version):
        return "+gitea-" in version
    return bool(await _get_if_published(gitea, Route(("version",), root="/api/forgejo/v1")))


async def _get_if_published(gitea: Gitea, route: Route) -> Any:
    """Read a JSON document, or return None if the server does not serve it."""
    try:
        return (await gitea.request_json(Request("GET", route))).data
    except Failure as failure:
        if failure.code in (Code.NOT_FOUND, Code.FORBIDDEN, Code.NOT_GITEA, Code.AUTH):
            return None
        raise


async def public_site(gitea: Gitea) -> str:
    """Return Gitea's ROOT_URL, at which its users know it. It is only shown, never contacted."""
    addresses = await _public_addresses(gitea)
    if not addresses:
        return gitea.site
    root_url = addresses.url.partition(f"{API_ROOT}/repos/")[0]
    return addresses.html_url.rsplit("/", 2)[0] if urlsplit(root_url).hostname == UNSET_DOMAIN else root_url


async def site_of(gitea: Gitea, address: str) -> str:
    """Return the public or SSH address of this server if `address` is under it, and otherwise the configured one."""
    if path_on_site(address, gitea.site) is not None:
        return gitea.site
    if path_on_site(address, public := await public_site(gitea)) is not None:
        return public
    addresses, remote = await _public_addresses(gitea), parse_remote(address)
    ssh = parse_remote(addresses.ssh_url) if addresses else None
    is_on_ssh_host = ssh and remote and not remote.is_web and remote.hostname == ssh.hostname != UNSET_DOMAIN
    return ssh.site if ssh and is_on_ssh_host else gitea.site


async def _public_addresses(gitea: Gitea) -> PublicAddresses | None:
    """Read the addresses of any one repository, since no setting of the API tells the site's."""

    async def read() -> PublicAddresses | None:
        with suppress(ApiError):
            route = (API / "repos" / "search").where(limit=1)
            for found in as_page(await gitea.request_json(Request("GET", route))).items:
                return PublicAddresses.model_validate(found)
        return None

    gitea.facts.public_addresses = gitea.facts.public_addresses or await gitea.site_reads.once("addresses", read)
    return gitea.facts.public_addresses
