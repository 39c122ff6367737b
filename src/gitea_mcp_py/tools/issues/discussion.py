"""Reads the comments and events of an issue or pull request, and plans a new comment."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST
from gitea_mcp_py.gitea.models import Comment, Event, Issue, Review
from gitea_mcp_py.gitea.names import find_own
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.timelines import latest_events, read_timeline
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.toolkit.writes import Change, Sent


@dataclass(frozen=True)
class Discussion:
    comments: Sequence[Comment] = ()
    events: Sequence[Event] = ()
    """Everything but the comments."""


@cached
async def read_issue(repo: Repo, number: int) -> Issue:
    return await repo.gitea.get(Issue, repo.api / "issues" / number)


async def discussion_of(repo: Repo, number: int, reviews: Sequence[Review] = ()) -> Discussion:
    """Read the comments and the events. Comments come from their own list, since the timeline lacks attachments."""
    line_comments = sum(review.comments_count for review in reviews)
    return Discussion(*await gather(all_comments(repo, number), read_timeline(repo, number, line_comments)))


@cached
async def all_comments(repo: Repo, number: int) -> list[Comment]:
    return await comments_of(repo, number)


async def comments_of(repo: Repo, number: int, since: datetime | None = None) -> list[Comment]:
    return await repo.gitea.get_list(Comment, (repo.api / "issues" / number / "comments").where(since=since))


async def check_overwritten_title(repo: Repo, read: Issue, written: object) -> list[str]:
    """Report a title that our write replaced unseen. Gitea cannot reject a stale title, but its timeline shows it."""
    events = await none_if_scope_missing(latest_events(repo, read.number, read.updated_at)) if written else None
    ours = [event for event in events or () if event.type == "change_title" and event.new_title == written]
    if not ours or ours[-1].old_title == read.title:
        return []
    return [f"keeping the title that someone set a moment before, {quote_name(ours[-1].old_title)}"]


async def related_issues(repo: Repo, number: int, relation: Literal["dependencies", "blocks"]) -> list[Issue]:
    """Read the issues on which one depends, or that depend on it. Each that the settings hide becomes a blank."""
    try:
        batch = await repo.gitea.get_pages(Issue, repo.api / "issues" / number / relation, count=LONGEST_LIST)
    except ApiError as error:
        if not error.is_not_found:  # dependencies are switched off
            raise
        return []
    now = repo.gitea.transport.now
    blank = Issue(id=0, number=0, title="", state="", created_at=now, updated_at=now)
    return batch.items + [blank] * (batch.seen - len(batch.items))


async def open_blockers(repo: Repo, number: int) -> list[Issue]:
    """Return the dependencies of an issue that are not known to be closed."""
    blockers = await related_issues(repo, number, "dependencies")
    return [blocker for blocker in blockers if blocker.is_hidden or blocker.state == "open"]


async def plan_comment(repo: Repo, number: int, body: str) -> Change[Comment]:
    """Plan a new comment. The recent ones are read first, to tell which is new if Gitea's answer is lost."""
    since = _a_while_ago(repo)
    earlier = {comment.id for comment in await comments_of(repo, number, since)}

    async def read(sent: Sent) -> Comment | None:
        if sent.get("id"):  # only now is Gitea's clock surely known, and ours may be far ahead of it
            recent = await comments_of(repo, number, _a_while_ago(repo))
            return next((comment for comment in recent if comment.id == sent.get("id")), None)
        new = [comment for comment in await comments_of(repo, number, since) if comment.id not in earlier]
        return await find_own(repo.gitea, [comment for comment in new if comment.body == body])

    request = Request("POST", repo.api / "issues" / number / "comments", {"body": body})
    return Change(what="the comment", before=None, requests=[request], read=read, expected={"body": body})


def _a_while_ago(repo: Repo) -> datetime:
    return repo.gitea.transport.now.replace(microsecond=0) - timedelta(minutes=10)
