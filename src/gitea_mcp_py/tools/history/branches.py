"""Lists branches and tags, and creates and deletes branches."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.process import GitUnavailable
from gitea_mcp_py.git.remote import RefUpdate, is_http_git_disabled
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import gather, gather_all, skip
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Branch, Pull
from gitea_mcp_py.gitea.repository import Repo, check_ref_name, is_ancestor
from gitea_mcp_py.output.words import join_parts, plural, short_sha
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import empty_clone
from gitea_mcp_py.toolkit.outcome import create_and_read, differences, result_or_raise, write_and_read
from gitea_mcp_py.toolkit.parameters import Ref, RepoName
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.tools.history.merged import find_squashed_branches

MAX_BRANCHES = 100


@tool(
    title="Create a branch",
    toolset="branch",
    effect=Effect.ADDS,
    replaces=["POST R/branches"],
    links=Takes(LinkKind.REF, LinkKind.COMMIT, LinkKind.RELEASE, ref="from_ref"),
)
async def create_branch(call: Call, branch: str, repo: RepoName = "", from_ref: Ref = "") -> str:
    """Create a branch. To create one and commit to it, commit_files with new_branch is enough."""
    target = await call.repo(repo)
    branch = check_ref_name("branch", branch)
    _, start, existing = await gather(
        target.require_writable("branches"), target.resolve(from_ref), target.find_commit(f"refs/heads/{branch}")
    )
    if existing:
        raise Failure(Code.CONFLICT, f"{branch} already exists, at {short_sha(existing.sha)}. Choose another name.")
    wanted = {"new_branch_name": branch, "old_ref_name": start.sha}
    made = await create_and_read(
        call.gitea.post(Branch, target.api / "branches", wanted),
        lambda echo: target.get_branch(echo.name),
        lambda: target.find_branch(branch),
    )
    return result_or_raise(
        f"Created {made.name} in {target} from {start} {target.link('src', 'branch', made.name)}",
        differences(commit=(start.sha, made.sha)),
    )


@tool(
    title="Delete branches",
    toolset="branch",
    effect=Effect.CHANGES,
    replaces=["DELETE R/branches/**"],
    links=Takes(LinkKind.REF, ref="branches"),
)
async def delete_branches(call: Call, branches: Sequence[str], repo: RepoName = "", unmerged: bool = False) -> str:
    """Delete branches, all or none. Refuses the default one, protected ones, those of open pull requests and, without
    unmerged, those not merged. list_refs with merged finds them."""
    target = await call.repo(repo)
    names = list(dict.fromkeys(name.strip().removeprefix("refs/heads/") for name in branches))
    if len(names) > MAX_BRANCHES:
        raise Failure(Code.TOO_LARGE, f"One call deletes up to {MAX_BRANCHES} branches. Split them.")
    _, found, default, in_use, (has_no_git, pull_refs) = await gather(
        target.require_writable("branches"),
        gather_all(map(target.get_branch, names)),
        target.resolve(),
        branches_in_use(target),
        gather(is_http_git_disabled(target), skip() if unmerged else target.refs("pull")),
    )
    not_merged = set() if pull_refs is None else await _unmerged_branches(target, found, default.sha, pull_refs)
    obstacles = [
        obstacle for branch in found if (obstacle := _why_not_deletable(branch, default.name, in_use, not_merged))
    ]
    if obstacles:
        raise Failure(Code.CONFLICT, join_parts("Nothing was deleted.", *obstacles, by="\n"))

    left, error = await write_and_read(
        _delete(call, target, found, has_no_git=has_no_git), lambda: target.refs("heads")
    )
    gone = [branch for branch in found if f"refs/heads/{branch.name}" not in left]
    head = f"Deleted {plural(len(gone), 'branch', 'branches')} of {target}. create_branch with from_ref restores one."
    done = join_parts(head, *(f"{branch.name} {branch.sha}" for branch in gone), by="\n")
    return result_or_raise(
        done, [f"deleting {branch.name}" for branch in found if branch not in gone], error, is_changed=bool(gone)
    )


async def branches_in_use(repo: Repo) -> dict[str, int]:
    """Return the number of an open pull request for each branch that has one. Deleting the branch would close it."""
    try:
        pulls = await repo.gitea.get_all(Pull, (repo.api / "pulls").where(state="open"))
    except ApiError:
        if (await repo.info()).has_pull_requests:
            raise
        return {}
    heads = {pull.head.label: pull.number for pull in pulls if not pull.is_from_fork}
    return {pull.base.ref: pull.number for pull in pulls} | heads | await _branches_in_use_upstream(repo)


async def _branches_in_use_upstream(repo: Repo) -> dict[str, int]:
    """Return the branches of a fork that have an open pull request in its parent."""
    info = await repo.info()
    if not info.parent or not repo.gitea.policy.allows(info.parent):
        return {}
    route = (Repo(repo.gitea, info.parent).api / "pulls").where(state="open")
    try:
        pulls = await repo.gitea.get_all(Pull, route)
    except ApiError as error:
        if not error.is_not_found:
            raise
        return {}
    return {pull.head.label: pull.number for pull in pulls if pull.head.repository == info.full_name}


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
        return f"{branch.name} is not merged into {default}. Set unmerged only if the user wants to lose its commits."
    return ""


async def _delete(call: Call, repo: Repo, branches: Sequence[Branch], *, has_no_git: bool) -> None:
    """Delete the branches with one push if possible.

    Unlike the API, a push is atomic and fails if a branch has moved.
    """
    if not has_no_git:
        with suppress(GitUnavailable):
            async with empty_clone(call, repo) as clone:
                await clone.push([RefUpdate(branch.name, branch.sha, "") for branch in branches])
            return
    for branch in branches:
        if (await repo.get_branch(branch.name)).sha != branch.sha:
            raise Failure(Code.CONFLICT, f"Someone pushed to {branch.name} meanwhile, so it was kept.")
        await repo.gitea.write("DELETE", (repo.api / "branches").below(branch.name))
