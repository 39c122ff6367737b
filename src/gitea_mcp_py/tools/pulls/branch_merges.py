"""Merging a pull request's base with its branch: whether that conflicts, and doing it with resolutions."""

from collections.abc import Sequence
from dataclasses import dataclass

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.merging import Resolution, merge
from gitea_mcp_py.git.mirror import Mirror
from gitea_mcp_py.git.remote import Remote, Update
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import nothing, together
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import get_pull, settled_pull
from gitea_mcp_py.gitea.repository import Repo, has_nothing_beyond
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import committer, mirror_if_possible, open_mirror, push_commit
from gitea_mcp_py.toolkit.outcome import Stored, change
from gitea_mcp_py.tools.history.conflicts import PendingResolutions, unresolved


@dataclass(frozen=True)
class ResolvedMerge:
    mirror: Mirror
    remote: Remote
    update: Update


async def prepare_merge(
    call: Call, repo: Repo, pull: Pull, base: str, resolutions: Sequence[Resolution]
) -> ResolvedMerge | None:
    """None where Gitea can make the merge itself. A conflict is raised here, before anything is written."""
    if not pull.has_branch or not pull.head.repository:
        raise Failure(Code.INVALID, f"#{pull.number} has no branch that you can update. Its author must push again.")
    if pull.mergeable and base == pull.base.ref and not resolutions:
        return None
    pending = PendingResolutions(resolutions)
    branch, me = await together(repo.branch(base), committer(call.gitea, repo) if resolutions else nothing())
    await call.guard.check_texts(pull.head.repository, pending.texts)
    commits = (pull.head.sha, branch.sha)
    mirror = await (open_mirror(call, repo, *commits) if resolutions else mirror_if_possible(call, repo, *commits))
    if not mirror:
        return None
    merged = await pending.applied_to(mirror, await merge(mirror, *commits))
    if merged.conflicts:
        raise unresolved(merged.conflicts, f"#{pull.number}", pull.head.label, base, call.settings.max_output_bytes)
    pending.require_all_used()
    if not me:
        return None
    remote = await Remote.of(Repo(call.gitea, pull.head.repository)) if pull.is_from_fork else mirror.remote
    commit = await mirror.new_commit(merged.tree, commits, f"Merge branch '{base}' into {pull.head.label}", me, me)
    return ResolvedMerge(mirror, remote, Update(pull.head.label, pull.head.sha, commit))


async def merge_base_in(repo: Repo, pull: Pull, resolved: ResolvedMerge | None) -> tuple[bool, Stored[Pull]]:
    """Whether it is still behind its base afterwards."""
    if resolved:
        stored = await change(
            push_commit(resolved.mirror, resolved.remote, resolved.update), lambda: get_pull(repo, pull.number)
        )
        return stored.error is not None, stored
    base_tip = (await repo.branch(pull.base.ref)).sha
    if await has_nothing_beyond(repo, base_tip, pull.head.sha):
        return False, Stored(pull, None)
    route = repo.api / "pulls" / pull.number / "update"
    pull, error = await change(repo.gitea.write("POST", route), lambda: settled_pull(repo, pull.number))
    if isinstance(error, ApiError) and error.status == 409:
        error = Failure(
            Code.CONFLICT, f"It conflicts with {pull.base.ref}. get_pull_request_diff with conflicts shows where."
        )
    return not await has_nothing_beyond(repo, base_tip, pull.head.sha), Stored(pull, error)
