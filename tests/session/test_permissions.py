"""The user can allow one write: at a terminal, or in a client that can ask."""

import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult, Implementation, ListRootsResult, Root
from steps import unique

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.session import permissions
from gitea_mcp_py.toolkit.writes.state_checks import is_stricter
from lab.project import Project
from lab.server import UNITS
from lab.session import connected, serving_http
from lab.terminal import allow_command, answer_in_terminal, run_in_terminal

needs_a_terminal = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminal")
PROTOCOLS = pytest.mark.parametrize("mode", ["legacy", "auto"])


def secret(project, name="KEY"):
    return {"method": "PUT", "path": f"/repos/{project.name}/actions/secrets/{name}", "body": {"data": "v\x1b[2K"}}


def secrets_of(project):
    return sorted(found["name"] for found in project.get("/actions/secrets"))


def asking(action, questions, choice="Allow once", **options):
    async def reply(_context, params):
        questions.append(params.message)
        [(name, field)] = params.requested_schema["properties"].items()
        assert params.requested_schema["required"] == [name]
        assert field["enum"][:2] == ["Refuse", "Allow once"] and "default" not in field
        return ElicitResult(action=action, content={name: choice} if choice else {})

    return {"elicitation_callback": reply, **options}


@needs_a_terminal
def test_a_yes_at_the_terminal_lets_the_same_call_pass_once(project, connect, tmp_path):
    mcp = connect(project, "owner", state_dir=tmp_path / "state")
    refusal = mcp.fails("api_write", **secret(project))
    without_terminal = subprocess.run(allow_command(refusal), input=b"y\n", capture_output=True)
    assert without_terminal.returncode == 2 and b"in a terminal" in without_terminal.stderr
    assert mcp.fails("api_write", **secret(project)) == refusal and secrets_of(project) == []

    screen = answer_in_terminal(refusal)
    assert "set the secret KEY of" in screen and f"{project.name}/actions/secrets/KEY" in screen
    assert "\x1b" not in screen
    assert not any(b"secrets/KEY" in file.read_bytes() for file in (tmp_path / "state").iterdir())
    assert mcp.fails("api_write", **secret(project, "OTHER")).startswith("BLOCKED")
    mcp.api_write(**secret(project))
    assert secrets_of(project) == ["KEY"]
    assert mcp.fails("api_write", **secret(project)).startswith("BLOCKED")


@needs_a_terminal
def test_a_no_holds_and_a_period_covers_its_own_rule_only(project, connect):
    mcp = connect(project, "owner")
    answer_in_terminal(mcp.fails("api_write", **secret(project)), "n")
    answer_in_terminal(mcp.fails("api_write", **secret(project, "A")), "y", "--for", "1h")

    assert "The user has refused" in mcp.fails("api_write", **secret(project))
    mcp.api_write(**secret(project, "B"))
    assert secrets_of(project) == ["B"]
    assert mcp.fails("api_write", method="DELETE", path=f"/repos/{project.name}").startswith("BLOCKED")


@needs_a_terminal
def test_a_code_expires(project, connect, monkeypatch):
    monkeypatch.setattr(permissions, "QUESTION_SECONDS", -1)
    refusal = connect(project, "owner").fails("api_write", **secret(project))
    status, _ = run_in_terminal(allow_command(refusal), ("No write is waiting", ""))
    assert status == 1


@PROTOCOLS
@pytest.mark.parametrize(
    ("action", "choice", "result"),
    [
        ("accept", "Allow once", "PUT"),
        ("accept", "Refuse", "The user has refused"),
        ("accept", None, " allow "),
        ("accept", "yes", " allow "),
        ("decline", None, " allow "),
        ("decline", "Allow once", " allow "),
        ("cancel", None, " allow "),
    ],
)
def test_only_a_choice_in_the_clients_form_is_an_answer(project, connect, mode, action, choice, result):
    questions = []
    mcp = connect(project, "owner", client=asking(action, questions, choice, mode=mode))
    assert result in mcp.call("api_write", **secret(project)).text
    assert len(questions) == 1 and "secrets/KEY" in questions[0]
    assert secrets_of(project) == (["KEY"] if result == "PUT" else [])


@PROTOCOLS
def test_a_client_that_never_shows_its_questions_gets_the_command(project, connect, mode):
    questions, desktop = [], Implementation(name="claude-ai", version="1")
    mcp = connect(project, "owner", client=asking("accept", questions, mode=mode, client_info=desktop))
    assert " allow " in mcp.fails("api_write", **secret(project))
    assert questions == []


def test_one_question_covers_every_reason(new_project, connect):
    private, public, questions = new_project(), new_project(private=False), []
    text = "Quarterly payroll exports are signed in Zurich with " + "AKIA" + "Q7ZP4M2XW9TB6RKD"
    private.issue(body=text)
    numbers = [public.issue(), public.issue()]
    mcp = connect(public, client=asking("accept", questions))
    mcp.get_issue(repo=private.name, number=1)

    mcp.update_issues(numbers=numbers, state="closed", comment=text)
    [question] = questions
    assert "real key" in question and private.name in question and text in question
    assert [comment["body"] for comment in public.get("/issues/comments")] == [text, text]


@pytest.mark.slow
def test_over_http_there_is_elicitation_and_no_command(project):
    @contextmanager
    def connect_to(url, **options):
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {project.gitea.tokens['owner']}"})
        with connected(streamable_http_client(url, http_client=http), **options) as mcp:
            yield mcp
            mcp.portal.call(http.aclose)

    with serving_http({"GITEA_HOST": project.gitea.host}) as url:
        with connect_to(url) as silent:
            refusal = silent.fails("api_write", **secret(project))
        assert "GITEA_ALLOW_DANGEROUS=secrets" in refusal and " allow " not in refusal
        with connect_to(url, **asking("accept", [])) as mcp:
            mcp.api_write(**secret(project))
    assert secrets_of(project) == ["KEY"]


def test_a_setting_allows_its_own_kinds_only(project, connect):
    mcp = connect(project, "owner", allow_dangerous=" Secrets, hooks ")
    mcp.api_write(**secret(project))
    assert secrets_of(project) == ["KEY"]
    assert "permission" in mcp.fails("api_write", method="PUT", path=f"/repos/{project.name}/collaborators/outsider")
    with pytest.raises(Failure, match="comma list of access, hooks"):
        connect(project, allow_dangerous="webhooks")


def test_tightening_and_undoing_our_own_work_need_no_permission(new_project, connect):
    project = new_project(private=False, auto_init=True)
    project.api("POST", "/branch_protections", {"rule_name": "main", "required_approvals": 1})
    project.issue()
    theirs = project.api("POST", "/issues/1/assets", files={"attachment": ("theirs.txt", b"x")})
    mcp, path = connect(project, "owner"), f"/repos/{project.name}"

    def protect(**fields):
        return mcp.call("api_write", method="PATCH", path=f"{path}/branch_protections/main", body=fields)

    assert not protect(required_approvals=2, block_on_rejected_reviews=True).failed
    assert protect(required_approvals=1).text.startswith("BLOCKED")
    assert protect(required_approvals=3, enable_push=True).text.startswith("BLOCKED")
    assert project.get("/branch_protections/main")["required_approvals"] == 2

    mcp.upload_attachment(number=1, name="ours.txt", content="x")
    for asset in project.get("/issues/1/assets"):
        mcp.call("api_write", method="DELETE", path=f"{path}/issues/1/assets/{asset['id']}")
    assert [asset["id"] for asset in project.get("/issues/1/assets")] == [theirs["id"]]

    for watcher in ("member", "reader"):  # Gitea would erase them, and that is asked about
        project.api("DELETE", "/subscription", user=watcher)
    mcp.api_write(method="PATCH", path=path, body={"private": True})
    assert project.get()["private"]


def test_an_hour_covers_one_rule_in_one_place(new_project, connect):
    project, other, questions = new_project(), new_project(), []
    mcp = connect(project, "owner", client=asking("accept", questions, "Allow for an hour"))
    mcp.api_write(**secret(project, "A"))
    mcp.api_write(**secret(project, "B"))
    assert len(questions) == 1 and f"also covers setting secrets in {project.name}." in questions[0]

    mcp.api_write(**secret(other))
    mcp.api_write(method="DELETE", path=f"/repos/{project.name}/actions/secrets/A")
    assert len(questions) == 3


def test_an_hour_is_not_granted_for_what_cannot_be_taken_back(new_project, connect, tmp_path):
    private, public, questions = new_project(), new_project(private=False), []
    passage = "Quarterly payroll exports are signed with the offline hardware module kept in Zurich"
    private.issue(body=passage)
    public.issue()
    (tmp_path / "a.txt").write_bytes(b"x")
    mcp = connect(public, "owner", client=asking("accept", questions, "Allow for an hour"))
    mcp.get_issue(repo=private.name, number=1)
    for tool, arguments in (
        ("add_comment", {"number": 1, "body": passage}),
        ("add_comment", {"number": 1, "body": "AKIA" + "Q7ZP4M2XW9TB6RKD"}),
        ("upload_attachment", {"number": 1, "name": "a.txt", "file": str(tmp_path / "a.txt")}),
        ("api_write", {"method": "PATCH", "path": f"/repos/{private.name}", "body": {"private": False}}),
        ("api_write", {"method": "DELETE", "path": f"/repos/{private.name}/issues/1"}),
    ):
        assert "needs the user's permission" in mcp.fails(tool, **arguments)
    assert len(questions) == 5 and not any("for an hour" in question for question in questions)


def test_a_dismissed_question_is_asked_once_where_the_client_has_roots_too(project, connect, tmp_path):
    questions, listings = [], []

    async def list_roots(_context):
        listings.append(True)
        return ListRootsResult(roots=[Root(uri=tmp_path.as_uri())])

    mcp = connect(project, "owner", client=asking("cancel", questions, None, list_roots_callback=list_roots))
    assert " allow " in mcp.fails("api_write", **secret(project))
    assert len(questions) == len(listings) == 1


def test_reading_needs_no_permission_unless_it_returns_a_credential(project, connect):
    mcp = connect(project, "siteadmin")
    assert "member" in mcp.api_read(path="/admin/users", fields=["login"])
    mcp.api_read(path="/user/applications/oauth2")
    method, path = "POST" if project.gitea.series == "gitea-1.27" else "GET", "/actions/runners/registration-token"
    tool, more = ("api_read", {}) if method == "GET" else ("api_write", {"method": method})
    assert "token that registers runners" in mcp.fails(tool, path=f"/repos/{project.name}{path}", **more)


def test_nobody_is_asked_about_what_cannot_be_done(project, connect):
    questions = []
    member, owner = (connect(project, user, client=asking("accept", questions)) for user in ("member", "owner"))
    for method, path in (
        ("DELETE", f"/repos/{project.name}"),
        ("PUT", f"/repos/{project.name}/collaborators/outsider"),
        ("DELETE", "/orgs/acme/members/reader"),
        ("DELETE", "/admin/users/reader"),
    ):
        assert member.fails("api_write", method=method, path=path).startswith("FORBIDDEN")
    assert owner.fails("api_write", method="DELETE", path=f"/repos/{project.name}/hooks/999999").startswith("NOT_FOUND")
    assert questions == []


def test_the_question_and_the_result_name_the_team_and_the_lost_assignments(gitea, connect):
    name, questions = unique("guild"), []
    gitea.api("POST", "/orgs", {"username": name})
    rights = {"name": "Backend", "permission": "write", "units": UNITS, "includes_all_repositories": True}
    team = gitea.api("POST", f"/orgs/{name}/teams", rights)["id"]
    project, kept = Project(gitea, "app", name), Project(gitea, "kept", name)
    kept.api("PUT", "/collaborators/member", {"permission": "write"})
    mcp = connect(project, "owner", client=asking("accept", questions))

    result = mcp.api_write(method="PUT", path=f"/teams/{team}/members/member")
    assert f'add @member to the team "Backend" of {name}?' in questions[0] and "write access to all" in questions[0]
    assert '"Backend"' in result

    for repository in (project, project, kept):
        repository.issue(assignees=["member"])
    result = mcp.api_write(method="DELETE", path=f"/orgs/{name}/members/member")
    assert f"remove @member from the organisation {name}?" in questions[1] and f"{name}/app#2" in questions[1]
    lost = [
        f"{one.name}#{issue['number']}"
        for one in (project, kept)
        for issue in one.get("/issues")
        if not issue["assignees"]
    ]
    assert len(lost) >= 2 and f"removed {len(lost)} assignments of @member: {', '.join(sorted(lost))}." in result


def test_a_local_file_is_sent_with_permission_and_only_as_it_was_shown(new_project, connect, tmp_path):
    project, file, questions = new_project(private=False, auto_init=True), tmp_path / "notes.txt", []
    project.api("POST", "/releases", {"tag_name": "v1"})
    file.write_bytes(b"Some notes\n")
    mcp = connect(project, client=asking("accept", questions))
    mcp.upload_attachment(release="v1", name="notes.txt", file=str(tmp_path / "x" / ".." / "notes.txt"))
    [question] = questions
    assert f"That is {file.resolve()}," in question and "anyone can read" in question and "11 B" in question
    assert [asset["size"] for asset in project.get("/releases/tags/v1")["assets"]] == [11]

    async def swap_the_file(_context, params):
        questions.append(params.message)
        if len(questions) == 2:
            file.write_bytes(b"Other notes, and longer\n")
        return ElicitResult(action="accept", content={"answer": "Allow once"})

    files = [{"action": "create", "path": "notes.txt", "file": str(file)}]
    connect(project, client={"elicitation_callback": swap_the_file}).commit_files(
        message="M", branch="main", files=files
    )
    assert len(questions) == 3 and "24 B" in questions[2] and project.read("notes.txt") == file.read_bytes()


@pytest.mark.parametrize(
    ("name", "strict", "lax"),
    [
        ("enable_bypass_allowlist", False, True),
        ("push_whitelist_usernames", ["a"], ["a", "b"]),
        ("push_whitelist_deploy_keys", False, True),
        ("protected_file_patterns", "a;b", "a"),
        ("unprotected_file_patterns", "", "docs/**"),
        ("enable_merge_whitelist", True, False),
    ],
)
def test_only_a_weakening_of_a_protection_is_questioned(name, strict, lax):
    assert is_stricter(name, lax, strict) and not is_stricter(name, strict, lax)


def test_a_yes_is_for_the_repository_and_not_for_its_name(new_project, connect):
    old, live, questions = new_project(), new_project(), []

    async def rename_meanwhile(_context, params):
        questions.append(params.message)
        if len(questions) == 1:
            old.api("PATCH", "", {"name": unique("older")})
            live.api("PATCH", "", {"name": old.name.partition("/")[2]})
        return ElicitResult(action="accept", content={"answer": "Allow once" if len(questions) == 1 else "Refuse"})

    mcp = connect(old, "owner", client={"elicitation_callback": rename_meanwhile})
    assert "has refused" in mcp.fails("api_write", method="DELETE", path=f"/repos/{old.name}") and old.has("")


def test_a_first_protection_overrules_nothing(project, connect):
    mcp, path = connect(project, "owner"), f"/repos/{project.name}/tag_protections"
    mcp.api_write(method="POST", path=path, body={"name_pattern": "v*", "whitelist_usernames": ["owner"]})
    second = {"name_pattern": "v1*", "whitelist_usernames": ["member"]}
    assert "permission" in mcp.fails("api_write", method="POST", path=path, body=second)
