"""What api_write cannot bring back is guarded. Otherwise its result gives what restores it."""

import pytest
from steps import is_write, unique

from lab.runner import Runner, workflow


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({".gitea/workflows/go.yml": workflow("go", on="[workflow_dispatch]")})
    return project


def delete(mcp, project, path):
    return mcp.call("api_write", method="DELETE", path=f"/repos/{project.name}{path}")


@pytest.mark.parametrize("path", ["/releases/{id}", "/releases/tags/{tag_name}", "/releases/{id}/assets/{asset}"])
def test_a_releases_assets_are_guarded(project, connect, mcp, path):
    release = project.api("POST", "/releases", {"tag_name": unique("v")})
    asset = project.api("POST", f"/releases/{release['id']}/assets", files={"attachment": ("app.zip", b"built")})
    path, stored = path.format(**release, asset=asset["id"]), f"/releases/{release['id']}/assets/{asset['id']}"
    refusal = delete(mcp, project, path).text
    assert refusal.startswith("BLOCKED") and " allow " in refusal
    assert project.has(stored)

    assert not delete(connect(project, allow_dangerous=True), project, path).failed
    assert not project.has(stored)


def test_the_notes_of_a_release_without_assets_are_not_lost(project, mcp):
    release = project.api("POST", "/releases", {"tag_name": unique("v"), "body": "Written with care."})
    path = f"/releases/{release['id']}"
    result = delete(mcp, project, path)
    assert project.has(path) == result.failed
    assert ("BLOCKED" if result.failed else "Written with care.") in result.text


@pytest.mark.needs("delete runs")
def test_a_run_is_guarded(project, connect):
    project.api("POST", "/actions/workflows/go.yml/dispatches", {"ref": "main"})
    Runner(project).run(go=("success", ["done"]))
    path = f"/actions/runs/{project.runs()[-1].id}"
    assert delete(connect(project, "owner"), project, path).text.startswith("BLOCKED")
    assert project.has(path)

    assert not delete(connect(project, "owner", allow_dangerous=True), project, path).failed
    assert not project.has(path)


@pytest.mark.parametrize("path", ["/projects/1", "/actions/artifacts/1"])
def test_no_deletion_of_a_project_or_an_artifact_is_sent(project, proxied, proxy, path):
    assert delete(proxied, project, path).failed
    assert not any(map(is_write, proxy.seen))


@pytest.mark.parametrize("name", ["spike", "fix/deep/spike"])
def test_a_deleted_branch_gives_its_sha(project, mcp, name):
    sha = project.api("POST", "/branches", {"new_branch_name": name})["commit"]["id"]
    result = delete(mcp, project, f"/branches/{name}")
    assert not result.failed and sha[:10] in result.text
    assert not project.has(f"/branches/{name}")


@pytest.mark.parametrize("message", ["", "An annotated tag"])
def test_a_deleted_tag_gives_its_commit(project, mcp, message):
    tag = unique("v")
    project.api("POST", "/tags", {"tag_name": tag, "target": "main", "message": message})
    result = delete(mcp, project, f"/tags/{tag}")
    assert project.has(f"/tags/{tag}") == result.failed
    assert (message and result.text.startswith("BLOCKED")) or project.head()[:10] in result.text


def test_taking_a_label_off_stays_open(project, mcp):
    [label] = project.label("bug")
    number = project.issue(labels=[label])
    assert not delete(mcp, project, f"/issues/{number}/labels/{label}").failed
    assert project.get(f"/issues/{number}/labels") == []
