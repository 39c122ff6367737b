"""Mixed calls through a proxy that breaks a fifth of the requests, then an audit of what Gitea really holds."""

import base64
import difflib
import itertools
import os
import random
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from gitea_mcp_py.storage import discard, disk_size
from lab.fault_writes import WRITES, Rival, Writes
from lab.project import Project, eventually
from lab.proxy import Answer, Fault, Seen, running_proxy
from lab.runner import Runner, workflow
from lab.server import LabGitea
from lab.session import Result, Session, connected, in_memory, our_process

FAULT_RATE, RIVAL_RATE, WRITE_RATE = 0.2, 0.4, 0.35
REQUEST_SECONDS, CLIENT_SECONDS = 1.5, 60
CALLS_AT_ONCE = 4
IDLE_SECONDS = 4.5
SPARE_HANDLES = 4
"""The session's record is opened when it is first needed."""
FAULTS = (
    *Fault,
    Answer(429, headers={"Retry-After": "0"}),
    Answer(502, b"<html><h1>Bad Gateway</h1></html>", {"Content-Type": "text/html"}),
)
READS = (
    ("list_issues", {}),
    ("list_issues", {"labels": ["bug"], "sort": "oldest"}),
    ("get_issue", {"number": 1}),
    ("get_file_contents", {"path": "long.txt"}),
    ("get_repository_tree", {}),
    ("search_code", {"pattern": "line 7"}),
    ("compare_commits", {"base": "main", "head": "change", "diff": True}),
    ("get_pull_request", {"number": 61}),
    ("get_pull_request_diff", {"number": 61}),
    ("get_ci_status", {"pull_number": 61}),
    ("get_repo", {}),
    ("blame", {"path": "long.txt", "ref": "change", "end_line": 250}),
    ("list_commits", {"ref": "*", "changed": "700!"}),
    ("list_refs", {"merged": True}),
    ("get_pull_request_diff", {"number": 62, "conflicts": True}),
    ("get_file_contents", {"paths": ["src/1.txt", "src/2.txt", "missing.txt"]}),
    ("search_code", {"repo": "acme/*", "pattern": "line 117"}),
    ("list_issues", {"similar_to": 7}),
    ("list_pull_requests", {"query": "change", "state": "all"}),
    ("list_runs", {}),
    ("get_wiki_page", {"query": "line 7"}),
    ("get_issue", {"numbers": [2, 3, 4]}),
    ("list_issues", {"ready": True, "query": "Issue 59"}),
    ("list_pull_requests", {"status": True, "base": "main"}),
    ("get_repo", {"access": True}),
    ("list_activity", {"since": "2020-01-01"}),
    ("replace_in_files", {"pattern": "line 117", "replacement": "row", "message": "Reword", "dry_run": True}),
)
UNFINISHED = "left some to its Next line"
MAY_BE_DONE = ("OUTCOME_UNKNOWN", "PARTIAL", UNFINISHED)
NEVER_RIGHT = ("INTERNAL", "INVALID", "NOT_FOUND", "a hang")


@dataclass
class Audit:
    requests: int = 0
    faults: int = 0
    git_requests: int = 0
    rival_pushes: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


class Saboteur:
    """The proxy's rule."""

    def __init__(self, choice: random.Random, rival: Rival, audit: Audit) -> None:
        self._choice, self._rival, self._audit = choice, rival, audit
        self._lock = threading.Lock()

    def __call__(self, request: Seen) -> Answer | Fault | None:
        is_git = not request.path.startswith("/api/") and ".git/" in request.path
        with self._lock:
            fault = self._choice.choice(FAULTS) if self._choice.random() < FAULT_RATE else None
            is_raced = self._choice.random() < RIVAL_RATE
            self._audit.requests += 1
            self._audit.faults += bool(fault)
            self._audit.git_requests += is_git
        if is_raced:
            self._rival.get_ahead_of(request)
        if fault is Fault.STALL and is_git:  # git would wait for a minute, so a gateway gives up first
            time.sleep(REQUEST_SECONDS)
            return Fault.RESET
        return fault


def run_with_faults(gitea: LabGitea, calls: int, cache: Path, seed: int = 1) -> Audit:
    """Gitea is killed and started again halfway."""
    choice, audit = random.Random(seed), Audit()
    plan = _plan(calls, choice)
    tools = {number: step for number, step in enumerate(plan) if isinstance(step, str)}
    fixed, writes = _fixed_project(gitea), Writes(Project(gitea, "written-under-faults"), tools)
    rival, said = Rival(writes.project), {}
    settings = {"access_token": gitea.tokens["owner"], "default_repo": fixed.name, "max_output_bytes": 6_000}

    with running_proxy(gitea.port) as proxy:
        with in_memory(host=proxy.url, cache_dir=cache / "calm", **settings) as calm:
            truths = [_whole(calm, tool, arguments) for tool, arguments in READS]
        audit.violations += [
            f"{read} answered {outcome} without faults"
            for read, (outcome, _) in zip(READS, truths, strict=True)
            if outcome != "read"
        ]

        def one_call(number: int) -> str:
            if number == calls // 2:
                gitea.stop()
                gitea.start()
            if isinstance(step := plan[number], str):
                outcome, result = _outcome(mcp, step, writes.arguments(number))
                said[number] = result.text if result else ""
                return UNFINISHED if outcome == "done" and result.following else outcome
            outcome, text = _whole(mcp, *READS[step])
            if outcome == "read" and text != truths[step][1]:
                difference = "\n".join(difflib.unified_diff(truths[step][1].split("\n"), text.split("\n"), n=0))
                audit.violations.append(f"{READS[step]} differs from its calm result:\n{difference[:2000]}")
            return outcome

        with (
            in_memory(host=proxy.url, cache_dir=cache / "rough", timeout=REQUEST_SECONDS, **settings) as mcp,
            ThreadPoolExecutor(CALLS_AT_ONCE) as pool,
        ):
            writes.show_pulls(mcp)
            proxy.rule = Saboteur(choice, rival, audit)
            outcomes = list(pool.map(one_call, range(calls)))

    audit.outcomes.update(outcomes)
    for step, outcome in zip(plan, outcomes, strict=True):
        if outcome in NEVER_RIGHT:
            audit.violations.append(f"{step if isinstance(step, str) else READS[step]} ended in {outcome}")
    for number, times in writes.times_stored().items():
        outcome = outcomes[number]
        if times not in ((1,) if outcome == "done" else (0, 0.5, 1) if outcome in MAY_BE_DONE else (0,)):
            audit.violations.append(f"{tools[number]} answered {outcome} and was stored {times} times: {said[number]}")
    audit.violations += [f"{label} was made twice" for label in writes.doubled_labels()]
    audit.violations += [f"the second writer's {push} was lost" for push in rival.lost()]
    audit.rival_pushes = len(rival.pushed)
    return audit


def open_handles(process: psutil.Process) -> int:
    return process.num_handles() if sys.platform == "win32" else process.num_fds()


def run_with_cancels(gitea: LabGitea, rounds: int, cache: Path, seed: int = 1) -> list[str]:
    """Cancel reads at random moments, and kill the server after every round but the last. Return what was left over."""
    choice, project, left_over = random.Random(seed), _fixed_project(gitea, "read-under-cancels"), []
    variables = {"GITEA_ACCESS_TOKEN": gitea.tokens["owner"], "GITEA_DEFAULT_REPO": project.name}
    with running_proxy(gitea.port) as proxy:
        proxy.delay = 0.02
        variables |= {"GITEA_HOST": proxy.url, "GITEA_CACHE_DIR": str(cache)}
        for rounds_left in reversed(range(rounds)):
            others = set(psutil.Process().children())
            with connected(our_process(variables)) as mcp:
                [server] = set(psutil.Process().children()) - others
                mcp.get_me()
                handles = open_handles(server)
                for tool, arguments in choice.sample(READS, len(READS)):
                    call = mcp.start(tool, **arguments)
                    time.sleep(choice.random() * 0.2)
                    call.cancel()
                if rounds_left:
                    left_over += _kill_at_work(mcp, server, cache, choice)
                else:
                    left_over += _audit_leftovers(mcp, server, handles, cache)
    return left_over


def _kill_at_work(mcp: Session, server: psutil.Process, cache: Path, choice: random.Random) -> list[str]:
    for clone in cache.glob("mirrors/*.git"):
        discard(clone)
    calls = [mcp.start(tool, **arguments) for tool, arguments in READS]
    time.sleep(0.2 + choice.random() * 0.6)
    children = server.children(recursive=True)
    server.kill()
    wait(calls)
    _, alive = psutil.wait_procs(children, timeout=10)
    return [f"{child.cmdline()} outlived the server" for child in alive if child.status() != psutil.STATUS_ZOMBIE]


def _audit_leftovers(mcp: Session, server: psutil.Process, handles: int, cache: Path) -> list[str]:
    time.sleep(IDLE_SECONDS)
    for path in cache.rglob("*"):  # as if the kills were long ago
        os.utime(path, (0, 0))
    for snapshot in cache.glob("snapshots/*.snapshot"):  # the cache is tidied when something is added
        snapshot.unlink()
    outcomes = {tool: _whole(mcp, tool, arguments)[0] for tool, arguments in READS}
    time.sleep(IDLE_SECONDS)
    mcp.get_me()  # idle connections are closed on the next request
    drafts = sum(map(disk_size, cache.glob("*/*.draft")))
    found = [f"{tool} then answered {outcome}" for tool, outcome in outcomes.items() if outcome != "read"]
    found += [f"{child.cmdline()} still runs" for child in server.children()]
    found += [f"{drafts} bytes of drafts are left"] if drafts else []
    if open_handles(server) > handles + SPARE_HANDLES:
        found.append(f"{open_handles(server)} descriptors are open, and {handles} were at the start")
    return found


def _plan(calls: int, choice: random.Random) -> list[str | int]:
    """For each call the tool that writes, or the index of a read. Each kind comes equally often."""
    writes = list(itertools.islice(itertools.cycle(WRITES), int(calls * WRITE_RATE)))
    plan = [*writes, *(number % len(READS) for number in range(calls - len(writes)))]
    choice.shuffle(plan)
    return plan


def _outcome(mcp: Session, tool: str, arguments: dict[str, object]) -> tuple[str, Result | None]:
    """It is "done", "a hang" or the code of the failure."""
    call = mcp.start(tool, **arguments)
    try:
        result = call.result(CLIENT_SECONDS)
    except TimeoutError:
        call.cancel()
        return "a hang", None
    return result.text.partition(":")[0] if result.failed else "done", result


def _whole(mcp: Session, tool: str, arguments: dict[str, object]) -> tuple[str, str]:
    """("read", the rows of every page), or the code of the failure on the way."""
    rows, following = [], (tool, arguments)
    while following:
        outcome, result = _outcome(mcp, *following)
        if outcome != "done":
            return outcome, ""
        if re.search(r": not read|(#\d+|/\S+) was not (read|searched)", result.text):  # a log, or one item of several
            return "read in part, and said so", ""
        following = result.following
        rows += result.text.split("\n")[bool(rows) : -1 if following else None]
    return "read", "\n".join(rows)


def _fixed_project(gitea: LabGitea, name: str = "read-under-faults") -> Project:
    project = Project(gitea, name)
    long = "".join(f"line {number}\n" for number in range(1, 1200))
    project.push({"long.txt": long, **{f"src/{number}.txt": f"line {number}\n" for number in range(30)}})
    project.push(
        {"long.txt": long.replace("00\n", "00!\n"), ".gitea/workflows/ci.yml": workflow("test")}, branch="change"
    )
    project.push({"long.txt": long.replace("700\n", "700?\n")}, branch="other")
    project.api("POST", "/branches", {"new_branch_name": "merged"})
    project.api("POST", "/wiki/new", {"title": "Lines", "content_base64": base64.b64encode(long.encode()).decode()})
    labels = project.label("bug")
    for number in range(60):
        project.issue(f"Issue {number}", labels=labels * (number % 2))
    for number in range(10):
        project.comment(1, f"Comment {number} " + "x" * 900)
    project.pull("change")
    project.pull("other", base="change")
    Runner(project).run(test=("failure", ["a.c:1:1: error: boom"]))
    eventually(lambda: project.get("/pulls/61")["mergeable"] and (gitea.is_forgejo or project.get()["language"]))
    return project
