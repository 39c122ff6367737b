"""Every commit that we make goes through `make_commit`, whether the API or git delivers it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gitea_mcp_py.concurrency import poll
from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.git.remote import RefUpdate, Remote
from gitea_mcp_py.toolkit import Code, Repo
from gitea_mcp_py.toolkit.writes import Change, CommitMessage, Push, Sent, Waiver, Writer
from gitea_mcp_py.tools.ci.workflow_commits import parse_new_workflows, remarks_on_workflows
from gitea_mcp_py.tools.ci.workflows import Workflow, workflow_file_name
from gitea_mcp_py.tools.files.destination import SECONDS_TO_TAKE_IN_A_PUSH, Destination
from gitea_mcp_py.tools.files.planning import FileOperation, Planner
from gitea_mcp_py.tools.files.sending import StoredCommit, describe_api_commit, is_on_branch


class PlannedCommit(NamedTuple):
    """A commit that has passed the checks of its content."""

    repo: Repo
    to: Destination
    change: Change[StoredCommit]
    paths: Sequence[str]
    workflows: Sequence[Workflow]


async def make_commit(writer: Writer, planned: PlannedCommit) -> tuple[StoredCommit, list[str]]:
    """Make a commit. Return it as it is stored, and remarks on any workflows in it."""
    repo, to, change, paths, workflows = planned
    stored = await writer.make(change)
    writer.call.heads.note_push(stored.parent, stored.sha)
    writer.summary = to.describe_commit(repo, stored.sha)
    message = change.message.text if change.message else ""
    return stored, await remarks_on_workflows(repo, workflows, stored.sha, branch=str(to), message=message, paths=paths)


async def plan_api_commit(
    planner: Planner, operations: Sequence[FileOperation], message: str, to: Destination
) -> PlannedCommit:
    in_workflows = [await planner.with_data(op) for op in operations if op.path and workflow_file_name(op.path)]
    change = await describe_api_commit(planner, operations, message, to)
    moves = [(operation.source, operation.path) for operation in operations]
    return await _check_content(planner.repo, to, change, moves, {op.path or "": op.data or b"" for op in in_workflows})


async def plan_pushed_commit(
    clone: Clone, remote: Remote, to: Destination, commit: str, new_texts: Sequence[str | bytes]
) -> PlannedCommit:
    """Plan to push commits that were made in a clone. `new_texts` are those of their texts that are not from there."""
    repo, tip = remote.repo, await clone.commit(commit)
    is_merge = len(tip.parents) > 1
    # What a merge takes unchanged from one of its parents was not written by us.
    starts = tip.parents if is_merge else [to.parent or await clone.write_tree(None, {})]
    first, *others = [{one.path: one.status for one in await clone.changed_paths(start, commit)} for start in starts]
    own = {path: status for path, status in first.items() if all(path in other for other in others)}
    moves = [(None if status == "A" else path, None if status == "D" else path) for path, status in own.items()]
    workflows = {path: await clone.read_file(commit, path) for path in own if workflow_file_name(path)}
    commits = [tip] if is_merge else await clone.commits(commit, beyond=to.parent)

    async def read(sent: Sent) -> StoredCommit | None:
        # Until its queue has seen a first push, Gitea calls the repository empty, and refuses to work on it.
        is_pending = not to.parent and (not sent.error or sent.error.code in (Code.OUTCOME_UNKNOWN, Code.CONFLICT))
        async for _ in poll(SECONDS_TO_TAKE_IN_A_PUSH if is_pending else 0):
            if await is_on_branch(repo, commit, str(to)) and (to.parent or not (await repo.fresh().info()).empty):
                return StoredCommit(commit, {}, to.parent or "")
        return None

    change = Change(
        what="the commit",
        before=None,  # the push fails if the branch has moved
        requests=[Push(clone, remote, [RefUpdate(str(to), "" if to.new_branch else to.parent or "", commit)])],
        read=read,
        may_outlive_a_refusal=True,  # git repeats a push whose answer was lost, and that is then refused
        hidden_texts=[to.new_branch, *new_texts],
        message=CommitMessage("\n".join(one.message for one in commits), str(to)),
        waives=[Waiver.OWN_CHECKS],
    )
    return await _check_content(repo, to, change, moves, workflows)


async def _check_content(
    repo: Repo,
    to: Destination,
    change: Change[StoredCommit],
    moves: Sequence[tuple[str | None, str | None]],
    workflows: Mapping[str, bytes],
) -> PlannedCommit:
    """Refuse a commit that would break a workflow. `moves` has the old and the new path of each file, or None."""
    parsed = await parse_new_workflows(repo, {path: data for path, data in workflows.items() if data}, to.parent, moves)
    return PlannedCommit(repo, to, change, [path for move in moves for path in move if path], parsed)
