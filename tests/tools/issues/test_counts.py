"""count_by against Gitea's database, and the planning of several repositories at once."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from steps import Pull, unique

from lab.project import Project
from lab.seeding import add_varied_issues
from lab.server import running_gitea

GROUPS = {
    "assignee": "SELECT '@' || name FROM issue_assignees JOIN user ON user.id = assignee_id WHERE issue_id = ?",
    "author": "SELECT '@' || user.name FROM issue JOIN user ON user.id = poster_id WHERE issue.id = ?",
    "label": "SELECT name FROM issue_label JOIN label ON label.id = label_id WHERE issue_id = ?",
    "milestone": "SELECT m.name FROM issue JOIN milestone m ON m.id = milestone_id WHERE issue.id = ?",
}


def number_before(word, row):
    found = re.search(rf"([\d.]+) {word}\b", row)
    return float(found[1]) if found else 0


def check_counts(session, gitea, owner, where):
    issues = gitea.sql(f"SELECT * FROM issue WHERE repo_id IN (SELECT id FROM repository WHERE {where})")
    timed = {row["issue_id"] for row in gitea.sql("SELECT issue_id FROM tracked_time")}
    for by, query in GROUPS.items():
        groups = {}
        for issue in issues:
            for name in [row[0] for row in gitea.sql(query, issue["id"])] or [f"(no {by})"]:
                groups.setdefault(name, []).append(issue)
        head, *rows = session.list_issues(repo=owner, state="all", count_by=by).split("\n")
        assert f": {len(issues)}, by" in head and "Incomplete" not in head
        assert {
            row.partition(": ")[0]: [number_before(word, row) for word in ("open", "closed", "h tracked")]
            for row in rows
        } == {
            name: [
                sum(not one["is_closed"] for one in group),
                sum(one["is_closed"] for one in group),
                sum(one["id"] in timed for one in group) / 2,
            ]
            for name, group in groups.items()
        }
    weeks = session.rows("list_issues", repo=owner, count_by="week", since="60d")
    assert len(weeks) in (9, 10)
    for row in weeks:
        start = datetime.fromisoformat(row[5:15]).replace(tzinfo=UTC).timestamp()
        end = start + 7 * 86_400
        assert [number_before(word, row) for word in ("opened", "closed", "open at")] == [
            sum(start <= one["created_unix"] < end for one in issues),
            sum(start <= one["closed_unix"] < end for one in issues),
            sum(one["created_unix"] < end and not 0 < one["closed_unix"] < end for one in issues),
        ]
    return issues


def test_counts_are_those_of_the_database(project, mcp):
    add_varied_issues(project, 120, ["Sprint 1", "Sprint 2"])
    check_counts(mcp, project.gitea, project.name, f"id = {project.get()['id']}")


@pytest.mark.exhaustive
@pytest.mark.parametrize(("zone", "hours"), [("UTC", 0), ("Pacific/Kiritimati", 14), ("Pacific/Pago_Pago", -11)])
def test_five_thousand_issues_are_counted_across_repositories_in_any_time_zone(connect, zone, hours):
    with running_gitea(time_zone=zone) as gitea:
        for project in (projects := [Project(gitea, f"part-{number}") for number in range(5)]):
            add_varied_issues(project, 1_000, ["Sprint 1", "Sprint 2"])
        session = connect(projects[0])
        issues = check_counts(session, gitea, "acme/*", "TRUE")
        today = (time.time() + hours * 3_600) // 86_400
        days = [(one["deadline_unix"] + hours * 3_600) // 86_400 for one in issues if not one["is_closed"]]
        rows = session.rows("list_issues", repo="acme/*", count_by="repo")
        assert sum(number_before("overdue", row) for row in rows) == sum(0 < day < today for day in days) > 0


def test_a_count_that_is_cut_says_so_first(project, mcp, monkeypatch):
    add_varied_issues(project, 120)
    monkeypatch.setattr("gitea_mcp_py.tools.issues.search.LONGEST_LIST", 50)
    assert "Incomplete: only the newest 50 of 120" in mcp.list_issues(count_by="month").split("\n")[0]


def test_the_overdue_and_the_blocked_are_found(project, mcp):
    days = [str(datetime.now(UTC).date() + timedelta(days=ahead)) for ahead in (-2, 5)]
    new = [{"title": "Late", "due_date": days[0]}, {"title": "Waits", "due_date": days[1], "blocked_by": ["Late"]}]
    mcp.create_issues(issues=new)
    assert mcp.rows("list_issues", due_until="today") == [f"#1 due {days[0]}, overdue: Late"]
    assert mcp.rows("list_issues", blocked=True) == [f"#2 due {days[1]}, blocked by #1: Waits"]
    mcp.update_issues(each=[{"number": 1, "due_date": days[1]}])
    assert project.get("/issues/1")["due_date"].startswith(days[1])


def test_pull_requests_are_counted_with_their_wait_for_a_review(project, mcp):
    project.push({"a": "1"})
    reviewed, waiting = Pull(project), Pull(project)
    reviewed.remark(1, "Fine.")
    waiting.remark(1, "A note by its author.", user="owner")
    waiting.api("POST", "/requested_reviewers", {"reviewers": ["reader"]})
    project.gitea.sql(
        'UPDATE issue SET created_unix = created_unix - 7200 * "index" WHERE repo_id = ?', project.get()["id"]
    )
    assert mcp.rows("list_pull_requests", count_by="author") == ["@owner: 2 open, median 2.0 h to the first review"]
    assert "waits for @reader (0 h)" in mcp.rows("list_pull_requests", status=True)[0]


def test_issues_of_several_repositories_are_updated_by_name(project, new_project, mcp):
    other, sprint = new_project(), unique("Sprint")
    issues = [f"{one.name}#{one.issue(due_date='2040-01-02T12:00:00Z')}" for one in (project, other)]
    project.api("POST", "/milestones", {"title": sprint})
    assert "create_missing" in mcp.fails("update_issues", issues=issues, milestone=sprint)
    assert not project.get("/issues/1")["milestone"]
    mcp.update_issues(issues=issues, milestone=sprint, add_labels=["moved"], create_missing=True)
    for issue in (project.get("/issues/1"), other.get("/issues/1")):
        assert (issue["milestone"]["title"], issue["labels"][0]["name"]) == (sprint, "moved")
        assert issue["due_date"].startswith("2040-01-02")
