"""Listing branches and tags."""

from typing import Literal

from gitea_mcp_py.gitea.models import Branch, Tag
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.output.words import day, joined, short
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import tool


@tool(title="List branches or tags", scope="branch", replaces=["GET R/branches|tags"])
async def list_refs(call: Call, repo: RepoName = "", kind: Literal["branch", "tag"] = "branch") -> Report:
    """List branches or tags, each with its last commit, date and protection."""
    target = await call.repo(repo)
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


def _line(ref: Branch | Tag) -> str:
    return joined(ref.name, short(ref.sha), ref.date and day(ref.date), by=" ")
