"""Mixed calls through a proxy that breaks a fifth of the requests, then an audit of what Gitea really holds."""

import base64
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from lab.project import Project, eventually
from lab.proxy import Answer, Fault, running_proxy
from lab.runner import Runner, workflow
from lab.server import LabGitea
from lab.session import Session, in_memory

FAULT_RATE = 0.2
CALLS_AT_ONCE = 4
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
)
WRITES = ("add_comment", "create_issue", "update_issues", "commit_files", "write_wiki_page")
MAY_BE_DONE = ("OUTCOME_UNKNOWN", "PARTIAL")


@dataclass
class Audit:
    requests: int = 0
    faults: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


def run_with_faults(gitea: LabGitea, calls: int, cache: Path, seed: int = 1) -> Audit:
    """Gitea is killed and started again halfway."""
    fixed, written = _fixed_project(gitea), _written_project(gitea)
    settings = {"access_token": gitea.tokens["owner"], "default_repo": fixed.name, "max_output_bytes": 6_000}
    choice, audit, counting = random.Random(seed), Audit(), threading.Lock()
    plan = [choice.choice(WRITES) if choice.random() < 0.3 else choice.randrange(len(READS)) for _ in range(calls)]

    with running_proxy(gitea.port) as proxy:
        with in_memory(host=proxy.url, cache_dir=cache / "calm", **settings) as calm:
            truths = [_whole(calm, tool, arguments) for tool, arguments in READS]

        def break_some(_: object) -> Answer | Fault | None:
            with counting:
                audit.requests += 1
                is_broken = choice.random() < FAULT_RATE
                audit.faults += is_broken
                return choice.choice(FAULTS) if is_broken else None

        def one_call(number: int) -> str:
            if number == calls // 2:
                gitea.stop()
                gitea.start()
            if isinstance(step := plan[number], str):
                result = mcp.call(step, repo=written.name, **_write(step, f"<{number}>"))
                return result.text.partition(":")[0] if result.failed else "done"
            outcome, text = _whole(mcp, *READS[step])
            if outcome == "read" and (outcome, text) != truths[step]:
                audit.violations.append(f"{READS[step]} differs from its calm result:\n{text[:2000]}")
            return outcome

        proxy.rule = break_some
        with (
            in_memory(host=proxy.url, cache_dir=cache / "rough", timeout=1.5, **settings) as mcp,
            ThreadPoolExecutor(CALLS_AT_ONCE) as pool,
        ):
            outcomes = list(pool.map(one_call, range(calls)))

    audit.outcomes.update(outcomes)
    audit.violations += ["an internal error"] * audit.outcomes["INTERNAL"]
    stored = _everything_in(written)
    for number, (step, outcome) in enumerate(zip(plan, outcomes, strict=True)):
        allowed = (1,) if outcome == "done" else (0, 1) if outcome in MAY_BE_DONE else (0,)
        if isinstance(step, str) and (times := stored.count(f"<{number}>")) not in allowed:
            audit.violations.append(f"{step} answered {outcome} and was stored {times} times")
    return audit


def _whole(mcp: Session, tool: str, arguments: dict[str, object]) -> tuple[str, str]:
    """("read", the rows of every page), or the code of the failure on the way."""
    rows, following = [], (tool, arguments)
    while following:
        result = mcp.call(following[0], **following[1])
        if result.failed:
            return result.text.partition(":")[0], ""
        if ": not read" in result.text:  # a log that says that it is missing
            return "read in part, and said so", ""
        following = result.following
        rows += result.text.split("\n")[bool(rows) : -1 if following else None]
    return "read", "\n".join(rows)


def _write(tool: str, mark: str) -> dict[str, object]:
    return {
        "add_comment": {"number": 1, "body": mark},
        "create_issue": {"title": mark, "labels": ["security"]},
        "update_issues": {"numbers": [1], "edits": [{"old_string": "END", "new_string": f"{mark}END"}]},
        "commit_files": {
            "message": "Add a mark",
            "branch": "main",
            "files": [{"action": "edit", "path": "log", "edits": [{"old_string": "END", "new_string": f"{mark}END"}]}],
        },
        "write_wiki_page": {"title": "Log", "append": mark},
    }[tool]


def _everything_in(project: Project) -> str:
    issues = [issue for page in range(1, 10) for issue in project.get(f"/issues?limit=50&page={page}")]
    texts = [issue["title"] + issue["body"] for issue in issues]
    texts += [comment["body"] for comment in project.get("/issues/1/comments")]
    wiki = base64.b64decode(project.get("/wiki/page/Log")["content_base64"])
    return "".join(texts) + (project.read("log") + wiki).decode()


def _fixed_project(gitea: LabGitea) -> Project:
    project = Project(gitea, "read-under-faults")
    long = "".join(f"line {number}\n" for number in range(1, 1200))
    project.push({"long.txt": long, **{f"src/{number}.txt": f"line {number}\n" for number in range(30)}})
    project.push(
        {"long.txt": long.replace("00\n", "00!\n"), ".gitea/workflows/ci.yml": workflow("test")}, branch="change"
    )
    labels = project.label("bug")
    for number in range(60):
        project.issue(f"Issue {number}", labels=labels * (number % 2))
    for number in range(10):
        project.comment(1, f"Comment {number} " + "x" * 900)
    project.pull("change")
    Runner(project).run(test=("failure", ["a.c:1:1: error: boom"]))
    eventually(lambda: project.get("/pulls/61")["mergeable"] and project.get()["language"])
    return project


def _written_project(gitea: LabGitea) -> Project:
    project = Project(gitea, "written-under-faults")
    project.push({"log": "END"})
    project.issue(body="END")
    project.api("POST", "/wiki/new", {"title": "Log", "content_base64": base64.b64encode(b"Start").decode()})
    return project
