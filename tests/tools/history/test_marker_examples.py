"""A file's own text may show conflict markers. Only git's markers are shown as conflicts and resolved."""

import pytest
from histories import branch_with, fetched
from steps import unique

from lab.project import eventually

pytestmark = pytest.mark.exhaustive

EXAMPLE = "<<<<<<< ours\nmine\n=======\nyours\n>>>>>>> theirs\n"
HUNK = "<<<<<<< ours\nA\n=======\nB\n>>>>>>> theirs\n"
GAP = "".join(f"line {number}\n" for number in range(10))


def guide(first, second="same\n", title="Guide"):
    return f"{title}\n{'=' * 41}\n{GAP}{EXAMPLE}{first}{GAP}{second}{GAP}{EXAMPLE}"


def change(old, new, **more):
    return {"old_string": old, "new_string": new, **more}


# Each has our text, their text, a resolution and its result.
CASES = {
    "take": (guide("A\n"), guide("B\n"), {"take": "theirs"}, guide("B\n")),
    "edits": (guide("A\n"), guide("B\n"), {"edits": [change(HUNK, "C\n")]}, guide("C\n")),
    "an edit elsewhere": (
        guide("A\n"),
        guide("B\n"),
        {"take": "ours", "edits": [change("Guide", "A\nguide")]},
        guide("A\n", title="A\nguide"),
    ),
    "one hunk edited and one taken": (
        guide("A\n", "X\n"),
        guide("B\n", "Y\n"),
        {"take": "theirs", "edits": [change(HUNK, "C\n")]},
        guide("C\n", "Y\n"),
    ),
    "an edit within the taken hunk": (
        guide("A\n"),
        guide("B\n"),
        {"take": "ours", "edits": [change("ours\nA\n=======", "ours\nA\nC\n=======")]},
        guide("A\nC\n"),
    ),
    "an edit of each example": (
        guide("A\n"),
        guide("B\n"),
        {"take": "ours", "edits": [change("mine\n", "my\nown\n", replace_all=True)]},
        guide("A\n").replace("mine\n", "my\nown\n"),
    ),
    "an example in the taken hunk": (
        guide("A\n", f"X\n{EXAMPLE}"),
        guide("B\n", "Y\n"),
        {"take": "ours", "edits": [change("X\n", "Z\n")]},
        guide("A\n", f"Z\n{EXAMPLE}"),
    ),
    "an example in the edited hunk": (
        guide("same\n", f"X\n{EXAMPLE}"),
        guide("same\n", "Y\n"),
        {"edits": [change(f"<<<<<<< ours\nX\n{EXAMPLE}=======\nY\n>>>>>>> theirs\n", f"Y\n{EXAMPLE}")]},
        guide("same\n", f"Y\n{EXAMPLE}"),
    ),
}


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.push({"lf": guide("same\n"), "crlf": guide("same\n").replace("\n", "\r\n")})
    return project


def diverged(project, path, ours, theirs):
    """Return our branch, their branch and their commits."""
    branch, other = unique("ours"), unique("theirs")
    branch_with(project, branch, {path: ours})
    return branch, other, branch_with(project, other, {path: theirs})


@pytest.mark.parametrize(("path", "end"), [("lf", "\n"), ("crlf", "\r\n")], ids=["LF", "CRLF"])
@pytest.mark.parametrize(("ours", "theirs", "how", "result"), CASES.values(), ids=CASES)
def test_a_resolution_leaves_the_examples_alone(mcp, project, path, end, ours, theirs, how, result):
    branch, _, commits = diverged(project, path, ours.replace("\n", end), theirs.replace("\n", end))
    mcp.cherry_pick(commits=commits, branch=branch, resolutions=[{"path": path, **how}])
    assert project.read(path, fetched(project, branch)).decode() == result.replace("\n", end)


def test_an_example_is_no_conflict_and_does_not_hide_a_marker_that_is_left(mcp, project):
    branch, _, commits = diverged(project, "lf", guide("same\n", "A\n"), guide("same\n", "B\n"))
    error = mcp.fails("cherry_pick", commits=commits, branch=branch)
    assert error.count("Conflict in lf") == 1 and HUNK in error and "mine" not in error

    without_examples = [{"path": "lf", "edits": [change(EXAMPLE, "", replace_all=True)]}]
    error = mcp.fails("cherry_pick", commits=commits, branch=branch, resolutions=without_examples)
    assert "marker is left" in error and HUNK in error


def test_updating_a_pull_request_leaves_the_examples_alone(mcp, project):
    ours, theirs, how, result = CASES["one hunk edited and one taken"]
    branch, base, _ = diverged(project, "lf", ours, theirs)
    number = project.pull(branch, base=base)
    eventually(lambda: not project.get(f"/pulls/{number}")["mergeable"])
    assert mcp.get_pull_request_diff(number=number, conflicts=True).count("Conflict in lf") == 2
    mcp.update_pull_request(number=number, update_branch=True, resolutions=[{"path": "lf", **how}])
    assert project.read("lf", fetched(project, branch)).decode() == result
