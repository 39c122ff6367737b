"""What binds git, and what happens where it cannot serve."""

import base64
import logging
import os
import random
import shutil
import ssl
import threading
from contextlib import suppress
from dataclasses import replace

import pytest
import trustme
from histories import TEXT, git_requests, hide_git, needs_a_shell, remote_branches, with_line, wrap_git
from steps import unique

from lab.project import eventually
from lab.proxy import Answer, Fault, running_proxy
from lab.server import running_gitea

pytestmark = pytest.mark.slow

SECRET = "Quarterly payroll exports are signed with the offline hardware module kept in Zurich"
READS = [
    ("blame", {"path": "a"}),
    ("list_commits", {"changed": "main", "ref": "*"}),
    ("list_commits", {"count_by": "file"}),
    ("list_refs", {"merged": True}),
    ("compare_commits", {"base": "main", "head": "fix", "diff": True}),
    ("get_pull_request_diff", {"number": 1, "conflicts": True}),
]
TAKE = [{"path": "a", "take": "theirs"}]


def fill(project):
    project.commit({"a": TEXT, "notes": f"{SECRET}\n" if project.get()["private"] else "", "--output=x": "-h\n"})
    project.git("branch", "old")
    project.push({"a": with_line(5, "fix")}, "Fix", "fix")
    project.push({"a": with_line(5, "main")}, "Mention --output=x")
    project.pull("fix")
    return project


@pytest.fixture(scope="module")
def project(new_project):
    return fill(new_project())


def read_all(mcp):
    return [mcp.succeeds(tool, **arguments) for tool, arguments in READS]


def backport(mcp, **more):
    return mcp.call("cherry_pick", **{"commits": ["fix"], "new_branch": unique("made"), "resolutions": TAKE} | more)


@needs_a_shell
def test_the_token_is_in_no_argument_file_or_log(mcp, project, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    wrap_git(monkeypatch, tmp_path, f'echo "$@" >> {tmp_path}/arguments')
    results = [*read_all(mcp), backport(mcp).text]
    written = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert {"clone", "push"} <= {line.split()[0] for line in (tmp_path / "arguments").read_text("utf-8").splitlines()}
    token = project.gitea.tokens["member"].encode()
    for secret in (token, base64.b64encode(b"git:" + token)):
        assert not any(secret in data for data in [*written, caplog.text.encode(), "".join(results).encode()])


def test_a_redirect_is_not_followed(proxied, proxy, project):
    with running_proxy(project.gitea.port) as elsewhere:
        proxy.rule = lambda seen: (
            Answer(302, headers={"Location": elsewhere.url + seen.path}) if ".git/" in seen.path else None
        )
        assert "302" in proxied.fails("blame", path="a")
    assert elsewhere.seen == []


def test_whoever_has_lost_access_gets_nothing_from_the_mirror(connect, project):
    project.api("PUT", "/collaborators/outsider", {"permission": "read"})
    mcp = connect(project, "outsider")
    read_all(mcp)
    tool, following = mcp.call("list_commits", ref="*", limit=1).following
    project.api("DELETE", "/collaborators/outsider")
    for name, arguments in [*READS, (tool, following), ("blame", {"path": "a", "ref": project.head()})]:
        assert mcp.fails(name, **arguments).startswith("NOT_FOUND")


def test_an_option_stays_text(mcp, project, tmp_path):
    assert "1\t-h" in mcp.blame(path="--output=x")
    assert len(mcp.rows("list_commits", path="--output=x")) == len(mcp.rows("list_commits", query="--output=x")) == 1
    assert len(mcp.rows("list_commits", changed="-h")) == 1
    option = f"--output={tmp_path}/x"
    for name in ("query", "author", "changed"):
        assert mcp.rows("list_commits", **{name: option}) == []
    refused = [
        ("blame", {"path": "a", "ref": option}),
        ("list_commits", {"ref": option, "query": "a"}),
        ("list_refs", {"contains": option}),
        ("compare_commits", {"base": option, "head": "main"}),
        ("get_pull_request_diff", {"number": 1, "since": option}),
        ("cherry_pick", {"commits": [option], "branch": "old"}),
        ("cherry_pick", {"commits": ["fix"], "new_branch": option}),
        ("delete_branches", {"branches": ["--all"]}),
    ]
    for tool, arguments in refused:
        assert mcp.fails(tool, **arguments).startswith(("NOT_FOUND", "INVALID")), arguments
    assert [*tmp_path.rglob("x")] == []


def test_the_users_git_configuration_changes_no_result(connect, project, home, tmp_path, monkeypatch):
    plain = read_all(connect(project, cache_dir=tmp_path / "plain"))
    settings = """
        [diff]\nnoprefix = true\ncontext = 0\n[merge]\nconflictStyle = diff3\n[color]\nui = always
        [blame]\nignoreRevsFile = missing\n[url "file:///none/"]\ninsteadOf = http://
    """
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/attributes").write_text("* binary\n", encoding="utf-8")
    (home / ".gitconfig").write_text(settings, encoding="utf-8")
    variables = {
        "GIT_CONFIG_GLOBAL": str(home / ".gitconfig"),
        "GIT_CONFIG_PARAMETERS": "'diff.context=1'",
        "GIT_DIFF_OPTS": "-u9",
        "GIT_OBJECT_DIRECTORY": str(home),
        "XDG_CONFIG_HOME": str(home / ".config"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert read_all(connect(project)) == plain


def test_the_policy_binds_git(connect, project, proxy):
    elsewhere = connect(project, host=proxy.url, allowed_repos="acme/other", default_repo="acme/other")
    for tool, arguments in READS:
        assert elsewhere.fails(tool, repo=project.name, **arguments).startswith("BLOCKED")
    assert backport(elsewhere, repo=project.name).text.startswith("BLOCKED")
    assert proxy.seen == []

    read_only = connect(project, host=proxy.url, readonly=True)
    assert backport(read_only).text.startswith("BLOCKED")
    assert read_only.fails("delete_branches", branches=["old"]).startswith("BLOCKED")
    assert "5\tmain" in read_only.blame(path="a")
    assert all(seen.path.endswith("/git-upload-pack") for seen in proxy.writes)


def test_private_text_is_not_pushed_to_a_public_repository(connect, new_project, project):
    public = fill(new_project(private=False))
    before, mcp = remote_branches(public), connect(public)
    assert SECRET in mcp.blame(repo=project.name, path="notes")
    leaking = [{"path": "a", "take": "ours", "edits": [{"old_string": "line 30", "new_string": SECRET}]}]
    results = [
        backport(mcp, message=SECRET),
        backport(mcp, resolutions=leaking),
        backport(mcp, new_branch=SECRET.lower().replace(" ", "-")),
        backport(mcp, message=project.gitea.tokens["member"]),
        mcp.call("update_pull_request", number=1, update_branch=True, resolutions=leaking),
    ]
    assert [result.text[:7] for result in results] == ["BLOCKED"] * len(results)
    assert not any(result.is_stop for result in results) and remote_branches(public) == before
    assert backport(mcp).is_stop and not backport(mcp).failed


def is_running(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


@needs_a_shell
@pytest.mark.parametrize("ending", ["cancelled", "out of time"])
@pytest.mark.slow
def test_git_ends_with_its_call(connect, project, tmp_path, monkeypatch, ending):
    connect(project).blame(path="a")
    noted = tmp_path / "pid"
    wrap_git(monkeypatch, tmp_path, f'[ "$1" = blame ] && echo $$ > {noted}.new && mv {noted}.new {noted} && sleep 300')
    started = connect(project, call_seconds=100 if ending == "cancelled" else 2).start("blame", path="a")
    eventually(noted.exists)
    if ending == "cancelled":
        started.cancel()
    else:
        assert started.result().text.startswith("TIMEOUT")
    assert eventually(lambda: not is_running(int(noted.read_text("utf-8"))), seconds=20)


@pytest.mark.slow
def test_a_first_fetch_outlasts_its_call(connect, project, proxy):
    may_go_on = threading.Event()

    def hold(seen):
        if ".git/" in seen.path:
            may_go_on.wait()

    proxy.rule = hold
    mcp = connect(project, host=proxy.url, call_seconds=2)
    assert mcp.fails("blame", path="a").startswith("TIMEOUT")
    may_go_on.set()
    assert eventually(lambda: not mcp.call("blame", path="a").failed)
    assert sum("/info/refs" in seen.path for seen in proxy.seen) == 1


@pytest.mark.parametrize("fault", [Fault.RESET, Fault.CUT_BODY, Answer(502)], ids=["reset", "cut", "502"])
def test_a_fetch_that_breaks_is_tried_again(proxied, proxy, fault):
    faults = [fault]
    proxy.rule = lambda seen: faults.pop() if faults and b"want " in seen.body else None
    assert "5\tmain" in proxied.blame(path="a")
    assert faults == []


@pytest.mark.slow
def test_calls_and_servers_share_one_mirror(connect, project, tmp_path):
    calls = [mcp.start(tool, **arguments) for mcp in (connect(project), connect(project)) for tool, arguments in READS]
    results = [call.result() for call in calls]
    assert [result.text for result in results if result.failed] == []
    assert len([*tmp_path.glob("cache/mirrors/*.git")]) == 1


@pytest.mark.slow
def test_a_damaged_mirror_is_fetched_anew(connect, project, tmp_path):
    def overwrite(pattern, change):
        for file in tmp_path.glob(f"cache/mirrors/*.git/{pattern}"):
            data = change(file.read_bytes())
            file.unlink()
            file.write_bytes(data)

    damages = [
        lambda: overwrite("objects/pack/*.pack", lambda data: data[:100]),
        lambda: overwrite("objects/pack/*.pack", lambda data: data[:12] + b"\0" * (len(data) - 32) + data[-20:]),
        lambda: overwrite("objects/pack/*.idx", lambda _: b""),
        lambda: overwrite("packed-refs", lambda _: b"nonsense\n"),
        lambda: overwrite("config", lambda _: b"[nonsense\n"),
        lambda: overwrite("HEAD", lambda _: b""),
        lambda: shutil.rmtree(tmp_path / "cache"),
    ]
    mcp = connect(project)
    sound = read_all(mcp)
    for number, damage in enumerate(damages):
        for (tool, arguments), expected in [*zip(READS, sound, strict=True)][number % 2 :: 2]:
            damage()
            assert mcp.call(tool, **arguments).text == expected, number


@pytest.mark.slow
def test_a_repository_past_the_limit_is_refused_before_the_fetch(connect, new_project, proxy):
    project = new_project()
    project.push({"a": "1\n", "noise": os.urandom(1_100_000)})
    eventually(lambda: project.get()["size"] > 1_000)
    mcp = connect(project, host=proxy.url, max_mirror_mb=1)
    error = mcp.fails("blame", path="a")
    assert error.startswith("TOO_LARGE") and "GITEA_MAX_MIRROR_MB" in error
    assert len(mcp.rows("list_commits", path="a")) == 1
    assert git_requests(proxy) == []


def assert_only_the_api_serves(mcp, cause):
    assert cause in mcp.fails("blame", path="a")
    assert cause in backport(mcp).text
    assert len(mcp.rows("list_commits", path="a")) == 2
    assert "5+fix" in mcp.compare_commits(base="main", head="fix", diff=True)
    name = unique("made")
    mcp.create_branch(branch=name)
    assert mcp.delete_branches(branches=[name]).startswith("Deleted 1 branch")


def test_without_git(mcp, monkeypatch):
    hide_git(monkeypatch)
    assert_only_the_api_serves(mcp, "none is on the server's PATH")


@needs_a_shell
@pytest.mark.slow
def test_with_an_old_git(mcp, monkeypatch, tmp_path):
    wrap_git(monkeypatch, tmp_path, "echo git version 2.30.2; exit")
    assert_only_the_api_serves(mcp, "is 2.30.2")


def test_behind_a_proxy_that_lets_only_the_api_through(proxied, proxy):
    proxy.rule = lambda seen: Answer(403) if ".git/" in seen.path else None
    assert_only_the_api_serves(proxied, "let /owner/name.git through")


@pytest.mark.slow
def test_with_git_over_http_switched_off(new_project, connect):
    with running_gitea() as gitea:
        project = fill(new_project(gitea))
        gitea.stop()
        settings = gitea.home / "app.ini"
        switched_off = settings.read_text("utf-8").replace("[repository]", "[repository]\nDISABLE_HTTP_GIT = true")
        settings.write_text(switched_off, encoding="utf-8")
        gitea.start()
        assert_only_the_api_serves(connect(project), "DISABLE_HTTP_GIT")


def test_git_trusts_the_private_ca_and_shows_the_client_certificate(project, connect, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {"ca_cert": tmp_path / "ca.pem", "client_cert": tmp_path / "client.pem"}
    authority.cert_pem.write_to_path(files["ca_cert"])
    authority.issue_cert("member").private_key_and_cert_chain_pem.write_to_path(files["client_cert"])
    with running_proxy(project.gitea.port, tls) as proxy:
        result = backport(connect(project, host=proxy.url, **files), new_branch="over-tls")
    assert not result.failed, result.text
    assert project.read("a", "over-tls").decode() == with_line(5, "fix")


def test_git_goes_through_the_users_proxy(project, connect, proxy, monkeypatch):
    proxy.rule = lambda seen: proxy.forward(replace(seen, path=seen.path.removeprefix(project.gitea.url)))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.url)
    assert "Mention" in connect(project).blame(path="a")
    assert any(seen.path.endswith("/git-upload-pack") for seen in proxy.seen)


def test_a_sha256_repository(sha256_project, connect):
    project = fill(sha256_project)
    mcp = connect(project)
    assert "Mention" in read_all(mcp)[0]
    assert not backport(mcp, new_branch="picked").failed
    assert project.read("a", "picked").decode() == with_line(5, "fix")
    mcp.delete_branches(branches=["old"])
    assert not project.has("/branches/old")


def test_the_mirror_that_was_used_longest_ago_makes_room(new_project, connect, tmp_path):
    first, second = new_project(), new_project()
    for seed, project in enumerate((first, second)):
        project.push({"a": TEXT, "noise": random.Random(seed).randbytes(700_000)})
    mcp = connect(first, cache_mb=1)
    for project in (first, second, first):
        for idle in tmp_path.glob("cache/mirrors/*.git"):
            os.utime(idle, (0, 0))
        assert "Change files" in mcp.blame(repo=project.name, path="a")
        assert len(list((tmp_path / "cache" / "mirrors").glob("*.git"))) == 1
