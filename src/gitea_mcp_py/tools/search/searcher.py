"""One search, in the commit of any repository."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gitea_mcp_py.git.patterns import LinePattern
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.tools.search.format import Snapshot
from gitea_mcp_py.tools.search.grep import ContextLines, Grep, GrepPosition, Matches
from gitea_mcp_py.tools.search.snapshots import Snapshots


class SearchResult(NamedTuple):
    found: Matches
    files: int
    skipped: Counter[str]
    """How many files were not searched, by the reason."""


@dataclass(frozen=True)
class Searcher:
    call: Call
    pattern: LinePattern
    wanted: Callable[[str], bool]
    around: ContextLines
    max_rows: int
    names_repository: bool = False

    async def search(self, repo: Repo, commit: str, start: GrepPosition, seconds: float) -> SearchResult:
        """Search one commit, and wait up to `seconds` for its snapshot to be downloaded."""
        snapshots = self.call.app.shared(Snapshots)
        self.call.progress.status = f"Downloading {repo} for its first search"
        snapshot = await snapshots.open(repo, commit, seconds)
        self.call.progress.status = "Searching"
        async with snapshots.scan_slots:
            return await asyncio.to_thread(self._scan, snapshot, start, f"{repo} " if self.names_repository else "")

    def _scan(self, snapshot: Snapshot, start: GrepPosition, prefix: str) -> SearchResult:
        with snapshot.file:
            chosen = [entry for entry in snapshot.index if self.wanted(entry.path)]
            files = [entry for entry in chosen if entry.length and not entry.skipped]
            grep = Grep(snapshot, files, self.pattern, self.around, time.monotonic() + self.call.seconds_left, prefix)
            skipped = Counter(entry.skipped for entry in chosen if entry.skipped)
            return SearchResult(grep.run(start, self.max_rows), len(chosen), skipped)


def describe_skipped_files(skipped: Counter[str]) -> str:
    reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(skipped.items()))
    return f"Not searched: {reasons}." if skipped else ""
