from types import SimpleNamespace

import pytest
from histories import TEXT, branch_with, commit_as, fetched, merge_pull, remote_branches, tree_of, with_line
from inline_snapshot import snapshot
from samples import PNG, add_link, make_executable
from steps import at_write, unique

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 5\n"
CRLF = TEXT.replace("\n", "\r\n")


@pytest.fixture(scope="module")
def project(new_project):
    """main never moves: each test has branches of its own."""
    project = new_project()
    attributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
    project.push({"a": TEXT, "b": "b\n", "crlf": CRLF, "logo.png": PNG, ".gitattributes": attributes}, "Start")
    return project


def scene(project, ours, *theirs):
    """A branch to write to, and commits of another."""
    branch = unique("release")
    [tip] = branch_with(project, branch, ours)
    return SimpleNamespace(branch=branch, tip=tip, commits=branch_with(project, unique("fix"), *theirs))


def read(project, branch, path):
    return project.git("show", f"{fetched(project, branch)}:{path}")


def test_a_pick_is_what_git_makes_and_keeps_every_kind_of_entry(mcp, project, steady):
    [tip] = branch_with(
        project, "kinds", {"a": None, "moved/a": with_line(1, "ours"), "kept.bin": POINTER.format("0" * 64)}
    )
    project.git("checkout", "-b", "kinds-fix", "main")
    make_executable(project, "b")
    add_link(project, "link", "120000", "a")
    add_link(project, "module", "160000", "1" * 40)
    files = {
        "a": with_line(30, "theirs"),
        "crlf": CRLF.replace("line 7", "seven"),
        "logo.png": PNG + b"\0",
        "new.bin": POINTER.format("1" * 64),
        "--é [x].txt": "odd\n",
    }
    fix = commit_as(project, "Zoë Quill", files, "Fix it\n\n# And say why.")
    project.git("push", project.remote, "kinds-fix")
    project.git("checkout", "kinds")
    project.git("cherry-pick", fix)

    assert steady(mcp.cherry_pick(commits=[fix[:8]], branch="kinds")) == snapshot("""\
Committed to acme/app kinds HOST/acme/app/commit/SHA
sha picked: Fix it
8 files changed, 8 insertions(+), 2 deletions(-)\
""")
    made = fetched(project, "kinds")
    assert tree_of(project, made) == tree_of(project, "kinds")
    assert project.git("log", "-1", "--format=%P|%an %ae %as|%ce|%B", made).strip() == (
        f"{tip}|Zoë Quill zoë@example.com 2024-01-01|member@example.com|"
        f"Fix it\n\n# And say why.\n\n(cherry picked from commit {fix})"
    )
    mcp.cherry_pick(commits=[made], branch="kinds", revert=True)
    assert tree_of(project, fetched(project, "kinds")) == tree_of(project, tip)


@pytest.mark.parametrize("style", ["merge", "squash", "rebase", "rebase-merge", "fast-forward-only"])
@pytest.mark.slow
def test_a_pull_request_is_backported_and_reverted_whole(mcp, project, style):
    base, head, release = unique("base"), unique("head"), unique("release")
    branch_with(project, base, {"before": "1\n"})
    start = base if style == "fast-forward-only" else "main"
    branch_with(project, head, {"a": with_line(1, "one")}, {"c": "c\n"}, {"b": None}, start=start)
    number = project.pull(head, base=base)
    project.api("PATCH", "", {"has_pull_requests": True, "allow_fast_forward_only_merge": True})
    merge_pull(project, number, style)

    mcp.cherry_pick(commits=[f"#{number}"], new_branch=release)
    assert project.git("diff", "main", fetched(project, release)) == project.git("diff", start, head)
    assert f'Revert "A change (#{number})"' in _reverted(mcp, project, number, base)
    assert tree_of(project, fetched(project, base)) == tree_of(project, base)


def _reverted(mcp, project, number, branch):
    mcp.cherry_pick(commits=[f"#{number}"], branch=branch, revert=True)
    return project.git("log", "-1", "--format=%s", fetched(project, branch))


def test_commits_are_applied_in_their_order_and_only_once(mcp, project):
    at = scene(project, {"c": "c\n"}, {"a": with_line(5, "first")}, {"a": with_line(5, "second")})
    mcp.cherry_pick(commits=at.commits[::-1], branch=at.branch)
    made = fetched(project, at.branch)
    assert (read(project, at.branch, "a"), project.git("rev-parse", f"{made}~2").strip()) == (
        with_line(5, "second"),
        at.tip,
    )
    again = mcp.cherry_pick(commits=at.commits[1:], branch=at.branch, new_branch="never")
    assert again.startswith("No commit") and "already applied" in again and "never" not in remote_branches(project)
    assert "already applied" in mcp.cherry_pick(commits=[at.tip], branch=at.branch)

    mcp.cherry_pick(commits=at.commits, branch=at.branch, revert=True, message="Undo both")
    undone = fetched(project, at.branch)
    assert project.git("log", "--format=%s", f"{made}..{undone}") == "Undo both\n"
    assert tree_of(project, undone) == tree_of(project, at.tip)


def test_a_conflict_changes_nothing_and_says_how_to_go_on(mcp, project, steady):
    at = scene(project, {"a": with_line(5, "ours")}, {"c": "c\n"}, {"a": with_line(5, "theirs")})
    before = remote_branches(project)
    error = mcp.fails("cherry_pick", commits=at.commits, branch=at.branch)
    assert steady(error).replace(at.branch, "release") == snapshot("""\
CONFLICT: Nothing was written: sha conflicts in a. ours is release, and theirs is sha. Give resolutions: for each path, take "ours", "theirs" or "both", or edits that change the text with its markers.
Conflict in a from line 2:
```
line 2
line 3
line 4
<<<<<<< ours
ours
=======
theirs
>>>>>>> theirs
line 6
line 7
line 8
```\
""")
    half = {"path": "a", "edits": [{"old_string": "<<<<<<< ours\nours\n=======\n", "new_string": ""}]}
    assert "marker is left" in mcp.fails("cherry_pick", commits=at.commits, branch=at.branch, resolutions=[half])
    needless = [{"path": "a", "take": "ours"}, {"path": "b", "take": "ours"}]
    assert "has no conflict" in mcp.fails("cherry_pick", commits=at.commits, branch=at.branch, resolutions=needless)
    assert remote_branches(project) == before


@pytest.mark.parametrize("end", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.slow
def test_a_resolution_decides_only_what_conflicts(mcp, project, end):
    path = "a" if end == "\n" else "crlf"
    ours, theirs = with_line(5, "ours", with_line(15, "=======")), with_line(5, "theirs", with_line(25, "also theirs"))
    at = scene(project, {path: ours.replace("\n", end)}, {path: theirs.replace("\n", end)})
    both = [{"old_string": "<<<<<<< ours\nours\n=======\ntheirs\n>>>>>>> theirs\n", "new_string": "both\n"}]
    for line, how in {"ours": {"take": "ours"}, "theirs": {"take": "theirs"}, "both": {"edits": both}}.items():
        name = unique("resolved")
        mcp.cherry_pick(commits=at.commits, branch=at.branch, new_branch=name, resolutions=[{"path": path, **how}])
        assert read(project, name, path) == with_line(5, line, with_line(25, "also theirs", ours)).replace("\n", end)


@pytest.mark.parametrize(
    ("path", "ours", "theirs"),
    [
        ("a", {"a": None}, {"a": with_line(1, "edited")}),
        ("a", {"a": with_line(1, "edited")}, {"a": None}),
        ("logo.png", {"logo.png": PNG + b"1"}, {"logo.png": PNG + b"2"}),
        ("x.bin", {"x.bin": POINTER.format("1" * 64)}, {"x.bin": POINTER.format("2" * 64)}),
        ("x", {"x/inner": "1\n"}, {"x": "2\n"}),
    ],
    ids=["deleted here", "deleted there", "binary", "LFS", "file or folder"],
)
@pytest.mark.slow
def test_a_conflict_of_whole_files_takes_a_side(mcp, project, path, ours, theirs):
    at = scene(project, ours, theirs)
    assert f"Conflict in {path}" in mcp.fails("cherry_pick", commits=at.commits, branch=at.branch)
    kept = mcp.cherry_pick(commits=at.commits, branch=at.branch, resolutions=[{"path": path, "take": "ours"}])
    assert kept.startswith("No commit") and "already applied" not in kept
    mcp.cherry_pick(commits=at.commits, branch=at.branch, resolutions=[{"path": path, "take": "theirs"}])
    assert tree_of(project, fetched(project, at.branch)) == tree_of(project, at.commits[0])


@pytest.mark.slow
def test_no_marker_is_committed_where_two_renames_collide(mcp, project):
    ours, theirs = (
        {"a": None, "a1": with_line(5, "ours"), "b": None},
        {"a": None, "a2": with_line(5, "theirs"), "b": "2"},
    )
    at = scene(project, ours, theirs)
    error = mcp.fails("cherry_pick", commits=at.commits, branch=at.branch)
    assert "Conflict in a. CONFLICT (rename/rename)" in error and "Conflict in b. CONFLICT (modify/delete)" in error
    resolutions = [{"path": path, "take": "theirs"} for path in ("a", "a1", "a2", "b")]
    assert "Use a clone" in mcp.fails("cherry_pick", commits=at.commits, branch=at.branch, resolutions=resolutions)
    assert fetched(project, at.branch) == at.tip


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ({}, "is protected"),
        ({"enable_push": True, "require_signed_commits": True}, "only signed commits"),
        ({"enable_push": True, "protected_file_patterns": "b"}, "is protected"),
    ],
    ids=["no push", "signatures", "files"],
)
@pytest.mark.slow
def test_a_rule_of_the_branch_binds_the_push(mcp, project, rule, why):
    at = scene(project, {"c": "c\n"}, {"b": "2\n"})
    project.api("POST", "/branch_protections", {"rule_name": at.branch, **rule})
    error = mcp.fails("cherry_pick", commits=at.commits, branch=at.branch)
    assert error.startswith("FORBIDDEN") and why in error and "new_branch" in error
    assert fetched(project, at.branch) == at.tip


@pytest.mark.slow
def test_a_branch_that_is_reset_meanwhile_is_not_moved_forward_again(proxied, proxy, project):
    at = scene(project, {"c": "c\n"}, {"b": "2\n"})

    def reset(_):
        project.git("push", "--force", project.remote, f"main:{at.branch}")

    at_write(proxy, reset)
    assert proxied.fails("cherry_pick", commits=at.commits, branch=at.branch).startswith("CONFLICT")
    assert fetched(project, at.branch) == project.head()


def test_refusals(mcp, connect, project):
    at = scene(project, {"c": "c\n"}, {"b": "2\n"})
    assert "matches" in mcp.fails("cherry_pick", commits=at.commits, branch=at.branch, glob="nowhere")
    assert "already exists" in mcp.fails("cherry_pick", commits=at.commits, new_branch=at.branch)
    assert mcp.fails("cherry_pick", commits=["1" * 40], branch=at.branch).startswith("NOT_FOUND")
    assert mcp.fails("cherry_pick", commits=[], branch=at.branch).startswith("INVALID")
    assert "may only read" in connect(project, "reader").fails("cherry_pick", commits=at.commits, branch=at.branch)
    narrow = connect(project, access_token=project.gitea.new_token("member", "read:repository", "read:user"))
    assert "write:repository" in narrow.fails("cherry_pick", commits=at.commits, branch=at.branch)
    assert fetched(project, at.branch) == at.tip
