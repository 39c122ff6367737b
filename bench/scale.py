"""Ten times the usual size: the first page, the whole, the work that it takes, and memory."""

import json
import re
import time
from collections.abc import Iterator

from bench.measure import OURS, memory_cell, table, variables_for, wired
from lab.project import Project, eventually
from lab.proxy import Proxy, running_proxy
from lab.runner import Runner, workflow
from lab.server import running_gitea

ISSUES, COMMENTS, FILES, CHANGED, FILE_LINES, LOG_LINES = 5_000, 1_000, 25_000, 1_000, 500_000, 1_000_000


def run() -> None:
    with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
        project = Project(gitea, "large")
        pull, job = _fill(project)
        cases = (
            ("5,000 issues", "list_issues", {}, r"^#(\d+)", ISSUES),
            ("The same, sorted here", "list_issues", {"sort": "oldest"}, r"^#(\d+)", ISSUES),
            ("A thread of 1,000 comments", "get_issue", {"number": 1}, r"^Remark (\d+)", COMMENTS),
            ("A pull request of 1,000 files", "get_pull_request", {"number": pull}, r"^(1000) files", 1),
            ("Its diff", "get_pull_request_diff", {"number": pull}, r"^File (\S+)", CHANGED),
            (
                "The same, compared",
                "compare_commits",
                {"base": "main", "head": "wide", "diff": True},
                r"^File (\S+)",
                CHANGED,
            ),
            ("25,000 files, listed", "get_repository_tree", {"glob": "src"}, r"^(src/\S+)", FILES),
            ("The same, searched", "search_code", {"pattern": "marker"}, r"^(src/[^:]+)", FILES),
            ("A 50 MB file", "get_file_contents", {"path": "large.csv"}, r"^(\d+)\t", FILE_LINES),
            ("A 200 MB log: its cause", "get_ci_status", {"pull_number": pull}, r"(error: the cause)", 1),
            (
                "The same, by pattern",
                "get_job_log",
                {"job_id": job, "pattern": "case_\\d*00 "},
                r"^(\d+):",
                LOG_LINES // 100 - 1,
            ),
            ("The same, whole", "get_job_log", {"job_id": job}, r"^(\d+)\t", LOG_LINES + 1),
        )
        header = ["", "First page", "Pages", "All pages", "Fetched from Gitea", "Each item once", "Peak memory"]
        table(header, (_follow(project, proxy, *case) for case in cases))


def _follow(project: Project, proxy: Proxy, name: str, tool: str, arguments: dict, item: str, count: int) -> list[str]:
    proxy.seen.clear()
    with wired(OURS, variables_for(project, host=proxy.url)) as wire:
        wire.watch_memory()
        started, ends, items = time.perf_counter(), [], []
        while True:
            page = wire.call(tool, **arguments)
            ends.append(time.perf_counter() - started)
            items += re.findall(item, page, re.MULTILINE)
            if not (last := page.rpartition("\n")[2]).startswith("Next: "):
                break
            arguments = json.loads(last.split(" ", 2)[2])
    fetched = f"{sum(seen.answer_bytes for seen in proxy.seen) / 1e6:.1f} MB"
    once = "yes" if len(items) == len(set(items)) == count else f"no: {len(items)}, {len(set(items))} of {count}"
    memory = memory_cell(wire.peak_megabytes)
    return [name, f"{ends[0]:.1f} s", f"{len(ends):,}", f"{ends[-1]:.1f} s", fetched, once, memory]


def _fill(project: Project) -> tuple[int, int]:
    for number in range(ISSUES):
        project.issue(f"Module {number} is slow with large files", body="Seen on Linux. " * 30)
    for number in range(COMMENTS):
        project.comment(1, f"Remark {number}: " + "it still happens. " * 20)

    def source(number: int, word: str) -> str:
        return f"# marker {number}\n" + "".join(
            f"value_{line} = {word if line == 30 else line}\n" for line in range(80)
        )

    paths = [f"src/package_{number // 100}/module_{number}.py" for number in range(FILES)]
    large = "".join(f"{number:<99}\n" for number in range(FILE_LINES))
    project.push({"large.csv": large} | {path: source(number, "old") for number, path in enumerate(paths)})
    changed = {paths[number]: source(number, "new") for number in range(0, FILES, FILES // CHANGED)[1:]}
    project.push(changed | {".gitea/workflows/ci.yml": workflow("test")}, branch="wide")
    pull = project.pull("wide")
    Runner(project).run(test=("failure", _log()))
    eventually(lambda: project.get(f"/pulls/{pull}")["mergeable"], 300)
    return pull, project.get("/actions/jobs")["jobs"][0]["id"]


def _log() -> Iterator[str]:
    """With its timestamp, each line has 200 bytes."""
    for number in range(LOG_LINES):
        yield (
            "main.c:1:1: error: the cause"
            if number == 450_001
            else f"test_errors.py::case_{number} PASSED".ljust(170, ".")
        )
