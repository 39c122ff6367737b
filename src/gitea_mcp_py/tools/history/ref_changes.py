"""Creates and deletes branches."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.git.process import GitUnavailable
from gitea_mcp_py.git.remote import RefUpdate, is_http_git_disabled
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.branches import require_deletable
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.models import Branch
from gitea_mcp_py.gitea.repository import check_ref_name
from gitea_mcp_py.output.words import join_parts, list_some, plural, short_sha
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, Ref, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.clones import empty_clone
from gitea_mcp_py.toolkit.writes import Change, Push, Sent, Waiver, Writer, write_one

MAX_BRANCHES = 100


@tool(
    title="Create a branch",
    toolset="branch",
    effect=Effect.ADDS,
    replaces=["POST R/branches"],
    links=Takes(LinkKind.REF, LinkKind.COMMIT, LinkKind.RELEASE, ref="from_ref"),
)
async def create_branch(call: Call, branch: BranchName, repo: RepoName = "", from_ref: Ref = "") -> str:
    """Create a branch. To create one and commit to it, commit_files with new_branch is enough."""
    target = await call.repo(repo)
    branch = check_ref_name("branch", branch)

    async def create(writer: Writer) -> str:
        _, start, existing = await gather(
            target.require_writable("branches"), target.resolve(from_ref), target.find_clashing_ref("heads", branch)
        )
        if existing:
            raise Failure(Code.CONFLICT, f"{branch} already exists, at {short_sha(existing)}. Choose another name.")
        request = Request("POST", target.api / "branches", {"new_branch_name": branch, "old_ref_name": start.sha})
        await writer.make(
            Change(
                what="the branch",
                before=None,
                requests=[request],
                read=lambda _: target.find_branch(branch),
                expected={"sha": start.sha},
            )
        )
        return f"Created {branch} in {target} from {start} {target.link('src', 'branch', branch)}"

    return await write_one(call, [target.api / "branches"], create)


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
    check_batch_size(names, MAX_BRANCHES, "branches")

    async def delete(writer: Writer) -> str:
        found, has_no_git = await gather(
            require_deletable(target, names, may_be_unmerged=unmerged), is_http_git_disabled(target)
        )
        if has_no_git or not await _delete_with_git(call, writer, target, found):
            for position, branch in enumerate(found):
                if (await target.get_branch(branch.name)).sha != branch.sha:
                    raise Failure(Code.CONFLICT, f"Someone pushed to {branch.name} meanwhile, so it was kept.")
                await writer.make(plan_branch_deletion(target, [branch]))
                writer.summary = _summarise(target, found[: position + 1])
        return _summarise(target, found)

    return await write_one(call, [target.api / "branches"], delete)


def _summarise(repo: Repo, deleted: Sequence[Branch]) -> str:
    head = f"Deleted {plural(len(deleted), 'branch', 'branches')} of {repo}. create_branch with from_ref restores one."
    return join_parts(head, *(f"{branch.name} {branch.sha}" for branch in deleted), by="\n")


async def _delete_with_git(call: Call, writer: Writer, repo: Repo, branches: Sequence[Branch]) -> bool:
    """Delete the branches with one push, which is atomic and fails if one has moved. Return False without git."""
    with suppress(GitUnavailable):
        async with empty_clone(call, repo) as clone:
            push = Push(clone, clone.remote, [RefUpdate(branch.name, branch.sha, "") for branch in branches])
            if error := await writer.attempt(replace(plan_branch_deletion(repo, branches), requests=[push])):
                raise error
        return True
    return False


def plan_branch_deletion(repo: Repo, branches: Sequence[Branch]) -> Change[set[str]]:
    """Plan to delete branches that have been found deletable."""
    names = [branch.name for branch in branches]
    start = f"heads/{names[0]}" if len(names) == 1 else "heads"

    async def read(_: Sent) -> set[str]:
        return {ref.removeprefix("refs/heads/") for ref in await repo.refs(start)}

    return Change(
        what=f"deleting {list_some(names, 5)}",
        before=set(names),
        requests=[Request("DELETE", (repo.api / "branches").below(name)) for name in names],
        read=read,
        problems=lambda left: [f"deleting {name}" for name in names if name in left],
        waives=[Waiver.OWN_CHECKS],
    )
