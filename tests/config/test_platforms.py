"""What differs on Windows and macOS. Each of those systems is simulated here, by its name and its own helpers."""

import ntpath
import ssl
import subprocess
import sys
import urllib.request
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from histories import TEXT, branch_with, fetched, needs_a_shell

from gitea_mcp_py.config import launcher, workspace
from gitea_mcp_py.git import remote
from gitea_mcp_py.gitea.http import connection
from gitea_mcp_py.gitea.http.proxies import proxy_for
from gitea_mcp_py.server import roots
from lab.proxy import Answer

PROXY = "http://proxy.example:3128"


@pytest.fixture
def proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("http_proxy", PROXY)


@pytest.mark.parametrize(
    ("exceptions", "host", "is_direct"),
    [
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("localhost,[::1]", "[::1]", True),
        ("::1", "[::1]", True),
        ("fd00::/8", "[fd00::7]", True),
        (" .Example.com , x", "git.example.com", True),
        ("example.com", "notexample.com", False),
        ("*", "anything", True),
    ],
)
def test_no_proxy_is_read_as_curl_reads_it(proxy_variables, monkeypatch, exceptions, host, is_direct):
    monkeypatch.setenv("no_proxy", exceptions)
    assert proxy_for(f"http://{host}:3000/") == ("" if is_direct else PROXY)


def test_the_systems_list_of_exceptions_applies(proxy_variables, monkeypatch):
    monkeypatch.setattr(urllib.request, "proxy_bypass", lambda host: host == "gitea")
    assert (proxy_for("http://gitea/"), proxy_for("http://other/")) == ("", PROXY)


def test_a_407_is_named_as_the_proxys(proxy_variables, monkeypatch, connect, project, proxy):
    monkeypatch.setenv("http_proxy", proxy.url)
    proxy.rule = lambda _: Answer(407)
    assert "The proxy, not Gitea" in connect(project).fails("get_me")


def test_vs_codes_root_on_windows(monkeypatch):
    """Python on Windows finds the drive before it decodes the path."""
    monkeypatch.setattr(roots, "url2pathname", lambda path: unquote(path[1:] if path[2] == ":" else path))
    assert ntpath.splitdrive(roots.folder_of_root("/c%3A/src/my%20app")) == ("c:", "/src/my app")


def test_a_self_signed_certificate_on_windows_is_not_left_to_schannel(monkeypatch):
    for module in (remote, connection):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)
    settings = SimpleNamespace(ca_cert="cert.pem", client_cert=None, client_key=None, insecure=False)
    assert ("http.sslBackend", "openssl") in remote._tls_config(settings)
    context = connection.Connection._ssl_context(settings)
    assert type(context) is ssl.SSLContext and context.verify_flags & ssl.VERIFY_X509_PARTIAL_CHAIN


@needs_a_shell
@pytest.mark.parametrize("folder", ["Ann Lee", "O'Neil", "a$HOME", "`id`'s $(id)", "Łukasz & Co"])
def test_a_command_for_windows_keeps_its_path_in_git_bash(monkeypatch, folder):
    monkeypatch.setattr(launcher, "sys", SimpleNamespace(platform="win32"))
    line = launcher.shell_line(["printf", "%s", rf"C:\Users\{folder}\uv.exe"])
    assert subprocess.check_output(["sh", "-c", line], encoding="utf-8") == f"C:/Users/{folder}/uv.exe"


def test_a_name_that_windows_reserves_does_not_stop_a_resolution(mcp, project):
    """Git guards against such names on every system. `git~1` is one that it knows here too."""
    project.git("config", "core.protectNTFS", "false")
    project.push({"a": TEXT, "git~1/aux.c": "text\n"})
    branch_with(project, "ours", {"a": "ours\n"})
    [pick] = branch_with(project, "theirs", {"a": "theirs\n"})
    mcp.cherry_pick(commits=[pick], branch="ours", resolutions=[{"path": "a", "take": "theirs"}])
    assert project.git("show", f"{fetched(project, 'ours')}:a") == "theirs\n"


@needs_a_shell
def test_apples_stand_in_for_git_is_never_run(monkeypatch, tmp_path):
    for name, script in {"git": "exit 1", "xcode-select": f"echo >>{tmp_path}/asked; exit 2"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(workspace, "sys", SimpleNamespace(platform="darwin", executable=sys.executable))
    monkeypatch.setattr(workspace, "MAC_STUB", str(tmp_path / "git"))
    monkeypatch.setattr(workspace, "XCODE_SELECT", str(tmp_path / "xcode-select"))
    monkeypatch.setattr(workspace, "MAC_PACKAGE_FOLDERS", ())
    assert [workspace.find_git(str(tmp_path)) for _ in range(3)] == [None] * 3
    assert (tmp_path / "asked").read_text(encoding="utf-8") == "\n"
    workspace._has_developer_tools.cache_clear()
