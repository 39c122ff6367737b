"""PostgreSQL orders tied rows anew for each page, and lets writes run side by side."""

import re

import pytest

from lab import places
from lab.postgres import running_postgres
from lab.project import eventually

pytestmark = pytest.mark.exhaustive

# Sixteen rows to a second, as after a bulk change. Each boundary between pages of 50 falls inside such a group.
TIED_TIMES = "updated_unix = 1700000000 + id / 16"


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as running:
        yield running


@pytest.fixture(scope="module")
def place(postgres):
    with places.on_postgres(postgres) as gitea:
        yield gitea


@pytest.fixture
def project(new_project, place):
    return new_project(place)


def test_notifications_with_tied_times_are_each_listed_once(project, connect, postgres):
    project.api("PUT", "/subscription", user="reader")
    numbers = [project.issue() for _ in range(200)]
    eventually(lambda: project.gitea.api("GET", "/notifications/new", user="reader")["new"] == len(numbers))
    postgres.sql(f"UPDATE notification SET {TIED_TIMES}")
    rows = connect(project, "reader").rows("list_notifications")
    assert sorted(int(re.search(r"#(\d+)", row)[1]) for row in rows) == numbers


def test_repositories_with_tied_times_are_each_listed_once(place, mcp, postgres):
    names = [f"tied-{number:03}" for number in range(160)]
    for name in names:
        place.api("POST", "/user/repos", {"name": name})
    postgres.sql(f"UPDATE repository SET {TIED_TIMES}")
    rows = mcp.rows("search_repos", owner="owner")
    assert sorted(re.search(r"tied-\d+", row)[0] for row in rows) == names


def test_a_triage_leaves_the_counters_of_labels_and_milestones_right(project, mcp, postgres):
    for attempt in range(5):
        names = [f"{name}{attempt}" for name in ("new", "bug", "docs")] + [
            f"rank{attempt}/{n}" for n in ("low", "high")
        ]
        ids = new, _, _, low, _ = project.label(*names)
        goal = project.api("POST", "/milestones", {"title": f"Goal {attempt}"})
        numbers = [project.issue(labels=[new, low]) for _ in range(10)]
        labels = {"remove_labels": [names[0], names[3]], "add_labels": [names[1], names[2], names[4]]}
        mcp.update_issues(numbers=numbers, milestone=goal["title"], add_assignees=["@me"], **labels)
        project.gitea.flush_queues()  # Forgejo counts in the background
        counted = postgres.sql(f"SELECT num_issues FROM label WHERE id IN ({', '.join(map(str, ids))}) ORDER BY id")
        assert counted.split() == ["0", "10", "10", "0", "10"]
        assert project.get(f"/milestones/{goal['id']}")["open_issues"] == 10


def test_a_bulk_move_leaves_the_counters_of_milestones_right(project, mcp):
    def counters(milestone):
        stored = project.get(f"/milestones/{milestone['id']}")
        return stored["open_issues"], stored["closed_issues"]

    # A race can go well by luck, though hardly five times.
    for attempt in range(5):
        old, new = (project.api("POST", "/milestones", {"title": f"{name} {attempt}"}) for name in ("Old", "New"))
        numbers = [project.issue(milestone=old["id"]) for _ in range(10)]
        mcp.update_issues(numbers=numbers, milestone=new["title"], state="closed")
        project.gitea.flush_queues()
        assert (counters(old), counters(new)) == ((0, 0), (0, 10))
