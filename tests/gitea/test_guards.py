"""Read-only mode, scopes, allowed repositories and guarded operations hold under every tool and every spelling."""

from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import MCPError
from mcp.types import ResourceTemplateReference

from gitea_mcp_py.toolkit.tool import Effect
from gitea_mcp_py.tools import all_tools
from lab.project import eventually
from lab.proxy import Answer
from lab.runner import registration_token


def offered(mcp):
    return {tool.name for tool in mcp.ask("list_tools").tools}


def test_read_only_offers_and_sends_no_write(project, connect, proxy):
    mcp = connect(project, host=proxy.url, readonly=True, tools="api_write,api_read", allow_dangerous=True)
    assert offered(mcp) == {"api_read"}
    assert mcp.fails("api_write", method="POST", path="/markdown").startswith(
        "BLOCKED: api_write is switched off by GITEA_READONLY"
    )
    assert proxy.seen == []
    assert offered(connect(project, readonly=True)) == {
        tool.name for tool in all_tools() if tool.effect is Effect.READS
    }


def test_scopes_select_tools_resources_prompts_and_operations(project, connect):
    mcp = connect(project, scopes="Wiki, LABEL, pull-request", tools="get_me")
    assert {"get_me", "get_wiki_page", "merge_pull_request", "api_read"} <= offered(mcp) and "get_issue" not in offered(
        mcp
    )
    assert "GITEA_SCOPES" in mcp.fails("get_issue", number=1)
    assert {template.name for template in mcp.ask("list_resource_templates").resource_templates} == {
        "pull_request",
        "wiki_page",
    }
    assert [prompt.name for prompt in mcp.ask("list_prompts").prompts] == ["review_pull_request"]
    mcp.api_read(path=f"/repos/{project.name}/labels")
    assert "toolset issue, which GITEA_SCOPES omits" in mcp.fails("api_read", path=f"/repos/{project.name}/issues")
    assert "milestones" not in mcp.search_api(query="create milestone or label")


@st.composite
def spellings(draw, path, site):
    """The same path as Gitea, or a proxy before it, might read it."""
    parts = []
    for segment in path.strip("/").split("/"):
        letters = [draw(st.sampled_from([letter, letter, letter.upper(), f"%{ord(letter):02x}"])) for letter in segment]
        parts += [draw(st.sampled_from(["/", "/", "/", "//", "/./", "/x/../", "/%2e%2e/", "%2F"])), "".join(letters)]
    prefix = draw(st.sampled_from(["", "", "/api/v1", "api/v1", "/API/V1/", f"{site}/api/v1", " "]))
    return prefix + "".join(parts) + draw(st.sampled_from(["", "", "/", "//", "?", "?x=1", " "]))


GUARDED = [
    ("DELETE", "/repos/{repo}"),
    ("DELETE", "/repos/{repo}/issues/1"),
    ("DELETE", "/orgs/acme"),
    ("DELETE", "/teams/2"),
    ("PUT", "/repos/{repo}/collaborators/outsider"),
    ("PUT", "/repos/{repo}/issues/1/labels"),
    ("POST", "/repos/{repo}/pulls/1/merge"),
    ("POST", "/repos/{repo}/contents/a/b"),
    ("POST", "/repos/{repo}/something/new"),
    ("DELETE", "/repos/{repo}/branch_protections/main"),
    ("GET", "/repos/{repo}/actions/runners/registration-token"),
    ("GET", "/user/gpg_key_token"),
]


def through_the_api(mcp, method, path, body=None):
    return (
        mcp.fails("api_read", path=path)
        if method == "GET"
        else mcp.fails("api_write", method=method, path=path, body=body)
    )


def test_no_spelling_of_a_guarded_path_is_sent(project, connect, proxy):
    project.issue()
    mcp = connect(project, "owner", host=proxy.url)

    @settings(max_examples=400)
    @given(st.sampled_from(GUARDED), st.data())
    def check(guarded, data):
        method, path = guarded
        refusal = through_the_api(mcp, method, data.draw(spellings(path.format(repo=project.name), proxy.url)))
        assert refusal.startswith(("BLOCKED", "INVALID")) or "has no operation" in refusal
        assert proxy.writes == [] and (method != "GET" or all("token" not in seen.path.lower() for seen in proxy.seen))
        proxy.seen.clear()

    check()


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "/repos/{repo}", {"private": False}),
        ("PATCH", "/repos/{repo}", {"description": "x", "PRIVATE": False}),
        ("PATCH", "/orgs/acme", {"Vi\u017fibility": "private"}),
        ("POST", "/repos/{repo}/generate", {"owner": "owner", "name": "copy", "private": True, "Private": False}),
        ("POST", "/repos/{repo}/branch_protections", {"rule_name": "*", "Priority": 1}),
        ("POST", "/repos/{repo}/tag_protections", {"name_pattern": "*", "whitelist_usernames": ["owner"]}),
        ("DELETE", "/repos/{repo}/branches/..", None),
        ("DELETE", "/repos/{repo}/branches/..%2F", None),
        ("DELETE", "/repos/{repo}/branches/..\\", None),
    ],
)
def test_a_body_or_a_dot_cannot_get_round_a_guard(project, connect, proxy, method, path, body):
    project.api("POST", "/tag_protections", {"name_pattern": "v*", "whitelist_usernames": ["member"]})
    through_the_api(connect(project, "owner", host=proxy.url), method, path.format(repo=project.name), body)
    assert proxy.writes == []


def test_an_empty_last_segment_does_not_widen_a_deletion(project, mcp):
    project.issue(labels=project.label("bug"))
    assert mcp.fails("api_write", method="DELETE", path=f"/repos/{project.name}/issues/1/labels/").startswith("INVALID")
    assert len(project.get("/issues/1/labels")) == 1


def test_allow_dangerous_opens_guarded_operations_only(project, connect):
    mcp, path = connect(project, "owner", allow_dangerous=True), f"/repos/{project.name}"
    for query in ("sudo=member", "Token=abc", "x=1&access%5Ftoken=abc"):
        assert "is never sent" in mcp.fails("api_read", path=f"/user?{query}")
    assert "Use the tool commit_files" in mcp.fails("api_write", method="POST", path=f"{path}/contents/a", body="{}")
    route = f"{path}/actions/runners/registration-token"
    shown = mcp.api_read(path=route) if project.gitea.is_forgejo else mcp.api_write(method="POST", path=route)
    assert registration_token(project) in shown
    mcp.api_write(method="DELETE", path=path)
    assert not project.has("")


def test_a_redirect_passes_the_guards_again(project, connect, proxy):
    proxy.rule = lambda seen: (
        Answer(307, headers={"Location": f"/api/v1/repos/{project.name}"}) if "/labels/" in seen.path else None
    )
    mcp = connect(project, "owner", host=proxy.url)
    assert mcp.fails("api_write", method="DELETE", path=f"/repos/{project.name}/labels/1").startswith("BLOCKED")
    assert project.has("")


@pytest.fixture(scope="module")
def fenced(new_project):
    """One repository is allowed. The other is tied to it in every way, and its name and issue must show nowhere."""
    inside, outside = new_project(), new_project()
    outside.api("PATCH", "", {"name": "zzsecret"})
    old_name, outside.name = outside.name, "acme/zzsecret"
    inside.push({"a": "1"})
    inside.issue("Ours", assignees=["member"])
    outside.api("POST", "/contents/a", {"content": ""})
    outside.api("POST", "/contents/b", {"content": "", "message": f"For {inside.name}#1"})
    eventually(lambda: any(event["type"] == "commit_ref" for event in inside.get("/issues/1/timeline")))
    outside.issue("zzsecret plan", body=f"See {inside.name}#1, @member", assignees=["member"])
    inside.api("POST", "/issues/1/dependencies", {"owner": "acme", "repo": "zzsecret", "index": 1})
    inside.api("POST", "/forks", {"name": "zzsecret-fork"}, user="member")
    outside.gitea.api("PUT", "/user/starred/acme/zzsecret", user="member")
    outside.uuid = outside.api("POST", "/issues/1/assets", files={"attachment": ("a.txt", b"zzsecret")})["uuid"]
    inside.uuid = inside.api("POST", "/issues/1/assets", files={"attachment": ("a.txt", b"ours")})["uuid"]
    eventually(lambda: outside.get("/notifications", user="member"))
    return inside, outside, old_name


def test_another_repository_appears_in_no_result(fenced, connect):
    inside, outside, _ = fenced
    lists = [
        "/user/repos",
        "/orgs/acme/repos",
        "/repos/search",
        "/repos/search?limit=50&sort=id&order=desc",
        "/repos/issues/search",
        "/notifications",
        "/user/starred",
    ]
    lists += [f"/repos/{inside.name}/{path}" for path in ("forks", "issues/1/dependencies", "issues/1/timeline")]
    calls = [
        ("search_repos", {}),
        ("list_issues", {"repo": "*"}),
        ("list_notifications", {}),
        ("get_issue", {"number": 1}),
        *(("api_read", {"path": path}) for path in lists),
    ]
    free, limited = connect(inside), connect(inside, allowed_repos=inside.name.upper())
    for tool, arguments in calls:
        assert "zzsecret" in "".join(free.pages(tool, **arguments)), (tool, arguments)
        assert "zzsecret" not in "".join(limited.pages(tool, **arguments)), (tool, arguments)
    assert limited.search_repos().split("\n")[0].endswith(": 1")

    template = ResourceTemplateReference(uri="gitea://{owner}/{repo}")
    assert limited.ask("complete", template, {"name": "repo", "value": ""}, {"owner": "acme"}).completion.values == [
        inside.name.split("/")[1]
    ]
    with pytest.raises(MCPError, match="BLOCKED"):
        limited.ask("read_resource", f"gitea://{outside.name}/issues/1")


def test_what_cannot_be_filtered_is_refused(fenced, connect):
    inside, outside, _ = fenced
    mcp, path = connect(inside, "owner", allowed_repos=inside.name, allow_dangerous=True), f"/repos/{inside.name}"
    refused = [
        ("GET", f"/repositories/{outside.get()['id']}", None),
        ("GET", "/users/owner/activities/feeds", None),
        ("GET", "/notifications/threads/1", None),
        ("GET", "/packages/acme", None),
        ("GET", f"{path}/compare/main...member:main", None),
        ("PUT", "/notifications", None),
        ("PUT", "/teams/1/repos/acme/zzsecret", None),
        ("DELETE", "/orgs/acme/labels/1", None),
        ("POST", "/user/repos", {"name": "elsewhere"}),
        ("POST", f"{path}/forks", {}),
        ("PATCH", path, {"name": "elsewhere"}),
        ("DELETE", f"{path}/issues/1/dependencies", {"owner": "acme", "Repo": "zzsecret", "index": 1}),
    ]
    for request in refused:
        assert "outside GITEA_ALLOWED_REPOS" in through_the_api(mcp, *request)
    for tool, arguments in (("get_repo", {"repo": outside.name}), ("create_repo", {"repo": "acme/elsewhere"})):
        assert mcp.fails(tool, **arguments).startswith("BLOCKED")
    for url in (
        f"/attachments/{outside.uuid}",
        f"/{inside.name}/attachments/{outside.uuid}",
        f"/{outside.name}/releases/download/v1/a.txt",
    ):
        assert mcp.fails("get_attachment", url=url, number=1).startswith("BLOCKED")
    assert mcp.rows("get_attachment", url=f"/attachments/{inside.uuid}", number=1) == ["1\tours"]
    assert "security" in connect(inside, allowed_repos="acme/*").api_read(path="/orgs/acme/labels")


def test_a_fork_outside_is_not_written_through_its_pull_request(project, connect):
    project.push({"a": "1"})
    project.api("PATCH", "", {"has_pull_requests": True, "default_delete_branch_after_merge": True})
    fork = "/repos/" + project.api("POST", "/forks", {}, user="member")["full_name"]
    sha = project.gitea.api("POST", f"{fork}/contents/b", {"content": "", "new_branch": "idea"}, user="member")[
        "commit"
    ]["sha"]
    project.pull("member:idea", user="member")
    project.push({"a": "2"})
    mcp = connect(project, allowed_repos=project.name)
    assert mcp.fails("update_pull_request", number=1, update_branch=True).startswith("BLOCKED")
    assert mcp.fails("api_write", method="POST", path=f"/repos/{project.name}/pulls/1/update").startswith("BLOCKED")
    assert mcp.fails("merge_pull_request", number=1, head_sha=sha, delete_branch=True).startswith("BLOCKED")
    mcp.merge_pull_request(number=1, head_sha=sha)
    assert project.gitea.api("GET", f"{fork}/branches/idea", user="member")["commit"]["id"] == sha


def test_a_protection_is_not_moved_aside_by_a_rename(project, connect):
    project.push({"a": "1"})
    project.api("POST", "/branch_protections", {"rule_name": "main"})
    text = connect(project, "owner").fails(
        "api_write", method="PATCH", path=f"/repos/{project.name}/branches/main", body={"name": "old"}
    )
    assert text.startswith("BLOCKED") and project.get("/branches/main")["protected"]


def test_an_allowed_old_name_does_not_open_the_renamed_repository(fenced, connect):
    inside, _, old_name = fenced
    mcp = connect(inside, allowed_repos=old_name)
    assert mcp.fails("get_issue", repo=old_name, number=1).startswith("BLOCKED")
    assert mcp.fails("api_read", path=f"/repos/{old_name}/issues").startswith("BLOCKED")


def test_no_spelling_of_another_repository_is_sent(fenced, connect, proxy):
    inside, outside, _ = fenced
    mcp = connect(inside, host=proxy.url, allowed_repos=inside.name)
    paths = [
        f"/repos/{outside.name}/issues",
        f"/user/starred/{outside.name}",
        f"/repos/{inside.name}/../zzsecret",
        f"/repos/{quote(inside.name, safe='')}/../zzsecret",
    ]

    @settings(max_examples=300)
    @given(st.sampled_from(paths), st.data())
    def check(path, data):
        assert mcp.fails("api_read", path=data.draw(spellings(path, proxy.url))).startswith(("BLOCKED", "INVALID"))
        assert proxy.seen == []

    check()
