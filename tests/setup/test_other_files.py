"""Entries in TOML, in a checkout's own file and in any file, and what doctor makes of them."""

import json
import re
import shlex
import subprocess
import tomllib

import pytest

from gitea_mcp_py.cli import main
from gitea_mcp_py.setup.clients import known_clients
from lab.session import plain_environment

CODEX = (
    '\ufeff# Mine\r\nmodel = "o9" # fast\r\n\r\n[mcp_servers.other]\r\ncommand = "x"\r\n\r\n[tui]\r\nquiet = true\r\n'
)


def written(client, text):
    file = known_clients()[client].file
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return file


def test_codex_keeps_its_comments_and_line_ends(signed_in):
    file = written("codex", CODEX)
    assert main(["init", "--client", "codex", "--yes", "--read-only"]) == 0
    text = file.read_bytes().decode()
    assert all(line in text.split("\r\n") for line in CODEX.split("\r\n")) and "\n" not in text.replace("\r\n", "")
    assert main(["init", "--client", "codex", "--yes"]) == 0
    assert file.read_bytes().decode() == text
    assert tomllib.loads(text[1:])["mcp_servers"]["gitea"]["env"]["GITEA_READONLY"] == "true"
    assert tomllib.loads(text[1:])["mcp_servers"]["gitea"]["tools"]["get_issue"] == {"output_token_limit": 10_000}


def test_only_reading_tools_are_allowed_in_gemini_cli(signed_in):
    file = written("gemini-cli", json.dumps({"tools": {"allowed": ["mine"]}}))
    assert main(["init", "--client", "gemini-cli", "--yes", "--allow-reads"]) == 0
    allowed = json.loads(file.read_bytes())["tools"]["allowed"]
    assert allowed[0] == "mine" and "mcp_gitea_get_issue" in allowed and "mcp_gitea_create_issue" not in allowed


def test_broken_toml_is_left_alone(signed_in, capsys):
    file = written("codex", "a = 1\n[b\n")
    assert main(["init", "--client", "codex", "--yes"]) == 1
    assert "line 2" in capsys.readouterr().err and file.read_bytes() == b"a = 1\n[b\n"


def test_only_reading_tools_are_allowed_in_zed_and_the_users_rules_stay(signed_in):
    mine = {"mcp:gitea:api_read": {"default": "deny"}}
    file = written("zed", json.dumps({"agent": {"tool_permissions": {"tools": mine}}}))
    assert main(["init", "--client", "zed", "--yes", "--allow-reads"]) == 0
    rules = json.loads(file.read_bytes())["agent"]["tool_permissions"]["tools"]
    assert rules.items() >= (mine | {"mcp:gitea:get_issue": {"default": "allow"}}).items()
    assert "mcp:gitea:create_issue" not in rules


def test_opencode_is_told_to_ask_before_writes(signed_in):
    assert main(["init", "--client", "opencode", "--yes"]) == 0
    rules = known_clients()["opencode"].settings()["permission"]
    assert rules["gitea_create_release"] == "ask" and "gitea_get_issue" not in rules


def test_a_projects_entry_names_its_repository_and_holds_no_token(signed_in, project, monkeypatch, capsys):
    assert main(["init", "--client", "zed", "--yes", "--project"]) == 2
    project.git("remote", "add", "origin", project.remote)
    (project.clone / "deep").mkdir()
    monkeypatch.chdir(project.clone / "deep")
    assert main(["init", "--client", "zed", "--yes", "--project"]) == 0
    text = (project.clone / ".zed" / "settings.json").read_text(encoding="utf-8")
    assert json.loads(text)["context_servers"]["gitea"]["env"]["GITEA_DEFAULT_REPO"] == project.name
    assert not any(token in text for token in project.gitea.tokens.values())
    assert not known_clients()["zed"].file.exists()

    project.git("remote", "add", "upstream", f"{project.gitea.url}/acme/other.git")
    assert main(["init", "--client", "cursor", "--yes", "--project"]) == 2
    assert "Set GITEA_DEFAULT_REPO" in capsys.readouterr().err


def test_the_command_that_init_prints_works_without_a_path(signed_in, home, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert main(["init", "--client", "gemini-cli", "--yes", "--name", "work", "--file", "my files/settings.json"]) == 0
    command = shlex.split(re.findall(r"`(.*)`", capsys.readouterr().out)[-1])
    done = subprocess.run(command, env=plain_environment(), cwd=home.parent, capture_output=True, encoding="utf-8")
    assert "ok   entry      it starts" in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("change", "message"), [({"enabled": False}, "is disabled"), ({"command": "no-such-program"}, "did not start")]
)
def test_doctor_tries_the_entry_itself(signed_in, change, message, capsys):
    assert main(["init", "--client", "zed", "--yes"]) == 0
    written("zed", json.dumps({"context_servers": {"gitea": known_clients()["zed"].entry("gitea") | change}}))
    assert main(["doctor", "--client", "zed"]) == 1
    assert re.search(f"^FAIL entry .*{message}", capsys.readouterr().out, re.MULTILINE)
