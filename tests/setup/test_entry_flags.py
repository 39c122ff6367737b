"""init and doctor read the arguments of a client's entry as the server reads them."""

import json
import re
import sys

import pytest
from mcp import StdioServerParameters

from gitea_mcp_py.cli import main
from lab.session import connected


@pytest.fixture(scope="module")
def project(new_project):
    return new_project()


@pytest.fixture
def entry_with(signed_in, home, gitea):
    """Writes Cursor's entry, and gives its file."""
    (home / "limits.env").write_text("GITEA_READONLY=true\n", encoding="utf-8")
    (home / "scopes.env").write_text("GITEA_SCOPES=issue\n", encoding="utf-8")

    def write(words, host=gitea.url):
        flags = [word.format(home=home, host=gitea.url) for word in words.split()]
        variables = {"GITEA_HOST": host, "GITEA_ACCESS_TOKEN": gitea.tokens["member"]}
        entry = {"command": sys.executable, "args": ["-m", "gitea_mcp_py", *flags], "env": variables}
        file = home / ".cursor" / "mcp.json"
        file.parent.mkdir()
        file.write_text(json.dumps({"mcpServers": {"gitea": entry}}), encoding="utf-8")
        return file

    return write


@pytest.mark.parametrize(
    ("words", "may_commit", "may_comment"),
    [
        ("--env-file {home}/limits.env", False, False),
        ("--env-file={home}/scopes.env", False, True),
        ("--read-only false", True, True),
    ],
)
def test_a_second_init_keeps_the_limits_as_they_are(entry_with, words, may_commit, may_comment):
    file = entry_with(words)
    assert main(["init", "--client", "cursor", "--yes"]) == 0
    entry = json.loads(file.read_bytes())["mcpServers"]["gitea"]
    with connected(StdioServerParameters(command=entry["command"], args=entry["args"], env=entry["env"])) as mcp:
        offered = {tool.name for tool in mcp.ask("list_tools").tools}
    assert ("commit_files" in offered, "add_comment" in offered) == (may_commit, may_comment)


@pytest.mark.parametrize(
    ("words", "is_limited"),
    [
        ("--env-file {home}/limits.env", True),
        ("--read-only", True),
        ("--read-only false", False),
        ("--read-only=false", False),
    ],
)
def test_doctor_counts_the_tools_of_the_entry(entry_with, capsys, words, is_limited):
    entry_with(words)
    assert main(["doctor", "--client", "cursor"]) == 0
    offered, everything = re.search(r"(\d+) of (\d+) offered", capsys.readouterr().out).groups()
    assert (offered != everything) == is_limited


@pytest.mark.parametrize("words", ["--host {host}", "--host={host}", "-H {host}"])
def test_doctor_takes_the_host_from_the_entrys_flag(entry_with, gitea, capsys, words):
    entry_with(words, host="")
    assert main(["doctor", "--client", "cursor"]) == 0
    assert f"reached {gitea.url}" in capsys.readouterr().out


@pytest.mark.parametrize("words", [["doctor"], ["init", "--yes"]], ids=lambda words: words[0])
@pytest.mark.parametrize("client", ["", " ", "emacs"])
def test_a_client_without_a_name_is_one_line(signed_in, capsys, words, client):
    assert main([*words, "--client", client]) != 0
    [line] = "".join(capsys.readouterr()).splitlines()
    assert "client" in line
