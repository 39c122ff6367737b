"""An admin's writes: what is said to be done is done, and to the thing that the question names."""

import json

import pytest
from mcp.types import ElicitResult
from steps import new_branch, unique

from lab.project import Project
from lab.runner import workflow
from lab.server import SITE_ADMIN

pytestmark = pytest.mark.slow


@pytest.fixture
def owner(connect, project):
    return connect(project, "owner", allow_dangerous="true")


@pytest.fixture
def asked():
    return []


@pytest.fixture
def agreeing(connect, project, asked):
    async def reply(_context, params):
        asked.append(params.message)
        return ElicitResult(action="accept", content={"answer": "Allow once"})

    return connect(project, "owner", client={"elicitation_callback": reply})


def write(mcp, method, path, body=None):
    return mcp.call("api_write", method=method, path=path, body=json.dumps(body) if body else "")


def new_organisation(gitea):
    return gitea.api("POST", "/orgs", {"username": unique("company")})["username"]


def test_a_repository_is_not_renamed_onto_another(owner, project, new_project):
    other = new_project()
    rename = {"method": "PATCH", "path": f"/repos/{project.name}", "body": json.dumps({"name": other.get()["name"]})}
    archive = {"method": "PATCH", "path": f"/repos/{other.name}", "body": '{"archived": true}'}
    assert "Done: 0 of 2" in owner.fails("api_write", requests=[rename, archive]) and not other.get()["archived"]
    assert not write(owner, "PATCH", f"/repos/{project.name}", {"name": unique("renamed")}).failed


def test_a_branch_or_variable_is_not_renamed_onto_another(owner, project):
    project.push({"a": "a\n"})
    one, other = (project.api("POST", "/branches", {"new_branch_name": name})["name"] for name in ("x/a", "x/b"))
    assert write(owner, "PATCH", f"/repos/{project.name}/branches/{one}", {"name": other}).failed
    assert not write(owner, "PATCH", f"/repos/{project.name}/branches/{new_branch(project)}", {"name": "y/a"}).failed
    for name in "AB":
        project.api("POST", f"/actions/variables/{name}", {"value": "1"})
    variables = f"/repos/{project.name}/actions/variables"
    assert write(owner, "PUT", f"{variables}/A", {"name": "B", "value": "1"}).failed
    assert "POST creates it" in write(owner, "PUT", f"{variables}/C", {"value": "1"}).text


def test_a_webhook_with_many_events_needs_one_yes(agreeing, asked, project):
    config = {"url": "http://127.0.0.1:9/", "content_type": "json"}
    hook = project.api("POST", "/hooks", {"type": "gitea", "config": config, "events": ["push", "issues", "release"]})
    for change in ({"active": True}, {"events": ["release", "push", "fork", "create"]}):
        assert not write(agreeing, "PATCH", f"/repos/{project.name}/hooks/{hook['id']}", change).failed
    assert len(asked) == 2 and "events" not in asked[0]


def test_the_team_of_owners_stays(owner, gitea):
    [team] = gitea.api("GET", f"/orgs/{new_organisation(gitea)}/teams")
    for method, body in (("DELETE", None), ("PATCH", {"name": "Admins"})):
        assert "would have no owner" in write(owner, method, f"/teams/{team['id']}", body).text
    assert not write(owner, "PATCH", f"/teams/{team['id']}", {"description": "Ours"}).failed
    assert gitea.api("GET", f"/teams/{team['id']}")["name"] == "Owners"


def test_a_team_gets_the_usual_units_and_a_mistyped_one_is_named(owner, gitea):
    teams = f"/orgs/{new_organisation(gitea)}/teams"
    assert not write(owner, "POST", teams, {"name": "plain", "permission": "write"}).failed
    assert gitea.api("GET", teams)[1]["units_map"]["repo.pulls"] == "write"
    mistyped = {"name": "typo", "permission": "read", "units_map": {"repo.code": "read", "repo.pull": "read"}}
    assert write(owner, "POST", teams, mistyped).failed


def test_the_audit_has_rights_beside_the_code_and_deploy_keys(owner, project, gitea):
    rights = {"repo.issues": "write", "repo.releases": "write"}
    team = gitea.api("POST", "/orgs/acme/teams", {"name": unique("support"), "permission": "read", "units_map": rights})
    project.api("PUT", f"/teams/{team['name']}")
    key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
    project.api("POST", "/keys", {"title": "Deploy", "key": key, "read_only": False})
    shown = owner.get_repo(access=True)
    assert f"no code: team {team['name']} (write on issues releases)" in shown
    assert 'write: team members, deploy key "Deploy"' in shown


def test_a_private_fork_into_another_organisation_is_asked_about(agreeing, asked, project, gitea):
    project.push({"a": "a\n"})
    assert not write(agreeing, "POST", f"/repos/{project.name}/forks", {"organization": new_organisation(gitea)}).failed
    assert len(asked) == 1 and "copy the private repository" in asked[0]


def test_an_old_name_deletes_nothing_and_the_question_has_the_new_one(agreeing, asked, project):
    new = project.api("PATCH", "", {"name": unique("moved")})["full_name"]
    assert f"an old name of {new}" in write(agreeing, "DELETE", f"/repos/{project.name}").text
    write(agreeing, "PUT", f"/repos/{project.name}/collaborators/outsider", {"permission": "read"})
    assert f"access to {new}?" in asked[0] and project.gitea.api("GET", f"/repos/{new}")


def test_fields_that_gitea_only_wants_repeated_can_be_left_out(connect, project, gitea):
    account = {"username": unique("user"), "email": f"{unique('user')}@example.com", "password": gitea.password}
    path = f"/admin/users/{gitea.api('POST', '/admin/users', account, user=SITE_ADMIN)['login']}"
    admin = connect(project, SITE_ADMIN, allow_dangerous="true")
    assert not write(admin, "PATCH", path, {"prohibit_login": True}).failed
    assert gitea.api("GET", path.removeprefix("/admin"), user=SITE_ADMIN)["prohibit_login"]
    assert "POST /admin/users:" in admin.search_api(query="create a user account")
    assert not write(admin, "POST", f"/repos/{project.name}/milestones", {"title": "M", "due_on": "2030-01-31"}).failed
    assert project.get("/milestones")[0]["due_on"].startswith("2030-01-31")


def test_a_protection_is_neither_opened_nor_shadowed_unnoticed(owner, project):
    rules = f"/repos/{project.name}/branch_protections"
    project.push({"a": "a\n"})
    only_owner = {"enable_push": True, "enable_push_whitelist": True, "push_whitelist_usernames": ["owner"]}
    project.api("POST", "/branch_protections", {"rule_name": "main"} | only_owner)
    assert not write(owner, "PATCH", f"{rules}/main", {"enable_push": False}).failed
    assert "every writer" in write(owner, "PATCH", f"{rules}/main", {"enable_push": True}).text

    project.api("POST", "/branches", {"new_branch_name": "stable"})
    project.api("POST", "/branch_protections", {"rule_name": "s*"})
    result = write(owner, "POST", rules, {"rule_name": "stable", "required_approvals": 3})
    assert result.failed != (project.get("/branches/stable")["required_approvals"] == 3)


def test_the_marker_for_a_hidden_value_is_never_stored(owner, project):
    config = {"url": "http://127.0.0.1:9/secret", "content_type": "json"}
    hook = project.api("POST", "/hooks", {"type": "gitea", "config": config})["id"]
    as_shown = {"config": {"url": "http://127.0.0.1:9/[redacted]", "content_type": "form"}}
    assert write(owner, "PATCH", f"/repos/{project.name}/hooks/{hook}", as_shown).failed
    assert project.get(f"/hooks/{hook}")["config"] == config


def test_stars_are_not_erased_unasked(new_project, connect):
    project = new_project(private=False)
    project.gitea.api("PUT", f"/user/starred/{project.name}", user="member")
    refused = write(connect(project, "owner"), "PATCH", f"/repos/{project.name}", {"private": True})
    assert refused.text.startswith("BLOCKED") and "1 star" in refused.text and project.get()["stars_count"] == 1


@pytest.mark.needs("disable workflows")
def test_each_loss_of_one_request_is_named(new_project, connect):
    project = new_project(private=False)
    project.push({".gitea/workflows/nightly.yml": workflow("build")})
    project.api("PUT", "/actions/workflows/nightly.yml/disable")
    project.gitea.api("PUT", f"/user/starred/{project.name}", user="member")
    owner = connect(project, "owner", allow_dangerous="true")
    text = write(owner, "PATCH", f"/repos/{project.name}", {"private": True, "has_actions": False}).text
    assert "erases its 1 star" in text and "disable nightly.yml again" in text


@pytest.mark.needs("move branches")
def test_a_moved_branch_is_read_back_and_its_old_head_named(owner, project):
    project.push({"a": "1\n"})
    first, second = (project.push({"a": f"{number}\n"}, branch="topic") for number in (2, 3))
    moved = write(owner, "PUT", f"/repos/{project.name}/branches/topic", {"new_commit_id": "topic~1", "force": True})
    assert not moved.failed and moved.text.endswith(f'It replaced: {{"new_commit_id":"{second}"}}')
    assert project.head("topic") == first


def test_a_change_of_visibility_names_the_forks_and_watchers_that_it_takes_along(new_project, connect):
    project = new_project(private=False, auto_init=True)
    project.api("POST", "/forks", {}, user="member")
    project.api("PUT", "/subscription", user="reader")
    owner, path = connect(project, "owner"), f"/repos/{project.name}"
    refusal = write(owner, "PATCH", path, {"private": True}).text
    assert refusal.startswith("BLOCKED") and "makes its 1 fork private" in refusal
    project.api("PATCH", "", {"private": True})
    assert ("watcher" in refusal) == (project.get("/subscribers") == [])
    assert "makes its 1 fork public" in write(owner, "PATCH", path, {"private": False}).text


def test_a_title_that_two_milestones_share_is_refused_in_a_path(owner, project):
    ids = [project.api("POST", "/milestones", {"title": "Q1", "state": state})["id"] for state in ("closed", "open")]
    for method, body in (("PATCH", {"state": "closed"}), ("DELETE", None)):
        text = write(owner, method, f"/repos/{project.name}/milestones/Q1", body).text
        assert text.startswith("INVALID") and f"{ids[1]} (open)" in text
    assert not write(owner, "DELETE", f"/repos/{project.name}/milestones/{ids[0]}", None).failed
    assert [one["id"] for one in project.get("/milestones?state=all")] == ids[1:]


ISSUE_EVENTS = ["issues", "issue_assign", "issue_label", "issue_milestone", "issue_comment"]


@pytest.mark.parametrize(
    ("before", "asked", "after"),
    [
        (["push"], ["issues"], ISSUE_EVENTS),
        (["issues"], ["issues", "push"], [*ISSUE_EVENTS, "push"]),
        (["issues"], ["issues_only"], ["issues"]),
        (["issues"], ISSUE_EVENTS[:-1], ISSUE_EVENTS[:-1]),
        (["pull_request_only"], ["pull_request", "push"], ["pull_request", "push"]),
    ],
)
def test_the_name_of_a_group_of_events_means_what_was_shown(owner, project, before, asked, after):
    config = {"url": "http://127.0.0.1:9/", "content_type": "json"}
    hook = project.api("POST", "/hooks", {"type": "gitea", "config": config, "events": before})["id"]
    for is_repeat in (False, True):
        result = write(owner, "PATCH", f"/repos/{project.name}/hooks/{hook}", {"events": asked})
        assert not result.failed and result.text.startswith("No change") == is_repeat, result.text
        assert set(project.get(f"/hooks/{hook}")["events"]) == set(after)


def test_the_values_of_a_unit_that_was_switched_off_restore_it(owner, project):
    styles = {"allow_merge_commits": False, "allow_rebase": False, "default_merge_style": "squash"}
    project.api("PATCH", "", {"has_pull_requests": True, **styles})
    text = write(owner, "PATCH", f"/repos/{project.name}", {"has_pull_requests": False}).text
    restored = write(
        owner, "PATCH", f"/repos/{project.name}", json.loads(text.partition("It replaced: ")[2].split("\n")[0])
    )
    assert not restored.failed and styles.items() <= project.get().items(), restored.text


def test_access_ends_in_an_archived_repository_too_and_follows_a_transfer(owner, gitea):
    project = Project(gitea, "old", name := new_organisation(gitea))
    project.api("PUT", "/collaborators/outsider", {"permission": "read"})
    project.api("PATCH", "", {"archived": True})
    assert not write(owner, "DELETE", f"/repos/{name}/*/collaborators/outsider").failed
    assert project.get("/collaborators") == []
    project.api("POST", "/transfer", {"new_owner": "owner"})
    assert "owner/old owner: @owner" in owner.get_repo(repo=project.name, access=True)


def test_a_refusal_is_not_blamed_on_the_archive_or_on_access(owner, project):
    protections = f"/repos/{project.name}/branch_protections"
    project.api("POST", "/branch_protections", {"rule_name": "main"})
    assert write(owner, "POST", protections, {"rule_name": "main"}).text.startswith("CONFLICT")
    project.api("PATCH", "", {"archived": True})
    refused = write(owner, "PUT", f"/repos/{project.name}/collaborators/nobody")
    assert refused.failed and "archived" not in refused.text
