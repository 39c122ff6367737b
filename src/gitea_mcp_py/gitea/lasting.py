"""Tells a branch in which work goes on, such as `develop`, from one that ends with its merge. A name says neither."""

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.ancestry import commits_beyond
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.models import Branch, Pull, Repository, Tag
from gitea_mcp_py.gitea.pulls import as_merged, base_branch, find_pull_between
from gitea_mcp_py.gitea.repository import Repo, cached, is_ancestor
from gitea_mcp_py.gitea.timelines import read_timeline
from gitea_mcp_py.output.choices import is_same_name

CLOSED_PULLS_READ = 50
UNSEEN_RULE = "it is protected, perhaps by its name"


@cached
async def why_lasting(repo: Repo, name: str) -> str:
    """Return why a branch outlives its merges, as in "it is the default branch", or "" if nothing shows that."""
    info, branch = await gather(repo.info(), base_branch(repo, name))
    if not branch:
        return ""
    role = stated_role(branch, info) or await role_in_history(repo, branch)
    return role or (UNSEEN_RULE if has_unseen_rule(branch) else "")


async def has_known_role(repo: Repo, name: str) -> bool:
    """Return whether a branch is lasting for certain."""
    return await why_lasting(repo, name) not in ("", UNSEEN_RULE)


def has_unseen_rule(branch: Branch) -> bool:
    """Return whether a branch is protected by a rule that may be a pattern, such as *. Only admins see its name."""
    return branch.protected and not branch.effective_branch_protection_name


async def why_head_lasts(repo: Repo, pull: Pull) -> str:
    """Return why a pull request's branch must not take in its base, or "". Any branch of a fork is meant to."""
    return "" if pull.is_from_fork or not pull.has_branch else await why_lasting(repo, pull.head.label)


def stated_role(branch: Branch, info: Repository) -> str:
    """Return the role that the repository's settings are known to give this very branch, or ""."""
    if branch.name == info.default_branch:
        return "it is the default branch"
    if branch.name == info.default_base:
        return "it is the default target"
    return "it is protected" if is_same_name(branch.effective_branch_protection_name, branch.name) else ""


async def role_in_history(repo: Repo, branch: Branch) -> str:
    """Return what the repository's pull requests and tags show of a lasting branch, or ""."""
    merged, tag = await gather(_merged_pulls_near(repo, branch.name), _own_tag(repo, branch))
    place = ((await repo.info()).full_name, branch.name)
    into_it = [pull for pull in merged if (pull.base.repository, pull.base.ref) == place]
    if into_it:
        return f"#{into_it[0].number} was merged into it"
    for pull in merged:
        if await _has_gone_on_after(repo, branch, pull):
            return f"it has gone on since #{pull.number} was merged"
    return f"it holds the tag {tag}" if tag else ""


async def _merged_pulls_near(repo: Repo, name: str) -> list[Pull]:
    """Return merged pull requests, among them the recent ones into this branch and from it."""
    info = await repo.info()
    home = Repo(repo.gitea, info.parent) if info.parent and repo.gitea.policy.allows(info.parent) else repo
    closed = (repo.api / "pulls").where(state="closed", sort="recentupdate", page=1, limit=CLOSED_PULLS_READ)
    # Gitea filters by base_branch from 1.24, and Forgejo by base and head. A server without a filter lists them all.
    routes = (closed.where(base_branch=name, base=name), closed.where(head=name))
    lists, into_default = await gather(
        gather_all(repo.gitea.get_or_none(list[Pull], route, absent=(403, 404)) for route in routes),
        gather_all(find_pull_between(where, info.default_base, repo, name) for where in {repo, home}),
    )
    found = [pull for pulls in (*lists, into_default) for pull in pulls or () if pull and pull.merged]
    return list({(pull.base.repository, pull.number): pull for pull in found}.values())


async def _has_gone_on_after(repo: Repo, branch: Branch, pull: Pull) -> bool:
    """Return whether this branch has got more commits since a merge, as opposed to a new one that took its name."""
    if (pull.head.repository, pull.head.label) != ((await repo.info()).full_name, branch.name):
        return False
    home = Repo(repo.gitea, pull.base.repository)
    merged, timeline = await gather(as_merged(home, pull), none_if_scope_missing(read_timeline(home, pull.number)))
    if merged.head.sha == branch.sha or any(event.type == "delete_branch" for event in timeline or ()):
        return False
    return await is_ancestor(repo, merged.head.sha, branch.sha)


async def _own_tag(repo: Repo, branch: Branch) -> str:
    """Return a tag that the branch holds and the default branch lacks, or ""."""
    default = f"refs/heads/{(await repo.info()).default_branch}"
    own, tag_refs = await gather(commits_beyond(repo, branch.sha, default), repo.refs("tags"))
    shas = {commit.sha for commit in own}
    if not shas or not tag_refs:
        return ""
    tags = await repo.gitea.get_all(Tag, repo.api / "tags")  # only this list gives the commit of an annotated tag
    return next((tag.name for tag in tags if tag.sha in shas), "")
