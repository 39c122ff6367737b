import re

import pytest
from histories import hide_git
from inline_snapshot import snapshot
from samples import PNG, add_link, make_executable, numbered


@pytest.fixture(scope="module")
def history(new_project):
    """main and topic have diverged, and topic has merged main once."""
    project = new_project()
    project.commit(
        {
            "moved.txt": numbered(30, "moved"),
            "edited.txt": numbered(30, "edited"),
            "src/app.py": numbered(40),
            "gone/a.txt": "a\n",
            "[id].txt": "route\n",
            "i.txt": "i\n",
            "run.sh": "true\n",
            "logo.png": PNG,
            "becomes-folder": "file\n",
        },
        "Start",
    )
    project.git("tag", "-a", "v1", "-m", "One")
    project.git("checkout", "-b", "topic")
    project.commit(
        {
            "moved.txt": None,
            "new/moved.txt": numbered(30, "moved"),
            "edited.txt": None,
            "é new name.txt": numbered(31, "edited"),
        },
        "Move",
    )
    project.git("checkout", "main")
    project.commit({"on-main.txt": "merged\n", "i.txt": "I\n"}, "Work on main")
    project.git("checkout", "topic")
    project.git("merge", "main", "-m", "Merge main")
    make_executable(project, "run.sh")
    add_link(project, "module", "160000", "1" * 40)
    changed = numbered(40).replace("line 5\n", "").replace("line 30\n", "thirty\n-- a\n++ b\n").rstrip()
    project.commit(
        {
            "src/app.py": changed,
            "gone/a.txt": None,
            "logo.png": PNG + b"\0",
            "becomes-folder": None,
            "becomes-folder/x": "x\r\n",
            "uv.lock": "lock\n",
        },
        "Change much\n\nAnd say why.",
    )
    project.git("checkout", "main")
    project.commit({"later.txt": "not in topic\n"}, "Move on")
    project.git("checkout", "--orphan", "island")
    project.commit({}, "Unrelated")
    project.git("checkout", "main")
    project.publish()
    return project


@pytest.fixture
def mcp(connect, history):
    return connect(history)


@pytest.fixture(params=["with git", "without git"])
def _either_way(request, monkeypatch):
    if request.param == "without git":
        hide_git(monkeypatch)


def changed_lines(rows):
    return sorted(found[1] for row in rows if (found := re.fullmatch(r"\d+([+-].*)", row, re.DOTALL)))


@pytest.mark.parametrize(
    ("base", "head"),
    [("main", "topic"), ("topic", "main"), ("v1", "topic"), ("topic", "v1"), ("main", "main"), ("main", "topic~2")],
)
@pytest.mark.usefixtures("_either_way")
def test_a_comparison_agrees_with_git(mcp, history, base, head):
    rows = mcp.rows("compare_commits", base=base, head=head, diff=True)
    files = [re.match(r"File (.*?)(?: \(| \+|$)", row)[1] for row in rows if row.startswith("File ")]
    assert sorted(files) == sorted(history.git("diff", "--name-only", f"{base}...{head}").splitlines())
    theirs = history.git(
        "diff", "--output-indicator-new=>", "--output-indicator-old=<", f"{base}...{head}"
    ).splitlines()
    assert changed_lines(rows) == sorted(
        {">": "+", "<": "-"}[line[0]] + line[1:] for line in theirs if line.startswith(("<", ">"))
    )
    commits = {row[:10] for row in rows if re.match(r"[0-9a-f]{10} ", row)}
    assert commits == {sha[:10] for sha in history.git("rev-list", f"{base}..{head}").split()}


@pytest.mark.usefixtures("_either_way")
def test_a_comparison_without_its_diff(mcp, steady):
    assert steady(mcp.compare_commits(base="main", head="topic")) == snapshot("""\
acme/app main (sha)...topic (sha): 3 commits (base has 1 that head lacks), 10 files, +8 -5
sha DATE Owner: Change much
sha DATE Owner: Merge main
sha DATE Owner: Move
becomes-folder (deleted) +0 -1
becomes-folder/x (added) +1 -0
gone/a.txt (deleted) +0 -1
logo.png (binary)
module (added) +1 -0
new/moved.txt (renamed from moved.txt)
run.sh (mode 100644 to 100755)
src/app.py +4 -3
é new name.txt (renamed from edited.txt) +1 -0
uv.lock (added) +1 -0\
""")
    assert "no commit in common" in mcp.fails("compare_commits", base="main", head="island")


def test_a_comparison_is_with_the_default_branch_unless_head_is_given(mcp):
    assert mcp.compare_commits(base="main~1") == mcp.compare_commits(base="main~1", head="main")


def test_a_comparison_without_git_gives_each_file_once_in_batches(mcp, monkeypatch):
    hide_git(monkeypatch)
    whole = mcp.rows("compare_commits", base="v1", head="topic", diff=True)
    monkeypatch.setattr("gitea_mcp_py.tools.history.api_comparison.FILES_IN_A_BATCH", 4)
    batched = mcp.rows("compare_commits", base="v1", head="topic", diff=True)
    assert [row for row in batched if not row.startswith("Left for later")] == whole


def test_a_commit(mcp, steady):
    assert steady(mcp.get_commit(ref="topic")) == snapshot("""\
acme/app commit SHA, 8 files, +7 -5
By Owner DATE, after sha:
```
Change much

And say why.
```
A "-" line has its old number (side: old); other lines have their new one.
File becomes-folder (deleted) +0 -1
@@
1-file
File becomes-folder/x (added) +1 -0
@@
1+x
File gone/a.txt (deleted) +0 -1
@@
1-a
File logo.png (binary)
File module (added) +1 -0
@@
1+Subproject commit SHA
File run.sh (mode 100644 to 100755)
File src/app.py +4 -3
@@ line 1
2 line 2
3 line 3
4 line 4
5-line 5
5 line 6
6 line 7
7 line 8
@@ line 26
26 line 27
27 line 28
28 line 29
30-line 30
29+thirty
30+-- a
31+++ b
32 line 31
33 line 32
34 line 33
@@ line 36
38 line 37
39 line 38
40 line 39
40-line 40
41+line 40
\\ no final newline
File uv.lock (added) +1 -0
@@
1+lock\
""")
    assert steady(mcp.get_commit(ref="topic~2", glob="edited.txt")) == snapshot("""\
acme/app commit SHA, 1 file, +1 -0, of 2 in all
By Owner DATE, after sha:
```
Move
```
A "-" line has its old number (side: old); other lines have their new one.
File é new name.txt (renamed from edited.txt) +1 -0
@@ edited 27
28 edited 28
29 edited 29
30 edited 30
31+edited 31\
""")


@pytest.mark.parametrize("ref", ["topic", "topic~1", "topic~2", "v1"])
def test_a_commit_has_the_same_lines_when_it_is_read_in_pieces(connect, history, monkeypatch, ref):
    def numbered_lines(mcp):
        return [row for row in mcp.rows("get_commit", ref=ref) if re.match(r"\d+[ +-]", row)]

    whole = numbered_lines(connect(history))
    monkeypatch.setattr("gitea_mcp_py.git.spool.BLOCK", 16)
    for name in ("PIECE", "FIRST_BATCH", "LATER_BATCH"):
        monkeypatch.setattr(f"gitea_mcp_py.tools.history.diff_reports.{name}", 40)
    assert numbered_lines(connect(history, max_output_bytes=2_000)) == whole != []


@pytest.mark.usefixtures("_either_way")
def test_list_commits(mcp, steady):
    def subjects(**arguments):
        return [row.partition(": ")[2] for row in mcp.rows("list_commits", **arguments)]

    assert steady(mcp.list_commits()) == snapshot("""\
Commits of acme/app main (sha): 3
sha DATE Owner: Move on
sha DATE Owner: Work on main
sha DATE Owner: Start\
""")
    assert subjects(limit=1) == ["Move on", "Work on main", "Start"]
    assert subjects(path="i.txt") == ["Work on main", "Start"]
    assert subjects(path="[id].txt") == ["Start"]
    assert subjects(ref="topic", path="gone") == ["Change much", "Start"]
    assert subjects(since="2090-01-01") == subjects(since="2090-01-01", path="i.txt") == []
    assert mcp.fails("list_commits", path="i.text").startswith("NOT_FOUND")


@pytest.mark.parametrize("server", ["gitea", "odd_gitea"])
def test_a_long_history_comes_whole(request, server, new_project, connect):
    project = new_project(request.getfixturevalue(server))
    commits = [project.commit({"a": str(number)})[:10] for number in range(60)][::-1]
    project.publish()
    mcp = connect(project)
    for arguments in ({}, {"path": "a"}, {"limit": 9, "since": "1d"}):
        assert [row[:10] for row in mcp.rows("list_commits", **arguments)] == commits
    assert [row[:10] for row in mcp.rows("compare_commits", base=commits[-1], head="main")][:-1] == commits[:-1]


def test_refs(project, connect, steady):
    first = project.push({"a": "1"})
    project.git("tag", "-a", "v1", "-m", "One")
    project.push({"a": "2"})
    project.api("POST", "/branch_protections", {"rule_name": "main"})
    mcp = connect(project)
    assert steady(mcp.create_branch(branch="fix/old", from_ref="v1")) == snapshot(
        "Created fix/old in acme/app from v1 (sha) HOST/acme/app/src/branch/fix/old"
    )
    assert project.head("fix/old") == first
    assert sorted(steady(mcp.list_refs()).split("\n")) == snapshot(
        ["Branches of acme/app: 2", "fix/old sha DATE", "main sha DATE, default, protected, you cannot push"]
    )
    assert mcp.rows("list_refs", kind="tag")[0].startswith(f"v1 {first[:10]} ")
    assert mcp.fails("create_branch", branch="fix/old").startswith("CONFLICT")
    assert mcp.fails("create_branch", branch="..").startswith("INVALID")
    assert mcp.fails("create_branch", branch="x", from_ref="v2").startswith("NOT_FOUND")
