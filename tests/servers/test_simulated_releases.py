"""SIMULATED: Gitea 28 and Forgejo 17 have not been run. A proxy plays each difference that their source shows.

Behind it is the nearest real server, Gitea 1.27 or Forgejo 16. These tests show only what we read there.
"""

import json
import re

import pytest
from steps import Pull

from lab.project import eventually
from lab.proxy import Answer
from lab.runner import Runner, workflow
from lab.simulated import simulating

CI = ".gitea/workflows/ci.yml"
ERROR = "main.c:6:6: error: no member named 'retries'"

as_gitea_28 = [pytest.mark.recorded("gitea-1.27"), pytest.mark.needs("keep attempts")]
as_forgejo_17 = [pytest.mark.recorded("forgejo-16"), pytest.mark.needs("use its own workflow parser")]


def marked(marks):
    def decorate(test):
        for mark in marks:
            test = mark(test)
        return test

    return decorate


@pytest.fixture
def newer(project):
    with simulating(project.gitea) as simulation:
        yield simulation


@pytest.fixture
def mcp(connect, project, newer):
    return connect(project, host=newer.url)


def open_pull(project, **fields):
    pull = Pull(project, **fields)
    eventually(lambda: pull.get()["mergeable"])
    return pull


@marked(as_forgejo_17)
def test_forgejo_17_blames_and_reruns_the_right_job(project, newer, mcp):
    project.api("PATCH", "", {"private": False})
    project.push({CI: workflow("test", "lint", "docs")})
    Runner(project).run(test=("failure", [ERROR]), lint=("success", ["fine"]), docs=("success", ["fine"]))
    run = project.runs()[0]
    jobs = sorted(project.jobs(run.id).values(), key=lambda job: job["id"])
    pages = {job["id"]: f"{run.path}/jobs/{position}" for position, job in enumerate(jobs)}

    @newer.edits(r"/actions/runs/\d+/jobs")
    def add_links(listed):
        return [job | {"html_url": project.link(f"{pages[job['id']]}/attempt/{job['attempt']}")} for job in listed]

    newer.offer("POST", "/repos/{owner}/{repo}/actions/runs/{run_id}/rerun")

    @newer.answers("POST", r"/actions/jobs/(\d+)/rerun")
    def rerun(_, job_id):
        project.rerun(pages[int(job_id)])
        return Answer(204)

    text = mcp.get_ci_status()
    assert "(1 failed, 2 passed)" in text and text.split("\n")[1].startswith("failure ci / test") and ERROR in text
    assert mcp.run_workflow(**json.loads(text.rpartition("run_workflow ")[2])).startswith("Rerunning test of")
    states = {name: job["status"] for name, job in project.jobs(run.id).items()}
    assert states == {"test": "waiting", "lint": "success", "docs": "success"}


@marked(as_gitea_28)
def test_gitea_28_names_the_line_of_an_invalid_workflow_and_forgets_it_once_repaired(project, newer, mcp):
    project.push({CI: workflow("test", on="pull_request")})
    pull = open_pull(project, files={CI: "on: [\n"})
    broken, page = pull.sha, f"/{project.name}/actions/runs/900"
    status = {"id": 900, "context": "ci.yml (push)", "status": "failure", "description": "Invalid workflow file"}
    status |= {"target_url": page, "created_at": pull.get()["created_at"]}
    run = {"id": 900, "status": "completed", "conclusion": "failure", "event": "push", "head_sha": broken}
    run |= {"html_url": newer.url + page, "path": f"ci.yml@refs/heads/{pull.branch}"}
    newer.answers("GET", f"/commits/{broken}/statuses")(lambda _: Answer.of([status]))
    newer.answers("GET", r"/actions/runs/900")(lambda _: Answer.of(run))
    newer.answers("GET", r"/actions/runs/900/(?:jobs|artifacts)")(lambda _: Answer.of({"jobs": [], "total_count": 0}))
    newer.answers("GET", r"/actions/runs")(
        lambda seen: Answer.of({"workflow_runs": [run]}) if broken in seen.path else None
    )

    for arguments in ({"pull_number": 1}, {"run_id": 900}):
        head, line = mcp.get_ci_status(**arguments).split("\n")
        assert head.endswith("failing (1 failed)") and line.endswith("Line 2: did not find expected node content")
    pull.push({CI: workflow("test", on="pull_request") + "# Repaired\n"})
    Runner(project).run(test=("success", []))
    mcp.merge_pull_request(number=1, head_sha=pull.sha)
    assert pull.get()["merged"]


@marked(as_gitea_28)
def test_an_answer_that_is_not_understood_is_never_green(project, newer, mcp):
    project.push({CI: workflow("test")})
    Runner(project).run(test=("success", []))
    assert "passing (1 passed)" in mcp.get_ci_status()
    for key, change, verdict in (
        ("jobs", {"status": "requested", "conclusion": ""}, "pending (1 pending)"),
        ("jobs", {"conclusion": "timed_out"}, 'not known, since they cannot be seen (one has the unknown state "timed'),
        ("workflow_runs", {"html_url": "https://example.com/builds/7"}, "not known"),
    ):
        path = r"/actions/runs/\d+/jobs" if key == "jobs" else "/actions/runs"
        newer.rules.clear()
        newer.edits(path)(lambda data, key=key, change=change: data | {key: [item | change for item in data[key]]})
        assert verdict in mcp.get_ci_status()


@marked(as_gitea_28)
def test_gitea_28_waits_for_code_owners_and_reads_the_default_template(project, newer, connect):
    owners = "# Who approves\nsrc/.* @acme/readers\ndocs/.* @member\n.*\\\\.txt @owner  # the author\n"
    project.push(
        {"CODEOWNERS": owners, ".gitea/default_merge_message/DEFAULT_TEMPLATE.md": "Title\n\nBy $HeadBranch\n"}
    )
    project.api("POST", "/branch_protections", {"rule_name": "main"})
    newer.edits("/branch_protections")(lambda rules: [rule | {"block_on_codeowner_reviews": True} for rule in rules])
    pull, mcp = open_pull(project, files={"src/a": "1"}), connect(project, "owner", host=newer.url)
    assert "is not ready: it needs the approval of code owners: @acme/readers." in mcp.get_pull_request(number=1)
    pull.api("POST", "/reviews", {"event": "APPROVED"}, user="reader")
    assert "is ready to merge" in mcp.get_pull_request(number=1)
    mcp.merge_pull_request(number=1)
    assert f"By {pull.branch}" in project.get("/git/commits/main")["commit"]["message"]


@marked(as_gitea_28)
def test_gitea_28_is_a_known_release_with_its_own_dates_and_tokens(project, newer, connect):
    project.push({"a": "1"})
    project.api("POST", "/releases", {"tag_name": "v1"})
    dates = {"created_at": "2020-01-01T00:00:00Z", "published_at": "2030-05-06T00:00:00Z"}
    newer.edits("/releases")(lambda releases: [release | dates for release in releases])
    mcp = connect(project, "owner", host=newer.url, allow_dangerous="access")
    assert "v1 (2030-05-06" in mcp.list_releases() and "no checks" in mcp.get_ci_status()
    assert not [seen.path for seen in newer.seen if re.search("swagger|forgejo", seen.path)]

    key = {"id": 7, "title": "deploy", "key_type": "token", "read_only": True}
    newer.offer("POST", "/repos/{owner}/{repo}/keys/tokens", "title", "read_only")
    newer.answers("POST", "/keys/tokens")(lambda _: Answer.of(key | {"token": "shown-only-once"}, 201))
    newer.answers("GET", "/keys/7")(lambda _: Answer.of(key))
    body = json.dumps({"title": "deploy", "read_only": True})
    assert "shown-only-once" in mcp.api_write(method="POST", path=f"/repos/{project.name}/keys/tokens", body=body)
    newer.answers("GET", "/projects/1/colums")(lambda _: Answer(404, b"404 page not found"))
    assert "Gitea 28.0.0 has no operation" in mcp.fails("api_read", path=f"/repos/{project.name}/projects/1/colums")
