"""Our time beside that of the plainest other way, in the same run."""

import itertools
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from bench.jobs import DEFINITION
from bench.measure import OURS, Row, Wire, ratio_row, seconds, side_by_side, table, variables_for, verdict, wired
from bench.world import PULL, world
from lab.project import Project
from lab.proxy import Proxy, Seen, running_proxy
from lab.session import plain_environment

EMPTY_SOURCE = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("empty")
server.tool(name="get_me")(lambda: "nothing")
server.run()
"""
EMPTY_SERVER = [sys.executable, "-c", EMPTY_SOURCE]
READS = {
    "get_issue": {"number": 7},
    "list_issues": {},
    "get_file_contents": {"path": "argparse.py", "start_line": 100, "end_line": 140},
    "get_pull_request": {"number": PULL},
    "get_pull_request_diff": {"number": PULL},
    "list_commits": {},
}
DELAY = 0.05
REGEX = r"class [A-Za-z]+Error\("


def run() -> None:
    with world() as project, running_proxy(project.gitea.port) as proxy:
        time.sleep(5)  # for Gitea's queues to drain
        with wired(OURS, variables_for(project, host=proxy.url)) as proxied:
            rows = itertools.chain(
                _start(project), _reads(project, proxy, proxied), _far_away(project, proxy, proxied), _search(project)
            )
            table(["", "Ours", "Beside", "Ratio", "Target"], rows)


def _start(project: Project) -> Iterator[Row]:
    megabytes = {}

    def start(command: Sequence[str]) -> None:
        with wired(command, variables_for(project)) as wire:
            wire.call("get_me")
            megabytes[command is OURS] = wire.megabytes

    ours, empty = side_by_side(15, partial(start, OURS), partial(start, EMPTY_SERVER))
    yield ratio_row("Spawn to the first result", ours, "an empty SDK server", empty, 1.25)
    used, bare = megabytes[True], megabytes[False]
    yield (
        "Memory then",
        f"{used:.0f} MB",
        f"the same, {bare:.0f} MB",
        f"{used / bare:.2f}",
        f"100 MB: {verdict(used < 100)}",
    )
    environment = plain_environment() | variables_for(project) | {"PYTHONDONTWRITEBYTECODE": ""}
    call = partial(subprocess.run, [*OURS, "call", "get_me"], env=environment, check=True, capture_output=True)
    by_shell, by_server = side_by_side(15, call, partial(start, OURS))
    yield ratio_row("`call`, from spawn to exit", by_shell, "the server's first result", by_server, 1.3)


def _recorded(proxy: Proxy, job: Callable[[], object]) -> list[Seen]:
    proxy.seen.clear()
    job()
    return list(proxy.seen)


def _replay(project: Project, site: str, requests: Sequence[Seen]) -> None:
    for seen in requests:
        headers = {name: seen.headers[name] for name in ("authorization", "content-type") if name in seen.headers}
        answer = project.gitea.http.request(seen.method, site + seen.path, content=seen.body, headers=headers)
        assert answer.is_success or (seen.method == "GET" and answer.status_code in (400, 404)), answer  # a probe


def _reads(project: Project, proxy: Proxy, proxied: Wire) -> Iterator[Row]:
    with wired(OURS, variables_for(project)) as wire:
        for tool, arguments in READS.items():
            proxied.call(tool, **arguments)  # a first call also asks for what is then kept
            requests = _recorded(proxy, partial(proxied.call, tool, **arguments))
            replay = partial(_replay, project, project.gitea.url, requests)
            ours, rest = side_by_side(41, partial(wire.call, tool, **arguments), replay)
            yield ratio_row(tool, ours, f"its {len(requests)} requests in turn", rest, 1.1, plus=0.003)


def _far_away(project: Project, proxy: Proxy, proxied: Wire) -> Iterator[Row]:
    proxy.delay = DELAY
    read = partial(proxied.call, "get_pull_request", number=PULL)
    requests = _recorded(proxy, read)
    ours, in_turn = side_by_side(11, read, partial(_replay, project, proxy.url, requests))
    yield ratio_row("get_pull_request, 50 ms away", ours, "its mean round trip", in_turn / len(requests), 4)

    def triage(**change: object) -> None:
        proxied.call("update_issues", numbers=list(range(1, 11)), **change)

    there = {"add_labels": ["security", "priority/high"], "remove_labels": ["needs triage"]}
    forth = partial(triage, **there, milestone="v1.1", add_assignees=["member"])
    back = partial(triage, add_labels=["needs triage"], clear=["labels", "milestone", "assignees"])
    back()
    replay = partial(_replay, project, proxy.url, _recorded(proxy, forth))
    _, ours, _, in_turn = side_by_side(9, back, forth, back, replay)
    yield ratio_row("update_issues on ten, 50 ms away", ours, "its requests in turn", in_turn, 1 / 3)


def _search(project: Project) -> Iterator[Row]:
    copy = project.gitea.home / "shallow"
    clone = partial(subprocess.run, ["git", "clone", "--quiet", "--depth=1", project.remote, copy], check=True)
    grep = partial(subprocess.run, ["git", "grep", "-nIF", DEFINITION], cwd=copy, check=True, capture_output=True)

    grep_regex = partial(subprocess.run, ["git", "grep", "-nIE", REGEX], cwd=copy, check=True, capture_output=True)

    def push(text: str) -> None:
        project.push({"CHANGES.txt": text})  # a new commit, for which Gitea has no archive yet
        time.sleep(4)

    rounds = []
    for number in range(5):
        shutil.rmtree(copy, ignore_errors=True)
        with wired(OURS, variables_for(project, cache=f"cache-{number}")) as wire:
            search = partial(wire.call, "search_code", pattern=DEFINITION)
            search_regex = partial(wire.call, "search_code", pattern=REGEX, regex=True)
            push(f"cold {number}")
            cloned, first = seconds(clone), seconds(search)
            push(f"changed {number}")
            rounds.append((cloned, first, seconds(search), *side_by_side(15, search, grep, search_regex, grep_regex)))
    cloned, first, after_commit, warm, grepped, warm_regex, grepped_regex = map(
        statistics.median, zip(*rounds, strict=True)
    )
    yield ratio_row("search_code, first", first, "a shallow clone", cloned, 3)
    yield ratio_row("search_code, after a small commit", after_commit, "the first", first, 1 / 3)
    yield ratio_row("search_code, warm", warm, "git grep in a clone", grepped, 2)
    yield ratio_row("search_code, warm, a regex", warm_regex, "the same", grepped_regex, 2)
