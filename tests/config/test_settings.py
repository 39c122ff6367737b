import os

import pytest

from gitea_mcp_py.cli import main
from gitea_mcp_py.config.sources import load_settings


@pytest.fixture
def started(monkeypatch):
    """The settings with which a command line would serve."""
    served = []
    monkeypatch.setattr("gitea_mcp_py.cli._serve", lambda settings: served.append(settings) or 0)

    def start(*words, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert main(words) == 0
        return served.pop()

    return start


@pytest.mark.parametrize(
    ("typed", "host"),
    [
        ("git.example.com", "https://git.example.com"),
        (" HTTPS://Git.Example.com/ ", "https://git.example.com"),
        ("http://localhost:3000/api/v1/", "http://localhost:3000"),
        ("example.com:8443/Gitea/api/v1", "https://example.com:8443/Gitea"),
        ("", ""),
    ],
)
def test_a_host_as_people_type_it(started, typed, host):
    assert started(GITEA_HOST=typed).host == host


@pytest.mark.parametrize(
    ("typed", "value"), [("True", True), (" 1", True), ("yes", True), ("false", False), ("", False), (" ", False)]
)
def test_a_switch_as_people_type_it(started, typed, value):
    assert started(GITEA_READONLY=typed).readonly is value


@pytest.mark.parametrize(
    "line",
    [
        "-t stdio --host h -T t -r -k -d -S issue,file -O get_me",
        "-transport=stdio -host h -token=t -read-only -insecure=true -debug -scope issue,file -tools get_me",
        "-H=h --token t --read-only=true --insecure --debug --scope=issue,file, --tools get_me",
    ],
)
def test_the_flags_of_giteas_own_server(started, line):
    s = started(*line.split(), GITEA_HOST="beaten", GITEA_READONLY="false", MCP_MODE="stdio")
    assert (s.host, s.token, s.readonly, s.insecure, s.debug, s.scopes, s.tools) == (
        "https://h",
        "t",
        True,
        True,
        True,
        ("issue", "file"),
        ("get_me",),
    )


def test_the_token_file(started, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf from-file\r\n")
    assert started(GITEA_ACCESS_TOKEN_FILE=str(tmp_path / "token")).token == "from-file"
    assert started(GITEA_ACCESS_TOKEN="from-variable").token == "from-variable"


def test_an_env_file_is_read_only_when_named(started, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_bytes(
        b'\xef\xbb\xbfGITEA_HOST = "file.example"\r\nexport gitea_timeout=5\r\nOTHER=1\r\nMCP_MODE=HTTP\r\n'
    )
    assert started().host == ""
    assert started("--env-file", ".env").mcp_mode == "http"
    monkeypatch.setenv("GITEA_TIMEOUT", "7")
    settings, sources = load_settings({"debug": "true"}, tmp_path / ".env")
    assert (settings.host, settings.timeout) == ("https://file.example", 7)
    assert sources == {"host": "env file", "mcp_mode": "env file", "timeout": "environment", "debug": "flag"}
    assert load_settings({}, entry={"gitea_readonly": "1"})[1] == {"readonly": "client's entry"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITEA_HOST", "https://me:hunter2@example.com"),
        ("GITEA_HOST", "ftp://hunter2"),
        ("GITEA_HOST", "example.com:hunter2"),
        ("GITEA_ACCESS_TOKEN", "token hunter2"),
        ("GITEA_ACCESS_TOKEN_FILE", "hunter2"),
        ("GITEA_EXTRA_HEADERS", '{"X-Key": hunter2}'),
        ("GITEA_EXTRA_HEADERS", '{"X-Key": "hunter2\\nSudo: root"}'),
        ("GITEA_READONLY", "hunter2"),
        ("GITEA_TIMEOUT", "nan"),
        ("GITEA_MAX_OUTPUT_BYTES", "10"),
        ("GITEA_ALLOWED_REPOS", "acme"),
        ("GITEA_ALLOWED_REPOS", ","),
        ("GITEA_DEFAULT_REPO", "app"),
        ("GITEA_UPLOAD_DIR", "no-such-folder"),
        ("GITEA_TOOLS", "issue_read"),
        ("MCP_MODE", "sse"),
    ],
)
def test_an_invalid_value_exits_2_with_one_line(name, value, monkeypatch, capsys):
    monkeypatch.setenv(name, value)
    assert main([]) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert name in error and "hunter2" not in error


@pytest.mark.parametrize("words", [["--tokn", "hunter2"], ["--tokn=hunter2"], ["--env-file", "missing.env"]])
def test_a_bad_flag_exits_2(words, capsys):
    assert main(words) == 2
    error = capsys.readouterr().err
    assert words[0].partition("=")[0] in error and "hunter2" not in error


@pytest.mark.parametrize(
    "broken", ['GITEA_ALLOWED_REPOS="acme/hunter2', "GITEA_READONLY: true", "GITEA_READONLY true", "hunter2"]
)
def test_a_broken_line_of_an_env_file_is_named(broken, tmp_path, capsys):
    (tmp_path / ".env").write_bytes(f"# Mine\r\nGITEA_HOST=h\r\n\r\n{broken}\r\nGITEA_DEBUG=\r\n".encode())
    assert main(["--env-file", str(tmp_path / ".env")]) == 2
    error = capsys.readouterr().err
    assert "line 4 must be NAME=value" in error and "hunter2" not in error


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("GITEA_READ_ONLY", "GITEA_READONLY"),
        ("gitea_scope", "GITEA_SCOPES"),
        ("GITEA_ALLOWED_REPO", "GITEA_ALLOWED_REPOS"),
    ],
)
def test_a_limit_under_a_nearly_right_name_is_not_lost(typed, meant, tmp_path, monkeypatch, capsys):
    (tmp_path / ".env").write_text(f"{typed}=1", encoding="utf-8")
    assert main(["--env-file", str(tmp_path / ".env")]) == 2
    monkeypatch.setenv(typed, "1")
    assert main([]) == 2
    assert capsys.readouterr().err == f"gitea-mcp-py: {typed.upper()} is not a setting. Write {meant}.\n" * 2


@pytest.mark.skipif(os.name == "nt", reason="Windows has no /dev/fd")
def test_an_env_file_that_can_be_read_only_once(started):
    reading, writing = os.pipe()
    os.write(writing, b"GITEA_READONLY=true\n")
    os.close(writing)
    assert started("--env-file", f"/dev/fd/{reading}").readonly is True
    os.close(reading)


def test_the_variables_of_other_programs_are_left_alone(started):
    others = {"GITEA_WORK_DIR": "/srv", "GITEA_TOKEN": "t", "GITEA_SCOPE": "", "GITEA_READ_ONLY": "no"}
    settings = started(**others, GITEA_READONLY="yes")
    assert (settings.readonly, settings.token) == (True, "")
