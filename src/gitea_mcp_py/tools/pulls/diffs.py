"""A pull request's diff."""

from typing import Annotated

from pydantic import Field

from gitea_mcp_py.git.diffs import FileDiff
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import require_head, settled_pull
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.output.words import joined, short
from gitea_mcp_py.toolkit.authors import attribute, load_authors
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import Glob, RepoName
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.history.comparison import Comparison
from gitea_mcp_py.tools.history.diff_reports import diff_report, served_diff


async def pull_with_diff(call: Call, repo: Repo, number: int, head_sha: str) -> tuple[Pull, list[FileDiff] | None]:
    pull = await settled_pull(repo, number)
    require_head(pull, head_sha)
    return pull, None if call.is_continued else await served_diff(call, repo.api / "pulls" / f"{number}.diff")


@tool(
    title="Read a pull request's diff",
    scope="pull_request",
    replaces=["GET R/pulls/{index}.{difftype}"],
    links=Takes(*NUMBERED_LINKS),
)
async def get_pull_request_diff(
    call: Call,
    number: int,
    repo: RepoName = "",
    glob: Glob = "",
    head_sha: Annotated[str, Field(description="Fail if the head has moved")] = "",
) -> Report:
    """Read a pull request's diff, with the line numbers that review comments need."""
    target = await call.repo(repo)
    (pull, served), _ = await together(pull_with_diff(call, target, number, head_sha), load_authors(target))
    await attribute(call, target, [pull])
    head = joined(f"{target}#{number} at {short(pull.head.sha)}", pull.is_outsiders and f"by {pull.by}", by=" ")
    comparison = Comparison(target, pull.merge_base, pull.head.sha)
    report = await diff_report(call, head, served, comparison, glob)
    return report.about(target, head_sha=pull.head.sha)
