"""The profiles themselves, by plain HTTP, for what no other test would miss if it stopped being played."""

import httpx
import pytest

from lab.profiles import FORGEJO_15, GITEA_1_22, GITEA_1_27, Profile
from lab.project import eventually
from lab.runner import Runner, workflow

pytestmark = pytest.mark.slow


@pytest.fixture
def rest(project, proxy):
    """`rest(profile)` is a member's client, based at the project."""
    headers = {"Authorization": f"token {project.gitea.tokens['member']}"}
    with httpx.Client(base_url=f"{proxy.url}/api/v1/repos/{project.name}", headers=headers, trust_env=False) as client:

        def playing(behaviours):
            proxy.rule = Profile(proxy, project.gitea, *behaviours)
            return client

        yield playing


def test_what_a_server_lacks_is_unknown_and_undescribed(project, proxy, rest):
    project.push({"a": "1"})
    client = rest(GITEA_1_22)
    assert client.get("/actions/runs").text == "404 page not found\n"
    assert client.patch("/branches/main", json={"name": "trunk"}).status_code == 405
    assert client.get(f"{proxy.url}/api/forgejo/v1/version").status_code == 404
    document = client.get(f"{proxy.url}/swagger.v1.json").json()
    assert "/repos/{owner}/{repo}/actions/runs" not in document["paths"]
    assert "rename" not in document["definitions"]["ChangeFileOperation"]["properties"]["operation"]["enum"]
    assert "priority" not in document["definitions"]["CreateBranchProtectionOption"]["properties"]


def test_a_stale_content_version_is_a_conflict(project, rest):
    project.issue(body="One")
    client = rest(GITEA_1_27)
    stale = client.get("/issues/1").json()["content_version"]
    project.api("PATCH", "/issues/1", {"body": "Two"})
    assert client.patch("/issues/1", json={"body": "Three", "content_version": stale}).status_code == 409
    assert project.get("/issues/1")["body"] == "Two"
    answer = client.patch("/issues/1", json={"body": "Three", "content_version": stale + 1})
    assert answer.json()["content_version"] == stale + 2


def test_the_smaller_additions_of_newer_gitea(project, proxy, rest):
    project.commit({"a": "1\n"})
    project.push({"a": "2\n"}, branch="change")
    project.pull("change")
    comments = [{"path": "a", "new_position": 1, "body": "Why?"}]
    review = project.api("POST", "/pulls/1/reviews", {"event": "COMMENT", "comments": comments})
    thread = f"/pulls/1/reviews/{review['id']}/comments"
    client = rest(GITEA_1_27)
    assert client.post(f"/pulls/comments/{project.get(thread)[0]['id']}/resolve").status_code == 204
    assert project.get(thread)[0]["resolver"]["login"] == "member"
    assert client.post("/issues/1/assignees", json={"assignees": ["owner", "member"]}).status_code == 201
    assert client.request("DELETE", "/issues/1/assignees", json={"assignees": ["owner"]}).status_code == 200
    assert [user["login"] for user in project.get("/issues/1")["assignees"]] == ["member"]
    assert client.get("/compare/main...change?output=diff").text.endswith("-1\n+2\n")
    assert client.get(f"{proxy.url}/api/v1/token").json()["scopes"] == ["all"]


def test_newer_gitea_links_jobs_by_id_and_keeps_namesakes_apart(project, proxy, rest):
    project.api("PATCH", "", {"private": False})
    project.push({f".gitea/workflows/{name}.yml": workflow("test") for name in ("one", "two")})
    runner = Runner(project)
    runner.take().finish("failure", ["It broke"])
    runner.take().finish("success")
    client = rest(GITEA_1_27)
    links = {
        job["conclusion"]: f"/{project.name}/actions/runs/{job['run_id']}/jobs/{job['id']}"
        for job in client.get("/actions/jobs").json()["jobs"]
    }
    statuses = client.get("/commits/main/status").json()["statuses"]
    assert {status["status"]: status["target_url"] for status in statuses} == links
    assert "It broke" in client.get(f"{proxy.url}{links['failure']}/logs").text
    assert client.get("/actions/workflows/one.yml/runs").json()["total_count"] == 1


def test_forgejo_has_its_own_runs_and_logs(project, proxy, rest):
    project.api("PATCH", "", {"private": False})
    sha = project.push({".gitea/workflows/ci.yml": workflow("test")})
    Runner(project).take().finish("failure", ["It broke"])
    client = rest(FORGEJO_15)
    assert client.get(f"{proxy.url}/api/forgejo/v1/version").json() == {"version": "15.0.4+gitea-1.22.0"}
    [run] = client.get("/actions/runs?ref=refs/heads/main").json()["workflow_runs"]
    assert (run["commit_sha"], run["status"], run["prettyref"]) == (sha, "failure", "main")
    page = f"{run['html_url']}/jobs/0"
    assert client.get(page).headers["location"] == f"{page}/attempt/1"
    assert "It broke" in client.get(f"{page}/attempt/1/logs").text
    assert [client.get(f"{page}/{tail}").status_code for tail in ("logs", "attempt/2/logs")] == [404, 500]


def test_forgejo_reads_a_minus_as_not_unless_it_is_escaped(project, rest):
    flag, other = project.issue("The flag -verbose"), project.issue("Something else")
    eventually(lambda: project.get("/issues?q=verbose"))
    client = rest(FORGEJO_15)
    for query, number in {"-verbose": other, "\\-verbose": flag, '"-verbose"': flag, "+-verbose": flag}.items():
        assert [issue["number"] for issue in client.get("/issues", params={"q": query}).json()] == [number]


def test_forgejo_syncs_a_fork(project, proxy, rest):
    project.push({"a": "1"})
    fork = project.api("POST", "/forks", {}, user="member")["full_name"]
    sha = project.push({"a": "2"})
    eventually(lambda: project.get("/branches/main")["commit"]["id"] == sha)
    assert rest(FORGEJO_15).post(f"{proxy.url}/api/v1/repos/{fork}/sync_fork").status_code == 204
    assert project.gitea.api("GET", f"/repos/{fork}/git/commits/main", user="member")["sha"] == sha


def test_forgejo_keeps_a_thread_by_its_blamed_line(project, rest):
    project.commit({"a": "1\n"})
    project.push({"a": "1\n2\n"}, branch="change")
    project.push({"a": "0\n1\n2\n"}, branch="change")
    project.pull("change")
    client = rest(FORGEJO_15)
    comments = [{"path": "a", "new_position": 3, "body": "Why?"}]
    review = client.post("/pulls/1/reviews", json={"event": "COMMENT", "comments": comments}).json()
    thread = f"/pulls/1/reviews/{review['id']}/comments"
    [first] = client.get(thread).json()
    reply = client.post(thread, json={"path": "a", "new_position": first["position"], "body": "So."}).json()
    assert (first["position"], reply["position"]) == (2, 2)
    assert project.get(f"/pulls/1/reviews/{reply['pull_request_review_id']}/comments")[0]["position"] == 3
    assert client.delete(f"{thread}/{first['id']}").status_code == 204
    assert project.get(thread) == []
