"""A comparison without git, in batches of files."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from gitea_mcp_py.git.diffs import LEGEND, FileDiff, reading_order, totals
from gitea_mcp_py.git.patterns import path_filter
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.output.report import Position, Report, Row, lines
from gitea_mcp_py.output.words import joined, plural
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.tools.history.comparison import Change, Comparison

FILES_IN_A_BATCH = 300
BYTES_IN_A_BATCH = 20_000_000
WALKS_KEPT = 4


@dataclass(frozen=True)
class FilePosition(Position):
    index: int = 0


class TreeWalks:
    """The changes between two commits, kept for the comparison's later batches. Each call has resolved both first."""

    def __init__(self, _app: App) -> None:
        self._recent: dict[tuple[str, str | None, str], tuple[list[Change], str]] = {}

    async def changes(self, comparison: Comparison) -> list[Change]:
        key = (comparison.repo.full_name, comparison.old, comparison.new)
        if key not in self._recent:
            walked = await comparison.changes(), comparison.remark
            self._recent = dict([*self._recent.items(), (key, walked)][-WALKS_KEPT:])
        changes, comparison.remark = self._recent[key]
        return changes


async def comparison_report(
    call: Call, head: str, comparison: Comparison, glob: str, opening: Sequence[Row], *, with_lines: bool = True
) -> Report:
    start = call.resume(FilePosition()).index
    wanted = path_filter(glob)
    all_changes = await call.app.part(TreeWalks).changes(comparison)
    changes = [change for change in all_changes if any(wanted(side.path) for side in change.sides)]
    changes.sort(key=lambda change: reading_order(change.path))

    is_first_of_several = not start and len(changes) > FILES_IN_A_BATCH
    batch = changes[start : start + (FILES_IN_A_BATCH // 2 if is_first_of_several else FILES_IN_A_BATCH)]
    weights = itertools.accumulate(sum(side.size for side in change.sides) for change in batch)
    batch = batch[: max(sum(weight <= BYTES_IN_A_BATCH for weight in weights), 1)]
    is_whole = len(batch) == len(changes)
    head = joined(head, not is_whole and plural(len(changes), "file"))
    if not with_lines and not is_whole:
        outlines = lines(*(change.outline.summary for change in changes))
        return Report(joined(head, "too many to count their lines", comparison.remark), [*opening, *outlines])

    files = await each(map(comparison.diff, batch))
    head = joined(head, is_whole and totals(files), comparison.remark)
    if not with_lines:
        return Report(head, [*opening, *lines(*(file.summary for file in files))])
    positions = [FilePosition(index) if index else None for index in range(start, start + len(files))]
    rows = await asyncio.to_thread(list, map(FileDiff.row, files, positions))
    if not start:
        rows = [*opening, *lines(rows and LEGEND), *rows]
    end = start + len(batch)
    return Report(head, rows, FilePosition(end) if end < len(changes) else None)
