"""A call asks for each thing once, and nothing that a guard depends on is kept from one call to the next."""

import re
import threading
import time
from collections import Counter

import pytest
from histories import git_requests
from steps import Pull, at_write

from gitea_mcp_py.gitea.models import Repository
from lab.proxy import Answer
from lab.runner import workflow

pytestmark = pytest.mark.slow


def repeated(proxy):
    return [path for path, count in Counter(seen.path for seen in proxy.seen).items() if count > 1]


def test_several_issues_share_what_they_have_in_common(proxied, proxy, project):
    for _ in range(3):
        project.issue()
    proxied.get_issue(numbers=[1, 2, 3])
    assert repeated(proxy) == []


@pytest.mark.parametrize("user", ["owner", "member", "reader"])
def test_a_pull_request_holds_the_same_settings_as_its_repository(project, user):
    project.push({"a": "a\n"})
    pull = Pull(project)
    project.gitea.flush_queues()
    settings = [pull.get(user=user)["base"]["repo"], project.get(user=user)]
    assert Repository.model_validate(settings[0]) == Repository.model_validate(settings[1])


def test_the_settings_are_read_with_each_pull_request_and_not_beside_it(proxied, proxy, project):
    project.push({"a": "a\n"})
    Pull(project)
    proxied.get_pull_request(number=1)
    proxied.review_pull_request(number=1, event="comment", body="First.")
    assert not any(seen.path.endswith(project.name) for seen in proxy.seen)
    project.api("PATCH", "", {"archived": True})
    assert "is archived" in proxied.fails("review_pull_request", number=1, event="comment", body="Second.")


def test_the_diff_of_a_known_head_is_downloaded_beside_the_pull_request(proxied, proxy, project):
    project.push({"a": "a\n"})
    Pull(project)
    proxied.get_pull_request(number=1)
    both_have_arrived = threading.Barrier(2, timeout=10)

    def meet(seen):
        if seen.path.endswith(("/pulls/1", "/pulls/1.diff")):
            both_have_arrived.wait()

    proxy.rule = meet
    assert "+three" in proxied.get_pull_request_diff(number=1)


@pytest.mark.parametrize("change", ["a push", "a new base", "a push that is not processed yet"])
def test_an_early_diff_is_dropped_if_it_may_be_an_old_one(proxied, proxy, project, change):
    main = project.push({"a": "a\n"})
    pull = Pull(project)
    proxied.get_pull_request(number=1)
    stale = {".diff": Answer(200, b"diff --git a/stale b/stale\n--- a/stale\n+++ b/stale\n@@ -1 +1 @@\n-a\n+b\n")}
    if change == "a push":
        pull.push({"b": "b\n"})
    elif change == "a new base":
        project.api("POST", "/branches", {"new_branch_name": "next"})
        pull.api("PATCH", "", {"base": "next"})
    else:
        stale["refs%2Fpull"] = Answer.of(project.get(f"/git/commits/{main}"))
    proxy.rule = lambda seen: next((stale.pop(part) for part in list(stale) if part in seen.path), None)
    shown = proxied.get_pull_request_diff(number=1)
    assert not stale and "+three" in shown and "stale" not in shown


def test_a_batch_names_the_issue_whose_write_was_dropped(proxied, proxy, project):
    [bug] = project.label("bug")
    numbers = [project.issue(labels=[bug] if number == 5 else []) for number in range(1, 6)]
    proxy.rule = lambda seen: Answer.of([]) if seen.path.endswith("/issues/2/labels") else None
    text = proxied.fails("update_issues", numbers=numbers, add_labels=["bug"])
    assert text.startswith("PARTIAL: Updated 4 of 5")
    assert "#2: Gitea accepted the request, but stored none of it.\n  Not done: labels" in text
    assert [bool(project.get(f"/issues/{number}")["labels"]) for number in numbers] == [True, False, True, True, True]


def test_two_batches_on_the_same_issues_both_end(connect, proxy, project):
    """The first batch holds #1 and #2 and waits for #3. The second could hold #3 and wait for those."""
    project.label("bug")
    numbers = [project.issue() for _ in range(3)]
    mcp, calls = connect(project, host=proxy.url, call_seconds=10), []

    def start_second_batch(_):
        calls.append(mcp.start("update_issues", numbers=numbers, due_date="2030-01-02"))
        time.sleep(1)

    at_write(proxy, start_second_batch)
    mcp.update_issues(numbers=numbers, add_labels=["bug"])
    assert not calls[0].result().failed
    assert all(issue["labels"] and issue["due_date"] for issue in project.get("/issues"))


def test_a_refused_issue_is_not_blamed_for_the_writes_of_another(proxied, proxy, project):
    proxy.rule = lambda seen: Answer.of({"message": "no"}, 422) if b"Third" in seen.body else None
    plan = [{"title": "First"}, {"title": "Second", "blocked_by": ["First"]}, {"title": "Third"}]
    text = proxied.fails("create_issues", issues=plan)
    assert text.startswith("PARTIAL: Created 2 of 3") and "had accepted" not in text


def test_new_issues_do_not_wait_for_the_read_back_of_earlier_ones(proxied, proxy, project):
    last_is_sent = threading.Event()

    def hold_first_read_back(seen):
        if b"Third" in seen.body:
            last_is_sent.set()
        is_held = seen.path.endswith("/issues/1")
        return Answer.of({"message": "not now"}, 403) if is_held and last_is_sent.wait(10) else None

    proxy.rule = hold_first_read_back
    text = proxied.fails("create_issues", issues=[{"title": "First"}, {"title": "Second"}, {"title": "Third"}])
    assert text.startswith("OUTCOME_UNKNOWN: Created 2 of 3")
    assert re.search(r'"First": Gitea accepted .* could not be read back', text)
    assert [issue["title"] for issue in project.get("/issues")] == ["Third", "Second", "First"]


def test_a_request_is_read_back_before_the_next_one_is_sent(proxied, proxy, project):
    number = project.issue()
    [label] = project.label("bug")
    path = f"/repos/{project.name}/labels/{label}"
    second_is_sent, overlaps = threading.Event(), []

    def delay_read_back(seen):
        if seen.path.endswith("/reactions"):
            second_is_sent.set()
        elif seen.method == "GET" and seen.path.endswith(path) and proxy.writes:
            overlaps.append(second_is_sent.wait(1))

    proxy.rule = delay_read_back
    requests = [
        {"method": "PATCH", "path": path, "body": {"description": "A fault"}},
        {"method": "POST", "path": f"/repos/{project.name}/issues/{number}/reactions", "body": {"content": "eyes"}},
    ]
    assert proxied.api_write(requests=requests).startswith("Done: 2 of 2")
    assert overlaps == [False]


def test_a_folder_is_listed_once_for_each_commit_and_never_without_access(connect, proxy, project):
    project.push({"a": "one\n"})
    project.api("PUT", "/collaborators/outsider", {"permission": "read"})
    mcp = connect(project, "outsider", host=proxy.url)
    assert mcp.get_file_contents(path="a") == mcp.get_file_contents(path="a")
    assert sum("/git/trees/" in seen.path for seen in proxy.seen) == 1
    head = project.push({"a": None, "b": "two\n"})
    assert "two" in mcp.get_file_contents(path="b") and mcp.fails("get_file_contents", path="a").startswith("NOT_FOUND")
    project.api("DELETE", "/collaborators/outsider")
    assert "There is no repository" in mcp.fails("get_file_contents", path="c", ref=head)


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
    mcp.create_issue(repo=other.name, title="While private", body=secret.partition(" closes")[0])
    other.api("PATCH", "", {"private": False})
    assert "permission" in mcp.fails("create_issue", repo=other.name, title="Once public", body=secret)
