"""Who can really read a place, and the writes that publish something without containing it."""

import pytest
from mcp.types import ElicitResult
from steps import Pull, create, put, unique

from lab.project import eventually

pytestmark = pytest.mark.slow

SECRET = "Quarterly payroll exports are signed with the offline hardware module kept in Zurich"


@pytest.fixture(scope="module")
def public(new_project):
    project = new_project(private=False, auto_init=True)
    project.issue()
    return project


def organisation(gitea, visibility):
    name = unique(visibility)
    gitea.api("POST", "/orgs", {"username": name, "visibility": visibility}, user="member")
    return name


def commit(mcp, message="M", **where):
    return mcp.call("commit_files", message=message, files=[create(unique("file"))], **where)


def test_a_commit_message_that_names_a_public_issue_needs_permission(new_project, public, connect):
    private = new_project(auto_init=True)
    mcp = connect(private)
    for reference in (f"{public.name}#1", public.link("/issues/1")):
        refusal = commit(mcp, f"Work round ({reference}) for Globex", branch="main").text
        assert refusal.startswith("BLOCKED") and f'says "issue 1 of {public.name}"' in refusal
    assert not commit(mcp, f"Work round issue 1 of {public.name}, as in #1", branch="main").failed
    private.gitea.flush_queues()
    assert [event for event in public.get("/issues/1/timeline") or () if event["type"] == "commit_ref"] == []


def test_a_private_forks_commits_reach_upstream_with_one_permission(public, connect):
    gitea, questions = public.gitea, []
    owner = organisation(gitea, "private")
    fork = public.api("POST", "/forks", {"organization": owner}, user="member")["full_name"]
    mcp = connect(public)
    assert not commit(mcp, "Patch for Globex", repo=fork, new_branch="fix").failed

    refusal = mcp.fails("create_pull_request", head=f"{owner}:fix", title="A fix")
    assert refusal.startswith("BLOCKED") and "Patch for Globex" in refusal and "Initial" not in refusal

    async def accept(_context, params):
        questions.append(params.message)
        return ElicitResult(action="accept", content={"answer": "Allow once"})

    connect(public, client={"elicitation_callback": accept}).create_pull_request(head=f"{owner}:fix", title="A fix")
    assert len(questions) == 1 and public.get("/pulls")[0]["head"]["repo"]["full_name"] == fork
    assert "is the head of" in commit(mcp, repo=fork, branch="fix").text
    assert not commit(mcp, repo=fork, new_branch="other").failed


def test_a_limited_organisations_code_is_not_public(public, connect):
    gitea = public.gitea
    owner = organisation(gitea, "limited")
    limited = gitea.api("POST", f"/orgs/{owner}/repos", {"name": unique("sdk"), "auto_init": True}, user="member")
    gitea.api("POST", f"/repos/{limited['full_name']}/issues", {"title": "T", "body": SECRET}, user="member")
    mcp = connect(public)
    mcp.get_issue(repo=limited["full_name"], number=1)

    assert "every signed-in user can read" in mcp.fails("add_comment", number=1, body=SECRET)
    for method, path, body in (
        ("POST", f"/repos/{limited['full_name']}/forks", {}),
        ("PATCH", f"/orgs/{owner}", {"visibility": "public"}),
    ):
        assert mcp.fails("api_write", method=method, path=path, body=body).startswith("BLOCKED")
    mcp.api_write(method="PATCH", path=f"/orgs/{owner}", body={"visibility": "private"})


@pytest.mark.needs("open a unit of a private repository")
def test_the_open_issues_of_a_private_repository_are_public(new_project, connect):
    project = new_project(auto_init=True)
    put(project, {"notes.txt": SECRET})
    project.issue()
    mcp = connect(project)
    mcp.get_file_contents(path="notes.txt")
    with project.gitea.browser("owner") as web:
        web.post(f"/{project.name}/settings/public_access", data={"repo-unit-access-2": "anonymous-read"})

    assert f"issues of {project.name}, where anyone can read" in mcp.fails("add_comment", number=1, body=SECRET)
    assert mcp.call("add_comment", number=1, body="In other words.").is_stop


def test_on_a_site_that_requires_sign_in_nobody_is_an_outsider(odd_gitea, new_project, connect):
    shared, private = new_project(odd_gitea, private=False), new_project(odd_gitea)
    shared.issue(user="outsider")
    private.issue(body=SECRET)
    mcp = connect(shared)
    assert "(outsider)" not in mcp.get_issue(number=1)
    mcp.get_issue(repo=private.name, number=1)
    assert not mcp.insists("add_comment", number=1, body="A reply about something else.").failed
    assert "every signed-in user can read" in mcp.fails("add_comment", number=1, body=SECRET)


def test_a_new_repository_is_private_and_no_other_permission_makes_it_public(project, connect):
    mcp, name = connect(project, allow_dangerous=True), unique("new")
    mcp.api_write(method="POST", path="/user/repos", body={"name": name})
    refusal = mcp.fails("api_write", method="PATCH", path=f"/repos/member/{name}", body={"private": False})
    assert "public, so that anyone can read" in refusal
    assert project.gitea.api("GET", f"/repos/member/{name}", user="member")["private"]


def test_scheduling_the_merge_of_an_outsiders_branch_needs_permission(new_project, connect):
    project = new_project(private=False, auto_init=True)
    project.api(
        "POST",
        "/branch_protections",
        {"rule_name": "main", "enable_status_check": True, "status_check_contexts": ["ci"]},
    )
    fork = project.api("POST", "/forks", {}, user="outsider")["full_name"]
    wanted = {"content": "eA==", "new_branch": "fix"}
    sha = project.gitea.api("POST", f"/repos/{fork}/contents/x", wanted, user="outsider")["commit"]["sha"]
    number = project.pull("outsider:fix", user="outsider")
    project.status(sha, "ci", "pending")

    refusal = connect(project).fails("merge_pull_request", number=number, head_sha=sha, when_checks_pass=True)
    assert refusal.startswith("BLOCKED") and "the outsider @outsider" in refusal


@pytest.mark.parametrize("merger", ["hider", "siteadmin"])
def test_a_merge_message_has_only_official_approvals_and_no_hidden_address(new_project, connect, merger):
    project = new_project(auto_init=True)
    gitea, hider = project.gitea, unique("hider")
    account = {"username": hider, "email": f"{hider}@hidden.example", "password": gitea.password}
    gitea.api("POST", "/admin/users", account | {"must_change_password": False}, user="siteadmin")
    gitea.tokens[hider] = gitea.new_token(hider, "all")
    gitea.api("PATCH", "/user/settings", {"hide_email": True}, user=hider)
    project.api("PUT", f"/collaborators/{hider}", {"permission": "write"})
    pull = Pull(project)
    for user in (hider, "reader"):
        pull.api("POST", "/reviews", {"event": "APPROVED"}, user=user)

    connect(project, hider if merger == "hider" else merger).merge_pull_request(number=pull.number, head_sha=pull.sha)
    [trailer] = [
        line for line in project.get("/git/commits/main")["commit"]["message"].split("\n") if "Reviewed-by" in line
    ]
    assert trailer.startswith(f"Reviewed-by: {hider} <") and f"{hider}@noreply." in trailer


def test_a_diff_from_an_outsiders_fork_says_so(connect, new_project):
    project = new_project(private=False)
    project.push({"a": "a\n"})
    project.push({"a": "ours\n"}, branch="ours")
    fork = project.api("POST", "/forks", {}, user="outsider")["full_name"]
    eventually(lambda: project.gitea.request("GET", f"/repos/{fork}/branches/ours", user="outsider").is_success)
    project.pull("outsider:ours", user="outsider")
    assert "by @outsider (outsider)" in connect(project).get_pull_request_diff(number=1)


@pytest.mark.needs("open a unit of a private repository")
def test_the_end_of_public_access_is_asked_about_whatever_else_is_switched_off(project, connect):
    with project.gitea.browser("owner") as web:
        web.post(f"/{project.name}/settings/public_access", data={"repo-unit-access-2": "anonymous-read"})
    body = {"internal_tracker": {"enable_time_tracker": False}, "has_actions": False}
    refusal = connect(project, "owner").fails("api_write", method="PATCH", path=f"/repos/{project.name}", body=body)
    assert refusal.startswith("BLOCKED") and "Public Access to the issues" in refusal
    assert project.get()["has_actions"]
