"""Changes from another repository, conflicts that keep both sides, and backports that were squashed."""

import pytest
from steps import Pull, put

from lab.project import eventually

pytestmark = pytest.mark.slow


def test_a_private_fix_reaches_the_public_only_with_permission(project, new_project, connect, mcp):
    project.push({"auth.py": "check = None\n"})
    private = new_project()
    private.push({"auth.py": "check = None\n", "NOTES.md": "Embargoed\n"})
    sha = private.push({"auth.py": "check = verify\n"}, "Verify the signature", "fix")
    eventually(lambda: private.has("/branches/fix"))
    private.pull("fix")
    assert "picked" in mcp.cherry_pick(commits=[f"{private.name}@{sha[:10]}"], new_branch="while-private")
    assert project.read("auth.py", "while-private") == b"check = verify\n"

    project.api("PATCH", "", {"private": False})
    pick = {"commits": [f"{private.name}#1"], "branch": "main"}
    refusal = mcp.fails("cherry_pick", **pick)
    assert "needs the user's permission" in refusal and "Verify the signature" in refusal
    assert project.read("auth.py") == b"check = None\n"
    connect(project, allow_private_to_public=True).cherry_pick(**pick)
    assert project.read("auth.py") == b"check = verify\n" and not project.has("/contents/NOTES.md")


def test_both_keeps_only_what_the_picked_commit_added(project, mcp):
    project.push({"CHANGES": "# Changes\n- start\n"})
    project.push({"CHANGES": "# Changes\n- for stable\n- start\n"}, branch="stable")
    project.push({"CHANGES": "# Changes\n- a feature\n- start\n"})
    fix = project.push({"CHANGES": "# Changes\n- the fix\n- a feature\n- start\n"})
    mcp.cherry_pick(commits=[fix], branch="stable", resolutions=[{"path": "CHANGES", "take": "both"}])
    assert project.read("CHANGES", "stable") == b"# Changes\n- for stable\n- the fix\n- start\n"


def test_a_backport_is_found_after_its_pull_request_was_squashed(project, mcp):
    project.push({"a": "1\n"})
    project.push({"b": "1\n"}, branch="stable")
    fix = Pull(project)
    mcp.merge_pull_request(number=1, head_sha=fix.sha)
    mcp.cherry_pick(commits=["#1"], branch="stable", new_branch="backport")
    project.pull("backport", base="stable")
    mcp.merge_pull_request(number=2, head_sha=project.head("backport"), style="squash", delete_branch=True)
    project.api("POST", "/tags", {"tag_name": "v1.1", "target": "stable"})
    [row] = mcp.rows("list_refs", kind="tag", contains="#1")
    assert row.startswith("v1.1 ") and row.endswith("as a backport")


def test_a_link_compares_with_a_fork(project, mcp):
    project.push({"a": "1\n"})
    fork = project.api("POST", "/forks", {}, user="member")["full_name"]
    change = {"content": "Mgo=", "new_branch": "topic"}
    eventually(
        lambda: project.gitea.request("POST", f"/repos/{fork}/contents/b", json=change, user="member").is_success
    )
    put(project, {"c": "3\n"})
    text = mcp.compare_commits(repo=project.link("/compare/main...member:topic"))
    assert "1 commit (base has 1 that head lacks)" in text and text.endswith("\nb (added) +1 -0")


def test_both_keeps_the_lines_that_two_additions_share(project, mcp):
    view = "@login_required\ndef {}(request):\n    return audit(request)\n".format
    project.push({"views.py": "import app\n"})
    project.push({"views.py": f"import app\n{view('one')}"}, branch="stable")
    other = project.push({"views.py": f"import app\n{view('two')}"})
    mcp.cherry_pick(commits=[other], branch="stable", resolutions=[{"path": "views.py", "take": "both"}])
    assert project.read("views.py", "stable").decode() == f"import app\n{view('one')}{view('two')}"


def test_a_number_in_a_picked_message_keeps_its_meaning(project, new_project, mcp):
    other = new_project()
    pick = {"commits": [f"{other.name}@{other.push({'b': '1'}, 'Fix it, closes #1')}"], "branch": "main"}
    assert "is empty" in mcp.fails("cherry_pick", **pick)
    project.push({"a": "1"})
    mcp.cherry_pick(**pick)
    assert project.get("/commits")[0]["commit"]["message"].startswith(f"Fix it, closes {other.name}#1\n")


def test_a_part_of_a_fix_and_a_revert_are_named(project, mcp):
    project.push({"a": "1\n"})
    project.push({"b": "1\n"}, branch="stable")
    fix = Pull(project)
    fix.push({"second": "2\n"})
    mcp.merge_pull_request(number=1, head_sha=fix.sha)
    link = project.link(f"/pulls/1/files/{fix.sha}..{fix.sha}")
    assert "only some commits" in mcp.fails("cherry_pick", commits=[link], branch="stable")
    mcp.cherry_pick(commits=[fix.sha], branch="stable")
    mcp.cherry_pick(commits=["#1"], branch="main", revert=True)
    rows = {row.split()[0]: row.partition(", ")[2] for row in mcp.rows("list_refs", contains="#1")}
    assert rows == {"main": "with a revert of it", "stable": "as a backport of its last commit"}
