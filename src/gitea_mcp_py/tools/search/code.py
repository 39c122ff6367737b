"""Searching code, which Gitea's API does not offer."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.git.patterns import LinePattern, path_filter
from gitea_mcp_py.gitea.links import CODE_LINKS
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.output.words import joined, plural
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import Context, Glob, Ref, RepoName, check_context
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.search.format import Indexed, Snapshot
from gitea_mcp_py.tools.search.grep import Found, Grep, GrepPosition
from gitea_mcp_py.tools.search.snapshots import Snapshots

FIRST_BATCH = 1_500
LATER_BATCH = 30_000


@tool(title="Search code", scope="search", links=Takes(*CODE_LINKS, path="glob"))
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
    start = call.resume(GrepPosition())
    revision = await target.resolve(ref)
    most = max((LATER_BATCH if call.is_continued else FIRST_BATCH) // (1 + context), 200)

    def search(snapshot: Snapshot) -> tuple[Found, list[Indexed]]:
        with snapshot.file:
            chosen = [entry for entry in snapshot.index if wanted(entry.path)]
            files = [entry for entry in chosen if entry.length and not entry.skipped]
            return Grep(snapshot, files, compiled, context, time.monotonic() + call.seconds_left).run(
                start, most
            ), chosen

    call.progress.status = f"Downloading {target} for its first search"
    snapshot = await call.app.part(Snapshots).open(target, revision.sha, call.seconds_left * 0.9)
    call.progress.status = "Searching"
    async with call.app.part(Snapshots).scan_slots:
        found, chosen = await asyncio.to_thread(search, snapshot)

    summary = "more matches" if start.offset else _summary(found, chosen, glob, "" if regex else pattern)
    report = Report(f"{target} at {revision}: {summary}", found.rows, found.more, limit)
    return report.about(target, revision.sha, ref=revision.sha)


def _summary(found: Found, chosen: Sequence[Indexed], glob: str, literal: str) -> str:
    skipped = Counter(entry.skipped for entry in chosen if entry.skipped)
    looks_like_regex = any(sign in literal for sign in ("|", ".*", "\\"))
    return joined(
        plural(found.lines, "matching line"),
        f"in {found.files} of {plural(len(chosen), 'file')}.",
        skipped and f"Not searched: {', '.join(f'{count} {reason}' for reason, count in sorted(skipped.items()))}.",
        not chosen and glob and "No path matches the glob.",
        not found.lines and looks_like_regex and "The pattern was taken literally: set regex.",
        by=" ",
    )
