"""Which refs hold a commit, which branches are merged, and deleting them."""

import pytest
from histories import branch_with, commit_as, fetched, hide_git, merge_pull, remote_branches
from steps import new_branch, put

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    commit_as(project, "Ann", {"a": "1\n"}, date="2024-01-01")
    project.git("tag", "v0.9")
    project.fix = commit_as(project, "Ann", {"a": "2\n"}, date="2024-02-01")
    project.git("tag", "v1.9")
    project.git("tag", "v1.10")
    project.git("branch", "behind")
    project.git("branch", "ancient", "main~1")
    commit_as(project, "Ann", {"a": "3\n"}, date="2024-03-01")
    project.git("tag", "-a", "a-late-one", "-m", "Annotated")
    project.git("tag", "of-a-blob", "main:a")
    project.publish()
    project.pulls = {}
    for name in ("squashed", "continued", "open"):
        branch_with(project, name, {name: "1\n"}, {name: "2\n"})
        project.pulls[name] = project.pull(name)
    merge_pull(project, project.pulls["squashed"], "squash")
    merge_pull(project, project.pulls["continued"], "squash")
    put(project, {"later": "1\n"}, "continued")
    project.api("POST", "/branch_protections", {"rule_name": "ancient"})
    return project


def names(mcp, **arguments):
    return [row.split()[0] for row in mcp.rows("list_refs", **arguments)]


def test_the_first_tag_that_holds_a_commit_is_its_first_release(mcp, project):
    assert names(mcp, kind="tag", contains=project.fix[:8]) == ["v1.9", "v1.10", "a-late-one"]
    assert (
        mcp.rows("list_refs", kind="tag", contains=project.fix)[-1].split()[1] == project.git("rev-parse", "main")[:10]
    )


def test_the_branches_that_hold_a_commit_or_a_pull_request(mcp, project):
    assert (
        names(mcp, contains=project.fix)
        == project.git("branch", "--format=%(refname:short)", "--contains", project.fix).split()
    )
    assert names(mcp, contains=f"#{project.pulls['squashed']}") == ["main"]
    assert names(mcp, contains=f"#{project.pulls['open']}") == ["open"]
    assert names(mcp, contains=f"#{project.pulls['open']}", kind="tag") == []


def test_a_squashed_branch_is_merged_unless_it_went_on(mcp, project):
    assert names(mcp, merged=True) == ["ancient", "behind", "squashed"]
    assert mcp.rows("list_refs", merged=True)[-1].endswith(f"by #{project.pulls['squashed']}")


def test_one_obstacle_keeps_every_branch(mcp, project):
    before = remote_branches(project)
    obstacles = {"main": "default", "ancient": "protected", "open": "used by the open #", "continued": "not merged"}
    for name, why in obstacles.items():
        error = mcp.fails("delete_branches", branches=["behind", name], unmerged=name != "continued")
        assert error.startswith("CONFLICT: Nothing was deleted.") and why in error
    assert mcp.fails("delete_branches", branches=["behind", "behnd"]).startswith("NOT_FOUND")
    assert remote_branches(project) == before


@pytest.mark.parametrize("has_git", [True, False])
def test_deleted_branches_can_be_restored_from_their_shas(mcp, project, monkeypatch, has_git):
    if not has_git:
        hide_git(monkeypatch)
    before = remote_branches(project)
    doomed = {f"copy/é-{has_git}": before["squashed"], f"old-{has_git}": before["behind"]}
    for name, sha in doomed.items():
        mcp.create_branch(branch=name, from_ref=sha)
    assert mcp.rows("delete_branches", branches=list(doomed)) == [f"{name} {sha}" for name, sha in doomed.items()]
    assert remote_branches(project) == before


def test_an_unmerged_branch_goes_only_if_that_is_asked(mcp, project):
    name = new_branch(project)
    sha = put(project, {"b": "1\n"}, name)
    assert "unmerged" in mcp.fails("delete_branches", branches=[name])
    assert sha in mcp.delete_branches(branches=[name], unmerged=True)
    assert name not in remote_branches(project)
    mcp.create_branch(branch=name, from_ref=sha)
    assert fetched(project, name) == sha


def test_a_reader_deletes_nothing(connect, project):
    assert "may only read" in connect(project, "reader").fails("delete_branches", branches=["behind"])
    assert "behind" in remote_branches(project)
