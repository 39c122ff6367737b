"""Branches and tags."""

from typing import Literal

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Branch, Tag
from gitea_mcp_py.gitea.repository import check_ref_name
from gitea_mcp_py.output.budget import Report
from gitea_mcp_py.output.words import day, joined, short
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.outcome import confirmed, create, differences
from gitea_mcp_py.toolkit.parameters import Ref, RepoName


async def list_refs(call: Call, repo: RepoName = "", kind: Literal["branch", "tag"] = "branch") -> Report:
    """List branches or tags, each with its last commit, date and protection."""
    target = await call.repo(repo)
    if kind == "tag":
        return await listing(call, Tag, target.api / "tags", _line, head=f"Tags of {target}")
    default = (await target.info()).default_branch

    def line(branch: Branch) -> str:
        protection = branch.protected and ("protected" if branch.user_can_push else "protected, you cannot push")
        return joined(_line(branch), branch.name == default and "default", protection)

    return await listing(call, Branch, target.api / "branches", line, head=f"Branches of {target}")


async def create_branch(call: Call, branch: str, repo: RepoName = "", from_ref: Ref = "") -> str:
    """Create a branch. To create one and commit to it, commit_files with new_branch is enough."""
    target = await call.repo(repo)
    branch = check_ref_name("branch", branch)
    _, start, existing = await together(
        target.writable("branches"), target.resolve(from_ref), target.find_commit(f"refs/heads/{branch}")
    )
    if existing:
        raise Failure(Code.CONFLICT, f"{branch} already exists, at {short(existing.sha)}. Choose another name.")
    wanted = {"new_branch_name": branch, "old_ref_name": start.sha}
    made = await create(
        call.gitea.write(Branch, "POST", target.api / "branches", wanted),
        lambda echo: target.branch(echo.name),
        lambda: call.gitea.find(Branch, (target.api / "branches").below(branch)),
    )
    return confirmed(
        f"Created {made.name} in {target} from {start} {target.link('src', 'branch', made.name)}",
        differences(commit=(start.sha, made.sha)),
    )


def _line(ref: Branch | Tag) -> str:
    return joined(ref.name, short(ref.sha), ref.date and day(ref.date), by=" ")
