"""A side is taken only from the conflict that was shown, and a backport is found by any commit in it."""

import pytest
from histories import TEXT, merge_pull, with_line
from steps import Pull, put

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
