"""update_comment: edits a comment on an issue or in a review, or resolves its thread."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.models import Comment, Pull
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.gitea.timelines import read_timeline
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.text.edits import Edit, LongText, apply_edits
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, NumberOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.writes import Change, Writer, write_one
from gitea_mcp_py.tools.pulls.threads import Thread, threads_of

RECENT_PULLS = (5, 30)


class FoundComment(NamedTuple):
    comment: Comment
    number: int
    thread: Thread | None = None

    @property
    def is_resolved(self) -> bool:
        return bool(self.thread and self.thread.resolver)


@tool(
    title="Edit a comment",
    toolset="issue",
    effect=Effect.CHANGES,
    replaces=[
        "PATCH R/issues/comments/{id}",
        "PATCH R/issues/*/comments/*",
        "POST R/pulls/comments/*/resolve|unresolve",
    ],
    links=Takes(*NUMBERED_LINKS),
)
async def update_comment(
    call: Call,
    comment_id: NumberOrLink,
    repo: RepoName = "",
    number: Annotated[NumberOrLink, Field(description="Its pull request, if in a review")] = 0,
    body: LongText = "",
    edits: Sequence[Edit] = (),
    resolved: bool | None = None,
) -> str:
    """Edit a comment, in a review too, or resolve its thread."""
    target = await call.repo(repo)
    body = body if body.strip() else ""
    if body and edits:
        raise Failure(Code.INVALID, "edits changes part of the text, and body replaces it. Give one.")
    if not (body or edits or resolved is not None):
        raise Failure(Code.INVALID, "No change was given. Give body, edits or resolved.")
    if resolved is not None:
        (await server_of(call.gitea)).require(Ability.RESOLVE_THREAD, "resolve a thread through its API")

    async def update(writer: Writer) -> str:
        _, before = await gather(target.require_writable(), _find_comment(target, comment_id, number))
        if resolved is not None and not before.thread:
            raise Failure(Code.INVALID, f"Comment {comment_id} is in no review thread, so it cannot be resolved.")
        text = _new_text(before.comment, body, edits)
        after = await writer.make(_plan_edit(target, before, text, resolved, is_edit=not body))
        return join_parts(
            f"{'Updated' if writer.has_changed else 'No change to'} comment {comment_id}",
            f"by {after.comment.author_label} on {target}#{after.number}",
            "" if resolved is None else f"(thread {'resolved' if after.is_resolved else 'open'})",
            f"{target.link('issues', after.number)}#issuecomment-{comment_id}",
            by=" ",
        )

    return await write_one(call, [target.api / "issues" / "comments" / comment_id], update)


def _new_text(comment: Comment, body: str, edits: Sequence[Edit]) -> str:
    text = body or apply_edits(comment.body.encode(), edits, f"comment {comment.id}").decode()
    if edits and not text.strip():
        raise Failure(Code.INVALID, "That would leave the comment blank. Write what it should say.")
    return text


def _plan_edit(
    repo: Repo, found: FoundComment, text: str, resolved: bool | None, *, is_edit: bool
) -> Change[FoundComment]:
    requests = []
    if text != found.comment.body:
        requests.append(Request("PATCH", repo.api / "issues" / "comments" / found.comment.id, {"body": text}))
    if found.thread and resolved not in (None, found.is_resolved):
        route = repo.api / "pulls" / "comments" / found.thread.comments[0].id  # it holds the state of the thread
        requests.append(Request("POST", route / ("resolve" if resolved else "unresolve")))
    return Change(
        what="the edit",
        before=found,
        requests=requests,
        read=lambda _: _find_comment(repo, found.comment.id, found.number),
        expected={"body": text if text != found.comment.body else None, "resolved": resolved},
        fields=lambda stored: {"body": stored.comment.body, "resolved": stored.is_resolved},
        is_edit=is_edit,
    )


async def _find_comment(repo: Repo, comment_id: int, number: int) -> FoundComment:
    """Find a comment and its issue. For a review's comment Gitea answers with an empty 204, so reviews are searched."""
    answer = await repo.gitea.get(object, repo.api / "issues" / "comments" / comment_id)
    if answer:
        comment = Comment.model_validate(answer)
        on = int((comment.issue_url or comment.pull_request_url).rpartition("/")[2])
        if number not in (0, on):
            raise Failure(Code.INVALID, f"Comment {comment_id} is on #{on}, not #{number}. Check the id.")
        return FoundComment(comment, on)
    if number:
        if found := await _find_in_reviews(repo, number, comment_id):
            return found
        raise Failure(Code.NOT_FOUND, f"#{number} has no comment {comment_id}. get_pull_request shows the ids.")

    recent = (repo.api / "pulls").where(state="all", sort="recentupdate", page=1)
    looked_at = 0
    for count in RECENT_PULLS:
        pulls = (await repo.gitea.get_list(Pull, recent.where(limit=count)))[looked_at:]
        for found in filter(None, await gather_all(_find_in_reviews(repo, pull.number, comment_id) for pull in pulls)):
            return found
        looked_at = count
    raise Failure(Code.NOT_FOUND, f"Comment {comment_id} is in no recent pull request's review. Give number too.")


async def _find_in_reviews(repo: Repo, number: int, comment_id: int) -> FoundComment | None:
    """Look for a comment among a pull request's reviews and their line comments."""
    reviews = await reviews_of(repo, number)
    line_comments = sum(review.comments_count for review in reviews)
    threads, events = await gather(
        threads_of(repo, number, reviews), read_timeline(repo, number, line_comments) if reviews else skip()
    )
    found = [FoundComment(comment, number, thread) for thread in threads for comment in thread.comments]
    found += [FoundComment(event, number) for event in events or () if event.type == "review"]
    return next((one for one in found if one.comment.id == comment_id), None)
