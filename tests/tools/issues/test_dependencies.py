"""Dependencies, tracked time, and issues in several repositories."""

import pytest
from steps import Pull, unique

from lab.project import Project

pytestmark = pytest.mark.slow


def depend(project, number, other, other_number):
    owner, name = other.name.split("/")
    project.api("POST", f"/issues/{number}/dependencies", {"owner": owner, "repo": name, "index": other_number})


def test_a_dependency_that_cannot_be_seen_still_counts(project, new_project, connect):
    project.push({"a": "a\n"})
    secret, issue, pull = new_project(), project.issue(), Pull(project)
    for number in (issue, pull.number):
        depend(project, number, secret, secret.issue())
    project.api("PUT", "/collaborators/outsider", {"permission": "write"})
    mcp = connect(project, "outsider")
    assert mcp.rows("list_issues", ready=True) == [] and len(mcp.rows("list_issues", blocked=True)) == 1
    assert "#0" not in mcp.get_issue(number=issue) and "is ready" not in mcp.get_pull_request(number=pull.number)


def test_a_chain_is_closed_in_any_order_and_another_blocker_is_named(project, mcp):
    first, second, third, held, blocker = (project.issue() for _ in range(5))
    for number, other in ((first, second), (second, third), (held, blocker)):
        depend(project, number, project, other)
    text = mcp.fails("update_issues", numbers=[first, second, third, held], state="closed", comment="Shipped.")
    assert "Updated 3 of 4" in text and f"depends on the open #{blocker}" in text
    stored = {issue["number"]: issue["comments"] for issue in project.get("/issues?state=closed")}
    assert stored == {first: 1, second: 1, third: 1} and not project.get(f"/issues/{held}")["comments"]


def test_an_entry_of_each_is_for_the_issue_that_was_named(project, new_project, mcp):
    other = new_project()
    for place in (project, other):
        place.issue(), place.issue()
    each = [{"number": 1, "title": "Here"}, {"number": 2, "title": "There"}]
    mcp.update_issues(repo=project.name, issues=[f"{project.name}#1", f"{other.get()['name']}#2"], each=each)
    titles = [[place.get(f"/issues/{number}")["title"] for number in (1, 2)] for place in (project, other)]
    assert titles == [["Here", "An issue"], ["An issue", "There"]]
    assert "several" in mcp.fails("update_issues", issues=[f"{project.name}#1", f"{other.name}#1"], each=each[:1])


def test_an_issue_counts_as_created_although_its_dependency_failed(project, mcp):
    project.api("PATCH", "", {"has_issues": True, "internal_tracker": {"enable_issue_dependencies": False}})
    text = mcp.fails("create_issues", issues=[{"title": "p"}, {"title": "q", "blocked_by": ["p"]}])
    assert text.startswith("PARTIAL: Created 2 of 2") and "Not done: the dependency" in text


def test_a_name_that_exists_but_is_unused_finds_nothing_across_repositories(gitea, connect):
    name = gitea.api("POST", "/orgs", {"username": unique("company")})["username"]
    api, web, app = (Project(gitea, one, name) for one in ("api", "web", "app"))
    web.label("risk")
    for place in (api, web, app):
        place.issue(labels=place.label("bug"))
    mcp = connect(api, "owner")
    assert mcp.rows("list_issues", repo=f"{name}/*", labels=["risk"]) == []
    assert mcp.fails("list_issues", repo=f"{name}/*", labels=["rsk"]).startswith("NOT_FOUND")
    assert len(mcp.rows("list_issues", repo=f"{api.name}, {web.name.upper()}")) == 2
    mcp.api_write(method="POST", path=f"/repos/{name}/*/milestones", body='{"title": "Next"}')
    assert [len(place.get("/milestones")) for place in (api, web, app)] == [1, 1, 1]
    mcp.api_write(method="POST", path=f"{gitea.host}/api/v1/repos/{name}/*/milestones", body='{"title": "Later"}')
    assert [len(place.get("/milestones")) for place in (api, web, app)] == [2, 2, 2]
    assert "needs the owner" in mcp.fails("api_write", method="POST", path="/repos/*/*/milestones", body="{}")
    assert "Name each" in mcp.fails("api_write", method="DELETE", path=f"/repos/{name}/*")


def test_a_new_issue_can_depend_on_one_in_another_repository(project, new_project, mcp):
    other = new_project()
    names = [f"{other.name}#{other.issue()}", f"{other.name}#{other.issue()}", f"{project.name}#{project.issue()}"]
    mcp.create_issues(
        issues=[{"title": "Log in", "blocked_by": [other.link("/issues/1#issuecomment-1"), *names[1:], "#1"]}]
    )
    stored = project.get("/issues/2/dependencies")
    assert {f"{one['repository']['full_name']}#{one['number']}" for one in stored} == set(names)


def test_a_dependency_outside_the_allowed_repositories_still_blocks(project, new_project, connect):
    other, number = new_project(), project.issue()
    owner, _, name = other.name.partition("/")
    project.api("POST", f"/issues/{number}/dependencies", {"owner": owner, "repo": name, "index": other.issue()})
    mcp = connect(project, allowed_repos=project.name)
    assert mcp.rows("list_issues", ready=True) == [] and len(mcp.rows("list_issues", blocked=True)) == 1
    text = mcp.get_issue(number=number)
    assert "may not see" in text and other.name not in text


def test_a_filter_takes_every_label_and_milestone_of_its_name(project, mcp):
    for label, state in zip(project.label("Bug", "bug"), ("closed", "open"), strict=True):
        milestone = project.api("POST", "/milestones", {"title": "Q1", "state": state})
        project.issue(labels=[label], milestone=milestone["id"])
    assert len(mcp.rows("list_issues", labels=["bug"])) == len(mcp.rows("list_issues", milestone="Q1")) == 2


def test_every_time_entry_is_added_up(project, mcp):
    number = project.issue()
    for _ in range(55):
        project.api("POST", f"/issues/{number}/times", {"time": 360})
    assert "Tracked time: 5 h 30 min" in mcp.get_issue(number=number)


def test_an_archived_repository_has_no_open_work(gitea, connect):
    name = gitea.api("POST", "/orgs", {"username": unique("company")})["username"]
    live, old = Project(gitea, "live", name), Project(gitea, "old", name)
    for place in (live, old):
        place.issue(due_date="2020-01-01T12:00:00Z")
    old.api("PATCH", "", {"archived": True})
    mcp = connect(live, "owner")
    shown = mcp.list_issues(repo=f"{name}/*", count_by="repo", due_until="7d")
    assert f"{name}/*: 1, by repo" in shown and f"left out: {old.name}" in shown
    assert len(mcp.rows("list_issues", repo=f"{name}/*", state="all")) == 2
