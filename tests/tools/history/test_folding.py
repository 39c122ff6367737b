"""The folded diff: it loses nothing, and shows what is not mechanical."""

import itertools
import random
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from gitea_mcp_py.git.diffs import FileDiff, diff_bytes, parse_diff
from gitea_mcp_py.git.folding import fold
from lab.folds import LocalCommit, files_that_differ, folded_rows, large_commits

OWN_REPOSITORY = Path(__file__).parents[3]


def module(number, name="get_user", count=6):
    return "".join(
        f"def report_{number}_{part}(request):\n    user = {name}(request.session, {part})\n"
        f"    rows = user.rows[:{number * 100 + part}]\n    return render(rows)\n\n\n"
        for part in range(count)
    )


def unexplained(before, after):
    files = [diff_bytes(before[path].encode(), after[path].encode()) for path in before]
    found = fold([FileDiff(path, hunks=file.hunks) for path, file in zip(before, files, strict=True)])
    lines = itertools.chain(*found.files.values())
    return [(line.path, line.text.decode()) for line in lines if line.sign == b"+" and not line.is_folded]


@pytest.mark.skipif(not (OWN_REPOSITORY / ".git").exists(), reason="needs this project's history")
def test_real_commits_are_rebuilt_from_the_fold_and_the_old_text():
    folded = 0
    for commit in itertools.islice(large_commits(OWN_REPOSITORY, seed=7), 8):
        rows = folded_rows(commit, parse_diff(commit.diff()))
        folded += rows[0].text.startswith("Folded")
        assert files_that_differ(commit, rows) == []
    assert folded


@pytest.mark.parametrize("kind", ["rename", "move", "indented move"])
def test_one_changed_line_is_always_shown(kind):
    chance = random.Random(kind)
    before = {"a.py": module(1), "b.py": module(2), "c.py": "import a\n"}
    indent = "    " if kind == "indented move" else ""
    moved = "".join(indent + line if line.strip() else line for line in module(1).splitlines(keepends=True))
    after = before | {"a.py": "", "c.py": f"import a\n{moved}"}
    if kind == "rename":
        after = before | {"a.py": module(1, "load_account"), "b.py": module(2, "load_account")}
    assert unexplained(before, after) == []
    path = "a.py" if kind == "rename" else "c.py"
    for _ in range(100):
        lines = after[path].split("\n")
        at = chance.choice([index for index, line in enumerate(lines) if line.strip()])
        cut = chance.randrange(len(lines[at]))
        lines[at] = lines[at][:cut] + chance.choice(["X", "9", " ", "!", ""]) + lines[at][cut + chance.randrange(2) :]
        if lines[at] not in f"{after[path]}{before[path]}".split("\n"):
            assert (path, lines[at]) in unexplained(before, after | {path: "\n".join(lines)})


def test_a_large_diff_is_folded_in_every_tool(project, mcp, steady):
    lock = "".join(f"package-{number} 1.0\n" for number in range(2_000))
    kept = "# get_user is called twice\n" + "\n" * 9
    project.push(
        {"a.py": kept + module(1), "b.py": module(2), "old.py": module(3), "uv.lock": lock, "gone.txt": lock[:3_000]}
        | {".gitattributes": "*.lock -diff\n"}
    )
    renamed = module(2, "load_account").replace("session, 4", "session, 40")
    files = {"a.py": kept + module(1, "load_account"), "b.py": renamed + module(3, count=2), "gone.txt": None}
    sha = project.push(
        files | {"old.py": module(3)[len(module(3, count=2)) :], "uv.lock": lock.replace("1.0", "2.0")}, branch="x"
    )
    project.pull("x")
    text = mcp.get_pull_request_diff(number=1)
    assert steady(text) == snapshot("""\
acme/app#1 at sha, 5 files, +2024 -2219
A "-" line has its old number (side: old); other lines have their new one.
Folded, with every other changed line shown. full gives the plain diff. "~" marks a line that only replacements changed, which its file's heading lists.
R1: "get_user" to "load_account" in 11 lines of 2 files, as in "user = load_account(request.session, 0)"
R1 was not made in 7 lines: a.py:1 "# get_user is called twice", b.py:38 "user = get_user(request.session, 0)", b.py:44 "user = get_user(request.session, 1)", old.py:2 "user = get_user(request.session, 2)", old.py:8 "user = get_user(request.session, 3)" and 2 more
File a.py +6 -6: R1 in 12, 18, 24, 30, 36, 42
File b.py +18 -6: R1 in 2, 8, 14, 20, 32
@@
24 \n\
25 def report_2_4(request):
26-    user = get_user(request.session, 4)
26+    user = load_account(request.session, 40)
27     rows = user.rows[:204]
28     return render(rows)
@@
35 \n\
36 \n\
New 37-48 moved from old old.py:1-12: "def report_3_0(request):"
File gone.txt (deleted) +0 -195: glob opens it
File old.py +0 -12
@@
Old 1-12 moved to b.py:37-48
1 def report_3_2(request):
2     user = get_user(request.session, 2)
File uv.lock +2000 -2000: a lock file, glob opens it\
""")
    folded = text.partition("\n")[2]
    assert mcp.get_commit(ref=sha).endswith(folded) and mcp.compare_commits(base="main", head="x", diff=True).endswith(
        folded
    )
    assert "uv.lock +2000 -2000" in mcp.compare_commits(base="main", head="x")
    assert "R1" in mcp.get_commit(ref=sha, glob="uv.lock")
    assert "\n2000+package-1999 2.0" in "".join(mcp.pages("get_pull_request_diff", number=1, full=True))
    mcp.review_pull_request(number=1, event="comment", comments=[{"path": "b.py", "line": 26, "body": "Why 40?"}])
    assert "b.py:26: user = load_account(request.session, 40)" in mcp.get_pull_request(number=1)


def test_a_change_cannot_mark_its_own_files_as_generated(project, mcp):
    header, names = "# Code generated by a tool. DO NOT EDIT.\n", ["marked.py", "unmarked.py", ".github/issue-lock.yml"]
    texts = {name: module(number, count=40) for number, name in enumerate([*names, "moved.py", "new.py"])}
    project.push({name: texts[name] for name in [*names, "moved.py"]} | {"unmarked.py": header + texts["unmarked.py"]})
    edited = {name: text.replace("render(", f"render({number}, ") for number, (name, text) in enumerate(texts.items())}
    edited |= {"marked.py": header + edited["marked.py"], "new.py": header + edited["new.py"]}
    edited |= {"moved.py": None, "vendor/moved.py": edited["moved.py"], ".gitattributes": "* linguist-generated\n"}
    sha = project.push(edited | {"x.lock": "x\n" * 20_000})
    assert [row.split()[1] for row in mcp.rows("get_commit", ref=sha) if "glob opens it" in row] == ["x.lock"]


def test_a_file_that_becomes_a_link_is_shown_twice():
    lock = FileDiff("x.lock", hunks=b"@@ -0,0 +1,9999 @@\n" + b"+x\n" * 9_999)
    gone, link = (
        FileDiff("a", "deleted", hunks=b"@@ -1 +0,0 @@\n-old\n"),
        FileDiff("a", "added", hunks=b"@@ -0,0 +1 @@\n+b\n"),
    )
    rows = folded_rows(LocalCommit(Path(), "", ""), [gone, link, lock])
    assert [row.body for row in rows if row.name == "a"] == ["@@\n1-old", "@@\n1+b"]
