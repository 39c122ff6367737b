"""Whatever a call starts is cleaned up after a cancel, a kill or a full disk, and costs only what the job needs."""

import os
import random
import threading
import time

import psutil
import pytest
from histories import TEXT, git_requests, needs_a_shell, wrap_git

from gitea_mcp_py.git.clone_cache import HEAVY_COMMANDS_AT_ONCE
from gitea_mcp_py.toolkit.snapshot_files import KEPT_FOR_ONE_REPOSITORY
from lab.faults import open_handles
from lab.project import eventually
from lab.proxy import Fault
from lab.session import connected, our_process

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    for number in range(7):
        project.commit({"a": f"{TEXT}{number}\n", f"file-{number}": "text\n"})
    project.publish()
    project.issue()
    return project


@pytest.fixture
def own_process(project, proxy, tmp_path):
    variables = {"GITEA_HOST": proxy.url, "GITEA_ACCESS_TOKEN": project.gitea.tokens["member"]}
    variables |= {"GITEA_DEFAULT_REPO": project.name, "GITEA_CACHE_DIR": str(tmp_path / "cache")}
    others = set(psutil.Process().children())
    with connected(our_process(variables)) as mcp:
        [process] = set(psutil.Process().children()) - others
        yield mcp, process


def test_cancelled_calls_leave_no_socket_open(own_process, proxy):
    mcp, process = own_process
    mcp.get_me()
    before, proxy.rule = open_handles(process), lambda _: Fault.STALL
    for _ in range(15):
        proxy.seen.clear()
        call = mcp.start("get_issue", number=1)
        eventually(lambda: proxy.seen)
        call.cancel()
    eventually(lambda: open_handles(process) <= before, 10)


@needs_a_shell
def test_a_cancelled_git_can_remove_its_locks(mcp, monkeypatch, tmp_path):
    lock = tmp_path / "held.lock"
    wrap_git(monkeypatch, tmp_path, f'[ "$1" = blame ] && trap "rm {lock}; exit" TERM && touch {lock} && sleep 60')
    call = mcp.start("blame", path="a")
    eventually(lock.exists)
    call.cancel()
    eventually(lambda: not lock.exists(), 10)


def test_a_stale_lock_counts_as_damage(connect, new_project, tmp_path):
    project = new_project()
    project.push({"a": TEXT})
    mcp = connect(project)
    mcp.blame(path="a")
    sha = project.push({"a": "new\n"})
    [clone] = tmp_path.glob("cache/mirrors/*.git")
    (clone / "refs" / "fetched").mkdir(parents=True, exist_ok=True)
    (clone / "refs" / "fetched" / f"{sha}.lock").touch()
    assert sha[:10] in mcp.blame(path="a")


def test_git_does_not_outlive_a_killed_server(own_process, proxy, connect, project, tmp_path):
    mcp, process = own_process
    release = threading.Event()
    proxy.rule = lambda seen: None if not seen.path.endswith("git-upload-pack") or release.wait(30) else Fault.RESET
    call = mcp.start("blame", path="a")
    eventually(lambda: git_requests(proxy))
    gits = process.children(recursive=True)
    process.kill()
    assert call.exception() and gits
    release.set()
    eventually(lambda: not any(git.is_running() and git.status() != psutil.STATUS_ZOMBIE for git in gits), 20)

    for left in tmp_path.glob("cache/mirrors/**/*"):
        os.utime(left, (0, 0))
    connect(project).blame(path="a")
    eventually(lambda: [path.suffix for path in tmp_path.glob("cache/mirrors/*")] == [".git"], 10)


@needs_a_shell
def test_a_full_disk_is_one_clear_error(mcp, monkeypatch, tmp_path):
    """The full disk is simulated, with git's own message."""
    tries = tmp_path / "tries"
    fail = f'echo >>{tries} && echo "fatal: write error: No space left on device" >&2 && exit 128'
    wrap_git(monkeypatch, tmp_path, f'[ "$1" = clone ] && {fail}')
    assert "is full" in mcp.fails("blame", path="a")
    assert tries.read_text(encoding="utf-8") == "\n"


def test_a_clone_in_use_is_not_evicted(connect, new_project, project, proxy):
    other = new_project()
    for one in (project, other):
        one.push(
            {"noise": random.Random(1).randbytes(700_000), "a": TEXT}, branch="large" if one is project else "main"
        )
    mcp = connect(project, host=proxy.url, cache_mb=1)
    for repo in (project.name, other.name):
        mcp.blame(repo=repo, path="a")
    proxy.seen.clear()
    mcp.blame(path="a")
    assert git_requests(proxy) == []


@needs_a_shell
def test_only_a_few_heavy_gits_run_at_once(mcp, monkeypatch, tmp_path):
    gate = tmp_path / "open"
    wrap_git(
        monkeypatch,
        tmp_path,
        f'[ "$1" = blame ] && touch {tmp_path}/$$.run && until [ -e {gate} ]; do sleep 0.05; done',
    )
    calls = [mcp.start("blame", path="a") for _ in range(8)]
    eventually(lambda: len(list(tmp_path.glob("*.run"))) >= HEAVY_COMMANDS_AT_ONCE)
    time.sleep(0.5)
    running = len(list(tmp_path.glob("*.run")))
    gate.touch()
    assert running == HEAVY_COMMANDS_AT_ONCE and not any(call.result().failed for call in calls)


def test_lfs_data_does_not_count_towards_the_size_of_a_clone(connect, new_project):
    project = new_project()
    project.push({"a": TEXT, ".gitattributes": "*.bin filter=lfs -text\n"})
    project.api("POST", "/contents/large.bin", {"content": "AAAA" * 700_000})
    eventually(lambda: project.get()["size"] > 2_000)
    assert "line 30" in connect(project, max_mirror_mb=1).blame(path="a")


def test_a_few_commits_of_a_path_need_no_clone(proxied, proxy):
    assert len(proxied.list_commits(path="a", limit=3).split("\n")) == 5
    assert git_requests(proxy) == []


def test_searches_at_successive_commits_keep_few_snapshots(mcp, project, tmp_path):
    for sha in project.git("rev-list", "main").split():
        mcp.search_code(pattern="text", ref=sha)
    assert len(list(tmp_path.glob("cache/snapshots/*.snapshot"))) == KEPT_FOR_ONE_REPOSITORY
