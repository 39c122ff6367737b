import re

import pytest
from histories import TEXT, commit_as, with_line
from inline_snapshot import snapshot
from samples import PNG, add_link

ODD_NAMES = ["é new name.txt", "[id].txt", "--output=x", ":(top)a", "deep/*.txt", 'say "hi".txt']


@pytest.fixture(scope="module")
def project(new_project):
    """A file is edited on two branches that are merged, then renamed, then reformatted."""
    project = new_project()
    others = {"crlf.txt": "one\r\ntwo\r\nlast", "latin.txt": b"caf\xe9\rstill\x0cone\n", "logo.png": PNG, "empty": ""}
    commit_as(project, "Ann", {"old é.py": TEXT, "i.txt": "i\n", **others, **dict.fromkeys(ODD_NAMES, "1\n")}, "Start")
    project.git("checkout", "-b", "side")
    commit_as(project, "Bob", {"old é.py": with_line(2, "two")}, "Spell two\n\nDigits confuse.", "2024-02-01")
    project.git("checkout", "main")
    commit_as(project, "Zoë", {"old é.py": with_line(20, "twenty"), "crlf.txt": "one\r\n2\r\nlast"}, "Spell twenty")
    project.git("merge", "side", "-m", "Merge side")
    merged = with_line(2, "two", with_line(20, "twenty"))
    add_link(project, "module", "160000", "1" * 40)
    moved = {"old é.py": None, "src/app.py": with_line(3, "three", merged), **dict.fromkeys(ODD_NAMES, "1\n2\n")}
    commit_as(project, "Ann", moved, "Move", "2024-03-01")
    project.git("checkout", "-b", "formatted")
    reformat = project.commit({"src/app.py": moved["src/app.py"].replace("line ", "line  ")}, "Reformat")
    project.commit({".git-blame-ignore-revs": f"# Formatting\n{reformat}\n{'1' * 40}\nnot a sha\n"})
    project.git("checkout", "main")
    project.publish()
    project.reformat = reformat
    return project


def ours(mcp, **arguments):
    """Each line's number with its commit."""
    found, commit = [], None
    for row in mcp.rows("blame", **arguments):
        if heading := re.match(r"([0-9a-f]{10}) \d{4}-", row):
            commit = heading[1]
        elif line := re.match(r"(\d+)\t", row):
            found.append((int(line[1]), commit))
    return sorted(found)


def gits(project, path, ref="main", *options):
    listed = project.git("--literal-pathspecs", "blame", "--porcelain", *options, ref, "--", path)
    return [(int(number), sha[:10]) for sha, number in re.findall(r"(?m)^([0-9a-f]{40}) \d+ (\d+)", listed)]


def test_it_agrees_with_git(mcp, project):
    for path in ["src/app.py", "crlf.txt", "latin.txt", *ODD_NAMES]:
        assert ours(mcp, path=path) == gits(project, path) != []
    assert ours(mcp, path="old é.py", ref="side") == gits(project, "old é.py", "side")


def test_each_commit_comes_once_with_the_path_that_the_file_had(mcp, steady):
    assert steady(mcp.blame(path="src/app.py", end_line=4)) == snapshot("""\
acme/app src/app.py at main (sha): lines 1-4 of 30, by 3 commits
sha 2024-01-01 Ann (in old é.py): Start
1	line 1
4	line 4
sha 2024-02-01 Bob (in old é.py): Spell two
2	two
sha 2024-03-01 Ann: Move
3	three\
""")
    assert steady(mcp.blame(path="crlf.txt")) == snapshot("""\
acme/app crlf.txt at main (sha): lines 1-3 of 3, by 2 commits
sha 2024-01-01 Ann: Start
1	one
3	last
sha 2024-01-01 Zoë: Spell twenty
2	2\
""")


def test_a_single_commit_comes_with_its_reason(mcp):
    assert "Digits confuse." in mcp.blame(path="src/app.py", start_line=2, end_line=2)


def test_listed_revisions_are_ignored(mcp, project):
    found = ours(mcp, path="src/app.py", ref="formatted")
    assert found == gits(project, "src/app.py", "formatted", f"--ignore-rev={project.reformat}")
    assert found != gits(project, "src/app.py", "formatted")


def test_pages_and_batches_give_each_line_once(connect, project, monkeypatch):
    monkeypatch.setattr("gitea_mcp_py.tools.history.blame.LINES_IN_A_BATCH", 7)
    mcp = connect(project)
    assert ours(mcp, path="src/app.py") == gits(project, "src/app.py")
    assert ours(mcp, path="src/app.py", start_line=5, end_line=21) == gits(project, "src/app.py", "main", "-L5,21")


def test_what_has_no_lines(mcp):
    assert "no lines" in mcp.blame(path="empty")
    assert "is binary" in mcp.fails("blame", path="logo.png")
    assert "not a file" in mcp.fails("blame", path="src")
    assert "not a file" in mcp.fails("blame", path="module")
    assert "past the end" in mcp.fails("blame", path="i.txt", start_line=2)
    assert "Swap them" in mcp.fails("blame", path="src/app.py", start_line=2, end_line=1)
    assert "src/app.py" in mcp.fails("blame", path="src/ap.py")
