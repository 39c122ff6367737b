"""What a maintainer and a lead see of repositories: the inbox, a colleague's work, and who can read."""

from steps import Pull, unique

from lab.project import Project
from lab.server import UNITS


def test_the_inbox_has_what_a_maintainer_must_look_at(project, mcp, connect):
    project.status(project.push({"a": "1"}), "ci", "failure")
    Pull(project, "Unseen")
    Pull(project, "WIP: A draft")
    Pull(project, "Reviewed").remark(1, "Fine.")
    project.issue("Mine", assignees=["member"])
    assert [row.removeprefix(project.name) for row in mcp.rows("get_inbox", repo=project.name)] == [
        " main is red: ci",
        "#1 pull request by @owner, no reviewer after 0 h: Unseen",
        "#4 for @member, issue by @owner, assigned to you: Mine",
    ]
    assert connect(project, "reader").rows("get_inbox", repo=project.name) == []
    project.api("PATCH", "", {"archived": True})
    assert mcp.rows("get_inbox", repo=project.name) == []


def test_a_colleagues_private_work_is_listed_once(project, mcp):
    gitea, titles = project.gitea, [unique("In the organisation"), unique("In her own")]
    project.issue(titles[0], user="reader")
    own = gitea.api("POST", "/user/repos", {"name": unique("notes"), "private": True}, user="reader")["full_name"]
    gitea.api("PUT", f"/repos/{own}/collaborators/member", {"permission": "read"}, user="reader")
    gitea.api("POST", f"/repos/{own}/issues", {"title": titles[1]}, user="reader")
    rows = mcp.rows("list_activity", user="reader", since="1h")
    assert [sum(row.endswith(title) for row in rows) for title in titles] == [1, 1]


def test_a_limited_organisation_is_not_called_public_and_a_hidden_team_is_no_error(gitea, connect):
    name = unique("limited")
    gitea.api("POST", "/orgs", {"username": name, "visibility": "limited"})
    project = Project(gitea, "app", name, private=False)
    team = {"name": "admins", "permission": "admin", "includes_all_repositories": True, "units": UNITS}
    gitea.api("PUT", f"/teams/{gitea.api('POST', f'/orgs/{name}/teams', team)['id']}/members/outsider")
    mcp = connect(project, "outsider")
    assert "(open to signed-in users)" in mcp.get_repo() and "open to signed-in" in mcp.search_repos(owner=name)
    assert "team admins; and it is open to signed-in users" in mcp.get_repo(access=True)
    gitea.api("PATCH", f"/orgs/{name}", {"visibility": "private"})
    assert "(private)" in mcp.get_repo()


def test_a_hint_does_not_replace_the_operations(mcp):
    assert "/branch_protections" in mcp.search_api(query="protect main: stop direct pushes and require CI")
