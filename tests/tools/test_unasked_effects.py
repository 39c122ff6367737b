"""Inputs on which Gitea, or a repeated call, would do something else than the result says."""

import pytest
from histories import hide_git, merge_pull
from steps import Pull, at_write, create, put

from lab.project import eventually

pytestmark = pytest.mark.slow

ON_A_BRANCH = {"message": "Update", "new_branch": "fix", "open_pull_request": True}


@pytest.mark.parametrize("has_git", [True, False])
def test_a_rebase_does_not_silently_erase_a_push(project, connect, proxy, monkeypatch, has_git):
    project.push({"a": "1\n"})
    pull, mcp = Pull(project), connect(project, "owner", host=proxy.url)
    put(project, {"b": "1\n"})
    if not has_git:
        hide_git(monkeypatch)
    at_write(proxy, lambda _: pull.push({"hers": "1\n"}))
    assert mcp.fails("update_pull_request", number=1, rebase=True).startswith("CONFLICT" if has_git else "PARTIAL")
    assert project.read("hers", pull.branch)


@pytest.mark.parametrize(("first", "second"), [("v4.1", "v4"), ("v4", "")])
def test_a_correction_that_is_part_of_the_first_replacement_is_not_called_done(project, mcp, first, second):
    project.push({"a": "checkout@v3\n"})
    mcp.replace_in_files(pattern="v3", replacement=first, **ON_A_BRANCH)
    assert "in another way" in mcp.fails("replace_in_files", pattern="v3", replacement=second, **ON_A_BRANCH)
    assert "0 replacements" in mcp.replace_in_files(pattern="vv3", replacement=second, **ON_A_BRANCH)


def test_a_match_that_follows_a_squash_is_not_called_done(project, mcp):
    project.push({"a": "foo\n"})
    mcp.replace_in_files(pattern="foo", replacement="bar", **ON_A_BRANCH)
    merge_pull(project, 1, "squash")
    put(project, {"a": "bar\nfoo\n"})
    assert "was merged with #1" in mcp.fails("replace_in_files", pattern="foo", replacement="bar", **ON_A_BRANCH)


@pytest.mark.parametrize(("start", "existing"), [("main", "production"), ("production", "main")])
def test_a_new_branch_is_never_one_that_exists_for_other_work(project, mcp, start, existing):
    head = project.push({"a": "foo\n"})
    project.api("POST", "/branches", {"new_branch_name": "production"})
    change = {"pattern": "foo", "replacement": "bar", "message": "Rename", "branch": start, "new_branch": existing}
    assert "already exists" in mcp.fails("replace_in_files", **change) and project.head(existing) == head


def test_a_draft_follows_its_branch_and_not_a_tag_of_that_name(project, mcp):
    project.api("POST", "/tags", {"tag_name": "1.0", "target": project.push({"a": "1\n"})})
    head = project.push({"a": "2\n"}, branch="stable")
    project.git("push", "--quiet", project.remote, "stable:refs/heads/1.0")
    mcp.create_release(tag="1.0.1", target="1.0", draft=True)
    mcp.update_release(tag="1.0.1", draft=False)
    assert project.get("/tags/1.0.1")["commit"]["sha"] == head


def test_a_tag_that_differs_only_in_case_is_not_published(project, mcp):
    project.api("POST", "/tags", {"tag_name": "Rel3", "target": project.push({"a": "1\n"})})
    assert "letter case" in mcp.fails("create_release", tag="rel3") and project.get("/releases") == []


def test_a_request_for_review_is_removed_even_after_its_reviewer_has_commented(project, mcp):
    project.push({"a": "1\n"})
    pull = Pull(project, user="member")
    pull.api("POST", "/requested_reviewers", {"reviewers": ["owner"]}, user="member")
    pull.remark(1, "Why?", user="owner")
    mcp.update_pull_request(number=1, remove_reviewers=["owner"])
    assert pull.requested() == set()


def test_files_that_a_template_loses_are_named(project, connect):
    project.push({".gitignore": ".env*\n", ".env.example": "KEY=\n"})
    project.api("PATCH", "", {"template": True})
    result = connect(project, "owner").call("create_repo", repo=f"{project.name}-copy", template=project.name)
    is_copied = project.gitea.request("GET", f"/repos/{project.name}-copy/contents/.env.example").is_success
    assert result.failed == (not is_copied) == ("Not done: copying .env.example" in result.text)


def test_two_first_commits_start_one_history(project, mcp):
    calls = [mcp.start("commit_files", message="Start", branch=name, files=[create(name)]) for name in ("main", "dev")]
    assert [call.result().failed for call in calls] == [False, True]
    assert eventually(lambda: [branch["name"] for branch in project.get("/branches")]) == ["main"]


def test_a_pull_request_is_not_moved_to_a_branch_that_is_being_deleted(project, mcp):
    project.push({"a": "1\n"})
    pull = Pull(project)
    project.api("POST", "/branches", {"new_branch_name": "old"})
    calls = [mcp.start("update_pull_request", number=1, base="old"), mcp.start("delete_branches", branches=["old"])]
    assert sorted(call.result().failed for call in calls) == [False, True]
    assert project.has(f"/branches/{pull.get()['base']['ref']}")


def test_a_body_of_spaces_erases_nothing(project, mcp):
    project.issue(body="Steps")
    mcp.get_issue(number=1)
    mcp.update_issues(numbers=[1], body=" ", title="Crash")
    assert project.get("/issues/1")["body"] == "Steps"
