"""`call`, `tools` and the skill: the same tools and guards, with the settings that init stored."""

import json
import subprocess
import sys

import pytest
from steps import Pull

from gitea_mcp_py.cli import main
from gitea_mcp_py.tools import all_tools


@pytest.fixture
def run(capsys):
    def run_command(*words):
        capsys.readouterr()
        status = main(list(words))
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run_command


def set_up(run, monkeypatch, *flags):
    assert run("init", "--yes", *flags)[0] == 0
    monkeypatch.delenv("GITEA_HOST")
    monkeypatch.delenv("GITEA_ACCESS_TOKEN")


def test_a_call_needs_only_what_init_stored(run, signed_in, project, monkeypatch):
    set_up(run, monkeypatch, "--client", "zed")
    project.label("bug", "docs")
    repo = f"repo={project.name}"
    assert run("call", "create_issue", repo, "title=a=b, 界", "labels=bug", "labels=docs")[0] == 0
    assert run("call", "create_issue", json.dumps({"repo": project.name, "title": "Second"}))[0] == 0
    issue = project.get("/issues/1")
    assert (issue["title"], len(issue["labels"])) == ("a=b, 界", 2)
    status, printed = run("call", "get_issue", repo, "numbers=1,2")
    assert status == 0 and "界" in printed and "Second" in printed
    for mistake in (["get_issue", repo, "number=9"], ["get_isue"], ["get_issue", "1"], ["get_issue", "{oops"]):
        assert run("call", *mistake)[0] == 1


def test_a_long_value_comes_from_a_file(run, signed_in, project, home):
    (home / "notes.md").write_bytes("\ufeff# Größe\r\n\r\na=b\r\n".encode())
    (home / "wide.md").write_text("Größe", encoding="utf-16")
    start = ["call", "create_issue", f"repo={project.name}", "title=Notes"]
    assert "UTF-8" in run(*start, f"body@={home / 'wide.md'}")[1] and run(*start, "body@=missing.md")[0] == 1
    assert run(*start, f"body@={home / 'notes.md'}")[0] == 0
    assert [issue["body"].strip() for issue in project.get("/issues")] == ["# Größe\n\na=b"]


@pytest.mark.parametrize("words", [["{title:Fix", "it}"], ["'{issues:", "[]}'"], ["issues=[{title:Fix}]"]])
def test_the_shell_that_removed_the_quotes_is_named(run, signed_in, words):
    status, printed = run("call", "create_issues", *words)
    assert status == 1 and "PowerShell" in printed


def test_json_may_start_with_a_line_break(run, signed_in, project):
    assert run("call", "create_issue", f'\n{{"repo": "{project.name}", "title": "a=b"}}')[0] == 0
    assert [issue["title"] for issue in project.get("/issues")] == ["a=b"]


@pytest.mark.parametrize("word", ["-", "body@=-"])
def test_a_closed_stdin_is_named(run, signed_in, monkeypatch, word):
    monkeypatch.setattr(sys, "stdin", None)
    status, printed = run("call", "create_issue", word)
    assert status == 1 and "stdin, which is closed" in printed


def test_a_reader_that_leaves_early_causes_no_traceback():
    command = [sys.executable, "-m", "gitea_mcp_py", "tools"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


def test_the_guards_hold_from_one_call_to_the_next(run, signed_in, project):
    project.push({"a": "a\n"})
    pull = Pull(project)
    arguments = [f"repo={project.name}", "number=1"]
    status, printed = run("call", "merge_pull_request", *arguments)
    assert status == 1 and "You have not read #1" in printed
    run("call", "get_pull_request", *arguments)
    assert run("call", "merge_pull_request", *arguments)[0] == 0 and pull.get()["merged"]
    assert " allow " in run("call", "api_write", "method=DELETE", "path=/user/emails", 'body={"emails": []}')[1]


def test_an_entrys_limits_apply_too(run, signed_in, project, monkeypatch):
    set_up(run, monkeypatch, "--client", "codex", "--read-only")
    assert "GITEA_READONLY" in run("call", "create_issue", f"repo={project.name}", "title=No")[1]
    assert "create_issue" not in run("tools")[1] and project.get("/issues") == []


def test_tools_are_listed_and_described_without_any_settings(run, home):
    assert [line.partition(":")[0] for line in run("tools")[1].splitlines()] == [tool.name for tool in all_tools()]
    described = run("tools", "commit_files")[1]
    assert "  files (list of object, required)\n    action (create|edit|overwrite|rename|delete, required)" in described


def test_the_skill_works_without_an_editor(run, signed_in, home, monkeypatch):
    set_up(run, monkeypatch, "--skill")
    skill = (home / ".agents" / "skills" / "gitea" / "SKILL.md").read_text(encoding="utf-8")
    assert skill.startswith("---\nname: gitea\n") and all(f"- {tool.name}: " in skill for tool in all_tools())
    assert "@member" in run("call", "get_me")[1]


def test_each_help_shows_only_what_applies(capsys):
    shown = {}
    for command in ("init", "allow", "call"):
        with pytest.raises(SystemExit):
            main([command, "--help"])
        shown[command] = capsys.readouterr().out
    assert "GITEA_HOST" in shown["init"] and "GITEA_HOST" in shown["call"] and "--host" not in shown["allow"]
    assert not any("--port" in text for text in shown.values())
