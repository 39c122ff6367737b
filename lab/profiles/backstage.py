"""Ways into the real Gitea other than its API, for what a played server knows or does and this one's API cannot."""

import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager

import httpx

from lab.server import LabGitea


def sql(gitea: LabGitea, statement: str, *values: object) -> list[sqlite3.Row]:
    with closing(sqlite3.connect(gitea.home / "data" / "gitea.db", timeout=30, isolation_level=None)) as database:
        database.row_factory = sqlite3.Row
        return database.execute(statement, values).fetchall()


def git(gitea: LabGitea, repository: str, *arguments: str) -> bytes:
    """What git prints in the server's own copy of a repository. Nothing if it fails."""
    folder = gitea.home / "data" / "gitea-repositories" / f"{repository.lower()}.git"
    return subprocess.run(["git", f"--git-dir={folder}", *arguments], capture_output=True).stdout


@contextmanager
def browser(gitea: LabGitea, user: str) -> Iterator[httpx.Client]:
    """A user who is signed in to the web pages."""
    with httpx.Client(base_url=gitea.url, trust_env=False) as client:
        client.post("/user/login", data={"user_name": user, "password": gitea.password})
        client.get("/user/settings").raise_for_status()  # renews the CSRF cookie
        client.headers["X-Csrf-Token"] = client.cookies.get("_csrf") or ""
        yield client
