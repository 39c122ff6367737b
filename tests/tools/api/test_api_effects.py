"""A request that Gitea accepts but does not carry out in full is never shown as a plain success."""

import json

import pytest
from steps import create

from lab.project import eventually

pytestmark = pytest.mark.slow

HOOK = {"type": "gitea", "config": {"url": "http://127.0.0.1:9/", "content_type": "json"}}


@pytest.fixture
def owner(connect, project):
    return connect(project, "owner", allow_dangerous="true")


def write(mcp, method, path, body=None):
    return mcp.call("api_write", method=method, path=path, body=json.dumps(body) if body else "").text


def test_a_list_value_that_gitea_dropped_is_partial(owner, project):
    hook = HOOK | {"active": True, "events": ["push", "isues"]}
    assert (shown := write(owner, "POST", f"/repos/{project.name}/hooks", hook)).startswith(
        "PARTIAL"
    ) and "isues" in shown
    rule = {"rule_name": "main", "enable_push": True, "enable_push_whitelist": True}
    rule |= {"push_whitelist_usernames": ["member", "outsider"]}
    shown = write(owner, "POST", f"/repos/{project.name}/branch_protections", rule)
    assert shown.startswith("PARTIAL") and "outsider" in shown


def test_a_team_whose_right_is_stored_for_each_unit_is_no_partial(owner, project):
    team = {"name": f"of-{project.get()['name']}", "permission": "write", "units": ["repo.code", "repo.pulls"]}
    assert write(owner, "POST", "/orgs/acme/teams", team).startswith("POST /orgs/acme/teams: 201")


def test_a_setting_that_is_stored_but_off_says_so(owner, project):
    assert "The webhook is off" in write(owner, "POST", f"/repos/{project.name}/hooks", HOOK | {"events": ["push"]})
    rule = {"rule_name": "main", "status_check_contexts": ["ci"]}
    assert "enable_status_check is off" in write(owner, "POST", f"/repos/{project.name}/branch_protections", rule)


def test_the_first_commit_in_a_repository_from_a_template(owner, project):
    project.push({"a": "a\n"})
    project.api("PATCH", "", {"template": True})
    wanted = {"owner": "acme", "name": f"made-from-{project.get()['name']}", "git_content": True, "private": True}
    made = project.api("POST", "/generate", wanted)["full_name"]
    owner.commit_files(repo=made, branch="main", message="Add b", files=[create("b")])
    assert [entry["name"] for entry in project.gitea.api("GET", f"/repos/{made}/contents")] == ["a", "b"]


def test_a_mirror_sync_is_only_queued(owner, project):
    project.push({"a": "a\n"})
    assert "only queued" in write(owner, "POST", f"/repos/{project.name}/push_mirrors-sync")


def test_the_access_that_remains_is_named(owner, project, gitea):
    gitea.api("PUT", f"/repos/{project.name}/collaborators/outsider", {"permission": "write"})
    shown = write(owner, "DELETE", "/orgs/acme/members/outsider")
    assert "still a collaborator" in shown and project.name in shown
    assert "write access through the team" in owner.api_read(
        path=f"/repos/{project.name}/collaborators/member/permission"
    )


def test_spellings_that_people_use_work(owner, project):
    project.issue()
    write(owner, "PUT", f"/repos/{project.name}/collaborators/outsider", {"permission": "Write"})
    assert project.get("/collaborators/outsider/permission")["permission"] == "write"
    write(owner, "POST", f"/repos/{project.name}/issues/1/reactions", {"content": "👍"})
    assert [reaction["content"] for reaction in project.get("/issues/1/reactions")] == ["+1"]
    write(owner, "PATCH", f"/repos/{project.name}", {"default_merge_style": "squash"})
    assert project.get()["default_merge_style"] == "squash"


def test_an_error_gives_the_call_that_works(mcp, project):
    sha = project.push({"a": "a\n"})
    overwrite = {"action": "overwrite", "path": "new", "content": "x", "sha": sha}
    assert "use the action create" in mcp.fails("commit_files", message="Add", branch="main", files=[overwrite])
    assert "create_branch" in mcp.fails("commit_files", message="Add", branch=sha, new_branch="x", files=[create("b")])
    assert "must be pushed first" in mcp.fails("create_pull_request", head="unpushed", title="Add")


def test_a_fork_that_refuses_maintainer_edits_is_named(connect, new_project):
    project = new_project(private=False)
    owner = connect(project, "owner")
    project.push({"a": "a\n"})
    fork = project.api("POST", "/forks", {}, user="member")["full_name"]
    added = {"content": "YQo=", "new_branch": "work"}
    project.gitea.api("POST", f"/repos/{fork}/contents/b", added, user="member")
    number = project.pull("member:work", user="member")
    project.api("PATCH", f"/pulls/{number}", {"allow_maintainer_edit": False}, user="member")
    project.push({"c": "c\n"})
    eventually(lambda: project.get(f"/pulls/{number}")["mergeable"])
    assert "allow edits from maintainers" in owner.fails("update_pull_request", number=number, update_branch=True)


@pytest.mark.parametrize(
    ("query", "first_line"),
    [
        ("rebase", "update_pull_request"),
        ("add user to team", "PUT /teams/{id}/members/{username}"),
        ("move an issue", "cannot move an issue"),
        ("sub-issue", "cannot make sub-issues"),
    ],
)
def test_search_api_finds_the_operation_or_says_that_there_is_none(mcp, query, first_line):
    assert first_line in "\n".join(mcp.call("search_api", query=query).text.split("\n")[:2])
