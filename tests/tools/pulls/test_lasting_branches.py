"""A branch's role comes from the repository's settings and history, and never from its name."""

import pytest
from histories import merge_pull
from steps import Pull, put

from lab.project import eventually

pytestmark = pytest.mark.exhaustive


@pytest.fixture
def project(new_project):
    project = new_project()
    project.push({"a": "1\n"})
    project.api("PATCH", "", {"has_pull_requests": True, "default_delete_branch_after_merge": True})
    return project


def merge(mcp, number, **arguments):
    mcp.get_pull_request(number=number)
    return mcp.call("merge_pull_request", number=number, **arguments).text


def was_a_base(project, branch):
    merge_pull(project, Pull(project, base=branch).number)


def went_on(project, branch):
    number = project.pull(branch)
    body = {"Do": "merge", "delete_branch_after_merge": False}
    eventually(lambda: project.gitea.request("POST", f"/repos/{project.name}/pulls/{number}/merge", body).is_success)
    put(project, {"more": "1\n"}, branch)


def has_a_tag(project, branch):
    project.api("POST", "/tags", {"tag_name": "v1.0.1", "target": branch, "message": "A fix"})


def is_protected(project, branch):
    project.api("POST", "/branch_protections", {"rule_name": branch, "enable_push": True})


@pytest.mark.parametrize("evidence", [was_a_base, went_on, has_a_tag, is_protected])
def test_a_lasting_branch_and_the_pull_requests_on_it_stay(project, mcp, evidence):
    put(project, {"b": "1\n"}, new_branch="qa")
    evidence(project, "qa")
    release, feature = project.pull("qa"), Pull(project, base="qa")
    assert "cannot be deleted" in merge(mcp, release, delete_branch=True)
    text = merge(mcp, release, repo=project.name.upper())
    assert "The branch qa is kept" in text and f"Left on the base qa: #{feature.number}" in text
    assert project.has("/branches/qa") and feature.get()["base"]["ref"] == "qa"

    assert "Say where it should go" in merge(mcp, feature.number)
    assert "into qa " in merge(mcp, feature.number, base="qa")


@pytest.mark.parametrize("name", ["develop", "release-notes"])
def test_a_name_makes_no_branch_lasting(project, mcp, name):
    put(project, {"b": "1\n"}, new_branch=name)
    lower, upper = project.pull(name), Pull(project, base=name, user="member")
    assert f"Moved #{upper.number} to the base main. The branch {name} was deleted." in merge(mcp, lower)
    assert "into main " in merge(mcp, upper.number)


def test_a_name_that_is_used_again_is_a_new_branch(project, mcp):
    for file in ("b", "c"):
        put(project, {file: "1\n"}, new_branch="fix")
        assert "The branch fix was deleted." in merge(mcp, project.pull("fix"))
        project.gitea.flush_queues()  # or the deletion would close the next one


def test_a_pattern_protects_a_branch_without_making_it_lasting(project, connect):
    lower = Pull(project)
    upper, mcp = Pull(project, base=lower.branch), connect(project, "owner")
    is_protected(project, "*")
    assert f"Moved #{upper.number} to the base main." in merge(mcp, lower.number)


def test_a_colleagues_pull_request_stays_on_a_branch_that_is_kept(project, mcp):
    lower = Pull(project)
    own, others = Pull(project, base=lower.branch), Pull(project, base=lower.branch, user="member")
    text = merge(mcp, lower.number, delete_branch=False)
    assert f"Moved #{own.number} to the base main. Left on the base {lower.branch}: #{others.number}." in text
    assert [pull.get()["base"]["ref"] for pull in (own, others)] == ["main", lower.branch]


def test_the_base_is_neither_advised_nor_merged_into_a_lasting_branch_unasked(project, connect):
    mcp, head = connect(project, "owner"), put(project, {"a": "fixed\n"}, new_branch="stable")
    has_a_tag(project, "stable")
    put(project, {"a": "newer\n"})
    number = project.pull("stable")
    shown = mcp.get_pull_request_diff(number=number, conflicts=True)
    for text in (shown, mcp.fails("update_pull_request", number=number, update_branch=True)):
        assert "Use create_branch with from_ref stable" in text and "update_branch" not in text
    resolved = mcp.fails("update_pull_request", number=number, resolutions=[{"path": "a", "take": "ours"}])
    assert "needs the user's permission" in resolved and "it holds the tag v1.0.1" in resolved
    assert project.head("stable") == head


def test_a_rebase_of_ones_own_pull_request_needs_permission_for_a_colleagues_commits(project, mcp):
    pull = Pull(project, user="member")
    put(project, {"b": "1\n"})
    assert "rewrites the commits of @owner" in mcp.fails("update_pull_request", number=pull.number, rebase=True)
    assert project.head(pull.branch) == pull.sha


@pytest.mark.needs("set a default target")
def test_a_pull_request_goes_into_the_default_target(project, mcp):
    put(project, {"b": "1\n"}, new_branch="next")
    with project.gitea.browser("owner") as web:
        form = {"action": "advanced", "enable_code": "on", "enable_pulls": "on", "pulls_allow_merge": "on"}
        form |= {"pulls_allow_merge_update": "on", "default_target_branch": "next"}
        assert web.post(f"/{project.name}/settings", data=form).status_code < 400
    put(project, {"c": "1\n"}, "next", "work")
    assert "Pull requests go into next." in mcp.get_repo()
    mcp.create_pull_request(title="Work", head="work")
    assert project.get("/pulls/1")["base"]["ref"] == "next"
