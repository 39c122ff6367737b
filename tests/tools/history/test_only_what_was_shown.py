"""A write changes only what was shown or named, although colleagues work on the same files."""

import pytest
from histories import TEXT, await_head, merge_pull, with_line
from steps import Pull, edit, no_run_yet, put

from lab.project import eventually
from lab.proxy import Answer
from lab.runner import workflow

pytestmark = pytest.mark.slow

TAKE_THEIRS = [{"path": "a", "take": "theirs"}]


def test_a_conflict_that_came_later_is_shown_before_it_is_resolved(project, mcp):
    project.push({"a": TEXT})
    fix = put(project, {"a": with_line(5, "fix", with_line(25, "fix"))}, new_branch="fix")
    put(project, {"a": with_line(5, "ours")})
    pick = {"commits": [fix], "branch": "main"}
    assert "Conflict in a" in mcp.fails("cherry_pick", **pick)
    head = put(project, {"a": with_line(5, "ours", with_line(25, "a colleague's"))})
    assert "a colleague's" in mcp.fails("cherry_pick", **pick, resolutions=TAKE_THEIRS) and project.head() == head
    mcp.cherry_pick(**pick, resolutions=TAKE_THEIRS)
    assert project.read("a").decode() == with_line(5, "fix", with_line(25, "fix"))


def test_the_conflict_of_a_second_commit_is_shown_too(project, mcp):
    project.push({"a": TEXT})
    first = put(project, {"a": with_line(5, "one")}, new_branch="fix")
    second = put(project, {"a": with_line(5, "one", with_line(25, "two"))}, "fix")
    put(project, {"a": with_line(5, "ours", with_line(25, "also ours"))})
    pick = {"commits": [first, second], "branch": "main"}
    assert "also ours" not in mcp.fails("cherry_pick", **pick)
    assert "also ours" in mcp.fails("cherry_pick", **pick, resolutions=TAKE_THEIRS)
    mcp.cherry_pick(**pick, resolutions=[*TAKE_THEIRS, {"path": "a", "take": "ours"}])
    assert project.read("a").decode() == with_line(5, "one", with_line(25, "also ours"))


def test_a_push_elsewhere_in_the_file_does_not_stop_a_resolution(project, mcp):
    project.push({"a": TEXT})
    pull = Pull(project, files={"a": with_line(5, "ours")})
    put(project, {"a": with_line(5, "theirs")})
    assert "Conflict in a" in mcp.get_pull_request_diff(number=pull.number, conflicts=True)
    put(project, {"a": with_line(5, "theirs", with_line(25, "more"))})
    mcp.update_pull_request(number=pull.number, resolutions=TAKE_THEIRS)
    assert project.read("a", pull.branch).decode() == with_line(5, "theirs", with_line(25, "more"))


def test_both_does_not_guess_whether_a_heading_is_meant_twice(project, mcp):
    project.push({"a": "[tool]\n"})
    fix = put(project, {"a": "[tool]\n[deps]\nflask = 3\n"}, new_branch="fix")
    head = put(project, {"a": "[tool]\n[deps]\nrequests = 2\n"})
    error = mcp.fails("cherry_pick", commits=[fix], branch="main", resolutions=[{"path": "a", "take": "both"}])
    assert 'both sides add "[deps]"' in error and project.head() == head


def test_a_revert_leaves_the_commit_that_a_colleague_picked_before_the_rebase(project, mcp):
    project.push({"a": TEXT})
    hotfix = put(project, {"hotfix": "h\n"}, new_branch="topic", message="Hotfix")
    put(project, {"feature": "f\n"}, "topic", message="Feature")
    number = project.pull("topic")
    put(project, {"other": "o\n"})
    mcp.cherry_pick(commits=[hotfix], branch="main")
    merge_pull(project, number, "rebase")
    eventually(lambda: f"...{project.head()}" in str(project.get("/activities/feeds")))
    mcp.cherry_pick(commits=[f"#{number}"], branch="main", revert=True)
    assert project.has("/contents/hotfix") and not project.has("/contents/feature")


def test_a_diff_waits_for_the_new_merge_base(project, proxied, proxy):
    start = project.push({"a": TEXT})
    pull = Pull(project)
    base = put(project, {"theirs": "t\n"})
    eventually(lambda: project.gitea.request("POST", f"/repos/{project.name}/pulls/{pull.number}/update").is_success)
    eventually(lambda: pull.get()["merge_base"] == base and pull.get()["mergeable"])
    await_head(project, pull.number, project.head(pull.branch))
    stale = iter([Answer.of(pull.get() | {"merge_base": start, "mergeable": False})])
    proxy.rule = lambda seen: (seen.path.endswith(f"/pulls/{pull.number}") and next(stale, None)) or proxy.forward(seen)
    assert "theirs" not in proxied.get_pull_request_diff(number=pull.number)
    assert sum(seen.path.endswith(".diff") for seen in proxy.seen) == 2


def test_a_file_that_changed_since_it_was_read_is_deleted_only_after_a_refusal(project, mcp):
    project.push({"a": "1\n", "b": "1\n"})
    mcp.get_file_contents(paths=["a", "b"])
    mcp.commit_files(message="M", branch="main", files=[edit("b", "1", "2")])
    put(project, {"a": "1\nA colleague's\n"})
    deletion = {"message": "M", "branch": "main", "files": [{"action": "delete", "path": path} for path in "ab"]}
    assert "another version of a." in mcp.fails("commit_files", **deletion) and project.has("/contents/a")
    mcp.commit_files(**deletion)


def test_a_skip_on_another_branch_does_not_stand_for_this_ones_run(project, proxied, proxy):
    sha = project.push({".gitea/workflows/ci.yml": workflow("test", on="{push: {branches: [main]}}")})
    skipped = {"id": 1, "context": "ci / test (push)", "status": "skipped", "created_at": "2026-01-01T00:00:00Z"}
    skipped |= {"updated_at": skipped["created_at"], "creator": None}

    def before_its_own_run(seen):
        path = seen.path.partition("?")[0]
        if path.endswith("/statuses") or "/statuses/" in path:
            return Answer.of([skipped])
        if path.endswith("/status"):
            return Answer.of({"state": "success", "sha": sha, "statuses": [skipped], "total_count": 1})
        return no_run_yet(seen) or proxy.forward(seen)

    proxy.rule = before_its_own_run
    assert "not reported yet: ci.yml" in proxied.get_ci_status(ref="main")


def test_a_fix_that_was_reverted_and_picked_again_says_so(project, mcp):
    project.push({"a": TEXT})
    fix = put(project, {"fix": "f\n"})
    for revert, ending in ((True, "with a revert of it"), (False, "picked again after that"), (True, "revert of it")):
        mcp.cherry_pick(commits=[fix], branch="main", revert=revert)
        assert mcp.rows("list_refs", contains=fix)[0].endswith(ending)


def test_a_partial_backport_and_the_revert_of_a_rebased_pull_request_are_found(project, mcp):
    project.push({"a": TEXT})
    put(project, {"b": "b\n"}, new_branch="stable")
    fix = put(project, {"fix": "f\n", "CHANGES": "c\n"})
    mcp.cherry_pick(commits=[fix], branch="stable", new_branch="backport", glob="!CHANGES")
    put(project, {"more": "m\n"}, "backport", message="More")
    merge_pull(project, number := project.pull("backport", base="stable"), "rebase")
    assert mcp.rows("list_refs", contains=fix, query="stable")[0].endswith("as a backport of some of its files")
    mcp.cherry_pick(commits=[f"#{number}"], branch="stable", revert=True)
    assert mcp.rows("list_refs", contains=fix, query="stable")[0].endswith("with a revert of it")


def test_a_replacement_is_not_repeated_after_many_other_commits(project, mcp):
    project.push({"p": "../x\n"})
    change = {"pattern": "../", "replacement": "../../", "message": "Deeper", "branch": "main"}
    mcp.replace_in_files(**change)
    project.git("pull", project.remote, "main")
    for number in range(35):
        project.commit({"other": f"{number}\n"})
    project.publish()
    assert "already done" in mcp.replace_in_files(**change) and project.read("p") == b"../../x\n"


def test_a_replacement_is_not_repeated_after_a_squash_with_other_changes(project, mcp):
    project.push({"p": "e = g()\nf = 1\n"})
    project.push({"p": "e = g() + 1\nf = 2\n"})
    change = {"pattern": "^(e = .*)$", "replacement": r"\1 + 1", "regex": True, "message": "M", "branch": "main"}
    assert "already done" in mcp.replace_in_files(**change) and project.read("p") == b"e = g() + 1\nf = 2\n"


def test_a_replacement_whose_result_was_changed_again_is_not_called_done(project, mcp):
    project.push({"p": "retries = 1; port = 80, 8080\n"})
    job = {"message": "M", "new_branch": "work"}
    first = {"pattern": "retries = 1", "replacement": "retries = 2", **job}
    mcp.replace_in_files(**first)
    mcp.replace_in_files(pattern="80", replacement="8080", **job)
    assert project.read("p", "work") == b"retries = 2; port = 8080, 8080\n"
    put(
        project,
        {"p": "retries = 3; port = 8080, 8080\n"},
        "work",
        author={"name": "member", "email": "member@example.com"},
    )
    assert "in another way" in mcp.fails("replace_in_files", **first)


def test_brackets_in_a_folders_name_match_no_other_folder(project, mcp):
    project.push({"app/[id]/page.tsx": "old\n", "app/i/page.tsx": "old\n"})
    mcp.replace_in_files(pattern="old", replacement="new", glob="app/[id]/*.tsx", message="M", branch="main")
    assert project.read("app/i/page.tsx") == b"old\n" and project.read("app/[id]/page.tsx") == b"new\n"


def test_a_backport_of_a_merge_is_found_by_a_commit_in_it(project, mcp):
    project.push({"a": TEXT})
    put(project, {"b": "b\n"}, new_branch="stable")
    before = put(project, {"c": "c\n"})
    pull = Pull(project)
    inside = pull.sha
    pull.push({"d": "d\n"})
    merge_pull(project, pull.number)
    mcp.cherry_pick(commits=[f"#{pull.number}"], branch="stable")
    [row] = mcp.rows("list_refs", contains=inside, query="stable")
    assert row.endswith("as a backport") and mcp.rows("list_refs", contains=before, query="stable") == []
