"""Brings a pull request's base into its branch: through Gitea, or with git if conflicts must be resolved."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from gitea_mcp_py.concurrency import gather, prefetch, skip
from gitea_mcp_py.git.merging import MergeResult, Resolution, merge, rebase
from gitea_mcp_py.git.remote import RefUpdate, Remote
from gitea_mcp_py.gitea.ancestry import Ancestry, ancestry_of, commits_beyond, may_mislead_git
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.lasting import why_head_lasts
from gitea_mcp_py.gitea.models import Branch, Commit, Pull, Review
from gitea_mcp_py.gitea.pulls import (
    current_reviews,
    get_current_pull,
    let_last_push_settle,
    require_writable_head,
    reviews_of,
)
from gitea_mcp_py.gitea.repository import FULL_SHA, is_ancestor, read_only_error
from gitea_mcp_py.gitea.timelines import read_timeline
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.words import join_parts, list_some
from gitea_mcp_py.session.heads import MovedHead
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.toolkit.clones import get_committer, open_clone, optional_clone
from gitea_mcp_py.toolkit.writes import Change, Push, Sent, Waiver, Writer
from gitea_mcp_py.toolkit.writes.change import ExplainedFailure
from gitea_mcp_py.toolkit.writes.state_checks import judge_branch_update
from gitea_mcp_py.tools.files.committing import PlannedCommit, make_commit, plan_pushed_commit
from gitea_mcp_py.tools.files.destination import Destination
from gitea_mcp_py.tools.history.conflicts import PendingResolutions, conflict_error
from gitea_mcp_py.tools.pulls.own_change import (
    MAX_REPLAYED,
    merge_own_change,
    needs_its_base,
    open_stack_clone,
    require_faithful_rebase,
)

HOLDS_OLD_COMMITS = "#{} still holds the old commits, so update or merge it with these tools, and not on the web page."


class BranchState(NamedTuple):
    pull: Pull
    has_base: bool
    is_only_ours: bool = False
    """Whether the update is all that has changed its head. Gitea updates whatever the head is by then."""


class BranchUpdate(NamedTuple):
    change: Change[Any]
    rebases: bool = False
    pushed: PlannedCommit | None = None
    """The merge commit, if it was made in a clone."""
    own_merge: str = ""
    """That commit's SHA, if it has no resolutions."""


async def plan_branch_update(
    call: Call, repo: Repo, pull: Pull, new_base: str, resolutions: Sequence[Resolution] = (), *, rebases: bool = False
) -> BranchUpdate:
    """Plan the merge or rebase, and raise on a conflict that has no resolution."""
    require_writable_head(repo, pull)
    if not pull.has_branch or not pull.head.repository:
        raise Failure(Code.INVALID, f"#{pull.number} has no branch that you can update. Its author must push again.")
    base = await repo.get_branch(new_base or pull.base.ref)
    ancestry, needs_git, _ = await gather(
        ancestry_of(repo, pull.head.sha, base.sha),
        may_mislead_git(repo, pull.head.sha, base.sha),
        prefetch(why_head_lasts(repo, pull)),
    )
    pushed = None
    if resolutions or needs_git or not pull.mergeable or base.name != pull.base.ref:
        pushed = await _merge_in_clone(call, repo, pull, base, resolutions, pushes=needs_git and not rebases)
    if rebases:
        await call.heads.require_shown_head(repo, pull, "", must_be_shown=False)
        await require_faithful_rebase(call, repo, pull, base.sha, "Nothing was done", "Use update_branch instead.")
    if ancestry.is_behind:
        await judge_branch_update(call, repo, pull, base.name, base.sha, rebases=rebases)
    if pushed:
        return pushed

    async def read(sent: Sent) -> BranchState:
        current = await get_current_pull(repo, pull.number)
        has_base, is_only_ours = await gather(
            is_ancestor(repo, base.sha, current.head.sha), _adds_only_the_base(repo, pull, current, ancestry.commits)
        )
        return BranchState(current, has_base, is_only_ours and not sent.error)

    what = "the rebase" if rebases else f"merging {base.name} into its branch"
    route = (repo.api / "pulls" / pull.number / "update").where(style="rebase" if rebases else None)
    push = await _rebase_in_clone(call, repo, pull, base, ancestry) if rebases and ancestry.is_behind else None
    change = Change(
        what=what,
        before=BranchState(pull, has_base=not ancestry.is_behind),
        requests=[push or Request("POST", route)],
        read=read,
        problems=lambda state: [] if state.has_base else [what],
        on_error=partial(_explain_error, repo, pull, base),
        waives=[Waiver.OWN_CHECKS],
    )
    return BranchUpdate(change, rebases)


async def update_branch_from_base(writer: Writer, repo: Repo, pull: Pull, update: BranchUpdate) -> tuple[Pull, str]:
    """Make a planned update. Return the pull request as it then is, and a sentence on its branch."""
    reads, heads = writer.call.reads, writer.call.heads
    remarks: list[str] = []
    if update.change.is_done:
        return pull, "The branch was already up to date."
    # If the answer is lost or the call is cancelled, a later call must still know the new head for ours.
    await writer.wait_for_turn()
    if update.own_merge:
        heads.note_update(pull.head.sha, update.own_merge)
    reads.note_facts([_update_fact(pull.head.sha)])
    if update.pushed:
        _, remarks = await make_commit(writer, update.pushed)
        after = await get_current_pull(repo, pull.number)
    else:
        after, has_base, is_only_ours = await writer.make(update.change)
        if not has_base:
            return after, ""
        if is_only_ours:
            heads.note_update(pull.head.sha, after.head.sha)
    if update.rebases and isinstance(update.change.requests[0], Request):
        writer.not_done += await _find_erased_push(repo, pull, after)
    if update.rebases:
        return after, f"It is rebased onto {after.base.ref}. Its old head was {pull.head.sha}."
    return after, join_parts(f"{after.base.ref} is merged into it.", *remarks, by="\n")


async def try_restack(writer: Writer, repo: Repo, number: int) -> str:
    """Merge its new base into a pull request on which Gitea's own merge would now go wrong. Say what came of that."""
    call, summary = writer.call, writer.summary
    try:
        pull, reviews = await gather(get_current_pull(repo, number), reviews_of(repo, number))
        if not await needs_its_base(call, repo, pull, "merge"):
            return ""
        # A question would come too late, since the call has already written.
        if pull.is_from_fork or await why_head_lasts(repo, pull):
            return HOLDS_OLD_COMMITS.format(number)
        update = await plan_branch_update(call, repo, pull, "")
        with writer.optional(update.change):
            after, _ = await update_branch_from_base(writer, repo, pull, update)
        lost = await describe_lost_approvals(repo, after, reviews)
    except Failure:
        return HOLDS_OLD_COMMITS.format(number)
    finally:
        writer.summary = summary
    return join_parts(f"{pull.base.ref} was merged into #{number}, so that it keeps its own change.", lost, by=" ")


async def push_empty_commit(writer: Writer, repo: Repo, pull: Pull) -> None:
    """Make Gitea take in a head whose push it has missed."""
    call, head = writer.call, pull.head.sha
    require_writable_head(repo, pull)
    source = Repo(call.gitea, pull.head.repository)
    await source.resolve(head)  # which checks the access
    clone, me = await gather(open_clone(call, source, head), get_committer(call.gitea, repo))
    commit = await clone.new_commit(f"{head}^{{tree}}", [head], "Start the checks again", me, me)
    planned = await plan_pushed_commit(clone, clone.remote, Destination(pull.head.label, "", head), commit, [])
    call.heads.note_update(head, commit)
    await make_commit(writer, planned)


async def require_shown_or_own_head(call: Call, repo: Repo, pull: Pull, head_sha: str) -> None:
    """Raise unless a pull request has the head that was shown, or one that we have made from it."""
    try:
        await call.heads.require_shown_head(repo, pull, head_sha, must_be_shown=True)
    except MovedHead:
        if not await _recognise_lost_update(call, repo, pull):
            raise
        await call.heads.require_shown_head(repo, pull, head_sha, must_be_shown=True)


async def describe_lost_approvals(repo: Repo, pull: Pull, before: Sequence[Review]) -> str:
    """Say whose approval the last push has cost a pull request, or return ""."""
    approvals = {review.id for review in current_reviews(before) if review.state == "APPROVED"}
    if not approvals:
        return ""
    await let_last_push_settle(repo.fresh(), pull)
    after = [review for review in await reviews_of(repo, pull.number) if review.id in approvals]
    if lost := [review.author_label for review in after if review.dismissed]:
        return f"Gitea has dismissed the approval of {list_some(lost, 5)}, so it needs a new one."
    was_stale = {review.id for review in before if review.stale}
    if stale := [review.author_label for review in after if review.stale and review.id not in was_stale]:
        return f"The approval of {list_some(stale, 5)} is now stale, and a protection may not count it."
    return ""


async def advise_on_update(repo: Repo, pull: Pull, usual_advice: str) -> str:
    """Return the usual advice on how to bring the base in, unless the pull request's branch is a lasting one."""
    if not (lasting := await why_head_lasts(repo, pull)):
        return usual_advice
    return (
        f"Do not bring {pull.base.ref} into {pull.head.label}, in which work goes on ({lasting}). Use create_branch "
        f"with from_ref {pull.head.label}, open a pull request for that new branch, and update that one."
    )


def _update_fact(head: str) -> str:
    return f"began to update {head}"


async def _adds_only_the_base(repo: Repo, before: Pull, after: Pull, commits: Sequence[Commit]) -> bool:
    """Return whether a new head is one merge on top of the old one, or has only rebased copies of its commits."""
    tip = await repo.find_commit(after.head.sha)
    if tip and len(tip.parents) > 1:
        return tip.parents[0].sha == before.head.sha
    known = [(commit.details.author, commit.details.message.strip()) for commit in commits]
    rebased = await commits_beyond(repo, after.head.sha, after.base.sha)
    return all((commit.details.author, commit.details.message.strip()) in known for commit in rebased)


async def _recognise_lost_update(call: Call, repo: Repo, pull: Pull) -> bool:
    """Record the head as ours if we began an update of its parent, and git shows that it is nothing more than that."""
    tip = await repo.find_commit(pull.head.sha)
    if not tip or len(tip.parents) != 2:
        return False
    old, merged_in = (parent.sha for parent in tip.parents)
    if not all(await call.reads.which_were_shown([_update_fact(old)])):
        return False
    clone, is_from_base = await gather(optional_clone(call, repo, tip.sha), is_ancestor(repo, merged_in, pull.base.sha))
    if not (clone and is_from_base) or await merge(clone, old, merged_in) != MergeResult(await clone.tree(tip.sha)):
        return False
    call.heads.note_update(old, tip.sha)
    return True


async def _merge_in_clone(
    call: Call, repo: Repo, pull: Pull, base: Branch, resolutions: Sequence[Resolution], *, pushes: bool
) -> BranchUpdate | None:
    """Merge the base into the branch in a clone, and raise on a conflict. Return None if Gitea is left to do it."""
    pending, commits = PendingResolutions(resolutions, f"{repo}#{pull.number}"), (pull.head.sha, base.sha)
    new_texts, pushes = pending.texts, pushes or bool(resolutions)
    clone, me = await gather(
        open_stack_clone(call, repo, pull, base.sha) if pushes else optional_clone(call, repo, *commits),
        get_committer(call.gitea, repo) if pushes else skip(),
    )
    if not clone:
        return None
    merged = await pending.apply(call, clone, await merge_own_change(call, repo, pull, base.sha))
    if merged.conflicts and not resolutions and (advice := await advise_on_update(repo, pull, "")):
        paths = list_some([conflict.path for conflict in merged.conflicts], 20)
        raise Failure(Code.CONFLICT, f"Nothing was written: #{pull.number} conflicts in {paths}. {advice}")
    if merged.conflicts:
        raise conflict_error(call, merged.conflicts, pending.job, f"#{pull.number}", pull.head.label, base.name)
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
    planned = await plan_pushed_commit(
        clone, remote, Destination(pull.head.label, "", pull.head.sha), commit, new_texts
    )
    return BranchUpdate(planned.change, pushed=planned, own_merge="" if resolutions else commit)


async def _rebase_in_clone(call: Call, repo: Repo, pull: Pull, base: Branch, ancestry: Ancestry) -> Push | None:
    """Rebase a branch, to push it with a lease. Gitea's own rebase erases a push that arrives while it works.

    Return None if it is left to Gitea, which may forbid it, or must copy LFS files to a fork.
    """
    if pull.is_from_fork or len(ancestry.commits) > MAX_REPLAYED or not (await repo.info()).allow_rebase_update:
        return None
    clone, me = await gather(optional_clone(call, repo, pull.head.sha, base.sha), get_committer(call.gitea, repo))
    if not clone:
        return None
    if not (rebased := await rebase(clone, pull.head.sha, base.sha, me)):
        raise Failure(
            Code.CONFLICT, f"Nothing was done: a commit conflicts with {base.name}. update_branch may still work."
        )
    return Push(clone, clone.remote, [RefUpdate(pull.head.label, pull.head.sha, rebased)])


async def _find_erased_push(repo: Repo, before: Pull, after: Pull) -> list[str]:
    """Name a commit that someone pushed while Gitea was rebasing. The timeline has the head that was replaced."""
    await let_last_push_settle(repo.fresh(), after)
    timeline = await none_if_scope_missing(read_timeline(repo.fresh(), after.number))
    forced = [event.body for event in timeline or () if event.is_forced_push]
    old, new = FULL_SHA.findall(forced[-1])[:2] if forced else ("", "")
    if new != after.head.sha or old == before.head.sha:
        return []
    return [f"keeping a push that came meanwhile, which the rebase may have erased. Its head was {old}"]


async def _explain_error(repo: Repo, pull: Pull, base: Branch, error: Failure) -> Failure:
    if isinstance(error, ApiError) and error.status == 403 and pull.is_from_fork:
        return read_only_error(await Repo(repo.gitea, pull.head.repository).info())
    if isinstance(error, ApiError) and error.status == 500:  # its answer to any push that is rejected
        return ExplainedFailure(error.code, f"#{pull.number} was not updated. {error.message}")
    if isinstance(error, ApiError) and error.status == 409:
        return Failure(
            Code.CONFLICT, f"It conflicts with {base.name}. get_pull_request_diff with conflicts shows where."
        )
    return error
