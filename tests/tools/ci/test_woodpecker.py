"""Woodpecker 3.17, live where WOODPECKER_DIR is set, and otherwise as it was recorded."""

import json
import re
from datetime import timedelta

import pytest
from inline_snapshot import snapshot
from samples import b64
from steps import Pull, put

from lab.project import eventually
from lab.proxy import WOODPECKER_PATH
from lab.woodpecker import pipeline_file

pytestmark = pytest.mark.recorded("gitea-1.27")

CI = ".woodpecker/ci.yml"
ON_PULLS = "{event: pull_request}"
PASSES = pipeline_file("echo fine")


def failing(test, **options):
    return pipeline_file(
        "echo collected 2 items", f"printf 'FAIL%s t.py::{test} - assert 1 == 2' ED; echo", "exit 1", **options
    )


@pytest.fixture
def with_woodpecker(connect, project, pipelines):
    def open_session(user="member", **settings):
        token = pipelines.woodpecker.tokens[user]
        defaults = {"woodpecker_server": project.gitea.host + WOODPECKER_PATH, "woodpecker_token": token}
        return connect(project, user, **defaults | settings)

    return open_session


@pytest.fixture
def later(monkeypatch):
    """Lets the time pass in which a pipeline may still appear."""

    def let_pass():
        for name in ("FRESH", "TOGETHER"):
            monkeypatch.setattr(f"gitea_mcp_py.tools.ci.pipelines.{name}", timedelta(days=-1))

    return let_pass


def start(project, pipelines, files):
    return pipelines.ended(project.push(files))["commit"]


def open_pull(project, files):
    pull = Pull(project, files=files)
    eventually(lambda: pull.get()["mergeable"])
    return pull


def merge(mcp, pull):
    return mcp.call("merge_pull_request", number=pull.number, head_sha=pull.sha).text


def plain(text, steady):
    return re.sub(r"repos/\d+/pipeline/\d+", "PIPELINE", steady(text))


def test_a_failure_is_explained_and_blamed(project, pipelines, with_woodpecker, mcp, steady):
    start(project, pipelines, {CI: failing("test_network", when="{event: push, branch: main}")})
    pull = open_pull(project, {CI: failing("test_accents", when=ON_PULLS)})
    number = pipelines.ended(pull.sha, "pull_request")["number"]
    session = with_woodpecker()
    text = session.get_ci_status(pull_number=1)
    assert plain(text, steady) == snapshot("""\
acme/app#1 at sha: failing (1 failed)
failure ci/woodpecker/pr/ci (HOST/woodpecker/PIPELINE/1): new here: "t.py::test_accents"
Log of ci/woodpecker/pr/ci (5 lines, step "test"):
```
1	+ echo collected 2 items
2	collected 2 items
3	+ printf 'FAIL%s t.py::test_accents - assert 1 == 2' ED; echo
4	FAILED t.py::test_accents - assert 1 == 2
5	+ exit 1
```
To run it again: run_workflow {"repo":"HOST/woodpecker/PIPELINE"}\
""")
    link = re.search(r"\((http\S+)\)", text)[1]
    assert session.rows("get_job_log", repo=link, pattern="^failed") == ["4:FAILED t.py::test_accents - assert 1 == 2"]
    assert session.rows("get_job_log", repo=link, start_line=2, end_line=2) == ["2\tcollected 2 items"]
    assert "test_accents - assert" in session.get_ci_status(repo=link)
    assert "test_network - assert" in session.get_ci_status(run_id=1)

    without = mcp.get_ci_status(pull_number=1)
    assert plain(without, steady) == snapshot("""\
acme/app#1 at sha: failing (1 failed)
failure ci/woodpecker/pr/ci (HOST/woodpecker/PIPELINE/1): Pipeline failed
Only Woodpecker has the log, and WOODPECKER_SERVER is not set. Set it to Woodpecker's address, and WOODPECKER_TOKEN for private projects.\
""")
    link = re.search(r"\((http\S+?)\)", without)[1]
    for tool, arguments in (("get_job_log", {"repo": link}), ("list_runs", {}), ("run_workflow", {"rerun": number})):
        assert "WOODPECKER_SERVER" in mcp.call(tool, **arguments).text
    assert "needs WOODPECKER_TOKEN" in with_woodpecker(woodpecker_token="").get_ci_status(pull_number=1)


def test_a_restart_is_read_back_and_shows_a_flaky_test(project, pipelines, with_woodpecker, steady):
    commands = ["test $CI_PIPELINE_NUMBER = 2 && exit", "printf 'FAIL%s t.py::test_clock - late' ED; echo", "exit 1"]
    sha = start(project, pipelines, {CI: pipeline_file(*commands)})
    assert "only read" in with_woodpecker("reader").fails("run_workflow", rerun=1)
    assert "GITEA_READONLY" in with_woodpecker(readonly=True).fails("run_workflow", rerun=1)
    session = with_woodpecker()
    hint = session.get_ci_status().rpartition("run_workflow ")[2]
    assert plain(session.run_workflow(**json.loads(hint)), steady) == snapshot(
        "Rerunning all of pipeline 1 of acme/app as pipeline 2 (push, main at sha) HOST/woodpecker/PIPELINE"
    )
    assert pipelines.ended(sha, count=2)["parent"] == 1
    assert "has not failed" in session.fails("run_workflow", rerun=2)
    assert plain(session.list_runs(), steady) == snapshot("""\
Runs of acme/app: 2, with pipelines such as HOST/woodpecker/PIPELINE
ci: 1 passed, 1 failed; flaky: it did both on sha; the flaky failure: "t.py::test_clock"
success pipeline 2 (push, main at sha) DATE: ci success
failure pipeline 1 (push, main at sha) DATE: ci failure\
""")
    pipelines.api("POST", "/pipelines/2")
    pipelines.ended(sha, count=3)
    assert 'flaky, as this commit has passed it: "t.py::test_clock"' in session.get_ci_status()


@pytest.mark.parametrize("cause", ["yaml", "secret"])
def test_a_broken_configuration_stops_the_merge(project, pipelines, with_woodpecker, mcp, later, cause):
    start(project, pipelines, {CI: pipeline_file("true", when="[{event: pull_request}, {event: push, branch: main}]")})
    with_secret = PASSES.replace('"image"', '"environment": {"KEY": {"from_secret": "absent"}}, "image"')
    pull = open_pull(project, {CI: "steps: [\n" if cause == "yaml" else with_secret})
    pipelines.ended(pull.sha, "pull_request")
    later()
    assert {"yaml": "did not find expected", "secret": 'secret "absent" not found'}[cause] in merge(
        with_woodpecker(), pull
    )
    assert {"yaml": "ci.yml: Line 2", "secret": "WOODPECKER_SERVER"}[cause] in merge(mcp, pull)
    assert not pull.get()["merged"]


def test_a_declined_pipeline_does_not_pass(project, pipelines, with_woodpecker, mcp):
    start(project, pipelines, {CI: pipeline_file("true", when="[{event: pull_request}, {event: push, branch: main}]")})
    pipelines.api("PATCH", "", {"require_approval": "pull_requests"})
    pull = open_pull(project, {})
    number = pipelines.ended(pull.sha, "pull_request")["number"]
    eventually(lambda: project.get(f"/commits/{pull.sha}/statuses"))
    assert "may need a maintainer's approval" in mcp.get_ci_status(pull_number=1)
    pipelines.api("POST", f"/pipelines/{number}/decline")
    eventually(lambda: "warning" in {status["status"] for status in project.get(f"/commits/{pull.sha}/statuses")})
    for session in (mcp, with_woodpecker()):
        text = session.get_ci_status(pull_number=1)
        assert "not passing (1 cancelled)" in text and "Pipeline was rejected" in text
        assert merge(session, pull).startswith("CONFLICT")
    assert "was declined" in session.fails("run_workflow", rerun=number)
    assert len(pipelines.listed()) == 2


def test_the_pull_requests_own_pipeline_is_awaited(project, pipelines, with_woodpecker, mcp, later):
    files = {CI: pipeline_file("true", when="{event: push}"), ".woodpecker/e2e.yml": failing("e2e", when=ON_PULLS)}
    start(project, pipelines, files)
    sha = put(project, {"a.txt": "a\n"}, new_branch="change")
    pipelines.ended(sha)
    hook = project.get("/hooks")[0]
    project.api("PATCH", f"/hooks/{hook['id']}", {"active": False})  # so that the moment before the pipeline lasts
    project.pull("change")
    eventually(lambda: project.get("/pulls/1")["mergeable"])
    for session in (mcp, with_woodpecker()):
        assert "pending (1 passed; not reported yet: Woodpecker (pull_request))" in session.get_ci_status(pull_number=1)
    later()
    assert "Check the repository's webhook" in session.fails("merge_pull_request", number=1, head_sha=sha)


def test_a_filter_or_a_marker_ends_the_wait(project, pipelines, with_woodpecker, mcp, later):
    start(
        project,
        pipelines,
        {CI: pipeline_file("true", when="{event: [push, pull_request], path: 'src/**'}"), "src/a": "1"},
    )
    docs, skipped = open_pull(project, {}), Pull(project, "Later [CI SKIP]", files={"src/a": "2"})
    pipelines.ended(skipped.sha)
    later()
    assert "passing (1 passed)" in mcp.get_ci_status(pull_number=skipped.number, wait_seconds=20)
    assert "WOODPECKER_SERVER" in merge(mcp, docs)
    assert "No run will come: Woodpecker's filters leave this change out." in merge(with_woodpecker(), docs)
    assert docs.get()["merged"]


def test_a_pipeline_that_was_cancelled_in_its_queue_is_not_awaited(project, pipelines, with_woodpecker, mcp):
    sha = project.push({CI: pipeline_file("true", more="labels: {agent: none}\n")})
    eventually(lambda: project.get(f"/commits/{sha}/statuses"))
    session = with_woodpecker()
    assert "pending (1 pending)" in session.get_ci_status()
    pipelines.api("POST", "/pipelines/1/cancel")
    pipelines.ended(sha)
    assert "not passing (1 cancelled)" in session.get_ci_status(wait_seconds=20)
    assert "WOODPECKER_SERVER" in mcp.get_ci_status()


def test_a_private_log_of_a_public_repository_stays_private(project, pipelines, with_woodpecker):
    passage = "error: the ledger of the northern warehouse lists seventeen crates that nobody has ever signed for"
    project.api("PATCH", "", {"private": False})
    start(project, pipelines, {CI: pipeline_file(f"echo {b64(passage)} | base64 -d", "exit 1")})
    number, session = project.issue(), with_woodpecker()
    assert passage in session.get_ci_status()
    assert "the pipelines of" in session.fails("add_comment", number=number, body=passage)


def only_for(variable, value, **options):
    return pipeline_file(f'test "${variable}" != {value}', **options)


def test_a_pass_for_another_pull_request_does_not_hide_a_failure(project, pipelines, with_woodpecker):
    project.push({CI: only_for("CI_COMMIT_TARGET_BRANCH", "main", when=ON_PULLS)})
    project.push({"dev": "1"}, branch="dev")
    pull = open_pull(project, {})
    pipelines.ended(pull.sha, "pull_request")
    project.pull(pull.branch, base="dev")
    pipelines.ended(pull.sha, "pull_request", 2)
    session = with_woodpecker()
    text = session.get_ci_status(pull_number=1)
    assert "failing" in text.split("\n")[0] and "flaky" not in text
    assert merge(session, pull).startswith("CONFLICT") and not pull.get()["merged"]


def test_a_broken_configuration_stands_when_no_pipeline_follows(project, pipelines, with_woodpecker, later):
    project.push({"a": "1"})
    pull = open_pull(project, {CI: "steps: [\n"})
    pipelines.ended(pull.sha, "pull_request")
    later()
    session = with_woodpecker()
    pull.api("PATCH", "", {"title": "A change [skip ci]"})
    assert "failing" in session.get_ci_status(pull_number=1).split("\n")[0]
    pull.sha = put(project, {"b": "1"}, pull.branch, message="More [skip ci]")
    eventually(lambda: project.get("/git/refs/pull/1/head")[0]["object"]["sha"] == pull.sha)
    assert "failing" in session.get_ci_status(pull_number=1).split("\n")[0]
    assert merge(session, pull).startswith("CONFLICT") and not pull.get()["merged"]


def test_a_workflow_for_the_new_base_is_required(project, pipelines, with_woodpecker):
    for_main = pipeline_file("exit 1", when="{event: pull_request, branch: main}")
    project.push({CI: pipeline_file("echo fine", when=ON_PULLS), ".woodpecker/e2e.yml": for_main})
    project.push({"dev": "1"}, branch="dev")
    pull = Pull(project, base="dev")
    pipelines.ended(pull.sha, "pull_request")
    pull.api("PATCH", "", {"base": "main"})
    eventually(lambda: pull.get()["mergeable"])
    assert "e2e (it runs for main, and has not" in merge(with_woodpecker(), pull) and not pull.get()["merged"]
