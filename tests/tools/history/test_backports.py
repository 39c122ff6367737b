"""list_refs says how much of a change each branch or tag has."""

import time

import pytest
from histories import merge_pull
from steps import new_branch, put

pytestmark = pytest.mark.slow


def merged_pull(project, style):
    """Merge a pull request of two commits, which add the files "one" and "two"."""
    put(project, {"one": "1\n"}, new_branch="fix", message="One")
    put(project, {"two": "2\n"}, "fix", message="Two")
    put(project, {"other": "o\n"})
    merge_pull(project, project.pull("fix"), style)
    return {commit["commit"]["message"].strip(): commit["sha"] for commit in project.get("/commits")}


def remarks(mcp, contains):
    return {row.split()[0]: row.partition(", ")[2] for row in mcp.rows("list_refs", contains=contains)}


def test_a_rebased_pull_request_is_all_of_its_commits(project, mcp):
    project.push({"a": "a\n"})
    part, whole, singly = (new_branch(project) for _ in range(3))
    commits = merged_pull(project, "rebase")
    mcp.cherry_pick(commits=[commits["Two"]], branch=part)
    mcp.cherry_pick(commits=["#1"], branch=whole)
    mcp.cherry_pick(commits=[commits["One"], commits["Two"]], branch=singly)
    mcp.cherry_pick(commits=[commits["One"]], branch="main", revert=True)
    backports = {whole: "as a backport", singly: "as a backport"}
    assert remarks(mcp, "#1") == {
        "main": "with a revert of part of it",
        part: "with only 1 of its 2 commits",
        **backports,
    }
    assert remarks(mcp, commits["One"]) == {"main": "with a revert of it", **backports}


def test_a_pick_or_revert_of_some_files_counts_for_the_commits_that_changed_them(project, mcp):
    project.push({"a": "a\n"})
    stable, commits = new_branch(project), merged_pull(project, "merge")
    mcp.cherry_pick(commits=["#1"], branch=stable, glob="one")
    mcp.cherry_pick(commits=["#1"], branch="main", glob="two", revert=True)
    assert remarks(mcp, "#1") == {"main": "with a revert of part of it", stable: "as a backport of some of its files"}
    assert remarks(mcp, commits["One"]) == {"fix": "", "main": "", stable: "as a backport"}
    assert remarks(mcp, commits["Two"]) == {"fix": "", "main": "with a revert of it"}


def test_the_first_release_is_the_one_that_was_published_first(project, mcp):
    project.push({"a": "a\n"})
    stable, fix = new_branch(project), put(project, {"fix": "f\n"}, dates={"committer": "2024-01-01T00:00:00Z"})
    mcp.cherry_pick(commits=[fix], branch=stable)
    project.api("POST", "/releases", {"tag_name": "v1.1", "target_commitish": stable})
    time.sleep(1.1)  # Gitea keeps whole seconds
    project.api("POST", "/releases", {"tag_name": "v0.9", "target_commitish": "main"})
    assert [row.split()[0] for row in mcp.rows("list_refs", kind="tag", contains=fix)] == ["v1.1", "v0.9"]
