"""The user's own branch, waiting for what comes next, and stacks of pull requests."""

import json
import time
from pathlib import Path

import pytest
from histories import TEXT, branch_with, fetched, with_line
from mcp.types import Implementation
from steps import Pull, put, unique

from gitea_mcp_py.server import clients
from lab.project import eventually
from lab.proxy import Answer
from lab.runner import Runner, workflow


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"a": TEXT, "docs/b": "b\n"})
    project.git("remote", "add", "origin", project.link(".git"))
    return project


@pytest.fixture
def in_checkout(project, monkeypatch):
    monkeypatch.chdir(project.clone)


@pytest.fixture
def hasty(connect, project, monkeypatch):
    """A client whose limit for one call leaves two seconds for a wait."""
    monkeypatch.setitem(clients.KNOWN_CLIENTS, "hasty", clients.ClientTraits(17))
    return connect(project, client={"client_info": Implementation(name="hasty", version="1")})


def own_base(project):
    return project.api("POST", "/branches", {"new_branch_name": unique("base"), "old_ref_name": "main"})["name"]


def start_waiting(mcp, proxy, tool, **arguments):
    """Start a call, and return once it has looked and begun to wait."""
    proxy.seen.clear()
    call = mcp.start(tool, wait_seconds=40, **arguments)
    eventually(
        lambda: call.done() or any("/status?limit=50" in seen.path and "page" not in seen.path for seen in proxy.seen)
    )
    assert not call.done(), call.result().text
    return call


def test_the_checkouts_branch_is_the_default(mcp, project, in_checkout):
    branch = unique("mine")
    [sha] = branch_with(project, branch, {"a": with_line(1, "mine")})
    project.status(sha, "ci", "failure")
    assert f"at {branch} ({sha[:10]}): failing" in mcp.get_ci_status()
    assert "mine" in mcp.get_file_contents(path="a", ref="HEAD", end_line=1)
    assert "has no open pull request" in mcp.fails("get_pull_request")

    number = int(mcp.create_pull_request(title="Mine").partition("#")[2].split()[0])
    assert project.get(f"/pulls/{number}")["head"]["ref"] == branch
    project.commit({"a": "not pushed\n"})
    for tool in ("get_ci_status", "get_pull_request", "get_pull_request_diff"):
        head = mcp.succeeds(tool).partition("\n")[0]
        assert f"#{number} " in head and "1 unpushed commit" in head
    assert f"Your branch: {branch}, 1 unpushed commit, pull request {project.name}#{number}" in mcp.get_me()


def test_a_branch_that_was_never_pushed_is_not_called_green(mcp, project, in_checkout):
    project.git("checkout", "-b", branch := unique("local"), "main")
    project.git("config", f"branch.{branch}.remote", "origin")
    project.git("config", f"branch.{branch}.merge", "refs/heads/main")
    project.commit({"c": "c\n"})
    assert "Push it first" in mcp.fails("get_ci_status")
    assert f"Your branch: {branch}, not pushed" in mcp.get_me()


def test_a_branch_is_found_under_the_name_that_it_was_pushed_to(mcp, project, in_checkout):
    project.git("checkout", "-b", branch := unique("local"), "main")
    sha = project.commit({"c": "c\n"})
    project.git("push", project.remote, f"{branch}:other-{branch}")
    project.git("config", f"branch.{branch}.remote", "origin")
    project.git("config", f"branch.{branch}.merge", f"refs/heads/other-{branch}")
    assert f"at other-{branch} ({sha[:10]})" in mcp.get_ci_status()


def test_head_without_a_checkout_names_the_default_branch(mcp):
    assert "HEAD is the default branch main" in mcp.list_commits(ref="HEAD")


def test_a_wait_ends_at_the_first_failure_with_its_cause(connect, new_project, proxy):
    project = new_project(private=False)
    project.push({"a": "a\n"})
    project.status(project.head(), "ci / test (push)", "failure")
    pull = Pull(project, files={".gitea/workflows/ci.yml": workflow("lint", "test")})
    runner, mcp = Runner(project), connect(project, "owner", host=proxy.url)
    jobs = {job.name: job for job in (runner.take(), runner.take())}
    calls = [
        start_waiting(mcp, proxy, "get_ci_status", pull_number=1),
        start_waiting(mcp, proxy, "get_pull_request", number=1),
    ]
    assert "ci.yml" in mcp.get_pull_request_diff(number=pull.number)  # a wait holds no other call up
    jobs["test"].finish("failure", ["a.c:1:1: error: boom"])
    status, overview = (call.result().text for call in calls)
    assert "1 failed, 1 pending" in status and overview.split("\n")[1] == "To do: fix the failed checks."
    for text in (status, overview):
        assert "error: boom" in text
        assert "also on main" not in text  # its job has the same name, and nothing shows the same cause


@pytest.mark.exhaustive
def test_a_wait_ends_on_feedback_that_was_not_shown_and_survives_an_outage(proxied, proxy, project):
    pull = Pull(project)
    project.status(pull.sha, "ci", "pending")
    project.comment(pull.number, "Seen already")
    proxied.get_pull_request(number=pull.number)
    call = start_waiting(proxied, proxy, "get_pull_request", number=pull.number)
    proxy.rule = lambda _: Answer(502)
    time.sleep(3)
    pull.api("POST", "/reviews", {"event": "REQUEST_CHANGES", "body": "Not yet."}, user="reader")
    proxy.rule = lambda _: None
    assert "To do: read the new review or comment by @reader." in call.result().text


def test_a_wait_is_cut_to_the_clients_limit_and_a_merge_goes_on_at_the_same_head(hasty, project):
    pull = Pull(project, base=own_base(project))
    project.status(pull.sha, "ci", "pending")
    hasty.get_pull_request(number=pull.number)
    cut = hasty.call("merge_pull_request", number=pull.number, wait_seconds=600)
    tool, arguments = cut.following
    assert cut.text.startswith("Not merged yet") and "cut to 2 s" in cut.text
    assert (arguments["head_sha"], arguments["wait_seconds"]) == (pull.sha, 598)
    project.status(pull.sha, "ci", "success")
    assert hasty.succeeds(tool, **arguments).startswith("Merged") and pull.get()["merged"]


@pytest.mark.exhaustive
def test_several_are_waited_for_and_those_that_pass_are_merged(hasty, project):
    green, red = (Pull(project, base=own_base(project)) for _ in range(2))
    project.status(green.sha, "ci", "pending")
    project.status(red.sha, "ci", "failure")
    hasty.get_pull_request(numbers=[green.number, red.number])
    names = [f"#{red.number}", f"#{green.number}"]
    cut = hasty.call("merge_pull_request", pulls=names, wait_seconds=600)
    assert cut.text.startswith("CONFLICT: 0 of 2 merged, 1 still waiting") and "failing checks: ci" in cut.text
    ran_out = hasty.fails("merge_pull_request", number=green.number, wait_seconds=1, ignore_checks=True)
    assert ran_out.startswith("TIMEOUT: Not merged yet")
    project.status(green.sha, "ci", "success")
    tool, arguments = cut.following
    assert hasty.succeeds(tool, **arguments).startswith("Merged")
    assert (green.get()["merged"], red.get()["merged"]) == (True, False)


@pytest.mark.exhaustive
def test_a_list_calls_nothing_a_conflict_just_because_its_base_has_moved(mcp, project):
    base = own_base(project)
    pull = Pull(project, base=base)
    eventually(lambda: pull.get()["mergeable"])
    put(project, {unique("moved"): "text\n"}, base)
    project.gitea.flush_queues()
    [row] = mcp.rows("list_pull_requests", base=base, status=True)
    assert "conflict" not in row


@pytest.mark.exhaustive
def test_a_waiting_merge_refuses_a_push_and_can_be_cancelled(proxied, proxy, project):
    pull = Pull(project, base=own_base(project))
    project.status(pull.sha, "ci", "pending")
    start_waiting(proxied, proxy, "merge_pull_request", number=pull.number, head_sha=pull.sha).cancel()
    call = start_waiting(proxied, proxy, "merge_pull_request", number=pull.number, head_sha=pull.sha)
    pull.push({"later": "unread\n"})
    project.status(pull.sha, "ci", "success")
    assert "Someone has pushed" in call.result().text and not pull.get()["merged"]


@pytest.mark.exhaustive
def test_a_long_wait_sends_at_most_one_request_in_two_seconds(connect, project, proxy):
    mcp = connect(project, host=proxy.url, client={"client_info": Implementation(name="claude-code", version="1")})
    sha = put(project, {"slow": "text\n"}, new_branch=unique("slow"))
    project.status(sha, "ci", "pending")
    result = mcp.call("get_ci_status", ref=sha, wait_seconds=100)
    assert "pending" in result.text and not result.following
    assert len(proxy.seen) <= 50


@pytest.mark.parametrize("deletes", [False, True])
@pytest.mark.exhaustive
def test_a_stack_is_merged_into_its_real_base(mcp, project, deletes):
    base = own_base(project)
    lower = Pull(project, base=base)
    upper = Pull(project, base=lower.branch)
    for branch in (lower.branch, upper.branch):
        mcp.list_pull_requests(head=branch, status=True)
    merged = mcp.merge_pull_request(
        pulls=[f"#{lower.number}", project.link(f"/pulls/{upper.number}")], delete_branch=deletes
    )
    assert merged.startswith("2 of 2 merged") and f"Moved #{upper.number} to the base {base}." in merged
    assert project.read(upper.file, base) and project.has(f"/branches/{lower.branch}") != deletes


@pytest.mark.exhaustive
def test_nothing_is_merged_into_a_branch_that_is_merged_or_held_back(mcp, project):
    base = own_base(project)
    lower = Pull(project, base=base)
    upper = Pull(project, base=lower.branch)
    project.status(lower.sha, "ci", "failure")
    project.status(upper.sha, "ci", "success")
    mcp.get_pull_request(numbers=[lower.number, upper.number])
    refusal = mcp.fails("merge_pull_request", pulls=[f"#{lower.number}", f"#{upper.number}"])
    assert "failing checks" in refusal and f"it is stacked on #{lower.number}" in refusal

    eventually(
        lambda: (
            project.gitea.request(
                "POST", f"/repos/{project.name}/pulls/{lower.number}/merge", {"Do": "merge"}
            ).is_success
        )
    )
    assert f"was itself merged with #{lower.number}" in mcp.fails("merge_pull_request", number=upper.number)
    assert not upper.get()["merged"]


@pytest.mark.exhaustive
def test_a_rebase_gives_the_old_head_and_needs_permission_for_anothers_branch(connect, mcp, project):
    base = own_base(project)
    pull = Pull(project, base=base)
    tip = put(project, {"moved": "on\n"}, base)
    eventually(lambda: pull.get()["mergeable"])
    assert "rewrites the commits of @owner" in mcp.fails("update_pull_request", number=pull.number, rebase=True)
    assert f"Its old head was {pull.sha}" in connect(project, "owner").update_pull_request(
        number=pull.number, rebase=True
    )
    assert [parent["sha"] for parent in project.get(f"/git/commits/{project.head(pull.branch)}")["parents"]] == [tip]


def test_a_pending_review_stays_a_draft(mcp, project):
    pull = Pull(project)
    comments = [{"path": pull.file, "line": 2, "body": "Why two?"}]
    assert "Not published" in mcp.review_pull_request(
        number=pull.number, event="pending", body="Draft", comments=comments
    )
    [review] = pull.get("/reviews", user="member")
    assert (review["state"], review["comments_count"]) == ("PENDING", 1)
    assert "Draft" not in json.dumps([pull.get("/reviews"), project.get(f"/issues/{pull.number}/comments")])


def test_cherry_pick_takes_an_open_pull_request_and_only_some_paths(mcp, project):
    head, whole, part = unique("open"), unique("whole"), unique("part")
    branch_with(project, head, {"a": with_line(2, "two"), "docs/b": None}, {"docs/c": "c\n"})
    number = project.pull(head)
    mcp.cherry_pick(commits=[f"#{number}"], branch="main", new_branch=whole)
    assert project.git("log", "--format=%s", f"main..{fetched(project, whole)}").count(f"of {head}") == 2
    mcp.cherry_pick(commits=[f"#{number}"], branch="main", new_branch=part, glob="docs")
    assert project.git("diff", "--name-status", "--no-renames", "main", fetched(project, part)).split() == [
        "D",
        "docs/b",
        "A",
        "docs/c",
    ]


def test_content_comes_from_a_ref_or_a_local_file(connect, project, tmp_path):
    (tmp_path / "logo.bin").write_bytes(b"\0\xff")
    mcp, branch = connect(project, upload_dir=tmp_path), unique("restored")
    put(project, {"a": "broken\n"}, new_branch=branch)
    files = [
        {"action": "overwrite", "path": "a", "from_ref": "main"},
        {"action": "create", "path": "logo", "file": "logo.bin"},
    ]
    mcp.commit_files(message="Restore", branch=branch, files=files)
    assert (project.read("a", branch).decode(), project.read("logo", branch)) == (TEXT, b"\0\xff")
    outside = [{"action": "create", "path": "secret", "file": "../elsewhere"}]
    assert mcp.fails("commit_files", message="Add", branch=branch, files=outside).startswith("BLOCKED")


def test_an_attachment_and_a_log_are_saved_whole(connect, new_project, tmp_path):
    project = new_project(private=False)
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    Runner(project).run(test=("failure", [f"line {number}" for number in range(3000)]))
    asset = project.api(
        "POST", f"/issues/{project.issue()}/assets?name=core.zip", files={"attachment": ("core.zip", b"\0\1\2")}
    )
    mcp = connect(project, "owner")
    saved = Path(mcp.get_attachment(url=f"/attachments/{asset['uuid']}", save=True).partition("saved as ")[2])
    assert (saved.read_bytes(), saved.suffix) == (b"\0\1\2", ".zip") and saved.is_relative_to(tmp_path / "cache")
    log = Path(
        mcp.get_job_log(repo=project.link(project.job_path("main", "test")), save=True).partition("saved as ")[2]
    )
    assert log.read_text(encoding="utf-8").count(" line ") == 3000


def test_last_looks_only_at_the_newest_commits(mcp, project):
    branch = unique("busy")
    branch_with(project, branch, {"x": "1\n"}, {"y": "1\n"}, {"y": "2\n"})
    assert mcp.rows("list_commits", ref=branch, last=2, count_by="file") == ["2 y"]
    assert mcp.rows("list_commits", ref=branch, last=2, path="x") == []
