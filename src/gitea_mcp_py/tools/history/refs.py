"""Listing branches and tags."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.git.mirror import ListedRef, Mirror
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Branch, Tag
from gitea_mcp_py.gitea.pulls import get_pull, pull_number_in
from gitea_mcp_py.gitea.repository import Repo, Revision
from gitea_mcp_py.output.report import Report, lines
from gitea_mcp_py.output.words import day, joined, short
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.mirror import open_mirror
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import tool
from gitea_mcp_py.tools.history.merged import squashed


@tool(title="List branches or tags", scope="branch", replaces=["GET R/branches|tags"])
async def list_refs(
    call: Call,
    repo: RepoName = "",
    kind: Literal["branch", "tag"] = "branch",
    contains: Annotated[
        str, Field(description="A SHA or #12. Tags come oldest first: the first is its first release")
    ] = "",
    merged: Annotated[bool, Field(description="Only those that the default branch holds")] = False,
) -> Report:
    """List branches or tags, each with its last commit, date and protection."""
    target = await call.repo(repo)
    if contains or merged:
        return await _by_history(call, target, "tags" if kind == "tag" else "heads", contains.strip(), is_merged=merged)
    if kind == "tag":
        return await listing(call, Tag, target.api / "tags", _line, head=f"Tags of {target}")
    default = (await target.info()).default_branch

    def line(branch: Branch) -> str:
        is_closed = branch.protected and not branch.user_can_push
        return joined(
            _line(branch),
            branch.name == default and "default",
            branch.protected and "protected",
            is_closed and "you cannot push",
        )

    return await listing(call, Branch, target.api / "branches", line, head=f"Branches of {target}")


async def _by_history(call: Call, repo: Repo, space: str, contains: str, *, is_merged: bool) -> Report:
    refs, default, commit = await together(repo.refs(space), repo.resolve(), _commit_of(repo, contains))
    mirror = await open_mirror(call, repo, default.sha, *filter(None, [commit]), refs=refs)
    found = [ref for ref in await mirror.list_refs(space, contains=commit) if f"refs/{space}/{ref.name}" in refs]
    rows = {ref.name: f"{ref.name} {short(ref.commit)} {day(ref.date)}" for ref in found}
    head = f"{'Tags' if space == 'tags' else 'Branches'} of {repo}"
    if commit:
        head += f" that contain {short(commit)}"
    if is_merged:
        merged = await _merged_refs(mirror, space, found, default)
        rows = {name: joined(row, merged[name]) for name, row in rows.items() if name in merged}
        head += f" that {default.name} holds"
    if space == "tags":
        head += " (oldest first)"
    return Report(f"{head}: {len(rows)}", lines(*rows.values()), is_list=True).about(repo, default.sha)


async def _merged_refs(mirror: Mirror, space: str, refs: Sequence[ListedRef], default: Revision) -> dict[str, str]:
    """Return the names of the refs that are merged, each with a remark if it was squashed or rebased."""

    async def holds(sha: str) -> bool:
        return not await mirror.lacks([sha]) and await mirror.is_ancestor(sha, default.sha)

    repo = mirror.remote.repo
    merged = {ref.name: "" for ref in await mirror.list_refs(space, merged_into=default.sha)}
    if tips := {ref.name: ref.commit for ref in refs if ref.name not in merged}:
        by_pull = await squashed(repo, tips, await repo.refs("pull"), holds)
        merged |= {name: f"by #{number}" for name, number in by_pull.items()}
    if space == "heads":
        merged.pop(default.name, None)
    return merged


async def _commit_of(repo: Repo, given: str) -> str:
    if not given:
        return ""
    if number := pull_number_in(given):
        pull = await get_pull(repo, number)
        return pull.merge_commit_sha if pull.merged else pull.head.sha
    return (await repo.resolve(given)).sha


def _line(ref: Branch | Tag) -> str:
    return joined(ref.name, short(ref.sha), ref.date and day(ref.date), by=" ")
