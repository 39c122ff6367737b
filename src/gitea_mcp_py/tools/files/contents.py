"""get_file_contents: reads one file, several files, or a folder."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, TypeVar

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.addresses import CODE_LINKS
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Contents
from gitea_mcp_py.gitea.repository import Revision
from gitea_mcp_py.gitea.trees import clean_path, find_entry, list_tree, missing_path_error
from gitea_mcp_py.output.report import NOTHING_SHOWN, Picture, Position, Row, Shown, as_rows
from gitea_mcp_py.output.window import LinePosition
from gitea_mcp_py.output.words import join_parts, list_some, one_line, plural
from gitea_mcp_py.session.reads import file_facts
from gitea_mcp_py.toolkit import Call, Code, Failure, Ref, Repo, RepoName, Report, Takes, TextOrLink, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.content import Content, read_content
from gitea_mcp_py.tools.files.planning import EXECUTABLE_MODE

T = TypeVar("T")

FILES_AT_ONCE = 6

MAX_PATHS = 50


@dataclass(frozen=True)
class FilesPosition(Position):
    file: int = 0
    line: int = 1
    offset: int = 0
    is_converted: int = False


@tool(
    title="Read a file or folder",
    toolset="file",
    replaces=["GET R/contents|contents-ext|raw|media|file-contents/**"],
    links=Takes(*CODE_LINKS),
)
async def get_file_contents(
    call: Call,
    path: Annotated[TextOrLink, Field(description="Default: the top folder")] = "",
    repo: RepoName = "",
    ref: Ref = "",
    start_line: int = 0,
    end_line: int = 0,
    paths: Annotated[Sequence[str], Field(description="Several files at once")] = (),
) -> Report | Picture:
    """Read a file as numbered lines, list a folder, or see an image. For a large file, find the lines with search_code
    and read that range."""
    target = await call.repo(repo)
    wanted = list(dict.fromkeys(map(clean_path, [path, *paths] if path or not paths else paths)))
    check_batch_size(wanted, MAX_PATHS, "paths")
    revision = await target.resolve(ref)
    read = partial(_read_path, target=target, revision=revision, start_line=start_line, end_line=end_line)
    if len(wanted) == 1:
        shown = await read(call, wanted[0])
    else:
        by_sha = partial(read, revision=revision._replace(name=revision.sha))  # later pages use the SHA too
        shown = await read_several_files(call, f"{target} at {revision}", wanted, by_sha)
    return shown.with_source(target.place(), revision.sha, ref=revision.sha)


async def _read_path(
    call: Call, path: str, *, target: Repo, revision: Revision, start_line: int, end_line: int
) -> Report | Picture:
    """Read whatever is at a path: a file, a folder, a symlink or a submodule."""
    if not path:
        return await _folder_report(target, revision, "", revision.sha)

    async def content_if_file() -> Content | None:
        try:
            media = (target.api / "media").below(path).where(ref=revision.sha)  # unlike `raw`, it follows LFS
            return await read_content(call, media, start_line, end_line)
        except ApiError as error:
            if not error.is_not_found:
                raise
            return None

    entry, content = await gather(find_entry(target, revision.sha, path), content_if_file())
    name = f"{target} {one_line(path)} at {revision}"
    if entry and entry.kind == "folder":
        return await _folder_report(target, revision, path, entry.sha)
    if entry and entry.kind != "file":
        link = await call.gitea.get(Contents, (target.api / "contents").below(path).where(ref=revision.sha))
        leads_to = link.target or join_parts(link.submodule_git_url, f"commit {link.sha}")
        return Report(f"{name}: {entry.kind} to {one_line(leads_to)}")
    if not entry or not content:
        raise await missing_path_error(target, revision.sha, path, str(revision))
    details = join_parts("executable" if entry.mode == EXECUTABLE_MODE else "", f"sha {entry.sha}")
    shows = Shown(path=path, blob=entry.sha, facts=file_facts(target, path, entry.sha))
    return content.as_result(name, details, file=shows)


async def _folder_report(repo: Repo, revision: Revision, path: str, tree: str) -> Report:
    entries = sorted(await list_tree(repo, tree), key=lambda entry: entry.kind != "folder")
    return Report(
        f"{repo} {one_line(path)}/ at {revision}: {plural(len(entries), 'entry', 'entries')}",
        as_rows(*entries),
        is_list=True,
    )


async def read_several_files(
    call: Call, where: str, paths: Sequence[str], read: Callable[[Call, str], Awaitable[Report | Picture]]
) -> Report:
    """Return a report with a row for each file. It stops after the first file that is too long to read at once."""
    start = call.resume(FilesPosition())
    positions = [start, *map(FilesPosition, range(start.file + 1, len(paths)))]

    async def read_at(at: FilesPosition) -> Report | Picture | str:
        """Read one file, or return the reason why it cannot be read."""
        within = LinePosition(at.line, at.offset, at.is_converted).numbers if at.offset else ()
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
            more = FilesPosition(at.file, found.more.line, found.more.offset, found.more.is_converted)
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
    shows = found.rows[0].shows._replace(end=found.rows[-1].shows.end) if found.rows else NOTHING_SHOWN
    return Row(found.head, "\n".join(row.text for row in found.rows), at=at, name=path, shows=shows)
