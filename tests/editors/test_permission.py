"""The whole path from a write that needs permission to a person's answer, in each real client."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.browser import NotingBrowser
from lab.editors.claude_code import ClaudeCode
from lab.editors.codex import Codex, CodexInSandbox, CodexWithFullAccess
from lab.editors.zed import Zed
from lab.terminal import answer_in_terminal

pytestmark = pytest.mark.editors


def run_in(*kinds):
    return pytest.mark.parametrize("editor", kinds, indirect=True, ids=lambda kind: kind.__name__)


def attach(project, name):
    asset = project.api("POST", "/issues/1/assets", files={"attachment": (name, b"x")})
    return {"method": "DELETE", "path": f"/repos/{project.name}/issues/1/assets/{asset['id']}"}


def attached(project):
    return [asset["name"] for asset in project.get("/issues/1/assets")]


def start(editor, project, **variables):
    editor.init()
    editor.edit_entry(**variables)
    editor.open(project.clone)


@run_in(Zed, CodexInSandbox, CodexWithFullAccess)
def test_where_no_form_is_shown_the_page_asks_and_the_call_goes_on(editor, project, chromium, tmp_path):
    browser = NotingBrowser(tmp_path)
    start(editor, project, BROWSER=browser.command)

    def answer(number, label):
        chromium.visit(browser.page(number))
        headline = chromium.evaluate("document.querySelector('h1').innerText")
        chromium.choose(label)
        return headline

    with ThreadPoolExecutor(1) as user:
        for number, (label, result) in enumerate([("Refuse", "The user has refused"), ("Allow once", "204")], 1):
            answering = user.submit(answer, number, label)
            assert result in editor.approved("api_write", **attach(project, f"{number}.txt"))
            assert f'delete the attachment "{number}.txt"' in answering.result()
    assert attached(project) == ["1.txt"] and editor.forms == []


@run_in(Zed, CodexWithFullAccess)
def test_without_a_browser_the_user_gets_a_command(editor, project):
    start(editor, project, GITEA_BROWSER="false")
    deletion = attach(project, "a.txt")
    refusal = editor.approved("api_write", **deletion)
    assert attached(project) == ["a.txt"]
    assert "cannot be undone" in answer_in_terminal(refusal, env=editor.environment)
    assert "204" in editor.approved("api_write", **deletion)
    assert attached(project) == []


@run_in(Codex, ClaudeCode)
def test_a_client_that_can_ask_shows_the_question_once_whatever_the_answer(editor, project):
    start(editor, project, GITEA_BROWSER="false")
    for name, editor.choice, result in [
        ("dismissed.txt", None, "Ask the user to run"),
        ("refused.txt", "Refuse", "The user has refused"),
        ("allowed.txt", "Allow once", "204"),
    ]:
        assert result in editor.approved("api_write", **attach(project, name))
        assert f'delete the attachment "{name}"' in editor.forms.pop() and editor.forms == []
    assert attached(project) == ["dismissed.txt", "refused.txt"]
