"""What a SHA or a merged pull request changed, as one step to apply or undo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.mirror import Clone, GitCommit
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import get_pull, parse_pull_number
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import short_sha


class PickSource(NamedTuple):
    """The commit or merged pull request to cherry-pick."""

    sha: str
    pull: Pull | None = None
    pull_head: str = ""


@dataclass(frozen=True)
class Pick:
    """The change from one commit to another, to apply or undo as one step."""

    name: str
    before: str | None
    """None for a first commit."""
    after: str
    commits: Sequence[GitCommit]
    """The commits that made the change, oldest first."""
    subject: str
    message: str

    @property
    def source(self) -> str:
        return (
            f"commit {self.after}, of pull request {self.name}" if self.name.startswith("#") else f"commit {self.after}"
        )


async def resolve_pick_source(repo: Repo, text: str) -> PickSource:
    number = parse_pull_number(text)
    if not number:
        return PickSource((await repo.resolve(text)).sha)
    pull, heads = await gather(get_pull(repo, number), repo.refs(f"pull/{number}/head"))
    if not pull.merged:
        raise Failure(Code.INVALID, f"#{number} is not merged. Give the SHAs of its commits.")
    return PickSource(
        pull.merge_commit_sha, pull, heads.get(f"refs/pull/{number}/head", "")
    )  # its branch may have moved on


async def build_pick(clone: Clone, given: PickSource) -> Pick:
    """Work out which change a commit or a merged pull request made."""
    commit, pull = await clone.commit(given.sha), given.pull
    first_parent = commit.parents[0] if commit.parents else None
    if not pull:
        return Pick(short_sha(commit.sha), first_parent, commit.sha, [commit], commit.subject, commit.message)

    before = first_parent
    if commit.sha == given.pull_head:  # a fast-forward
        before = pull.merge_base
    elif len(commit.parents) == 1 and given.pull_head:
        before = await _commit_before_rebase(
            clone, commit, await clone.commits(given.pull_head, beyond=pull.merge_base, no_merges=True)
        )
    commits = (await clone.commits(commit.sha, beyond=before, no_merges=True))[::-1] or [commit]
    subject = f"{pull.title} (#{pull.number})"
    listed = "".join(f"* {made.subject}\n" for made in commits)
    message = commits[0].message if len(commits) == 1 else f"{subject}\n\n{listed}"
    return Pick(f"#{pull.number}", before, commit.sha, commits, subject, message)


async def sort_picks(clone: Clone, picks: Sequence[Pick], *, reverts: bool) -> list[Pick]:
    """Sort commits of one line of history oldest first, or newest first for a revert. Others keep the given order."""
    shas = [pick.after for pick in picks]
    if len(picks) < 2 or not await clone.are_in_one_line(shas):
        return list(picks)
    depths = {sha: await clone.count_commits(sha) for sha in shas}
    return sorted(picks, key=lambda pick: depths[pick.after], reverse=reverts)


async def _commit_before_rebase(clone: Clone, last: GitCommit, originals: Sequence[GitCommit]) -> str:
    """Return the commit that a squashed or rebased pull request was put on top of.

    Gitea does not say how it merged. A rebase leaves a copy of each commit with the same author, date and subject.
    """
    copies = {(commit.author, commit.subject) for commit in originals}
    is_copy = any(last.author == commit.author or last.subject == commit.subject for commit in originals)
    before = last.parents[0]
    if not is_copy:
        return before
    for commit in await clone.commits(before, first_parent=True, limit=len(originals) - 1):
        if (commit.author, commit.subject) not in copies or len(commit.parents) != 1:
            break
        before = commit.parents[0]
    return before
