"""A pull request's line comments, which Gitea hands out only review by review."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.diffs import Side
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.models import Review, ReviewComment
from gitea_mcp_py.gitea.names import mine_among, my_login
from gitea_mcp_py.gitea.pulls import reviews_of
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.toolkit.outcome import Accounted, create

HUNK_START = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


class Place(NamedTuple):
    path: str
    side: Side
    line: int


@dataclass
class Thread:
    place: Place
    code: str
    comments: list[ReviewComment] = field(default_factory=list)

    @property
    def resolver(self) -> str:
        return self.comments[0].resolver


async def threads_of(repo: Repo, number: int, reviews: Sequence[Review]) -> list[Thread]:
    """Gitea has no thread ids: comments on the same code at the same place are a thread. Open ones come first."""
    commented = [review for review in reviews if review.comments_count and review.state != "PENDING"]
    batches = await each(review_comments(repo, number, review) for review in commented)
    comments = sorted(itertools.chain(*batches), key=lambda comment: comment.id)
    threads: dict[tuple[Place, str], Thread] = {}
    for comment in comments:
        key = (await place_of(repo, comment), code_of(comment))
        threads.setdefault(key, Thread(*key)).comments.append(comment)
    return sorted(threads.values(), key=lambda thread: bool(thread.resolver))


async def review_comments(repo: Repo, number: int, review: Review) -> list[ReviewComment]:
    return await repo.gitea.get_list(ReviewComment, repo.api / "pulls" / number / "reviews" / review.id / "comments")


async def place_of(repo: Repo, comment: ReviewComment) -> Place:
    side: Side = "old" if comment.original_position else "new"
    line = comment.original_position or comment.position
    quoted_line = _last_quoted_line(comment.diff_hunk, side)
    if quoted_line not in (0, line) and await can(repo.gitea, Ability.BLAMED_POSITIONS):
        line = quoted_line
    return Place(comment.path, side, line)


def code_of(comment: ReviewComment) -> str:
    """The line that it is about, as it then stood."""
    quoted_lines = [line for line in comment.diff_hunk.rstrip("\n").split("\n") if not line.startswith("\\")]
    return quoted_lines[-1][1:].strip() if quoted_lines else ""


def placed(place: Place, body: str) -> dict[str, object]:
    return {"path": place.path, f"{place.side}_position": place.line, "body": body}


async def post_review(repo: Repo, number: int, wanted: Mapping[str, Any], earlier: Sequence[Review]) -> Review:
    route = repo.api / "pulls" / number / "reviews"
    known = {review.id for review in earlier}

    async def look_for() -> Review | None:
        new = [review for review in await reviews_of(repo, number) if review.id not in known]
        alike = [review for review in new if review.state == "PENDING" or review.body == wanted.get("body", "")]
        return await mine_among(repo.gitea, [review for review in alike if review.state != "REQUEST_REVIEW"])

    review = await create(
        repo.gitea.post(Review, route, wanted), lambda echo: repo.gitea.get(Review, route / echo.id), look_for
    )
    if review.comments_count > len(wanted["comments"]):
        raise Accounted(
            Code.PARTIAL,
            f"Review {review.id} is posted. But you began a review of your own at the same moment, and Gitea has "
            f"published its comments with it. See {repo.link('pulls', number)}",
        )
    return review


def _last_quoted_line(hunk: str, side: Side) -> int:
    """A comment's hunk ends at its line. 0 if it has none."""
    header, *rest = hunk.rstrip("\n").split("\n")
    start = HUNK_START.match(header)
    if not start:
        return 0
    first, absent = (start[1], "+") if side == "old" else (start[2], "-")
    return int(first) - 1 + sum(not line.startswith((absent, "\\")) for line in rest)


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
