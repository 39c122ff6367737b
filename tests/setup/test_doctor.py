import re
import ssl

import pytest
import trustme
from inline_snapshot import snapshot

from gitea_mcp_py.cli import main
from gitea_mcp_py.setup.clients import config_folder
from gitea_mcp_py.tools import all_tools
from lab.proxy import running_proxy
from lab.server import free_port


@pytest.fixture
def doctor(signed_in, capsys):
    def run(*words):
        status = main(["doctor", *words])
        return status, capsys.readouterr().out

    return run


@pytest.mark.needs("tell a token's write scopes")
def test_a_healthy_set_up(doctor, project, proxy, monkeypatch, steady):
    token = project.gitea.new_token("member", "write:repository", "read:issue", "read:user")
    monkeypatch.setenv("GITEA_DEFAULT_REPO", project.name)
    status, report = doctor("--host", proxy.url, "--token", token, "-S", "issue")
    assert (status, proxy.writes) == (0, []) and token not in report
    offered = sum(tool.toolset in ("issue", None) for tool in all_tools())
    report = report.replace(f"{offered} of {len(all_tools())} offered", "SOME offered")
    assert re.sub(r"(?<=ok   )(git|cache|log)( +).*", r"\1\2FOLDER", steady(report)) == snapshot("""\
ok   setting    GITEA_HOST=HOST, from the flag
ok   setting    GITEA_ACCESS_TOKEN=(set), from the flag
ok   setting    GITEA_DEFAULT_REPO=acme/app, from the environment
ok   setting    GITEA_SCOPES=issue, from the flag
ok   connection reached HOST
ok   TLS        none: this is plain HTTP
ok   server     SERVER
ok   token      signed in as member
ok   scopes     read:issue, write:repository, read:user; it lacks write:issue (issues and comments), read:organization (an organisation's labels), read:notification (notifications), read:package (packages)
ok   repository acme/app, from GITEA_DEFAULT_REPO; you may write
ok   git        FOLDER
ok   cache      FOLDER
ok   log        FOLDER
ok   tools      SOME offered, limited by GITEA_SCOPES
""")


def test_each_fault_fails_its_own_step(doctor, gitea, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)

    def failing_step(*words):
        status, report = doctor(*words)
        [step] = re.findall(r"^FAIL (\w+)", report, re.MULTILINE)
        assert status == 1
        return step

    assert failing_step("--host", "ftp://x") == "settings"
    assert failing_step("--client", "zed") == "settings"
    assert failing_step("--host", f"http://127.0.0.1:{free_port()}") == "connection"
    with running_proxy(gitea.port, tls) as untrusted:
        assert failing_step("--host", untrusted.url) == "TLS"
    assert failing_step("--host", f"{gitea.url}/wrong") == "server"
    assert failing_step("--token", "0" * 40) == "token"
    assert failing_step("--token", gitea.new_token("member", "read:package")) == "scopes"
    assert failing_step("--tools", "issue_read") == "tools"
    for name, value, step in (
        ("GITEA_DEFAULT_REPO", "acme/nothing", "repository"),
        ("GITEA_CACHE_DIR", __file__, "cache"),
        ("GITEA_HOST", "", "connection"),
    ):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            assert failing_step() == step


def test_it_checks_the_entry_that_init_wrote(doctor, monkeypatch):
    assert main(["init", "--client", "vscode", "--yes"]) == 0
    monkeypatch.setenv("GITEA_ACCESS_TOKEN", "0" * 40)
    status, report = doctor("--client", "vscode")
    assert status == 0 and "from the client's entry" in report


def test_it_finds_the_entries_by_itself(doctor, monkeypatch):
    for client in ("zed", "cursor"):
        assert main(["init", "--client", client, "--yes"]) == 0
    for name in ("GITEA_HOST", "GITEA_ACCESS_TOKEN"):
        monkeypatch.delenv(name)
    (config_folder() / "tokens" / "cursor-gitea").write_text("0" * 40, encoding="utf-8")
    status, report = doctor()
    zed, cursor = report.split("Cursor has the entry")
    assert status == 1 and "get_me answers" in zed and "FAIL" not in zed and "FAIL token" in cursor
