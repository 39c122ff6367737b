"""What was said and done on an issue or pull request."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Comment, Event, Issue, Review
from gitea_mcp_py.gitea.names import mine_among
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import quoted
from gitea_mcp_py.toolkit.outcome import create


@dataclass(frozen=True)
class Discussion:
    comments: Sequence[Comment] = ()
    events: Sequence[Event] = ()
    """Everything but the comments."""


async def discussion_of(repo: Repo, number: int, reviews: Sequence[Review] = ()) -> Discussion:
    """The list of comments is whole on every server, and has their attachments. The timeline is neither."""
    line_comments = sum(review.comments_count for review in reviews)
    return Discussion(*await together(comments_of(repo, number), timeline(repo, number, line_comments)))


async def comments_of(repo: Repo, number: int, since: datetime | None = None) -> list[Comment]:
    return await repo.gitea.get_list(Comment, (repo.api / "issues" / number / "comments").where(since=since))


async def timeline(repo: Repo, number: int, line_comments: int = 0) -> list[Event]:
    """Everything but the plain comments. Gitea drops a review's line comments from each page after it has cut it."""
    route = repo.api / "issues" / number / "timeline"
    empty_pages = await repo.gitea.pages_filled_by(line_comments)
    read = partial(repo.gitea.get_thinned, Event, route, empty_pages, lambda event: event.type != "comment")
    return await repo.once((route, empty_pages), read)


async def latest_events(repo: Repo, number: int, since: datetime) -> list[Event]:
    return await repo.gitea.get_list(Event, (repo.api / "issues" / number / "timeline").where(since=since))


async def overwritten_title(repo: Repo, read: Issue, written: object) -> list[str]:
    """A title takes no precondition, but the timeline tells which one ours replaced."""
    events = await unless_out_of_scope(latest_events(repo, read.number, read.updated_at)) if written else None
    ours = [event for event in events or () if event.type == "change_title" and event.new_title == written]
    if not ours or ours[-1].old_title == read.title:
        return []
    return [f"keeping the title that someone set a moment before, {quoted(ours[-1].old_title)}"]


async def related(repo: Repo, number: int, relation: Literal["dependencies", "blocks"]) -> list[Issue]:
    try:
        return await repo.gitea.get_all(Issue, repo.api / "issues" / number / relation)
    except ApiError as error:
        if not error.is_absent:  # dependencies are switched off
            raise
        return []


async def comments_before_ours(repo: Repo, number: int) -> tuple[datetime, set[int]]:
    """A moment, and the ids of the comments since then. They tell ours apart if its answer is lost."""

    async def read() -> tuple[datetime, set[int]]:
        since = repo.gitea.transport.now.replace(microsecond=0) - timedelta(minutes=10)
        return since, {comment.id for comment in await comments_of(repo, number, since)}

    return await repo.once(("comments before ours", number), read)


async def post_comment(repo: Repo, number: int, body: str) -> Comment:
    gitea = repo.gitea
    since, earlier = await comments_before_ours(repo, number)

    async def look_for() -> Comment | None:
        new = [comment for comment in await comments_of(repo, number, since) if comment.id not in earlier]
        return await mine_among(gitea, [comment for comment in new if comment.body == body])

    return await create(
        gitea.post(Comment, repo.api / "issues" / number / "comments", {"body": body}),
        lambda echo: gitea.get(Comment, repo.api / "issues" / "comments" / echo.id),
        look_for,
    )
