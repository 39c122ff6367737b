"""Finding the server, adding a second one, replacing a token, and removing an entry again."""

import asyncio
import io
import json
import tomllib

import platformdirs
import pytest

from gitea_mcp_py.cli import main
from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.gitea.policy.rules import TOKEN_AREAS
from gitea_mcp_py.setup import jsonc
from gitea_mcp_py.setup.clients import config_folder, known_clients
from gitea_mcp_py.setup.questions import find_server


class Terminal(io.StringIO):
    def isatty(self):
        return True


def init_with_answers(monkeypatch, *answers, token=""):
    monkeypatch.setattr("sys.stdin", Terminal("".join(f"{answer}\n" for answer in answers)))
    monkeypatch.setattr("getpass.getpass", lambda _: token)
    assert main(["init", "--client", "cursor"]) == 0
    return known_clients()["cursor"]


def save(client, text):
    client.file.parent.mkdir(parents=True, exist_ok=True)
    client.file.write_bytes(text.encode())


def test_the_server_is_found_from_any_of_its_addresses(project):
    url = project.gitea.url
    for typed in (project.link("/issues/1?x=y"), url.removeprefix("http://"), f"{url}/", project.link(".git")):
        assert asyncio.run(find_server(Settings(), typed)) == url


def test_a_mistake_is_asked_again_and_another_gitea_gets_a_second_entry(home, gitea, odd_gitea, monkeypatch):
    init_with_answers(monkeypatch, "http://127.0.0.1:9", gitea.url, "", token=gitea.tokens["member"])
    client = init_with_answers(monkeypatch, odd_gitea.url, "", "", token=odd_gitea.tokens["member"])
    hosts = [client.variables(name)["GITEA_HOST"] for name in client.settings()["mcpServers"]]
    assert sorted(hosts) == sorted([gitea.url, odd_gitea.url])

    init_with_answers(monkeypatch, "", "", token=gitea.tokens["reader"])  # the address is offered
    assert (config_folder() / "tokens" / "cursor-gitea").read_text(encoding="utf-8").strip() == gitea.tokens["reader"]


def test_teas_login_is_reused_only_if_the_user_agrees(home, gitea, monkeypatch):
    file = platformdirs.user_config_path("tea", appauthor=False, ensure_exists=True) / "config.yml"
    file.write_text(f"logins:\n- name: lab\n  url: {gitea.url}/\n  token: {gitea.tokens['reader']}\n", encoding="utf-8")
    for answer, user in (("no", "member"), ("yes", "reader")):
        init_with_answers(monkeypatch, "", answer, "", token=gitea.tokens["member"])
        assert (config_folder() / "tokens" / "cursor-gitea").read_text(encoding="utf-8").strip() == gitea.tokens[user]


def test_the_prescribed_token_covers_the_tools_and_the_list_names_the_host(connect, project):
    token = project.gitea.new_token("member", *(f"write:{area}" for area in TOKEN_AREAS))
    mcp = connect(project, access_token=token)
    mcp.create_repo(repo=f"made-beside-{project.get()['name']}")
    mcp.api_read(path="/packages/acme")
    mcp.api_write(method="PUT", path="/notifications")
    assert project.gitea.host.partition("://")[2] in mcp.ask("list_tools").tools[0].description


def test_dotted_keys_in_codexs_file_keep_their_meaning(signed_in):
    codex = known_clients()["codex"]
    save(codex, 'mcp_servers.a.command = "a"\nsandbox_mode = "read-only"\n')
    assert main(["init", "--client", "codex", "--yes"]) == 0
    written = tomllib.loads(codex.file.read_text(encoding="utf-8"))
    assert (written["sandbox_mode"], list(written["mcp_servers"])) == ("read-only", ["a", "gitea"])


def test_what_would_keep_a_client_from_starting_us_is_fixed_or_named(signed_in, capsys):
    gemini, desktop = known_clients()["gemini-cli"], known_clients()["claude-desktop"]
    save(gemini, json.dumps({"mcp": {"allowed": ["other"]}}))
    save(desktop, "\ufeff{}")
    for client in (gemini, desktop):
        assert main(["init", "--client", client.key, "--yes"]) == 0
    assert "mcp.allowed" in capsys.readouterr().out and desktop.file.read_bytes().startswith(b"{")
    assert main(["doctor", "--client", "gemini-cli"]) == 1


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("zed", '// mine\n{\n  "context_servers": {\n    "other": {"command": "x"}, // kept\n  },\n}\n'),
        ("gemini-cli", '{"tools": {"allowed": ["mine"]}}'),
        ("opencode", '{"permission": {"bash": "ask"}}'),
        ("codex", '# mine\nmodel = "m"\n\n[mcp_servers.other]\ncommand = "x"\n'),
    ],
)
def test_remove_takes_out_the_entry_its_rules_and_its_token(signed_in, key, text):
    client = known_clients()[key]
    save(client, text)
    assert main(["init", "--client", key, "--yes", "--allow-reads"]) == 0
    assert main(["init", "--client", key, "--remove"]) == 0
    left = client.file.read_text(encoding="utf-8")
    assert "gitea" not in left and all(word in left for word in ("mine", "other", "kept", "bash") if word in text)
    assert list((config_folder() / "tokens").iterdir()) == []


@pytest.mark.parametrize("key", "abc")
@pytest.mark.parametrize(
    "text", ['{"a": 1, "b": [2], "c": {"a": 3}}', '{\r\n "a": 1, // "b",\r\n "b": 2 /* , */ ,\r\n "c": 3,\r\n}']
)
def test_a_member_is_removed_wherever_it_stands(text, key):
    assert jsonc.parse(jsonc.without(text, [key])) == jsonc.changed(jsonc.parse(text), [key], None)
