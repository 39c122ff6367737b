"""A commit's workflow files."""

import itertools
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.trees import Entry, list_folder, list_tree, read_blob
from gitea_mcp_py.output.choices import is_among, pick
from gitea_mcp_py.tools.ci.workflows import Workflow

# The first that exists hides the others.
WORKFLOW_FOLDERS = (".forgejo/workflows", ".gitea/workflows", ".github/workflows")
MOST_WORKFLOWS = 100


async def workflow_files(repo: Repo, commit: str) -> dict[str, Entry]:
    """By the name under which Actions knows each: its path below the folder."""
    listings = await each(list_folder(repo, commit, folder) for folder in WORKFLOW_FOLDERS)
    if listings[0] and not await can(repo.gitea, Ability.FORGEJO_FOLDER):
        listings[0] = None
    for folder, entries in zip(WORKFLOW_FOLDERS, listings, strict=True):
        if entries:
            inner = [entry for entry in entries if entry.kind == "folder"]
            below = await each(list_tree(repo, entry.sha, recursive=True, prefix=f"{entry.path}/") for entry in inner)
            return {
                entry.path: replace(entry, path=f"{folder}/{entry.path}")
                for entry in itertools.chain(entries, *below)
                if entry.kind == "file" and entry.path.endswith((".yml", ".yaml"))
            }
    return {}


async def workflows_at(repo: Repo, commit: str, fewest: int = 1) -> list[Workflow]:
    """Those that can be parsed, since the others start no run. None are read unless there are `fewest`."""

    async def read() -> list[Workflow]:
        files = list((await workflow_files(repo, commit)).items())[:MOST_WORKFLOWS]
        if len(files) < fewest:
            return []
        sources = await each(read_blob(repo, commit, entry) for _, entry in files)
        workflows = []
        for (name, _), source in zip(files, sources, strict=True):
            with suppress(Failure):
                workflows.append(Workflow.parse(name, source))
        return workflows

    return await repo.once(("workflows", commit, fewest), read)


def pick_workflow(given: str, files: Collection[str], kind: str = "workflow") -> str:
    """By its path, or by its name with or without the ending."""
    name = given.strip().rpartition("/workflows/")[2]
    by_path = [file for file in files if name in (file, file.rpartition(".")[0])]
    by_name = [file for file in files if is_among(name, [PurePosixPath(file).name, PurePosixPath(file).stem])]
    fitting = by_path or by_name
    return fitting[0] if len(fitting) == 1 else pick(kind, name, files)
