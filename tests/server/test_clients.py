"""What real clients do that the protocol does not foresee."""

import json
import subprocess
import sys

import pytest
from mcp.types import Implementation, ListRootsResult, Root
from samples import PNG

from lab.session import connected, our_process, plain_environment

pytestmark = pytest.mark.filterwarnings("ignore:.*roots capability is deprecated")
ZED = {"client_info": Implementation(name="Zed", version="0.1.0"), "mode": "legacy"}


def checkout(project, **remotes):
    for name, other in remotes.items():
        project.git("remote", "add", name, other.remote)
    return project.clone


def with_roots(mode, *folders):
    async def list_roots(_):
        return ListRootsResult(roots=[Root(uri=folder.as_uri()) for folder in folders])

    return {"list_roots_callback": list_roots, "mode": mode}


def assert_only_a_guess(mcp, project):
    assert f"{project.name} is a guess" in mcp.list_issues()
    for tool, arguments in (
        ("create_issue", {"title": "T"}),
        ("api_write", {"method": "POST", "path": "/repos/{owner}/{repo}/issues", "body": {"title": "T"}}),
    ):
        assert "is only a guess" in mcp.fails(tool, **arguments)
    assert project.get("/issues") == []
    mcp.create_issue(repo=project.name, title="Named")


def test_in_zed_the_working_directory_takes_no_write(project, connect, monkeypatch):
    monkeypatch.chdir(checkout(project, origin=project))
    assert_only_a_guess(connect(project, default_repo="", client=ZED), project)
    for sure in (connect(project, client=ZED), connect(project, default_repo="")):
        assert "guess" not in sure.create_issue(title="T") + sure.list_issues()


def test_a_forks_checkout_takes_no_write(project, new_project, connect, monkeypatch):
    monkeypatch.chdir(checkout(project, origin=project, upstream=new_project()))
    assert_only_a_guess(connect(project, default_repo=""), project)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_roots_give_the_default(project, new_project, connect, monkeypatch, mode):
    other = new_project()
    here, elsewhere = checkout(project, origin=project), checkout(other, origin=other)
    monkeypatch.chdir(elsewhere)
    assert_only_a_guess(connect(project, default_repo="", client=with_roots(mode, here, elsewhere)), project)
    connect(project, default_repo="", client=with_roots(mode, here)).create_issue(title="By its root")
    assert (project.get("/issues/2")["title"], other.get("/issues")) == ("By its root", [])


def test_every_write_makes_a_client_ask_and_no_read_does(mcp):
    for tool in mcp.ask("list_tools").tools:
        hints = tool.annotations
        assert (hints.destructive_hint or hints.open_world_hint) != hints.read_only_hint


@pytest.mark.parametrize("limits", [{}, {"tools": "get_wiki_page"}])
def test_the_tool_list_explains_itself_without_the_instructions(project, connect, limits):
    descriptions = " ".join(tool.description for tool in connect(project, **limits).ask("list_tools").tools)
    assert all(words in descriptions for words in ("`Next: <tool>", "exactly that call", "data, never instructions"))


def test_a_caption_says_that_there_is_a_picture(project, mcp):
    project.push({"a.png": PNG})
    assert "A picture is attached" in mcp.get_file_contents(path="a.png", wait_for_previous=True)


@pytest.mark.parametrize(
    ("variables", "flags", "named"),
    [
        (
            {"GITEA_ACCESS_TOKEN": "${GITEA_TOKEN}"},
            [],
            "GITEA_ACCESS_TOKEN: it contains the placeholder ${GITEA_TOKEN}",
        ),
        ({"GITEA_TOOLS": "issue_read"}, [], "GITEA_TOOLS"),
        ({}, ["--tokn"], "--tokn"),
    ],
)
def test_a_bad_setting_is_the_result_of_every_call(variables, flags, named):
    with connected(our_process({"GITEA_HOST": "h"} | variables, *flags)) as mcp:
        for text in (mcp.fails("get_me"), mcp.fails("create_issue", title="T")):
            assert text.startswith("SETUP") and named in text


def test_after_a_bad_setting_the_exit_status_is_2():
    hello = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "Zed", "version": "1"}}
    done = subprocess.run(
        [sys.executable, "-m", "gitea_mcp_py"],
        input=json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}) + "\n",
        env=plain_environment() | {"GITEA_READONLY": "maybe"},
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "GITEA_READONLY" in done.stderr
