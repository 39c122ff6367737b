"""Listing branches and tags."""

from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.git.mirror import Mirror
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Branch, Tag
from gitea_mcp_py.gitea.pulls import get_pull, pull_number_in
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Report, lines
from gitea_mcp_py.output.words import day, joined, short
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.mirror import open_mirror
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import tool
from gitea_mcp_py.tools.history.log import commit_time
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
    found = await _listed(mirror, space, *([f"--contains={commit}"] if commit else []))
    found = {name: line for name, line in found.items() if f"refs/{space}/{name}" in refs}
    if is_merged:
        held = await _listed(mirror, space, f"--merged={default.sha}")

        async def holds(sha: str) -> bool:
            return not await mirror.lacks([sha]) and await mirror.is_ancestor(sha, default.sha)

        by_pull = await squashed(
            repo, {name: refs[f"refs/{space}/{name}"] for name in found.keys() - held.keys()}, holds
        )
        found = {
            name: joined(line, name in by_pull and f"by #{by_pull[name]}")
            for name, line in found.items()
            if (name in held or name in by_pull) and (space, name) != ("heads", default.name)
        }
    head = joined(
        f"{'Tags' if space == 'tags' else 'Branches'} of {repo}",
        commit and f"that contain {short(commit)}",
        is_merged and f"that {default.name} holds",
        space == "tags" and "(oldest first)",
        by=" ",
    )
    return Report(f"{head}: {len(found)}", lines(*found.values()), is_list=True).about(repo, default.sha)


async def _commit_of(repo: Repo, given: str) -> str:
    if not given:
        return ""
    if number := pull_number_in(given):
        pull = await get_pull(repo, number)
        return pull.merge_commit_sha if pull.merged else pull.head.sha
    return (await repo.resolve(given)).sha


async def _listed(mirror: Mirror, space: str, *filters: str) -> dict[str, str]:
    """Each one's line, by name."""
    shape = "--format=%(refname:lstrip=2) %(creatordate:unix) %(objectname) %(*objectname)"
    order = ["--sort=version:refname", "--sort=creatordate"] if space == "tags" else []
    found = {}
    for line in (await mirror.git.text("for-each-ref", shape, *order, *filters, f"refs/{space}")).split("\n"):
        if line:
            name, seconds, *shas = line.rstrip().split(" ")
            found[name] = f"{name} {short(shas[-1])} {day(commit_time(seconds))}"
    return found


def _line(ref: Branch | Tag) -> str:
    return joined(ref.name, short(ref.sha), ref.date and day(ref.date), by=" ")
