"""Reviewing a pull request."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather, prefetch, skip
from gitea_mcp_py.git.diffs import Side, format_ranges
from gitea_mcp_py.git.spool import DiffSpool
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Pull, Review
from gitea_mcp_py.gitea.pulls import get_current_pull, let_last_push_settle, reviews_of
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.timelines import read_timeline
from gitea_mcp_py.gitea.trees import clean_path
from gitea_mcp_py.output.choices import suggest
from gitea_mcp_py.output.report import version_fact
from gitea_mcp_py.output.words import clip, join_parts, one_line, plural, quote_name, short_sha
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, NumberOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.batches import check_batch_size, distinct_numbers
from gitea_mcp_py.toolkit.writes import Task, Writer, write_each
from gitea_mcp_py.tools.pulls.diffs import open_pull_diff
from gitea_mcp_py.tools.pulls.posting import (
    NewReview,
    StoredReview,
    plan_deletion,
    post_review,
    require_no_pending_review,
)
from gitea_mcp_py.tools.pulls.replies import ThreadReply, answer_thread, check_replies
from gitea_mcp_py.tools.pulls.threads import DiffLine, is_at_line, review_comments

# Gitea leaves a review pending, with 200, if its event is spelt any other way.
EVENTS = {"approve": "APPROVED", "request_changes": "REQUEST_CHANGES", "comment": "COMMENT", "pending": "PENDING"}
VERBS = {"approve": "Approved", "request_changes": "Requested changes on", "comment": "Commented on"}
VERBS["pending"] = "Not published: saved a draft review, which the user can edit and submit, on"
MAX_COMMENTS = 100


@dataclass(frozen=True)
class LineComment:
    path: str
    line: int
    body: LongText
    side: Side = "new"

    @property
    def place(self) -> DiffLine:
        return DiffLine(self.path, self.side, self.line)


@tool(
    title="Review a pull request",
    toolset="pull_request",
    effect=Effect.ADDS,
    replaces=["POST R/pulls/*/reviews"],
    links=Takes(*NUMBERED_LINKS),
    is_batch=True,
)
async def review_pull_request(
    call: Call,
    event: Literal["approve", "request_changes", "comment", "pending"] | None = None,
    number: NumberOrLink = 0,
    repo: RepoName = "",
    numbers: Sequence[int] = (),
    body: LongText = "",
    comments: Sequence[LineComment] = (),
    replies: Sequence[ThreadReply] = (),
    head_sha: Annotated[str, Field(description="Default: the head that you last read")] = "",
) -> str:
    """Publish a review, with comments on lines of the diff (side old for a removed line). If a line is not in the
    diff, nothing is posted. pending saves a draft instead. replies answers threads. Read it before you approve."""
    target = await call.repo(repo)
    _check_arguments(event, comments, replies)
    only_replies = not (event or body.strip() or comments)
    event = event or "comment"
    comments = [replace(comment, path=clean_path(comment.path)) for comment in comments]

    wanted = distinct_numbers(number, numbers)
    if len(wanted) > 1 and (comments or replies or head_sha):
        raise Failure(Code.INVALID, "comments, replies and head_sha are for one pull request. Give number.")

    async def review(number: int, writer: Writer) -> str:
        pull, reviews, _ = await gather(
            _read_pull(call, target, number, comments, head_sha),
            reviews_of(target, number),
            prefetch(read_timeline(target, number)) if event == "approve" else skip(),
        )
        if event == "approve" or head_sha:
            await call.heads.require_shown_head(target, pull, head_sha, must_be_shown=event == "approve")
        if pull.state != "open" and event != "comment":  # Gitea would refuse only after it has stored the comments
            raise Failure(Code.CONFLICT, f"#{number} is {pull.status}, so only the event comment is allowed.")
        draft = await _own_draft(call, target, pull, reviews)
        reviews = [one for one in reviews if not draft or one.id != draft.review.id]
        await require_no_pending_review(target, number, reviews)
        text = body if body.strip() or not draft else draft.review.body
        if event != "approve" and not text.strip() and (event != "comment" or not comments):
            raise Failure(Code.INVALID, f"A review with the event {event} needs a body.")
        if event == "approve":
            await let_last_push_settle(target, pull)
        placed = [(comment.place, comment.body) for comment in comments]
        new = NewReview(EVENTS[event], text, pull.head.sha, placed, draft.comments if draft else ())
        stored = await post_review(writer, target, number, new, reviews)
        if event == "pending":
            call.reads.note_facts([_draft_fact(stored)])
        lost = await _place_comments(writer, target, number, new, stored)
        kept = len(comments) - len(lost) + len(new.drafted)
        writer.not_done += [
            f"the comment on {one_line(place.path)}:{place.line} is not there as written" for place in lost
        ]
        if stored.review.dismissed and event == "approve":
            writer.not_done.append("keeping the approval: Gitea has dismissed it because of a push. Read it again")
        return join_parts(
            f"{VERBS[event]} {target}#{number} at {short_sha(pull.head.sha)}",
            f"with {plural(kept, 'line comment')}" if kept else "",
            "(its body replaces the draft's)" if draft and draft.review.body not in text else "",
            "(the head has moved since)" if stored.review.stale else "",
            target.link("pulls", number) if len(wanted) == 1 else "",
            by=" ",
        )

    if replies:
        has_review = (
            event != "comment"
            or bool(body.strip() or comments)
            or (not only_replies and await _has_own_draft(call, target, wanted[0]))
        )
        return await _answer_threads(
            call, target, wanted[0], replies, partial(review, wanted[0]) if has_review else None
        )
    return await write_each(
        call,
        [Task(f"#{one}", [target.api / "issues" / one], partial(review, one)) for one in wanted],
        head="{} reviewed" if len(wanted) > 1 else "",
        rest=lambda left: {"number": None, "numbers": [wanted[position] for position in left]},
    )


async def _answer_threads(
    call: Call,
    repo: Repo,
    number: int,
    replies: Sequence[ThreadReply],
    review: Callable[[Writer], Awaitable[str]] | None,
) -> str:
    """Post the review, if there is one, and then each reply."""
    await check_replies(repo, number, replies)
    locks = [repo.api / "issues" / number]
    tasks = [Task("The review", locks, review)] if review else []
    first = len(tasks)
    tasks += [Task(f"Thread {one.comment_id}", locks, partial(answer_thread, repo, number, one)) for one in replies]

    def rest(left: Sequence[int]) -> dict[str, object]:
        without_review = {} if review and 0 in left else {"event": None, "body": None, "comments": None}
        return {"replies": [asdict(replies[index - first]) for index in left if index >= first], **without_review}

    return await write_each(call, tasks, head=f"{{}} done on {repo}#{number}", rest=rest, refusing=tuple(Code))


async def _has_own_draft(call: Call, repo: Repo, number: int) -> bool:
    return bool(await _own_draft(call, repo, *await gather(get_current_pull(repo, number), reviews_of(repo, number))))


async def _own_draft(call: Call, repo: Repo, pull: Pull, reviews: Sequence[Review]) -> StoredReview | None:
    """Return the draft that this conversation has saved, unless the user has changed it or the head has moved."""
    for review in (review for review in reviews if (review.state, review.commit_id) == ("PENDING", pull.head.sha)):
        draft = StoredReview(review, await review_comments(repo, pull.number, review.id))
        if all(await call.reads.which_were_shown([_draft_fact(draft)])):
            return draft
    return None


def _draft_fact(draft: StoredReview) -> str:
    texts = [draft.review.body, *sorted(comment.body for comment in draft.comments)]
    return version_fact(f"draft review {draft.review.id}", "\0".join(texts))


async def _read_pull(call: Call, repo: Repo, number: int, comments: Sequence[LineComment], head_sha: str) -> Pull:
    """Read a pull request, and refuse any comment that cannot stand at its line."""
    if not comments:
        return await get_current_pull(repo, number)
    call.refuse_link_to_a_range("Comments need the line numbers of its whole diff. Read that, and give number.")
    async with open_pull_diff(call, repo, number) as (pull, spool):
        await call.heads.require_shown_head(repo, pull, head_sha, must_be_shown=False)
        await asyncio.to_thread(_check_lines_in_diff, comments, spool)
        await _refuse_old_side_of_renames(repo, comments, spool)
    return pull


def _check_arguments(event: str | None, comments: Sequence[LineComment], replies: Sequence[ThreadReply]) -> None:
    if not (event or replies):
        raise Failure(Code.INVALID, "Give event, or replies.")
    check_batch_size(replies, MAX_COMMENTS, "replies")
    if replies and event == "pending":
        raise Failure(Code.INVALID, "Replies are published at once, so they cannot be part of a draft. Leave one out.")
    if len(comments) > MAX_COMMENTS:
        raise Failure(Code.TOO_LARGE, f"A review may have {MAX_COMMENTS} comments. Post the rest in a second one.")


async def _place_comments(
    writer: Writer, repo: Repo, number: int, new: NewReview, stored: StoredReview
) -> list[DiffLine]:
    """Return the places of the comments that are not stored there.

    Forgejo puts a comment into the thread of an earlier one in the same review, if its line has the number under which
    the earlier one is stored. Such comments are deleted, and posted again in a review of their own.
    """
    drafted = {comment.id for comment in new.drafted}
    unmatched, lost = [comment for comment in stored.comments if comment.id not in drafted], []
    for place, body in new.comments:
        at_its_place = [found for found in unmatched if await is_at_line(repo, found, place)]
        if match := next((found for found in at_its_place if found.body == body), None):
            unmatched.remove(match)
        else:
            lost.append((place, body))
    may_repost = stored.review.state != "PENDING" and 0 < len(lost) < len(new.comments)
    if not may_repost or not await can(repo.gitea, Ability.BLAMED_POSITIONS):
        return [place for place, _ in lost]
    for misplaced in unmatched:
        route = repo.api / "pulls" / number / "reviews" / stored.review.id / "comments" / misplaced.id
        await writer.make(plan_deletion(repo, route))
    again = NewReview("COMMENT", "", new.commit, lost)
    second = await post_review(writer, repo, number, again, await reviews_of(repo, number))
    return await _place_comments(writer, repo, number, again, second)


async def _refuse_old_side_of_renames(repo: Repo, comments: Sequence[LineComment], spool: DiffSpool) -> None:
    renamed = {file.outline.path for file in spool.files if file.outline.old_path}
    paths = [comment.path for comment in comments if comment.side == "old" and comment.path in renamed]
    if paths and await can(repo.gitea, Ability.BLAMED_POSITIONS):
        raise Failure(
            Code.UNSUPPORTED,
            "Nothing was posted: Forgejo cannot store a comment on the old side of the renamed "
            f"{quote_name(paths[0])}. "
            "Comment on a line of the new side, and quote the old line there.",
        )


def _check_lines_in_diff(comments: Sequence[LineComment], spool: DiffSpool) -> None:
    """Refuse comments on lines that are not in the diff. Gitea would store them where nobody sees them."""
    files = {file.outline.path: file for file in spool.files}
    problems = []
    for comment in comments:
        if comment.path not in files:
            problems.append(f"{quote_name(comment.path)} is not in the diff. {suggest(comment.path, files)}")
        elif comment.line not in spool.numbers(files[comment.path], comment.side):
            numbers = itertools.islice(spool.numbers(files[comment.path], comment.side), 100_000)
            valid = clip(format_ranges(list(numbers)), 400) or "none"
            problems.append(
                f"{quote_name(comment.path)} has no {comment.side} line {comment.line} in the diff. Valid: {valid}."
            )
        elif not comment.body.strip():
            problems.append(f"The comment on {quote_name(comment.path)} line {comment.line} is blank.")
    if problems:
        raise Failure(Code.INVALID, join_parts("Nothing was posted.", *problems, by="\n"))
