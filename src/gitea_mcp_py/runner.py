"""Runs a tool: the time limit, progress, the output budget with its continuations, and the cause of a failure."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from gitea_mcp_py.app import App, Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.diagnosis import diagnose
from gitea_mcp_py.gitea.messages import Refusal
from gitea_mcp_py.gitea.transport import Transport
from gitea_mcp_py.gitea.versions import server_of
from gitea_mcp_py.text.budget import Cursor, Page, Position, Report, flag_hidden, take_page
from gitea_mcp_py.text.words import clip, compact_json, joined, some
from gitea_mcp_py.tools import Effect, Tool
from gitea_mcp_py.views.content import Picture
from gitea_mcp_py.views.parameters import EVERYWHERE

log = logging.getLogger(__name__)

Progress = Callable[[float, str], Awaitable[None]]

PROGRESS_SECONDS = 1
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


class Runner:
    def __init__(self, app: App) -> None:
        self.app = app
        self._held: dict[tuple[str, str], Held] = {}

    async def run(
        self, tool: Tool, arguments: Mapping[str, Any], token: str, progress: Progress | None = None
    ) -> str | Picture:
        """The result, within the output budget. Whatever goes wrong is raised as a Failure."""
        self.require_offered(tool)
        call = Call(self.app, self.app.client(token))
        try:
            async with asyncio.timeout(self.app.call_seconds), _reporting(call, progress):
                try:
                    result = await self._result(call, tool, arguments)
                except Refusal as refusal:
                    raise await diagnose(call.gitea, refusal) from None
        except Exception as error:
            raise _accounting_for_writes(self._failure(error, tool), call.gitea.transport) from None
        return result if isinstance(result, Picture) else self.safe(result, token)

    def why_hidden(self, tool: Tool) -> str:
        return self.app.policy.why_hidden(tool.name, tool.scope, writes=tool.effect is not Effect.READS)

    def require_offered(self, tool: Tool) -> None:
        if setting := self.why_hidden(tool):
            raise Failure(Code.BLOCKED, f"{tool.name} is switched off by {setting}. Only the user can change that.")

    def safe(self, text: str, token: str) -> str:
        """Without the token, and within the budget. A report already is; this holds for a write or an error."""
        for secret in (token, self.app.settings.token):
            if len(secret) >= 8:
                text = text.replace(secret, "[token]")
        return clip(text, self.app.settings.max_output_bytes)

    async def _result(self, call: Call, tool: Tool, arguments: Mapping[str, Any]) -> str | Picture:
        cursor = Cursor.parse(arguments.get("cursor", ""))
        given = {name: value for name, value in arguments.items() if name != "cursor"}
        token, budget = call.gitea.transport.token, self.app.settings.max_output_bytes

        def next_line(cursor: str) -> str:
            return f"Next: {tool.name} {compact_json(dict(sorted({**given, **call.pinned, 'cursor': cursor}.items())))}"

        def page_of(held: Held) -> Page:
            return take_page(held.report, held.index, cursor.offset, budget, next_line)

        held = self._held.pop((token, next_line(str(cursor))), None) if cursor.mark else None
        if held and held.until > time.monotonic() and (page := page_of(held)).full:
            await _still_has_access(call, given)
        else:
            call.position, call.groundwork = cursor.at, held.groundwork if held else None
            result = await tool.run(call, **given)
            if not isinstance(result, Report):
                return flag_hidden(result) if isinstance(result, str) else result
            held = await _locate(call, tool, given, result, cursor)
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

    def _failure(self, error: Exception, tool: Tool) -> Failure:
        if isinstance(error, Failure):
            return error
        if isinstance(error, TimeoutError):
            return Failure(
                Code.TIMEOUT, f"The call did not end within {self.app.call_seconds:.0f} s. Ask for less, or try again."
            )
        log.error("%s failed", tool.name, exc_info=error)
        return Failure(
            Code.INTERNAL, f"{tool.name} met a fault of ours ({type(error).__name__}). Please report it with the log."
        )


async def _locate(call: Call, tool: Tool, given: Mapping[str, Any], report: Report, cursor: Cursor) -> Held:
    """Find the cursor's row. If the list has shifted, as when its issues were closed, look from its start."""
    index = cursor.find(report.rows)
    position: Position | None = () if cursor.at else None
    while index is None and position is not None:
        call.position = position
        again = await tool.run(call, **given)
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
        await server_of(call.gitea)  # a revoked token is refused even here
        return
    repo = await call.repo(given["repo"])
    await (repo.resolve(given["ref"]) if "ref" in given else repo.info())


def _accounting_for_writes(failure: Failure, transport: Transport) -> Failure:
    """An error that comes after a write must not read as if nothing had happened."""
    if failure.code in (Code.PARTIAL, Code.OUTCOME_UNKNOWN) or not (transport.accepted or transport.unanswered):
        return failure
    return Failure(
        Code.OUTCOME_UNKNOWN if transport.unanswered else Code.PARTIAL,
        joined(
            failure.message,
            transport.accepted and f"Gitea had accepted: {some(list(map(str, transport.accepted)), 10)}.",
            transport.unanswered and f"Sent, but not answered: {some(list(map(str, transport.unanswered)), 10)}.",
            "Read the current state before you repeat the call.",
            by="\n",
        ),
    )


@asynccontextmanager
async def _reporting(call: Call, progress: Progress | None) -> AsyncIterator[None]:
    async def report() -> None:
        while progress:
            await asyncio.sleep(PROGRESS_SECONDS)
            await progress(round(time.monotonic() - call.started, 1), call.status)

    reporter = asyncio.create_task(report())
    try:
        yield
    finally:
        reporter.cancel()
