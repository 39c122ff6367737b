"""Returns a report one page at a time, and resumes it where a Next line points."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.budget import Cursor, Page, ShownRow, flag_hidden, format_next_line, take_page
from gitea_mcp_py.output.report import Picture, Report, Source
from gitea_mcp_py.toolkit.tool import Result, Tool

CACHE_SECONDS = 300
MAX_CACHED_REPORTS = 16
MAX_CACHED_CHARACTERS = 40_000_000
ROW_OVERHEAD = 250


RunTool = Callable[[tuple[int, ...]], Awaitable[Result]]
"""Runs the tool from the position with these numbers."""


@dataclass(frozen=True)
class CachedReport:
    """A report whose next page may be requested. It only saves time, since a Next line also works without it."""

    report: Report
    index: int
    weight: int
    until: float


class Paged(NamedTuple):
    content: str | Picture
    report: Report | None = None
    rows: Sequence[ShownRow] = ()
    """The rows of the report that this page shows, in whole or in part."""


class Pager:
    """Cuts reports into pages. It knows nothing of Gitea or MCP."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._held: dict[tuple[str, str], CachedReport] = {}

    async def page(
        self,
        tool: Tool,
        arguments: Mapping[str, Any],
        caller: str,
        run: RunTool,
        check_access: Callable[[Source], Awaitable[None]],
    ) -> Paged:
        """Run the tool and return its result, or the page of its report that the cursor names.

        A cached report is used only for the same `caller`, and only after `check_access` has passed.
        """
        cursor = Cursor.parse(arguments.get("cursor", ""))

        def page_of(cached: CachedReport) -> Page:
            next_line = partial(_next_line, tool, _pinned_arguments(tool, arguments, cached.report))
            return take_page(cached.report, cached.index, cursor.offset, self._budget, next_line)

        cached = self._held.pop((caller, _next_line(tool, arguments, str(cursor))), None) if cursor.checksum else None
        page = page_of(cached) if cached and cached.until > time.monotonic() else None
        if cached and cached.report.source and page and page.is_full:
            await check_access(cached.report.source)
        else:
            result = await run(cursor.at)
            if not isinstance(result, Report):
                return Paged(flag_hidden(result) if isinstance(result, str) else result)
            cached = await _find_cursor_row(run, result, cursor)
            page = page_of(cached)
        if cached.report.source and page.cursor and page.row < len(cached.report.rows):
            key = _next_line(tool, _pinned_arguments(tool, arguments, cached.report), str(page.cursor))
            self._cache((caller, key), replace(cached, index=page.row))
        return Paged(page.text, cached.report, page.rows)

    def _cache(self, key: tuple[str, str], cached: CachedReport) -> None:
        self._held[key] = cached
        while len(self._held) > MAX_CACHED_REPORTS or (
            len(self._held) > 1 and sum(other.weight for other in self._held.values()) > MAX_CACHED_CHARACTERS
        ):
            del self._held[next(iter(self._held))]


def _pinned_arguments(tool: Tool, arguments: Mapping[str, Any], report: Report) -> dict[str, Any]:
    """Return the arguments for the Next line: the given ones, with the repository and the report's pins filled in."""
    unknown = report.pin.keys() - tool.parameters.keys()
    if unknown:
        raise TypeError(f"{tool.name} pins {', '.join(sorted(unknown))} in its Next line, but takes no such argument.")
    pinned = {name: value for name, value in arguments.items() if name != "wait_seconds"}
    if report.source and report.source.repo and "repo" in tool.parameters and "/" not in pinned.get("repo", ""):
        pinned["repo"] = report.source.repo  # the default may differ when the Next line is followed
    for name, value in report.pin.items():
        if value is not None:
            pinned[name] = value.isoformat() if isinstance(value, datetime) else value
    return pinned


def _next_line(tool: Tool, arguments: Mapping[str, Any], cursor: str) -> str:
    return format_next_line(tool.name, dict(sorted({**arguments, "cursor": cursor}.items())))


async def _find_cursor_row(run: RunTool, report: Report, cursor: Cursor) -> CachedReport:
    """Find the cursor's row. If the list has shifted, for example because issues were closed, search from its start."""
    index = cursor.find(report.rows)
    numbers: tuple[int, ...] | None = () if cursor.at else None
    while index is None and numbers is not None:
        again = await run(numbers)
        if not isinstance(again, Report):
            break
        found = cursor.find(again.rows)
        following = again.more
        if found is not None and again.rows[found].at != again.rows[0].at:
            following = again.rows[found].at  # take a batch that starts with it, to fill the page
        else:
            report, index = again, found
        numbers = following.numbers if following else None
    if index is None:
        raise Failure(Code.CONFLICT, "The list has changed since the last page. Call again without the cursor.")
    weight = sum(len(row.text) + len(row.body) + ROW_OVERHEAD for row in report.rows)
    return CachedReport(report, index, weight, time.monotonic() + CACHE_SECONDS)
