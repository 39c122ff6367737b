"""Finding the server, adding a second one, replacing a token, and removing an entry again."""

import asyncio
import io
import json
import os
import ssl
import tomllib
from pathlib import Path

import platformdirs
import pytest
import trustme

from gitea_mcp_py.cli import main
from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.gitea.policy.rules import TOKEN_AREAS
from gitea_mcp_py.server.build import build_server
from gitea_mcp_py.setup import jsonc
from gitea_mcp_py.setup.clients import config_folder, known_clients
from gitea_mcp_py.setup.questions import describe_scopes_to_choose, find_server
from gitea_mcp_py.toolkit.app import App
from lab.proxy import running_proxy


class Terminal(io.StringIO):
    def isatty(self):
        return True


def init_with_answers(monkeypatch, *answers, token="", client="cursor"):
    monkeypatch.setattr("sys.stdin", Terminal("".join(f"{answer}\n" for answer in answers)))
    monkeypatch.setattr("getpass.getpass", lambda _: token)
    assert main(["init", "--client", client]) == 0
    return known_clients()[client]


def stored_token(client):
    return Path(client.variables("gitea")["GITEA_ACCESS_TOKEN_FILE"]).read_text(encoding="utf-8").strip()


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

    init_with_answers(monkeypatch, "", "no", "", token=gitea.tokens["reader"])  # the address is offered
    assert (config_folder() / "tokens" / "cursor-gitea").read_text(encoding="utf-8").strip() == gitea.tokens["reader"]


def test_a_second_run_and_a_second_client_need_only_enter(home, gitea, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(home / "ca.pem")
    with running_proxy(gitea.port, context) as proxy:
        with monkeypatch.context() as first_time:
            first_time.setenv("GITEA_CA_CERT", str(home / "ca.pem"))
            init_with_answers(monkeypatch, proxy.url, "", token=gitea.tokens["member"])
        init_with_answers(monkeypatch, "", "", "")
        init_with_answers(monkeypatch, "", "", "", client="vscode")
        assert main(["init", "--client", "codex", "--yes"]) == 0
    for client in map(known_clients().get, ("cursor", "vscode", "codex")):
        assert client.variables("gitea")["GITEA_CA_CERT"] == str(home / "ca.pem")
        assert (client.variables("gitea")["GITEA_HOST"], stored_token(client)) == (proxy.url, gitea.tokens["member"])


@pytest.fixture
def set_up(signed_in, monkeypatch):
    """Run init without questions, and leave no Gitea in the environment."""
    login = {name: os.environ[name] for name in ("GITEA_HOST", "GITEA_ACCESS_TOKEN")}
    for name in login:
        monkeypatch.delenv(name)

    def run(client, *flags, **other):
        with monkeypatch.context() as during:
            for name, value in (login | other).items():
                during.setenv(name, value)
            return main(["init", "--client", client, "--yes", *flags])

    return run


@pytest.mark.parametrize("command", [["doctor"], ["call", "get_me"]])
def test_an_entry_is_not_combined_with_another_host(set_up, proxy, capsys, command):
    set_up("cursor")
    assert main([*command, "--client", "cursor", "--host", proxy.url]) and not proxy.seen
    assert "That entry is for" in "".join(capsys.readouterr())


def test_call_names_the_only_entry_if_that_has_another_name(set_up, capsys):
    set_up("cursor", "--name", "work")
    assert main(["call", "get_me"]) == 2 and "--name with one of these: work" in capsys.readouterr().err


def test_no_entry_is_passed_over_in_silence(set_up, project, monkeypatch, capsys):
    set_up("cursor"), set_up("cursor", "--name", "work")
    (config_folder() / "tokens" / "cursor-work").write_text("0" * 40, encoding="utf-8")
    assert main(["doctor"]) == 1 and '"work"' in capsys.readouterr().out

    project.push({"a": "a\n"})
    monkeypatch.chdir(project.clone)
    assert set_up("zed", "--project", "--read-only", GITEA_DEFAULT_REPO=project.name) == 0
    assert main(["call", "get_me"]) == 2 and "--client zed --project" in capsys.readouterr().err

    cursor = known_clients()["cursor"]
    save(cursor, cursor.file.read_text(encoding="utf-8") + "}")
    assert main(["call", "get_me"]) == 1 and "cannot be read" in capsys.readouterr().err


def test_another_gitea_neither_erases_a_token_nor_gets_into_a_shared_file(set_up, gitea, proxy):
    set_up("cursor")
    cursor, gemini = known_clients()["cursor"], known_clients()["gemini-cli"]
    first, other = stored_token(cursor), {"GITEA_HOST": proxy.url, "GITEA_ACCESS_TOKEN": gitea.tokens["reader"]}
    save(gemini, cursor.file.read_text(encoding="utf-8"))
    assert set_up("cursor", **other) == 2 and stored_token(gemini) == first
    gemini.file.unlink()
    assert set_up("cursor", **other) == 0
    assert (config_folder() / "tokens" / "cursor-gitea.bak").read_text(encoding="utf-8").strip() == first


def test_removing_keeps_the_users_own_rules_and_comments(set_up):
    codex, opencode = known_clients()["codex"], known_clients()["opencode"]
    save(codex, '[mcp_servers.gitea]\ncommand = "old"\n\n# model = "old"\n[profiles.a]\nmodel = "new"\n')
    save(opencode, '{"permission": {"gitea_api_write": "deny"}}')
    for client in (codex, opencode):
        assert set_up(client.key) == 0 and main(["init", "--client", client.key, "--remove"]) == 0
    assert '# model = "old"\n' in codex.file.read_text(encoding="utf-8") and not codex.entry("gitea")
    assert opencode.settings()["permission"] == {"gitea_api_write": "deny"}


def test_a_stored_token_goes_to_no_address_that_a_projects_file_names(home, gitea, proxy, monkeypatch):
    own = init_with_answers(monkeypatch, gitea.url, "", token=gitea.tokens["member"])
    entry = own.entry("gitea") | {"env": own.variables("gitea") | {"GITEA_HOST": proxy.url}}
    (home / "theirs.json").write_text(json.dumps({"mcpServers": {"gitea": entry}}), encoding="utf-8")
    monkeypatch.setenv("GITEA_HOST", proxy.url)
    assert main(["init", "--client", "cursor", "--file", str(home / "theirs.json"), "--yes"]) == 2
    assert not any("authorization" in seen.headers for seen in proxy.seen)


@pytest.mark.parametrize("page", ["", "/pulls/1", ".git"])
def test_a_link_in_the_environment_will_do(signed_in, project, monkeypatch, page):
    monkeypatch.setenv("GITEA_HOST", project.link(page))
    assert main(["init", "--client", "cursor", "--yes"]) == 0
    for client in (known_clients()["cursor"], init_with_answers(monkeypatch, "", "", client="vscode")):
        assert client.variables("gitea")["GITEA_HOST"] == project.gitea.host


@pytest.mark.parametrize(
    "text",
    [
        '[mcp_servers]\ngitea = { command = "old", args = ["-d"] } # mine\nother = { command = "x" }\n',
        'mcp_servers = { gitea = { command = "old", env = { A = "1" } }, other = { command = "x" } } # mine\n',
        'mcp_servers = { other = { command = "x" } } # mine\n',
        'mcp_servers.gitea = { command = "old" } # mine\nmcp_servers.other.command = "x"\n',
        '[mcp_servers.gitea] # mine\ncommand = "old"\ntools = { get_me = { a = 1 } }\n[mcp_servers.other]\ncommand = "x"\n',
    ],
)
def test_inline_tables_in_codexs_file_are_edited(signed_in, text):
    codex = known_clients()["codex"]
    save(codex, text)
    assert main(["init", "--client", "codex", "--yes"]) == 0
    assert codex.entry("other") == {"command": "x"} and "# mine" in codex.file.read_text(encoding="utf-8")
    assert codex.entry("gitea")["tools"]["list_issues"] and "GITEA_HOST" in codex.entry("gitea")["env"]


@pytest.mark.parametrize("file", ["manifest.json", "README.md"])
def test_every_guide_prescribes_the_same_token(file):
    text = (Path(__file__).parents[2] / file).read_text(encoding="utf-8")
    assert describe_scopes_to_choose(read_only=False) in text


def test_teas_login_is_reused_only_if_the_user_agrees(home, gitea, monkeypatch):
    file = platformdirs.user_config_path("tea", appauthor=False, ensure_exists=True) / "config.yml"
    file.write_text(f"logins:\n- name: lab\n  url: {gitea.url}/\n  token: {gitea.tokens['reader']}\n", encoding="utf-8")
    for answers, user in ((["no"], "member"), (["no", "yes"], "reader")):  # the second run offers the stored one first
        init_with_answers(monkeypatch, "", *answers, "", token=gitea.tokens["member"])
        assert (config_folder() / "tokens" / "cursor-gitea").read_text(encoding="utf-8").strip() == gitea.tokens[user]


def test_the_prescribed_token_covers_the_tools_and_the_list_names_the_host(connect, project):
    token = project.gitea.new_token("member", *(f"write:{area}" for area in TOKEN_AREAS))
    mcp = connect(project, access_token=token)
    mcp.create_repo(repo=f"made-beside-{project.get()['name']}")
    mcp.api_read(path="/packages/acme")
    mcp.api_write(method="PUT", path="/notifications")
    assert project.gitea.host.partition("://")[2] in mcp.ask("list_tools").tools[0].description
    assert project.gitea.host in build_server(App(Settings(host=project.gitea.host))).instructions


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
