"""add_comment: comments on an issue or pull request, or replies in a review thread."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Comment, Issue, Review, ReviewComment
from gitea_mcp_py.gitea.names import find_own
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.output.words import list_some
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import NumberOrLink, RepoName
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import ExplainedFailure, differences, result_or_raise, write_and_read
from gitea_mcp_py.tools.issues.discussion import post_comment, recent_comments
from gitea_mcp_py.tools.pulls.threads import (
    Thread,
    code_of,
    post_review,
    posted_comments,
    require_no_pending_review,
    stored_line,
    threads_of,
)


@tool(
    title="Add a comment",
    toolset="issue",
    effect=Effect.ADDS,
    replaces=["POST R/issues/*/comments"],
    links=Takes(*NUMBERED_LINKS),
)
async def add_comment(
    call: Call,
    number: NumberOrLink,
    body: LongText,
    repo: RepoName = "",
    reply_to: Annotated[int, Field(description="Id of a comment in a review thread")] = 0,
) -> str:
    """Comment on an issue or pull request, or reply in a review thread."""
    target = await call.repo(repo)
    if not body.strip():
        raise Failure(Code.INVALID, "The body is blank. Write the comment.")
    if not reply_to:
        comment = await post_comment(target, number, body, await recent_comments(target, number))
        done = f"Commented on {target}#{number} (comment {comment.id}) {target.link('issues', number)}"
        return result_or_raise(f"{done}#issuecomment-{comment.id}", differences(body=(body, comment.body)))

    async with call.app.lock(target, "issue", number):
        _, server, issue = await gather(
            target.require_writable(), server_of(call.gitea), call.gitea.get(Issue, target.api / "issues" / number)
        )
        reviews = await reviews_of(target, number) if issue.pull_request else []
        threads = await threads_of(target, number, reviews)
        thread = _find_thread(reply_to, threads, number)
        if server.can(Ability.REPLY) or (server.can(Ability.COMMENT_IN_REVIEW) and _is_addressable(thread, threads)):
            reply = await _reply_in_thread(target, number, thread, body, has_own_route=server.can(Ability.REPLY))
        else:
            reply = await _reply_by_review(target, number, thread, body, reviews)
    link = f"{target.link('pulls', number)}#issuecomment-{reply.id}"
    done = f"Replied on {target}#{number} (comment {reply.id}) {link}"
    if code_of(reply) not in ("", thread.code):
        done += "\nThat line has changed since, so the reply is shown next to its new code."
    return result_or_raise(done, differences(body=(body, reply.body)))


def _find_thread(comment_id: int, threads: Sequence[Thread], number: int) -> Thread:
    by_comment = {comment.id: thread for thread in threads for comment in thread.comments}
    if comment_id not in by_comment:
        known = list_some(list(map(str, by_comment)), 20) or "none"
        raise Failure(
            Code.NOT_FOUND,
            f"#{number} has no comment {comment_id} in a review thread (it has: {known}). For a plain comment, "
            "leave reply_to out.",
        )
    return by_comment[comment_id]


def _is_addressable(thread: Thread, threads: Sequence[Thread]) -> bool:
    """Return whether a reply within its review reaches the thread. Forgejo takes the first with that stored number."""
    first = thread.comments[0]
    for other in (other.comments[0] for other in threads if other.comments[0].id < first.id):
        if (other.pull_request_review_id, stored_line(other)) == (first.pull_request_review_id, stored_line(first)):
            return False
    return True


async def _reply_in_thread(repo: Repo, number: int, thread: Thread, body: str, *, has_own_route: bool) -> ReviewComment:
    """Post a reply in a review thread, and return it as Gitea stored it."""
    first, route = thread.comments[0], repo.api / "pulls" / number
    if has_own_route:
        write = repo.gitea.post(Comment, route / "comments" / first.id / "replies", {"body": body})
    else:
        # Forgejo finds a thread on the new side by its stored number, and one on the old side by the diff's.
        place = stored_line(first) if thread.place.side == "new" else thread.place
        in_review = route / "reviews" / first.pull_request_review_id / "comments"
        write = repo.gitea.post(Comment, in_review, place.with_body(body))
    newest = max(comment.id for comment in thread.comments)

    async def replies() -> list[ReviewComment]:
        threads = await threads_of(repo, number, await reviews_of(repo, number))
        comments = [comment for found in threads if found.place == thread.place for comment in found.comments]
        return [comment for comment in comments if comment.id > newest and comment.body == body]

    stored, error = await write_and_read(write, replies)
    if stored and not error:
        return stored[-1]
    if reply := await find_own(repo.gitea, stored):
        return reply
    raise error or ExplainedFailure(
        Code.OUTCOME_UNKNOWN, f"Gitea accepted the reply, but #{number} does not show it in the thread."
    )


async def _reply_by_review(
    repo: Repo, number: int, thread: Thread, body: str, reviews: Sequence[Review]
) -> ReviewComment:
    """Reply by posting a review with one comment on the same line, for servers that have no route for replies."""
    await require_no_pending_review(repo, number, reviews)
    wanted = {"event": "COMMENT", "commit_id": thread.commit, "comments": [thread.place.with_body(body)]}
    review = await post_review(repo, number, wanted, reviews)
    stored = await posted_comments(repo, number, review.id)
    if not stored or review.state == "PENDING":
        raise ExplainedFailure(
            Code.PARTIAL, f"Gitea made review {review.id} on #{number}, but did not publish the reply in it."
        )
    return stored[-1]
