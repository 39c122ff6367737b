"""A search through the default branches of many repositories."""

import math
import time
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import gather_all
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Position, Report, Row
from gitea_mcp_py.output.words import join_parts, list_some, plural
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.everywhere import RepoWildcard
from gitea_mcp_py.tools.search.grep import GrepPosition
from gitea_mcp_py.tools.search.searcher import Searcher, SearchResult, describe_skipped_files

REPOSITORIES_AT_ONCE = 12
DOWNLOAD_SECONDS = 15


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


async def search_across(searcher: Searcher, where: RepoWildcard, limit: int, advice: str) -> Report:
    """Search the default branches of many repositories, until the page is full or the time is up."""
    call = searcher.call
    start = call.resume(AcrossPosition())
    repositories = [info for info in await _searchable_repositories(call, where) if info.id >= start.repository]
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
        describe_skipped_files(sum((one.skipped for one in searched), Counter())),
        f"Could not be searched: {list_some(failed, 10)}." if failed else "",
        by=" ",
    )


async def _search_until_full(
    searcher: Searcher, repositories: Sequence[Repository], start: AcrossPosition
) -> list[RepoResult]:
    call, parts, row_count = searcher.call, [], 0
    deadline = time.monotonic() + call.step_seconds
    for first in range(0, len(repositories), REPOSITORIES_AT_ONCE):
        wave = repositories[first : first + REPOSITORIES_AT_ONCE]
        for part in await gather_all(_search_repository(searcher, info, start) for info in wave):
            parts.append(part)
            row_count += len(part.rows)
            if part.more or row_count >= searcher.max_rows:
                return parts
        if time.monotonic() > deadline:
            break
    return parts


async def _searchable_repositories(call: Call, where: RepoWildcard) -> list[Repository]:
    route = (API / "repos" / "search").where(sort="id", order="asc")
    if where.owner_id:
        route = route.where(uid=where.owner_id, exclusive=True)
    found = [info for info in await call.gitea.get_all(Repository, route) if where.matches(info.full_name)]
    if not found:
        raise Failure(Code.NOT_FOUND, f"You can see no repository in {where}. search_repos lists them.")
    return sorted((info for info in found if info.has_code and not info.empty), key=lambda info: info.id)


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
        return RepoResult([Row(f"{repo} was not searched. {failure.message}", at=AcrossPosition(info.id))])

    def to_across_position(at: Position | None) -> AcrossPosition | None:
        return replace(here, offset=at.offset, first_line=at.first_line) if isinstance(at, GrepPosition) else None

    rows = [Row(row.text, at=to_across_position(row.at), repo=repo.full_name) for row in searched.found.rows]
    return RepoResult(rows, searched, to_across_position(searched.found.more))
