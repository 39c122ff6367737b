"""The recorded failures of Woodpecker, and what happens when it is down or a link misleads."""

import statistics

import pytest
from steps import put

from gitea_mcp_py.cli import main
from gitea_mcp_py.setup.clients import known_clients
from lab.proxy import WOODPECKER_PATH, Answer, Fault
from lab.woodpecker import recorded_failures, replay_failure

TOKEN = "a-token-for-woodpecker"
GO_TEST = recorded_failures()["06-go-test-table"]


@pytest.fixture
def session(connect, project, proxy):
    return connect(project, woodpecker_server=proxy.url + WOODPECKER_PATH, woodpecker_token=TOKEN)


@pytest.fixture
def sha(project, proxy):
    pushed = project.push({"a": "1"})
    replay_failure(proxy, project, pushed, GO_TEST)
    return pushed


@pytest.mark.exhaustive
def test_the_cause_of_real_failures_is_shown(project, proxy, session):
    project.push({"a": "1"})
    missed, sizes = [], []
    for name, failure in recorded_failures().items():
        commit = put(project, failure["workflow_files"], new_branch=name)
        replay_failure(proxy, project, commit, failure)
        text = session.get_ci_status(ref=commit)
        sizes.append(len(text.encode()))
        if not all(cause in text for cause in failure["cause"]) or f'step "{failure["step"]}"' not in text:
            missed.append(name)
    assert len(missed) <= 1 and statistics.mean(sizes) < 3_000


def test_without_woodpecker_the_verdict_is_still_given(sha, proxy, session, monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.gitea.woodpecker.SECONDS_TO_ANSWER", 1)
    monkeypatch.setattr("gitea_mcp_py.gitea.transport.RETRY_PAUSES", ())
    for ruling, reason in (
        (Fault.RESET, "cannot be reached"),
        (Fault.STALL, "did not answer in time"),
        (Answer(401), "did not accept WOODPECKER_TOKEN"),
        (Answer(200, b"<html>", {"Content-Type": "text/html"}), "did not answer as Woodpecker's API does"),
        (Answer.of({"id": "new"}), "did not answer as Woodpecker's API does"),
        (Answer(400, TOKEN.encode()), "refused with 400: [token]"),
    ):
        proxy.rule = lambda _, ruling=ruling: ruling
        head, _, note = session.get_ci_status().split("\n")
        assert (
            head.endswith("failing (1 failed)") and note.startswith("There is no log: Woodpecker at") and reason in note
        )


def test_a_link_decides_neither_where_the_token_goes_nor_what_is_read(project, sha, proxy, session, connect):
    assert GO_TEST["cause"][0] in session.get_ci_status()
    assert {seen.headers["authorization"] for seen in proxy.seen} == {f"Bearer {TOKEN}"}
    number, other = GO_TEST["pipeline"]["number"], put(project, {"a": "2"})
    proxy.seen.clear()
    for context, page in (("of another commit", f"1/pipeline/{number}/1"), ("of another project", "2/pipeline/1/1")):
        project.status(other, context, "failure", target_url=f"{proxy.url}/elsewhere/repos/{page}")
    text = session.get_ci_status(ref=other)
    assert "links to no pipeline of this commit" in text and "Log of" not in text
    assert "not on WOODPECKER_SERVER" in session.fails("get_job_log", repo=f"{proxy.url}/elsewhere/repos/1/pipeline/1")
    assert not [seen.path for seen in proxy.seen if "elsewhere" in seen.path or "/repos/2" in seen.path]

    limited = connect(project, woodpecker_server=proxy.url + WOODPECKER_PATH, allowed_repos="other/*")
    refusal = limited.fails("get_job_log", repo=f"{proxy.url}{WOODPECKER_PATH}/repos/1/pipeline/{number}/1")
    assert "GITEA_ALLOWED_REPOS" in refusal and project.name not in refusal


def test_a_configuration_for_another_forge_is_not_awaited(project, mcp):
    project.push({".woodpecker.yml": GO_TEST["workflow_files"].copy().popitem()[1]})
    assert mcp.get_ci_status().endswith("no checks, which is not the same as passing")


def test_init_keeps_the_token_out_of_the_entry_and_doctor_checks_it(signed_in, home, proxy, monkeypatch, capsys):
    proxy.rule = lambda seen: Answer.of({"login": "ada"}) if TOKEN in seen.headers["authorization"] else Answer(401)
    monkeypatch.setenv("WOODPECKER_SERVER", f" {proxy.url}{WOODPECKER_PATH}/api/ ")
    monkeypatch.setenv("WOODPECKER_TOKEN", TOKEN)
    assert main(["init", "--client", "zed", "--yes"]) == 0
    entry = known_clients()["zed"]
    assert TOKEN not in entry.file.read_text(encoding="utf-8") + capsys.readouterr().out
    monkeypatch.setenv("WOODPECKER_TOKEN", "another-token")
    assert main(["doctor"]) == 1 and "did not accept WOODPECKER_TOKEN" in capsys.readouterr().out
    for name in ("WOODPECKER_SERVER", "WOODPECKER_TOKEN"):
        monkeypatch.setenv(name, entry.variables("gitea").get(name, ""))
    monkeypatch.setenv("WOODPECKER_TOKEN_FILE", entry.variables("gitea")["WOODPECKER_TOKEN_FILE"])
    assert main(["doctor"]) == 0 and "Woodpecker signed in as ada" in capsys.readouterr().out
    assert main(["init", "--client", "zed", "--remove"]) == 0
    assert not list(home.rglob("*.woodpecker"))
