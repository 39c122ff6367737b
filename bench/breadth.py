"""Two calls that must look at everything, with Gitea 50 ms away: 50 repositories, and 5,000 issues."""

import json
import random
import time
from collections.abc import Iterator

from bench.harder_jobs import numbers_in
from bench.measure import OURS, Wire, memory_cell, table, variables_for, verdict, wait_until_idle, wired
from bench.team import FUNCTION, complaint, sibling
from gitea_mcp_py.toolkit.app import CALL_SECONDS
from lab.project import Project
from lab.proxy import Proxy, running_proxy
from lab.seeding import add_issues
from lab.server import running_gitea

DELAY, REPOSITORIES, ISSUES = 0.05, 50, 5_000
MOST_WARM_SECONDS = 2


def run() -> None:
    with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
        projects = [sibling(gitea, f"service-{number}", number, calls=True) for number in range(REPOSITORIES)]
        proxy.delay = DELAY
        rows = [*_search(projects, proxy), _similar(projects[0], proxy)]
    table(["", "First page", "Target", "Pages", "All pages", "Requests", "Found", "Peak memory"], rows)


def _search(projects: list[Project], proxy: Proxy) -> Iterator[list[object]]:
    wait_until_idle(projects[0].gitea)
    with wired(OURS, variables_for(projects[0], host=proxy.url, user="member")) as wire:
        wire.watch_memory()
        for name, most in (("first", CALL_SECONDS), ("warm", MOST_WARM_SECONDS)):
            seen, cells = _follow(wire, proxy, "search_code", {"repo": "acme/*", "pattern": FUNCTION}, most)
            found = sum(seen.count(f"{FUNCTION}('/{project.folder.name}')") == 1 for project in projects)
            title = f"search_code in {REPOSITORIES} repositories, {name}"
            yield [
                title,
                *cells,
                f"{found} of {REPOSITORIES}: {verdict(found == REPOSITORIES)}",
                memory_cell(wire.peak_megabytes),
            ]


def _similar(project: Project, proxy: Proxy) -> list[object]:
    choice = random.Random(1)
    original = project.issue(
        "Scheduler hangs on shutdown when a job is still queued", body="On Linux, with two threads."
    )
    add_issues(project, (complaint(choice) for _ in range(ISSUES)))
    duplicate = project.issue("Shutdown never finishes: the scheduler hangs with queued jobs", body="Seen on Linux.")
    wait_until_idle(project.gitea)
    with wired(OURS, variables_for(project, host=proxy.url, user="member")) as wire:
        wire.watch_memory()
        seen, cells = _follow(wire, proxy, "list_issues", {"similar_to": duplicate}, CALL_SECONDS)
    found = f"the oldest issue comes first: {verdict(numbers_in(seen)[:1] == [original])}"
    return [f"list_issues with similar_to among {ISSUES:,}", *cells, found, memory_cell(wire.peak_megabytes)]


def _follow(wire: Wire, proxy: Proxy, tool: str, arguments: dict, most_seconds: float) -> tuple[str, list[object]]:
    """The text of all pages, and the cells that say what they took."""
    proxy.seen.clear()
    started, ends, pages = time.perf_counter(), [], []
    while True:
        pages.append(wire.call(tool, **arguments))
        ends.append(time.perf_counter() - started)
        if not (last := pages[-1].rpartition("\n")[2]).startswith("Next: "):
            break
        arguments = json.loads(last.split(" ", 2)[2])
    target = f"{most_seconds} s: {verdict(ends[0] < most_seconds)}"
    return "\n".join(pages), [f"{ends[0]:.1f} s", target, len(pages), f"{ends[-1]:.1f} s", len(proxy.seen)]
