"""Serves each open question on a port of its own, on loopback, until it is answered or expires."""

import asyncio
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs

import uvicorn
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from gitea_mcp_py.server.page.browser import start_browser
from gitea_mcp_py.server.page.markup import CONTENT_POLICY, answered_page, expired_page, question_page
from gitea_mcp_py.session.permissions import answer, find_question
from gitea_mcp_py.session.question import Question
from gitea_mcp_py.session.record import Database
from gitea_mcp_py.toolkit.app import App

LOOK_SECONDS = 0.5
SECONDS_TO_LOAD = 20
HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # with no-referrer, a browser would hide the origin of our own form
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
}


class _QuietServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals to the MCP server."""
        yield


class Page:
    """One question in the browser."""

    def __init__(self, database: Database, question: Question) -> None:
        self.is_over = asyncio.Event()
        """Set once the question is answered, here or in another way, or has expired."""
        self.is_call_waiting = False
        self.code = question.code
        self._database, self._question = database, question
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._host = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self._path = f"/{secrets.token_urlsafe(32)}"
        self._opened_at, self._is_loaded = time.monotonic(), False
        self._browser = start_browser(f"http://{self._host}{self._path}")
        self.task = asyncio.create_task(self._serve())

    @property
    def has_failed(self) -> bool:
        """Return whether the browser could not be started."""
        return not self._is_loaded and bool(self._browser.returncode)

    @property
    def may_be_seen(self) -> bool:
        return self._is_loaded or (not self.has_failed and time.monotonic() < self._opened_at + SECONDS_TO_LOAD)

    async def _serve(self) -> None:
        # The access log would hold the secret.
        config = uvicorn.Config(
            self._handle,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=1,
        )
        server = _QuietServer(config)
        serving = asyncio.create_task(server.serve([self._socket]))
        try:
            while not (self.is_over.is_set() or self.has_failed):
                await asyncio.sleep(LOOK_SECONDS)
                if not await find_question(self._database, self._question.code):
                    self.is_over.set()
        finally:
            server.should_exit = True
            await serving
            self._socket.close()

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(Request(scope, receive))
        response.headers.update(HEADERS)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        own_origin = f"http://{self._host}"
        if request.headers.get("host") != self._host or request.headers.get("origin", own_origin) != own_origin:
            return PlainTextResponse("This page answers only at its own address.", 403)
        if not secrets.compare_digest(request.scope["raw_path"], self._path.encode()):
            return PlainTextResponse("There is no such page.", 404)
        if self.is_over.is_set():
            return HTMLResponse(expired_page(), 410)
        if request.method != "POST":
            self._is_loaded = True
            return HTMLResponse(question_page(self._question))

        sent = parse_qs((await request.body()).decode(errors="replace")).get("answer", [])
        choice = self._question.choice_named(sent[0]) if len(sent) == 1 else None
        if not choice:
            return PlainTextResponse("That is none of the answers.", 400)
        was_open = await answer(self._database, self._question, choice)
        goes_on = self.is_call_waiting
        self.is_over.set()
        if not was_open:
            return HTMLResponse(expired_page(), 410)
        return HTMLResponse(answered_page(self._question, choice, goes_on=goes_on))


class Pages:
    """The pages of one process. A page outlives the call that opened it."""

    def __init__(self, app: App) -> None:
        self._database = app.database
        self._served: list[Page] = []
        app.on_close.push_async_callback(self._close)

    def find_open(self, question: Question) -> Page | None:
        own = (page for page in self._served if page.code == question.code)
        return next((page for page in own if not page.is_over.is_set() and not page.has_failed), None)

    async def ask(self, question: Question, seconds: float, progress: Callable[[str], Awaitable[None]]) -> bool:
        """Open a question's page unless it is open already, and return whether it is answered within this time."""
        if not (page := self.find_open(question)):
            page = Page(self._database, question)
            self._served = [*(other for other in self._served if not other.task.done()), page]
        deadline = time.monotonic() + seconds
        page.is_call_waiting = True
        try:
            while page.may_be_seen and time.monotonic() < deadline and not page.is_over.is_set():
                await progress("Waiting for the user's answer in the browser")
                with suppress(TimeoutError):
                    await asyncio.wait_for(page.is_over.wait(), LOOK_SECONDS)
            return page.is_over.is_set()
        finally:
            page.is_call_waiting = False

    async def _close(self) -> None:
        for page in self._served:
            page.is_over.set()
        await asyncio.gather(*(page.task for page in self._served))
