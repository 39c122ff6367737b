"""get_file_contents: reads one file, several files, or a folder."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.links import CODE_LINKS
from gitea_mcp_py.gitea.models import Contents
from gitea_mcp_py.gitea.repository import Repo, Revision
from gitea_mcp_py.gitea.trees import clean_path, find_entry, list_tree, missing_path_error
from gitea_mcp_py.output.report import Picture, Report, as_rows
from gitea_mcp_py.output.words import join_parts, one_line, plural
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.content import Content, read_content
from gitea_mcp_py.toolkit.parameters import Ref, RepoName, TextOrLink
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.files.changes import EXECUTABLE_MODE
from gitea_mcp_py.tools.files.several import read_several_files

MAX_PATHS = 50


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
    if len(wanted) > MAX_PATHS:
        raise Failure(Code.TOO_LARGE, f"One call reads up to {MAX_PATHS} files. Split the paths.")
    revision = await target.resolve(ref)
    read = partial(_read_path, target=target, revision=revision, start_line=start_line, end_line=end_line)
    if len(wanted) == 1:
        shown = await read(call, wanted[0])
    else:
        by_sha = partial(read, revision=revision._replace(name=revision.sha))  # later pages use the SHA too
        shown = await read_several_files(call, f"{target} at {revision}", wanted, by_sha)
    return shown.with_source(target, revision.sha, ref=revision.sha)


async def _read_path(
    call: Call, path: str, *, target: Repo, revision: Revision, start_line: int, end_line: int
) -> Report | Picture:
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
    return content.as_result(
        name, join_parts("executable" if entry.mode == EXECUTABLE_MODE else "", f"sha {entry.sha}")
    )


async def _folder_report(repo: Repo, revision: Revision, path: str, tree: str) -> Report:
    entries = sorted(await list_tree(repo, tree), key=lambda entry: entry.kind != "folder")
    return Report(
        f"{repo} {one_line(path)}/ at {revision}: {plural(len(entries), 'entry', 'entries')}",
        as_rows(*entries),
        is_list=True,
    )
