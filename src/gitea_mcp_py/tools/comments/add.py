"""add_comment: comments on an issue or pull request, or replies in a review thread."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, prefetch
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.models import Issue, ReviewComment
from gitea_mcp_py.gitea.names import find_own
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.output.words import list_some
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, NumberOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.writes import Change, Sent, Waiver, Writer, write_one
from gitea_mcp_py.tools.issues.discussion import plan_comment
from gitea_mcp_py.tools.pulls.posting import NewReview, post_review, require_no_pending_review
from gitea_mcp_py.tools.pulls.threads import Thread, code_of, stored_line, threads_of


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

    async def comment(writer: Writer) -> str:
        change, _ = await gather(plan_comment(target, number, body), prefetch(target.info()))
        stored = await writer.make(change)
        link = f"{target.link('issues', number)}#issuecomment-{stored.id}"
        return f"Commented on {target}#{number} (comment {stored.id}) {link}"

    run = partial(_reply, target, number, reply_to, body) if reply_to else comment
    return await write_one(call, [target.api / "issues" / number], run)


async def _reply(repo: Repo, number: int, reply_to: int, body: str, writer: Writer) -> str:
    _, server, issue = await gather(
        repo.require_writable(), server_of(repo.gitea), repo.gitea.get(Issue, repo.api / "issues" / number)
    )
    reviews = await reviews_of(repo, number) if issue.pull_request else []
    threads = await threads_of(repo, number, reviews)
    thread = _find_thread(reply_to, threads, number)
    if server.can(Ability.REPLY) or (server.can(Ability.COMMENT_IN_REVIEW) and _is_addressable(thread, threads)):
        reply = await writer.make(_plan_reply(repo, number, thread, body, has_own_route=server.can(Ability.REPLY)))
    else:  # without a route for replies, it takes a review with one comment on the same line
        await require_no_pending_review(repo, number, reviews)
        review = NewReview("COMMENT", "", thread.commit, [(thread.place, body)])
        stored = await post_review(writer, repo, number, review, reviews)
        if body not in [comment.body for comment in stored.comments]:
            raise Failure(Code.PARTIAL, f"Gitea made review {stored.review.id}, but the reply is not in it as written.")
        reply = next(comment for comment in stored.comments if comment.body == body)
    done = f"Replied on {repo}#{number} (comment {reply.id}) {repo.link('pulls', number)}#issuecomment-{reply.id}"
    if code_of(reply) not in ("", thread.code):
        done += "\nThat line has changed since, so the reply is shown next to its new code."
    return done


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


def _plan_reply(repo: Repo, number: int, thread: Thread, body: str, *, has_own_route: bool) -> Change[ReviewComment]:
    first, route = thread.comments[0], repo.api / "pulls" / number
    if has_own_route:
        request = Request("POST", route / "comments" / first.id / "replies", {"body": body})
    else:
        # Forgejo finds a thread on the new side by its stored number, and one on the old side by the diff's.
        place = stored_line(first) if thread.place.side == "new" else thread.place
        request = Request("POST", route / "reviews" / first.pull_request_review_id / "comments", place.with_body(body))
    newest = max(comment.id for comment in thread.comments)

    async def read(sent: Sent) -> ReviewComment | None:
        threads = await threads_of(repo, number, await reviews_of(repo, number))
        comments = [comment for found in threads if found.place == thread.place for comment in found.comments]
        replies = [comment for comment in comments if comment.id > newest and comment.body == body]
        answered = next((reply for reply in replies if reply.id == sent.get("id")), None)
        return answered or await find_own(repo.gitea, replies)

    return Change(what="the reply", before=None, requests=[request], read=read, waives=[Waiver.OWN_CHECKS])
