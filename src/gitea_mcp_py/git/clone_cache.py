"""The cache of bare clones. Any number of processes can share it."""

import asyncio
import hashlib
import tempfile
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from gitea_mcp_py.concurrency import SingleFlight, gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.attributes import is_attributes_file
from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.git.process import Git, GitUnavailable, find_usable_git
from gitea_mcp_py.git.remote import Remote
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.trees import list_folder, tree_page
from gitea_mcp_py.output.words import format_size
from gitea_mcp_py.storage import disk_size, ensure_private_folder, evict_to_fit, mark_in_use

HEAVY_COMMANDS_AT_ONCE = 3
SECONDS_BETWEEN_SIZE_CHECKS = 0.5


class CloneCache:
    def __init__(self, cache: Path, max_bytes: int, largest_repository: int) -> None:
        self._cache, self._max_bytes, self._largest = cache, max_bytes, largest_repository
        self._program = ""
        self._heavy_slots = asyncio.Semaphore(HEAVY_COMMANDS_AT_ONCE)
        self._downloads: SingleFlight[Path] = SingleFlight()
        self._upkeep: dict[Path, asyncio.Task[None]] = {}

    async def has(self, repo: Repo) -> bool:
        return self._path(await repo.info(), repo.gitea.site, wiki=False).exists()

    async def open(
        self, remote: Remote, seconds: float, commits: Collection[str], refs: Mapping[str, str] | None
    ) -> Clone:
        """Return a clone that has these commits and exactly these `refs`, and fetch whatever it lacks.

        The commits and refs must have just been read with the caller's token, since that is the check of access.
        """
        info = await remote.repo.info()
        folder = self._path(info, remote.repo.gitea.site, wiki=remote.name != info.full_name)
        git = Git(await self._git_program(), folder, self._heavy_slots)
        # Gitea's size includes LFS files, which are not cloned. Where there may be any, only the clone's size tells.
        if not folder.exists() and info.size * 1024 > self._largest and not await _may_use_lfs(remote.repo):
            self._check_size(info.full_name, info.size * 1024)
        clone, deadline = Clone(git, remote), time.monotonic() + seconds
        is_fetched = False
        mark_in_use(git.folder)
        while (
            not git.folder.exists() or await clone.missing_commits(commits) or not (is_fetched or clone.has_refs(refs))
        ):
            if is_fetched:
                raise await git.failure("fetch", "missing object after a fetch")
            try:
                is_fetched = await self._downloads.run(
                    git.folder, partial(self._download, clone, commits, refs), deadline
                )
            except TimeoutError:
                raise GitUnavailable(
                    Code.TIMEOUT,
                    f"{remote.name} is still being cloned. That continues in the background, so call again.",
                ) from None
        mark_in_use(git.folder)
        return clone

    @asynccontextmanager
    async def empty(self, remote: Remote) -> AsyncIterator[Clone]:
        """Make an empty temporary repository, for a push that needs no history."""
        program, object_format = await self._git_program(), (await remote.repo.info()).object_format_name
        with self._temporary_folder() as draft:
            git = Git(program, Path(draft, "git"))
            await git.run("init", "--bare", "--quiet", "--template=", f"--object-format={object_format}")
            yield Clone(git, remote)

    async def close(self) -> None:
        await self._downloads.close()
        for task in self._upkeep.values():
            task.cancel()
        await asyncio.gather(*self._upkeep.values(), return_exceptions=True)

    async def _git_program(self) -> str:
        if not self._program:
            self._program, _ = await find_usable_git()
        return self._program

    def _path(self, info: Repository, site: str, *, wiki: bool) -> Path:
        # By id, since a name can pass to another repository.
        key = hashlib.sha256(f"2 {site} {info.id} {info.created_at.timestamp()} {wiki}".encode()).hexdigest()[:24]
        return self._cache / "mirrors" / f"{key}.git"

    def _temporary_folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(
            ".draft", dir=ensure_private_folder(self._cache / "mirrors"), ignore_cleanup_errors=True
        )

    async def _download(self, clone: Clone, commits: Collection[str], refs: Mapping[str, str] | None) -> None:
        """Clone the repository if needed, and fetch the commits and refs that the clone lacks."""
        git, remote = clone.git, clone.remote
        is_new = not git.folder.exists()
        if is_new:
            await self._clone(git, remote)
        if refs and not clone.has_refs(refs):
            await clone.set_refs(refs)
        if missing := await clone.missing_commits(commits):
            await remote.fetch(git, [f"+{sha}:refs/fetched/{sha}" for sha in missing])
        running = self._upkeep.get(git.folder)
        if not running or running.done():
            self._upkeep[git.folder] = asyncio.create_task(self._optimise(git))
        await asyncio.to_thread(evict_to_fit, self._cache, self._max_bytes, keep=git.folder)

    async def _clone(self, git: Git, remote: Remote) -> None:
        """Clone into a temporary folder and then move it into place, so that nobody sees half a clone."""
        with self._temporary_folder() as draft:
            fresh = replace(git, folder=Path(draft, "git"))
            cloning = asyncio.create_task(remote.clone(fresh))
            try:
                while not (await asyncio.wait([cloning], timeout=SECONDS_BETWEEN_SIZE_CHECKS))[0]:
                    self._check_size(remote.name, await asyncio.to_thread(disk_size, fresh.folder))
                await cloning
            finally:
                cloning.cancel()
                await asyncio.wait([cloning])
            self._check_size(remote.name, await asyncio.to_thread(disk_size, fresh.folder))
            # Git reads some settings from the files at HEAD, which need not be the commit that is asked about.
            (fresh.folder / "HEAD").write_text("ref: refs/none/none\n", encoding="utf-8")
            with suppress(OSError):  # another process was first
                fresh.folder.rename(git.folder)

    def _check_size(self, name: str, size: int) -> None:
        if size > self._largest:
            raise GitUnavailable(
                Code.TOO_LARGE,
                f"{name} has {format_size(size)} or more, over the {format_size(self._largest)} that may be cloned "
                "with git. The user can raise GITEA_MAX_MIRROR_MB.",
            )

    async def _optimise(self, git: Git) -> None:
        """Pack the clone and write its commit graph, which speeds up blame and a file's history."""
        with suppress(Failure, OSError):
            await git.with_config(("gc.writeCommitGraph", "false")).run("gc", "--auto", "--quiet", ok_statuses=None)
            await git.run("commit-graph", "write", "--reachable", "--changed-paths", "--split", ok_statuses=None)


async def _may_use_lfs(repo: Repo) -> bool:
    commit = (await repo.resolve()).sha
    top, (first, _) = await gather(list_folder(repo, commit, ""), tree_page(repo, commit, 1, recursive=True))
    return any(is_attributes_file(entry.path) for entry in [*(top or ()), *first])
