"""Calls on many things, with 50 ms added to each request: their time, and how time and memory grow."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.measure import (
    OURS,
    Row,
    Wire,
    memory_cell,
    ratio_row,
    seconds,
    side_by_side,
    table,
    variables_for,
    wait_until_idle,
    wired,
)
from bench.organisation import commit, open_pull
from lab.project import Project
from lab.proxy import running_proxy
from lab.seeding import copy_repository
from lab.server import LabGitea, running_gitea

DELAY = 0.05
REPOSITORIES, TEN_TIMES, PULLS, CHANGED = 100, 1_000, 50, 12


def run() -> None:
    with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
        projects = _add_repositories(gitea, range(CHANGED + 1))
        copy_repository(projects[0], (f"copy-{number}" for number in range(len(projects), REPOSITORIES)))
        for number in range(PULLS):
            state, author = "success" if number % 3 else "failure", "owner" if number % 5 else "member"
            open_pull(projects[number % CHANGED], f"bump-{number}", state, user=author)
        for number in range(12):
            projects[-1].comment(projects[-1].issue(f"Issue {number}", body="Text", assignees=["member"]), "@member?")
        wait_until_idle(gitea)
        proxy.delay = DELAY
        variables = variables_for(projects[-1], host=proxy.url, user="member")
        with wired(OURS, variables) as wire:
            table(["", "Ours", "Beside", "Ratio", "Target"], _rows(wire, projects[:CHANGED]))

        small = _survey(variables)
        copy_repository(projects[0], (f"copy-{number}" for number in range(REPOSITORIES, TEN_TIMES)))
        large = _survey(variables)
        table(["get_repo on all", "Pages", "Seconds", "Peak memory"], [(REPOSITORIES, *small), (TEN_TIMES, *large)])


def _add_repositories(gitea: LabGitea, numbers: range) -> list[Project]:
    def add(number: int) -> Project:
        project = Project(gitea, f"service-{number}")
        project.status(commit(project, {"Dockerfile": "FROM python:3.11\n"}), "build", "success")
        return project

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(add, numbers))


def _rows(wire: Wire, changed: list[Project]) -> Iterator[Row]:
    calls = {
        f"get_repo on {REPOSITORIES} repositories": (partial(wire.call, "get_repo", repo="acme/*"), 10),
        f"list_pull_requests with status on {PULLS}": (
            partial(wire.call, "list_pull_requests", repo="acme/*", status=True),
            10,
        ),
        "get_inbox, with 10 own pull requests": (partial(wire.call, "get_inbox"), 3),
    }
    for name, (call, limit) in calls.items():
        yield ratio_row(name, *side_by_side(1, call), "its limit", limit, 1)
    twelve, one = side_by_side(
        9, partial(wire.call, "get_issue", numbers=list(range(1, 13))), partial(wire.call, "get_issue", number=1)
    )
    yield ratio_row("get_issue on 12", twelve, "on one", one, 3)
    yield _replacing(wire, changed)


def _replacing(wire: Wire, projects: list[Project]) -> Row:
    names, old, new = [project.name for project in projects], "python:3.11", "python:3.13"
    change = {
        "pattern": old,
        "replacement": new,
        "message": "Update",
        "new_branch": "at-once",
        "open_pull_request": True,
    }
    at_once = seconds(partial(wire.call, "replace_in_files", repo=",".join(names), **change))

    def singly() -> None:
        files = [{"action": "edit", "path": "Dockerfile", "edits": [{"old_string": old, "new_string": new}]}]
        for name in names:
            wire.call("search_code", repo=name, pattern=old)
            wire.call("commit_files", repo=name, message="Update", new_branch="singly", files=files)
            wire.call("create_pull_request", repo=name, head="singly", title="Update")

    return ratio_row(f"replace_in_files on {len(names)}", at_once, "the single calls", seconds(singly), 0.5)


def _survey(variables: dict[str, str]) -> tuple[int, str, str]:
    """Follow get_repo on all repositories to its end, in a new process."""
    pages = []

    def follow(wire: Wire) -> None:
        pages.append(wire.call("get_repo", repo="acme/*"))
        while (last := pages[-1].rpartition("\n")[2]).startswith("Next: "):
            pages.append(wire.call("get_repo", **json.loads(last.split(" ", 2)[2])))

    with wired(OURS, variables) as wire:
        wire.watch_memory()
        taken = seconds(partial(follow, wire))
        return len(pages), f"{taken:.1f}", memory_cell(wire.peak_megabytes)
