"""Several files as one report."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import gather_all
from gitea_mcp_py.output.report import Picture, Position, Report, Row
from gitea_mcp_py.output.window import LinePosition
from gitea_mcp_py.output.words import join_parts, list_some, one_line, plural
from gitea_mcp_py.toolkit.call import Call

T = TypeVar("T")

FILES_AT_ONCE = 6


@dataclass(frozen=True)
class FilesPosition(Position):
    file: int = 0
    line: int = 1
    offset: int = 0


async def read_several_files(
    call: Call, where: str, paths: Sequence[str], read: Callable[[Call, str], Awaitable[Report | Picture]]
) -> Report:
    """Return a report with a row for each file. It stops after the first file that is too long to read at once."""
    start = call.resume(FilesPosition())
    positions = [start, *map(FilesPosition, range(start.file + 1, len(paths)))]

    async def read_at(at: FilesPosition) -> Report | Picture | str:
        """Read one file, or return the reason why it cannot be read."""
        within = LinePosition(at.line, at.offset).numbers if at.offset else ()
        try:
            return await read(replace(call, cursor_position=within), paths[at.file])
        except Failure as failure:
            if failure.code not in (Code.NOT_FOUND, Code.INVALID, Code.TOO_LARGE):
                raise
            return failure.message

    rows, unread, more = list[Row](), list[str](), None
    async for at, found in _read_in_groups(positions, read_at):
        rows.append(_file_row(paths[at.file], found, at))
        if isinstance(found, str):
            unread.append(paths[at.file])
        elif isinstance(found, Report) and isinstance(found.more, LinePosition):
            more = FilesPosition(at.file, found.more.line, found.more.offset)
            break
    if len(unread) == len(paths):
        raise Failure(Code.NOT_FOUND, "\n".join(row.text for row in rows))
    head = join_parts(
        f"{where}: {plural(len(paths), 'path')}", f"Not read: {list_some(unread, 10)}" if unread else "", by=". "
    )
    return Report(head, rows, more)


async def _read_in_groups(
    positions: Sequence[FilesPosition], read_at: Callable[[FilesPosition], Awaitable[T]]
) -> AsyncIterator[tuple[FilesPosition, T]]:
    """Read the files a few at a time. The rest of a long file is read alone, since it may fill the batch again."""
    waiting = list(positions)
    while waiting:
        count = 1 if waiting[0].offset else FILES_AT_ONCE
        wave, waiting = waiting[:count], waiting[count:]
        for pair in zip(wave, await gather_all(map(read_at, wave)), strict=True):
            yield pair


def _file_row(path: str, found: Report | Picture | str, at: FilesPosition) -> Row:
    if isinstance(found, str):
        return Row(f"{one_line(path)} was not read. {found}", at=at, name=path)
    if isinstance(found, Picture):
        return Row(f"{found.caption}. To see it, read it alone.", at=at, name=path)
    return Row(found.head, "\n".join(row.text for row in found.rows), at=at, name=path)
