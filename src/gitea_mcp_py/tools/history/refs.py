"""Listing branches and tags."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.git.mirror import Clone, ListedRef
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.models import Branch, Tag
from gitea_mcp_py.gitea.pulls import get_pull, parse_pull_number
from gitea_mcp_py.gitea.repository import Repo, Revision
from gitea_mcp_py.output.report import Report, as_rows
from gitea_mcp_py.output.words import format_day, join_parts, short_sha
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.listing import list_report
from gitea_mcp_py.toolkit.mirror import open_clone
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import tool
from gitea_mcp_py.tools.history.merged import find_squashed_branches


@tool(title="List branches or tags", toolset="branch", replaces=["GET R/branches|tags"])
async def list_refs(
    call: Call,
    repo: RepoName = "",
    kind: Literal["branch", "tag"] = "branch",
    contains: Annotated[
        str, Field(description="A SHA or #12. Tags come oldest first: the first is its first release")
    ] = "",
    merged: Annotated[bool, Field(description="Only those merged into the default branch")] = False,
) -> Report:
    """List branches or tags, each with its last commit, date and protection."""
    target = await call.repo(repo)
    if contains or merged:
        return await _list_refs_with_git(
            call, target, "tags" if kind == "tag" else "heads", contains.strip(), is_merged=merged
        )
    if kind == "tag":
        return await list_report(call, Tag, target.api / "tags", _ref_line, head=f"Tags of {target}")
    default = (await target.info()).default_branch

    def line(branch: Branch) -> str:
        is_closed = branch.protected and not branch.user_can_push
        return join_parts(
            _ref_line(branch),
            "default" if branch.name == default else "",
            "protected" if branch.protected else "",
            "you cannot push" if is_closed else "",
        )

    return await list_report(call, Branch, target.api / "branches", line, head=f"Branches of {target}")


async def _list_refs_with_git(call: Call, repo: Repo, space: str, contains: str, *, is_merged: bool) -> Report:
    refs, default, commit = await gather(repo.refs(space), repo.resolve(), _resolve_commit_or_pull(repo, contains))
    clone = await open_clone(call, repo, default.sha, *filter(None, [commit]), refs=refs)
    found = [ref for ref in await clone.list_refs(space, contains=commit) if f"refs/{space}/{ref.name}" in refs]
    rows = {ref.name: f"{ref.name} {short_sha(ref.commit)} {format_day(ref.date)}" for ref in found}
    head = f"{'Tags' if space == 'tags' else 'Branches'} of {repo}"
    if commit:
        head += f" that contain {short_sha(commit)}"
    if is_merged:
        merged = await _merged_refs(clone, space, found, default)
        rows = {name: join_parts(row, merged[name]) for name, row in rows.items() if name in merged}
        head += f" merged into {default.name}"
    if space == "tags":
        head += " (oldest first)"
    return Report(f"{head}: {len(rows)}", as_rows(*rows.values()), is_list=True).with_source(repo, default.sha)


async def _merged_refs(clone: Clone, space: str, refs: Sequence[ListedRef], default: Revision) -> dict[str, str]:
    """Return the names of the refs that are merged, each with a remark if it was squashed or rebased."""

    async def is_in_default(sha: str) -> bool:
        return not await clone.missing_commits([sha]) and await clone.is_ancestor(sha, default.sha)

    repo = clone.remote.repo
    merged = {ref.name: "" for ref in await clone.list_refs(space, merged_into=default.sha)}
    if tips := {ref.name: ref.commit for ref in refs if ref.name not in merged}:
        by_pull = await find_squashed_branches(repo, tips, await repo.refs("pull"), is_in_default)
        merged |= {name: f"by #{number}" for name, number in by_pull.items()}
    if space == "heads":
        merged.pop(default.name, None)
    return merged


async def _resolve_commit_or_pull(repo: Repo, given: str) -> str:
    if not given:
        return ""
    if number := parse_pull_number(given):
        pull = await get_pull(repo, number)
        return pull.merge_commit_sha if pull.merged else pull.head.sha
    return (await repo.resolve(given)).sha


def _ref_line(ref: Branch | Tag) -> str:
    return join_parts(ref.name, short_sha(ref.sha), format_day(ref.date) if ref.date else "", by=" ")
