"""Works out with git what a pull request should give its base, where Gitea's own merge might give something else."""

from collections.abc import Sequence

from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.git.merging import NOBODY, MergeResult, as_if_merged, merge, merge_change, rebased_tree
from gitea_mcp_py.git.process import GitUnavailable
from gitea_mcp_py.gitea.ancestry import Ancestry, ancestry_of, may_mislead_git, own_commits
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.toolkit.clones import open_clone, optional_clone

REBASING_STYLES = ("rebase", "rebase-merge")
MAX_REPLAYED = 100


async def open_stack_clone(call: Call, repo: Repo, pull: Pull, base: str) -> Clone:
    """Return a clone with a pull request, its base and the merged ones below it, or raise with why git is needed."""
    ancestry = await ancestry_of(repo, pull.head.sha, base)
    try:
        return await open_clone(call, repo, pull.head.sha, base, *(lower.head.sha for lower in ancestry.lowers))
    except GitUnavailable as error:
        if not ancestry.lowers:
            raise
        reason = f"#{pull.number} still holds the old commits of {ancestry.lower_names}, so it needs git."
        raise GitUnavailable(error.code, f"Nothing was done: {reason} {error.message}") from None


async def merge_own_change(call: Call, repo: Repo, pull: Pull, base: str) -> MergeResult:
    """Merge a pull request and a base, without any old commits of those that were merged below it."""
    lowers = (await ancestry_of(repo, pull.head.sha, base)).lowers
    clone = await open_stack_clone(call, repo, pull, base)
    return await merge(clone, pull.head.sha, await as_if_merged(clone, base, [lower.head.sha for lower in lowers]))


async def needs_its_base(call: Call, repo: Repo, pull: Pull, style: str) -> bool:
    """Return whether Gitea gives the right tree only once we have merged the base in. Raise if it never would."""
    head, base = pull.head.sha, pull.base.sha
    ancestry = await ancestry_of(repo, head, base)
    if not await may_mislead_git(repo, head, base):
        if style in REBASING_STYLES:
            await require_faithful_rebase(call, repo, pull, base, "Nothing was merged", "Use the style squash.")
        return False
    clone = await open_stack_clone(call, repo, pull, base)
    wanted, plain = await merge_own_change(call, repo, pull, base), await merge(clone, head, base)
    if wanted.conflicts:
        return True  # the plan of that merge shows the conflict
    if plain.conflicts or plain.tree != wanted.tree:
        await _require_nothing_to_land_again(clone, repo, pull, ancestry)
    if style not in REBASING_STYLES:
        return bool(plain.conflicts) or plain.tree != wanted.tree
    if not plain.conflicts and await rebased_tree(clone, head, base) == wanted.tree:
        return False
    updated = await clone.new_commit(wanted.tree, (head, base), "Stands for the update", NOBODY, NOBODY)
    if await rebased_tree(clone, updated, base) != wanted.tree:
        raise _unfaithful_rebase_error(pull, ancestry, "Nothing was merged", "Use the style squash.")
    return True


async def require_faithful_rebase(call: Call, repo: Repo, pull: Pull, base: str, outcome: str, advice: str) -> None:
    """Refuse a rebase that would not give what a merge gives. It replays old commits, and drops merge commits."""
    head, ancestry = pull.head.sha, await ancestry_of(repo, pull.head.sha, base)
    has_merges = any(len(commit.parents) > 1 for commit in ancestry.commits)
    if await may_mislead_git(repo, head, base):
        clone: Clone | None = await open_stack_clone(call, repo, pull, base)
    elif has_merges:
        clone = await optional_clone(call, repo, head, base) if len(ancestry.commits) <= MAX_REPLAYED else None
    else:
        return
    if not clone:
        call.journal.remark(f"A rebase drops the merge commits of #{pull.number}. What they changed was not checked.")
        return
    wanted = await merge_own_change(call, repo, pull, base)
    if not wanted.conflicts and await rebased_tree(clone, head, base) != wanted.tree:
        raise _unfaithful_rebase_error(pull, ancestry, outcome, advice)


async def _require_nothing_to_land_again(clone: Clone, repo: Repo, pull: Pull, ancestry: Ancestry) -> None:
    """Refuse to leave out old commits that the pull request may be meant to bring back."""
    head, base = pull.head.sha, pull.base.sha
    if not await own_commits(repo, head, base):
        reason = f"all commits of #{pull.number} were merged with {ancestry.lower_names}"
    elif await _has_reverted(clone, head, base, ancestry.lowers):
        reason = (
            f"#{pull.number} still holds the commits of {ancestry.lower_names}, and {pull.base.ref} has since undone "
            "some of that. To merge only its own change, first call update_pull_request with update_branch"
        )
    else:
        return
    raise Failure(Code.CONFLICT, f"Nothing was merged: {reason}. To bring those commits back, use cherry_pick.")


async def _has_reverted(clone: Clone, head: str, base: str, lowers: Sequence[Pull]) -> bool:
    """Return whether the base has gone back on a file that the newest of the lower pull requests left changed."""
    fork, newest = await clone.merge_base(head, base), lowers[0]
    again = await merge_change(clone, base, fork, newest.merge_commit_sha)
    restored = {change.path for change in await clone.changed_paths(base, again.tree)}
    restored -= {conflict.merged_path for conflict in again.conflicts}
    inherited = await clone.changed_paths(fork, await clone.merge_base(head, newest.head.sha))
    return any(change.path in restored for change in inherited)


def _unfaithful_rebase_error(pull: Pull, ancestry: Ancestry, outcome: str, advice: str) -> Failure:
    cause = f"replay the old commits of {ancestry.lower_names}" if ancestry.lowers else "drop its merge commits"
    return Failure(
        Code.CONFLICT,
        f"{outcome}: a rebase of #{pull.number} would {cause}, and so conflict or give other files. {advice}",
    )
