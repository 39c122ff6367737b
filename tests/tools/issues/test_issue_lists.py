import re

import pytest
from inline_snapshot import snapshot

from lab.project import eventually


def numbers(rows):
    return [int(re.search(r"#(\d+)", row)[1]) for row in rows]


@pytest.fixture(scope="module")
def backlog(new_project):
    project = new_project()
    bug, docs, comma, _ = project.label("bug", "docs", "a, b", "twin")
    [security] = [label["id"] for label in project.gitea.api("GET", "/orgs/acme/labels") if label["name"] == "security"]
    [twin] = project.label("twin")
    project.api("POST", "/milestones", {"title": "v1", "state": "closed"})
    milestone, odd = (project.api("POST", "/milestones", {"title": title})["id"] for title in ("v1", "x, y"))
    project.issue("Crash on startup", labels=[bug, security], assignees=["member"], milestone=milestone)
    project.issue("Crash in export", labels=[bug, docs], user="member", due_date="2040-03-01T12:00:00Z")
    project.issue("Slow startup", labels=[comma, twin], milestone=odd)
    project.issue("Done long ago", closed=True)
    project.comment(3, "Seen with a zebra.")
    project.push({"a.txt": "a\n"})
    project.push({"a.txt": "b\n"}, branch="change")
    project.pull("change", "Crash fix for startup", labels=[bug])
    eventually(lambda: project.get("/issues?q=zebra") and len(project.get("/issues?q=crash")) == 3)
    return project


def test_a_line_for_each_issue_and_no_pull_requests(connect, backlog, steady):
    assert steady(connect(backlog).list_issues(state="all")) == snapshot("""\
All issues in acme/app: 4
#4 closed: Done long ago
#3 [a, b, twin] milestone x, y, 1 comment: Slow startup
#2 [bug, docs] due 2040-03-01: Crash in export
#1 [bug, security] milestone v1, for @member: Crash on startup\
""")


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"labels": ["BUG"]}, [2, 1]),
        ({"labels": "bug"}, [2, 1]),
        ({"labels": ["bug", "docs"]}, [2]),
        ({"labels": ["security"]}, [1]),
        ({"labels": ["docs", "security"]}, []),
        ({"labels": ["a, b"]}, [3]),
        ({"labels": ["twin"]}, [3]),
        ({"milestone": "V1"}, [1]),
        ({"milestone": "x, y"}, [3]),
        ({"assignee": "@me"}, [1]),
        ({"author": "@Member"}, [2]),
        ({"author": "outsider"}, []),
        ({"query": "startup crash"}, [1]),
        ({"query": "crash on startup"}, [1]),
        ({"query": "crash -> startup"}, [1]),
        ({"query": "zebra"}, [3]),
        ({"query": "crash", "labels": ["docs"]}, [2]),
        ({"state": "Close"}, [4]),
        ({"labels": "bug, docs"}, [2]),
        ({"assignee": "none"}, [3, 2]),
        ({"milestone": "None"}, [2]),
        ({"labels": ["none"], "state": "all"}, [4]),
        ({"since": "1d"}, [3, 2, 1]),
        ({"since": "1 March 2090"}, []),
        ({"sort": "oldest"}, [1, 2, 3]),
        ({"sort": "comments"}, [3, 2, 1]),
        ({"sort": "due"}, [2, 3, 1]),
        ({"labels": [], "milestone": "", "author": None, "state": ""}, [3, 2, 1]),
    ],
    ids=str,
)
def test_filters_really_filter(connect, backlog, filters, expected):
    text = connect(backlog).list_issues(**filters)
    head, *rows = text.split("\n")
    assert numbers(rows) == expected
    assert head.endswith(f": {len(expected)}")


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"labels": ["bgu"]}, 'NOT_FOUND: There is no label "bgu". Nearest: bug.'),
        ({"milestone": "v2"}, 'NOT_FOUND: There is no milestone "v2".'),
        ({"assignee": "membr"}, 'NOT_FOUND: There is no user "membr". Nearest: member.'),
        ({"state": "done"}, "INVALID: state must be one of open, closed, all"),
        ({"query": "is:open crash"}, "INVALID: query takes plain words"),
        ({"since": "01/02/2024"}, "INVALID: since:"),
        ({"repo": "*", "labels": ["secrity"]}, 'NOT_FOUND: None of these has the label "secrity". Nearest: security.'),
        ({"repo": "*", "author": "nobody"}, 'NOT_FOUND: There is no user or organisation "nobody".'),
    ],
    ids=str,
)
def test_an_unknown_name_is_refused_not_ignored(connect, backlog, filters, message):
    assert connect(backlog).fails("list_issues", **filters).startswith(message)


def test_filters_combine_with_and_across_repositories(connect, backlog):
    mcp = connect(backlog)

    def ours(**filters):
        return numbers(
            row for row in mcp.rows("list_issues", repo="*", **filters) if row.startswith(f"{backlog.name}#")
        )

    assert ours(labels=["Bug", "docs"]) == [2]
    assert ours(assignee="@me") == [1]
    assert ours(author="member") == [2]
    assert ours(milestone="v1", query="startup crash") == [1]


def test_me_is_known_without_the_user_scope(connect, backlog):
    token = backlog.gitea.new_token("member", "read:issue", "read:repository")
    assert numbers(connect(backlog, access_token=token).rows("list_issues", assignee="@me")) == [1]


def test_a_misspelt_repository_is_never_an_empty_list(connect, backlog):
    text = connect(backlog).fails("list_issues", repo=backlog.name + "x")
    assert text.startswith(f"NOT_FOUND: There is no repository {backlog.name}x, or this token may not see it.")
    assert f"Nearest: {backlog.name}" in text


def test_issues_switched_off_is_not_an_empty_list(project, mcp):
    project.api("PATCH", "", {"has_issues": False})
    assert mcp.fails("list_issues").startswith("UNSUPPORTED: Issues are switched off")


@pytest.mark.parametrize("server", ["gitea", "odd_gitea"])
@pytest.mark.slow
def test_each_of_130_issues_comes_once_whatever_the_page_size(request, server, new_project, connect):
    project = new_project(request.getfixturevalue(server))
    for number in range(1, 131):
        project.issue(f"The issue with the number {number}")
    everything = list(range(130, 0, -1))

    head, *rows = connect(project).list_issues().split("\n")
    assert (head, numbers(rows)) == (f"Open issues in {project.name}: 130", everything)

    small = connect(project, max_output_bytes=2000)
    assert numbers(small.rows("list_issues")) == everything
    assert numbers(small.rows("list_issues", sort="oldest")) == everything[::-1]
    assert numbers(small.rows("list_issues", limit=9)) == everything

    # Each page comes from a server that has just started, and the one before was closed meanwhile.
    seen, following = [], ("list_issues", {})
    while following:
        mcp = connect(project, max_output_bytes=2000)
        result = mcp.call(following[0], **following[1])
        assert not result.failed, result.text
        following = result.following
        seen += (page := numbers(row for row in result.text.split("\n") if row.startswith("#")))
        connect(project).update_issues(numbers=page, state="closed")
    assert seen == everything


def test_a_scan_that_stops_early_says_how_far_it_looked(new_project, odd_gitea, connect, monkeypatch):
    project = new_project(odd_gitea)
    for _ in range(20):
        project.issue()
    monkeypatch.setattr("gitea_mcp_py.toolkit.listing.LONGEST_LIST", 14)
    first, second = connect(project).pages("list_issues", sort="oldest")
    assert first.split("\n")[0].endswith(": 14 among the first 14 of 20 that were read, sorted among these only")
    assert numbers(second.split("\n")[1:]) == [1, 2, 3, 4, 5, 6]
