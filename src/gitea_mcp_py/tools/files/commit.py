"""One atomic commit, without a clone."""

import asyncio
import itertools
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.git.clone import TreeFile
from gitea_mcp_py.git.diffs import diff_bytes
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.trees import Entry
from gitea_mcp_py.output.words import format_size, join_parts, list_some, one_line, plural, short_sha
from gitea_mcp_py.session.reads import file_facts
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.text.encodings import as_utf8
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.clones import empty_clone, get_committer
from gitea_mcp_py.toolkit.local_files import find_local_files, require_permission_to_send
from gitea_mcp_py.toolkit.writes import Writer, write_one
from gitea_mcp_py.tools.files.committing import make_commit, plan_api_commit, plan_pushed_commit
from gitea_mcp_py.tools.files.destination import Destination, clean_branch_names, resolve_destination
from gitea_mcp_py.tools.files.planning import EXECUTABLE_MODE, FileChange, FileOperation, Planner
from gitea_mcp_py.tools.files.sending import LARGEST_COUNTED, StoredCommit, written_texts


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
    branch: Annotated[BranchName, Field(description="To commit to, or where new_branch starts")] = "",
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
    local_files = await find_local_files(call, [change.file for change in files if change.file])

    async def commit(writer: Writer) -> str:
        to = await resolve_destination(target, branch, new_branch)
        await require_permission_to_send(call, local_files.values(), target.place())
        planner = Planner(target, to.parent, allow_shrink, local_files)
        plans = await planner.plan(files)
        operations = list(itertools.chain(*plans))
        if not operations:
            return to.describe_no_commit(target)
        await _require_unchanged_since_read(call, target, files, plans)
        if not to.parent and any(operation.mode == EXECUTABLE_MODE for operation in operations):
            stored, remarks = await _push_first_commit(writer, target, operations, message, to)
        else:
            stored, remarks = await make_commit(writer, await plan_api_commit(planner, operations, message, to))
        call.reads.note_facts(file_facts(target, path, entry.sha)[1] for path, entry in stored.entries.items())
        accounts = await asyncio.to_thread(
            lambda: [_summarise_change(*pair, stored.entries) for pair in zip(files, plans, strict=True)]
        )
        return "\n".join([to.describe_commit(target, stored.sha), *accounts, *remarks])

    return await write_one(call, [target.api / "branches"], commit)


async def _require_unchanged_since_read(
    call: Call, repo: Repo, files: Sequence[FileChange], plans: Sequence[Sequence[FileOperation]]
) -> None:
    """Refuse once to delete or restore a file if the model knows only another version of it."""
    dropped = [
        operation.old
        for change, plan in zip(files, plans, strict=True)
        if (change.action == "delete" or change.from_ref) and not change.sha
        for operation in plan
        if operation.old
    ]
    facts = [file_facts(repo, entry.path, entry.sha) for entry in dropped]
    was_read, is_known = await gather(
        call.reads.which_were_shown(file for file, _ in facts),
        call.reads.which_were_shown(version for _, version in facts),
    )
    if changed := [
        entry.path for entry, read, known in zip(dropped, was_read, is_known, strict=True) if read and not known
    ]:
        call.error_shows.extend(version for _, version in facts)
        problem = f"Nothing was written, since you have read another version of {list_some(changed, 10)}."
        raise Failure(Code.CONFLICT, f"{problem} Read what is there now, or call again if it should go anyway.")


async def _push_first_commit(
    writer: Writer, repo: Repo, operations: Sequence[FileOperation], message: str, to: Destination
) -> tuple[StoredCommit, list[str]]:
    """Make a repository's first commit with git. The API can set a mode only in a patch, which needs a parent."""
    if any(operation.is_in_lfs for operation in operations):
        raise Failure(Code.UNSUPPORTED, "Gitea cannot set a mode beside LFS content. Make two commits.")
    me = await get_committer(repo.gitea, repo)
    async with empty_clone(writer.call, repo) as clone:
        files = {op.path: TreeFile(op.mode, await clone.write_blob(op.data or b"")) for op in operations if op.path}
        commit = await clone.new_commit(await clone.write_tree(None, files), [], message, me, me)
        planned = await plan_pushed_commit(clone, clone.remote, to, commit, [message, *written_texts(operations)])
        _, remarks = await make_commit(writer, planned)
    return StoredCommit(commit, {path: Entry(path, *file) for path, file in files.items()}), remarks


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
        deleted = [one.source for one in plan if one.source and change.action == "delete"]
        facts = join_parts(plural(len(plan), "file"), f"({list_some(deleted, 20)})" if deleted else "", by=" ")
    elif operation.data is not None:
        had_crlf = b"\r\n" in operation.old_data or "\r\n" in (change.content or "")
        facts = join_parts(
            _describe_size_of_change(operation.old_data, operation.data),
            "CRLF became LF" if had_crlf and b"\n" in operation.data and (b"\r\n" not in operation.data) else "",
            f"sha {short_sha(entry.sha)}" if entry else "",
        )
    is_script = not operation.old and operation.mode != EXECUTABLE_MODE and (operation.data or b"").startswith(b"#!")
    bit = {True: "executable", False: "not executable", None: "starts with #! but is not executable (set executable)"}
    remark = bit[change.executable] if change.executable is not None or is_script else ""
    return join_parts(f"{change.action} {name}", join_parts(facts, remark), by=": ")
