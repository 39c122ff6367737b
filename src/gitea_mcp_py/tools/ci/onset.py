"""Finds since which commit a branch has failed for each of its causes, and the commits that could have brought it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.models import Commit
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.output.report import Row, titled_row
from gitea_mcp_py.output.words import clip, compact_json, one_line, plural, short_sha
from gitea_mcp_py.toolkit import Call, Failure, Repo
from gitea_mcp_py.toolkit.batches import has_time_for_an_item
from gitea_mcp_py.tools.ci.checks import Check
from gitea_mcp_py.tools.ci.earlier_results import result_at
from gitea_mcp_py.tools.ci.failure_logs import read_symptoms
from gitea_mcp_py.tools.ci.failures import is_flaky_here, name_causes
from gitea_mcp_py.tools.ci.symptoms import UNNAMED, Symptoms, compare
from gitea_mcp_py.tools.ci.verdict import CheckVerdict

CHECKS_FOLLOWED = 3
COMMITS_READ = 50
LOGS_OF_A_CHECK = 20
COMMITS_AT_ONCE = 4
SUSPECTS_SHOWN = 8


class Onset(NamedTuple):
    first: str
    """The oldest commit of the unbroken series that has the cause."""
    last_good: str = ""
    """The last commit before that which was checked and lacks it."""
    doubt: str = ""
    """Why the search ended without such a commit."""


@dataclass
class Search:
    """Follows the causes of one failed check back through a branch's commits."""

    own: Symptoms | None
    oldest: str
    open_causes: list[str]
    onsets: dict[str, Onset] = field(default_factory=dict)
    came_back: dict[str, str] = field(default_factory=dict)
    """For a cause that was there, went and came back, a commit that had it earlier."""
    logs_read: int = 0

    def take(self, sha: str, result: Check, symptoms: Symptoms | None) -> None:
        """Take the result of the next older commit that has one."""
        self.logs_read += result.failed
        shared = compare(self.own, symptoms) if self.own and symptoms else {}
        self.came_back = {cause: sha for cause in self.onsets if shared.get(cause)} | self.came_back
        for cause in list(self.open_causes):
            if not result.failed or shared.get(cause) is False:
                self._end(cause, Onset(self.oldest, sha))
            elif self.own and cause not in shared:
                self._end(cause, Onset(self.oldest, doubt=f"the failure at {short_sha(sha)} cannot be compared"))
        self.oldest = sha

    def give_up(self, doubt: str) -> None:
        for cause in list(self.open_causes):
            self._end(cause, Onset(self.oldest, doubt=doubt))

    def _end(self, cause: str, onset: Onset) -> None:
        self.open_causes.remove(cause)
        self.onsets[cause] = onset


async def onset_rows(call: Call, repo: Repo, verdict: CheckVerdict) -> list[Row]:
    """Return a line for each commit with which some of the failures began, and below it the suspects."""
    try:
        return await _find_onsets(call, repo, verdict)
    except Failure as failure:
        return [Row(f"Since when it fails is not known. {failure.message}")]


async def _find_onsets(call: Call, repo: Repo, verdict: CheckVerdict) -> list[Row]:
    failed = {check.kind: check for check in verdict.checks if check.outcome == "failure" and not check.earlier_head}
    checks = list(failed.values())[:CHECKS_FOLLOWED]
    subjects: defaultdict[Onset, list[str]] = defaultdict(list)
    for check, search in zip(
        checks, await gather_all(_follow(call, repo, verdict, one) for one in checks), strict=True
    ):
        if search:
            for onset in dict.fromkeys(search.onsets.values()):
                subjects[onset].append(_describe_causes(check, search, onset))
    groups = await gather_all(_describe_onset(repo, onset, names) for onset, names in subjects.items())
    rows = [row for group in groups for row in group]
    if rows and len(failed) > CHECKS_FOLLOWED:
        rows.append(Row(f"Only {CHECKS_FOLLOWED} checks were followed back."))
    return rows


async def _follow(call: Call, repo: Repo, verdict: CheckVerdict, check: Check) -> Search | None:
    """Go back along the first parents until each cause is gone. Return None if there is nothing to tell."""

    async def read(sha: str) -> tuple[Check | None, Symptoms | None]:
        result = await result_at(repo, sha, check)
        return result, await read_symptoms(call, repo, result.job) if own and result and result.failed else None

    own, is_flaky, (shas, is_whole) = await gather(
        read_symptoms(call, repo, check.job),
        is_flaky_here(call, repo, verdict, check),
        _first_parents(repo, verdict.sha),
    )
    if is_flaky or not shas:
        return None
    search = Search(own, verdict.sha, own.names if own and own.names else [UNNAMED])
    for start in range(0, len(shas), COMMITS_AT_ONCE):
        batch = shas[start : start + COMMITS_AT_ONCE]
        for sha, (result, symptoms) in zip(batch, await gather_all(map(read, batch)), strict=True):
            if result:
                search.take(sha, result, symptoms)
        if search.logs_read >= LOGS_OF_A_CHECK or not has_time_for_an_item(call):
            search.give_up(f"the search ends after {plural(search.logs_read, 'failure')}")
        if not search.open_causes:
            return search
    if is_whole and search.oldest == verdict.sha:
        return None
    search.give_up("no earlier commit was checked" if is_whole else f"the search ends after {COMMITS_READ} commits")
    return search


@cached
async def _first_parents(repo: Repo, sha: str) -> tuple[list[str], bool]:
    """Return the commits that the branch had before this one, newest first, and whether they go back to the start."""
    listed = await repo.gitea.get_pages(Commit, repo.commits_route(sha), count=COMMITS_READ)
    parents = {commit.sha: commit.parents for commit in listed.items}
    shas = []
    while parents.get(sha):
        sha = parents[sha][0].sha
        shas.append(sha)
    return shas, sha in parents


def _describe_causes(check: Check, search: Search, onset: Onset) -> str:
    causes = [cause for cause, found in search.onsets.items() if found == onset]
    names = name_causes(causes, 3)
    subject = f"{names} in {one_line(check.name)}" if names else one_line(check.name)
    if not search.own:
        return f"{subject} (for whatever cause, since its log was not read)"
    earlier = [search.came_back[cause] for cause in causes if cause in search.came_back]
    return f"{subject} (it comes and goes: {short_sha(earlier[0])} had it too)" if earlier else subject


async def _describe_onset(repo: Repo, onset: Onset, subjects: Sequence[str]) -> list[Row]:
    what = "; ".join(subjects)
    if not onset.last_good:
        return [Row(f"Failing at least since {short_sha(onset.first)}, as {onset.doubt}: {what}")]
    suspects = await repo.gitea.get_pages(Commit, repo.commits_route(onset.first, onset.last_good), count=COMMITS_READ)
    rows = [
        Row(f"Failing since {short_sha(onset.first)}, and not at {short_sha(onset.last_good)}: {what}. It came with:")
    ]
    for commit in suspects.items[:SUSPECTS_SHOWN]:
        title = commit.details.message.strip().partition("\n")[0]
        author = f"@{commit.author}" if commit.author else one_line(commit.details.author.name)
        rows.append(titled_row(f"{short_sha(commit.sha)} {one_line(clip(title, 100))} ({author})", title, repo.place()))
    if len(suspects.items) > SUSPECTS_SHOWN:
        arguments = {"base": short_sha(onset.last_good), "head": short_sha(onset.first)}
        rows.append(Row(f"and more: compare_commits {compact_json(arguments)}"))
    return rows
