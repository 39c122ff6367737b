"""Searching code, which Gitea's API does not offer."""

import asyncio
import time
from collections import Counter
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.git.patterns import LinePattern, path_filter
from gitea_mcp_py.output.budget import Report
from gitea_mcp_py.output.words import joined, plural
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.parameters import Context, Glob, Ref, RepoName, check_context
from gitea_mcp_py.tools.search.format import Indexed, Snapshot
from gitea_mcp_py.tools.search.grep import Found, Grep

FIRST_BATCH = 1_500
LATER_BATCH = 30_000


async def search_code(
    call: Call,
    pattern: Annotated[str, Field(description="Literal unless regex")],
    repo: RepoName = "",
    regex: bool = False,
    ignore_case: bool = False,
    glob: Glob = "",
    ref: Ref = "",
    context: Context = 0,
    limit: int = 0,
) -> Report:
    """Search a repository's files, like git grep -n. With context it also reads the code around each match, in the
    same call."""
    target = await call.repo(repo)
    compiled, wanted = LinePattern(pattern, regex=regex, ignore_case=ignore_case), path_filter(glob)
    check_context(context)
    start = call.resume(0, 1)
    revision = await call.revision(target, ref)
    most = max((LATER_BATCH if call.position else FIRST_BATCH) // (1 + context), 200)

    def search(snapshot: Snapshot) -> tuple[Found, list[Indexed]]:
        with snapshot.file:
            chosen = [entry for entry in snapshot.index if wanted(entry.path)]
            files = [entry for entry in chosen if entry.length and not entry.skipped]
            return Grep(snapshot, files, compiled, context, time.monotonic() + call.patience).run(start, most), chosen

    call.status = f"Downloading {target} for its first search"
    snapshot = await call.app.snapshots.open(target, revision.sha, call.patience * 0.9)
    call.status = "Searching"
    async with call.app.snapshots.scan_slots:
        found, chosen = await asyncio.to_thread(search, snapshot)

    if start[0]:
        return Report(f"{target} at {revision}: more matches", found.rows, found.more, limit)
    skipped = Counter(entry.skipped for entry in chosen if entry.skipped)
    head = joined(
        f"{target} at {revision}: {plural(found.lines, 'matching line')}",
        f"in {found.files} of {plural(len(chosen), 'file')}.",
        skipped and f"Not searched: {', '.join(f'{count} {reason}' for reason, count in sorted(skipped.items()))}.",
        not chosen and glob and "No path matches the glob.",
        not found.lines
        and not regex
        and any(sign in pattern for sign in ("|", ".*", "\\"))
        and "The pattern was taken literally: set regex.",
        by=" ",
    )
    return Report(head, found.rows, found.more, limit)
