import json

import pytest
from inline_snapshot import snapshot
from samples import PNG, numbered

from gitea_mcp_py.gitea.policy.operations import TOOLSETS, Risk, belongs_to_a_tool, risk_of, toolset_of
from gitea_mcp_py.gitea.swagger import read_operations
from lab.proxy import Answer
from lab.requests import missed_requests


@pytest.fixture(scope="module")
def operations(gitea):
    return list(read_operations(gitea.http.get(f"{gitea.url}/swagger.v1.json").json()))


def test_every_operation_has_a_scope_and_a_class(gitea, operations):
    risks = {f"{found.method} {found.path}": risk_of(found.method, found.route) for found in operations}
    redirected = {
        f"{found.method} {found.path}" for found in operations if belongs_to_a_tool(found.method, found.route)
    }
    assert [found.path for found in operations if toolset_of(found.route) not in TOOLSETS] == []
    if not gitea.is_forgejo:  # whose own extras, such as quotas and flags, need permission
        assert [name for name, risk in risks.items() if risk is Risk.UNKNOWN and "/activitypub/" not in name] == []
    deletions = {name for name, risk in risks.items() if not risk and name.startswith("DELETE")} - redirected
    assert deletions <= {
        "DELETE /orgs/{org}/actions/variables/{variablename}",
        "DELETE /orgs/{org}/avatar",
        "DELETE /orgs/{org}/public_members/{username}",
        "DELETE /repos/{owner}/{repo}/actions/variables/{variablename}",
        "DELETE /repos/{owner}/{repo}/avatar",
        "DELETE /repos/{owner}/{repo}/branches/{branch}",
        "DELETE /repos/{owner}/{repo}/issues/comments/{id}",
        "DELETE /repos/{owner}/{repo}/issues/comments/{id}/reactions",
        "DELETE /repos/{owner}/{repo}/issues/{index}/assignees",
        "DELETE /repos/{owner}/{repo}/issues/{index}/blocks",
        "DELETE /repos/{owner}/{repo}/issues/{index}/labels/{identifier}",
        "DELETE /repos/{owner}/{repo}/issues/{index}/comments/{id}",
        "DELETE /repos/{owner}/{repo}/issues/{index}/dependencies",
        "DELETE /repos/{owner}/{repo}/issues/{index}/labels",
        "DELETE /repos/{owner}/{repo}/issues/{index}/labels/{id}",
        "DELETE /repos/{owner}/{repo}/issues/{index}/lock",
        "DELETE /repos/{owner}/{repo}/issues/{index}/pin",
        "DELETE /repos/{owner}/{repo}/issues/{index}/reactions",
        "DELETE /repos/{owner}/{repo}/issues/{index}/stopwatch/delete",
        "DELETE /repos/{owner}/{repo}/issues/{index}/subscriptions/{user}",
        "DELETE /repos/{owner}/{repo}/issues/{index}/times",
        "DELETE /repos/{owner}/{repo}/issues/{index}/times/{id}",
        "DELETE /repos/{owner}/{repo}/labels/{id}",
        "DELETE /repos/{owner}/{repo}/milestones/{id}",
        "DELETE /repos/{owner}/{repo}/pulls/{index}/merge",
        "DELETE /repos/{owner}/{repo}/pulls/{index}/requested_reviewers",
        "DELETE /repos/{owner}/{repo}/pulls/{index}/reviews/{id}",
        "DELETE /repos/{owner}/{repo}/pulls/{index}/reviews/{id}/comments/{comment}",
        "DELETE /repos/{owner}/{repo}/releases/tags/{tag}",
        "DELETE /repos/{owner}/{repo}/releases/{id}",
        "DELETE /repos/{owner}/{repo}/subscription",
        "DELETE /repos/{owner}/{repo}/tags/{tag}",
        "DELETE /repos/{owner}/{repo}/topics/{topic}",
        "DELETE /repos/{owner}/{repo}/wiki/page/{pageName}",
        "DELETE /user/actions/variables/{variablename}",
        "DELETE /user/avatar",
        "DELETE /user/following/{username}",
        "DELETE /user/starred/{owner}/{repo}",
    }


def test_search_reaches_nine_in_ten_requests(mcp):
    missed, asked = missed_requests(mcp, "tuning")
    assert len(missed) <= asked // 10, missed


def test_one_search_gives_enough_to_make_the_call(project, proxied, proxy):
    project.issue()
    assert proxied.search_api(query="log hours").partition(" user_name ")[0].split("\n") == snapshot(
        [
            "The closest operations. * is required; a field without a type is text.",
            "POST /repos/{owner}/{repo}/issues/{index}/times: Add tracked time to a issue.",
            "  body: created:RFC3339, time*:int (time in seconds),",
        ]
    )
    proxied.api_write(method="post", path="/repos/{owner}/{repo}/issues/1/times", body={"time": 7200})
    assert project.get("/issues/1/times")[0]["time"] == 7200

    assert "Use the tool merge_pull_request." in proxied.search_api(query="merge a pull request")
    assert "Use the tool list_issues." in proxied.search_api(query="list issues")
    assert "asks for the user's permission" in proxied.search_api(query="delete repository").split("\n")[1]
    assert len(proxied.search_api(query="edit branch protection, repo settings and pull request").encode()) <= 3000
    assert proxied.fails("search_api", query="zzz").startswith("NOT_FOUND")
    assert sum("swagger" in seen.path for seen in proxy.seen) == 1


def test_the_description_is_read_again_for_another_version(proxied, proxy, monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.gitea.client.FACT_SECONDS", 0)
    proxied.search_api(query="star this")
    proxy.rule = lambda seen: Answer.of({"version": "28.0.0"}) if seen.path.endswith("/version") else None
    proxied.search_api(query="star this")
    assert sum("swagger" in seen.path for seen in proxy.seen) == 2


def test_answers_are_compact(project, mcp, steady):
    project.push({"a.txt": "héllo\n"})
    project.issue("T", labels=project.label("bug"), assignees=["member"])
    path = f"/repos/{project.name}"
    issue = json.loads(mcp.rows("api_read", path=f"{path}/issues/1")[0])
    assert (issue["user"], issue["assignees"], issue["repository"]) == ("owner", ["member"], project.name)
    assert not {"milestone", "body", "url"} & issue.keys()
    assert steady(
        mcp.api_read(
            path=f"{project.gitea.url}/api/v1{path}/issues?state=all", fields=["number", "labels.name", "user"]
        )
    ) == snapshot("""\
GET /repos/acme/app/issues: 1
{"number":1,"labels.name":["bug"],"user":"owner"}\
""")
    assert mcp.rows("api_read", path=f"{path}/contents/a.txt", fields=["size"]) == ['{"size":7}']
    assert '"content":"héllo\\n"' in mcp.api_read(path=f"{path}/contents/a.txt")
    assert "Nearest: title" in mcp.fails("api_read", path=f"{path}/issues", fields=["titel"])


def test_answers_that_are_text_empty_or_binary(project, mcp):
    project.push({"long.txt": numbered(9000), "logo.png": PNG})
    path = f"repos/{project.name}"
    assert mcp.rows("api_read", path=f"{path}/raw/long.txt") == [
        f"{number}\tline {number}" for number in range(1, 9001)
    ]
    assert mcp.call("api_read", path=f"{path}/raw/logo.png").raw.content[0].type == "image"
    assert ": binary" in mcp.api_read(path=f"{path}/archive/main.zip")
    assert mcp.api_read(path="/orgs/acme/members/member").endswith("yes, with no content")
    assert mcp.api_read(path=f"{path}/releases").endswith(": 0")
    assert mcp.api_write(method="PUT", path=f"/user/starred/{project.name}").endswith(": 204")
    assert "<strong>hi</strong>" in mcp.api_write(method="POST", path="/markdown/raw", body='"**hi**"')
    assert "no branch, tag or commit" in mcp.fails("api_read", path=f"{path}/raw/long.txt?ref=mian")


@pytest.mark.parametrize("server", ["gitea", "odd_gitea"])
def test_lists_come_whole_with_or_without_the_description(request, server, new_project, connect):
    project = new_project(request.getfixturevalue(server))
    for _ in range(60):
        project.issue()
    for _ in range(9):
        project.comment(1, "Hi")
    mcp, path = connect(project, max_output_bytes=4000), f"/repos/{project.name}/issues"
    assert [json.loads(row)["number"] for row in mcp.rows("api_read", path=path)] == list(range(60, 0, -1))
    assert mcp.api_read(path=f"{path}?limit=2&page=2", fields=["number"]).split("\n") == [
        f"GET {path}: 2 of 60",
        '{"number":58}',
        '{"number":57}',
    ]
    for unpaged in ("1/comments", "1/timeline"):
        assert len(mcp.rows("api_read", path=f"{path}/{unpaged}")) == 9
    assert len(mcp.rows("api_read", path=f"/repos/{project.name}/assignees")) == len(project.get("/assignees"))
    assert mcp.call("search_api", query="labels").failed == (server == "odd_gitea")


def test_unknown_and_missing_names_are_refused(project, proxied, proxy, steady):
    path = f"/repos/{project.name}/labels"
    bodies = ['{"name": "x", "colour": "#ffffff"}', '{"name": "x"}', "{name}", "[]"]
    errors = [proxied.fails("api_write", method="POST", path=path, body=body) for body in bodies]
    errors += [
        proxied.fails("api_read", path=wrong)
        for wrong in (f"{path}?stat=open", f"{path}/{{id}}", "https://example.com/api/v1/user", "/", "/no/such")
    ]
    not_a_number = proxied.fails("api_write", method="POST", path=path, body='{"name": NaN}')
    assert not_a_number.startswith("INVALID: body is not JSON (Out of range float values are not JSON compliant")
    assert proxy.writes == []
    assert steady("\n".join(errors)).replace("Choices: sort, ", "Choices: ") == snapshot("""\
INVALID: There is no body field "colour", so nothing was sent. Nearest: color. Choices: color, description, exclusive, is_archived, name.
INVALID: The body field color is required, so nothing was sent. Add it.
INVALID: body is not JSON (Expecting property name enclosed in double quotes: line 1 column 2 (char 1)), so nothing was sent.
INVALID: The body of POST /repos/acme/app/labels must be a JSON object.
INVALID: There is no query parameter "stat", so nothing was sent. Choices: page, limit.
INVALID: The path still contains {id}. Put its value there.
INVALID: Only the API of HOST can be called. Give a path such as /repos/owner/name.
INVALID: The path is empty. search_api finds one.
NOT_FOUND: SERVER has no operation GET /no/such. search_api finds the right one.\
""")


@pytest.mark.lacks("rerun jobs")
def test_a_route_of_a_newer_server_names_its_version(project, mcp):
    for_rerun = "Forgejo 17" if project.gitea.is_forgejo else "Gitea 1.26"
    for path, version in (("actions/runs/1/rerun", for_rerun), ("pulls/1/comments/1/replies", "Gitea 1.27")):
        text = mcp.fails("api_write", method="POST", path=f"/repos/{project.name}/{path}")
        assert text.startswith("UNSUPPORTED") and f"needs {version}" in text


def test_a_switch_that_gitea_ignores_is_an_error(project, connect):
    body = {"rule_name": "main", "enable_push_whitelist": True}
    text = connect(project, "owner").fails(
        "api_write", method="POST", path=f"/repos/{project.name}/branch_protections", body=body
    )
    assert text.startswith("PARTIAL") and text.endswith("Not done: enable_push_whitelist: asked for True, stored False")


def test_a_state_that_gitea_ignores_is_an_error(project, mcp):
    project.api("POST", "/milestones", {"title": "v1"})
    path = f"/repos/{project.name}/milestones/v1"
    assert mcp.fails("api_write", method="PATCH", path=path, body={"state": "close"}).endswith(
        "asked for close, stored open"
    )
    mcp.api_write(method="PATCH", path=path, body={"state": "closed"})
    assert "v1" not in mcp.get_repo()


def test_text_and_names_that_gitea_ignores_are_errors(project, connect):
    project.push({"a": "1"})
    project.issue()
    mcp, path = connect(project, "owner"), f"/repos/{project.name}"
    assert mcp.fails("api_write", method="PATCH", path=path, body={"default_branch": "typo"}).endswith(
        "asked for typo, stored main"
    )
    assert mcp.fails(
        "api_write", method="POST", path=f"{path}/issues/1/labels", body={"labels": ["security", "typo"]}
    ).endswith("stored [security]")
    assert "get_ci_status" in mcp.fails("api_read", path=f"{path}/commits/main/status")
    assert mcp.fails("api_write", method="POST", path="/markdown/raw", body='"\\ud83d"').startswith("INVALID")


def test_a_branch_with_an_open_pull_request_is_not_deleted(project, mcp):
    project.push({"a": "1"})
    project.push({"a": "2"}, branch="fix/a")
    project.pull("fix/a")
    path = f"/repos/{project.name}/branches/fix/a"
    assert "is used by the open #1" in mcp.fails("api_write", method="DELETE", path=path)
    mcp.update_pull_request(number=1, state="closed")
    assert "is not merged" in mcp.fails("api_write", method="DELETE", path=path)
    project.git("push", project.remote, "fix/a:main")
    mcp.api_write(method="DELETE", path=path)
    assert not project.has("/branches/fix/a")


def test_credentials_are_redacted(project, connect):
    config = {
        "url": "http://me:hunter2@127.0.0.1:9/services/hunter2?key=hunter2",
        "content_type": "json",
        "secret": "hunter2",
    }
    hook = project.api("POST", "/hooks", {"type": "gitea", "config": config, "authorization_header": "Bearer hunter2"})
    mcp, path = connect(project, "owner", allow_dangerous=True), f"/repos/{project.name}/hooks"
    answers = [
        mcp.api_read(path=path),
        mcp.api_read(path=path, fields=["config.url", "authorization_header"]),
        mcp.api_write(method="PATCH", path=f"{path}/{hook['id']}", body="{}"),
    ]
    assert all("hunter2" not in text and "127.0.0.1:9/[redacted]" in text for text in answers)
