"""Hands out snapshots, building each one once, in the background."""

import asyncio
from pathlib import Path

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.tools.search.builder import Builder
from gitea_mcp_py.tools.search.cache import Cache
from gitea_mcp_py.tools.search.format import Snapshot

SCANS_AT_ONCE = 3


class Snapshots:
    def __init__(self, app: App) -> None:
        self.cache = Cache(app.cache, app.settings.cache_mb * 10**6)
        app.on_close.push_async_callback(self.close)
        self.scan_slots = asyncio.Semaphore(SCANS_AT_ONCE)
        """Slow patterns must leave threads for other work."""
        self._largest_repository = app.settings.max_search_mb * 10**6
        self._builds: dict[tuple[str, Path], asyncio.Task[Failure | None]] = {}

    async def open(self, repo: Repo, commit: str, seconds_left: float) -> Snapshot:
        """`commit` must have been resolved with the caller's token just now: that is the check of access."""
        path = self.cache.path(repo.link(), commit)
        if snapshot := await asyncio.to_thread(self.cache.open, path):
            return snapshot
        # A build runs on its caller's token, so no other caller waits for it or sees its errors.
        key = (repo.gitea.transport.token, path)
        if key not in self._builds:
            self._builds[key] = asyncio.create_task(self._build(repo, commit, path))
            self._builds[key].add_done_callback(lambda _: self._builds.pop(key))
        build = self._builds[key]
        await asyncio.wait([build], timeout=seconds_left)
        if build.done() and (failure := build.result()):
            raise failure
        if build.done() and (snapshot := await asyncio.to_thread(self.cache.open, path)):
            return snapshot
        raise Failure(Code.TIMEOUT, f"{repo} is still being downloaded for its first search. That goes on: call again.")

    async def close(self) -> None:
        for build in self._builds.values():
            build.cancel()
        await asyncio.gather(*self._builds.values(), return_exceptions=True)

    async def _build(self, repo: Repo, commit: str, path: Path) -> Failure | None:
        try:
            await Builder(self.cache, repo, commit, self._largest_repository).build(path)
        except Failure as failure:
            return failure
        except OSError as error:
            return Failure(Code.SETUP, f"{path.parent} cannot be written: {error.strerror}. Set GITEA_CACHE_DIR.")
        return None
