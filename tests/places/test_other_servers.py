"""Other versions of Gitea, and Forgejo, each played by a proxy."""

import json
import re

import pytest
from samples import add_lfs_file, numbered

from gitea_mcp_py.cli import main
from lab.profiles import FORGEJO_15, GITEA_1_21, GITEA_1_22, GITEA_1_27, Profile, identity
from lab.profiles.engine import adds
from lab.profiles.servers import FORGEJO_15_UNNAMED
from lab.project import eventually
from lab.proxy import Answer
from lab.runner import Runner, workflow

pytestmark = pytest.mark.slow

on_older_servers = pytest.mark.parametrize("server", [GITEA_1_22, FORGEJO_15], ids=["gitea-1.22", "forgejo-15"])
ERROR = "main.c:6:6: error: no member named 'retries'"


@pytest.fixture
def head(project):
    """The tip of the branch `change`, which replaces line 10 of 20."""
    project.commit({"a.txt": numbered(20)})
    return project.push({"a.txt": numbered(20).replace("line 10\n", "ten\n")}, branch="change")


def open_pull(project, branch="change", **fields):
    number = project.pull(branch, **fields)
    eventually(lambda: project.get(f"/pulls/{number}")["mergeable"])


def start_thread(project):
    """The ids of a review of #1, and of its comment on line 10."""
    comments = [{"path": "a.txt", "new_position": 10, "body": "A digit?"}]
    review = project.api("POST", "/pulls/1/reviews", {"event": "COMMENT", "comments": comments}, user="member")
    return review["id"], project.get(f"/pulls/1/reviews/{review['id']}/comments")[0]["id"]


def review_comments(project):
    reviews = project.get("/pulls/1/reviews")
    found = [comment for review in reviews for comment in project.get(f"/pulls/1/reviews/{review['id']}/comments")]
    return [(comment["position"], comment["body"]) for comment in found]


def fork(project):
    name = project.api("POST", "/forks", {}, user="member")["full_name"]
    eventually(lambda: project.gitea.request("GET", f"/repos/{name}/branches/main", user="member").is_success)
    return name


@pytest.mark.parametrize("tool", ["get_issue", "get_pull_request"])
def test_a_discussion_is_whole_where_the_timeline_is_always_paged(project, head, play, tool):
    number = project.issue() if tool == "get_issue" else project.pull("change")
    remarks = [f"remark-{index}" for index in range(55)]
    for remark in remarks:
        project.comment(number, remark)
    assert re.findall(r"remark-\d+", "\n".join(play(*GITEA_1_27).pages(tool, number=number))) == remarks


@on_older_servers
def test_a_narrow_token_does_what_its_scopes_allow(project, play, server):
    project.label("bug")
    mcp = play(*server, access_token=project.gitea.new_token("member", "write:repository", "write:issue"))
    assert "bug" in mcp.get_repo()
    assert "read:user" in mcp.get_me()
    mcp.create_issue(title="Crash", labels=["bug"])
    assert [label["name"] for label in project.get("/issues/1")["labels"]] == ["bug"]
    refusal = mcp.fails("list_notifications")
    assert refusal.startswith("SCOPE") and "read:notification" in refusal


@on_older_servers
def test_doctor_names_the_scopes_that_a_narrow_token_lacks(project, proxy, home, capsys, server):
    proxy.rule = Profile(proxy, project.gitea, *server)
    token = project.gitea.new_token("member", "write:repository", "write:issue")
    main(["doctor", "--host", proxy.url, "--token", token])
    report = capsys.readouterr().out
    assert "read:organization" in report and "read:notification" in report


def test_a_failed_check_is_not_hidden_by_its_namesake_in_another_workflow(project, play):
    project.push({"a": "1"})
    sha = project.push({f".gitea/workflows/{name}.yml": workflow("test") for name in ("one", "two")}, branch="change")
    open_pull(project)
    runner = Runner(project)
    runner.take().finish("failure", [ERROR])
    runner.take().finish("success")
    mcp = play(*GITEA_1_27)
    assert "1 failed, 1 passed" in mcp.get_ci_status(pull_number=1)
    assert "1 failed" in mcp.get_pull_request(number=1)
    assert mcp.fails("merge_pull_request", number=1, head_sha=sha).startswith("CONFLICT")
    assert not project.get("/pulls/1")["merged"]


def test_a_rerun_that_passes_replaces_its_own_failure(project, play):
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    runner = Runner(project)
    runner.take().finish("failure", [ERROR])
    mcp = play(*GITEA_1_27)
    offered = re.search(r"run_workflow with rerun (\d+)", mcp.get_ci_status())
    mcp.run_workflow(rerun=offered[1])
    runner.take().finish("success")
    assert "passing (1 passed)" in mcp.get_ci_status()


@on_older_servers
def test_files_are_renamed_without_a_rename_operation(project, play, server):
    files = {"old/a.txt": b"caf\xe9\r\n", "old/deep/b.bin": bytes(range(256))}
    project.push(files)
    rename = {"action": "rename", "path": "old", "new_path": "new"}
    play(*server).commit_files(message="Move", branch="main", files=[rename])
    assert {path: project.read(path.replace("old", "new")) for path in files} == files
    assert not project.has("/contents/old")


def test_a_merge_is_reported_though_forgejo_then_refuses_to_delete_the_branch(project, head, play):
    project.api("POST", "/branch_protections", {"rule_name": "change"})
    open_pull(project)
    text = play(*FORGEJO_15).call("merge_pull_request", number=1, head_sha=head, delete_branch=True).text
    stored = project.get("/pulls/1")
    assert stored["merged"] and project.head("change") == head
    assert not text.startswith("FORBIDDEN") and stored["merge_commit_sha"][:10] in text
    assert "was deleted" not in text


def test_a_comment_on_a_line_that_has_moved_is_a_success_on_forgejo(project, head, play):
    moved = "new 1\nnew 2\n" + numbered(20).replace("line 10\n", "ten\n")
    project.push({"a.txt": moved}, branch="change")
    open_pull(project)
    mcp = play(*FORGEJO_15)
    mcp.review_pull_request(number=1, event="comment", comments=[{"path": "a.txt", "line": 12, "body": "A digit?"}])
    [review] = project.get("/pulls/1/reviews")
    [first] = project.get(f"/pulls/1/reviews/{review['id']}/comments")
    mcp.add_comment(number=1, body="Yes.", reply_to=first["id"])
    assert review_comments(project) == [(12, "A digit?"), (12, "Yes.")]


def test_enterprises_number_is_not_taken_for_a_newer_gitea(project, head, play):
    open_pull(project)
    _, comment = start_thread(project)
    play(identity.enterprise).add_comment(number=1, body="Yes.", reply_to=comment)
    assert review_comments(project) == [(10, "A digit?"), (10, "Yes.")]


def test_forgejo_is_known_without_the_suffix_of_its_number(project, head, play):
    open_pull(project)
    _, comment = start_thread(project)
    mcp = play(identity.forgejo("15.0.4"), *FORGEJO_15_UNNAMED)
    assert "Forgejo 15.0.4" in mcp.get_me()
    mcp.add_comment(number=1, body="Yes.", reply_to=comment)
    assert review_comments(project) == [(10, "A digit?"), (10, "Yes.")]


@on_older_servers
def test_reviewers_are_requested_where_a_new_pull_request_ignores_them(project, head, play, server):
    play(*server).create_pull_request(head="change", title="Spell ten", reviewers=["owner"])
    assert [user["login"] for user in project.get("/pulls/1")["requested_reviewers"]] == ["owner"]


@on_older_servers
def test_an_lfs_file_is_edited_where_answers_have_no_lfs_size(project, play, server):
    add_lfs_file(project, "big.dat", "one two")
    edit = {"action": "edit", "path": "big.dat", "edits": [{"old_string": "two", "new_string": "three"}]}
    play(*server).commit_files(message="Count on", branch="main", files=[edit])
    assert (project.read("big.dat"), project.get("/contents/big.dat")["lfs_size"]) == (b"one three", 9)


@on_older_servers
def test_a_protection_that_would_override_another_is_guarded(project, play, server):
    project.push({"a": "1"})
    project.api("POST", "/branch_protections", {"rule_name": "ma*", "required_approvals": 2})
    project.api("PUT", "/collaborators/member", {"permission": "admin"})
    mcp, path = play(*server), f"/repos/{project.name}/branch_protections"

    def protect(name):
        return mcp.call(
            "api_write", method="POST", path=path, body=json.dumps({"rule_name": name, "enable_push": True})
        )

    result = protect("main")
    assert project.get("/branches/main")["required_approvals"] == 2
    assert result.text.startswith("BLOCKED")
    assert not protect("stable").failed
    assert {rule["rule_name"] for rule in project.get("/branch_protections")} == {"ma*", "stable"}


def test_forgejos_log_is_read_from_its_attempt(project, play):
    project.api("PATCH", "", {"private": False})  # web pages take no token
    project.push({".gitea/workflows/ci.yml": workflow("lint", "test")})
    Runner(project).run(lint=("success", ["fine"]), test=("failure", [ERROR]))
    assert ERROR in play(*FORGEJO_15).get_ci_status()


def test_a_draft_is_opened_where_pull_requests_have_no_draft_field(project, head, play):
    mcp = play(*GITEA_1_21)
    mcp.create_pull_request(head="change", title="Spell ten", draft=True)
    assert project.get("/pulls/1")["draft"]
    assert "draft" in mcp.get_pull_request(number=1).partition("\n")[0]


def test_files_are_not_counted_as_none_where_pull_requests_have_no_counts(project, head, play):
    open_pull(project)
    text = play(*GITEA_1_21).get_pull_request(number=1)
    assert "a.txt" in text and "0 files" not in text and "+0 -0" not in text


@on_older_servers
def test_a_pull_request_from_a_deleted_fork_is_read(project, head, play, server):
    name = fork(project)
    project.pull("member:change", "Spell ten", user="member")
    project.comment(1, "Any news?")
    project.gitea.api("DELETE", f"/repos/{name}", user="member")
    text = play(*server).get_pull_request(number=1)
    assert "Spell ten" in text and "Any news?" in text


def test_a_leading_minus_is_searched_for_as_typed_on_forgejo(project, play):
    project.issue("The flag -verbose is ignored")
    project.issue("Something else")
    eventually(lambda: project.get("/issues?q=verbose") and project.get("/issues?q=else"))
    text = play(*FORGEJO_15).list_issues(query="-verbose")
    assert "is ignored" in text and "Something else" not in text


@pytest.mark.parametrize("route", ["sync_fork", "sync_fork/main"])
def test_a_fork_may_be_synced_on_forgejo(project, play, route):
    project.push({"a": "1"})
    name = fork(project)
    sha = project.push({"a": "2"})
    eventually(lambda: project.get("/branches/main")["commit"]["id"] == sha)
    play(*FORGEJO_15).api_write(method="POST", path=f"/repos/{name}/{route}")
    assert project.gitea.api("GET", f"/repos/{name}/git/commits/main", user="member")["sha"] == sha


def test_a_review_comment_may_be_deleted_on_forgejo(project, head, play):
    open_pull(project)
    review, comment = start_thread(project)
    path = f"/repos/{project.name}/pulls/1/reviews/{review}/comments/{comment}"
    play(*FORGEJO_15).api_write(method="DELETE", path=path)
    assert review_comments(project) == []


@pytest.mark.parametrize("path", ["/orgs/acme/projects", "/user/projects"])
def test_an_owners_project_may_be_created_where_the_server_has_them(play, proxy, path):
    # No Gitea that can be run here has these routes, so the request itself is what can be checked.
    @adds({"POST /orgs/{org}/projects": "Create a project", "POST /user/projects": "Create a project"}, title="string")
    def owners_projects(request):
        return Answer.of({"id": 1, **request.data}, 201)

    play(owners_projects).api_write(method="POST", path=path, body='{"title": "Plan"}')
    assert [(write.path, json.loads(write.body)) for write in proxy.writes] == [(f"/api/v1{path}", {"title": "Plan"})]
