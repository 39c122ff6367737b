"""Diffs as reports, for commits, comparisons and pull requests alike."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from gitea_mcp_py.config.folders import private_folder
from gitea_mcp_py.git.diffs import LEGEND, reading_order, totals
from gitea_mcp_py.git.patterns import path_filter
from gitea_mcp_py.git.spool import DiffSpool, SpooledFile
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.report import Position, Report, Row, lines
from gitea_mcp_py.output.words import joined
from gitea_mcp_py.toolkit.call import Call

PIECE = 150_000
FIRST_BATCH = 200_000
LATER_BATCH = 600_000


@dataclass(frozen=True)
class DiffPosition(Position):
    file: int = 0
    offset: int = 0
    """In that file's hunks."""
    old_line: int = 0
    new_line: int = 0


@asynccontextmanager
async def served_diff(call: Call, route: Route) -> AsyncIterator[DiffSpool]:
    """The diff that Gitea makes."""
    with tempfile.TemporaryFile(dir=private_folder(call.app.cache / "snapshots")) as file:
        spool = DiffSpool(file)
        await call.gitea.download(route, lambda reply: spool.fill(reply.chunks))
        yield spool


async def diff_report(
    call: Call, head: str, spool: DiffSpool, glob: str, opening: Sequence[Row] = (), *, with_lines: bool = True
) -> Report:
    wanted = path_filter(glob)

    def report() -> Report:
        files = [
            file for file in spool.files if any(map(wanted, filter(None, (file.outline.path, file.outline.old_path))))
        ]
        files.sort(key=lambda file: reading_order(file.outline.path))
        title = joined(head, totals([file.outline for file in files]), glob and f"of {len(spool.files)} in all")
        if not with_lines:
            return Report(title, [*opening, *lines(*(file.outline.summary for file in files))])
        room = max(LATER_BATCH if call.is_continued else FIRST_BATCH, 2 * call.settings.max_output_bytes)
        rows, more = _batch(spool, files, call.resume(DiffPosition()), room)
        return Report(title, rows if call.is_continued else [*opening, *lines(rows and LEGEND), *rows], more)

    return await asyncio.to_thread(report)


def _batch(
    spool: DiffSpool, files: Sequence[SpooledFile], at: DiffPosition, room: int
) -> tuple[list[Row], DiffPosition | None]:
    """A large file comes in pieces that are the same whichever batch they fall into."""
    rows = []
    while at.file < len(files) and room > 0:
        file = files[at.file]
        piece = spool.piece(file, at.offset, (at.old_line, at.new_line), PIECE)
        rows.append(piece.row(None if at == DiffPosition() else at))
        room -= len(piece.hunks) + 100
        offset = at.offset + len(piece.hunks)
        at = (
            DiffPosition(at.file, offset, *piece.numbers_after())
            if file.start + offset < file.end
            else DiffPosition(at.file + 1)
        )
    return rows, at if at.file < len(files) else None
