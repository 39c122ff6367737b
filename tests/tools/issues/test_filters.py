"""A filter finds what it says: words, labels, authors, paths and patterns."""

import re

import pytest
from steps import Pull

from lab.project import eventually


def numbers(mcp, tool, **filters):
    return sorted(int(found[1]) for row in mcp.rows(tool, **filters) if (found := re.match(r"#(\d+)", row)))


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.commit({"src/a.py": "import os\nimport re\n\nx = f(1)\n", "docs/a.md": "a\n"}, "Start")
    project.git("tag", "v1")
    project.commit({"src/b.py": "import io\n    import abc\ny = g()\nz = 1"}, "Add code")
    project.commit({"docs/a.md": "b\n"}, "Reword docs")
    project.push({"src/b.txt": "b\n", "docs/b.md": "b\n"}, "Touch both")
    [bug] = project.label("bug")
    project.issue("A charmap error", labels=[bug])
    project.issue("Wrong encoding")
    project.issue("Slow startup")
    project.issue("The charmap encoding")
    Pull(project, base="main", labels=[bug])
    Pull(project, user="member")
    eventually(lambda: len(project.get("/issues?q=charmap")) == len(project.get("/issues?q=encoding")) == 2)
    return project


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"query": "charmap OR encoding"}, [1, 2, 4]),
        ({"query": "error OR startup OR wrong"}, [1, 2, 3]),
        ({"query": "zebra OR startup"}, [3]),
        ({"query": "charmap OR encoding", "labels": ["bug"]}, [1]),
        ({"query": "charmap encoding"}, [4]),
    ],
    ids=str,
)
def test_or_finds_issues_with_either_word(mcp, filters, expected):
    assert numbers(mcp, "list_issues", **filters) == expected


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"labels": ["none"]}, [6]),
        ({"labels": ["bug"]}, [5]),
        ({"author": "@Member"}, [6]),
        ({"author": "outsider"}, []),
    ],
    ids=str,
)
def test_pull_requests_are_filtered_as_issues_are(mcp, filters, expected):
    assert numbers(mcp, "list_pull_requests", **filters) == expected


@pytest.mark.parametrize("author", ["membr", "nobody"])
def test_an_unknown_author_is_refused_as_for_issues(mcp, author):
    assert mcp.fails("list_pull_requests", author=author) == mcp.fails("list_issues", author=author)


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("docs", ["Reword docs", "Touch both"]),
        ("*.py", ["Add code"]),
        ("!docs", ["Add code", "Touch both"]),
        ("", ["Add code", "Reword docs", "Touch both"]),
    ],
)
def test_a_comparison_lists_only_the_commits_that_touch_its_glob(mcp, glob, expected):
    text = mcp.compare_commits(base="v1", head="main", glob=glob)
    assert [subject for subject in ("Add code", "Reword docs", "Touch both") if subject in text] == expected


@pytest.mark.parametrize(
    "pattern", [r"\Aimport", r"1\z", r"\Aimport (os|io)$", r"(?-m)^import", r"^import", r"\\A|= 1$"]
)
def test_the_start_and_end_of_the_text_are_those_of_a_line(project, mcp, pattern):
    expected = project.git("grep", "-nIP", pattern).splitlines()
    assert mcp.rows("search_code", pattern=pattern, regex=True) == expected
