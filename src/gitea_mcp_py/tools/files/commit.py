"""One atomic commit, without a clone."""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.diffs import diff_bytes
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.trees import Entry
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.output.words import (
    decode,
    format_size,
    is_binary,
    join_parts,
    one_line,
    plural,
    quote_name,
    short_sha,
)
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.text.encodings import as_utf8
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.local_files import open_local_file
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import check_new_text, result_or_raise
from gitea_mcp_py.tools.ci.workflow_commits import parse_new_workflows, remarks_on_workflows
from gitea_mcp_py.tools.files.planning import EXECUTABLE_MODE, FileChange, FileOperation, Planner
from gitea_mcp_py.tools.files.sending import (
    clean_branch_names,
    describe_mismatches,
    push_first_commit,
    resolve_destination,
    send_commit,
    stored_entries,
)

LARGEST_COUNTED = 2_000_000
"""Counting the changed lines of a larger file would hold up other calls."""


@tool(
    title="Commit files",
    toolset="file",
    effect=Effect.CHANGES,
    replaces=["POST PUT PATCH DELETE R/contents|diffpatch/**"],
    links=Takes(LinkKind.REF, ref="branch"),
)
async def commit_files(
    call: Call,
    message: LongText,
    files: Sequence[FileChange],
    repo: RepoName = "",
    branch: Annotated[str, Field(description="To commit to, or where new_branch starts")] = "",
    new_branch: str = "",
    allow_shrink: bool = False,
) -> str:
    """Change files in one commit, all or nothing. Give branch or new_branch. Prefer edit: it replaces exact, unique
    text, needs no read first, and keeps every other byte. rename (which may carry edits) and delete take folders
    too."""
    target = await call.repo(repo)
    if not message.strip():
        raise Failure(Code.INVALID, "The message is blank. Say what the commit does.")
    branch, new_branch = clean_branch_names(branch, new_branch)

    # Gitea fails all but one of the commits that reach a branch at the same time.
    async with call.app.lock(target, "branch", new_branch or branch):
        destination = await resolve_destination(target, branch, new_branch)
        planner = Planner(target, destination.parent, allow_shrink, partial(open_local_file, call))
        plans = await planner.plan(files)
        operations = list(itertools.chain(*plans))
        if not operations:
            return destination.describe_no_commit(target)
        await check_reads(call, target, operations)
        workflows = await parse_new_workflows(
            target,
            {op.path: op.data for op in operations if op.path and op.data},
            destination.parent,
            [(op.source, op.path) for op in operations],
        )
        if not destination.parent and any(operation.mode == EXECUTABLE_MODE for operation in operations):
            commit = await push_first_commit(call, target, operations, message, destination.branch)
        else:
            commit = await send_commit(call.guard, planner, operations, message, destination)

    call.reads.note_push(destination.parent or "", commit)
    paths = [path for operation in operations for path in operation.paths]
    stored, remarks = await gather(
        stored_entries(target, commit, operations),
        remarks_on_workflows(target, workflows, commit, branch=str(destination), message=message, paths=paths),
    )
    accounts = await asyncio.to_thread(
        lambda: [_summarise_change(*pair, stored) for pair in zip(files, plans, strict=True)]
    )
    head = destination.describe_commit(target, commit)
    return result_or_raise(
        "\n".join([head, *accounts, *remarks]), await asyncio.to_thread(describe_mismatches, operations, stored)
    )


async def check_reads(call: Call, repo: Repo, operations: Sequence[FileOperation]) -> None:
    """Refuse to overwrite a text file that the model has not read in full."""
    for operation in operations:
        old, new = as_utf8(operation.old_data), operation.data and as_utf8(operation.data)
        if not (operation.old and new is not None and not is_binary(old)) or (
            operation.is_edit and len(old) > LARGEST_COUNTED
        ):
            call.guard.exempt_existing(Place.of(repo), old)
            continue
        shows = Shown(repo.full_name, "code", path=operation.old.path, blob=operation.old.sha, end=len(old))
        name = quote_name(operation.old.path)
        await check_new_text(
            call, name, decode(old), decode(new), shows, reader="get_file_contents", is_edit=operation.is_edit
        )


def _describe_size_of_change(old: bytes, new: bytes) -> str:
    if max(len(old), len(new)) > LARGEST_COUNTED:
        return join_parts(format_size(len(old)) if old else "", format_size(len(new)), by=" to ")
    diff = diff_bytes(as_utf8(old), as_utf8(new))
    return diff.note or f"+{diff.added} -{diff.removed}"


def _summarise_change(change: FileChange, plan: Sequence[FileOperation], stored: Mapping[str, Entry]) -> str:
    """Return the result's line for one requested change, such as "edit a.py: +1 -1"."""
    name = join_parts(one_line(change.path), one_line(change.new_path), by=" to ")
    if not plan:
        return f"unchanged {name}"
    operation, facts = plan[0], ""
    entry = stored.get(operation.path or "")
    if len(plan) > 1:
        facts = plural(len(plan), "file")
    elif operation.data is not None:
        had_crlf = b"\r\n" in operation.old_data or "\r\n" in (change.content or "")
        facts = join_parts(
            _describe_size_of_change(operation.old_data, operation.data),
            "CRLF became LF" if had_crlf and b"\n" in operation.data and (b"\r\n" not in operation.data) else "",
            f"sha {short_sha(entry.sha)}" if entry else "",
        )
    is_script = not operation.old and (operation.data or b"").startswith(b"#!")
    bit = {True: "executable", False: "not executable", None: "starts with #! but is not executable (set executable)"}
    remark = bit[change.executable] if change.executable is not None or is_script else ""
    return join_parts(f"{change.action} {name}", join_parts(facts, remark), by=": ")
