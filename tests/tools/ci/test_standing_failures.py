"""Only a pass clears a failure, and a run that should have come is awaited or missed."""

import re

import pytest
from steps import Pull, no_run_yet, put

from lab.project import eventually
from lab.runner import Runner, workflow

exhaustive = pytest.mark.exhaustive
TEST, LINT = ".gitea/workflows/test.yml", ".gitea/workflows/lint.yml"
ON_SOURCE = workflow("test", on="{push: {paths: ['src/**']}}")


def verdict(mcp):
    return re.search(r"#1 at \w+: (.*)", mcp.get_ci_status(pull_number=1))[1]


def push(pull, files, runner=None, **results):
    pull.push(files)
    eventually(lambda: pull.sha in str(pull.project.get("/issues/1/timeline")))
    if runner:
        runner.run(**{name: (result, []) for name, result in results.items()})


@pytest.fixture
def red(project):
    """A pull request whose tests have failed, and its runner."""
    project.push({TEST: ON_SOURCE, LINT: workflow("lint"), "src/a": "1\n"}, "Start [skip ci]")
    runner, pull = Runner(project), Pull(project, files={"src/a": "broken\n"})
    runner.run(test=("failure", ["a.c:1:1: error: boom"]), lint=("success", []))
    return pull, runner


def test_a_commit_that_the_filter_leaves_out_clears_nothing(red, mcp, connect):
    (pull, runner), failed_at = red, red[0].sha[:10]
    push(pull, {"docs": "1\n"}, runner, lint="success")
    assert verdict(mcp) == "failing (1 failed, 1 passed)"
    assert f"ci / test (push) at {failed_at}" in mcp.fails("merge_pull_request", number=1, head_sha=pull.sha)
    assert "failing" in mcp.get_ci_status(ref=pull.branch)
    assert "failing" in connect(pull.project, "owner").get_pull_request(number=1)

    push(pull, {"src/a": "fixed\n"}, runner, lint="success", test="success")
    push(pull, {"docs": "2\n"}, runner, lint="success")
    assert verdict(mcp) == "passing (1 passed)"


@exhaustive
def test_a_failure_stands_through_many_commits(red, mcp):
    pull, runner = red
    for number in range(8):
        push(pull, {"docs": f"{number}\n"}, runner, lint="success")
    assert verdict(mcp).startswith("failing")


@exhaustive
@pytest.mark.parametrize("change", ["job", "paths"])
def test_a_failure_goes_with_its_job_or_its_paths(red, mcp, change):
    pull, runner = red
    if change == "job":
        push(pull, {TEST: ON_SOURCE.replace("test:", "check:")}, runner, lint="success")
    else:  # the filter sees that push, but the job is skipped
        push(pull, {"src/a": "1\n"}, runner, lint="success", test="skipped")
    assert verdict(mcp).startswith("passing")


@exhaustive
def test_a_job_that_still_runs_on_an_earlier_commit_is_awaited(project, mcp):
    project.push({TEST: ON_SOURCE, LINT: workflow("lint", on="pull_request")}, "Start [skip ci]")
    runner, pull = Runner(project), Pull(project, files={"src/a": "new\n"})
    jobs = {job.name: job for job in (runner.take(), runner.take())}
    jobs["lint"].finish("success")
    push(pull, {"docs": "1\n"}, runner, lint="success")
    assert verdict(mcp).startswith("pending")
    jobs["test"].finish("success")
    assert verdict(mcp).startswith("passing")


@exhaustive
@pytest.mark.parametrize("results", [["failure"], ["failure", "success"], ["success"]], ids="_".join)
def test_a_skipped_job_leaves_the_last_result_standing(project, mcp, connect, results):
    project.push({TEST: workflow("test", on="{pull_request: {types: [opened, labeled]}}")}, "Start [skip ci]")
    runner, _ = Runner(project), Pull(project)
    for position, result in enumerate([*results, "skipped"]):
        if position:
            project.api("POST", "/issues/1/labels", {"labels": project.label(f"label {position}")})
        runner.take().finish(result)
        project.gitea.flush_queues()
    for session in (mcp, connect(project, "owner")):
        assert verdict(session).startswith("failing" if results[-1] == "failure" else "passing")


@exhaustive
@pytest.mark.needs("store a skipped status")
def test_the_same_holds_for_another_ci_system(project, mcp):
    project.push({"a": "1\n"})
    pull = Pull(project)
    for state in ("failure", "pending", "skipped"):
        project.status(pull.sha, "test", state)
    assert verdict(mcp).startswith("failing")
    push(pull, {"docs": "1\n"})
    project.status(pull.sha, "lint", "success")
    project.status(pull.sha, "test", "skipped")
    assert verdict(mcp).startswith("failing")
    project.status(pull.sha, "test", "success")
    assert verdict(mcp) == "passing (2 passed)"


@exhaustive
@pytest.mark.parametrize("ref", ["main", "work", "#1"])
def test_a_commit_with_an_old_date_is_awaited_from_its_push(project, proxied, proxy, ref):
    project.push({TEST: workflow("test", on="[push, pull_request]")}, "Start [skip ci]")
    branch = {"main": "main", "work": "main", "#1": Pull(project).branch}[ref]
    proxy.rule = no_run_yet
    long_ago = {"author": "2020-01-01T00:00:00Z", "committer": "2020-01-01T00:00:00Z"}
    put(project, {"a": "1\n"}, branch, "work" if ref == "work" else "", dates=long_ago)
    assert "pending (not reported yet: test.yml)" in proxied.get_ci_status(ref=ref)


@exhaustive
@pytest.mark.parametrize("option", ["when_checks_pass", "ignore_checks"])
def test_an_earlier_failure_is_found_while_another_check_runs(red, mcp, option):
    pull, runner = red
    rule = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["ci / lint (push)"]}
    pull.project.api("POST", "/branch_protections", rule)
    push(pull, {"docs": "1\n"})
    runner.take()
    assert "ci / test (push) at" in mcp.fails("merge_pull_request", number=1, head_sha=pull.sha, **{option: True})


@exhaustive
def test_a_failure_stands_through_an_amended_commit(red, mcp):
    pull, runner = red
    push(pull, {"docs": "1\n"}, runner, lint="success")
    project = pull.project
    project.git("fetch", "--quiet", project.remote, pull.branch)
    project.git("checkout", "--quiet", "FETCH_HEAD^")
    sha = project.commit({"docs": "2\n"})
    project.git("push", "--quiet", "--force", project.remote, f"HEAD:{pull.branch}")
    runner.run(lint=("success", []))
    eventually(lambda: sha in str(project.get("/issues/1/timeline")))
    assert verdict(mcp) == "failing (1 failed, 1 passed)"


@exhaustive
def test_a_failure_follows_its_job_when_the_workflow_is_renamed(red, mcp):
    pull, runner = red
    push(
        pull, {TEST: ON_SOURCE.replace("name: ci", "name: new"), "src/b": "1\n"}, runner, lint="success", test="skipped"
    )
    assert verdict(mcp).startswith("failing")
    push(pull, {"src/a": "fixed\n"}, runner, lint="success", test="success")
    push(pull, {"docs": "1\n"}, runner, lint="success")
    assert verdict(mcp).startswith("passing")
