"""Pull requests that are based on the branch of another. Gitea merges one into that branch even after it is dead."""

from collections.abc import Sequence

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import as_shown, base_branch, get_pull, is_long_lived
from gitea_mcp_py.output.words import compact_json
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.writes import Writer
from gitea_mcp_py.tools.issues.fields import Expected
from gitea_mcp_py.tools.pulls.edits import plan_pull_edit


async def require_live_base(repo: Repo, pull: Pull) -> None:
    """Refuse to merge into a branch that has itself been merged, and has had no push since."""
    base, info = await gather(base_branch(repo, pull.base.ref), repo.info())
    if not base or is_long_lived(base, info):
        return
    heads = [ref for ref, sha in (await repo.refs("pull")).items() if sha == base.sha and ref.endswith("/head")]
    for below in await gather_all(get_pull(repo, int(ref.split("/")[2])) for ref in heads):
        if below.merged and not below.is_from_fork and below.head.label == base.name:
            arguments = compact_json({"repo": repo.full_name, "number": pull.number, "base": below.base.ref})
            raise Failure(
                Code.CONFLICT,
                f"Nothing was merged: its base {base.name} was itself merged with #{below.number}, so the change would "
                f"never reach {below.base.ref}. First call update_pull_request {arguments}",
            )


async def find_stacked_pulls(repo: Repo, pull: Pull) -> list[Pull]:
    """Return the open pull requests whose base is this one's branch, unless work goes on in that branch."""
    info = await repo.info()
    if pull.is_from_fork or not pull.has_branch or info.open_pr_counter == 1:
        return []
    route = (repo.api / "pulls").where(state="open", base_branch=pull.head.label)
    stacked = [other for other in await repo.gitea.get_all(Pull, route) if other.base.ref == pull.head.label]
    branch = await repo.find_branch(pull.head.label) if stacked else None
    return stacked if branch and not is_long_lived(branch, info) else []


async def move_to_base(writer: Writer, repo: Repo, stacked: Sequence[Pull], base: str) -> list[str]:
    """Give these pull requests a new base, and return those that have it now. One that fails does not stop the rest."""
    moved = []
    for pull in stacked:
        if error := await writer.attempt(plan_pull_edit(repo, pull, Expected(), base)):
            writer.not_done.append(f"moving #{pull.number} to {base}. {error.message}")
        else:
            writer.call.reads.note_new_base(as_shown(repo, pull)._replace(base=base))
            moved.append(f"#{pull.number}")
    return moved
