"""Over HTTP, how long others wait while one caller does something heavy that is within the limits."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import httpx
import psutil

from bench.long_history import BUSY_FILE, push_onto, write_history
from bench.measure import PeakMemory, Reply, memory_cell, seconds, table, variables_for, verdict, wait_until_idle
from bench.seeding import add_comments
from bench.world import CAUSE, source
from lab.project import Project
from lab.runner import Runner, workflow
from lab.server import running_gitea
from lab.session import serving_http

MOST_WAIT, PAUSE = 0.25, 0.03
LOG_LINES = 500_000


class Heavy(NamedTuple):
    name: str
    tool: str
    arguments: dict[str, object]
    shows: str
    """What its result must hold."""


class Caller:
    def __init__(self, client: httpx.Client, url: str) -> None:
        self._client, self._url = client, url

    def check_health(self) -> None:
        self._client.get(self._url.removesuffix("mcp") + "healthz").raise_for_status()

    def attempt(self, tool: str, /, **arguments: object) -> Reply:
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        answer = self._client.post(self._url, json=message).raise_for_status().text
        last = answer.strip().rpartition("\n")[2].removeprefix("data: ")
        result = json.loads(last)["result"]
        return Reply(result["content"][0]["text"], bool(result.get("isError")))

    def read_issue(self) -> None:
        reply = self.attempt("get_issue", number=1)
        assert not reply.failed, reply.text


def run() -> None:
    with running_gitea() as gitea:
        small = Project(gitea, "small")
        small.issue()
        cases = [*_on_large_files(Project(gitea, "large")), *_on_a_long_history(Project(gitea, "long"))]
        header = ["Worst wait during", "It took", "/healthz", "get_issue", "Gitea alone", "Target", "Peak memory"]
        table(header, [_measure(small, case, f"cache-{number}") for number, case in enumerate(cases)])


def _measure(small: Project, case: Heavy, cache: str) -> list[str]:
    """Gitea's own wait for the same issue tells a busy machine from a blocked server."""
    wait_until_idle(small.gitea)
    is_over = threading.Event()
    with _serving(small, cache) as (caller, memory), ThreadPoolExecutor() as pool:
        probes = (caller.check_health, caller.read_issue, partial(small.get, "/issues/1"))
        for probe in probes:
            probe()
        waits = [pool.submit(_worst_wait, probe, is_over) for probe in probes]
        started = time.perf_counter()
        try:
            reply = caller.attempt(case.tool, **case.arguments)
        finally:
            is_over.set()
        took = time.perf_counter() - started
        worst = [wait.result() for wait in waits]
    target = f"{MOST_WAIT * 1000:.0f} ms: {verdict(max(worst[:2]) <= MOST_WAIT)}"
    if reply.failed or case.shows not in reply.text:
        target = f"the call failed: {' '.join(reply.text.split())[:200]}"
    cells = [f"{wait * 1000:.0f} ms" for wait in worst]
    return [case.name, f"{took:.1f} s", *cells, target, memory_cell(memory.megabytes)]


def _worst_wait(probe: Callable[[], object], is_over: threading.Event) -> float:
    worst = seconds(probe)
    while not is_over.wait(PAUSE):
        worst = max(worst, seconds(probe))
    return worst


@contextmanager
def _serving(project: Project, cache: str) -> Iterator[tuple[Caller, PeakMemory]]:
    others = set(psutil.Process().children())
    headers = {
        "Authorization": f"Bearer {project.gitea.tokens['owner']}",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2025-11-25",
    }
    variables = variables_for(project, cache)
    del variables["GITEA_ACCESS_TOKEN"]
    with serving_http(variables) as url, httpx.Client(headers=headers, timeout=60, trust_env=False) as client:
        [process] = set(psutil.Process().children()) - others
        yield Caller(client, url), PeakMemory(process)


def _on_large_files(project: Project) -> Iterator[Heavy]:
    repo = {"repo": project.name}
    rows = "".join(f"{number},{number * 7 % 1000},north,open,1\n" for number in range(600_000))[:14_000_000]
    project.push({"data.json": _generated_json(1), "table.csv": rows})

    sha = push_onto(project, "lines", {"lines.txt": "a\nb\n" * 2_500_000}, "Add short lines", start="main")
    yield Heavy("get_commit that adds 10 MB of short lines", "get_commit", repo | {"ref": sha}, "lines.txt")

    push_onto(project, "regenerated", {"data.json": _generated_json(2)}, "Regenerate", start="main")
    refs = {"base": "main", "head": "regenerated", "diff": True}
    yield Heavy("compare_commits on a regenerated 4.5 MB of JSON", "compare_commits", repo | refs, '"weight"')

    edits = [{"old_string": ",", "new_string": ";", "replace_all": True}]
    files = [{"action": "edit", "path": "table.csv", "edits": edits}]
    commit = {"message": "Use semicolons", "new_branch": "semicolons", "files": files}
    yield Heavy("replace_all of a comma in 14 MB", "commit_files", repo | commit, "table.csv")

    push_onto(project, "checked", {".gitea/workflows/ci.yml": workflow("test")}, "Add CI", start="main")
    passing = (f"test_errors.py::case_{number} PASSED".ljust(170, ".") for number in range(LOG_LINES))
    Runner(project).run(test=("failure", [*passing, CAUSE]))
    yield Heavy("get_ci_status on a 100 MB log", "get_ci_status", repo | {"ref": "checked"}, CAUSE)

    add_comments(project, project.issue(), [source("textwrap.py")[:3_000]] * 5_000)
    path = {"path": f"/repos/{project.name}/issues/1/comments"}
    yield Heavy("api_read of 5,000 comments, 20 MB", "api_read", path, "Text wrapping")


def _on_a_long_history(project: Project) -> Iterator[Heavy]:
    write_history(project)
    project.publish()
    repo = {"repo": project.name}
    yield Heavy("The first search_code", "search_code", repo | {"pattern": "class TextWrapper"}, BUSY_FILE)
    yield Heavy("The first blame", "blame", repo | {"path": BUSY_FILE}, "Import the library")


def _generated_json(seed: int) -> str:
    choice = random.Random(seed)
    records = [
        {"id": number, "weight": choice.randrange(10**6), "is_open": choice.random() < 0.5} for number in range(64_000)
    ]
    return json.dumps(records, indent=2)
