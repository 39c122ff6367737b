"""Finding issues and pull requests by words, dates, mentions and likeness."""

import re

import pytest
from steps import Pull, put

from lab.project import eventually

pytestmark = pytest.mark.slow

FORM = "### What happened\n{}\n### Version\n1.0\n### I have searched the existing issues"
ISSUES = [
    ("Crash when uploading large avatars", "The server panics on a 20 MB picture."),
    ("Dark theme has low contrast", "Links are hard to read. @member"),
    ("Login page is slow", "It takes ten seconds."),
    ("Typo in the guide", "A word is doubled."),
    ("Export drops the last row", "Every CSV lacks it."),
    ('Avatar upload crashes: "large" OR (NEAR *', "A big picture makes it panic."),
]


def numbers(text):
    return [int(number) for number in re.findall(r"^\S*#(\d+)", text, re.MULTILINE)]


@pytest.fixture(scope="module")
def busy(new_project):
    """#7 was merged in 2020 and commented on since, #8 is merged, #9 closed, #10 open, and #11 conflicts."""
    project = new_project()
    project.push({"a": "1\n"})
    for title, body in ISSUES:
        project.issue(title, body=FORM.format(body))
    project.api("PATCH", "/issues/1", {"state": "closed"})
    goal = project.api("POST", "/milestones", {"title": "v2"})["id"]
    old, merged, closed = (Pull(project, title) for title in ("Old parser", "Quicker tokenizer", "Dropped idea"))
    project.open = Pull(project, "Tokenizer docs", milestone=goal, assignees=["member"])
    for pull in (old, merged):
        eventually(
            lambda pull=pull: (
                project.gitea.request(
                    "POST", f"/repos/{project.name}/pulls/{pull.number}/merge", {"Do": "squash"}
                ).is_success
            )
        )
    closed.api("PATCH", "", {"state": "closed"})
    put(project, {"a": "2\n"}, "main", "clash")
    put(project, {"a": "3\n"})
    project.pull("clash")
    project.gitea.sql("UPDATE pull_request SET merged_unix = 1590000000 WHERE id = ?", old.get()["id"])
    project.gitea.sql("UPDATE issue SET updated_unix = 1590000000 WHERE id = ?", project.get("/issues/4")["id"])
    eventually(lambda: project.open.get()["mergeable"] and len(project.get("/issues?state=all&q=tokenizer")) == 2)
    return project


def test_the_duplicate_comes_first_though_it_is_closed(connect, busy):
    text = connect(busy).list_issues(similar_to=6)
    assert "from all 6" in text and text.split("\n")[1:] == ["#1 closed: Crash when uploading large avatars"]


@pytest.mark.parametrize(
    ("arguments", "found"),
    [({"mentioned": "@me"}, [2]), ({"mentioned": "reader"}, []), ({"until": "20 May 2020"}, [4])],
)
def test_issues(connect, busy, arguments, found):
    assert numbers(connect(busy).list_issues(**arguments)) == found


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"state": "merged"}, [8, 7]),
        ({"state": "merged", "since": "7d"}, [8]),
        ({"state": "merged", "until": "2020-12-31"}, [7]),
        ({"state": "closed", "since": "7d"}, [9, 8, 7]),
        ({"state": "all", "query": "tokenizer"}, [10, 8]),
        ({"state": "all", "query": "parser OR idea"}, [9, 7]),
        ({"state": "merged", "query": "tokenizer"}, [8]),
        ({"milestone": "V2"}, [10]),
        ({"assignee": "@me"}, [10]),
        ({"assignee": "none"}, [11]),
        ({"head": "clash"}, [11]),
        ({"head": "someone:clash"}, []),
    ],
)
@pytest.mark.parametrize("few", [0, 36])
def test_pull_requests(connect, busy, monkeypatch, arguments, found, few):
    monkeypatch.setattr("gitea_mcp_py.tools.issues.search.FEW_PULLS", few)
    assert numbers(connect(busy).list_pull_requests(**arguments)) == found


def test_rows_show_the_end_and_a_conflict(connect, busy):
    rows = dict(zip(range(11, 6, -1), connect(busy).rows("list_pull_requests", state="all"), strict=True))
    assert "conflict" in rows[11] and "conflict" not in rows[10]
    assert "#9 closed 20" in rows[9] and "#7 merged 2020-05-20" in rows[7]


def test_an_owners_repositories(connect, busy, gitea):
    mcp = connect(busy)
    gitea.api("POST", "/user/repos", {"name": "own-finds"}, user="member")
    gitea.api("POST", "/repos/member/own-finds/issues", {"title": "Mine"}, user="member")
    ours = "\n".join(mcp.rows("list_issues", repo="ACME/*"))
    assert f"{busy.name}#2" in ours and "own-finds" not in ours
    assert "member/own-finds#1" in mcp.list_issues(repo="@me/*") and busy.name not in mcp.list_issues(repo="member/*")
    assert f"{busy.name}#7 merged" in mcp.list_pull_requests(repo="acme/*", state="merged", until="2020-12-31")
    assert "acme/" not in connect(busy, "owner").list_notifications(repo="member/*")
    for tool in ("list_issues", "list_pull_requests", "list_notifications"):
        assert mcp.fails(tool, repo="nobody/*").startswith("NOT_FOUND")


def test_a_word_such_as_in_makes_no_duplicate(project, mcp):
    for title in ("Uploads crash", "Typo in the guide", "Slow start", "Add a dark theme", "Lost cookies"):
        project.issue(title)
    assert mcp.rows("list_issues", similar_to=project.issue("Crash in uploads")) == ["#1: Uploads crash"]
