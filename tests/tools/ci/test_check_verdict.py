"""What the checks of a commit add up to, and whose they are."""

import re

import pytest
from samples import b64
from steps import Pull

from lab.project import eventually
from lab.runner import Runner, workflow

ON_PULLS = "[pull_request]"
TWO_FILES = {f".gitea/workflows/{name}.yml": workflow("test", on=ON_PULLS) for name in ("a", "b")}
TWO_JOBS = {
    ".gitea/workflows/ci.yml": workflow("unit", "system", on=ON_PULLS).replace(
        "    runs-on", "    name: test\n    runs-on"
    )
}


def pull_with_jobs(project, workflows, *results):
    project.push(workflows)
    pull, runner = Pull(project), Runner(project)
    jobs = [runner.take() for _ in results]
    for job, result in zip(jobs, results, strict=True):
        job.finish(result)
    return pull, runner


def heads(mcp):
    return [text.split("\n")[0] for text in (mcp.get_ci_status(pull_number=1), mcp.get_pull_request(number=1))]


@pytest.mark.parametrize("workflows", [TWO_FILES, TWO_JOBS], ids=["two files", "two jobs"])
def test_a_pass_does_not_hide_the_failure_of_a_job_of_the_same_name(project, connect, workflows):
    pull, _ = pull_with_jobs(project, workflows, "failure", "success")
    for mcp in (connect(project), connect(project, "owner")):
        assert all("failing" in head for head in heads(mcp))
        assert "failing (1 failed, 1 passed)" in mcp.get_ci_status(ref=pull.branch)
        assert "failing" in mcp.fails("merge_pull_request", number=1, head_sha=pull.sha)
    assert not pull.get()["merged"]


def test_a_pass_does_not_hide_a_running_job_of_the_same_name(project, mcp):
    pull, runner = pull_with_jobs(project, TWO_FILES)
    runner.take()
    runner.take().finish("success")
    assert all("pending" in head for head in heads(mcp))
    assert "pending" in mcp.fails("merge_pull_request", number=1, head_sha=pull.sha)
    assert not pull.get()["merged"]


def test_a_rerun_that_passes_replaces_its_own_failure(project, connect, mcp):
    pull, runner = pull_with_jobs(project, TWO_FILES, "failure", "success")
    [failed] = [task for task in project.get("/actions/tasks")["workflow_runs"] if task["status"] == "failure"]
    project.rerun(failed["url"].partition(project.name)[2])
    runner.take().finish("success")
    for session in (mcp, connect(project, "owner")):
        assert "passing" in session.get_ci_status(pull_number=1).split("\n")[0]
    mcp.merge_pull_request(number=1, head_sha=pull.sha)
    assert pull.get()["merged"]


def test_an_external_check_that_passes_replaces_its_failure(project, mcp):
    sha = project.push({"a": "1"})
    for build, state in enumerate(("failure", "success")):
        project.status(sha, "build", state, target_url=f"https://ci.example.com/{build}")
    assert "passing (1 passed)" in mcp.get_ci_status()


@pytest.fixture(scope="module")
def two_runs(new_project):
    """The job of a run on main, and that of a run on another branch."""
    project = new_project(private=False)
    runner = Runner(project)
    for branch, job in (("main", "compile"), ("fix/old", "package")):
        project.push({".gitea/workflows/ci.yml": workflow(job)}, branch=branch)
        runner.run(**{job: ("failure", ["error: no"])})
    project.ids = {name: (run.id, job["id"]) for run in project.runs() for name, job in project.jobs(run.id).items()}
    return project


@pytest.mark.parametrize(("name", "branch"), [("compile", "main"), ("package", "fix/old")])
@pytest.mark.parametrize("user", ["member", "owner"])
def test_a_log_and_a_run_say_whose_they_are(two_runs, connect, user, name, branch):
    mcp, (run_id, job_id) = connect(two_runs, user), two_runs.ids[name]
    for text in (
        mcp.get_job_log(job_id=job_id),
        mcp.get_job_log(job_id=job_id, pattern="error"),
        mcp.get_ci_status(run_id=run_id),
    ):
        assert name in text and branch in text and two_runs.head(branch)[:7] in text
        assert re.search(rf"run\w* {run_id}\b", text)


def test_only_a_forks_run_may_await_approval(new_project, connect):
    project = new_project(private=False)
    needs_build = workflow("build", "test", on=ON_PULLS) + "    needs: build\n"
    project.push({".gitea/workflows/ci.yml": needs_build})
    Pull(project)
    fork = project.api("POST", "/forks", {}, user="outsider")["full_name"]
    project.gitea.api("POST", f"/repos/{fork}/contents/b", {"content": b64("b"), "new_branch": "idea"}, user="outsider")
    project.pull("outsider:idea", user="outsider")
    shas = [pull["head"]["sha"] for pull in project.get("/pulls")]
    eventually(lambda: all(len(project.get(f"/commits/{sha}/statuses")) == 2 for sha in shas))
    for mcp in (connect(project), connect(project, "owner")):
        assert "approv" not in mcp.get_ci_status(pull_number=1)
        assert "approv" in mcp.get_ci_status(pull_number=2)
        assert "approv" in mcp.get_pull_request(number=2)
