"""Where Gitea's versions and Forgejo answer differently, apart from Actions. Each test states the one right result."""

import json
import re

import pytest
from samples import add_lfs_file, b64, numbered
from steps import Pull, create, edit, put

from gitea_mcp_py.cli import main
from gitea_mcp_py.gitea.abilities import Ability, Server, is_known_release
from gitea_mcp_py.gitea.swagger import ApiDescription
from gitea_mcp_py.tools.history import compare
from lab.project import Project, eventually
from lab.proxy import Answer

on_older_servers = pytest.mark.recorded("gitea-1.22", "forgejo-16")
on_newer_gitea = pytest.mark.recorded("gitea-1.27")
on_forgejo = pytest.mark.recorded("forgejo-16")


def open_pull(project, branch="change", **fields):
    number = project.pull(branch, **fields)
    eventually(lambda: project.get(f"/pulls/{number}")["mergeable"])


def fork(project):
    name = project.api("POST", "/forks", {}, user="member")["full_name"]
    eventually(lambda: project.gitea.request("GET", f"/repos/{name}/branches/main", user="member").is_success)
    return name


@pytest.fixture
def head(project):
    """The tip of the branch `change`, which replaces line 10 of 20."""
    project.commit({"a.txt": numbered(20)})
    return project.push({"a.txt": numbered(20).replace("line 10\n", "ten\n")}, branch="change")


@pytest.fixture
def doctor(project, home, capsys):
    def run(token):
        main(["doctor", "--host", project.gitea.host, "--token", token])
        return "".join(capsys.readouterr())

    return run


@on_newer_gitea
def test_a_file_that_starts_with_html_is_read(project, mcp):
    files = {"index.html": "<!DOCTYPE html>\n<p>Hi</p>\n", "README.md": '<div align="center">\nHi\n'}
    project.push(files)
    for path, text in files.items():
        assert mcp.rows("get_file_contents", path=path) == [
            f"{n}\t{line}" for n, line in enumerate(text.splitlines(), 1)
        ]
    assert "Hi" in mcp.api_read(path=f"/repos/{project.name}/media/index.html")


def test_a_login_page_in_place_of_a_file_is_still_recognised(project, proxied, proxy):
    project.push({"index.html": "<p>Hi</p>\n"})
    login = Answer(200, b"<html>Sign in</html>", {"Content-Type": "text/html"})
    proxy.rule = lambda seen: login if "/media/" in seen.path else None
    assert proxied.fails("get_file_contents", path="index.html").startswith("NOT_GITEA")


@pytest.mark.parametrize("status", [403, 500], ids=["from Gitea 1.26", "before"])
def test_a_commit_that_loses_the_race_for_its_branch_is_sent_again(project, proxied, proxy, status):
    project.push({"a": "1"})

    def lose_once(seen):
        if seen.method != "POST" or project.has("/contents/theirs"):
            return None
        put(project, {"theirs": "1"})
        return Answer.of({"message": "cannot lock ref 'refs/heads/main'" if status == 403 else ""}, status)

    proxy.rule = lose_once
    proxied.commit_files(message="Add", branch="main", files=[create("ours")])
    assert project.has("/contents/ours") and project.has("/contents/theirs")


def test_a_first_commit_with_an_executable_can_be_used_at_once(project, mcp):
    mcp.commit_files(message="Start", branch="main", files=[create("run.sh") | {"executable": True}])
    mcp.create_branch(branch="next")
    assert "executable" in mcp.get_file_contents(path="run.sh", ref="next")


@on_newer_gitea
@pytest.mark.needs("remove single assignees")
def test_the_body_of_a_deletion_is_not_the_wanted_state(project, mcp):
    project.issue(assignees=["owner", "member"])
    mcp.api_write(method="DELETE", path=f"/repos/{project.name}/issues/1/assignees", body={"assignees": ["owner"]})
    assert [user["login"] for user in project.get("/issues/1")["assignees"]] == ["member"]


@on_newer_gitea
@pytest.mark.needs("put issues in projects")
def test_an_issue_is_put_in_a_project_and_shows_it(project, mcp):
    project.issue()
    with project.gitea.browser("owner") as web:
        web.post(f"/{project.name}/projects/new", data={"title": "Roadmap"})
    ids = (
        n
        for n in range(1, 20)
        if project.gitea.request("PATCH", f"/repos/{project.name}/issues/1", {"projects": [n]}).is_success
    )
    project_id = next(ids)
    project.issue()
    for query in ("put an issue in a project", "add issue to project board"):
        assert '{"projects": [ID]}' in mcp.search_api(query=query)
    mcp.api_write(method="PATCH", path=f"/repos/{project.name}/issues/2", body={"projects": [project_id]})
    assert f"project Roadmap (id {project_id})" in mcp.get_issue(number=2)


@on_newer_gitea
@pytest.mark.needs("describe a token")
def test_a_narrow_token_tells_its_user_and_scopes(project, connect, doctor):
    token = project.gitea.new_token("member", "write:issue", "read:repository")
    assert (
        "User: @member, with a token for write:issue, read:repository" in connect(project, access_token=token).get_me()
    )
    assert "signed in as member" in doctor(token)
    assert re.search(r"ok +scopes +all\n", doctor(project.gitea.tokens["member"]))


@pytest.mark.recorded("gitea-1.22", "gitea-1.27", "forgejo-16")
def test_doctor_names_the_scopes_that_a_narrow_token_lacks(project, doctor):
    report = doctor(project.gitea.new_token("member", "read:repository"))
    has, _, lacks = re.search(r"scopes +(.*)", report)[1].partition("; it lacks ")
    assert has == "read:repository" and "read:organization" in lacks and "read:notification" in lacks


@on_older_servers
def test_a_narrow_token_does_what_its_scopes_allow(project, connect):
    project.label("bug")
    mcp = connect(project, access_token=project.gitea.new_token("member", "write:repository", "write:issue"))
    assert "bug" in mcp.get_repo()
    mcp.create_issue(title="Crash", labels=["bug"])
    assert [label["name"] for label in project.get("/issues/1")["labels"]] == ["bug"]
    refusal = mcp.fails("list_notifications")
    assert refusal.startswith("SCOPE") and "read:notification" in refusal


def test_a_wiki_that_the_api_cannot_find_is_written_and_read_with_git(project, proxied, proxy):
    """Gitea 1.22 stores a page on the wiki's own branch, and looks for it on master. A recording cannot replay git."""

    def as_on_1_22(seen):
        if seen.path.endswith("/version"):
            return Answer.of({"version": "1.22.6"})
        if "/wiki/" in seen.path:
            proxy.forward(seen)
            return Answer.of({"message": "The target couldn't be found."}, 404)
        return None

    proxy.rule = as_on_1_22 if project.gitea.can("read a wiki on any branch") else lambda _: None
    assert proxied.write_wiki_page(title="Set-up notes", content="One\n").startswith('Created "Set-up notes"')
    assert proxied.write_wiki_page(title="Set-up notes", append="Two\n").startswith("Updated")
    assert "One\nTwo\n" in proxied.get_wiki_page(title="set-up notes")
    assert proxied.rows("get_wiki_page") == ["Set-up notes"]


@on_forgejo
def test_a_rejected_token_is_never_printed(project, connect, doctor, capsys, monkeypatch):
    token = "0123456789abcdef0123456789abcdef01234567"
    outputs = [doctor(token), connect(project, access_token=token).fails("get_me")]
    monkeypatch.setenv("GITEA_ACCESS_TOKEN", token)
    assert main(["init", "--client", "zed", "--yes", "--host", project.gitea.host]) == 1
    outputs.append("".join(capsys.readouterr()))
    for output in outputs:
        assert "did not accept the token" in output and token not in output
        assert "[token]" in output or not project.gitea.is_forgejo


@on_forgejo
def test_the_secret_in_a_webhooks_address_is_shown_nowhere(project, connect):
    config = {"url": "http://127.0.0.1:9/services/T0/hunter2-secret", "content_type": "json"}
    hook = project.api("POST", "/hooks", {"type": "gitea", "config": config})
    mcp, path = connect(project, "owner"), f"/repos/{project.name}/hooks"
    for text in (mcp.api_read(path=path), mcp.api_read(path=f"{path}/{hook['id']}", fields=["id", "config"])):
        assert "http://127.0.0.1:9/[redacted]" in text and "hunter2" not in text


@on_forgejo
def test_two_tags_on_one_commit_are_both_listed(project, mcp):
    project.commit({"a": "1"})
    for tag in ("v1", "v1.2"):
        project.git("tag", tag)
    project.publish()
    eventually(lambda: len(project.get("/tags")) == 2)
    text = mcp.list_refs(kind="tag")
    assert sorted(row.split()[0] for row in text.split("\n")[1:]) == ["v1", "v1.2"] and "could not be read" not in text


@on_forgejo
def test_a_search_finds_only_its_word(project, mcp):
    for title in (
        "Docker fails",
        "Locker room",
        "Got error 1234",
        "Got error 1235",
        "The flag -verbose",
        "Plain",
        "Step 6",
    ):
        project.issue(title)
    eventually(lambda: project.get("/issues?q=step"))
    wanted = {"docker": 1, '"docker"': 1, "1235": 4, "-verbose": 5, "6": 7, "error 1235": 4}
    for query, number in wanted.items():
        assert [row.partition(":")[0] for row in mcp.rows("list_issues", query=query)] == [f"#{number}"], query


@on_forgejo
@pytest.mark.needs("link external assets")
def test_an_external_asset_is_shown_with_its_address(project, mcp):
    project.push({"a": "1"})
    release = project.api("POST", "/releases", {"tag_name": "v1"})
    address = "https://downloads.example.com/app.zip"
    project.api("POST", f"/releases/{release['id']}/assets?name=app.zip", files={"external_url": (None, address)})
    assert mcp.list_releases(tag="v1").endswith(f"Linked {address}: app.zip")
    assert address in mcp.fails("get_attachment", url=f"/{project.name}/releases/download/v1/app.zip")


@on_forgejo
@pytest.mark.needs("enforce quotas")
def test_a_full_quota_is_named(project, connect):
    gitea, group = project.gitea, project.name.partition("/")[2]
    repo = gitea.api("POST", "/user/repos", {"name": group, "auto_init": True}, user="outsider")["full_name"]
    rule = {"name": group, "limit": 0, "subjects": ["size:all"]}
    gitea.api("POST", "/admin/quota/groups", {"name": group, "rules": [rule]}, user="siteadmin")
    gitea.api("PUT", f"/admin/quota/groups/{group}/users/outsider", user="siteadmin")
    text = (
        connect(project, "outsider")
        .call("commit_files", repo=repo, message="Add", branch="main", files=[create("b")])
        .text
    )
    gitea.api("DELETE", f"/admin/quota/groups/{group}", user="siteadmin")
    gitea.api("DELETE", f"/repos/{repo}", user="outsider")
    assert "storage quota of the repository's owner is full" in text and "Send less" not in text


@on_forgejo
@pytest.mark.needs("limit a token to repositories")
def test_a_token_for_one_repository_is_named_as_the_cause(project, connect):
    gitea, (owner, name) = project.gitea, project.name.split("/")
    other = Project(gitea, f"{name}-other", private=False, auto_init=True)
    wanted = {"name": name, "scopes": ["write:repository"], "repositories": [{"owner": owner, "name": name}]}
    token = gitea.http.post("/users/owner/tokens", json=wanted, auth=("owner", gitea.password)).json()["sha1"]
    mcp = connect(project, access_token=token)
    refusals = [
        mcp.fails("api_read", path=f"/repos/{project.name}/hooks"),
        mcp.fails("commit_files", repo=other.name, message="Add", branch="main", files=[create("b")]),
    ]
    assert all("limited to certain repositories" in text and "Ask an owner" not in text for text in refusals), refusals


@on_forgejo
@pytest.mark.lacks("serve logs by id")
def test_a_missing_route_is_never_said_to_need_the_servers_own_version(project, mcp):
    text = mcp.fails("api_read", path=f"/repos/{project.name}/actions/jobs/1/logs")
    assert text.startswith("UNSUPPORTED") and not re.search(r"needs (\w+ \d+); this server is \1\.", text)


@on_forgejo
def test_files_that_the_archive_omits_are_searched_in_few_requests(project, mcp):
    files = {f"src/{number}.txt": f"walrus {number}\n" for number in range(200)}
    project.push(files | {".gitattributes": "src/** export-ignore\n"})
    assert "src/199.txt" in mcp.search_code(pattern="walrus 199")
    assert len(project.gitea.proxy.seen) < 20 or not project.gitea.can("fetch files in batches")


@on_older_servers
def test_a_template_assigns_its_people(project, mcp):
    template = "---\nname: Bug\nabout: It broke\nassignees:\n  - owner\n---\nWhat: [broke?\n"
    project.push({".gitea/ISSUE_TEMPLATE/bug.md": template})
    mcp.create_issue(title="Crash", template="Bug")
    assert [user["login"] for user in project.get("/issues/1")["assignees"]] == ["owner"]


@on_newer_gitea
def test_a_long_discussion_is_whole(project, head, mcp):
    open_pull(project)
    remarks = [f"remark-{index}" for index in range(55)]
    for remark in remarks:
        project.comment(1, remark)
    for tool in ("get_issue", "get_pull_request"):
        assert re.findall(r"remark-\d+", "\n".join(mcp.pages(tool, number=1))) == remarks


@on_older_servers
def test_files_are_renamed_byte_for_byte(project, mcp):
    files = {"old/a.txt": b"caf\xe9\r\n", "old/deep/b.bin": bytes(range(256))}
    project.push(files)
    mcp.commit_files(message="Move", branch="main", files=[{"action": "rename", "path": "old", "new_path": "new"}])
    assert {path: project.read(path.replace("old", "new")) for path in files} == files
    assert not project.has("/contents/old")


@on_older_servers
def test_an_lfs_file_is_edited(project, mcp):
    add_lfs_file(project, "big.dat", "one two")
    mcp.commit_files(message="Count on", branch="main", files=[edit("big.dat", "two", "three")])
    assert project.read("big.dat") == b"one three" and b"size 9" in project.get("/raw/big.dat")


@on_forgejo
def test_a_merge_is_reported_though_its_branch_is_not_deleted(project, head, mcp):
    project.api("POST", "/branch_protections", {"rule_name": "change"})
    open_pull(project)
    text = mcp.call("merge_pull_request", number=1, head_sha=head, delete_branch=True).text
    stored = project.get("/pulls/1")
    assert stored["merged"] and project.head("change") == head
    assert text.startswith("PARTIAL") and stored["merge_commit_sha"][:10] in text and "was deleted" not in text


@pytest.mark.parametrize("version", ["25.5.0", "1.25.5"], ids=["Gitea Enterprise", "Gitea"])
def test_without_an_api_description_the_version_tells_what_a_server_can(project, proxied, proxy, version):
    def rule(seen):
        if seen.path == "/swagger.v1.json" or seen.path.startswith("/api/forgejo"):
            return Answer(404, b"404 page not found\n", {"Content-Type": "text/plain"})
        return Answer.of({"version": version}) if seen.path.endswith("/version") else None

    proxy.rule = rule
    assert proxied.fails("run_workflow", rerun=1).endswith(f"That needs Gitea 1.26; this server is Gitea {version}.")


def test_forgejo_is_known_without_the_suffix_of_its_number(proxied, proxy):
    proxy.rule = lambda seen: Answer.of({"version": "15.0.4"}) if seen.path.endswith("/version") else None
    assert "Server: Forgejo 15.0.4 " in proxied.get_me()


@on_older_servers
def test_reviewers_are_requested_with_a_new_pull_request(project, head, mcp):
    mcp.create_pull_request(head="change", title="Spell ten", reviewers=["owner"])
    assert [user["login"] for user in project.get("/pulls/1")["requested_reviewers"]] == ["owner"]


@on_older_servers
@pytest.mark.lacks("rank protections")
def test_a_protection_that_would_override_another_is_guarded(project, mcp):
    project.push({"a": "1"})
    project.api("POST", "/branch_protections", {"rule_name": "ma*", "required_approvals": 2})
    project.api("PUT", "/collaborators/member", {"permission": "admin"})

    def protect(name):
        body = json.dumps({"rule_name": name, "enable_push": True})
        return mcp.call("api_write", method="POST", path=f"/repos/{project.name}/branch_protections", body=body)

    assert protect("main").text.startswith("BLOCKED")
    assert project.get("/branches/main")["required_approvals"] == 2
    assert not protect("stable").failed
    assert {rule["rule_name"] for rule in project.get("/branch_protections")} == {"ma*", "stable"}


@on_older_servers
def test_a_pull_request_from_a_deleted_fork_is_read(project, head, mcp):
    name = fork(project)
    project.gitea.api("POST", f"/repos/{name}/contents/b", {"content": b64("b"), "branch": "change"}, user="member")
    project.pull("member:change", "Spell ten", user="member")
    project.comment(1, "Any news?")
    project.gitea.api("DELETE", f"/repos/{name}", user="member")
    text = mcp.get_pull_request(number=1)
    assert "Spell ten" in text and "Any news?" in text


@on_forgejo
@pytest.mark.needs("sync forks")
def test_a_fork_may_be_synced(project, mcp):
    project.push({"a": "1"})
    name = fork(project)
    sha = put(project, {"a": "2"})
    eventually(lambda: project.get("/branches/main")["commit"]["id"] == sha)
    mcp.api_write(method="POST", path=f"/repos/{name}/sync_fork")
    assert project.gitea.api("GET", f"/repos/{name}/git/commits/main", user="member")["sha"] == sha


@on_forgejo
@pytest.mark.needs("delete review comments")
def test_a_review_comment_may_be_deleted(project, mcp):
    project.push({"a": "1"})
    pull = Pull(project)
    comment = pull.remark(2, "Why?", "member")
    [review] = pull.get("/reviews")
    mcp.api_write(method="DELETE", path=f"/repos/{project.name}/pulls/1/reviews/{review['id']}/comments/{comment}")
    assert pull.get(f"/reviews/{review['id']}/comments") == []


@pytest.mark.recorded("gitea-1.22")
@pytest.mark.lacks("list tasks")
def test_an_older_gitea_names_the_version_that_is_needed(project, mcp):
    assert mcp.fails("get_job_log", job_id=1).endswith(f"That needs Gitea 1.24; this server is {project.gitea}.")
    assert mcp.fails("list_runs").endswith(f"That needs Gitea 1.23; this server is {project.gitea}.")


def test_a_link_with_the_public_address_is_read_through_another_address(project, proxied, proxy):
    project.issue("A walrus")
    assert proxy.url != project.gitea.host
    assert "A walrus" in proxied.get_issue(repo=project.link("/issues/1"))


def test_a_server_without_a_domain_is_not_taken_for_the_one_on_localhost(project, proxied, proxy):
    project.issue("A walrus")
    addresses = {
        "url": "http://localhost:3000/api/v1/repos/acme/any",
        "html_url": "https://git.example/acme/any",
        "ssh_url": "git@localhost:acme/any.git",
    }
    proxy.rule = lambda seen: Answer.of({"data": [addresses]}) if "/repos/search" in seen.path else None
    assert "A walrus" in proxied.get_issue(repo=f"https://git.example/{project.name}", number=1)
    for start in ("http://localhost:3000/", "git@localhost:"):
        assert proxied.fails("get_issue", repo=f"{start}{project.name}", number=1).startswith("INVALID")


def test_the_version_of_a_known_release_tells_what_its_description_does(gitea):
    version = gitea.api("GET", "/version")["version"]
    if not is_known_release(version):
        pytest.skip("Only the API description tells what this server can do")
    description = ApiDescription.read(gitea.http.get(f"{gitea.url}/swagger.v1.json").json())
    by_version, by_description = Server(version, False, None), Server(version, False, description)
    # On Gitea 1.24, the route of a run's artifacts looks like one that lists runs.
    abilities = set(Ability) - {Ability.LIST_RUNS}
    assert [ability for ability in abilities if by_version.can(ability) != by_description.can(ability)] == []


@pytest.mark.recorded("gitea-1.22", "gitea-1.27", "forgejo-16")
@pytest.mark.parametrize("owner", ["@owner", "@acme/members"])
def test_a_new_pull_request_names_the_code_owner_whom_the_server_has_asked(project, mcp, owner):
    project.push({"CODEOWNERS": f".* {owner}\n"})
    project.push({"a": "a\n"}, branch="change")
    assert f"review requested from {owner}" in mcp.create_pull_request(head="change", title="Add a")


@on_newer_gitea
@pytest.mark.needs("give the diff of a comparison")
def test_many_files_are_compared_without_a_clone_where_the_server_gives_the_diff(project, connect, tmp_path):
    project.push({"old": numbered(30), "kept": "1\n"})
    added = {f"folder/{number}/file": "a\nb\n" for number in range(25)}
    project.push({"old": None, "new": numbered(30), **added}, branch="change")
    project.push({"kept": "2\n"})
    head, *rows = connect(project).compare_commits(base="main", head="change").split("\n")
    assert head.endswith(": 1 commit (base has 1 that head lacks), 26 files, +50 -0")
    assert any("old" in row and "new" in row for row in rows) and not any("kept" in row for row in rows)
    assert list(tmp_path.glob("cache/mirrors/*")) == []


@pytest.mark.needs("send blobs in batches")
def test_a_small_repository_is_searched_without_waiting_for_its_archive(project, proxied, proxy):
    project.push({f"file-{number}": f"text {number}\n" for number in range(40)})
    assert "text 39" in proxied.search_code(pattern="text 39")
    assert not any("/archive/" in seen.path for seen in proxy.seen)


@pytest.mark.needs("give the diff of a comparison")
def test_a_comparison_whose_diff_is_too_large_still_names_its_files(project, mcp, monkeypatch):
    start = project.push({"a": "1\n"})
    project.push({"a": numbered(30)})
    whole = mcp.compare_commits(base=start)
    monkeypatch.setattr(compare, "LARGEST_DIFF_TO_COUNT", 10)
    assert mcp.compare_commits(base=start) == whole
