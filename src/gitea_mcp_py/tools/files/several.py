"""Several files as one report."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.output.report import Picture, Position, Report, Row
from gitea_mcp_py.output.window import LinePosition
from gitea_mcp_py.output.words import joined, one_line, plural, some
from gitea_mcp_py.toolkit.call import Call


@dataclass(frozen=True)
class FilesPosition(Position):
    file: int = 0
    line: int = 1
    offset: int = 0


async def several_files(
    call: Call, where: str, paths: Sequence[str], read: Callable[[Call, str], Awaitable[Report | Picture]]
) -> Report:
    """A row for each. The batch ends with the first file that is too long for it."""
    start = call.resume(FilesPosition())
    positions = [start, *map(FilesPosition, range(start.file + 1, len(paths)))]

    async def read_at(at: FilesPosition) -> Report | Picture | str:
        """A text says why it was not read."""
        within = LinePosition(at.line, at.offset).numbers if at.offset else ()
        try:
            return await read(replace(call, cursor_position=within), paths[at.file])
        except Failure as failure:
            if failure.code not in (Code.NOT_FOUND, Code.INVALID, Code.TOO_LARGE):
                raise
            return failure.message

    found = await each(map(read_at, positions))
    unread = [paths[at.file] for at, one in zip(positions, found, strict=True) if isinstance(one, str)]
    if len(unread) == len(paths):
        raise Failure(Code.NOT_FOUND, "\n".join(one for one in found if isinstance(one, str)))
    head = joined(f"{where}: {plural(len(paths), 'path')}", unread and f"Not read: {some(unread, 10)}", by=". ")
    rows = []
    for at, one in zip(positions, found, strict=True):
        rows.append(_row(paths[at.file], one, at))
        if isinstance(one, Report) and isinstance(one.more, LinePosition):
            return Report(head, rows, FilesPosition(at.file, one.more.line, one.more.offset))
    return Report(head, rows)


def _row(path: str, found: Report | Picture | str, at: FilesPosition) -> Row:
    if isinstance(found, str):
        return Row(f"{one_line(path)} was not read. {found}", at=at, name=path)
    if isinstance(found, Picture):
        return Row(f"{found.caption}. To see it, read it alone.", at=at, name=path)
    return Row(found.head, "\n".join(row.text for row in found.rows), at=at, name=path)
