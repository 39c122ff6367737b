"""What the parts share: a bare client on the real process, timing side by side, and tables."""

import itertools
import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from lab.project import Project
from lab.session import plain_environment

OURS = [sys.executable, "-m", "gitea_mcp_py"]


class Wire:
    """JSON-RPC lines without the SDK's client, whose own time would count as the server's."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process, self._ids = process, itertools.count()
        self._watched = psutil.Process(process.pid)
        self.peak_megabytes = 0.0
        client = {"name": "bench", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")
        self.request("tools/list")

    @property
    def megabytes(self) -> float:
        return self._watched.memory_info().rss / 1e6

    def watch_memory(self) -> None:
        def sample() -> None:
            with suppress(psutil.Error):
                while self._process.poll() is None:
                    self.peak_megabytes = max(self.peak_megabytes, self.megabytes)
                    time.sleep(0.01)

        threading.Thread(target=sample, daemon=True).start()

    def request(self, method: str, **params: object) -> Any:
        self._send(id=next(self._ids), method=method, params=params)
        while "id" not in (message := json.loads(self._process.stdout.readline())):
            pass
        return message["result"]

    def call(self, tool: str, /, **arguments: object) -> str:
        result = self.request("tools/call", name=tool, arguments=arguments)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def _send(self, **message: object) -> None:
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()


@contextmanager
def wired(command: Sequence[str], variables: Mapping[str, str], stderr: int | None = None) -> Iterator[Wire]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with_bytecode = plain_environment() | {"PYTHONDONTWRITEBYTECODE": ""}  # or a start would measure the compiler
    with subprocess.Popen(command, env=with_bytecode | dict(variables), **pipes) as process:
        try:
            yield Wire(process)
        finally:
            process.kill()


def variables_for(project: Project, cache: str = "cache", host: str = "") -> dict[str, str]:
    gitea = project.gitea
    return {
        "GITEA_HOST": host or gitea.url,
        "GITEA_ACCESS_TOKEN": gitea.tokens["owner"],
        "GITEA_DEFAULT_REPO": project.name,
        "GITEA_CACHE_DIR": str(Path(gitea.home, "ours", cache)),
    }


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def side_by_side(rounds: int, *jobs: Callable[[], object]) -> list[float]:
    """The median seconds of each job. They take turns, so that a busy moment falls on all alike."""
    timings = [[seconds(job) for job in jobs] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*timings, strict=True)]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"
