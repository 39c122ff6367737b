"""What the `repo` argument means when it is left out, or is `*` or `owner/*`."""

import asyncio
from pathlib import Path
from typing import NamedTuple

from gitea_mcp_py.config.workspace import Workspace, remote_urls
from gitea_mcp_py.gitea.addresses import repository_at
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.output.words import list_some


class DefaultRepo(NamedTuple):
    name: str = ""
    doubt: str = ""
    """Why it may be the wrong repository. If this is set, a write must name its repository."""


async def guess_repo(gitea: Gitea, workspace: Workspace) -> DefaultRepo:
    guesses = [await _guess_from_checkout(gitea, folder) for folder in workspace.folders]
    found = {guess.name.lower(): guess for guess in guesses if guess.name}
    if not found:
        return DefaultRepo()
    first, *others = found.values()
    if others:
        return DefaultRepo(first.name, f"the workspace also holds {list_some([other.name for other in others], 5)}")
    return DefaultRepo(first.name, first.doubt or workspace.doubt)


async def _guess_from_checkout(gitea: Gitea, folder: Path) -> DefaultRepo:
    names = {}
    for remote, url in (await asyncio.to_thread(remote_urls, folder)).items():
        if name := repository_at(url, await site_of(gitea, url)):
            names[remote] = name
    if not names:
        return DefaultRepo()
    (first, name), *others = names.items()
    for remote, other in others:
        if other.lower() != name.lower() and (remote == "upstream" or first not in ("origin", "upstream")):
            return DefaultRepo(name, f"the checkout's {first} is {name}, and its {remote} is {other}")
    return DefaultRepo(name)
