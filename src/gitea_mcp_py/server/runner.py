"""Runs a tool: the time limit, progress, and the cause of a failure."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.diagnosis import diagnose
from gitea_mcp_py.gitea.http.messages import Refusal
from gitea_mcp_py.gitea.transport import Transport
from gitea_mcp_py.output.words import clip, joined, some
from gitea_mcp_py.server.arguments import checked_arguments
from gitea_mcp_py.server.pager import Pager
from gitea_mcp_py.server.pasted_links import fill_from_link
from gitea_mcp_py.toolkit.app import App, Call
from gitea_mcp_py.toolkit.content import Picture
from gitea_mcp_py.toolkit.outcome import Accounted
from gitea_mcp_py.toolkit.tool import Effect, Tool

log = logging.getLogger(__name__)

Progress = Callable[[float, str], Awaitable[None]]

PROGRESS_SECONDS = 1


class Runner:
    def __init__(self, app: App) -> None:
        self.app = app
        self._pager = Pager(app.settings.max_output_bytes)

    async def run(
        self, tool: Tool, arguments: Mapping[str, Any], token: str, progress: Progress | None = None
    ) -> str | Picture:
        """The result, within the output budget. Whatever goes wrong is raised as a Failure."""
        self.require_offered(tool)
        call = Call(self.app, self.app.client(token))
        try:
            async with asyncio.timeout(self.app.call_seconds), _reporting(call, progress):
                try:
                    filled, call.link = await fill_from_link(call.gitea, tool, arguments)
                    result = await self._pager.result(call, tool, checked_arguments(tool, filled))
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


def _accounting_for_writes(failure: Failure, transport: Transport) -> Failure:
    """An error that comes after a write must not read as if nothing had happened."""
    if isinstance(failure, Accounted) or not (transport.accepted or transport.unanswered):
        return failure
    is_in_doubt = transport.unanswered or failure.code is Code.OUTCOME_UNKNOWN
    return Failure(
        Code.OUTCOME_UNKNOWN if is_in_doubt else Code.PARTIAL,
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
