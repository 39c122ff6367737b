"""Reading a pull request."""

from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.gitea.client import Batch, unless_out_of_scope
from gitea_mcp_py.gitea.http.messages import Refusal
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import ChangedFile, Issue, Pull, Review
from gitea_mcp_py.gitea.pulls import Thread, checked_pull, reviews_of, standing, threads_of
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.budget import Report, Row, lines, quote
from gitea_mcp_py.output.words import clip, joined, minute, one_line, plural, short, some
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.parameters import Glob, RepoName
from gitea_mcp_py.tools.ci.rendering import check_line, worst_first
from gitea_mcp_py.tools.history.comparison import Comparison
from gitea_mcp_py.tools.history.diff_reports import diff_report, pull_with_diff
from gitea_mcp_py.tools.issues.discussion import Discussion, discussion_of
from gitea_mcp_py.tools.issues.rendering import attachments, branches, comment_rows, discussion_rows, mentions, opening
from gitea_mcp_py.tools.pulls.merge_verdict import merge_verdict

FILES_NAMED = 50
REVIEW_VERBS = {"APPROVED": "approved", "REQUEST_CHANGES": "requested changes", "COMMENT": "commented"}


class Counts(NamedTuple):
    files: int
    additions: int
    deletions: int


async def get_pull_request(call: Call, number: int, repo: RepoName = "") -> Report:
    """Read a pull request: whether it can be merged and what is in the way, its head SHA, description, files, checks,
    reviews, threads and comments."""
    target = await call.repo(repo)

    pull, reviews, files, issue = await together(
        checked_pull(target, number),
        reviews_of(target, number),
        _first_files(target, number),
        unless_out_of_scope(call.gitea.get(Issue, target.api / "issues" / number)),  # a pull has no attachments
    )
    verdict, threads, talk, counts = await together(
        merge_verdict(target, pull, reviews),
        threads_of(target, number, reviews),
        unless_out_of_scope(discussion_of(target, number, reviews)),
        _counts(target, pull, files),
    )
    said = talk or Discussion()
    await target.attribute([pull, *said.comments])
    awaited = [review.team or review.by for review in standing(reviews) if review.state == "REQUEST_REVIEW"]
    unpassed = [check for check in worst_first(verdict.checks.checks) if check.outcome != "success"]
    return Report(
        f"{target}#{number} {verdict}",
        [
            *lines(f"Title: {one_line(pull.title)}", f"{branches(pull)}, head_sha {pull.head.sha}"),
            *opening(pull),
            *attachments(issue.assets if issue else ()),
            *lines(_files(counts, files), f"Checks: {verdict.checks}"),
            *lines(*(check_line(target, check) for check in unpassed)),
            *lines(awaited and f"Review requested from {some(awaited, 20)}"),
            *(row for review in reviews for row in _review(review)),
            *(row for thread in threads for row in _thread(thread)),
            *lines(talk is None and "The comments need a token with the scope read:issue."),
            *mentions(target, said.events),
            *discussion_rows(said),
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


async def _first_files(repo: Repo, number: int) -> Batch[ChangedFile] | None:
    """None where Gitea cannot list them, as some versions cannot for a deleted fork."""
    try:
        return await repo.gitea.batch(ChangedFile, repo.api / "pulls" / number / "files", count=FILES_NAMED)
    except Refusal as refusal:
        if refusal.status != 500:
            raise
        return None


async def _counts(repo: Repo, pull: Pull, files: Batch[ChangedFile] | None) -> Counts:
    """Gitea 1.21 has no counts, and no version has them for a pull request without a branch."""
    if pull.changed_files or not files:
        return Counts(pull.changed_files, pull.additions, pull.deletions)
    route = repo.api / "pulls" / pull.number / "files"
    every = await repo.gitea.all(ChangedFile, route) if files.next_page else files.items
    return Counts(len(every), sum(file.additions for file in every), sum(file.deletions for file in every))


def _files(counts: Counts, files: Batch[ChangedFile] | None) -> str:
    totals = f"{plural(counts.files, 'file')}, +{counts.additions} -{counts.deletions}"
    if files is None:
        return joined(counts.files and totals, "Gitea cannot list its files. See get_pull_request_diff.", by=". ")
    named = [
        joined(one_line(file.filename), file.status not in ("changed", "modified") and f"({file.status})", by=" ")
        for file in files.items[:FILES_NAMED]
    ]
    if counts.files > len(named):
        named.append(f"and {counts.files - len(named)} more (see get_pull_request_diff)")
    return joined(totals, ", ".join(named), by=": ")


def _review(review: Review) -> list[Row]:
    if review.state == "PENDING":
        return lines(f"Review {review.id} {review.by} is pending: not published")
    if review.state not in REVIEW_VERBS or (review.state == "COMMENT" and not review.body):
        return []
    remark = "dismissed" if review.dismissed else "before the last push" if review.stale else ""
    heading = f"Review {review.id} {review.by} {REVIEW_VERBS[review.state]} {minute(review.created_at)}"
    return [quote(joined(heading, remark), review.body)]


def _thread(thread: Thread) -> list[Row]:
    state = f"Resolved thread (by @{thread.resolver})" if thread.resolver else "Open thread"
    path, side, line = thread.place
    place = joined(f"{one_line(path)}:{line}", side == "old" and "(old side)", by=" ")
    rows = lines(joined(f"{state} on {place}", one_line(clip(thread.code, 160)), by=": "))
    return rows + [row for comment in thread.comments for row in comment_rows("Thread comment", comment)]
