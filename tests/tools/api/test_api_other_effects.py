"""The result of api_write names all that a request has changed, and keeps what it quotes private."""

import pytest

SECRET = "the acquisition of Northwind closes on the ninth of March for forty million euros in cash"


@pytest.fixture
def write(connect, project):
    mcp = connect(project, "owner", allow_dangerous="true")
    return lambda method, path, body=None: mcp.call(
        "api_write", method=method, path=f"/repos/{project.name}{path}", body=body
    )


def test_a_field_that_gitea_rejects_after_it_has_saved_another_is_not_called_stored(write, project):
    result = write("PATCH", "", {"description": "New", "external_wiki": {"external_wiki_url": "no address"}})
    assert result.text.startswith("PARTIAL") and "Not done: external_wiki" in result.text
    assert project.get()["description"] == "New" and "external_wiki" not in project.get()
    assert "Not done: mirror_interval" in write("PATCH", "", {"mirror_interval": "8h"}).text


def test_the_old_values_of_a_protection_are_named_whichever_way_they_went(write, project):
    rule = {"enable_push": True, "enable_push_whitelist": True, "push_whitelist_usernames": ["member"]}
    assert not write("POST", "/branch_protections", {"rule_name": "release/*", **rule}).failed
    path = "/branch_protections/release%2F*"
    emptied = write("PATCH", path, {"push_whitelist_usernames": ["reader"]}).text
    assert emptied.startswith("PARTIAL") and 'It replaced: {"push_whitelist_usernames":["member"]}' in emptied
    frozen = write("PATCH", path, {"enable_push": False}).text
    assert 'It replaced: {"enable_push":true,"enable_push_whitelist":true}' in frozen


def test_what_gitea_removes_beside_a_request_is_named(write, project):
    high, _ = project.label("priority/high", "priority/low")
    first, second = project.issue(assignees=["member", "owner"], labels=[high]), project.issue()
    assert (
        '"assignees":["' in write("PATCH", f"/issues/{first}", {"assignee": "owner"}).text.partition("It replaced")[2]
    )
    assert (
        "exclusive label priority/high" in write("POST", f"/issues/{first}/labels", {"labels": ["priority/low"]}).text
    )
    write("POST", f"/issues/{first}/stopwatch/start")
    assert f"#{first} was stopped" in write("POST", f"/issues/{second}/stopwatch/start").text
    write("DELETE", f"/issues/{second}/stopwatch/delete")
    assert project.gitea.api("GET", "/user/stopwatches") == []


def test_a_request_is_not_sent_to_a_thing_that_an_earlier_one_failed_to_create(connect, project):
    name = project.get()["name"]
    requests = [
        {"method": "POST", "path": "/orgs/acme/repos", "body": {"name": name}},
        {"method": "PATCH", "path": f"/repos/{project.name}", "body": {"description": "For the new one"}},
        {"method": "POST", "path": "/orgs/acme/repos", "body": {"name": f"{name}-2"}},
        {"method": "PATCH", "path": f"/repos/{project.name}-2", "body": {"description": "Second"}},
    ]
    assert connect(project, "owner").fails("api_write", requests=requests).startswith("PARTIAL: Done: 2 of 4")
    assert (project.get()["description"], project.get("-2")["description"]) == ("", "Second")


@pytest.mark.parametrize("shown_by", ["replaced variable", "edited draft", "deleted draft"])
def test_what_a_write_shows_of_a_restricted_part_stays_private(connect, new_project, shown_by):
    project = new_project(private=False, auto_init=True)
    project.api("POST", "/actions/variables/PLAN", {"value": SECRET})
    draft = project.api("POST", "/releases", {"tag_name": "v1", "draft": True, "body": SECRET})["id"]
    method, path, body = {
        "replaced variable": ("PUT", "/actions/variables/PLAN", {"value": "none"}),
        "edited draft": ("PATCH", f"/releases/{draft}", {"name": "One"}),
        "deleted draft": ("DELETE", f"/releases/{draft}", None),
    }[shown_by]
    mcp = connect(project, "owner")
    assert SECRET in mcp.api_write(method=method, path=f"/repos/{project.name}{path}", body=body)
    assert mcp.fails("add_comment", number=project.issue(), body=SECRET).startswith("BLOCKED")
