"""Runs a tool with a time limit and progress reports, and turns any error into a Failure."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import anyio

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.process import DamagedClone, disk_full_error
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing
from gitea_mcp_py.gitea.diagnosis import diagnose
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.journal import Journal
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import version_of
from gitea_mcp_py.output.report import Picture, Report, Source
from gitea_mcp_py.output.words import join_parts, list_some
from gitea_mcp_py.server.arguments import clean_arguments, convert_arguments
from gitea_mcp_py.server.continuation import keep_unused_batch, resume_batch, with_next_line
from gitea_mcp_py.server.pager import Paged, Pager
from gitea_mcp_py.server.pasted_links import fill_from_link
from gitea_mcp_py.server.recording import record_error, record_result
from gitea_mcp_py.server.roots import RootsWanted
from gitea_mcp_py.session.permissions import PermissionNeeded
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.call import Call, Caller
from gitea_mcp_py.toolkit.checkout import replace_head
from gitea_mcp_py.toolkit.schema import MAY_BE_HEAD
from gitea_mcp_py.toolkit.tool import Effect, Result, Tool
from gitea_mcp_py.toolkit.writes.change import ExplainedFailure

log = logging.getLogger(__name__)

SendProgress = Callable[[str], Awaitable[None]]

PROGRESS_SECONDS = 1


class Runner:
    def __init__(self, app: App) -> None:
        self.app = app
        self._pager = Pager(app.settings.max_output_bytes)

    async def run(
        self, tool: Tool, arguments: Mapping[str, Any], caller: Caller, progress: SendProgress | None = None
    ) -> str | Picture:
        """Return the result, or its first page. Whatever goes wrong is raised as a Failure."""
        # After a cancel, the SDK cancels every further await too, which would leave sockets and processes open.
        # In a task of its own, the call is cancelled only once, and can clean up.
        task = asyncio.create_task(self._run(tool, arguments, caller, progress))
        try:
            return await asyncio.shield(task)
        finally:
            if task.cancel():
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(task, return_exceptions=True)

    async def _run(
        self, tool: Tool, arguments: Mapping[str, Any], caller: Caller, progress: SendProgress | None
    ) -> str | Picture:
        self._require_offered(tool)
        call = Call.start(self.app, caller, writes=tool.effect is not Effect.READS)
        try:
            async with asyncio.timeout(call.progress.time_limit) as timeout, _report_progress(call, progress):
                try:
                    call = await _with_arguments(call, tool, arguments)
                    timeout.reschedule(
                        asyncio.get_running_loop().time() + call.progress.time_limit - call.progress.seconds
                    )
                    paged = await self._page_with_retry(call, tool)
                except ApiError as error:
                    raise await diagnose(call.gitea, error) from None
                finally:
                    keep_unused_batch(call)
        except RootsWanted:
            raise
        except Exception as error:
            if isinstance(error, PermissionNeeded):
                error.may_be_repeated = not call.journal.has_written
                error.message = _mention_writes(error, call.journal).message
                raise
            failure = _mention_writes(self._as_failure(error, call, tool), call.journal)
            record_error(call, failure.message)
            message = join_parts(failure.message, call.journal.remarks(), by=" ")
            raise Failure(failure.code, with_next_line(call, tool, message)) from None
        record_result(call, paged)
        return with_next_line(call, tool, paged.content) if isinstance(paged.content, str) else paged.content

    async def _page_with_retry(self, call: Call, tool: Tool) -> Paged:
        """Run the tool, and run it once more if it found a damaged clone before it wrote anything."""
        try:
            return await self._page(call, tool)
        except DamagedClone as damage:
            if call.journal.has_written:
                raise
            log.warning("A damaged clone is fetched again: %s", damage.message)
            return await self._page(call, tool)

    async def _page(self, call: Call, tool: Tool) -> Paged:
        """Run the tool, and return the requested page of its result."""
        arguments = call.continuation.arguments
        typed = convert_arguments(tool, {name: value for name, value in arguments.items() if name != "cursor"})

        async def run(position: tuple[int, ...]) -> Result:
            result = await tool.run(replace(call, cursor_position=position), **typed)
            return await _with_news_of_pushes(call, _with_remarks(result, call.journal.remarks()))

        return await self._pager.page(
            tool, arguments, call.gitea.transport.token, run, partial(_check_access, call.gitea)
        )

    def hiding_setting(self, tool: Tool) -> str:
        return self.app.policy.hiding_setting(tool.name, tool.toolset, writes=tool.effect is not Effect.READS)

    def _require_offered(self, tool: Tool) -> None:
        if setting := self.hiding_setting(tool):
            raise Failure(Code.BLOCKED, f"{tool.name} is switched off by {setting}. Only the user can change that.")

    def _as_failure(self, error: Exception, call: Call, tool: Tool) -> Failure:
        if isinstance(error, Failure):
            return error
        if isinstance(error, TimeoutError):
            return Failure(
                Code.TIMEOUT,
                f"The call did not end within {call.progress.time_limit:.0f} s. Ask for less, or try again.",
            )
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            return disk_full_error(self.app.cache)
        log.error("%s failed", tool.name, exc_info=error)
        return Failure(
            Code.INTERNAL,
            f"{tool.name} failed because of a bug in this server ({type(error).__name__}). "
            "Please report it with the log.",
        )


async def _with_arguments(call: Call, tool: Tool, written: Mapping[str, Any]) -> Call:
    """Check the arguments, and fill in what a link, a stored batch or HEAD stands for."""
    filled, link = await fill_from_link(call.gitea, tool, written)
    arguments = await resume_batch(call, tool, clean_arguments(tool, filled))
    call.continuation.arguments = await replace_head(call, arguments, tool.marked(MAY_BE_HEAD))
    call.allow_wait(arguments.get("wait_seconds", 0))
    return replace(call, link=link)


async def _check_access(gitea: Gitea, source: Source) -> None:
    """Raise unless the caller can still read the source of a cached page."""
    if source.commit:
        await Repo(gitea, source.repo).resolve(source.commit)
    elif source.repo:
        await none_if_scope_missing(Repo(gitea, source.repo).info())
    else:
        await version_of(gitea)  # a revoked token is refused even here


@asynccontextmanager
async def _report_progress(call: Call, progress: SendProgress | None) -> AsyncIterator[None]:
    """Send the call's status to the client once a second while the block runs."""

    async def report() -> None:
        while progress:
            await asyncio.sleep(PROGRESS_SECONDS)
            await progress(call.progress.status)

    reporter = asyncio.create_task(report())
    try:
        yield
    finally:
        reporter.cancel()


async def _with_news_of_pushes(call: Call, result: Result) -> Result:
    """Start a result with the pull requests in it that someone has pushed to since they were shown."""
    if not isinstance(result, Report):
        return result
    pulls = [shows.pull for shows in (result.shows, *(row.shows for row in result.rows)) if shows.pull]
    news = await call.heads.describe_moved(pulls) if pulls else ""
    return replace(result, head=f"{news}\n{result.head}") if news else result


def _with_remarks(result: Result, remarks: str) -> Result:
    if isinstance(result, Report):
        return replace(result, head=join_parts(result.head, remarks, by=" "))
    if isinstance(result, Picture):
        return replace(result, caption=join_parts(result.caption, remarks, by=" "))
    return join_parts(result, remarks, by="\n")


def _mention_writes(failure: Failure, journal: Journal) -> Failure:
    """Add the call's writes to an error that the executor has not worded, such as a timeout."""
    if isinstance(failure, ExplainedFailure) or not journal.has_written:
        return failure
    lines = [failure.message]
    if journal.accepted_writes:
        lines.append(f"Gitea had accepted: {list_some(list(map(str, journal.accepted_writes)), 10)}.")
    if journal.unanswered_writes:
        lines.append(f"Sent, but not answered: {list_some(list(map(str, journal.unanswered_writes)), 10)}.")
    lines.append("Read the current state before you repeat the call.")
    is_unknown = journal.unanswered_writes or failure.code is Code.OUTCOME_UNKNOWN
    return Failure(Code.OUTCOME_UNKNOWN if is_unknown else Code.PARTIAL, "\n".join(lines))
