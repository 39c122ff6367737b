"""A pull request's reviews and threads, which Gitea hands out only in pieces."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.models import Branch, Pull, Review, ReviewComment
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.repository import Repo, is_same_sha
from gitea_mcp_py.gitea.together import each, together
from gitea_mcp_py.text.diffs import Side

SETTLING_PAUSES = (0.2, 0.4, 0.8, 1.6, 3.2, 3.2)
FRESH = timedelta(seconds=15)


@dataclass
class Thread:
    path: str
    side: Side
    line: int
    comments: list[ReviewComment] = field(default_factory=list)

    @property
    def resolver(self) -> str:
        return self.comments[0].resolver


async def get_pull(repo: Repo, number: int) -> Pull:
    return await repo.gitea.get(Pull, repo.api / "pulls" / number)


async def checked_pull(repo: Repo, number: int) -> Pull:
    """Waits a little if `mergeable` may be false only because Gitea is checking a fresh change."""
    pull = await get_pull(repo, number)
    for pause in SETTLING_PAUSES[:4]:
        if pull.mergeable or pull.draft or pull.state != "open" or datetime.now(UTC) - pull.updated_at > FRESH:
            break
        await asyncio.sleep(pause)
        pull = await get_pull(repo, number)
    return pull


async def settled_pull(repo: Repo, number: int) -> Pull:
    """For a moment after a push, Gitea names the new head but still serves the diff of the old one."""
    for pause in SETTLING_PAUSES:
        pull, taken_in = await together(get_pull(repo, number), repo.find_commit(f"refs/pull/{number}/head"))
        if pull.state != "open" or not taken_in or taken_in.sha == pull.head.sha:
            return pull
        await asyncio.sleep(pause)
    raise Failure(Code.TIMEOUT, f"Gitea is still taking in a push to #{number}. Call again in a moment.")


def require_head(pull: Pull, head_sha: str) -> None:
    if head_sha and not is_same_sha(head_sha, pull.head.sha, "head_sha"):
        raise Failure(
            Code.CONFLICT, f"The head of #{pull.number} is now {pull.head.sha}, so nothing was done. Read what changed."
        )


def may_write_head(repo: Repo, pull: Pull) -> bool:
    """False for a fork outside the allowed repositories, whose name the policy has taken out of the answer."""
    return bool(pull.head.repository or not repo.gitea.policy.allowed_repos)


def require_writable_head(repo: Repo, pull: Pull) -> None:
    if not may_write_head(repo, pull):
        raise Failure(
            Code.BLOCKED, f"The branch of #{pull.number} is in a fork outside GITEA_ALLOWED_REPOS, so nothing was done."
        )


async def base_branch(repo: Repo, pull: Pull) -> Branch | None:
    """It shows the protection's rules to any reader, unlike the list of protections."""
    return await repo.gitea.find(Branch, (repo.api / "branches").below(pull.base.ref))


async def reviews_of(repo: Repo, number: int) -> list[Review]:
    return sorted(await repo.gitea.all(Review, repo.api / "pulls" / number / "reviews"), key=lambda review: review.id)


def standing(reviews: Sequence[Review]) -> list[Review]:
    """Each reviewer's last word: an approval, a request for changes, or an open request to review."""
    last: dict[str, Review] = {}
    for review in reviews:
        reviewer = review.team or review.by
        if review.state in ("APPROVED", "REQUEST_CHANGES", "REQUEST_REVIEW"):
            last[reviewer] = review
        elif review.state == "COMMENT" and reviewer in last and last[reviewer].state == "REQUEST_REVIEW":
            del last[reviewer]
    return [review for review in last.values() if not review.dismissed]


async def threads_of(repo: Repo, number: int, reviews: Sequence[Review]) -> list[Thread]:
    """Gitea has no thread ids: comments on one line of one side are a thread. Open ones come first."""
    commented = [review for review in reviews if review.comments_count and review.state != "PENDING"]
    batches = await each(review_comments(repo, number, review) for review in commented)
    threads: dict[tuple[str, Side, int], Thread] = {}
    for comment in sorted((comment for batch in batches for comment in batch), key=lambda comment: comment.id):
        threads.setdefault(place_of(comment), Thread(*place_of(comment))).comments.append(comment)
    return sorted(threads.values(), key=lambda thread: bool(thread.resolver))


async def review_comments(repo: Repo, number: int, review: Review) -> list[ReviewComment]:
    return await repo.gitea.unpaged(ReviewComment, repo.api / "pulls" / number / "reviews" / review.id / "comments")


def place_of(comment: ReviewComment) -> tuple[str, Side, int]:
    if comment.original_position:
        return comment.path, "old", comment.original_position
    return comment.path, "new", comment.position


def placed(path: str, side: Side, line: int, body: str) -> dict[str, object]:
    return {"path": path, f"{side}_position": line, "body": body}


async def require_no_pending_review(repo: Repo, number: int, reviews: Sequence[Review]) -> None:
    """Gitea would publish the user's draft with ours, and replace its text. Only an admin sees those of others."""
    drafts = [review for review in reviews if review.state == "PENDING"]
    me = await unless_out_of_scope(my_login(repo.gitea)) if drafts else None
    if any(me in (None, draft.author) for draft in drafts):
        raise Failure(
            Code.CONFLICT,
            f"You have an unpublished review on #{number}, which this would publish, so nothing was posted. "
            f"Submit or discard it first: {repo.link('pulls', number, 'files')}",
        )
