"""Posts a review, for review_pull_request and for a reply on a server that has no route for replies."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Review, ReviewComment
from gitea_mcp_py.gitea.names import find_own, my_login
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.output.words import plural
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.writes import Change, Sent, Waiver, Writer
from gitea_mcp_py.toolkit.writes.change import ExplainedFailure, may_be_done
from gitea_mcp_py.toolkit.writes.read_back import exists
from gitea_mcp_py.tools.pulls.threads import DiffLine, review_comments


class NewReview(NamedTuple):
    event: str
    body: str
    commit: str
    comments: Sequence[tuple[DiffLine, str]]
    drafted: Sequence[ReviewComment] = ()
    """The comments of our own draft, which Gitea makes a part of this review."""


class StoredReview(NamedTuple):
    review: Review
    comments: Sequence[ReviewComment]


async def post_review(
    writer: Writer, repo: Repo, number: int, new: NewReview, earlier: Sequence[Review]
) -> StoredReview:
    """Publish a review. If the server fails halfway, discard the draft that it leaves, which would block the next."""
    route, known = repo.api / "pulls" / number / "reviews", {review.id for review in earlier}
    # In the order of their lines Forgejo misplaces no comment, unless lines above them were removed.
    comments = [place.with_body(body) for place, body in sorted(new.comments, key=lambda pair: pair[0].line)]
    body = {"event": new.event, "body": new.body, "commit_id": new.commit, "comments": comments}

    async def read(sent: Sent) -> StoredReview | None:
        if (review_id := sent.get("id")) and review_id not in known:
            reading = review_comments(repo, number, review_id) if sent.get("comments_count") else skip()
            review, stored = await gather(repo.gitea.get(Review, route / review_id), reading)
            return StoredReview(review, stored or ())
        found = await _find_new_review(repo, number, known, new)
        return found if found and found.review.state == new.event else None

    async def discard_draft(error: Failure) -> Failure:
        draft = await _find_new_review(repo, number, known, new) if may_be_done(error) else None
        if not draft or any(comment.body not in [text for _, text in new.comments] for comment in draft.comments):
            return error
        if await writer.undo(plan_deletion(repo, route / draft.review.id)):
            return ExplainedFailure(error.code, f"{error.message} Nothing was posted, and no draft is left.")
        return ExplainedFailure(Code.PARTIAL, f"{error.message} It is left as your draft: {repo.link('pulls', number)}")

    stored = await writer.make(
        Change(
            what=f"the review with {plural(len(comments), 'line comment')}",
            before=None,
            requests=[Request("POST", route, body)],
            read=read,
            expected={"state": new.event, "body": new.body},
            fields=lambda found: dict(found.review),
            on_error=discard_draft,
            waives=[Waiver.OWN_CHECKS],
        )
    )
    if stored.review.comments_count > len(comments) + len(new.drafted):
        writer.not_done.append(
            "keeping your own draft private. You began it at the same moment, and Gitea has published its comments too"
        )
    return stored


async def _find_new_review(repo: Repo, number: int, known: Collection[int], new: NewReview) -> StoredReview | None:
    """Find our review, or the draft that it has left, without Gitea's answer."""
    reviews = [one for one in await reviews_of(repo, number) if one.id not in known and one.state != "REQUEST_REVIEW"]
    review = await find_own(repo.gitea, [one for one in reviews if one.state == "PENDING" or one.body == new.body])
    return StoredReview(review, await review_comments(repo, number, review.id)) if review else None


def plan_deletion(repo: Repo, route: Route) -> Change[bool]:
    """Plan to delete a draft or a line comment that this call has made."""
    return Change(
        what=f"deleting {route.path}",
        before=True,
        requests=[Request("DELETE", route)],
        read=lambda _: exists(repo.gitea, route),
        problems=lambda is_there: [f"deleting {route.path}"] if is_there else [],
        waives=[Waiver.OWN_CHECKS],
    )


async def require_no_pending_review(repo: Repo, number: int, reviews: Sequence[Review]) -> None:
    """Refuse to post while the user has a draft, which Gitea would publish with ours. Only admins see others'."""
    drafts = [review for review in reviews if review.state == "PENDING"]
    me = await none_if_scope_missing(my_login(repo.gitea)) if drafts else None
    if any(me in (None, draft.author) for draft in drafts):
        raise Failure(
            Code.CONFLICT,
            f"You have an unpublished review on #{number}, which this would publish, so nothing was posted. "
            f"Submit or discard it first: {repo.link('pulls', number, 'files')}",
        )
