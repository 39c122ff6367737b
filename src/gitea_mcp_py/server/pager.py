"""Cuts a report into pages, and takes it up again where a Next line points."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.site import version_of
from gitea_mcp_py.output.budget import Cursor, Page, Position, Report, flag_hidden, take_page
from gitea_mcp_py.output.words import compact_json, joined, plural
from gitea_mcp_py.server.arguments import typed_arguments
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.content import Picture
from gitea_mcp_py.toolkit.parameters import EVERYWHERE
from gitea_mcp_py.toolkit.tool import Tool

HELD_SECONDS = 300
HELD_REPORTS = 16
HELD_CHARACTERS = 40_000_000
ROW_OVERHEAD = 250


@dataclass(frozen=True)
class Held:
    """A report whose next page may be asked for. Only a short cut: a Next line works without it."""

    report: Report
    weight: int
    until: float
    groundwork: object
    index: int = 0


class Pager:
    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._held: dict[tuple[str, str], Held] = {}

    async def result(self, call: Call, tool: Tool, arguments: Mapping[str, Any]) -> str | Picture:
        """The tool's result; of a report, the page that the cursor names."""
        cursor = Cursor.parse(arguments.get("cursor", ""))
        given = {name: value for name, value in arguments.items() if name != "cursor"}
        token = call.gitea.transport.token

        def next_line(cursor: str) -> str:
            return f"Next: {tool.name} {compact_json(dict(sorted({**given, **call.pinned, 'cursor': cursor}.items())))}"

        def page_of(held: Held) -> Page:
            return take_page(held.report, held.index, cursor.offset, self._budget, next_line)

        held = self._held.pop((token, next_line(str(cursor))), None) if cursor.mark else None
        if held and held.until > time.monotonic() and (page := page_of(held)).full:
            await _still_has_access(call, given)
        else:
            call.position, call.groundwork = cursor.at, held.groundwork if held else None
            result = await tool.run(call, **typed_arguments(tool, given))
            if not isinstance(result, Report):
                return flag_hidden(result) if isinstance(result, str) else result
            held = await _locate(call, tool, given, _with_gaps(result, call.gitea.gaps), cursor)
            page = page_of(held)
        if page.cursor and page.row < len(held.report.rows):
            self._hold((token, next_line(str(page.cursor))), replace(held, index=page.row))
        return page.text

    def _hold(self, key: tuple[str, str], held: Held) -> None:
        self._held[key] = held
        while len(self._held) > HELD_REPORTS or (
            len(self._held) > 1 and sum(other.weight for other in self._held.values()) > HELD_CHARACTERS
        ):
            del self._held[next(iter(self._held))]


async def _locate(call: Call, tool: Tool, given: Mapping[str, Any], report: Report, cursor: Cursor) -> Held:
    """Find the cursor's row. If the list has shifted, as when its issues were closed, look from its start."""
    index = cursor.find(report.rows)
    position: Position | None = () if cursor.at else None
    while index is None and position is not None:
        call.position = position
        again = await tool.run(call, **typed_arguments(tool, given))
        if not isinstance(again, Report):
            break
        found, position = cursor.find(again.rows), again.more
        if found is not None and again.rows[found].at != again.rows[0].at:
            position = again.rows[found].at  # take a batch that starts with it, to fill the page
        else:
            report, index = again, found
    if index is None:
        raise Failure(Code.CONFLICT, "It has changed since the last page. Call again without the cursor.")
    weight = sum(len(row.text) + len(row.body) + ROW_OVERHEAD for row in report.rows)
    return Held(report, weight, time.monotonic() + HELD_SECONDS, call.groundwork, index)


async def _still_has_access(call: Call, given: Mapping[str, Any]) -> None:
    if given.get("repo", EVERYWHERE).strip() == EVERYWHERE:
        await version_of(call.gitea)  # a revoked token is refused even here
        return
    repo = await call.repo(given["repo"])
    await (repo.resolve(given["ref"]) if "ref" in given else repo.info())


def _with_gaps(report: Report, gaps: Mapping[str, int]) -> Report:
    remarks = (f"(Not shown: {plural(count, 'item')} of {path} could not be read.)" for path, count in gaps.items())
    return replace(report, head=joined(report.head, *remarks, by=" "))
