"""Thousands of issues or comments, written straight into Gitea's database."""

import shutil
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing

from lab.project import Project, eventually
from lab.server import LabGitea


def add_issues(project: Project, texts: Iterable[tuple[str, str]]) -> None:
    """Each is a title and a body. Gitea is started again, and builds its search index anew."""
    gitea, repo = project.gitea, project.get()["id"]
    first = project.issue("The first of many")
    rows = [{"index": number, "name": title, "content": body} for number, (title, body) in enumerate(texts, first + 1)]
    rows.append({"index": first + len(rows) + 1, "name": "The last of many", "content": "sentinel"})
    gitea.stop()
    _copy_last_row(gitea, "issue", rows)
    with closing(_database(gitea)) as database, database:
        database.execute("UPDATE issue_index SET max_index = ? WHERE group_id = ?", (rows[-1]["index"], repo))
        database.execute("UPDATE repository SET num_issues = num_issues + ? WHERE id = ?", (len(rows), repo))
    shutil.rmtree(gitea.home / "data" / "indexers" / "issues.bleve")
    gitea.start()
    eventually(lambda: gitea.request("GET", f"/repos/{project.name}/issues?q=sentinel").text.count("sentinel"), 300)


def add_comments(project: Project, number: int, bodies: Iterable[str]) -> None:
    project.comment(number, "The first of many")
    _copy_last_row(project.gitea, "comment", [{"content": body} for body in bodies])


def _copy_last_row(gitea: LabGitea, table: str, changes: Iterable[Mapping[str, object]]) -> None:
    with closing(_database(gitea)) as database, database:
        database.row_factory = sqlite3.Row
        last = dict(database.execute(f"SELECT * FROM {table} ORDER BY id DESC").fetchone()) | {"id": None}
        statement = f"INSERT INTO {table} VALUES ({', '.join(f':{column}' for column in last)})"
        database.executemany(statement, ({**last, **change} for change in changes))


def _database(gitea: LabGitea) -> sqlite3.Connection:
    return sqlite3.connect(gitea.home / "data" / "gitea.db", timeout=30)
