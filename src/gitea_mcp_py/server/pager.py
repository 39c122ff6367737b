"""Cuts a report into pages, and takes it up again where a Next line points."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.budget import Cursor, Page, flag_hidden, take_page
from gitea_mcp_py.output.report import Picture, Report, Row, Source
from gitea_mcp_py.output.words import compact_json
from gitea_mcp_py.toolkit.tool import Result, Tool

HELD_SECONDS = 300
HELD_REPORTS = 16
HELD_CHARACTERS = 40_000_000
ROW_OVERHEAD = 250


RunTool = Callable[[tuple[int, ...]], Awaitable[Result]]
"""Runs the tool from the position with these numbers."""


@dataclass(frozen=True)
class Held:
    """A report whose next page may be asked for. Only a short cut: a Next line works without it."""

    report: Report
    index: int
    weight: int
    until: float


class Paged(NamedTuple):
    content: str | Picture
    report: Report | None = None
    rows: Sequence[Row] = ()
    """Those of the report that the page shows, whole or in part."""


class Pager:
    """It knows neither Gitea nor MCP: `run` and `check_access` bring those."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._held: dict[tuple[str, str], Held] = {}

    async def page(
        self,
        tool: Tool,
        arguments: Mapping[str, Any],
        caller: str,
        run: RunTool,
        check_access: Callable[[Source], Awaitable[None]],
    ) -> Paged:
        """The tool's result; of a report, the page that the cursor names. A held report is its `caller`'s alone."""
        cursor = Cursor.parse(arguments.get("cursor", ""))

        def page_of(held: Held) -> Page:
            next_line = partial(_next_line, tool, _pinned(tool, arguments, held.report))
            return take_page(held.report, held.index, cursor.offset, self._budget, next_line)

        held = self._held.pop((caller, _next_line(tool, arguments, str(cursor))), None) if cursor.mark else None
        page = page_of(held) if held and held.until > time.monotonic() else None
        if held and held.report.source and page and page.full:
            await check_access(held.report.source)
        else:
            result = await run(cursor.at)
            if not isinstance(result, Report):
                return Paged(flag_hidden(result) if isinstance(result, str) else result)
            held = await _locate(run, result, cursor)
            page = page_of(held)
        if held.report.source and page.cursor and page.row < len(held.report.rows):
            key = _next_line(tool, _pinned(tool, arguments, held.report), str(page.cursor))
            self._hold((caller, key), replace(held, index=page.row))
        end = page.row + 1 if page.cursor and page.cursor.offset else page.row
        return Paged(page.text, held.report, held.report.rows[held.index : end])

    def _hold(self, key: tuple[str, str], held: Held) -> None:
        self._held[key] = held
        while len(self._held) > HELD_REPORTS or (
            len(self._held) > 1 and sum(other.weight for other in self._held.values()) > HELD_CHARACTERS
        ):
            del self._held[next(iter(self._held))]


def _pinned(tool: Tool, arguments: Mapping[str, Any], report: Report) -> dict[str, Any]:
    unknown = report.pin.keys() - tool.parameters.keys()
    if unknown:
        raise TypeError(f"{tool.name} pins {', '.join(sorted(unknown))} in its Next line, but takes no such argument.")
    pinned = dict(arguments)
    if (
        report.source
        and report.source.is_repository
        and "repo" in tool.parameters
        and "/" not in pinned.get("repo", "")
    ):
        pinned["repo"] = report.source.repo  # the default may be another where the Next line is followed
    for name, value in report.pin.items():
        if value is not None:
            pinned[name] = value.isoformat() if isinstance(value, datetime) else value
    return pinned


def _next_line(tool: Tool, arguments: Mapping[str, Any], cursor: str) -> str:
    return f"Next: {tool.name} {compact_json(dict(sorted({**arguments, 'cursor': cursor}.items())))}"


async def _locate(run: RunTool, report: Report, cursor: Cursor) -> Held:
    """Find the cursor's row. If the list has shifted, as when its issues were closed, look from its start."""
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
        raise Failure(Code.CONFLICT, "It has changed since the last page. Call again without the cursor.")
    weight = sum(len(row.text) + len(row.body) + ROW_OVERHEAD for row in report.rows)
    return Held(report, index, weight, time.monotonic() + HELD_SECONDS)
