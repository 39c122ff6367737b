"""An MCP client with blocking calls, so that a test or a benchmark job reads from top to bottom."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import httpx
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.types import CallToolResult

from gitea_mcp_py.config.settings import validate
from gitea_mcp_py.server.build import build_server
from gitea_mcp_py.toolkit.app import CALL_SECONDS, App
from lab.project import eventually
from lab.server import free_port

NO_BROWSER = {"BROWSER": "lynx"}
"""The server starts no browser that needs a terminal, and so it leaves the developer's own alone."""


class Result(NamedTuple):
    text: str
    failed: bool
    raw: CallToolResult

    @property
    def is_stop(self) -> bool:
        """Whether it is the guard's stop for the model, after which the same call goes through."""
        return self.text.startswith("BLOCKED: Not sent yet")

    @property
    def following(self) -> tuple[str, dict[str, Any]] | None:
        """The call that the Next line names."""
        last = self.text.rpartition("\n")[2]
        if not last.startswith("Next: "):
            return None
        _, tool, arguments = last.split(" ", 2)
        return tool, json.loads(arguments)


class Session:
    """`session.get_issue(number=1)` gives the text of a call that must succeed."""

    def __init__(self, portal: BlockingPortal, client: Client, budget: int) -> None:
        self.portal, self.client, self.budget = portal, client, budget
        self.calls = self.bytes = 0

    def __getattr__(self, tool: str) -> Callable[..., str]:
        return partial(self.succeeds, tool)

    def start(self, tool: str, /, **arguments: object) -> Future[Result]:
        return self.portal.start_task_soon(self._call, tool, arguments)

    def call(self, tool: str, /, **arguments: object) -> Result:
        return self.start(tool, **arguments).result()

    def succeeds(self, tool: str, /, **arguments: object) -> str:
        result = self.call(tool, **arguments)
        assert not result.failed, result.text
        return result.text

    def insists(self, tool: str, /, **arguments: object) -> Result:
        """Call as a model does that has nothing to take out: once more, if the guard stops it."""
        result = self.call(tool, **arguments)
        return self.call(tool, **arguments) if result.is_stop else result

    def fails(self, tool: str, /, **arguments: object) -> str:
        result = self.call(tool, **arguments)
        assert result.failed, result.text
        return result.text

    def pages(self, tool: str, /, **arguments: object) -> Iterator[str]:
        """Each result as Next is followed to the end, less its Next line."""
        following = (tool, arguments)
        while following:
            result = self.call(following[0], **following[1])
            assert not result.failed, result.text
            following = result.following
            yield result.text.rpartition("\n")[0] if following else result.text

    def rows(self, tool: str, /, **arguments: object) -> list[str]:
        """The lines of every page, less the head of each."""
        return [line for page in self.pages(tool, **arguments) for line in page.split("\n")[1:]]

    def ask(self, method: str, *arguments: object, **more: object) -> Any:
        """Any other request of the SDK's client."""
        return self.portal.call(partial(getattr(self.client, method), *arguments, **more))

    async def _call(self, tool: str, arguments: dict[str, object]) -> Result:
        raw = await self.client.call_tool(tool, arguments)
        text = "\n".join(block.text for block in raw.content if block.type == "text")
        assert len(text.encode()) <= self.budget, f"{tool} gave {len(text.encode())} bytes"
        self.calls += 1
        self.bytes += len(json.dumps(arguments).encode()) + len(text.encode())
        return Result(text, bool(raw.is_error), raw)


@contextmanager
def connected(server: Any, budget: int = 24_000, **options: Any) -> Iterator[Session]:
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server, **options)) as client:
        yield Session(portal, client, budget)


@contextmanager
def in_memory(
    call_seconds: float = CALL_SECONDS, client: Mapping[str, Any] | None = None, **values: object
) -> Iterator[Session]:
    """Connect to a server in this process. `client` holds options of the SDK's client, and `values` our settings."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as state_dir:
        settings = validate({"state_dir": state_dir, "browser": False, **values})
        server = build_server(App(settings, call_seconds))
        with connected(server, settings.max_output_bytes, **client or {}) as session:
            yield session


def our_process(variables: Mapping[str, str], *flags: str, cwd: Path | None = None) -> StdioServerParameters:
    return StdioServerParameters(
        command=sys.executable,
        args=["-m", "gitea_mcp_py", *flags],
        env={"GITEA_STATE_DIR": _throwaway_state(), **NO_BROWSER, **variables},
        cwd=cwd,
    )


@cache
def _throwaway_state() -> str:
    """Return a folder that keeps the record of test calls out of the developer's own."""
    folder = tempfile.mkdtemp(prefix="gitea-lab-state-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def plain_environment() -> dict[str, str]:
    """The environment without whatever would point the server at the developer's own Gitea or browser."""
    ours = ("GITEA_", "MCP_MODE", "WOODPECKER_SERVER", "WOODPECKER_TOKEN", "CLAUDE_PROJECT_DIR")
    kept = {name: value for name, value in os.environ.items() if name == "GITEA_BIN" or not name.startswith(ours)}
    return kept | NO_BROWSER


@contextmanager
def serving_http(variables: Mapping[str, str], *flags: str, cwd: Path | None = None) -> Iterator[str]:
    """Our process over HTTP. Gives its address."""
    port = free_port()
    command = [sys.executable, "-m", "gitea_mcp_py", "-t", "http", "-p", str(port), *flags]

    def is_healthy() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/healthz").json() == {"status": "ok"}
        return False

    with subprocess.Popen(
        command, env=plain_environment() | {"GITEA_STATE_DIR": _throwaway_state(), **variables}, cwd=cwd
    ) as process:
        try:
            eventually(is_healthy)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()
