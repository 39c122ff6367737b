"""Merging a pull request's base with its branch: whether that conflicts, and doing it with resolutions."""

from collections.abc import Sequence
from dataclasses import dataclass

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.merging import Resolution, merge
from gitea_mcp_py.git.mirror import Clone
from gitea_mcp_py.git.remote import RefUpdate, Remote
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import gather, skip
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import get_current_pull, get_pull
from gitea_mcp_py.gitea.repository import Repo, is_ancestor
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import get_committer, open_clone, optional_clone, push_commit
from gitea_mcp_py.toolkit.outcome import WriteResult, write_and_read
from gitea_mcp_py.tools.history.conflicts import PendingResolutions, conflict_error


@dataclass(frozen=True)
class ResolvedMerge:
    """A merge commit that was made in the clone, and is ready to be pushed."""

    clone: Clone
    remote: Remote
    update: RefUpdate


async def prepare_branch_update(
    call: Call, repo: Repo, pull: Pull, base: str, resolutions: Sequence[Resolution]
) -> ResolvedMerge | None:
    """Merge the base into the branch in a clone, and raise on a conflict. Return None if Gitea can do the merge."""
    if not pull.has_branch or not pull.head.repository:
        raise Failure(Code.INVALID, f"#{pull.number} has no branch that you can update. Its author must push again.")
    if pull.mergeable and base == pull.base.ref and not resolutions:
        return None
    pending = PendingResolutions(resolutions)
    branch, me = await gather(repo.get_branch(base), get_committer(call.gitea, repo) if resolutions else skip())
    await call.guard.check_texts(pull.head.repository, pending.texts)
    commits = (pull.head.sha, branch.sha)
    clone = await (open_clone(call, repo, *commits) if resolutions else optional_clone(call, repo, *commits))
    if not clone:
        return None
    merged = await pending.apply(clone, await merge(clone, *commits))
    if merged.conflicts:
        raise conflict_error(merged.conflicts, f"#{pull.number}", pull.head.label, base, call.settings.max_output_bytes)
    pending.require_all_used()
    if not me:
        return None
    remote = await Remote.of(Repo(call.gitea, pull.head.repository)) if pull.is_from_fork else clone.remote
    commit = await clone.new_commit(merged.tree, commits, f"Merge branch '{base}' into {pull.head.label}", me, me)
    return ResolvedMerge(clone, remote, RefUpdate(pull.head.label, pull.head.sha, commit))


async def update_branch_from_base(
    repo: Repo, pull: Pull, resolved: ResolvedMerge | None
) -> tuple[bool, WriteResult[Pull]]:
    """Merge the base into a pull request's branch. Return whether it is still behind afterwards, and its new state."""
    if resolved:
        stored = await write_and_read(
            push_commit(resolved.clone, resolved.remote, resolved.update), lambda: get_pull(repo, pull.number)
        )
        return stored.error is not None, stored
    base_tip = (await repo.get_branch(pull.base.ref)).sha
    if await is_ancestor(repo, base_tip, pull.head.sha):
        return False, WriteResult(pull, None)
    route = repo.api / "pulls" / pull.number / "update"
    pull, error = await write_and_read(repo.gitea.write("POST", route), lambda: get_current_pull(repo, pull.number))
    if isinstance(error, ApiError) and error.status == 409:
        error = Failure(
            Code.CONFLICT, f"It conflicts with {pull.base.ref}. get_pull_request_diff with conflicts shows where."
        )
    return not await is_ancestor(repo, base_tip, pull.head.sha), WriteResult(pull, error)
