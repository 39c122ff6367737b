"""Several files as one report."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.output.report import Picture, Position, Report, Row
from gitea_mcp_py.output.window import LinePosition
from gitea_mcp_py.output.words import joined, one_line, plural, some
from gitea_mcp_py.toolkit.call import Call

T = TypeVar("T")

FILES_AT_ONCE = 6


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

    rows, unread, more = list[Row](), list[str](), None
    async for at, found in _in_waves(positions, read_at):
        rows.append(_row(paths[at.file], found, at))
        if isinstance(found, str):
            unread.append(paths[at.file])
        elif isinstance(found, Report) and isinstance(found.more, LinePosition):
            more = FilesPosition(at.file, found.more.line, found.more.offset)
            break
    if len(unread) == len(paths):
        raise Failure(Code.NOT_FOUND, "\n".join(row.text for row in rows))
    head = joined(f"{where}: {plural(len(paths), 'path')}", unread and f"Not read: {some(unread, 10)}", by=". ")
    return Report(head, rows, more)


async def _in_waves(
    positions: Sequence[FilesPosition], read_at: Callable[[FilesPosition], Awaitable[T]]
) -> AsyncIterator[tuple[FilesPosition, T]]:
    """The rest of a long file is read alone, since it may well fill the batch again."""
    waiting = list(positions)
    while waiting:
        count = 1 if waiting[0].offset else FILES_AT_ONCE
        wave, waiting = waiting[:count], waiting[count:]
        for pair in zip(wave, await each(map(read_at, wave)), strict=True):
            yield pair


def _row(path: str, found: Report | Picture | str, at: FilesPosition) -> Row:
    if isinstance(found, str):
        return Row(f"{one_line(path)} was not read. {found}", at=at, name=path)
    if isinstance(found, Picture):
        return Row(f"{found.caption}. To see it, read it alone.", at=at, name=path)
    return Row(found.head, "\n".join(row.text for row in found.rows), at=at, name=path)
