"""The real process, as a client launches it."""

import json
import subprocess
import sys

import pytest
from mcp import stdio_client

from gitea_mcp_py import __version__
from lab.project import eventually
from lab.proxy import Fault
from lab.session import connected, our_process


@pytest.fixture
def variables(project, tmp_path):
    home = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_STATE_HOME"), str(tmp_path))
    return home | {"GITEA_ACCESS_TOKEN": project.gitea.tokens["member"], "GITEA_DEFAULT_REPO": project.name}


@pytest.mark.parametrize(("mode", "protocol"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_both_protocol_eras(project, variables, mode, protocol):
    with connected(our_process(variables, "-t", "stdio", "--host", project.gitea.url), mode=mode) as mcp:
        assert mcp.client.protocol_version == protocol
        mcp.create_issue(title="héllo")
        assert mcp.rows("list_issues") == ["#1: héllo"]
        assert mcp.fails("get_issue", numbr=1).startswith("INVALID")
    assert project.get("/issues/1")["title"] == "héllo"


def test_stdout_holds_only_the_protocol_and_the_end_of_input_ends_the_server(project, variables):
    hello = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    command = [sys.executable, "-m", "gitea_mcp_py", "--debug", "-S", "no-such-scope"]
    with subprocess.Popen(command, env=variables, stdin=-1, stdout=-1, stderr=-1, encoding="utf-8") as server:
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}) + "\n")
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["version"] == __version__
        rest, log = server.communicate(timeout=60)
    assert (server.returncode, rest) == (0, "")
    assert "'no_such_scope' is not a toolset" in log


def test_debug_logs_each_request_and_no_secret(project, variables, tmp_path):
    bad_token = "0123456789abcdef0123456789abcdef01234567"
    variables |= {"GITEA_HOST": project.gitea.url, "GITEA_ACCESS_TOKEN": bad_token, "GITEA_DEBUG": "1"}
    with (
        (tmp_path / "stderr").open("w", encoding="utf-8") as stderr,
        connected(stdio_client(our_process(variables), stderr)) as mcp,
    ):
        assert bad_token not in mcp.fails("get_file_contents", path="a", ref=bad_token)
    for log in (tmp_path / "stderr", *tmp_path.rglob("gitea-mcp-py.log")):
        text = log.read_text(encoding="utf-8")
        assert f"GET /repos/{project.name}/git/commits/[token] -> 401" in text and bad_token not in text
    assert list(tmp_path.rglob("gitea-mcp-py.log"))


def test_a_stalled_call_reports_progress_holds_up_no_other_and_can_be_cancelled(project, variables, proxy):
    proxy.rule = lambda seen: Fault.STALL if "/issues" in seen.path else None
    progress = []

    async def note(seconds, total, message):
        progress.append(message)

    with connected(our_process(variables | {"GITEA_HOST": proxy.url})) as mcp:
        stalled = mcp.portal.start_task_soon(lambda: mcp.client.call_tool("list_issues", {}, progress_callback=note))
        eventually(lambda: progress)
        assert "@member" in mcp.get_me()
        assert stalled.cancel()
        assert "@member" in mcp.get_me()


def test_help_and_version_need_no_sdk():
    script = (
        "import sys; from gitea_mcp_py.cli import main\ntry: main(['-version'])\nfinally: print('mcp' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], encoding="utf-8").split() == [
        "gitea-mcp-py",
        __version__,
        "False",
    ]
