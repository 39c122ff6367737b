"""The quick form of the benchmark's fault run, and other rough use."""

import os
import threading

import psutil
import pytest

from lab.faults import run_with_cancels, run_with_faults
from lab.project import eventually
from lab.proxy import Fault
from lab.server import running_gitea
from lab.session import connected, our_process

pytestmark = pytest.mark.slow


@pytest.mark.exhaustive
def test_no_false_success_no_double_write_and_no_partial_answer_under_faults(tmp_path):
    with running_gitea() as own_gitea:
        audit = run_with_faults(own_gitea, 84, tmp_path)
    assert audit.violations == []
    assert audit.faults > 40 and audit.git_requests
    assert all(audit.outcomes[outcome] for outcome in ("read", "done", "OUTCOME_UNKNOWN"))


@pytest.mark.exhaustive
def test_cancels_and_kills_leave_no_descriptor_process_or_cache_bytes_behind(gitea, tmp_path):
    assert run_with_cancels(gitea, 3, tmp_path) == []


def test_a_hundred_calls_at_once(project, mcp):
    project.issue()
    calls = [
        mcp.start("add_comment", number=1, body=str(number)) if number % 2 else mcp.start("get_issue", number=1)
        for number in range(100)
    ]
    assert [call.result().text for call in calls if call.result().failed] == []
    assert sorted(int(comment["body"]) for comment in project.get("/issues/1/comments")) == list(range(1, 100, 2))


def test_a_cancelled_call_lets_go_of_its_locks(project, proxied, proxy):
    project.issue()
    proxy.rule = lambda seen: Fault.STALL if seen.method == "PATCH" else None
    stalled = proxied.start("update_issues", numbers=[1], title="Never")
    eventually(lambda: proxy.writes)
    assert stalled.cancel()
    proxy.rule = lambda _: None
    proxied.update_issues(numbers=[1], title="Then")
    assert project.get("/issues/1")["title"] == "Then"


def test_a_server_killed_while_it_fills_the_cache_leaves_it_sound(project, proxy, connect, tmp_path):
    project.push({f"f{number}": f"needle {number}\n" for number in range(8)})
    cache, release = tmp_path / "cache", threading.Event()
    proxy.rule = lambda seen: None if not seen.path.endswith(last_blob) or release.wait(60) else Fault.RESET
    last_blob = project.git("rev-parse", "HEAD:f7").strip()
    variables = {
        "GITEA_HOST": proxy.url,
        "GITEA_ACCESS_TOKEN": project.gitea.tokens["member"],
        "GITEA_CACHE_DIR": str(cache),
    }
    others = set(psutil.Process().children())
    with connected(our_process(variables)) as doomed:
        [process] = set(psutil.Process().children()) - others
        search = doomed.start("search_code", repo=project.name, pattern="needle")
        eventually(lambda: sum("/blobs/" in seen.path for seen in proxy.seen) == 8)
        process.kill()
        assert search.exception()
    release.set()
    assert list((cache / "snapshots").iterdir()) == []

    # A kill during the last step leaves a draft, which a later build clears away.
    (draft := cache / "snapshots" / "half.draft").write_bytes(b"needle")
    os.utime(draft, (0, 0))
    assert len(connect(project).rows("search_code", pattern="needle")) == 8
    assert not draft.exists()
