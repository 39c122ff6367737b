"""Reads the comments and events of an issue or pull request, and posts comments."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Comment, Event, Issue, Review
from gitea_mcp_py.gitea.names import find_own
from gitea_mcp_py.gitea.repository import Repo, cached
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.toolkit.writes import create_and_read


@dataclass(frozen=True)
class Discussion:
    comments: Sequence[Comment] = ()
    events: Sequence[Event] = ()
    """Everything but the comments."""


async def discussion_of(repo: Repo, number: int, reviews: Sequence[Review] = ()) -> Discussion:
    """Read the comments and the events. Comments come from their own list, since the timeline lacks attachments."""
    line_comments = sum(review.comments_count for review in reviews)
    return Discussion(*await gather(all_comments(repo, number), read_timeline(repo, number, line_comments)))


@cached
async def all_comments(repo: Repo, number: int) -> list[Comment]:
    return await comments_of(repo, number)


async def comments_of(repo: Repo, number: int, since: datetime | None = None) -> list[Comment]:
    return await repo.gitea.get_list(Comment, (repo.api / "issues" / number / "comments").where(since=since))


async def read_timeline(repo: Repo, number: int, line_comments: int = 0) -> list[Event]:
    """Read all events except plain comments. Gitea drops line comments after paging, so their number is needed."""
    return await _read_timeline(repo, number, await repo.gitea.pages_filled_by(line_comments))


@cached
async def _read_timeline(repo: Repo, number: int, empty_pages: int) -> list[Event]:
    route = repo.api / "issues" / number / "timeline"
    return await repo.gitea.get_sparse_pages(Event, route, empty_pages, lambda event: event.type != "comment")


async def latest_events(repo: Repo, number: int, since: datetime) -> list[Event]:
    return await repo.gitea.get_list(Event, (repo.api / "issues" / number / "timeline").where(since=since))


async def check_overwritten_title(repo: Repo, read: Issue, written: object) -> list[str]:
    """Report a title that our write replaced unseen. Gitea cannot reject a stale title, but its timeline shows it."""
    events = await none_if_scope_missing(latest_events(repo, read.number, read.updated_at)) if written else None
    ours = [event for event in events or () if event.type == "change_title" and event.new_title == written]
    if not ours or ours[-1].old_title == read.title:
        return []
    return [f"keeping the title that someone set a moment before, {quote_name(ours[-1].old_title)}"]


async def related_issues(repo: Repo, number: int, relation: Literal["dependencies", "blocks"]) -> list[Issue]:
    try:
        return await repo.gitea.get_all(Issue, repo.api / "issues" / number / relation)
    except ApiError as error:
        if not error.is_not_found:  # dependencies are switched off
            raise
        return []


class RecentComments(NamedTuple):
    """The comments that were there before ours. If our write's answer is lost, they tell which comment is new."""

    since: datetime
    ids: set[int]


async def recent_comments(repo: Repo, number: int) -> RecentComments:
    since = repo.gitea.transport.now.replace(microsecond=0) - timedelta(minutes=10)
    return RecentComments(since, {comment.id for comment in await comments_of(repo, number, since)})


async def post_comment(repo: Repo, number: int, body: str, earlier: RecentComments) -> Comment:
    gitea = repo.gitea

    async def look_for() -> Comment | None:
        new = [comment for comment in await comments_of(repo, number, earlier.since) if comment.id not in earlier.ids]
        return await find_own(gitea, [comment for comment in new if comment.body == body])

    return await create_and_read(
        gitea.post(Comment, repo.api / "issues" / number / "comments", {"body": body}),
        lambda echo: gitea.get(Comment, repo.api / "issues" / "comments" / echo.id),
        look_for,
    )
