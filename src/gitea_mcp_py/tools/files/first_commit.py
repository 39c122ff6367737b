"""A first commit that holds an executable file. The API can set a mode only by a patch, which needs a parent."""

from collections.abc import Sequence

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.mirror import TreeFile
from gitea_mcp_py.git.remote import RefUpdate
from gitea_mcp_py.gitea.http.together import gather, skip
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.polling import poll
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import empty_clone, get_committer
from gitea_mcp_py.toolkit.outcome import MAY_BE_DONE, ExplainedFailure, write_and_read
from gitea_mcp_py.tools.files.planning import FileOperation

SECONDS_TO_TAKE_IN_A_PUSH = 10


async def push_first_commit(
    call: Call, repo: Repo, operations: Sequence[FileOperation], message: str, branch: str
) -> str:
    """Make a repository's first commit with git.

    The API can set a file's mode only in a patch, which needs a parent.
    """
    if any(operation.is_in_lfs for operation in operations):
        raise Failure(Code.UNSUPPORTED, "Gitea cannot set a mode beside LFS content. Make two commits.")
    files = {operation.path: operation for operation in operations if operation.path}
    await call.guard.check_texts(repo.full_name, [message, *files, *(file.data or b"" for file in files.values())])
    me = await get_committer(call.gitea, repo)
    async with empty_clone(call, repo) as clone:
        stored = {path: TreeFile(file.mode, await clone.write_blob(file.data or b"")) for path, file in files.items()}
        commit = await clone.new_commit(await clone.write_tree(None, stored), [], message, me, me)
        _, error = await write_and_read(clone.push([RefUpdate(branch, "", commit)]), skip)
    await _wait_for_first_commit(repo, branch, commit, error)
    return commit


async def _wait_for_first_commit(repo: Repo, branch: str, commit: str, error: Failure | None) -> None:
    async for _ in poll(SECONDS_TO_TAKE_IN_A_PUSH):
        # Gitea calls the repository empty, and refuses to work on it, until its queue has seen the push.
        head, info = await gather(repo.find_commit(f"refs/heads/{branch}"), repo.fresh().info())
        if head and head.sha == commit and not info.empty:
            return
        if error and error.code not in (*MAY_BE_DONE, Code.CONFLICT):  # a conflict may come from git's own retry
            break
    raise error or ExplainedFailure(Code.OUTCOME_UNKNOWN, f"Gitea accepted the push, but does not show {branch} yet.")
