"""Comments, and replies in a review's thread."""

from typing import Annotated

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Comment, Issue, Review
from gitea_mcp_py.gitea.pulls import placed, require_no_pending_review, review_comments, reviews_of, threads_of
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.together import together
from gitea_mcp_py.gitea.versions import server_of
from gitea_mcp_py.text.words import some
from gitea_mcp_py.views.outcome import confirmed, differences
from gitea_mcp_py.views.parameters import RepoName


async def add_comment(
    call: Call,
    number: int,
    body: str,
    repo: RepoName = "",
    reply_to: Annotated[int, Field(description="Id of a comment in a review thread")] = 0,
) -> str:
    """Comment on an issue or pull request, or reply in a review thread."""
    target = await call.repo(repo)
    if not body.strip():
        raise Failure(Code.INVALID, "The body is blank. Write the comment.")
    if reply_to:
        async with call.app.lock(target, "issue", number):
            comment = await _reply(target, number, reply_to, body)
        done = f"Replied on {target}#{number} (comment {comment.id}) {target.link('pulls', number)}"
    else:
        comment = await call.gitea.write(Comment, "POST", target.api / "issues" / number / "comments", {"body": body})
        done = f"Commented on {target}#{number} (comment {comment.id}) {target.link('issues', number)}"
    return confirmed(f"{done}#issuecomment-{comment.id}", differences(body=(body, comment.body)))


async def _reply(repo: Repo, number: int, reply_to: int, body: str) -> Comment:
    _, server, issue = await together(
        repo.writable(), server_of(repo.gitea), repo.gitea.get(Issue, repo.api / "issues" / number)
    )
    reviews = await reviews_of(repo, number) if issue.pull_request else []
    threads = {comment.id: thread for thread in await threads_of(repo, number, reviews) for comment in thread.comments}
    if reply_to not in threads:
        known = some(list(map(str, threads)), 20) or "none"
        raise Failure(
            Code.NOT_FOUND,
            f"#{number} has no comment {reply_to} in a review thread (it has: {known}). For a plain comment, "
            "leave reply_to out.",
        )
    thread, route = threads[reply_to], repo.api / "pulls" / number
    if server.is_gitea_since(1, 27):
        return await repo.gitea.write(Comment, "POST", route / "comments" / reply_to / "replies", {"body": body})
    reply = placed(thread.path, thread.side, thread.line, body)
    if server.is_forgejo:
        review_id = thread.comments[0].pull_request_review_id
        return await repo.gitea.write(Comment, "POST", route / "reviews" / review_id / "comments", reply)

    # Without a route for replies, a review of one comment on the same line joins the thread.
    await require_no_pending_review(repo, number, reviews)
    review = await repo.gitea.write(Review, "POST", route / "reviews", {"event": "COMMENT", "comments": [reply]})
    if stored := await review_comments(repo, number, review):
        return stored[-1]
    raise Failure(Code.PARTIAL, f"Gitea made review {review.id} on #{number}, but without the reply. Post it plainly.")
