"""Replies in a review thread, and resolves one."""

from collections.abc import Sequence
from dataclasses import dataclass

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.models import Issue, ReviewComment
from gitea_mcp_py.gitea.names import find_own
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.output.words import join_parts, list_some
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.writes import Change, Sent, Waiver, Writer
from gitea_mcp_py.tools.pulls.posting import NewReview, post_review, require_no_pending_review
from gitea_mcp_py.tools.pulls.threads import Thread, code_of, stored_line, threads_of

LINE_HAS_CHANGED = "That line has changed since, so the reply is shown next to its new code."


@dataclass(frozen=True)
class ThreadReply:
    comment_id: int
    body: LongText = ""
    resolve: bool = False


async def read_threads(repo: Repo, number: int) -> list[Thread]:
    """Return the threads of a pull request. An issue has none."""
    _, _, issue = await gather(
        repo.require_writable(), server_of(repo.gitea), repo.gitea.get(Issue, repo.api / "issues" / number)
    )
    return await threads_of(repo, number, await reviews_of(repo, number) if issue.pull_request else [])


async def check_replies(repo: Repo, number: int, replies: Sequence[ThreadReply]) -> None:
    """Raise if any of the replies cannot be made, before the first is."""
    threads = await read_threads(repo, number)
    for reply in replies:
        find_thread(reply.comment_id, threads, number)
        if not (reply.body.strip() or reply.resolve):
            raise Failure(Code.INVALID, f"The reply to {reply.comment_id} needs a body, or resolve.")
    if any(reply.resolve for reply in replies):
        (await server_of(repo.gitea)).require(Ability.RESOLVE_THREAD, "resolve a thread through its API")


async def answer_thread(repo: Repo, number: int, reply: ThreadReply, writer: Writer) -> str:
    """Reply in a thread, resolve it, or both."""
    threads = await read_threads(repo, number)
    thread, done, remark = find_thread(reply.comment_id, threads, number), [], ""
    resolution = _plan_resolution(repo, number, thread) if reply.resolve else None
    await writer.check(resolution)
    if reply.body.strip():
        stored = await post_reply(writer, repo, number, thread, threads, reply.body)
        done.append(f"replied (comment {stored.id})")
        remark = LINE_HAS_CHANGED if is_beside_other_code(stored, thread) else ""
    if resolution:
        is_resolved = await writer.make(resolution)
        done.append("resolved" if is_resolved else "still open")
    return join_parts(f"Thread {reply.comment_id}: {' and '.join(done)}", remark, by=". ")


async def post_reply(
    writer: Writer, repo: Repo, number: int, thread: Thread, threads: Sequence[Thread], body: str
) -> ReviewComment:
    server = await server_of(repo.gitea)
    if server.can(Ability.REPLY) or (server.can(Ability.COMMENT_IN_REVIEW) and _is_addressable(thread, threads)):
        return await writer.make(_plan_reply(repo, number, thread, body, has_own_route=server.can(Ability.REPLY)))
    # Without a route for replies, it takes a review with one comment on the same line.
    reviews = await reviews_of(repo, number)
    await require_no_pending_review(repo, number, reviews)
    review = NewReview("COMMENT", "", thread.commit, [(thread.place, body)])
    stored = await post_review(writer, repo, number, review, reviews)
    if body not in [comment.body for comment in stored.comments]:
        raise Failure(Code.PARTIAL, f"Gitea made review {stored.review.id}, but the reply is not in it as written.")
    return next(comment for comment in stored.comments if comment.body == body)


def is_beside_other_code(reply: ReviewComment, thread: Thread) -> bool:
    return code_of(reply) not in ("", thread.code)


def _plan_resolution(repo: Repo, number: int, thread: Thread) -> Change[bool]:
    first = thread.comments[0]  # it holds the state of the thread

    async def read(_: Sent) -> bool:
        threads = await threads_of(repo, number, await reviews_of(repo, number))
        return bool(find_thread(first.id, threads, number).resolver)

    return Change(
        what="resolving the thread",
        before=bool(thread.resolver),
        requests=[Request("POST", repo.api / "pulls" / "comments" / first.id / "resolve")],
        read=read,
        expected={"resolved": True},
        fields=lambda is_resolved: {"resolved": is_resolved},
    )


def find_thread(comment_id: int, threads: Sequence[Thread], number: int) -> Thread:
    by_comment = {comment.id: thread for thread in threads for comment in thread.comments}
    if comment_id not in by_comment:
        known = list_some(list(map(str, by_comment)), 20) or "none"
        raise Failure(
            Code.NOT_FOUND,
            f"#{number} has no comment {comment_id} in a review thread (it has: {known}). "
            "For a plain comment, call add_comment without reply_to.",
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
