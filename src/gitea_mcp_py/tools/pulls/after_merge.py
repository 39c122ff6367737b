"""What becomes of a merged pull request's branch, and of the pull requests that are based on it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.gitea.branches import branches_in_use
from gitea_mcp_py.gitea.lasting import why_lasting
from gitea_mcp_py.gitea.models import Pull, Repository
from gitea_mcp_py.gitea.pulls import base_branch, may_write_head, require_writable_head
from gitea_mcp_py.output.words import join_parts, list_some
from gitea_mcp_py.toolkit import Failure, Repo
from gitea_mcp_py.toolkit.writes import Writer
from gitea_mcp_py.tools.history.ref_changes import plan_branch_deletion
from gitea_mcp_py.tools.pulls.branch_update import try_restack
from gitea_mcp_py.tools.pulls.merge_request import merge_refusal
from gitea_mcp_py.tools.pulls.stacks import move_to_base

DELETED = "was deleted"


class Tidying(NamedTuple):
    deletes_branch: bool = False
    was_told_to_delete: bool = False
    lasting: str = ""
    """Why the branch is kept, although the repository's default would delete it."""
    moving: Sequence[Pull] = ()
    staying: Sequence[Pull] = ()
    in_call: Collection[int] = ()

    @property
    def is_left_to_gitea(self) -> bool:
        """Return whether Gitea deletes the branch. It would close or misplace the pull requests that are on it."""
        return self.deletes_branch and not self.moving


async def plan_tidying(repo: Repo, pull: Pull, wants_deletion: bool | None, in_call: Collection[int]) -> Tidying:
    """Decide about the branch and the pull requests on it. `wants_deletion` is None for the repository's default."""
    if wants_deletion:
        require_writable_head(repo, pull)
    is_told, by_default = bool(wants_deletion), (await repo.info()).default_delete_branch_after_merge
    deletes = (by_default if wants_deletion is None else is_told) and pull.has_branch and may_write_head(repo, pull)
    stacked, lasting = await gather(
        _stacked_pulls(repo, pull), _why_branch_lasts(repo, pull) if deletes and not is_told else skip()
    )
    lasting = lasting or (await _why_branch_lasts(repo, pull) if stacked else "")
    if lasting and stacked and is_told:
        raise merge_refusal(
            f"{pull.head.label} cannot be deleted. Work goes on in it ({lasting}), and it is the base of "
            f"{_names(stacked)}. Leave delete_branch out."
        )
    if lasting and not is_told:
        return Tidying(lasting=lasting if deletes else "", staying=stacked)

    followers = [other for other in stacked if other.number in in_call or other.author == pull.author]
    if deletes and followers != stacked and await _can_be_deleted(repo, pull):
        followers = stacked
    staying = [other for other in stacked if other not in followers]
    return Tidying(deletes and not staying, is_told, "", followers, staying, in_call)


async def tidy_up(writer: Writer, repo: Repo, pull: Pull, tidying: Tidying) -> str:
    """Move the pull requests that follow a merged one, see to its branch, and say what came of both."""
    branch, base, moved, remarks = pull.head.label, pull.base.ref, [], []
    for other in tidying.moving:
        if error := await move_to_base(writer, repo, other, base):
            writer.not_done.append(f"moving #{other.number} to {base}. {error.message}")
            continue
        moved.append(other)
        if other.number not in tidying.in_call:  # those of the call see to this in their turn
            remarks.append(await try_restack(writer, repo.fresh(), other.number))
    if moved and tidying.deletes_branch and len(moved) == len(tidying.moving):
        await _delete_merged_branch(writer, repo, pull)
    is_asked = tidying.deletes_branch or (tidying.was_told_to_delete and pull.has_branch)
    deletion = await _describe_branch_deletion(repo, pull) if is_asked else ""
    if tidying.was_told_to_delete and pull.has_branch and deletion != DELETED:
        writer.not_done.append("deleting the branch")
    return join_parts(
        f"Moved {_names(moved)} to the base {base}." if moved else "",
        *remarks,
        f"Left on the base {branch}: {_names(tidying.staying)}." if tidying.staying else "",
        f"The branch {branch} {deletion}." if deletion else "",
        f"The branch {branch} is kept, since {tidying.lasting}." if tidying.lasting else "",
        "It has no branch to delete." if tidying.was_told_to_delete and not pull.has_branch else "",
        by=" ",
    )


async def _stacked_pulls(repo: Repo, pull: Pull) -> list[Pull]:
    """Return the open pull requests whose base is this one's branch."""
    if pull.is_from_fork or not pull.has_branch or (await repo.info()).open_pr_counter == 1:
        return []
    route = (repo.api / "pulls").where(state="open", base_branch=pull.head.label, base=pull.head.label)
    return [other for other in await repo.gitea.get_all(Pull, route) if other.base.ref == pull.head.label]


async def _why_branch_lasts(repo: Repo, pull: Pull) -> str:
    source = await _head_repository(repo, pull)
    return await why_lasting(source, pull.head.label) if source else ""


async def _can_be_deleted(repo: Repo, pull: Pull) -> bool:
    """Return False for a branch that is protected, or that is the head of another open pull request."""
    route = (repo.api / "pulls").where(state="open")
    branch, pulls = await gather(base_branch(repo, pull.head.label), repo.gitea.get_all(Pull, route))
    from_it = [other for other in pulls if not other.is_from_fork and other.head.label == pull.head.label]
    return branch is not None and not branch.protected and len(from_it) <= 1


async def _head_repository(repo: Repo, pull: Pull) -> Repo | None:
    """Return the repository of a pull request's branch, or None if the user cannot read it."""
    source = Repo(repo.gitea, pull.head.repository) if pull.head.repository else None
    if not source or (pull.is_from_fork and not await repo.gitea.get_or_none(Repository, source.api)):
        return None
    return source


async def _delete_merged_branch(writer: Writer, repo: Repo, pull: Pull) -> None:
    """Try to delete a merged branch, unless it has moved or is in use. The caller reads back whether it is gone."""
    with suppress(Failure):
        branch, in_use = await gather(repo.get_branch(pull.head.label), branches_in_use(repo))
        if branch.sha == pull.head.sha and branch.name not in in_use:
            await writer.attempt(plan_branch_deletion(repo, [branch]))


async def _describe_branch_deletion(repo: Repo, pull: Pull) -> str:
    """Say whether the branch is gone. Gitea silently keeps a branch that it may not delete."""
    if not (source := await _head_repository(repo, pull)):
        return "may still be there, in a fork that you cannot read"
    is_there = await source.find_commit(f"refs/heads/{pull.head.label}")
    return "is still there: it is protected, in use or not yours" if is_there else DELETED


def _names(pulls: Sequence[Pull]) -> str:
    return list_some([f"#{pull.number}" for pull in sorted(pulls, key=lambda pull: pull.number)], 20)
