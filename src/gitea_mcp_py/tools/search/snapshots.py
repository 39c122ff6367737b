"""Hands out snapshots, building each one once, in the background."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.shared_work import SingleFlight
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.tools.search.builder import SnapshotBuilder
from gitea_mcp_py.tools.search.cache import SnapshotFolder
from gitea_mcp_py.tools.search.format import Snapshot

SCANS_AT_ONCE = 3
BUILDS_AT_ONCE = 6
MAX_ATTEMPTS = 20


class Snapshots:
    def __init__(self, app: App) -> None:
        self.cache = SnapshotFolder(app.cache, app.settings.cache_mb * 10**6)
        self.scan_slots = asyncio.Semaphore(SCANS_AT_ONCE)
        """Limits concurrent scans, so that slow patterns leave threads for other work."""
        self._largest_repository = app.settings.max_search_mb * 10**6
        self._build_slots = asyncio.Semaphore(BUILDS_AT_ONCE)
        self._builds = SingleFlight[Path]()
        app.on_close.push_async_callback(self._builds.close)

    async def open(self, repo: Repo, commit: str, seconds_left: float) -> Snapshot:
        """Open a commit's snapshot, and build it if needed.

        The commit must have just been resolved with the caller's token.
        """
        path = self.cache.path(repo.link(), commit)
        deadline = time.monotonic() + seconds_left
        # If another caller's download fails, this one tries with its own token.
        with suppress(TimeoutError):
            for _ in range(MAX_ATTEMPTS):
                if snapshot := await asyncio.to_thread(self.cache.open, path):
                    return snapshot
                await self._builds.run(path, partial(self._build, repo, commit, path), deadline)
        raise Failure(
            Code.TIMEOUT,
            f"{repo} is still being downloaded for its first search. That continues in the background, so call again.",
        )

    async def _build(self, repo: Repo, commit: str, path: Path) -> None:
        try:
            async with self._build_slots:
                await SnapshotBuilder(self.cache, repo, commit, self._largest_repository).build(path)
        except OSError as error:
            message = f"{path.parent} cannot be written: {error.strerror}. Set GITEA_CACHE_DIR."
            raise Failure(Code.SETUP, message) from None
