import json
import os
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from gitea_mcp_py.cli import main
from gitea_mcp_py.setup.clients import known_clients
from lab.session import connected
from lab.terminal import run_in_terminal

ZED = '\ufeff// My settings\r\n{\r\n    "theme": "One", // dark\r\n    "context_servers": { /* mine */\r\n        "other": {"command": "x//y"},\r\n    },\r\n}\r\n'
SHAPES = {
    "zed": ("context_servers", ["command", "args", "env"]),
    "zed-flatpak": ("context_servers", ["command", "args", "env"]),
    "vscode": ("servers", ["type", "command", "args", "env"]),
    "codex": ("mcp_servers", ["startup_timeout_sec", "tools", "command", "args", "env"]),
    "opencode": ("mcp", ["type", "command", "environment"]),
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs permission bits and a pseudo-terminal")


@pytest.fixture
def zed(home):
    client = known_clients()["zed"]
    client.file.parent.mkdir(parents=True)
    return client


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def launched(entry):
    return connected(
        StdioServerParameters(command=entry["command"], args=entry["args"], env=entry["env"] | {"PATH": ""})
    )


@pytest.mark.parametrize("key", known_clients())
def test_each_client_gets_an_entry_without_the_token(signed_in, gitea, key, capsys):
    assert main(["init", "--client", key, "--yes"]) == 0
    client, token = known_clients()[key], gitea.tokens["member"]
    command, variables = client.launch("gitea")
    assert Path(command[0]).is_absolute()
    assert list(variables) == ["GITEA_HOST", "GITEA_ACCESS_TOKEN_FILE"]
    assert Path(variables["GITEA_ACCESS_TOKEN_FILE"]).read_text(encoding="utf-8").strip() == token
    text = client.file.read_text(encoding="utf-8")
    section, keys = SHAPES.get(key, ("mcpServers", ["command", "args", "env"]))
    assert sorted((tomllib.loads if key == "codex" else json.loads)(text)[section]["gitea"]) == sorted(keys)
    assert token not in client.file.read_text(encoding="utf-8") + capsys.readouterr().out


def test_two_giteas_side_by_side(signed_in, zed, odd_gitea, monkeypatch):
    assert main(["init", "--client", "zed", "--yes"]) == 0
    monkeypatch.setenv("GITEA_ACCESS_TOKEN", odd_gitea.tokens["reader"])
    assert main(["init", "--client", "Zed", "--yes", "--name", "work", "--read-only", "--host", odd_gitea.url]) == 0
    with launched(zed.entry("gitea")) as first, launched(zed.entry("work")) as second:
        assert "@member" in first.get_me() and "read-only" not in first.get_me()
        assert "@reader" in second.get_me() and "read-only" in second.get_me()


@posix_only
def test_the_rest_of_the_file_its_mode_and_its_symlink_stay(signed_in, zed, home):
    real = home / "dotfiles.json"
    real.write_bytes(ZED.encode())
    real.chmod(0o640)
    zed.file.symlink_to(real)
    assert main(["init", "--client", "zed", "--yes"]) == 0
    before, _, after = ZED.partition(" /* mine */")
    text = real.read_bytes().decode()
    assert text.startswith(before) and text.endswith(f" /* mine */{after}") and "\n" not in text.replace("\r\n", "")
    assert zed.file.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert zed.file.with_name("settings.json.bak").read_bytes() == ZED.encode()
    assert stat.S_IMODE(Path(zed.variables("gitea")["GITEA_ACCESS_TOKEN_FILE"]).stat().st_mode) == 0o600

    written = files_in(home)
    assert main(["init", "--client", "zed", "--yes"]) == 0
    assert files_in(home) == written


def test_a_second_run_keeps_what_the_user_added_and_drops_a_written_token(signed_in, zed, gitea, capsys):
    earlier = {
        "GITEA_HOST": gitea.url,
        "GITEA_ACCESS_TOKEN": "hunter2",
        "GITEA_ALLOWED_REPOS": "acme/*",
        "GITEA_EXTRA_HEADERS": '{"A": "hunter2"}',
    }
    zed.file.write_text(
        json.dumps({"context_servers": {"gitea": {"command": "gitea-mcp", "timeout": 9, "env": earlier}}}),
        encoding="utf-8",
    )
    assert main(["init", "--client", "zed", "--yes"]) == 0
    assert zed.entry("gitea")["timeout"] == 9
    assert list(zed.variables("gitea")) == [
        "GITEA_HOST",
        "GITEA_ALLOWED_REPOS",
        "GITEA_EXTRA_HEADERS",
        "GITEA_ACCESS_TOKEN_FILE",
    ]
    assert "hunter2" not in capsys.readouterr().out

    assert main(["init", "--client", "zed", "--yes", "--host", gitea.url.replace("127.0.0.1", "localhost")]) == 0
    assert list(zed.variables("gitea")) == ["GITEA_ALLOWED_REPOS", "GITEA_HOST", "GITEA_ACCESS_TOKEN_FILE"]


def test_limits_set_by_flag_stay_and_a_remote_entry_goes(signed_in, zed):
    entries = {
        "gitea": {"command": "gitea-mcp", "args": ["-t", "stdio", "--read-only", "-S", "issue"]},
        "far": {"url": "https://example.com/mcp"},
    }
    zed.file.write_text(json.dumps({"context_servers": entries}), encoding="utf-8")
    for name in entries:
        assert main(["init", "--client", "zed", "--yes", "--name", name]) == 0
    assert zed.entry("gitea")["env"].items() >= {"GITEA_READONLY": "true", "GITEA_SCOPES": "issue"}.items()
    assert list(zed.entry("far")) == ["command", "args", "env"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n  "a": 1\n  "b": 2\n}', "line 3"),
        (b'{\n"context_servers": []}', "line 2"),
        (b"{}\n/* open", "line 2"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(signed_in, zed, home, content, message, capsys):
    zed.file.write_bytes(content)
    assert main(["init", "--client", "zed", "--yes"]) == 1
    assert message in capsys.readouterr().err
    assert files_in(home) == {zed.file: content}


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("--client zed --yes --token 0123456789", 1),
        ("--client zed", 2),
        ("--yes", 2),
        ("--client emacs --yes", 1),
        ("--client zed --yes --name ../x", 2),
        ("--client zed --print", 0),
    ],
)
def test_these_write_nothing(signed_in, home, words, status):
    assert main(["init", *words.split()]) == status
    assert files_in(home) == {}


def test_the_entry_for_docker(signed_in, home, monkeypatch, capsys):
    monkeypatch.setattr("shutil.which", lambda name, **_: str(home / name))
    assert main(["init", "--client", "cursor", "--print", "--docker", "--read-only", "--ca-cert", __file__]) == 0
    entry = json.loads(capsys.readouterr().out)["mcpServers"]["gitea"]
    line = " ".join(entry["args"])
    assert entry["command"] == str(home / "docker")
    assert line.startswith("run --rm -i --pull never") and line.endswith("-e GITEA_READONLY gitea-mcp-py -t stdio")
    assert f"-v {__file__}:{entry['env']['GITEA_CA_CERT']}:ro" in line
    assert f"cursor-gitea:{entry['env']['GITEA_ACCESS_TOKEN_FILE']}:ro" in line


def test_where_clients_keep_their_settings_on_other_systems(home):
    assert known_clients("darwin")["zed"].file == home / ".config/zed/settings.json"
    assert known_clients("darwin")["vscode"].file == home / "Library/Application Support/Code/User/mcp.json"
    assert known_clients("win32")["claude-desktop"].file.parent == home / "APPDATA/Claude"
    (packaged := home / "LOCALAPPDATA/Packages/Claude_abc/LocalCache/Roaming/Claude").mkdir(parents=True)
    assert known_clients("win32")["claude-desktop"].file.parent == packaged


def in_a_terminal(*answers):
    return run_in_terminal([sys.executable, "-m", "gitea_mcp_py", "init"], *answers)


@posix_only
def test_the_wizard_in_a_real_terminal(project, zed, home):
    for command in (["init"], ["remote", "add", "origin", project.remote]):
        subprocess.run(["git", *command], check=True, capture_output=True)
    token = project.gitea.tokens["member"]
    questions = [
        ("Which client?", "1"),
        (f"address? [{project.gitea.url}]", ""),
        ("Paste it", "0" * 40),
        ("Paste it", f" {token} "),
    ]

    assert in_a_terminal(*questions, ("Write it?", "n"))[0] == 1
    assert not zed.file.exists()

    status, screen = in_a_terminal(*questions, ("Write it?", ""), ("without asking?", ""), ("Restart Zed", ""))
    assert zed.settings()["agent"]["tool_permissions"]["tools"]["mcp:gitea:get_me"] == {"default": "allow"}
    assert status == 0 and token not in screen and project.gitea.tokens["owner"] not in screen
    assert f"{project.gitea.url}/user/settings/applications" in screen and "signed in as member" in screen
    with launched(zed.entry("gitea")) as mcp:
        assert "@member" in mcp.get_me()


@posix_only
def test_the_environments_token_goes_to_no_other_host(signed_in, proxy, gitea):
    status, _ = in_a_terminal(
        ("Which client?", "cursor"), ("address?", proxy.url), ("Paste it", gitea.tokens["reader"]), ("Write it?", "y")
    )
    assert status == 0
    assert {seen.headers.get("authorization") for seen in proxy.seen} == {None, f"token {gitea.tokens['reader']}"}


def test_an_entry_in_lower_case_keeps_its_limit_and_loses_its_token(signed_in):
    earlier = {"gitea_host": "https://old.example", "gitea_readonly": "true", "gitea_access_token": "hunter2"}
    file = known_clients()["cursor"].file
    file.parent.mkdir()
    file.write_text(json.dumps({"mcpServers": {"gitea": {"command": "old", "env": earlier}}}), encoding="utf-8")
    assert main(["init", "--client", "cursor", "--yes"]) == 0
    variables = json.loads(file.read_bytes())["mcpServers"]["gitea"]["env"]
    assert variables.keys() == {"GITEA_HOST", "GITEA_ACCESS_TOKEN_FILE", "GITEA_READONLY"}
    assert variables["GITEA_READONLY"] == "true"
