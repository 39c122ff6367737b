"""Each way of not reaching Gitea has its own message, with the cure."""

import asyncio
import socket
import ssl
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import trustme

from gitea_mcp_py.gitea.http.connection import Connection
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import API
from lab.proxy import Answer, Fault, Seen, running_proxy
from lab.server import free_port
from lab.session import in_memory

HTML = {"Content-Type": "text/html"}


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.gitea.transport.RETRY_PAUSES", (0, 0, 0))


def test_without_a_host_the_tools_are_listed_and_say_what_to_do():
    with in_memory(access_token="a-token-for-nobody") as mcp:
        assert mcp.ask("list_tools").tools
        assert mcp.fails("get_me").startswith("SETUP: No Gitea is configured.")


def test_an_unknown_host_name(monkeypatch):
    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    with in_memory(host="gitea.invalid") as mcp:
        assert (
            mcp.fails("get_me") == "UNREACHABLE: The host name of https://gitea.invalid is not known. Check GITEA_HOST."
        )


def test_a_refused_connection(project, connect):
    mcp = connect(project, host=f"http://127.0.0.1:{free_port()}")
    assert "was refused. Check that Gitea is running" in mcp.fails("get_me")
    assert mcp.fails("add_comment", number=1, body="x").startswith("UNREACHABLE")


def test_https_to_a_plain_port(project, connect):
    assert "start GITEA_HOST with http://" in connect(project, host=project.gitea.url.removeprefix("http://")).fails(
        "get_me"
    )


def test_a_wrong_sub_path(project, connect):
    mcp = connect(project, host=project.gitea.url + "/git")
    for tool in ("get_me", "get_repo", "list_issues", "get_repository_tree"):
        assert mcp.fails(tool).startswith("NOT_GITEA")


def test_a_sub_path(project, connect, proxy):
    proxy.rule = lambda seen: proxy.forward(Seen(seen.method, seen.path.removeprefix("/git"), seen.headers, seen.body))
    assert (
        connect(project, host=f"{proxy.url}/git/api/v1/")
        .create_issue(title="T")
        .endswith(f"{proxy.url}/git/{project.name}/issues/1")
    )


@pytest.mark.parametrize(
    "answer", [Answer(200, b"<html>Sign in</html>", HTML), Answer(302, headers={"Location": "/sso/login"})]
)
def test_a_login_page_in_place_of_json(proxied, proxy, answer):
    proxy.rule = lambda _: answer
    for tool, arguments in (("list_issues", {}), ("add_comment", {"number": 1, "body": "x"})):
        text = proxied.fails(tool, **arguments)
        assert text.startswith("NOT_GITEA") and "login page" in text and "GITEA_EXTRA_HEADERS" in text


def test_a_bad_token(project, connect):
    text = connect(project, access_token="0123456789abcdef").fails("list_issues")
    assert text.startswith("AUTH: Gitea did not accept the token") and "0123456789abcdef" not in text


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority


@pytest.fixture
def tls(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


def test_a_private_certificate(project, connect, tls, tmp_path, monkeypatch):
    with running_proxy(project.gitea.port, tls) as proxy:
        text = connect(project, host=proxy.url).fails("get_me")
        assert text.startswith("TLS: The certificate") and "GITEA_CA_CERT" in text
        assert proxy.seen == []
        assert "@member" in connect(project, host=proxy.url, ca_cert=tmp_path / "ca.pem").get_me()
        assert "@member" in connect(project, host=proxy.url, insecure="True").get_me()
        assert (
            connect(project, host=proxy.url, ca_cert=__file__)
            .fails("get_me")
            .startswith("TLS: GITEA_CA_CERT cannot be loaded")
        )


def test_a_client_certificate(project, connect, authority, tls, tmp_path):
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(tls)
    ours = authority.issue_cert("client.example.com")
    ours.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    ours.private_key_pem.write_to_path(tmp_path / "key.pem")
    with running_proxy(project.gitea.port, tls) as proxy:
        settings = {"host": proxy.url, "ca_cert": tmp_path / "ca.pem"}
        assert "GITEA_CLIENT_CERT" in connect(project, **settings).fails("get_me")
        assert (
            "@member"
            in connect(project, **settings, client_cert=tmp_path / "cert.pem", client_key=tmp_path / "key.pem").get_me()
        )


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="this platform has no Unix sockets")
def test_a_unix_socket(project, connect):
    with tempfile.TemporaryDirectory() as folder, running_proxy(project.gitea.port, unix_socket=Path(folder, "s")):
        assert "@member" in connect(project, host="", unix_socket=Path(folder, "s")).get_me()


def test_proxy_variables_apply(project, connect, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    connect(project).get_repo()
    assert proxy.seen[0].path == f"{project.gitea.url}/api/v1/repos/{project.name}"


def test_a_download_elsewhere_gets_no_token_header_or_cookie(project, connect, proxy):
    project.push({"a.txt": "here\n"})
    with running_proxy(0) as store:
        store.rule = lambda _: Answer(200, b"from the store\n", {"Set-Cookie": "who=me"})
        proxy.rule = lambda seen: (
            Answer(307, headers={"Location": f"{store.url}/object?signed=1"}) if "/media/" in seen.path else None
        )
        mcp = connect(project, host=proxy.url, extra_headers='{"X-Gate": "open sesame"}')
        for _ in range(2):
            assert mcp.rows("get_file_contents", path="a.txt") == ["1\tfrom the store"]
    assert all(seen.headers["x-gate"] == "open sesame" for seen in proxy.seen)
    assert all(not {"authorization", "x-gate", "cookie"} & seen.headers.keys() for seen in store.seen)


def test_a_login_page_elsewhere_is_not_the_download(proxied, proxy):
    with running_proxy(0) as login:
        login.rule = lambda _: Answer(200, b"<html>Sign in</html>", HTML)
        proxy.rule = lambda _: Answer(302, headers={"Location": login.url})
        assert proxied.fails("get_attachment", url="/attachments/00000000-0000-0000-0000-000000000000").startswith(
            "NOT_GITEA"
        )


def test_the_api_is_not_followed_to_another_origin(proxied, proxy):
    with running_proxy(0) as other:
        proxy.rule = lambda seen: Answer(301, headers={"Location": other.url + seen.path})
        assert f"redirects to {other.url}. If that is Gitea, make it GITEA_HOST." in proxied.fails(
            "add_comment", number=1, body="x"
        )
        assert other.seen == []


PASSING_FAULTS = [
    Fault.RESET,
    Fault.LOST_ANSWER,
    Fault.CUT_BODY,
    Fault.STALL,
    Answer(502, b"<html>", HTML),
    Answer(504),
]


@pytest.mark.parametrize("fault", [*PASSING_FAULTS, Answer(429, headers={"Retry-After": "0"})], ids=str)
def test_a_read_is_retried(project, connect, proxy, fault):
    project.issue("Found")
    faults = [fault]
    proxy.rule = lambda _: faults.pop() if faults else None
    assert "Found" in connect(project, host=proxy.url, timeout=2).list_issues()


@pytest.mark.parametrize("fault", PASSING_FAULTS, ids=str)
def test_a_write_is_sent_once_and_succeeds_only_if_it_is_stored(project, connect, proxy, fault):
    project.issue()
    proxy.rule = lambda seen: fault if seen.method == "POST" else None
    result = connect(project, host=proxy.url, timeout=2).call("add_comment", number=1, body="Once")
    is_stored = fault in (Fault.LOST_ANSWER, Fault.CUT_BODY)
    assert result.text.startswith("Commented" if is_stored else "OUTCOME_UNKNOWN")
    assert (len(proxy.writes), len(project.get("/issues/1/comments"))) == (1, is_stored)


def test_a_long_retry_after_is_passed_on(proxied, proxy):
    proxy.rule = lambda _: Answer(429, headers={"Retry-After": "120"})
    assert proxied.fails("list_issues").endswith("It asks us to wait 120 s.")
    assert len(proxy.seen) == 1


def test_a_call_ends_in_time_and_accounts_for_its_write(project, connect, proxy):
    proxy.rule = lambda _: Fault.STALL
    mcp = connect(project, host=proxy.url, call_seconds=1)
    assert mcp.fails("list_issues").startswith("TIMEOUT")
    project.issue()
    proxy.rule = lambda seen: Fault.STALL if seen.method == "POST" else None
    mcp = connect(project, host=proxy.url, call_seconds=3)
    text = mcp.fails("add_comment", number=1, body="x")
    assert text.startswith("OUTCOME_UNKNOWN") and "Sent, but not answered: POST" in text


@pytest.mark.parametrize("body", [b"null", b"", b"plain words", b'{"message": ""}', b"[1]"])
def test_any_error_body_gives_a_coded_error(proxied, proxy, body):
    proxy.rule = lambda _: Answer(500, body, {"Content-Type": "application/json"})
    assert proxied.fails("list_issues").startswith("SERVER: Gitea answered 500 to GET /repos/")


def test_a_request_that_is_cancelled_at_any_step_of_its_answer_leaves_no_connection_open():
    async def cancel_at_each_step(proxy):
        connection, port = Connection(proxy.url, timeout=10), urlsplit(proxy.url).port

        async def read(has_answer):
            async with connection.open(Request("GET", API / "version"), "") as reply:
                has_answer.set()
                await reply.read()

        for steps in range(20):
            has_answer = asyncio.Event()
            reading = asyncio.create_task(read(has_answer))
            await has_answer.wait()
            for _ in range(steps):
                await asyncio.sleep(0)
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)
        await asyncio.sleep(0)
        left = [one for one in psutil.Process().net_connections() if one.raddr and one.raddr.port == port]
        await connection.close()
        return left

    with running_proxy(0) as proxy:
        proxy.rule = lambda _: Answer.of({})
        assert len(asyncio.run(cancel_at_each_step(proxy))) <= 1
