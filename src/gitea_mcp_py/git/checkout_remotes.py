"""Finds the repositories on this Gitea that the remotes of the user's checkout name."""

import asyncio
import re
from pathlib import Path

from gitea_mcp_py.config.workspace import remote_urls, ssh_hostname
from gitea_mcp_py.gitea.addresses import parse_remote, repository_at
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.site import site_of


async def repositories_of_checkout(gitea: Gitea, folder: Path) -> dict[str, str]:
    """Return the repository that each git remote of a checkout names, leaving out those on other servers."""
    remotes = await asyncio.to_thread(remote_urls, folder)
    names = {remote: await repository_of_remote(gitea, folder, url) for remote, url in remotes.items()}
    return {remote: name for remote, name in names.items() if name}


async def repository_of_remote(gitea: Gitea, folder: Path, url: str) -> str | None:
    """Return the repository at a remote's address. Its host may be an alias in the user's SSH settings."""
    name, address = repository_at(url, await site_of(gitea, url)), parse_remote(url)
    if name or not address or address.is_web:
        return name
    alias = re.split("[:/]", url.split("://")[-1])[0]  # as it is written, since ssh tells letter case apart
    if not (host := await asyncio.to_thread(ssh_hostname, folder, alias)):
        return None
    real = f"ssh://{f'[{host}]' if ':' in host else host}{address.path}"
    return repository_at(real, await site_of(gitea, real))
