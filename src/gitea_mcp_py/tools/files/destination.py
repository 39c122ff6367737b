"""The branch that a commit goes to."""

from dataclasses import dataclass

from gitea_mcp_py.concurrency import gather, poll, skip
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.repository import check_ref_name
from gitea_mcp_py.output.words import compact_json, quote_name
from gitea_mcp_py.toolkit import Code, Failure, Repo

SECONDS_TO_TAKE_IN_A_PUSH = 10


@dataclass(frozen=True)
class Destination:
    branch: str
    new_branch: str
    parent: str | None
    """None in an empty repository."""

    def __str__(self) -> str:
        return self.new_branch or self.branch

    def describe_commit(self, repo: Repo, commit: str) -> str:
        return f"Committed to {repo} {self}{' (new)' if self.new_branch else ''} {repo.link('commit', commit)}"

    def describe_no_commit(self, repo: Repo) -> str:
        not_created = f", and {self.new_branch} was not created" if self.new_branch else ""
        return f"No commit: the files in {repo} {self.branch} are already up to date{not_created}."


def clean_branch_names(branch: str, new_branch: str) -> tuple[str, str]:
    branch = branch.strip().removeprefix("refs/heads/")
    if not (branch or new_branch):
        raise Failure(Code.INVALID, "Give branch (to commit to it) or new_branch (to start one).")
    return branch, check_ref_name("new_branch", new_branch) if new_branch else ""


async def resolve_destination(repo: Repo, branch: str, new_branch: str) -> Destination:
    """Look up the branch to commit to or start from, and its current head."""
    named = branch if branch != new_branch else ""
    info, head, existing = await gather(
        repo.require_writable("contents"),
        repo.find_commit(f"refs/heads/{named or 'main'}"),
        repo.find_clashing_ref("heads", new_branch) if new_branch else skip(),
    )
    if existing:
        raise branch_exists_error(new_branch)
    if info.empty and not (head or await repo.refs("heads")):
        return Destination(check_ref_name("branch", new_branch or branch), "", None)
    if info.empty:
        info = await _wait_until_not_empty(repo)
    branch = named or info.default_branch
    if branch == new_branch:  # Gitea would take that for a plain commit
        raise branch_exists_error(new_branch)
    if branch != (named or "main"):
        head = await repo.find_commit(f"refs/heads/{branch}")
    if not head:
        unknown = await repo.unknown_ref_error("branch", branch, repo.api / "git" / "refs" / "heads")
        if await repo.find_revision(branch):
            arguments = compact_json({"repo": repo.full_name, "branch": new_branch or "NAME", "from_ref": branch})
            raise Failure(
                Code.INVALID,
                f"{quote_name(branch)} is not a branch. First call create_branch {arguments}, then commit to that.",
            )
        raise Failure(unknown.code, f"{unknown.message} To start one, give new_branch.")
    return Destination(branch, new_branch, head.sha)


async def _wait_until_not_empty(repo: Repo) -> Repository:
    """Wait until Gitea has noticed a repository's first push. Until then, it would start a second history."""
    async for _ in poll(SECONDS_TO_TAKE_IN_A_PUSH):
        if not (info := await repo.fresh().info()).empty:
            return info
    raise Failure(
        Code.CONFLICT,
        f"{repo} has commits, but Gitea still calls it empty, so nothing was done. "
        "Open it in a browser, or push again.",
    )


def branch_exists_error(new_branch: str) -> Failure:
    return Failure(Code.CONFLICT, f"{new_branch} already exists. To commit to it, give it as branch alone.")
