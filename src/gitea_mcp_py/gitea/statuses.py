"""The statuses that CI systems have reported for a commit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.addresses import PipelineLink, parse_pipeline_link
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.models import Model, nested
from gitea_mcp_py.gitea.repository import Repo

JOB_LINK = re.compile(r"/([^/]+/[^/]+)/actions/runs/(\d+)(?:/attempts/\d+)?(?:/jobs/(\d+)(?:/attempt/\d+)?)?$")
PIPELINE_EVENT = re.compile(r"/(pr|push|tag|manual|cron|release|deployment|pull_request_\w+)(?=/|$)")
EVENT_SUFFIX = re.compile(r"\((\w+)\)$")


class JobPage(NamedTuple):
    """The numbers of a run and one of its jobs, as they appear in web addresses."""

    run: str
    job: str
    """Empty for a run that has no jobs, as Gitea 28 makes for an invalid workflow."""


class Status(Model):
    id: int
    context: str = ""
    status: str
    description: str = ""
    target_url: str = ""
    creator: str = nested("creator", "login")
    created_at: datetime
    page: JobPage | None = None
    """The job of Actions that it links to. None for a status from another CI system."""

    pipeline: PipelineLink | None = None
    """The workflow of Woodpecker that it links to."""

    @property
    def pipeline_event(self) -> str:
        """Return the event in a context such as `ci/woodpecker/pr/test`. An admin may have taken it out."""
        found = PIPELINE_EVENT.search(self.context)
        return found[1].replace("pr", "pull_request") if found else ""

    @property
    def event(self) -> str:
        """Return the event that Actions puts at the end of a context, as in `ci / test (push)`."""
        found = EVENT_SUFFIX.search(self.context)
        return found[1] if found else ""

    @property
    def is_external(self) -> bool:
        """Return whether another CI system reported it. Gitea itself reports a filtered workflow without a link."""
        return self.page is None and not (self.status == "skipped" and self.event)


class CombinedStatus(Model):
    state: str = ""
    statuses: Sequence[Status] = ()


@dataclass(frozen=True)
class CommitStatuses:
    history: Sequence[Status]
    """Every status that was ever reported, oldest first."""
    current: Sequence[Status]
    """The statuses that the server shows now, and on which it bases its own verdict."""
    server_states: frozenset[str] = frozenset()
    """The server's combined state for each page of statuses. It is read only if `history` leaves it in doubt."""

    @cached_property
    def last_of_each_job(self) -> dict[JobPage, Status]:
        return {status.page: status for status in self.history if status.page}


async def read_statuses(repo: Repo, sha: str) -> CommitStatuses:
    """Read a commit's statuses, and find out which of them are current.

    A status normally replaces the earlier ones with its context. But Gitea 1.27 keeps those of two workflows apart,
    and servers disagree on whether a warning passes. In those two cases the server is asked.
    """
    history = await status_history(repo, sha)
    current = {status.context: status for status in history}
    run_contexts = {(status.context, status.page and status.page.run) for status in history}
    has_warning = any(status.status == "warning" for status in current.values())
    if len(run_contexts) == len(current) and not has_warning:
        return CommitStatuses(history, list(current.values()))

    route = (repo.api / "commits" / sha / "status").where(limit=PAGE_SIZE)
    page_count = 1 + await repo.gitea.pages_filled_by(len(run_contexts))
    pages = await gather_all(repo.gitea.get(CombinedStatus, route.where(page=page + 1)) for page in range(page_count))
    current_ids = {status.id for page in pages for status in page.statuses}
    current_ids.update(status.id for status in current.values())
    states = frozenset(page.state for page in pages if page.statuses)
    return CommitStatuses(history, [status for status in history if status.id in current_ids], states)


async def status_history(repo: Repo, sha: str) -> list[Status]:
    """Read every status that was ever reported for a commit, oldest first."""
    route = (repo.api / "commits" / sha / "statuses").where(sort="highestindex")
    statuses = await repo.gitea.get_all(Status, route)
    for status in statuses:
        status.page, status.pipeline = job_page(repo, status.target_url), parse_pipeline_link(status.target_url)
        # Woodpecker reports a declined pipeline as a warning, which some servers let pass.
        if status.pipeline and (status.status == "warning" or status.description == "Pipeline was canceled"):
            status.status = "cancelled"
    return sorted(statuses, key=lambda status: status.id)


def job_page(repo: Repo, url: str) -> JobPage | None:
    """Return the job of this repository that a link names, if it names one.

    Gitea writes its own links without the host, and does not update them when the repository is renamed.
    """
    found = JOB_LINK.search(url)
    if found and (url.startswith("/") or (found[3] and found[1].lower() == repo.full_name.lower())):
        return JobPage(found[2], found[3] or "")
    return None


def without_event(context: str) -> str:
    """Return the part of a check's name that is the same for a push and for a pull request."""
    return (
        EVENT_SUFFIX.sub("", context)
        if EVENT_SUFFIX.search(context)
        else re.sub(r"/(pr|push)(?=/|$)", "", context, count=1)
    )
