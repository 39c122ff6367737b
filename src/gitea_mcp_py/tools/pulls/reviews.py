"""Reviewing a pull request."""

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.diffs import Side, spans
from gitea_mcp_py.git.spool import DiffSpool
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import ReviewComment
from gitea_mcp_py.gitea.pulls import require_head, reviews_of, settled_pull
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.trees import clean_path
from gitea_mcp_py.output.choices import suggest
from gitea_mcp_py.output.words import clip, joined, one_line, plural, quoted, short
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import confirmed, differences
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.tools.pulls.diffs import pull_diff
from gitea_mcp_py.tools.pulls.threads import (
    Place,
    place_of,
    placed,
    post_review,
    require_no_pending_review,
    review_comments,
)

# Gitea leaves a review pending, with 200, if its event is spelt any other way.
EVENTS = {"approve": "APPROVED", "request_changes": "REQUEST_CHANGES", "comment": "COMMENT"}
VERBS = {"approve": "Approved", "request_changes": "Requested changes on", "comment": "Commented on"}
MOST_COMMENTS = 100


@dataclass(frozen=True)
class LineComment:
    path: str
    line: int
    body: str
    side: Side = "new"

    @property
    def place(self) -> Place:
        return Place(self.path, self.side, self.line)


@tool(
    title="Review a pull request",
    scope="pull_request",
    effect=Effect.ADDS,
    replaces=["POST R/pulls/*/reviews"],
    links=Takes(*NUMBERED_LINKS),
)
async def review_pull_request(
    call: Call,
    number: int,
    event: Literal["approve", "request_changes", "comment"],
    repo: RepoName = "",
    body: str = "",
    comments: Sequence[LineComment] = (),
    head_sha: Annotated[str, Field(description="Fail if the head has moved")] = "",
) -> str:
    """Publish a review, with comments on lines of the diff (side old for a removed line). If a line is not in the
    diff, nothing is posted."""
    target = await call.repo(repo)
    if event != "approve" and not body.strip() and (event == "request_changes" or not comments):
        raise Failure(Code.INVALID, f"A review with the event {event} needs a body.")
    if len(comments) > MOST_COMMENTS:
        raise Failure(Code.TOO_LARGE, f"A review may have {MOST_COMMENTS} comments. Post the rest in a second one.")
    comments = [replace(comment, path=clean_path(comment.path)) for comment in comments]

    async with call.app.lock(target, "issue", number):
        _, pull, reviews = await together(target.writable(), settled_pull(target, number), reviews_of(target, number))
        require_head(pull, head_sha)
        if pull.state != "open" and event != "comment":  # Gitea would refuse only after it has stored the comments
            raise Failure(Code.CONFLICT, f"#{number} is {pull.status}, so it takes only the event comment.")
        await require_no_pending_review(target, number, reviews)
        if comments:
            async with pull_diff(call, target, number) as spool:
                await asyncio.to_thread(_check_places, comments, spool)
        wanted = {
            "event": EVENTS[event],
            "body": body,
            "commit_id": pull.head.sha,
            "comments": [placed(comment.place, comment.body) for comment in comments],
        }
        review = await post_review(target, number, wanted, reviews)

    stored = await review_comments(target, number, review) if comments else []
    lost = await _lost(target, comments, stored)
    return confirmed(
        joined(
            f"{VERBS[event]} {target}#{number} at {short(pull.head.sha)}",
            stored and f"with {plural(len(stored), 'line comment')}",
            review.stale and "(the head has moved since)",
            target.link("pulls", number),
            by=" ",
        ),
        differences(state=(EVENTS[event], review.state), body=(body, review.body))
        + [f"the comment on {one_line(comment.path)}:{comment.line} is not there as written" for comment in lost],
    )


async def _lost(repo: Repo, comments: Sequence[LineComment], stored: Sequence[ReviewComment]) -> list[LineComment]:
    landed = {(await place_of(repo, comment), comment.body) for comment in stored}
    lost = [comment for comment in comments if (comment.place, comment.body) not in landed]
    if lost and await can(repo.gitea, Ability.BLAMED_POSITIONS):  # it may give another line, or the other side
        in_their_file = {(comment.path, comment.body) for comment in stored}
        return [comment for comment in lost if (comment.path, comment.body) not in in_their_file]
    return lost


def _check_places(comments: Sequence[LineComment], spool: DiffSpool) -> None:
    """Gitea stores a comment on any line of any file, where nobody will see it."""
    files = {file.outline.path: file for file in spool.files}
    problems = []
    for comment in comments:
        if comment.path not in files:
            problems.append(f"{quoted(comment.path)} is not in the diff. {suggest(comment.path, files)}")
        elif comment.line not in spool.numbers(files[comment.path], comment.side):
            numbers = itertools.islice(spool.numbers(files[comment.path], comment.side), 100_000)
            valid = clip(spans(list(numbers)), 400) or "none"
            problems.append(
                f"{quoted(comment.path)} has no {comment.side} line {comment.line} in the diff. Valid: {valid}."
            )
        elif not comment.body.strip():
            problems.append(f"The comment on {quoted(comment.path)} line {comment.line} is blank.")
    if problems:
        raise Failure(Code.INVALID, joined("Nothing was posted.", *problems, by="\n"))
