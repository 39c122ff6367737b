"""Brings a pull request's base into its branch: through Gitea, or with git if conflicts must be resolved."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.git.merging import Resolution, merge
from gitea_mcp_py.git.remote import Remote
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.models import Branch, Pull
from gitea_mcp_py.gitea.pulls import get_current_pull, get_pull, require_writable_head
from gitea_mcp_py.gitea.repository import is_ancestor, read_only_error
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.toolkit.clones import get_committer, open_clone, optional_clone
from gitea_mcp_py.toolkit.writes import Change, Sent, Waiver, Writer
from gitea_mcp_py.toolkit.writes.state_checks import judge_rebase
from gitea_mcp_py.tools.files.committing import PlannedCommit, make_commit, plan_pushed_commit
from gitea_mcp_py.tools.files.destination import Destination
from gitea_mcp_py.tools.history.conflicts import PendingResolutions, conflict_error


class BranchState(NamedTuple):
    pull: Pull
    has_base: bool


class BranchUpdate(NamedTuple):
    change: Change[Any]
    rebases: bool = False
    resolved: PlannedCommit | None = None


async def plan_branch_update(
    call: Call, repo: Repo, pull: Pull, new_base: str, resolutions: Sequence[Resolution], *, rebases: bool
) -> BranchUpdate:
    """Plan the merge or rebase, and raise on a conflict that has no resolution."""
    require_writable_head(repo, pull)
    if not pull.has_branch or not pull.head.repository:
        raise Failure(Code.INVALID, f"#{pull.number} has no branch that you can update. Its author must push again.")
    base = await repo.get_branch(new_base or pull.base.ref)
    may_conflict = not pull.mergeable or base.name != pull.base.ref
    if (resolutions or may_conflict) and (resolved := await _merge_in_clone(call, repo, pull, base, resolutions)):
        return BranchUpdate(resolved.change, resolved=resolved)
    if rebases:
        await call.reads.require_shown_head(repo, pull, "", must_be_shown=False)
        await judge_rebase(call, repo, pull)

    async def state_of(current: Pull) -> BranchState:
        return BranchState(current, await is_ancestor(repo, base.sha, current.head.sha))

    async def read(_: Sent) -> BranchState:
        return await state_of(await get_current_pull(repo, pull.number))

    what = "the rebase" if rebases else f"merging {base.name} into its branch"
    route = (repo.api / "pulls" / pull.number / "update").where(style="rebase" if rebases else None)
    change = Change(
        what=what,
        before=await state_of(pull),
        requests=[Request("POST", route)],
        read=read,
        problems=lambda state: [] if state.has_base else [what],
        on_error=partial(_explain_error, repo, pull, base),
        waives=[Waiver.OWN_CHECKS],
    )
    return BranchUpdate(change, rebases)


async def update_branch_from_base(writer: Writer, repo: Repo, pull: Pull, update: BranchUpdate) -> tuple[Pull, str]:
    """Make a planned update. Return the pull request as it then is, and a sentence on its branch."""
    remarks: list[str] = []
    if update.resolved:
        _, remarks = await make_commit(writer, update.resolved)
        after = await get_pull(repo, pull.number)
    else:
        if update.change.is_done:
            return pull, "The branch was already up to date."
        after, has_base = await writer.make(update.change)
        if not has_base:
            return after, ""
        writer.call.reads.note_push(pull.head.sha, after.head.sha)
    if update.rebases:
        return after, f"It is rebased onto {after.base.ref}. Its old head was {pull.head.sha}."
    return after, join_parts(f"{after.base.ref} is merged into it.", *remarks, by="\n")


async def _merge_in_clone(
    call: Call, repo: Repo, pull: Pull, base: Branch, resolutions: Sequence[Resolution]
) -> PlannedCommit | None:
    """Merge the base into the branch in a clone, and raise on a conflict. Return None if Gitea can do the merge."""
    pending, commits = PendingResolutions(resolutions), (pull.head.sha, base.sha)
    new_texts = pending.texts
    clone, me = await gather(
        open_clone(call, repo, *commits) if resolutions else optional_clone(call, repo, *commits),
        get_committer(call.gitea, repo) if resolutions else skip(),
    )
    if not clone:
        return None
    merged = await pending.apply(clone, await merge(clone, *commits))
    if merged.conflicts:
        budget = call.settings.max_output_bytes
        raise conflict_error(merged.conflicts, f"#{pull.number}", pull.head.label, base.name, budget)
    pending.require_all_used()
    if not me:
        return None
    if pull.is_from_fork and await clone.adds_lfs_files(pull.head.sha, merged.tree):
        raise Failure(
            Code.UNSUPPORTED,
            f"Nothing was written: {base.name} brings LFS files, and this server cannot copy their content to the "
            "fork. Merge in a clone that has git-lfs.",
        )
    await call.guard.judge_texts(Place.of(repo, "pulls"), new_texts)  # its readers may be more than the fork's
    remote = await Remote.of(Repo(call.gitea, pull.head.repository)) if pull.is_from_fork else clone.remote
    commit = await clone.new_commit(merged.tree, commits, f"Merge branch '{base.name}' into {pull.head.label}", me, me)
    return await plan_pushed_commit(clone, remote, Destination(pull.head.label, "", pull.head.sha), commit, new_texts)


async def _explain_error(repo: Repo, pull: Pull, base: Branch, error: Failure) -> Failure:
    if isinstance(error, ApiError) and error.status == 403 and pull.is_from_fork:
        return read_only_error(await Repo(repo.gitea, pull.head.repository).info())
    if isinstance(error, ApiError) and error.status == 409:
        return Failure(
            Code.CONFLICT, f"It conflicts with {base.name}. get_pull_request_diff with conflicts shows where."
        )
    return error
