"""Who last changed each line."""

from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.git.clone import BlamedCommit, Clone
from gitea_mcp_py.git.diffs import unquote_path
from gitea_mcp_py.git.log import commit_time
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.repository import Revision
from gitea_mcp_py.gitea.trees import clean_path, missing_path_error
from gitea_mcp_py.output.report import Position, Row, user_text
from gitea_mcp_py.output.window import check_line_order
from gitea_mcp_py.output.words import clip, format_day, is_binary, join_parts, one_line, plural, quote_name, short_sha
from gitea_mcp_py.toolkit import Call, Code, Failure, Ref, RepoName, Report, Takes, TextOrLink, tool
from gitea_mcp_py.toolkit.clones import open_clone
from gitea_mcp_py.toolkit.content import check_text_size

LINES_IN_A_BATCH = 3_000


@dataclass(frozen=True)
class BlamePosition(Position):
    line: int


@tool(title="Blame a file", toolset="commit", links=Takes(LinkKind.PATH))
async def blame(
    call: Call, path: TextOrLink, repo: RepoName = "", ref: Ref = "", start_line: int = 0, end_line: int = 0
) -> Report:
    """Show who last changed each line of a file, when and why, like git blame."""
    target = await call.repo(repo)
    path = clean_path(path)
    check_line_order(start_line, end_line)
    revision, _ = await gather(target.resolve(ref), target.info())
    clone = await open_clone(call, target, revision.sha)
    line_count = await _count_lines(clone, revision, path)
    first, end = call.resume(BlamePosition(max(start_line, 1))).line, min(end_line or line_count, line_count)
    if first > max(line_count, 1):
        raise Failure(Code.INVALID, f"start_line {first} is past the end: it has {plural(line_count, 'line')}.")

    last = min(end, first + LINES_IN_A_BATCH - 1)
    origins = await clone.blame(revision.sha, path, range(first, last + 1)) if line_count else {}
    at = BlamePosition(first)
    rows = [Row(_heading(sha, origin, path), _number_lines(origin.lines), at=at) for sha, origin in origins.items()]
    if len(origins) == 1:
        rows += await _message_body_rows(clone, next(iter(origins)), at)
    span = f"lines {first}-{last} of {line_count}" if line_count else "no lines"
    head = f"{target} {one_line(path)} at {revision}: {span}, by {plural(len(origins), 'commit')}"
    return Report(head, rows, BlamePosition(last + 1) if last < end else None).with_source(
        target.place(), revision.sha, ref=revision.sha
    )


async def _count_lines(clone: Clone, revision: Revision, path: str) -> int:
    """Count a file's lines, and refuse anything that is not a text file."""
    entry = await clone.entry(revision.sha, path) if path else None
    if path and not entry:
        raise await missing_path_error(clone.remote.repo, revision.sha, path, str(revision))
    if not entry or entry.mode in ("040000", "160000"):
        raise Failure(Code.INVALID, f"{quote_name(path)} is not a file. For a folder, use list_commits with path.")
    check_text_size(await clone.blob_size(entry.sha))
    count, last = 0, b""
    async with aclosing(clone.stream_blob(entry.sha)) as blocks:
        async for block in blocks:
            if not last and is_binary(block):
                raise Failure(
                    Code.INVALID, f"{quote_name(path)} is binary, so it has no lines. Use list_commits with path."
                )
            count, last = count + block.count(b"\n"), block[-1:]
    return count if last in (b"", b"\n") else count + 1


def _number_lines(lines: Mapping[int, str]) -> str:
    return "\n".join(f"{number}\t{text}" for number, text in lines.items())


def _heading(sha: str, origin: BlamedCommit, path: str) -> str:
    """Format the line that introduces a commit's lines: its SHA, date, author and subject."""
    facts = origin.headers
    date = format_day(commit_time(facts.get("author-time", "")))
    earlier_path = unquote_path(facts.get("filename", path).encode())
    who = join_parts(
        short_sha(sha),
        date,
        one_line(facts.get("author", "")),
        f"(in {one_line(earlier_path)})" if earlier_path != path else "",
        by=" ",
    )
    return f"{who}: {one_line(clip(facts.get('summary', ''), 200))}"


async def _message_body_rows(clone: Clone, sha: str, at: BlamePosition) -> list[Row]:
    body = (await clone.commit(sha)).message.partition("\n")[2].strip()
    return [replace(user_text("The rest of its message", clip(body, 1_500)), at=at)] if body else []
