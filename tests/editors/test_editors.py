"""What a model and its user get in each real client, once `init` has set it up."""

import json
import re

import pytest

from gitea_mcp_py.server.adapter import FOR_EVERY_TOOL
from gitea_mcp_py.server.build import INSTRUCTIONS
from gitea_mcp_py.tools import all_tools
from lab.editors.codex import Codex, CodexInCodeMode
from lab.editors.gemini_cli import GeminiCli
from lab.editors.opencode import Opencode
from lab.editors.zed import Zed

pytestmark = pytest.mark.editors

CLIENTS = (Zed, Codex, GeminiCli, Opencode)


def run_in(*kinds):
    return pytest.mark.parametrize("editor", kinds, indirect=True, ids=lambda kind: kind.__name__)


def tags(project):
    return [release["tag_name"] for release in project.get("/releases")]


@run_in(*CLIENTS)
def test_the_model_is_offered_every_tool_and_told_how_to_read_results(editor, project, mcp):
    editor.init()
    editor.open(project.clone)
    issue = editor.approved("get_issue", number=1)

    for ours in mcp.ask("list_tools").tools:
        offered = editor.tools[ours.name]
        assert ours.description in offered.description
        assert offered.schema["properties"].keys() >= ours.input_schema["properties"].keys()
        assert offered.schema.get("required", []) == ours.input_schema.get("required", [])
    assert any(FOR_EVERY_TOOL in tool.description for tool in editor.tools.values())
    assert re.search(r"```\w*\nWords of a user\n```", issue)


@run_in(CodexInCodeMode)
def test_a_model_that_must_look_for_tools_finds_all_and_is_told_how_to_read_results(editor, project):
    editor.init()
    editor.open(project.clone)
    found = editor.evaluate("ALL_TOOLS.map(tool => tool.name).join(' ')").split()
    assert {f"mcp__gitea__{tool.name}" for tool in all_tools()} <= set(found)
    assert INSTRUCTIONS.format(host=project.gitea.url) in json.dumps(editor.model.request)


@run_in(*CLIENTS)
def test_doctor_passes_the_entry(editor):
    editor.init()
    assert re.search(r"ok +entry +it starts, and offers \d+ tools; get_me answers", editor.doctor())


@run_in(*CLIENTS, CodexInCodeMode)
def test_a_read_runs_unasked_in_the_open_repository(editor, project):
    editor.init()
    editor.open(project.clone)
    assert f"About {project.name}" in editor.unasked("list_issues")


@run_in(*CLIENTS, CodexInCodeMode)
def test_a_write_runs_only_once_it_is_approved(editor, project, gitea):
    editor.init()
    editor.open(project.clone)
    new_repo = project.name.replace("acme/", "member/")

    editor.rejected("create_release", repo=project.name, tag="v1")
    editor.rejected("create_repo", repo=new_repo)
    editor.rejected("update_issues", repo=project.name, numbers=[1], state="closed")
    assert tags(project) == []
    assert gitea.request("GET", f"/repos/{new_repo}", user="member").status_code == 404
    assert project.get("/issues/1")["state"] == "open"

    assert "Published" in editor.approved("create_release", repo=project.name, tag="v1")
    assert [(each["tag_name"], each["author"]["login"]) for each in project.get("/releases")] == [("v1", "member")]


@run_in(*CLIENTS, CodexInCodeMode)
def test_a_full_page_reaches_the_model_whole_and_next_goes_on(editor, project):
    lines = [f"Line {number} of a file that takes two pages." for number in range(900)]
    project.push({"long.txt": "\n".join(lines)})
    editor.init()
    editor.open(project.clone)

    first = editor.approved("get_file_contents", path="long.txt")
    tool, arguments = re.search(r"(?m)^Next: (\w+) (.*)$", first).groups()
    second = editor.approved(tool, **json.loads(arguments))
    seen = sum(line in first + second for line in lines)
    assert seen == len(lines)


@run_in(*CLIENTS)
def test_a_bad_setting_reaches_the_model_as_a_result(editor, project):
    editor.init()
    editor.edit_entry(GITEA_MAX_OUTPUT_BYTES="plenty")
    editor.open(project.clone)
    result = editor.approved("get_me")
    assert "SETUP: GITEA_MAX_OUTPUT_BYTES" in result
    assert "Tell the user to correct this server's entry" in result


@pytest.mark.parametrize("has_user_entry", [False, True], ids=["alone", "over-a-user-entry"])
@run_in(*CLIENTS)
def test_a_projects_entry_is_read(editor, project, has_user_entry):
    if has_user_entry:
        editor.init()
    editor.init("--project", folder=project.clone)
    project.git("remote", "remove", "origin")  # now only the project's entry names the repository
    assert f"{project.name}, from GITEA_DEFAULT_REPO" in editor.doctor("--project", folder=project.clone)

    editor.open(project.clone)
    editor.rejected("create_release", tag="v1")
    editor.approved("create_release", tag="v2")
    assert tags(project) == ["v2"]


@run_in(GeminiCli, Opencode)
def test_roots_count_for_more_than_the_servers_own_folder(editor, project, new_checkout):
    elsewhere = new_checkout()
    editor.init()
    editor.edit_entry(launcher=["env", f"--chdir={elsewhere.clone}"])
    editor.open(project.clone)
    editor.approved("create_release", tag="v1")
    assert (tags(project), tags(elsewhere)) == (["v1"], [])


@run_in(GeminiCli)
def test_the_argument_that_gemini_adds_is_taken(editor, project):
    editor.init()
    editor.open(project.clone)
    assert f"About {project.name}" in editor.approved("list_issues", wait_for_previous=True)
    assert "wait_for_previous" in editor.tools["list_issues"].schema["properties"]


@run_in(Zed)
def test_a_second_window_takes_no_write_on_a_guess(editor, new_checkout):
    first, second = new_checkout(), new_checkout()
    editor.init()
    editor.open(first.clone)
    editor.open(second.clone)
    assert f"Nothing was written: {first.name} is only a guess" in editor.approved("create_release", tag="v1")
    assert (tags(first), tags(second)) == ([], [])


@run_in(Zed)
def test_a_second_window_writes_where_its_projects_entry_says(editor, new_checkout):
    first, second = new_checkout(), new_checkout()
    editor.init()
    editor.init("--project", folder=second.clone)
    editor.open(first.clone)
    editor.open(second.clone)
    editor.approved("create_release", tag="v1")
    assert (tags(first), tags(second)) == ([], ["v1"])
