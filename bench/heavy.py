"""One heavy call over HTTP, under a cap on memory and time, while others keep asking."""

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import httpx
import psutil

from bench.measure import MOST_MEGABYTES, PeakMemory, seconds, table, variables_for, verdict, wait_until_idle
from lab.project import Project
from lab.session import serving_http

MOST_WAIT, PAUSE = 0.25, 0.03
MOST_SECONDS = 50


class Heavy(NamedTuple):
    name: str
    tool: str
    arguments: Mapping[str, object]
    shows: str
    """What its result must hold."""
    variables: Mapping[str, str] = {}


class Caller:
    def __init__(self, client: httpx.Client, url: str) -> None:
        self._client, self._url = client, url

    def check_health(self) -> None:
        self._client.get(self._url.removesuffix("mcp") + "healthz").raise_for_status()

    def read_issue(self) -> None:
        text = self.send(_message("get_issue", {"number": 1}))
        assert "open issue" in text, text

    def send(self, message: bytes) -> str:
        """The result's text, or what came in its place."""
        try:
            answer = self._client.post(self._url, content=message)
        except httpx.TransportError:
            return "no answer"
        if not answer.is_success:
            return f"HTTP {answer.status_code}"
        last = answer.text.strip().rpartition("\n")[2].removeprefix("data: ")
        return json.loads(last)["result"]["content"][0]["text"]


def measure_each(small: Project, cases: Iterable[Heavy]) -> None:
    """`small` has the issue that the others read."""
    header = ["", "It took", "/healthz", "get_issue", "Gitea alone", "Peak memory", "Result", "Waits under 250 ms"]
    table(header, (_measure(small, case, f"cache-{time.time_ns()}") for case in cases))


def _measure(small: Project, case: Heavy, cache: str) -> list[str]:
    """Gitea's own wait for the same issue tells a busy machine from a blocked server."""
    message, is_over = _message(case.tool, case.arguments), threading.Event()
    wait_until_idle(small.gitea)
    with _serving(small, cache, case.variables) as (caller, memory), ThreadPoolExecutor() as pool:
        probes = (caller.check_health, caller.read_issue, partial(small.get, "/issues/1"))
        for probe in probes:
            probe()
        waits = [pool.submit(_worst_wait, probe, is_over) for probe in probes]
        started = time.perf_counter()
        try:
            text = caller.send(message)
        finally:
            is_over.set()
        took = time.perf_counter() - started
        worst = [wait.result() for wait in waits]
    result = "as expected" if case.shows in text else f"WRONG: {' '.join(text.split())[:300]}"
    cells = [f"{took:.1f} s", *(f"{wait * 1000:.0f} ms" for wait in worst), f"{memory.megabytes:.0f} MB"]
    return [case.name, *cells, result, verdict(max(worst[:2]) <= MOST_WAIT)]


def _message(tool: str, arguments: Mapping[str, object]) -> bytes:
    call = {"name": tool, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()


def _worst_wait(probe: Callable[[], object], is_over: threading.Event) -> float:
    with suppress(AssertionError, httpx.TransportError):  # the server was ended at its cap
        worst = seconds(probe)
        while not is_over.wait(PAUSE):
            worst = max(worst, seconds(probe))
        return worst
    return float("inf")


@contextmanager
def _serving(project: Project, cache: str, more: Mapping[str, str]) -> Iterator[tuple[Caller, PeakMemory]]:
    others = set(psutil.Process().children())
    headers = {
        "Authorization": f"Bearer {project.gitea.tokens['owner']}",
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "MCP-Protocol-Version": "2025-11-25",
    }
    variables = variables_for(project, cache) | dict(more)
    del variables["GITEA_ACCESS_TOKEN"]
    with serving_http(variables) as url, httpx.Client(headers=headers, timeout=MOST_SECONDS, trust_env=False) as client:
        [process] = set(psutil.Process().children()) - others
        yield Caller(client, url), PeakMemory(process, ends_at=MOST_MEGABYTES)
