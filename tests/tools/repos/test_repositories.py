import subprocess

import pytest
from inline_snapshot import snapshot

from lab.session import in_memory


def test_get_me(connect, project, steady):
    assert steady(connect(project, "reader").get_me()) == snapshot("""\
User: @reader, member of acme
Server: SERVER at HOST, through gitea-mcp-py 0.4.0
Default repository: acme/app
Limits: 24000 bytes a result\
""")


def test_a_narrow_token_works_and_other_calls_name_the_missing_scope(project, connect):
    project.label("bug")
    mcp = connect(project, access_token=project.gitea.new_token("member", "write:issue", "read:repository"))
    assert ("@member" if project.gitea.can("describe a token") else "lacks the scope read:user") in mcp.get_me()
    assert project.name in mcp.search_repos()
    assert project.name in mcp.search_repos(owner="acme")
    assert "Labels: bug" in mcp.get_repo()
    assert "[bug]" in mcp.create_issue(title="T", labels=["bug"])
    assert "read:organization" in mcp.fails("create_issue", title="T", labels=["security"])
    assert mcp.fails("create_repo", repo="acme/never").startswith("SCOPE: The token lacks the scope read:organization.")


def test_without_a_token_public_data_is_read(new_project, connect):
    public, private = new_project(private=False), new_project()
    public.issue("Open to all")
    mcp = connect(public, access_token="")
    assert mcp.get_me().startswith("No token is set")
    assert "Open to all" in mcp.list_issues()
    assert "private and no token is set" in mcp.fails("get_repo", repo=private.name)
    assert mcp.fails("add_comment", number=1, body="Hi").startswith("AUTH: This needs a token.")


def test_a_server_that_shows_nothing_to_strangers_asks_for_a_token(odd_gitea):
    with in_memory(host=odd_gitea.url) as mcp:
        assert mcp.fails("get_me").startswith("AUTH: This needs a token.")


def test_get_repo(new_project, connect, steady):
    project = new_project(description="Shortens links")
    project.push({"README.md": "# Hi\n", "src/main": "x\n"})
    project.label("bug")
    project.issue()
    project.api("POST", "/milestones", {"title": "v2"})
    project.api("POST", "/releases", {"tag_name": "v1"})
    project.api("PATCH", "", {"has_wiki": False})
    assert steady(connect(project).get_repo()) == snapshot("""\
acme/app (private) HOST/acme/app
Description:
```
Shortens links
```
Default branch: main (not protected). Your rights: write.
Open: 1 issue, 0 pull requests
Switched off: wiki
Labels: bug, security
Open milestones: v2
Latest release: v1, DATE
Top folder: src/, README.md\
""")


def test_get_repo_says_what_protects_the_default_branch(project, mcp):
    project.push({"a.txt": "a"})
    rule = {"required_approvals": 2, "enable_status_check": True, "status_check_contexts": ["ci / test"]}
    project.api("POST", "/branch_protections", {"rule_name": "main", **rule})
    assert "main (protected: you cannot push; a merge needs 2 approvals; required checks: ci / test)" in mcp.get_repo()


def test_the_collaborators_are_not_taken_for_all_who_can_write(mcp):
    assert "teams are not among these" in mcp.api_read(path="/repos/{owner}/{repo}/collaborators")


def test_search_repos(new_project, connect):
    wanted, other = new_project(description="An okapi that counts"), new_project(description="An okapi")
    mcp = connect(wanted)

    def names(**arguments):
        return {row.split()[0] for row in mcp.rows("search_repos", **arguments)}

    assert names(query="counts OKAPI") == {wanted.name}
    assert names(query="okapi", owner="acme") == {wanted.name, other.name}
    assert names(query="okapi", owner="reader") == set()
    assert {wanted.name, other.name} <= names()
    assert wanted.name not in connect(wanted, "outsider").search_repos()
    assert mcp.fails("search_repos", owner="acne").startswith("NOT_FOUND")


def test_create_repo(gitea, project, connect):
    member, owner = connect(project), connect(project, "owner")
    assert member.create_repo(repo="member/notes").startswith("Created member/notes (private")
    assert gitea.api("GET", "/repos/member/notes", user="member")["private"] is True
    assert member.fails("create_repo", repo="notes").startswith("CONFLICT")
    assert member.fails("create_repo", repo="acme/by-a-member").startswith("FORBIDDEN")
    assert member.fails("create_repo", repo="reader/theirs").startswith("NOT_FOUND: reader is neither you")

    owner.create_repo(repo="acme/site", description="Our site", private=False)
    made = gitea.api("GET", "/repos/acme/site")
    assert (made["private"], made["description"]) == (False, "Our site")


@pytest.mark.parametrize(
    "form", ["{url}/{name}", "{url}/{name}.git", "{url}/{name}/issues/3", "git@127.0.0.1:{name}.git", " {name}/ "]
)
def test_repo_may_be_a_url(project, mcp, form):
    assert mcp.get_repo(repo=form.format(url=project.gitea.url, name=project.name)).startswith(project.name)


@pytest.mark.parametrize("repo", ["a/../b", "acme/..", "acme", "https://user:hunter2@example.com/acme/app"])
def test_a_bad_repo_is_not_requested(proxied, proxy, repo):
    text = proxied.fails("get_repo", repo=repo)
    assert text.startswith("INVALID: repo must be owner/name") and "hunter2" not in text
    assert {seen.path for seen in proxy.seen} <= {"/api/v1/repos/search?limit=1"}  # which tells Gitea's own address


def test_the_default_repository_is_the_git_remote_on_this_host(project, connect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mcp = connect(project, default_repo="")
    assert mcp.fails("get_repo").startswith("INVALID: No repository was given")
    for command in (
        ["init"],
        ["remote", "add", "origin", "https://example.com/a/b.git"],
        ["remote", "add", "work", project.remote],
    ):
        subprocess.run(["git", *command], check=True, capture_output=True)
    assert mcp.get_repo().startswith(project.name)


def test_a_write_to_a_renamed_repository_still_lands(project, mcp):
    project.issue()
    project.api("PATCH", "", {"name": (name := project.name.split("/")[1] + "-renamed")})
    mcp.add_comment(number=1, body="After the move")
    assert project.gitea.api("GET", f"/repos/acme/{name}/issues/1/comments")[0]["body"] == "After the move"
