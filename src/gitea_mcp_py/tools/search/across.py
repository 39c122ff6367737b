"""A search through the default branches of many repositories."""

import re
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Position, Report, Row
from gitea_mcp_py.output.words import joined, plural, some
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.everywhere import Everywhere
from gitea_mcp_py.tools.search.grep import GrepPosition
from gitea_mcp_py.tools.search.searcher import Searched, Searcher, skipped_files

REPOSITORIES_AT_ONCE = 12
DOWNLOAD_SECONDS = 15
MATCHING_LINE = re.compile(r"^(?!\d+-|--$)", re.MULTILINE)


@dataclass(frozen=True)
class AcrossPosition(Position):
    repository: int = 0
    """Its id, by which they are ordered."""
    commit: int = 0
    """A checksum of the commit for which the offset holds."""
    offset: int = 0
    first_line: int = 1


class Part(NamedTuple):
    rows: list[Row]
    searched: Searched | None = None
    more: AcrossPosition | None = None


async def search_across(searcher: Searcher, where: Everywhere, limit: int, advice: str) -> Report:
    call = searcher.call
    start = call.resume(AcrossPosition())
    waiting = [info for info in await _repositories(call, where) if info.id >= start.repository]
    time_to_stop, rows, searched, more = call.seconds_left * 0.6, list[Row](), list[Searched](), None
    while waiting and not more:
        wave = waiting[:REPOSITORIES_AT_ONCE]
        for part in await each(_search(searcher, info, start) for info in wave):
            del waiting[0]
            rows += part.rows
            searched += [part.searched] if part.searched else []
            more = part.more
            if more or len(rows) >= searcher.most_rows:
                break
        if not more and waiting and (len(rows) >= searcher.most_rows or call.seconds_left < time_to_stop):
            more = AcrossPosition(waiting[0].id)

    lines_found = sum(one.found.lines for one in searched)
    with_matches = sum(bool(one.found.lines) for one in searched)
    counted = f"{plural(lines_found, 'matching line')} in {with_matches} of"
    head = joined(
        f"{where}: {'more matches in' if call.is_continued else counted}",
        f"{plural(len(searched), 'repository', 'repositories')}.",
        skipped_files(sum((one.skipped for one in searched), Counter())),
        waiting and f"Not searched yet: {some([info.full_name for info in waiting], 10)}.",
        not lines_found and advice,
        by=" ",
    )
    # It names no source, so no page is held: each one checks its repositories' access anew.
    return Report(head, rows, more, limit)


async def _repositories(call: Call, where: Everywhere) -> list[Repository]:
    route = (API / "repos" / "search").where(sort="id", order="asc")
    if where.owner_id:
        route = route.where(uid=where.owner_id, exclusive=True)
    found = await call.gitea.get_all(Repository, route)
    wanted = [info for info in found if where.holds(info.full_name) and info.has_code and not info.empty]
    return sorted(wanted, key=lambda info: info.id)


async def _search(searcher: Searcher, info: Repository, start: AcrossPosition) -> Part:
    call = searcher.call
    repo = Repo(call.gitea, info.full_name)
    try:
        commit = (await repo.resolve(f"refs/heads/{info.default_branch}")).sha
        here = AcrossPosition(info.id, zlib.crc32(commit.encode()) % 10_000)
        is_resumed = (start.repository, start.commit) == (here.repository, here.commit)
        within = GrepPosition(start.offset, start.first_line) if is_resumed else GrepPosition()
        searched = await searcher.search(repo, commit, within, min(DOWNLOAD_SECONDS, call.seconds_left * 0.7))
    except Failure as failure:
        return Part([Row(f"{repo} was not searched. {failure.message}", at=AcrossPosition(info.id))])

    def placed(at: Position | None) -> AcrossPosition | None:
        return replace(here, offset=at.offset, first_line=at.first_line) if isinstance(at, GrepPosition) else None

    rows = [
        Row(MATCHING_LINE.sub(f"{repo} ", row.text), at=placed(row.at), repo=repo.full_name)
        for row in searched.found.rows
    ]
    return Part(rows, searched, placed(searched.found.more))
