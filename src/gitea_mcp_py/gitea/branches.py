"""Finds out which branches are merged or in use, and so whether they may be deleted."""

import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Branch, Pull
from gitea_mcp_py.gitea.pulls import branches_in_use_upstream
from gitea_mcp_py.gitea.repository import Repo, is_ancestor
from gitea_mcp_py.output.words import join_parts

IsInDefault = Callable[[str], Awaitable[bool]]
"""Tells whether the default branch contains a commit."""


async def require_deletable(repo: Repo, names: Sequence[str], *, may_be_unmerged: bool) -> list[Branch]:
    """Return the branches with these names, or raise with the reason for each that must not be deleted."""
    _, found, default, in_use, pull_refs = await gather(
        repo.require_writable("branches"),
        gather_all(map(repo.get_branch, names)),
        repo.resolve(),
        branches_in_use(repo),
        skip() if may_be_unmerged else repo.refs("pull"),
    )
    not_merged = set() if pull_refs is None else await _unmerged_branches(repo, found, default.sha, pull_refs)
    obstacles = [_why_not_deletable(branch, default.name, in_use, not_merged) for branch in found]
    if any(obstacles):
        raise Failure(Code.CONFLICT, join_parts("Nothing was deleted.", *obstacles, by="\n"))
    return found


async def branches_in_use(repo: Repo) -> dict[str, int]:
    """Return the number of an open pull request for each branch that has one. Deleting the branch would close it."""
    try:
        pulls = await repo.gitea.get_all(Pull, (repo.api / "pulls").where(state="open"))
    except ApiError:
        if (await repo.info()).has_pull_requests:
            raise
        return {}
    heads = {pull.head.label: pull.number for pull in pulls if not pull.is_from_fork}
    return {pull.base.ref: pull.number for pull in pulls} | heads | await branches_in_use_upstream(repo)


async def _unmerged_branches(
    repo: Repo, branches: Sequence[Branch], default: str, pull_refs: Mapping[str, str]
) -> set[str]:
    is_in_default = partial(is_ancestor, repo, other=default)
    tips = {branch.name: branch.sha for branch in branches}
    are_in_default, by_pull = await gather(
        gather_all(map(is_in_default, tips.values())), find_squashed_branches(repo, tips, pull_refs, is_in_default)
    )
    return {name for name, is_merged in zip(tips, are_in_default, strict=True) if not is_merged and name not in by_pull}


def _why_not_deletable(branch: Branch, default: str, in_use: Mapping[str, int], not_merged: Collection[str]) -> str:
    if branch.name == default:
        return f"{branch.name} is the default branch."
    if branch.protected:
        return f"{branch.name} is protected."
    if branch.name in in_use:
        return f"{branch.name} is used by the open #{in_use[branch.name]}."
    if branch.name in not_merged:
        advice = "Set unmerged in delete_branches only if the user wants to lose its commits."
        return f"{branch.name} is not merged into {default}. {advice}"
    return ""


async def find_squashed_branches(
    repo: Repo, tips: Mapping[str, str], pull_refs: Mapping[str, str], is_in_default: IsInDefault
) -> dict[str, int]:
    """Return the branches that were merged by a squash or a rebase, each with the number of its pull request."""
    by_head = defaultdict(list)
    for ref, sha in pull_refs.items():
        if ref.endswith("/head") and sha in tips.values():
            by_head[sha].append(int(ref.split("/")[2]))
    numbers = [(sha, number) for sha, found in by_head.items() for number in found]

    async def is_merged(number: int) -> bool:
        pull = await repo.gitea.get_or_none(Pull, repo.api / "pulls" / number)
        return pull is not None and pull.merged and await is_in_default(pull.merge_commit_sha)

    merged = dict(itertools.compress(numbers, await gather_all(is_merged(number) for _, number in numbers)))
    return {name: merged[sha] for name, sha in tips.items() if sha in merged}
