"""Thousands of issues and the like, written straight into Gitea's database. Its search by words does not know them."""

import random
import shutil
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

from lab.project import Project
from lab.server import LabGitea


def add_issues(project: Project, texts: Iterable[tuple[str, str]]) -> None:
    """Each is a title and a body."""
    gitea, repo = project.gitea, project.get()["id"]
    first = project.issue("The first of many")
    rows = [{"index": number, "name": title, "content": body} for number, (title, body) in enumerate(texts, first + 1)]
    _copy_last_row(gitea, "issue", rows)
    gitea.sql("UPDATE issue_index SET max_index = ? WHERE group_id = ?", first + len(rows), repo)
    if not gitea.is_forgejo:  # which counts them when it is asked
        gitea.sql("UPDATE repository SET num_issues = num_issues + ? WHERE id = ?", len(rows), repo)


def add_varied_issues(project: Project, count: int, milestones: Sequence[str] = (), days: int = 120) -> None:
    """Add issues of the last days, with authors, assignees, labels, milestones, due dates and tracked time."""
    gitea, chance, now = project.gitea, random.Random(project.name), int(time.time())
    repo, labels = project.get()["id"], project.label("bug", "feature", "chore")
    sprints = [project.api("POST", "/milestones", {"title": title})["id"] for title in milestones]
    users = [row["id"] for row in gitea.sql("SELECT id FROM user WHERE name IN ('owner', 'member', 'reader')")]
    add_issues(project, ((f"Task {number} of the plan", "") for number in range(count - 1)))
    with closing(sqlite3.connect(gitea.database, timeout=30)) as database, database:
        for (issue,) in database.execute("SELECT id FROM issue WHERE repo_id = ?", (repo,)).fetchall():
            created = now - chance.randrange(days * 86_400)
            closed = chance.choice([0, chance.randint(created, now)])
            due = chance.choice([0] * 8 + [now + chance.randint(-5, 20) * 86_400])
            database.execute(
                "UPDATE issue SET poster_id = ?, milestone_id = ?, created_unix = ?, is_closed = ?, closed_unix = ?, "
                "deadline_unix = ? WHERE id = ?",
                (chance.choice(users), chance.choice([0, *sprints]), created, bool(closed), closed, due, issue),
            )
            for user in chance.sample(users, chance.randrange(3)):
                database.execute("INSERT INTO issue_assignees (assignee_id, issue_id) VALUES (?, ?)", (user, issue))
            for label in chance.sample(labels, chance.randrange(3)):
                database.execute("INSERT INTO issue_label (label_id, issue_id) VALUES (?, ?)", (label, issue))
            if chance.random() < 0.1:
                database.execute(
                    "INSERT INTO tracked_time (issue_id, user_id, created_unix, time, deleted) VALUES (?, ?, ?, ?, 0)",
                    (issue, users[0], created, 1_800),
                )


def add_comments(project: Project, number: int, bodies: Iterable[str]) -> None:
    project.comment(number, "The first of many")
    _copy_last_row(project.gitea, "comment", [{"content": body} for body in bodies])


def add_labels(project: Project, count: int) -> None:
    project.label("first")
    _copy_last_row(project.gitea, "label", [{"name": f"label {number}"} for number in range(count - 1)])


def copy_repository(project: Project, names: Iterable[str]) -> None:
    """Add public copies of a repository's code and statuses to its organisation."""
    gitea, original = project.gitea, project.get()["id"]
    [folder] = gitea.home.glob(f"**/{project.name}.git")
    with closing(sqlite3.connect(gitea.database, timeout=30)) as database, database:
        database.row_factory = sqlite3.Row

        def copy_rows(table: str, key: str, **changes: object) -> int | None:
            for row in database.execute(f"SELECT * FROM {table} WHERE {key} = ?", (original,)).fetchall():
                values = dict(row) | {"id": None, **changes}
                added = database.execute(
                    f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in values)})", values
                )
            return added.lastrowid

        for name in names:
            shutil.copytree(folder, folder.with_name(f"{name}.git"))
            copy = copy_rows("repository", "id", name=name, lower_name=name, is_private=False)
            for table in ("repo_unit", "branch", "commit_status", "team_repo"):
                copy_rows(table, "repo_id", repo_id=copy)


def repeat_last_task(gitea: LabGitea, times: int) -> None:
    """As if its job had been tried so many more times."""
    _copy_last_row(gitea, "action_task", [{"token_hash": f"copy {number}"} for number in range(times)])


def _copy_last_row(gitea: LabGitea, table: str, changes: Iterable[Mapping[str, object]]) -> None:
    last = dict(gitea.sql(f"SELECT * FROM {table} ORDER BY id DESC LIMIT 1")[0]) | {"id": None}
    statement = f"INSERT INTO {table} VALUES ({', '.join(f':{column}' for column in last)})"
    with closing(sqlite3.connect(gitea.database, timeout=30)) as database, database:
        database.executemany(statement, (last | dict(change) for change in changes))
