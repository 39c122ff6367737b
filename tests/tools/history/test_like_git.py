"""History tools give what git itself gives, in the cases where a shortcut would not."""

import random
import subprocess

import pytest
from histories import TEXT, await_head, branch_with, fetched, merge_pull, remote_branches, tree_of, with_line
from steps import create, unique

from lab.project import Project, eventually
from lab.server import GIT_ENVIRONMENT

pytestmark = pytest.mark.exhaustive

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"


@pytest.fixture(scope="module")
def project(new_project):
    """main never moves: each test has branches of its own."""
    project = new_project()
    project.push({"a": TEXT, "b": "b\n"}, "Start")
    return project


def paths_changed_by(project, branch):
    return project.git("show", "--format=", "--name-only", fetched(project, branch)).split()


def git_with_bytes(project, *arguments, stdin=b""):
    done = subprocess.run(["git", *arguments], cwd=project.clone, env=GIT_ENVIRONMENT, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_reverted_ancestor_is_not_already_applied(mcp, project):
    branch = unique("relanded")
    first, *_ = branch_with(project, branch, {"a": with_line(5, "new")}, {"a": TEXT}, {"a": with_line(5, "other")})
    assert "conflicts in a" in mcp.fails("cherry_pick", commits=[first], branch=branch)
    mcp.cherry_pick(commits=[first], branch=branch, resolutions=[{"path": "a", "take": "theirs"}])
    assert project.git("show", f"{fetched(project, branch)}:a") == with_line(5, "new")


def test_a_stacked_pull_request_is_reverted_without_the_one_below(mcp, project):
    base, lower, upper = unique("base"), unique("lower"), unique("upper")
    branch_with(project, base, {"moved": "on\n"})
    branch_with(project, lower, {"one": "1\n"})
    branch_with(project, upper, {"two": "2\n"}, {"three": "3\n"}, start=lower)
    numbers = [project.pull(branch, base=base) for branch in (lower, upper)]
    for number in numbers:
        merge_pull(project, number, "rebase")
    mcp.cherry_pick(commits=[f"#{numbers[1]}"], branch=base, revert=True)
    assert paths_changed_by(project, base) == ["three", "two"]


def test_a_pull_request_that_was_merged_with_git_gives_its_own_change(connect, new_project):
    project = new_project()
    project.push({"a": TEXT})
    project.api("PATCH", "", {"has_pull_requests": True, "allow_manual_merge": True, "autodetect_manual_merge": True})
    for branch in ("one", "two", "release"):
        branch_with(project, branch, {branch: "text\n"})
    numbers = [project.pull(branch) for branch in ("one", "two")]
    project.git("checkout", "main")
    for branch in ("one", "two"):
        project.git("merge", "--no-ff", "--no-edit", branch)
    project.git("push", project.remote, "main")
    eventually(lambda: all(project.get(f"/pulls/{number}")["merged"] for number in numbers))
    connect(project).cherry_pick(commits=["#1"], branch="release")
    assert paths_changed_by(project, "release") == ["one"]


def test_changed_minds_letter_case(mcp, project):
    branch = unique("renamed")
    branch_with(project, branch, {"x.js": "getUserId()\n"}, {"x.js": "getUserID()\n"})
    [by_git] = project.git("log", "--format=%H", "-SgetUserID", branch).split()
    assert [row.split()[0] for row in mcp.rows("list_commits", ref=branch, changed="getUserID")] == [by_git[:10]]


@pytest.mark.parametrize("side", ["ours", "theirs"])
def test_take_keeps_a_heading_and_a_missing_newline(mcp, project, side):
    start, ours, theirs = unique("start"), unique("ours"), unique("theirs")
    middle = "".join(f"line {number}\n" for number in range(12))
    texts = {name: f"{name}\n=======\nby {name}\n{middle}end of {name}" for name in ("ours", "theirs")}
    branch_with(project, start, {"doc": f"top\n{middle}end"})
    branch_with(project, ours, {"doc": texts["ours"]}, start=start)
    [pick] = branch_with(project, theirs, {"doc": texts["theirs"]}, start=start)
    edits = [{"old_string": "line 6\n", "new_string": "line six\n"}]
    mcp.cherry_pick(commits=[pick], branch=ours, resolutions=[{"path": "doc", "take": side, "edits": edits}])
    assert project.git("show", f"{fetched(project, ours)}:doc") == texts[side].replace("line 6\n", "line six\n")


def test_a_fork_never_gets_an_lfs_pointer_without_its_object(connect, new_project):
    project = new_project()
    project.push({"a": TEXT, ".gitattributes": "*.bin filter=lfs -text\n"})
    fork = project.api("POST", "/forks", {}, user="member")["full_name"]
    project.git("checkout", "-b", "work")
    head = project.commit({"a": with_line(1, "fork")})
    remote = project.gitea.url.replace("//", f"//member:{project.gitea.tokens['member']}@") + f"/{fork}.git"
    project.git("push", remote, "work")
    number = project.pull("member:work", user="member")
    project.push({"a": with_line(1, "base"), "new.bin": POINTER})
    resolutions = [{"path": "a", "take": "ours"}]
    assert "LFS" in connect(project).fails("update_pull_request", number=number, resolutions=resolutions)
    assert project.git("ls-remote", remote, "work").split()[0] == head


def test_the_release_of_a_backport_contains_the_pull_request(mcp, project):
    base, fix, stable = unique("base"), unique("fix"), unique("stable")
    for branch in (base, fix, stable):
        branch_with(project, branch, {branch: "text\n"})
    number = project.pull(fix, base=base)
    merge_pull(project, number, "squash")
    mcp.cherry_pick(commits=[f"#{number}"], branch=stable)
    project.api("POST", "/tags", {"tag_name": "v1.0.1", "target": stable})
    assert "v1.0.1" in mcp.list_refs(kind="tags", contains=f"#{number}")


def test_nested_attributes_and_character_classes_apply(mcp, project):
    start, ours, theirs = unique("start"), unique("ours"), unique("theirs")
    attributes = {"web/.gitattributes": "*.lock -merge\n", ".gitattributes": "my[[:space:]]file.psd filter=lfs -text\n"}
    branch_with(project, start, {"web/yarn.lock": TEXT, **attributes})
    branch_with(project, ours, {"web/yarn.lock": with_line(1, "ours")}, start=start)
    [pick] = branch_with(project, theirs, {"web/yarn.lock": with_line(30, "theirs")}, start=start)
    assert "conflicts in web/yarn.lock" in mcp.fails("cherry_pick", commits=[pick], branch=ours)

    result = mcp.call("commit_files", branch=ours, message="Add", files=[create("my file.psd", "pixels\n")])
    stored = project.git("show", f"{fetched(project, ours)}:my file.psd", check=False)
    assert stored.startswith("version https://git-lfs") and not result.failed


def test_a_name_is_not_taken_for_gits_error_text(connect, gitea):
    project = Project(gitea, unique("css-reset-protected"))
    project.push({"a": TEXT})
    [pick] = branch_with(project, "fix", {"b": "b\n"})
    assert "may only read" in (
        refusal := connect(project, "reader").fails("cherry_pick", commits=[pick], branch="main")
    )
    assert refusal.startswith("FORBIDDEN") and "is protected" not in refusal and "Try again" not in refusal


def test_git_cannot_have_a_branch_and_a_folder_of_one_name(mcp, project):
    [pick] = branch_with(project, "stable", {"c": "c\n"})
    refusals = [
        mcp.fails("cherry_pick", commits=[pick], branch="main", new_branch="stable/fix"),
        mcp.fails("commit_files", message="Add", new_branch="stable/fix", files=[create("d")]),
        mcp.fails("create_branch", branch="stable/fix"),
    ]
    assert all("Git cannot have both stable and stable/fix" in refusal for refusal in refusals)


def test_a_latin_1_author_and_file_name(mcp, project):
    def commit(parent, text):
        blob = git_with_bytes(project, "hash-object", "-w", "--stdin", stdin=text).strip()
        tree = git_with_bytes(project, "mktree", stdin=b"100644 blob %b\tcaf\xe9\n" % blob).strip()
        person = b"Ren\xe9 <rene@example.com> 1700000000 +0000"
        raw = b"tree %b\nparent %b\nauthor %b\ncommitter %b\n\nEdit\n" % (tree, parent.encode(), person, person)
        return git_with_bytes(project, "hash-object", "-w", "-t", "commit", "--stdin", stdin=raw).decode().strip()

    start = commit(project.git("rev-parse", "main").strip(), b"start\n")
    ours, theirs = commit(start, b"ours\n"), commit(start, b"theirs\n")
    project.git("push", project.remote, f"{ours}:refs/heads/latin-ours", f"{theirs}:refs/heads/latin-theirs")
    assert "conflicts in caf\\xe9" in mcp.fails("cherry_pick", commits=[theirs], branch="latin-ours")
    mcp.cherry_pick(commits=[theirs], branch="latin-ours", resolutions=[{"path": "caf\\xe9", "take": "theirs"}])
    made = fetched(project, "latin-ours")
    assert tree_of(project, made) == tree_of(project, theirs)
    assert "author René <".encode() in git_with_bytes(project, "cat-file", "commit", made)


def test_a_merged_branch_that_is_protected_is_marked(mcp, project):
    project.api("POST", "/branches", {"new_branch_name": "kept"})
    project.api("POST", "/branch_protections", {"rule_name": "kept"})
    [row] = [row for row in mcp.rows("list_refs", merged=True) if row.startswith("kept ")]
    assert "protected" in row


def test_refs_that_differ_only_in_letter_case_stay_apart(mcp, project, tmp_path):
    """No ref of the clone is a file of its own, so a file system that ignores letter case cannot join two."""
    [sha] = branch_with(project, unique("cased"), {"cased": "text\n"})
    names = ["Feature/a", "feature/b", "Fix", "fix", 'say"so']
    project.git("push", project.remote, *(f"{sha}:refs/heads/{name}" for name in names))
    assert set(names) < {row.split()[0] for row in mcp.rows("list_refs", contains=sha)}
    assert [path for path in tmp_path.glob("cache/mirrors/*/refs/heads/**/*") if path.is_file()] == []


def random_change(project, choice):
    """Return an edit, a rename, a new file or a removed last newline, for the commit that is checked out."""
    path = choice.choice([path for path in project.git("ls-files").split() if path.endswith(("txt", "lock"))])
    text = (project.clone / path).read_text(encoding="utf-8")
    line = choice.randrange(1, 31)
    return choice.choice(
        [
            {path: with_line(line, f"changed {choice.random()}", text)},
            {path: with_line(line, f"changed {choice.random()}", text)},
            {path: None, f"moved-{choice.randrange(999)}.txt": text},
            {path: text.removesuffix("\n") + " end"},
            {f"new-{choice.randrange(999)}.txt": f"{choice.random()}\n" * 30},
        ]
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in (1, 2, 3))])
def test_generated_stacks_are_backported_as_git_does_it(connect, new_project, seed):
    """Three stacked pull requests are merged in random styles. Each is then backported, reverted and landed again."""
    project, choice = new_project(), random.Random(seed)
    mcp = connect(project)
    files = {name: TEXT.replace("line", name) for name in ("a.txt", "b.txt", "c.txt", "web/yarn.lock")}
    project.push({**files, "web/.gitattributes": "*.lock -merge\n"})
    project.git("checkout", "-b", "release")
    project.commit(random_change(project, choice))
    project.git("checkout", "-b", "work", "main")
    spans = []
    for number in (1, 2, 3):
        start = project.git("rev-parse", "HEAD").strip()
        heads = [project.commit(random_change(project, choice), f"{number}.{step}") for step in range(number % 2 + 1)]
        project.git("branch", f"pull-{number}")
        spans.append((start, heads[-1]))
    project.push({"elsewhere": "main moves on\n"})
    style = choice.choice(["merge", "rebase", "rebase-merge"]) if seed else "merge"
    for number, (_, head) in enumerate(spans, 1):
        project.pull(f"pull-{number}")
        await_head(project, number, head)
        merge_pull(project, number, style)

    project.git("checkout", "release")
    for number, reverts in [(2, False), (1, False), (3, False), (3, True), (3, False)]:
        before, after = spans[number - 1][:: -1 if reverts else 1]
        squashed = project.git("commit-tree", "-p", before, "-m", "Squashed", f"{after}^{{tree}}").strip()
        project.git("cherry-pick", "--keep-redundant-commits", squashed, check=False)
        has_conflict = bool(project.git("ls-files", "--unmerged"))
        project.git("cherry-pick", "--abort", check=False)
        result = mcp.call("cherry_pick", commits=[f"#{number}"], branch="release", revert=reverts)
        assert result.text.startswith("CONFLICT") == has_conflict, result.text
        fetched(project, "release")
        assert tree_of(project, remote_branches(project)["release"]) == tree_of(project, "release")
