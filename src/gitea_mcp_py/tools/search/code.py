"""search_code, in one repository or across many. Gitea's API cannot search code."""

import asyncio
import math
import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.gitea.addresses import CODE_LINKS
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.output.report import Position, Row
from gitea_mcp_py.output.words import join_parts, list_some, plural
from gitea_mcp_py.text.encodings import UNKNOWN_ENCODING
from gitea_mcp_py.text.patterns import LinePattern, path_filter
from gitea_mcp_py.toolkit import Call, Code, Failure, Glob, Ref, Repo, RepoOrEverywhere, Report, Takes, tool
from gitea_mcp_py.toolkit.batches import run_each
from gitea_mcp_py.toolkit.parameters import Context, check_context
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, parse_wildcard, require_repositories
from gitea_mcp_py.toolkit.snapshot_files import Snapshot
from gitea_mcp_py.toolkit.snapshots import Snapshots
from gitea_mcp_py.tools.search.grep import ContextLines, Grep, GrepPosition, Matches

DOWNLOAD_SECONDS = 15

FIRST_BATCH = 1_500
LATER_BATCH = 30_000


class SearchResult(NamedTuple):
    found: Matches
    files: int
    skipped: Counter[str]
    """How many files were not searched, by the reason."""
    undecoded: Sequence[str]
    """The files in an unknown encoding, in which only ASCII can be found."""
    doubtful: Sequence[str]
    """The files whose encoding is in doubt, if that matters for the pattern."""


@dataclass(frozen=True)
class Searcher:
    call: Call
    pattern: LinePattern
    wanted: Callable[[str], bool]
    around: ContextLines
    max_rows: int
    names_repository: bool = False

    async def search(self, repo: Repo, commit: str, start: GrepPosition, seconds: float) -> SearchResult:
        """Search one commit, and wait up to `seconds` for its snapshot to be downloaded."""
        snapshots = self.call.app.shared(Snapshots)
        self.call.progress.status = f"Downloading {repo} for its first search"
        snapshot = await snapshots.open(repo, commit, seconds)
        self.call.progress.status = "Searching"
        async with snapshots.scan_slots:
            return await asyncio.to_thread(self._scan, snapshot, start, f"{repo} " if self.names_repository else "")

    def _scan(self, snapshot: Snapshot, start: GrepPosition, prefix: str) -> SearchResult:
        with snapshot.file:
            chosen = [entry for entry in snapshot.index if self.wanted(entry.path)]
            files = [entry for entry in chosen if entry.length and not entry.skipped]
            grep = Grep(snapshot, files, self.pattern, self.around, time.monotonic() + self.call.seconds_left, prefix)
            skipped = Counter(entry.skipped for entry in chosen if entry.skipped)
            undecoded = [prefix + entry.path for entry in files if entry.encoding == UNKNOWN_ENCODING]
            doubtful = [
                prefix + entry.path for entry in files if entry.may_be_misread and self.pattern.goes_beyond_ascii
            ]
            return SearchResult(grep.run(start, self.max_rows), len(chosen), skipped, undecoded, doubtful)


@dataclass(frozen=True)
class AcrossPosition(Position):
    repository: int = 0
    """The repository's id. They are searched in the order of their ids."""
    commit: int = 0
    """A checksum of the commit for which the offset holds."""
    offset: int = 0
    first_line: int = 1


class RepoResult(NamedTuple):
    rows: list[Row]
    searched: SearchResult | None = None
    more: AcrossPosition | None = None

    @property
    def is_postponed(self) -> bool:
        return self.more is not None and not self.searched


@tool(title="Search code", toolset="search", links=Takes(*CODE_LINKS, path="glob"))
async def search_code(
    call: Call,
    pattern: Annotated[str, Field(description="Literal unless regex")],
    repo: RepoOrEverywhere = "",
    regex: bool = False,
    ignore_case: bool = False,
    glob: Glob = "",
    ref: Ref = "",
    context: Context = 0,
    after: Annotated[int, Field(description="Lines after only")] = 0,
    limit: int = 0,
) -> Report:
    """Search files, like git grep -n. With context or after it also reads the code at each match, in the
    same call."""
    compiled = LinePattern(pattern, regex=regex, ignore_case=ignore_case)
    check_context(max(context, after))
    around = ContextLines(context, after or context)
    max_rows = max((LATER_BATCH if call.is_continued else FIRST_BATCH) // (1 + max(around)), 200)
    looks_like_regex = not regex and any(sign in pattern for sign in ("|", ".*", "\\"))
    advice = "The pattern was taken literally: set regex." if looks_like_regex else ""
    if many := await parse_wildcard(call.gitea, repo):
        if ref:
            raise Failure(Code.INVALID, "Across repositories, the default branches are searched. Leave ref out.")
        searcher = Searcher(
            call, compiled, path_filter(glob), around, min(max_rows, FIRST_BATCH), names_repository=True
        )
        return await search_across(searcher, many, limit, advice)

    target, start = await call.repo(repo), call.resume(GrepPosition())
    searcher = Searcher(call, compiled, path_filter(glob), around, max_rows)
    revision = await target.resolve(ref)
    found, files, skipped, undecoded, doubtful = await searcher.search(target, revision.sha, start, call.step_seconds)
    summary = join_parts(
        f"{plural(found.lines, 'matching line')} in {found.files} of {plural(files, 'file')}.",
        describe_skipped_files(skipped, undecoded, doubtful),
        "No path matches the glob." if not files and glob else "",
        advice if not found.lines else "",
        by=" ",
    )
    head = f"{target} at {revision}: {'more matches' if start.offset else summary}"
    return Report(head, found.rows, found.more, limit).with_source(target.place(), revision.sha, ref=revision.sha)


async def search_across(searcher: Searcher, where: RepoWildcard, limit: int, advice: str) -> Report:
    """Search the default branches of many repositories, until the page is full or the time is up."""
    call = searcher.call
    start = call.resume(AcrossPosition())
    found = await require_repositories(call.gitea, where)
    repositories = [info for info in found if info.has_code and not info.empty and info.id >= start.repository]
    parts = await _search_until_full(searcher, repositories, start)
    waiting = repositories[sum(not part.is_postponed for part in parts) :]
    more = parts[-1].more if parts else None
    if waiting and not more:
        more = AcrossPosition(waiting[0].id)
    head = f"{where}: {_summarise(call, repositories, parts)}"
    if waiting:
        head += f" Not searched yet: {list_some([info.full_name for info in waiting], 10)}."
    if not any(part.searched and part.searched.found.lines for part in parts):
        head = join_parts(head, advice, by=" ")
    # It names no source, so its pages are not cached, and each one checks access again.
    return Report(head, [row for part in parts for row in part.rows], more, limit)


def _summarise(call: Call, repositories: Sequence[Repository], parts: Sequence[RepoResult]) -> str:
    """Say how much was found, and which files and repositories could not be searched."""
    searched = [part.searched for part in parts if part.searched]
    line_counts = [one.found.lines for one in searched]
    found = f"{plural(sum(line_counts), 'matching line')} in {sum(map(bool, line_counts))} of"
    if call.is_continued:
        found = "more matches in"
    failed = [
        info.full_name for info, part in zip(repositories, parts, strict=False) if part.rows and not part.searched
    ]
    return join_parts(
        f"{found} {plural(len(searched), 'repository', 'repositories')}.",
        describe_skipped_files(
            sum((one.skipped for one in searched), Counter()),
            [path for one in searched for path in one.undecoded],
            [path for one in searched for path in one.doubtful],
        ),
        f"Could not be searched: {list_some(failed, 10)}." if failed else "",
        by=" ",
    )


async def _search_until_full(
    searcher: Searcher, repositories: Sequence[Repository], start: AcrossPosition
) -> list[RepoResult]:
    """Search the repositories until there are enough rows, one has more than fit, or the time is up."""
    found: list[RepoResult] = []

    async def search(info: Repository) -> RepoResult:
        found.append(part := await _search_repository(searcher, info, start))
        return part

    def is_full(parts: Sequence[RepoResult]) -> bool:
        return any(part.more for part in parts) or sum(len(part.rows) for part in parts) >= searcher.max_rows

    parts: list[RepoResult] = []
    for info, result in await run_each(searcher.call, repositories, search, is_enough=lambda: is_full(found)):
        if is_full(parts):
            break
        if isinstance(result, Failure):
            result = RepoResult(
                [Row(f"{info.full_name} was not searched. {result.message}", at=AcrossPosition(info.id))]
            )
        parts.append(result)
    return parts


async def _search_repository(searcher: Searcher, info: Repository, start: AcrossPosition) -> RepoResult:
    """Search one repository. A slow download is postponed to the next page, and skipped if it is too slow again."""
    call = searcher.call
    repo, is_second_try = Repo(call.gitea, info.full_name), start.repository == info.id
    seconds = min(call.step_seconds, math.inf if is_second_try else DOWNLOAD_SECONDS)
    try:
        commit = (await repo.resolve(f"refs/heads/{info.default_branch}")).sha
        here = AcrossPosition(info.id, zlib.crc32(commit.encode()) % 10_000)
        is_resumed = is_second_try and start.commit == here.commit
        within = GrepPosition(start.offset, start.first_line) if is_resumed else GrepPosition()
        searched = await searcher.search(repo, commit, within, seconds)
    except Failure as failure:
        if failure.code is Code.TIMEOUT and not is_second_try:
            return RepoResult([], more=AcrossPosition(info.id))
        raise

    def to_across_position(at: Position | None) -> AcrossPosition | None:
        return replace(here, offset=at.offset, first_line=at.first_line) if isinstance(at, GrepPosition) else None

    rows = [
        Row(row.text, at=to_across_position(row.at), shows=row.shows._replace(place=repo.place()))
        for row in searched.found.rows
    ]
    return RepoResult(rows, searched, to_across_position(searched.found.more))


def describe_skipped_files(skipped: Counter[str], undecoded: Sequence[str] = (), doubtful: Sequence[str] = ()) -> str:
    """Say which files were not searched, and in which only ASCII is sure to be found."""
    reasons = ", ".join(f"{count} {reason}" for reason, count in sorted(skipped.items()))
    return join_parts(
        f"Not searched: {reasons}." if skipped else "",
        f"In an unknown encoding, so searched for ASCII only: {list_some(undecoded, 5)}." if undecoded else "",
        f"In an encoding that is in doubt, so text beyond ASCII may be missed: {list_some(doubtful, 5)}."
        if doubtful
        else "",
        by=" ",
    )
