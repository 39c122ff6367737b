"""Finding paths."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.addresses import CODE_LINKS
from gitea_mcp_py.gitea.repository import Revision
from gitea_mcp_py.gitea.trees import Entry, list_tree, tree_page
from gitea_mcp_py.output.report import Position, Row
from gitea_mcp_py.output.words import plural
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.toolkit import Call, Glob, Ref, Repo, RepoName, Report, Takes, tool

ENTRIES_IN_A_BATCH = 3_000


@dataclass(frozen=True)
class TreePosition(Position):
    page: int = 1
    page_size: int = 0
    """The size that the first page had."""


@tool(title="Find files", toolset="repository", replaces=["GET R/git/trees/*"], links=Takes(*CODE_LINKS, path="glob"))
async def get_repository_tree(call: Call, repo: RepoName = "", ref: Ref = "", glob: Glob = "") -> Report:
    """Find files by path, at any depth. Give a glob: without one, every file is listed."""
    target = await call.repo(repo)
    wanted = path_filter(glob)
    revision = await target.resolve(ref)
    if glob:
        files = _without_folders(await list_tree(target, revision.sha, recursive=True))
        rows = await asyncio.to_thread(lambda: [Row(str(entry)) for entry in files if wanted(entry.path)])
        report = Report(f"{target} at {revision}: {len(rows)} of {plural(len(files), 'file')}", rows, is_list=True)
    else:
        report = await _list_all_files(target, revision, call.resume(TreePosition()))
    return report.with_source(target.place(), revision.sha, ref=revision.sha)


async def _list_all_files(repo: Repo, revision: Revision, at: TreePosition) -> Report:
    read = partial(tree_page, repo, revision.sha, recursive=True)
    entries, total = await read(at.page)
    page_size = at.page_size or len(entries) or 1
    last_page = math.ceil(total / page_size)
    following = at.page + math.ceil(ENTRIES_IN_A_BATCH / page_size)
    for more, _ in await gather_all(map(read, range(at.page + 1, min(following, last_page + 1)))):
        entries += more
    files = _without_folders(entries)
    count = plural(len(files), "file") if len(entries) >= total else f"{total} files and folders"
    return Report(
        f"{repo} at {revision}: {count}",
        [Row(str(entry), at=at) for entry in files],
        TreePosition(following, page_size) if following <= last_page else None,
        is_list=True,
    )


def _without_folders(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.kind != "folder"]
