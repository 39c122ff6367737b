"""A call asks for each thing once, and nothing that a guard depends on is kept from one call to the next."""

from collections import Counter

from histories import git_requests
from steps import Pull

from lab.proxy import Answer
from lab.runner import workflow


def repeated(proxy):
    return [path for path, count in Counter(seen.path for seen in proxy.seen).items() if count > 1]


def test_several_issues_share_what_they_have_in_common(proxied, proxy, project):
    for _ in range(3):
        project.issue()
    proxied.get_issue(numbers=[1, 2, 3])
    assert repeated(proxy) == []


def test_a_few_commits_are_compared_without_a_clone(proxied, proxy, project):
    start = project.push({"a": "1\n"})
    project.push({"a": "2\n", "docs/b": "b\n"}, "Second")
    shown = proxied.compare_commits(base=start, head="main")
    assert "Second" in shown and "docs/b" in shown and git_requests(proxy) == []


def test_a_commit_that_has_not_arrived_is_not_remembered_as_having_no_workflows(proxied, proxy, project):
    project.push({".gitea/workflows/ci.yml": workflow("test", on="[pull_request]")})
    pull = Pull(project)
    not_yet = {
        "/git/trees/": Answer.of({"message": "sha not found"}, 400),
        "/git/commits/": Answer.of({"message": "not found"}, 404),
    }
    proxy.rule = lambda seen: next((answer for part, answer in not_yet.items() if part in seen.path), None)
    proxied.call("get_ci_status", pull_number=pull.number)
    proxy.rule = lambda _: None
    proxied.get_ci_status(pull_number=pull.number)
    assert any("/git/blobs/" in seen.path for seen in proxy.seen)


def test_checks_heads_and_access_are_read_again_for_each_merge(connect, project):
    project.push({"a": "a\n"})
    project.api("PUT", "/collaborators/outsider", {"permission": "write"})
    pull, mcp = Pull(project), connect(project, "outsider")
    project.status(pull.sha, "ci", "success")
    assert "passing" in mcp.get_pull_request(number=1)
    project.status(pull.sha, "ci", "failure")
    assert "failing checks" in mcp.fails("merge_pull_request", number=1)
    project.status(pull.sha, "ci", "success")
    pull.push({"b": "b\n"})
    assert "Someone has pushed" in mcp.fails("merge_pull_request", number=1)
    project.api("DELETE", "/collaborators/outsider")
    assert mcp.fails("get_pull_request", number=1).startswith("NOT_FOUND")


def test_visibility_is_read_again_for_each_write(connect, project, new_project):
    secret = "the acquisition of Northwind closes on the ninth of March for forty million euros in cash"
    project.push({"notes": secret})
    other, mcp = new_project(), connect(project)
    mcp.get_file_contents(path="notes")
    mcp.create_issue(repo=other.name, title="While private", body=secret)
    other.api("PATCH", "", {"private": False})
    assert "permission" in mcp.fails("create_issue", repo=other.name, title="Once public", body=secret)
