"""Runs and jobs as the real Gitea stores them. Its web addresses hold a run's number and a job's place in the run."""

import sqlite3

from lab.profiles import backstage
from lab.server import LabGitea

RUNS_OF_A_REPOSITORY = """
SELECT run.* FROM action_run run JOIN repository ON repository.id = run.repo_id
WHERE lower(repository.owner_name || '/' || repository.name) = lower(?)
"""


def run_with_number(gitea: LabGitea, repository: str, number: str) -> sqlite3.Row | None:
    return next(iter(backstage.sql(gitea, RUNS_OF_A_REPOSITORY + 'AND run."index" = ?', repository, number)), None)


def run_with_id(gitea: LabGitea, repository: str, run_id: str) -> sqlite3.Row | None:
    return next(iter(backstage.sql(gitea, RUNS_OF_A_REPOSITORY + "AND run.id = ?", repository, run_id)), None)


def job_ids(gitea: LabGitea, run_id: int) -> list[int]:
    jobs = backstage.sql(gitea, "SELECT id FROM action_run_job WHERE run_id = ? ORDER BY id", run_id)
    return [job["id"] for job in jobs]
