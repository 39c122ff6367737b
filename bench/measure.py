"""What the parts share: a bare client on the real process, timing side by side, and tables."""

import itertools
import json
import math
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from lab.project import Project, eventually
from lab.server import LabGitea
from lab.session import plain_environment

OURS = [sys.executable, "-m", "gitea_mcp_py"]
MOST_MEGABYTES = 250
Row = tuple[str, str, str, str, str]


class Reply(NamedTuple):
    text: str
    failed: bool


class PeakMemory:
    """Samples a process for as long as it lives, and ends it if it reaches `ends_at` megabytes."""

    def __init__(self, process: psutil.Process, ends_at: float = math.inf) -> None:
        self.megabytes, self._ends_at = 0.0, ends_at
        threading.Thread(target=self._sample, args=(process,), daemon=True).start()

    def _sample(self, process: psutil.Process) -> None:
        with suppress(psutil.Error):
            while process.is_running():
                self.megabytes = max(self.megabytes, process.memory_info().rss / 1e6)
                if self.megabytes >= self._ends_at:
                    _kill_with_children(process.pid)
                time.sleep(0.01)


class Wire:
    """JSON-RPC lines without the SDK's client, whose own time would count as the server's."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process, self._ids = process, itertools.count()
        self._watched = psutil.Process(process.pid)
        self.permissions = 0
        """How often the server has asked for one. The answer is always yes."""
        client = {"name": "claude-code", "version": "1"}  # a client that allows long calls
        self.request("initialize", protocolVersion="2025-11-25", capabilities={"elicitation": {}}, clientInfo=client)
        self._send(method="notifications/initialized")
        self.tools = {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    @property
    def megabytes(self) -> float:
        return self._watched.memory_info().rss / 1e6

    def watch_memory(self) -> None:
        self._peak = PeakMemory(self._watched)

    @property
    def peak_megabytes(self) -> float:
        """Since `watch_memory`."""
        return self._peak.megabytes

    def wait_until_idle(self) -> None:
        _wait_until_idle(self._watched)

    def request(self, method: str, **params: object) -> Any:
        message = self.exchange(method, **params)
        assert "result" in message, message
        return message["result"]

    def exchange(self, method: str, **params: object) -> dict[str, Any]:
        """Return the whole response, which holds a result or an error."""
        self._send(id=next(self._ids), method=method, params=params)
        while "method" in (message := json.loads(self._process.stdout.readline())):
            if message["method"] == "elicitation/create":
                self.permissions += 1
                self._send(id=message["id"], result={"action": "accept", "content": {"answer": "Allow once"}})
        return message

    def attempt(self, tool: str, /, **arguments: object) -> Reply:
        result = self.request("tools/call", name=tool, arguments=arguments)
        return Reply(result["content"][0]["text"], bool(result.get("isError")))

    def call(self, tool: str, /, **arguments: object) -> str:
        reply = self.attempt(tool, **arguments)
        assert not reply.failed, f"{tool}: {reply.text}"
        return reply.text

    def _send(self, **message: object) -> None:
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()


@contextmanager
def wired(
    command: Sequence[str], variables: Mapping[str, str], stderr: int | None = None, cwd: Path | None = None
) -> Iterator[Wire]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with_bytecode = plain_environment() | {"PYTHONDONTWRITEBYTECODE": ""}  # or a start would measure the compiler
    with subprocess.Popen(command, env=with_bytecode | dict(variables), cwd=cwd, **pipes) as process:
        try:
            yield Wire(process)
        finally:
            _kill_with_children(process.pid)


def _kill_with_children(pid: int) -> None:
    """A git that is left behind would slow the next measurement."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def wait_until_idle(gitea: LabGitea) -> None:
    """Until Gitea has worked off its queues."""
    _wait_until_idle(psutil.Process(gitea.process.pid))


def _wait_until_idle(process: psutil.Process) -> None:
    def processor_seconds() -> float:
        total = 0.0
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += sum(member.cpu_times()[:4])
        return total

    def is_idle() -> bool:
        before = processor_seconds()
        time.sleep(1.2)
        return abs(processor_seconds() - before) < 0.06

    eventually(is_idle, 300)


def variables_for(project: Project, cache: str = "cache", host: str = "", user: str = "owner") -> dict[str, str]:
    gitea = project.gitea
    return {
        "GITEA_HOST": host or gitea.url,
        "GITEA_ACCESS_TOKEN": gitea.tokens[user],
        "GITEA_DEFAULT_REPO": project.name,
        "GITEA_CACHE_DIR": str(Path(gitea.home, "ours", cache)),
        "GITEA_STATE_DIR": str(Path(gitea.home, "ours", f"state-{cache}")),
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


def ratio_row(name: str, ours: float, beside: str, theirs: float, most: float, plus: float = 0) -> Row:
    target = f"{most:.2f}{f' + {plus * 1000:.0f} ms' if plus else ''}: {verdict(ours <= theirs * most + plus)}"
    return name, f"{ours * 1000:.0f} ms", f"{beside}, {theirs * 1000:.0f} ms", f"{ours / theirs:.2f}", target


def memory_cell(megabytes: float) -> str:
    return f"{megabytes:.0f} MB: {verdict(megabytes < MOST_MEGABYTES)}"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "missed"
