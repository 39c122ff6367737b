"""`git diff base...head` without git, computed from commits and trees, since Gitea's API has no diff between refs."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from gitea_mcp_py.git.diffs import LEGEND, FileDiff, describe_totals, reading_order
from gitea_mcp_py.git.patterns import path_filter
from gitea_mcp_py.gitea.http.together import gather_all
from gitea_mcp_py.output.report import Position, Report, Row, as_rows
from gitea_mcp_py.output.words import join_parts, plural
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.tools.history.comparison import Change, Changes, Comparison

FILES_IN_A_BATCH = 300
BYTES_IN_A_BATCH = 20_000_000
WALKS_KEPT = 4


@dataclass(frozen=True)
class FilePosition(Position):
    index: int = 0


class ComparisonCache:
    """Keeps the changes between two commits for a comparison's later pages. Each call resolves both commits first."""

    def __init__(self, _app: App) -> None:
        self._recent: dict[tuple[str, str | None, str], Changes] = {}

    async def changes(self, comparison: Comparison) -> Changes:
        key = (comparison.repo.full_name, comparison.old, comparison.new)
        if key not in self._recent:
            changes = await comparison.changes()
            self._recent = dict([*self._recent.items(), (key, changes)][-WALKS_KEPT:])
        return self._recent[key]


async def comparison_report(
    call: Call, head: str, comparison: Comparison, glob: str, opening: Sequence[Row], *, with_lines: bool = True
) -> Report:
    """Compare the next batch of changed files, and return their diffs or only their line counts."""
    start = call.resume(FilePosition()).index
    wanted = path_filter(glob)
    all_changes, remark = await call.app.shared(ComparisonCache).changes(comparison)
    changes = [change for change in all_changes if any(map(wanted, change.paths))]
    changes.sort(key=lambda change: reading_order(change.path))
    batch = _next_batch(changes, start)
    is_whole = len(batch) == len(changes)
    if not is_whole:
        head += f", {plural(len(changes), 'file')}"
    if not with_lines and not is_whole:
        outlines = as_rows(*(change.outline.summary for change in changes))
        return Report(join_parts(head, "too many to count their lines", remark), [*opening, *outlines])

    files = await gather_all(map(comparison.diff, batch))
    head = join_parts(head, describe_totals(files) if is_whole else "", remark)
    if not with_lines:
        return Report(head, [*opening, *as_rows(*(file.summary for file in files))])
    rows = await asyncio.to_thread(_file_rows, files, start, opening)
    end = start + len(batch)
    return Report(head, rows, FilePosition(end) if end < len(changes) else None)


def _next_batch(changes: Sequence[Change], start: int) -> Sequence[Change]:
    """Return the changes to compare in this call. The first of several batches is smaller, to answer sooner."""
    is_first_of_several = not start and len(changes) > FILES_IN_A_BATCH
    batch = changes[start : start + (FILES_IN_A_BATCH // 2 if is_first_of_several else FILES_IN_A_BATCH)]
    running_totals = itertools.accumulate(change.size for change in batch)
    return batch[: max(sum(total <= BYTES_IN_A_BATCH for total in running_totals), 1)]


def _file_rows(files: Sequence[FileDiff], start: int, opening: Sequence[Row]) -> list[Row]:
    rows = [file.row(FilePosition(index) if index else None) for index, file in enumerate(files, start)]
    if start:
        return rows
    return [*opening, Row(LEGEND), *rows] if rows else list(opening)
