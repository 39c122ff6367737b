"""Diffs as reports, for commits, comparisons and pull requests alike."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from gitea_mcp_py.git.diffs import LEGEND, describe_totals, reading_order
from gitea_mcp_py.git.spool import DiffSpool, SpooledFile
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.report import Position, Row, as_rows
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.storage import ensure_private_folder
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.toolkit import Call, Report
from gitea_mcp_py.tools.history.folded_diffs import DiffFile, Folded, Sides, fold_files

PIECE = 150_000
FIRST_BATCH = 200_000
LATER_BATCH = 600_000


@dataclass(frozen=True)
class DiffPosition(Position):
    file: int = 0
    offset: int = 0
    """The offset in that file's hunks."""
    old_line: int = 0
    new_line: int = 0


@asynccontextmanager
async def download_diff(call: Call, route: Route, largest: int | None = None) -> AsyncIterator[DiffSpool]:
    """Download a diff from Gitea into a temporary file."""
    with tempfile.TemporaryFile(dir=ensure_private_folder(call.app.cache / "snapshots")) as file:
        spool = DiffSpool(file, largest)
        await call.gitea.download(route, lambda reply: spool.fill(reply.chunks))
        yield spool


async def diff_report(
    call: Call,
    head: str,
    spool: DiffSpool,
    glob: str,
    opening: Sequence[Row] = (),
    *,
    with_lines: bool = True,
    fold: Sides | None = None,
) -> Report:
    """Report on the files of a diff that match the glob. The `opening` rows come first. With `fold`, it is folded."""
    matching = await asyncio.to_thread(matching_files, spool, glob)
    files = sorted(matching, key=lambda file: reading_order(file.outline.path))
    title = join_parts(
        head, describe_totals([file.outline for file in files]), f"of {len(spool.files)} in all" if glob else ""
    )
    if not with_lines:
        return Report(title, [*opening, *as_rows(*(file.outline.summary for file in files))])
    folded = Folded()
    if fold:
        pieces = [DiffFile(f.outline, f.end - f.start, partial(spool.read_piece, f, 0, (0, 0))) for f in files]
        folded = await fold_files(fold, pieces, glob, is_first_page=not call.is_continued)
    budget = max(LATER_BATCH if call.is_continued else FIRST_BATCH, 2 * call.settings.max_output_bytes)
    rows, more = await asyncio.to_thread(_read_rows, spool, files, folded, call.resume(DiffPosition()), budget)
    if call.is_continued:
        return Report(title, rows, more)
    return Report(title, [*opening, Row(LEGEND), *folded.opening, *rows] if rows else opening, more)


def matching_files(spool: DiffSpool, glob: str) -> list[SpooledFile]:
    wanted = path_filter(glob)
    return [file for file in spool.files if any(map(wanted, filter(None, (file.outline.path, file.outline.old_path))))]


def _read_rows(
    spool: DiffSpool, files: Sequence[SpooledFile], folded: Folded, at: DiffPosition, budget: int
) -> tuple[list[Row], DiffPosition | None]:
    """Read rows up to the budget, and return the next position. A large file is always split at the same places."""
    rows = []
    while at.file < len(files) and budget > 0:
        file = files[at.file]
        if row := folded.rows.get(file.outline.path):
            rows.append(replace(row, at=None if at == DiffPosition() else at))
            at, budget = DiffPosition(at.file + 1), budget - len(row.body) - 100
            continue
        piece = spool.read_piece(file, at.offset, (at.old_line, at.new_line), PIECE)
        rows.append(piece.row(None if at == DiffPosition() else at))
        budget -= len(piece.hunks) + 100
        offset = at.offset + len(piece.hunks)
        if file.start + offset < file.end:
            at = DiffPosition(at.file, offset, *piece.numbers_after())
        else:
            at = DiffPosition(at.file + 1)
    return rows, at if at.file < len(files) else None
