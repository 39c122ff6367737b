"""Commenting on issues and pull requests."""

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Comment
from gitea_mcp_py.views.outcome import confirmed, differences
from gitea_mcp_py.views.parameters import RepoName


async def add_comment(call: Call, number: int, body: str, repo: RepoName = "") -> str:
    """Comment on an issue or pull request."""
    target = await call.repo(repo)
    if not body.strip():
        raise Failure(Code.INVALID, "The body is blank. Write the comment.")
    comment = await call.gitea.write(Comment, "POST", target.api / "issues" / number / "comments", {"body": body})
    return confirmed(
        f"Commented on {target}#{number} {target.link('issues', number)}#issuecomment-{comment.id}",
        differences(body=(body, comment.body)),
    )
