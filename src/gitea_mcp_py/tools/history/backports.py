"""Finds the branches or tags that have a change: as it was made, as a backport, in part, or with a revert.

A backport or a revert is known by the line that git or cherry_pick adds to its message.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import get_pull
from gitea_mcp_py.output.words import join_parts

PULLS_SEARCHED = 300
MERGES_SEARCHED = 20
PICKED = "cherry picked from commit"
PICKED_IN_PART = "cherry picked from part of commit"
REVERTED = "This reverts commit"
REVERTED_IN_PART = "This reverts part of commit"


class Fix(NamedTuple):
    """The change that is looked for."""

    commits: Sequence[str]
    """Oldest first. Only a pull request that was rebased has several."""
    heads: Sequence[str] = ()
    """The head of its pull request, which a backport may name instead."""


class Mentions(dict[str, str]):
    """The message of each commit that names a part of a fix, by its SHA."""

    def saying(self, words: str, shas: Collection[str], ending: str = "") -> list[str]:
        return [sha for sha, text in self.items() if any(f"{words} {named}{ending}" in text for named in shas)]


class Presence(NamedTuple):
    """The names of the refs that have one commit's change, in each of the possible ways."""

    whole: set[str]
    in_part: set[str]
    reverted: set[str]
    reverted_in_part: set[str]
    picked_again: set[str]


async def refs_with(clone: Clone, space: str, fix: Fix, default: str) -> dict[str, str]:
    """Return the name of each ref that has any of a fix, with a remark unless it simply has its commits."""
    merges = (await clone.merges_that_brought(fix.commits[-1], default))[:MERGES_SEARCHED]
    named = [*fix.commits, *fix.heads, *merges]
    picks = await _mentions(clone, (PICKED, PICKED_IN_PART), named) | await _squashed_picks(clone, fix, named)
    reverts = await _mentions(clone, (REVERTED, REVERTED_IN_PART), [*named, *picks])
    search = _Search(clone, space, fix, merges, Mentions(picks), reverts)

    each = [await search.presence_of(commit) for commit in fix.commits]
    counts = Counter(name for presence in each for name in presence.whole)
    # Where a ref has it in several ways, the fullest is given last.
    how = dict.fromkeys(
        await search.names_with(search.picks.saying(PICKED, fix.heads)), "as a backport of its last commit"
    )
    how |= {name: "as a backport of some of its files" for presence in each for name in presence.in_part}
    how |= {name: f"with only {count} of its {len(each)} commits" for name, count in counts.items()}
    how |= {name: "as a backport" for name, count in counts.items() if count == len(each)}
    how |= dict.fromkeys(await search.names_with(fix.commits[-1:]), "")
    return {name: join_parts(remark, _describe_reverts(name, each)) for name, remark in how.items()}


def _describe_reverts(name: str, each: Sequence[Presence]) -> str:
    undone = [presence for presence in each if name in presence.reverted | presence.reverted_in_part]
    if not undone:
        return ""
    is_whole = all(name in presence.reverted for presence in each)
    is_back = all(name in presence.picked_again for presence in undone)
    revert = "with a revert of it" if is_whole else "with a revert of part of it"
    return f"{revert}, and picked again after that" if is_back else revert


@dataclass(frozen=True)
class _Search:
    clone: Clone
    space: str
    fix: Fix
    merges: Sequence[str]
    """Those that brought the fix into the default branch."""
    picks: Mentions
    reverts: Mentions

    async def names_with(self, shas: Collection[str]) -> set[str]:
        return {ref.name for ref in await self.clone.list_refs(self.space, contains=list(shas))} if shas else set()

    async def presence_of(self, commit: str) -> Presence:
        heads, last = self.fix.heads, self.fix.commits[-1]
        carriers = [commit, *self.merges]
        whole = self.picks.saying(PICKED, carriers) + self.picks.saying(PICKED, [last, *heads], ", of pull request")
        covering, parts = await self._split_by_files(commit, self.picks.saying(PICKED_IN_PART, [*carriers, *heads]))
        whole += covering

        holders = [*carriers, *heads, *whole, *parts, *self.picks.saying(PICKED, heads)]
        undone, undone_in_part = await self._split_by_files(commit, self.reverts.saying(REVERTED_IN_PART, holders))
        undone += self.reverts.saying(REVERTED, holders)
        again = [pick for pick in whole if await self._follows_all(pick, [*undone, *undone_in_part])]
        ways = ([commit, *whole], parts, undone, undone_in_part, again)
        return Presence(*await gather_all(map(self.names_with, ways)))

    async def _split_by_files(self, commit: str, others: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return those of the other commits that change all of a commit's files, and those that change only some."""
        if not others:
            return [], []
        own, *theirs = await gather_all(map(self._files_of, (commit, *others)))
        shared = {other: own & files for other, files in zip(others, theirs, strict=True) if own & files}
        return [sha for sha in shared if shared[sha] == own], [sha for sha in shared if shared[sha] != own]

    async def _files_of(self, sha: str) -> set[str]:
        parents = (await self.clone.commit(sha)).parents
        before = parents[0] if parents else await self.clone.write_tree(None, {})
        return {change.path for change in await self.clone.changed_paths(before, sha)}

    async def _follows_all(self, commit: str, others: Collection[str]) -> bool:
        """Return whether a commit comes after some of the others, and before none of them."""
        is_later = [await self.clone.is_ancestor(other, commit) for other in others]
        is_earlier = [await self.clone.is_ancestor(commit, other) for other in others]
        return any(is_later) and not any(is_earlier)


async def _mentions(clone: Clone, phrases: Sequence[str], shas: Sequence[str]) -> Mentions:
    found = await clone.commits_that_say([f"{phrase} {sha}" for phrase in phrases for sha in shas])
    return Mentions({sha: (await clone.commit(sha)).message for sha in found})


async def _squashed_picks(clone: Clone, fix: Fix, named: Sequence[str]) -> dict[str, str]:
    """Return the commits that pull requests with a pick were squashed to, each with the messages that it has lost."""
    repo = clone.remote.repo
    refs, original = await gather(
        repo.refs("pull"), repo.gitea.get_or_none(Pull, repo.api / "commits" / fix.commits[-1] / "pull")
    )
    heads = sorted((int(ref.split("/")[2]), sha) for ref, sha in refs.items() if ref.endswith("/head"))
    later = [head for head in heads if head[0] > original.number] if original else heads[::-1]
    if len(later) > PULLS_SEARCHED:
        which = (
            f"{PULLS_SEARCHED} pull requests after #{original.number}"
            if original
            else f"newest {PULLS_SEARCHED} pull requests"
        )
        repo.gitea.journal.remark(f"Only the {which} were searched for a backport that was squashed.")
    tips = {sha for _, sha in later[:PULLS_SEARCHED]}
    await clone.with_commits_of(repo, tips)
    texts = [f"{phrase} {sha}" for phrase in (PICKED, PICKED_IN_PART) for sha in named]
    picks = await clone.commits_that_say(texts, tips)
    undone = await clone.commits_that_say([f"{REVERTED} {sha}" for sha in picks], tips)
    messages = dict.fromkeys({*picks.values()} - {*undone.values()}, "")
    for pick, tip in picks.items():
        if tip in messages:
            messages[tip] += (await clone.commit(pick)).message
    with_pick = {number: sha for number, sha in later if sha in messages}
    pulls = await gather_all(get_pull(repo, number) for number in with_pick)
    merged = {pull.merge_commit_sha: messages[with_pick[pull.number]] for pull in pulls if pull.merged}
    missing = await clone.missing_commits(list(merged))
    return {sha: text for sha, text in merged.items() if sha not in missing}
