"""Creating and deleting branches."""

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Branch
from gitea_mcp_py.gitea.repository import check_ref_name
from gitea_mcp_py.output.words import short
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import confirmed, create, differences
from gitea_mcp_py.toolkit.parameters import Ref, RepoName
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool


@tool(
    title="Create a branch",
    scope="branch",
    effect=Effect.ADDS,
    replaces=["POST R/branches"],
    links=Takes(LinkKind.REF, LinkKind.COMMIT, LinkKind.RELEASE, ref="from_ref"),
)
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
        call.gitea.post(Branch, target.api / "branches", wanted),
        lambda echo: target.branch(echo.name),
        lambda: call.gitea.get_or_none(Branch, (target.api / "branches").below(branch)),
    )
    return confirmed(
        f"Created {made.name} in {target} from {start} {target.link('src', 'branch', made.name)}",
        differences(commit=(start.sha, made.sha)),
    )
