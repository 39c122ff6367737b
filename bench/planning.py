"""The time of counts, of a maintainer's inbox and of folding, on large inputs."""

import time
from functools import partial

from bench.measure import OURS, seconds, table, variables_for, verdict, wait_until_idle, wired
from bench.network import time_requests
from gitea_mcp_py.git.diffs import diff_bytes
from gitea_mcp_py.git.folding import fold
from lab.project import Project
from lab.proxy import running_proxy
from lab.seeding import add_varied_issues, copy_repository
from lab.server import running_gitea

DELAY = 0.05
REPOSITORIES = 100


def run() -> None:
    with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
        project = Project(gitea, "app")
        project.status(project.push({"a": "1"}), "ci", "success")
        wait_until_idle(gitea)
        copy_repository(project, [f"copy-{number}" for number in range(REPOSITORIES - 1)])
        for number, name in enumerate(("red", "busy", "late")):
            other = Project(gitea, name)
            other.status(other.push({"a": "1"}), "ci", "failure")
            other.push({"b": f"{number}"}, branch="change")
            wait_until_idle(gitea)
            other.pull("change")
        spans = time_requests(proxy, DELAY)
        with wired(OURS, variables_for(project, host=proxy.url)) as wire:
            assert wire.call("get_inbox").count("is red") == 3 and len(spans) > REPOSITORIES
            inbox = seconds(partial(wire.call, "get_inbox"))
            add_varied_issues(project, 1_000)
            count = partial(wire.call, "list_issues", state="all", count_by="assignee")
            assert ": 1000, by" in count()
            counting = seconds(count)
    growth = _seconds_to_fold(40_000) / _seconds_to_fold(4_000)
    rows = [
        (f"get_inbox with {REPOSITORIES} repositories", f"{inbox:.1f} s", verdict(inbox <= 3)),
        ("Counting 1,000 issues", f"{counting:.1f} s", verdict(counting <= 5)),
        ("Folding a diff of ten times the size", f"{growth:.0f}x", verdict(growth <= 15)),
    ]
    table(["With 50 ms added to each request", "Time", "Target"], rows)


def _seconds_to_fold(count: int) -> float:
    """Fold a diff in which a third of the lines has a rename, a third has moved, and the rest is new."""
    renamed, moved, new = (
        [b"%b_%d = get_user(%d)\n" % (name, at, at % 7) for at in range(count // 3)] for name in (b"a", b"b", b"c")
    )
    after = b"".join(renamed).replace(b"get_user", b"load") + b"".join(new + moved)
    diff = diff_bytes(b"".join(moved + renamed), after)
    started = time.process_time()
    fold([diff])
    return time.process_time() - started
