"""The events of an issue or pull request. They tell who changed what beside us, which no other answer does."""

from contextlib import suppress
from datetime import datetime, timedelta

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Failure
from gitea_mcp_py.gitea.models import Event
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.repository import Repo, cached

CLOCK_MARGIN = timedelta(seconds=2)
"""Gitea's times have only whole seconds, and we know its clock only to about one."""
EVENTS_BY_FIELD = {
    "labels": "label",
    "milestone": "milestone",
    "assignee": "assignees",
    "assignees": "assignees",
    "due_date": "removed_deadline",
    "draft": "change_title",
    "ref": "change_issue_ref",
}


async def latest_events(repo: Repo, number: int, since: datetime) -> list[Event]:
    return await repo.gitea.get_list(Event, (repo.api / "issues" / number / "timeline").where(since=since))


async def fields_edited_by_others(repo: Repo, number: int, since: datetime) -> set[str]:
    """Return the fields that someone else is known to have changed. An edit of the body leaves no event."""
    with suppress(Failure):
        events, me = await gather(latest_events(repo, number, since), my_login(repo.gitea))
        kinds = {event.type for event in events if event.author != me}
        return {name for name, kind in EVENTS_BY_FIELD.items() if kind in kinds}
    return set()


async def read_timeline(repo: Repo, number: int, line_comments: int = 0) -> list[Event]:
    """Read all events except plain comments. Gitea drops line comments after paging, so their number is needed."""
    return await _read_timeline(repo, number, await repo.gitea.pages_filled_by(line_comments))


@cached
async def _read_timeline(repo: Repo, number: int, empty_pages: int) -> list[Event]:
    route = repo.api / "issues" / number / "timeline"
    return await repo.gitea.get_sparse_pages(Event, route, empty_pages, lambda event: event.type != "comment")
