from contextlib import ExitStack

import httpx
import httpx2
import pytest
from mcp import MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ResourceTemplateReference
from samples import numbered

from lab.runner import workflow
from lab.session import connected, serving_http

LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def serving(project, folder):
    """In a checkout, with an owner's token and an upload folder: none of these may reach a caller."""
    ours = {
        "GITEA_HOST": project.gitea.url,
        "GITEA_ACCESS_TOKEN": project.gitea.tokens["owner"],
        "GITEA_UPLOAD_DIR": str(folder),
        "GITEA_CACHE_DIR": str(folder),
    }
    return serving_http(ours, "--allowed-hosts", "mcp.example.com", cwd=project.clone)


@pytest.fixture(scope="module")
def private(new_project):
    project = new_project()
    project.push({"a.txt": numbered(5000, "secret")})
    project.git("remote", "add", "origin", project.remote)
    return project


@pytest.fixture(scope="module")
def url(private, tmp_path_factory):
    with serving(private, tmp_path_factory.mktemp("http")) as address:
        yield address


@pytest.fixture
def caller(gitea, url):
    with ExitStack() as sessions:

        def call_as(user, scheme="Bearer", at=url, **options):
            http = httpx2.AsyncClient(headers={"Authorization": f"{scheme} {gitea.tokens[user]}"}, timeout=60)
            session = sessions.enter_context(connected(streamable_http_client(at, http_client=http), **options))
            sessions.callback(session.portal.call, http.aclose)
            return session

        yield call_as


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": "Bearer"}, 401),
        ({"Authorization": "Basic YTpi"}, 401),
        ({"Authorization": "Bearer x"}, 200),
        ({"Authorization": "Bearer x", "Host": "mcp.example.com", "Origin": "https://mcp.example.com"}, 200),
        ({"Authorization": "Bearer x", "Host": "evil.example"}, 421),
        ({"Authorization": "Bearer x", "Origin": "https://evil.example"}, 403),
    ],
    ids=str,
)
def test_token_host_and_origin_are_checked(url, headers, status):
    assert (
        httpx.post(
            url, json=LIST_TOOLS, headers={"Accept": "application/json, text/event-stream", **headers}
        ).status_code
        == status
    )


def test_two_users_at_once_stay_apart(caller, private):
    member, outsider = caller("member"), caller("outsider", "token", mode="legacy")
    calls = [
        (user, session.start("get_me"))
        for _ in range(25)
        for user, session in (("member", member), ("outsider", outsider))
    ]
    assert all(call.result().text.startswith(f"User: @{user}") for user, call in calls)

    search = {"repo": private.name, "pattern": "secret"}
    _, following = member.call("search_code", **search).following
    for arguments in (search, following):
        assert outsider.fails("search_code", **arguments).startswith("NOT_FOUND")

    template, name = ResourceTemplateReference(uri="gitea://{owner}/{repo}"), private.name.split("/")[1]
    assert name in member.ask("complete", template, {"name": "repo", "value": name}).completion.values
    assert name not in outsider.ask("complete", template, {"name": "repo", "value": name}).completion.values
    assert "@outsider" in outsider.ask("read_resource", "gitea://me").contents[0].text
    with pytest.raises(MCPError, match="NOT_FOUND"):
        outsider.ask("read_resource", f"gitea://{private.name}/file/a.txt")


def test_a_commits_workflows_are_read_once_for_each_user(caller, project, proxy, tmp_path):
    project.push({".gitea/workflows/ci.yml": workflow("test")})
    with serving_http({"GITEA_HOST": proxy.url, "GITEA_CACHE_DIR": str(tmp_path)}) as address:
        reads = []
        for user in ("member", "member", "reader"):
            proxy.seen.clear()
            assert "pending" in caller(user, at=address).get_ci_status(repo=project.name)
            reads.append(sum("/git/blobs/" in seen.path for seen in proxy.seen))
    assert reads == [1, 0, 1]


def test_there_is_no_working_directory_and_no_local_file(caller, private):
    mcp = caller("member")
    assert mcp.fails("get_repo").startswith("INVALID: No repository was given")
    assert "shared over HTTP" in mcp.fails("upload_attachment", repo=private.name, number=1, name="a.txt", file="a.txt")


def test_another_copy_continues_a_result(caller, private, tmp_path):
    first = caller("member").call("search_code", repo=private.name, pattern="secret")
    with serving(private, tmp_path) as other_copy:
        rest = caller("member", at=other_copy).rows(first.following[0], **first.following[1])
    assert first.text.split("\n")[1:-1] + rest == [f"a.txt:{number}:secret {number}" for number in range(1, 5001)]
