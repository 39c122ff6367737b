"""How a branch's commits relate to a base, and which of them the base has already got in another form.

A squash or a rebase gives the base new commits. A branch that was stacked on the merged one still holds the old ones,
and git then takes whatever that branch undid for no change at all.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.models import Commit, Pull
from gitea_mcp_py.gitea.pulls import as_merged
from gitea_mcp_py.gitea.repository import Repo, cached, files_of_commit, is_ancestor
from gitea_mcp_py.gitea.trees import find_entry
from gitea_mcp_py.output.words import list_some

MAX_COMMITS = 1_000
MAX_COMPARED = 50
"""The most old commits, and the most of their files, that are compared through the API. Git does it for more."""


class Ancestry(NamedTuple):
    commits: Sequence[Commit]
    """Those that the head has and the base lacks, newest first."""
    is_behind: bool
    lowers: Sequence[Pull] = ()
    """The pull requests that have brought some of those commits into the base, by a squash or a rebase."""

    @property
    def lower_names(self) -> str:
        return list_some([f"#{lower.number}" for lower in self.lowers], 5)


@cached
async def commits_beyond(repo: Repo, head: str, other: str) -> list[Commit]:
    """Return the newest commits that `head` has and `other` lacks."""
    return (await repo.gitea.get_pages(Commit, repo.commits_route(head, beyond=other), count=MAX_COMMITS)).items


async def ancestry_of(repo: Repo, head: str, base: str) -> Ancestry:
    """Relate two commits. That can take hundreds of requests, so it is not done again after a wait."""
    key = ("ancestry", repo.full_name.lower(), head, base)
    return await repo.gitea.commit_reads.once(key, partial(_read_ancestry, repo, head, base))


async def _read_ancestry(repo: Repo, head: str, base: str) -> Ancestry:
    commits, news = await gather(commits_beyond(repo, head, base), commits_beyond(repo, base, head))
    if len(commits) < 2 or not news:  # a single commit is the branch's own change
        return Ancestry(commits, bool(news))
    if max(len(commits), len(news)) >= MAX_COMMITS:
        repo.gitea.journal.remark(f"Only {MAX_COMMITS} commits were searched for a pull request below this one.")
    shas = {commit.sha for commit in commits}
    roots = [commit.sha for commit in commits if shas.isdisjoint(parent.sha for parent in commit.parents)]
    return Ancestry(commits, True, await _find_lowers(repo, head, roots, news))


async def _find_lowers(repo: Repo, head: str, roots: Sequence[str], news: Sequence[Commit]) -> list[Pull]:
    """Return the pull requests that were merged as one of the `news`, and that held one of the branch's `roots`."""

    async def lowers_at(commit: Commit) -> list[Pull]:
        pull = await repo.gitea.get_or_none(Pull, repo.api / "commits" / commit.sha / "pull")
        if not pull:
            return []
        if not any(await gather_all(is_ancestor(repo, root, f"refs/pull/{pull.number}/head") for root in roots)):
            return []
        pull = await as_merged(repo, pull)
        # Another may have been squashed into its branch.
        inner = [one for one in await commits_beyond(repo, pull.head.sha, head) if one.sha not in seen]
        seen.update(one.sha for one in inner)
        return [pull, *(lower for found in await gather_all(map(lowers_at, inner)) for lower in found)]

    seen = {commit.sha for commit in news}
    found = await gather_all(map(lowers_at, news))
    return [lower for lowers in found for lower in lowers]


async def own_commits(repo: Repo, head: str, base: str) -> set[str]:
    """Return the commits of `head` whose change the base has not got yet."""
    commits, _, lowers = await ancestry_of(repo, head, base)
    beyond_lowers = await gather_all(commits_beyond(repo, head, lower.head.sha) for lower in lowers)
    return {commit.sha for commit in commits}.intersection(*({one.sha for one in found} for found in beyond_lowers))


async def may_mislead_git(repo: Repo, head: str, base: str) -> bool:
    """Return False if a plain merge is sure to be right: each file of any old commits is the same on both sides."""
    commits, _, lowers = await ancestry_of(repo, head, base)
    if not lowers:
        return False
    own = await own_commits(repo, head, base)
    old = [commit.sha for commit in commits if commit.sha not in own]
    if len(old) > MAX_COMPARED:
        return True
    paths = {file.filename for files in await gather_all(files_of_commit(repo, sha) for sha in old) for file in files}

    async def is_the_same(path: str) -> bool:
        ours, theirs = await gather(find_entry(repo, head, path), find_entry(repo, base, path))
        return ours == theirs

    return len(paths) > MAX_COMPARED or not all(await gather_all(map(is_the_same, paths)))
