"""The bare mirrors in the cache. Any number of processes can share them."""

import asyncio
import hashlib
import os
import tempfile
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from gitea_mcp_py.config.cache_room import make_room
from gitea_mcp_py.config.folders import private_folder
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.mirror import Mirror
from gitea_mcp_py.git.process import Git, NoGit, usable_git
from gitea_mcp_py.git.remote import Remote
from gitea_mcp_py.gitea.http.shared_work import SharedWork
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import size


class Mirrors:
    def __init__(self, cache: Path, most_bytes: int, largest_repository: int) -> None:
        self._cache, self._most_bytes, self._largest = cache, most_bytes, largest_repository
        self._program = ""
        self._downloads: SharedWork[Path] = SharedWork()
        self._upkeep: dict[Path, asyncio.Task[None]] = {}

    async def has(self, repo: Repo) -> bool:
        return self._path(await repo.info(), repo.gitea.site, wiki=False).exists()

    async def open(
        self, remote: Remote, seconds: float, commits: Collection[str], refs: Mapping[str, str] | None
    ) -> Mirror:
        """It holds these commits, and if `refs` are given just those branches or tags.

        They must have been read with the caller's token just now: that is the check of access.
        """
        info = await remote.repo.info()
        git = Git(await self._git(), self._path(info, remote.repo.gitea.site, wiki=remote.name != info.full_name))
        if not git.folder.exists() and info.size * 1024 > self._largest:
            raise NoGit(
                Code.TOO_LARGE,
                f"{info.full_name} has {size(info.size * 1024)}, over the {size(self._largest)} that is fetched for "
                "git. The user can raise GITEA_MAX_MIRROR_MB.",
            )
        mirror, deadline = Mirror(git, remote), time.monotonic() + seconds
        is_fetched = False
        while not git.folder.exists() or await mirror.lacks(commits) or not (is_fetched or await mirror.has_refs(refs)):
            if is_fetched:
                raise await git.failure("fetch", "missing object after a fetch")
            try:
                is_fetched = await self._downloads.join(
                    git.folder, partial(self._download, mirror, commits, refs), deadline
                )
            except TimeoutError:
                raise NoGit(
                    Code.TIMEOUT, f"{remote.name} is still being fetched for git. That goes on: call again."
                ) from None
        with suppress(OSError):
            os.utime(git.folder)
        return mirror

    @asynccontextmanager
    async def scratch(self, remote: Remote) -> AsyncIterator[Mirror]:
        """An empty repository, for a push that needs no history."""
        program, object_format = await self._git(), (await remote.repo.info()).object_format_name
        with self._draft() as draft:
            git = Git(program, Path(draft, "git"))
            await git.run("init", "--bare", "--quiet", "--template=", f"--object-format={object_format}")
            yield Mirror(git, remote)

    async def close(self) -> None:
        await self._downloads.close()
        for task in self._upkeep.values():
            task.cancel()
        await asyncio.gather(*self._upkeep.values(), return_exceptions=True)

    async def _git(self) -> str:
        if not self._program:
            self._program, _ = await usable_git()
        return self._program

    def _path(self, info: Repository, site: str, *, wiki: bool) -> Path:
        # By id, since a name can pass to another repository.
        key = hashlib.sha256(f"{site} {info.id} {info.created_at.timestamp()} {wiki}".encode()).hexdigest()[:24]
        return self._cache / "mirrors" / f"{key}.git"

    def _draft(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(
            ".draft", dir=private_folder(self._cache / "mirrors"), ignore_cleanup_errors=True
        )

    async def _download(self, mirror: Mirror, commits: Collection[str], refs: Mapping[str, str] | None) -> None:
        git, remote = mirror.git, mirror.remote
        is_new = not git.folder.exists()
        if is_new:
            await self._clone(git, remote)
        if not await mirror.has_refs(refs):
            await remote.fetch(git, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        if missing := await mirror.lacks(commits):
            await remote.fetch(git, *(f"+{sha}:refs/fetched/{sha}" for sha in missing))
        running = self._upkeep.get(git.folder)
        if not running or running.done():
            self._upkeep[git.folder] = asyncio.create_task(self._keep_up(git))
        await asyncio.to_thread(make_room, self._cache, self._most_bytes, keep=git.folder)

    async def _clone(self, git: Git, remote: Remote) -> None:
        with self._draft() as draft:
            fresh = replace(git, folder=Path(draft, "git"))
            await remote.clone(fresh)
            # Git reads some settings from the files at HEAD, which need not be the commit that is asked about.
            (fresh.folder / "HEAD").write_text("ref: refs/none/none\n", encoding="utf-8")
            with suppress(OSError):  # another process was first
                fresh.folder.rename(git.folder)

    async def _keep_up(self, git: Git) -> None:
        """The graph speeds up blame and a file's history. Nothing waits for it."""
        with suppress(Failure, OSError):
            await git.configured(("gc.writeCommitGraph", "false")).run("gc", "--auto", "--quiet", may_give=None)
            await git.run("commit-graph", "write", "--reachable", "--changed-paths", "--split", may_give=None)
