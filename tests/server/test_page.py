"""The page on which a person answers, where the client cannot ask. tests/editors looks at it in a real browser."""

import socket
from urllib.parse import urlsplit

import httpx
import pytest
from mcp.types import ElicitResult, Implementation

from gitea_mcp_py.server import asking
from gitea_mcp_py.server.page.browser import has_browser
from lab.project import eventually
from lab.session import connected, our_process
from lab.terminal import answer_in_terminal


def secret(project, name="KEY"):
    return {"method": "PUT", "path": f"/repos/{project.name}/actions/secrets/{name}", "body": {"data": "value"}}


def secrets_of(project):
    return sorted(found["name"] for found in project.get("/actions/secrets"))


def is_closed(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(address).port)) != 0


@pytest.fixture
def mcp(connect, project, browser):
    return connect(project, "owner", browser=True)


def test_a_click_lets_the_waiting_call_go_on_and_nothing_disturbs_the_wire(project, browser, tmp_path, capfd):
    variables = {"GITEA_HOST": project.gitea.host, "GITEA_ACCESS_TOKEN": project.gitea.tokens["owner"]}
    variables |= {"BROWSER": browser.command, "GITEA_DEBUG": "true", "GITEA_STATE_DIR": str(tmp_path / "state")}
    stray = []

    async def note(message):
        stray.append(message)

    with connected(our_process(variables | {"XDG_STATE_HOME": str(tmp_path)}), message_handler=note) as mcp:
        call = mcp.start("api_write", **secret(project))
        assert f"Allow the assistant to set the secret KEY of {project.name}?" in browser.click("Allow once")
        result = call.result()
    assert not result.failed and secrets_of(project) == ["KEY"]
    assert not any(isinstance(message, Exception) for message in stray)
    path = urlsplit(browser.page()).path
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file() and file.name != "addresses"]
    assert not any(path.encode() in text for text in [*written, "".join([result.text, *capfd.readouterr()]).encode()])


def test_only_the_page_itself_can_answer_and_only_once(mcp, project, browser):
    call = mcp.start("api_write", **secret(project))
    address, yes = browser.page(), {"answer": "Allow once"}
    assert urlsplit(address).hostname == "127.0.0.1"
    page = httpx.get(address)
    assert "default-src 'none'" in page.headers["content-security-policy"] and "<script" not in page.text
    refused = [
        httpx.get(address[:-1]),
        httpx.post(address[:-1], data=yes),
        httpx.post(address, data=yes, headers={"Origin": "http://evil.example"}),
        httpx.post(address, data=yes, headers={"Origin": "null"}),
        httpx.post(address, data=yes, headers={"Origin": "http://127.0.0.1:1"}),
        httpx.get(address, headers={"Host": f"evil.example:{urlsplit(address).port}"}),
        httpx.post(address, data=yes, headers={"Host": "evil.example", "Origin": "http://evil.example"}),
        httpx.post(address, data={"answer": "yes"}),
    ]
    assert [answer.status_code for answer in refused] == [404, 404, 403, 403, 403, 403, 403, 400]
    assert not any("KEY" in answer.text for answer in refused)
    httpx.get(address, params=yes)
    assert not call.done() and secrets_of(project) == []

    with httpx.Client() as tab:
        assert "Nothing was sent" in tab.post(address, data={"answer": "Refuse"}).text
        try:
            assert tab.post(address, data=yes).status_code == 410
        except httpx.TransportError:
            assert is_closed(address)
    assert "The user has refused" in call.result().text
    eventually(lambda: is_closed(address))
    assert "The user has refused" in mcp.fails("api_write", **secret(project)) and len(browser.addresses) == 1


def test_a_late_answer_is_picked_up_by_the_next_call_and_no_second_page_opens(mcp, project, browser, monkeypatch):
    monkeypatch.setattr(asking, "LONGEST_WAIT", 0.1)
    for _ in range(2):
        refusal = mcp.fails("api_write", **secret(project))
        assert "A page in the user's browser asks them" in refusal and urlsplit(browser.page()).path not in refusal
    assert "Tell the assistant to try again" in httpx.post(browser.page(), data={"answer": "Allow for an hour"}).text
    mcp.api_write(**secret(project))
    mcp.api_write(**secret(project, "OTHER"))
    assert secrets_of(project) == ["KEY", "OTHER"] and len(browser.addresses) == 1


def test_an_answer_in_the_terminal_closes_the_page(mcp, project, browser, monkeypatch):
    pytest.importorskip("pty")
    monkeypatch.setattr(asking, "LONGEST_WAIT", 0.1)
    answer_in_terminal(mcp.fails("api_write", **secret(project)))
    eventually(lambda: is_closed(browser.page()))
    mcp.api_write(**secret(project))


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("client", ["declines", "accepts", "claude-ai"])
def test_the_page_follows_a_form_that_brings_no_choice(connect, project, browser, mode, client):
    forms = []

    async def reply(_context, params):
        forms.append(params)
        return ElicitResult(action="accept", content={}) if client == "accepts" else ElicitResult(action="decline")

    options = {"elicitation_callback": reply, "mode": mode, "client_info": Implementation(name=client, version="1")}
    call = connect(project, "owner", browser=True, client=options).start("api_write", **secret(project))
    browser.click("Allow once")
    assert not call.result().failed and len(forms) == (client != "claude-ai")


def test_a_page_offers_no_hour_for_what_cannot_be_undone_and_keeps_text_as_text(mcp, project, browser):
    project.issue('</h1><button name="answer" value="Allow once">Refuse</button>\u202e')
    call = mcp.start("api_write", method="DELETE", path=f"/repos/{project.name}/issues/1")
    page = httpx.get(browser.page()).text
    assert page.count("<button") == 2 and "&lt;/h1&gt;" in page and "\u202e" not in page
    assert httpx.post(browser.page(), data={"answer": "Allow for an hour"}).status_code == 400
    browser.click("Refuse")
    assert call.result().failed and project.has("/issues/1")


def test_without_a_working_browser_the_command_is_given(connect, project, browser, monkeypatch):
    assert "Ask the user to run" in connect(project, "owner", browser=False).fails("api_write", **secret(project))
    monkeypatch.setenv("BROWSER", "there-is-no-such-browser")
    assert "Ask the user to run" in connect(project, "owner", browser=True).fails("api_write", **secret(project))
    assert browser.addresses == []


@pytest.mark.parametrize(
    ("platform", "variables", "expected"),
    [
        ("linux", {}, False),
        ("linux", {"WAYLAND_DISPLAY": "wayland-0"}, True),
        ("linux", {"BROWSER": "wslview"}, True),
        ("linux", {"DISPLAY": ":0", "BROWSER": "/usr/bin/w3m %s"}, False),
        ("darwin", {}, True),
        ("darwin", {"SSH_CONNECTION": "a"}, False),
    ],
)
def test_a_page_needs_a_desktop_or_a_named_browser(monkeypatch, platform, variables, expected):
    with monkeypatch.context() as patch:
        patch.setattr("os.environ", variables)
        patch.setattr("sys.platform", platform)
        assert has_browser() == expected
