"""Reading a pull request."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.gitea.checks import Check, checks_of, summary
from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.comparison import Comparison
from gitea_mcp_py.gitea.models import Branch, ChangedFile, Pull, Review
from gitea_mcp_py.gitea.pulls import Thread, base_branch, checked_pull, reviews_of, standing, threads_of
from gitea_mcp_py.gitea.together import together
from gitea_mcp_py.text.budget import Report, Row, lines, quote
from gitea_mcp_py.text.words import clip, joined, minute, one_line, plural, short, some
from gitea_mcp_py.views.checks import check_line, check_obstacles, worst_first
from gitea_mcp_py.views.diffs import diff_report, pull_with_diff
from gitea_mcp_py.views.issues import branches, comment_rows, discussion, links, opening, timeline
from gitea_mcp_py.views.parameters import Glob, RepoName

FILES_NAMED = 50
REVIEW_VERBS = {"APPROVED": "approved", "REQUEST_CHANGES": "requested changes", "COMMENT": "commented"}


async def get_pull_request(call: Call, number: int, repo: RepoName = "") -> Report:
    """Read a pull request: whether it can be merged and what is in the way, its head SHA, description, files, checks,
    reviews, threads and comments."""
    target = await call.repo(repo)

    async def with_checks() -> tuple[Pull, list[Check], Branch | None]:
        pull = await checked_pull(target, number)
        return pull, *await together(checks_of(target, pull.head.sha), base_branch(target, pull))

    async def with_threads() -> tuple[list[Review], list[Thread]]:
        reviews = await reviews_of(target, number)
        return reviews, await threads_of(target, number, reviews)

    (pull, checks, base), (reviews, threads), files, events = await together(
        with_checks(),
        with_threads(),
        call.gitea.batch(ChangedFile, target.api / "pulls" / number / "files", count=FILES_NAMED),
        unless_out_of_scope(timeline(target, number)),
    )
    awaited = [review.team or review.by for review in standing(reviews) if review.state == "REQUEST_REVIEW"]
    return Report(
        f"{target}#{number} {_verdict(pull, checks, base, reviews)}",
        [
            *lines(f"Title: {one_line(pull.title)}", f"{branches(pull)}, head_sha {pull.head.sha}"),
            *opening(pull),
            *lines(_files(pull, files.items[:FILES_NAMED]), f"Checks: {summary(checks)}"),
            *lines(*(check_line(target, check) for check in worst_first(checks) if check.outcome != "success")),
            *lines(awaited and f"Review requested from {some(awaited, 20)}"),
            *(row for review in reviews for row in _review(review)),
            *(row for thread in threads for row in _thread(thread)),
            *lines(events is None and "The comments need a token with the scope read:issue."),
            *links(target, events or ()),
            *discussion(events or ()),
        ],
    )


async def get_pull_request_diff(
    call: Call,
    number: int,
    repo: RepoName = "",
    glob: Glob = "",
    head_sha: Annotated[str, Field(description="Fail if the head has moved")] = "",
) -> Report:
    """Read a pull request's diff, with the line numbers that review comments need."""
    target = await call.repo(repo)
    pull, served = await pull_with_diff(call, target, number, head_sha)
    call.pinned["head_sha"] = pull.head.sha
    comparison = Comparison(target, pull.merge_base, pull.head.sha)
    return await diff_report(call, f"{target}#{number} at {short(pull.head.sha)}", served, comparison, glob)


def _verdict(pull: Pull, checks: Sequence[Check], base: Branch | None, reviews: Sequence[Review]) -> str:
    if pull.merged:
        return f"is merged, as {short(pull.merge_commit_sha)}."
    if pull.state != "open":
        return "is closed, not merged."
    last_words = standing(reviews)
    approvals = sum(review.state == "APPROVED" and review.official for review in last_words)
    objectors = [review.by for review in last_words if review.state == "REQUEST_CHANGES"]
    obstacles = joined(
        pull.draft and "it is a draft",
        not pull.draft and not pull.mergeable and f"a conflict with {pull.base.ref} (or Gitea is still checking)",
        *check_obstacles(checks, base),
        base and approvals < base.required_approvals and f"{approvals} of {base.required_approvals} required approvals",
        objectors and f"changes requested by {some(objectors, 5)}",
        base and not base.user_can_merge and f"you may not merge into {base.name}",
        by="; ",
    )
    return f"is not ready: {obstacles}." if obstacles else "is ready to merge."


def _files(pull: Pull, files: Sequence[ChangedFile]) -> str:
    named = [
        joined(one_line(file.filename), file.status not in ("changed", "modified") and f"({file.status})", by=" ")
        for file in files
    ]
    rest = pull.changed_files > len(files) and f"and {pull.changed_files - len(files)} more (see get_pull_request_diff)"
    counts = f"{plural(pull.changed_files, 'file')}, +{pull.additions} -{pull.deletions}"
    return joined(counts, joined(*named, rest), by=": ")


def _review(review: Review) -> list[Row]:
    if review.state == "PENDING":
        return lines(f"Review {review.id} {review.by} is pending: not published")
    if review.state not in REVIEW_VERBS or (review.state == "COMMENT" and not review.body):
        return []
    remark = "dismissed" if review.dismissed else "before the last push" if review.stale else ""
    heading = f"Review {review.id} {review.by} {REVIEW_VERBS[review.state]} {minute(review.submitted_at)}"
    return [quote(joined(heading, remark), review.body)]


def _thread(thread: Thread) -> list[Row]:
    state = f"Resolved thread (by @{thread.resolver})" if thread.resolver else "Open thread"
    code = thread.comments[0].diff_hunk.rstrip("\n").rpartition("\n")[2][1:].strip()
    place = f"{one_line(thread.path)}:{thread.line}{' (old side)' * (thread.side == 'old')}"
    rows = lines(joined(f"{state} on {place}", one_line(clip(code, 160)), by=": "))
    return rows + [row for comment in thread.comments for row in comment_rows("Thread comment", comment)]
