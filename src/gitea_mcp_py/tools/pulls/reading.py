"""Reading a pull request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gitea_mcp_py.gitea.client import Batch, unless_out_of_scope
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import ahead, together
from gitea_mcp_py.gitea.links import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import ChangedFile, Event, Issue, Pull, Review
from gitea_mcp_py.gitea.pulls import reviews_of, standing
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Report, Row, lines
from gitea_mcp_py.output.words import clip, joined, minute, one_line, plural, short, some
from gitea_mcp_py.toolkit.attachments import attachments
from gitea_mcp_py.toolkit.authors import attribute, authored_text, load_authors
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.ci.checks import EXPECTED, REQUIRED, check_line, worst_first
from gitea_mcp_py.tools.issues.discussion import Discussion, discussion_of, timeline
from gitea_mcp_py.tools.issues.rendering import branches, comment_rows, discussion_rows, mentions, opening
from gitea_mcp_py.tools.pulls.branch_merges import checked_pull
from gitea_mcp_py.tools.pulls.merge_verdict import merge_verdict
from gitea_mcp_py.tools.pulls.threads import Thread, quote_renamed_files, threads_of

FILES_NAMED = 50
UNLISTED_OUTCOMES = ("success", REQUIRED, EXPECTED)
SCHEDULING_EVENTS = ("pull_scheduled_merge", "pull_cancel_scheduled_merge")
REVIEW_VERBS = {"APPROVED": "approved", "REQUEST_CHANGES": "requested changes", "COMMENT": "commented"}


class Counts(NamedTuple):
    files: int
    additions: int
    deletions: int


@tool(
    title="Read a pull request",
    scope="pull_request",
    replaces=["GET R/pulls/{index}", "GET R/pulls/*/reviews|files/**"],
    links=Takes(*NUMBERED_LINKS),
)
async def get_pull_request(call: Call, number: int, repo: RepoName = "") -> Report:
    """Read a pull request: whether it can be merged and what is in the way, its head SHA, description, files, checks,
    reviews, threads and comments."""
    target = await call.repo(repo)

    (pull, conflicts), reviews, files, issue, _ = await together(
        checked_pull(call, target, number),
        reviews_of(target, number),
        _first_files(target, number),
        unless_out_of_scope(call.gitea.get(Issue, target.api / "issues" / number)),  # a pull has no attachments
        together(load_authors(target), ahead(timeline(target, number))),
    )
    verdict, threads, talk, counts = await together(
        merge_verdict(target, pull, reviews),
        threads_of(target, number, reviews),
        unless_out_of_scope(discussion_of(target, number, reviews)),
        _counts(target, pull, files),
    )
    said = talk or Discussion()
    line_comments = [comment for thread in threads for comment in thread.comments]
    await together(
        attribute(call, target, [pull, *reviews, *line_comments, *said.comments]),
        quote_renamed_files(target, pull, threads),
    )
    awaited = [review.team or review.by for review in standing(reviews) if review.state == "REQUEST_REVIEW"]
    unpassed = [check for check in worst_first(verdict.checks.checks) if check.outcome not in UNLISTED_OUTCOMES]
    return Report(
        f"{target}#{number} {replace(verdict, conflicts=conflicts)}",
        [
            *lines(f"Title: {one_line(pull.title)}", f"{branches(pull)}, head_sha {pull.head.sha}"),
            *opening(pull),
            *attachments(issue.assets if issue else ()),
            *lines(_files(counts, files), f"Checks: {verdict.checks}"),
            *lines(*(check_line(target, check) for check in unpassed), *verdict.checks.notes),
            *lines(_scheduled_merge(pull, said.events)),
            *lines(awaited and f"Review requested from {some(awaited, 20)}"),
            *(row for review in reviews for row in _review(review)),
            *(row for thread in threads for row in _thread(thread, pull.head.sha)),
            *lines(talk is None and "The comments need a token with the scope read:issue."),
            *mentions(target, said.events),
            *await discussion_rows(said),
        ],
    ).about(target)


async def _first_files(repo: Repo, number: int) -> Batch[ChangedFile] | None:
    """None where Gitea cannot list them, as some versions cannot for a deleted fork."""
    try:
        return await repo.gitea.get_pages(ChangedFile, repo.api / "pulls" / number / "files", count=FILES_NAMED)
    except ApiError as error:
        if error.status != 500:
            raise
        return None


async def _counts(repo: Repo, pull: Pull, files: Batch[ChangedFile] | None) -> Counts:
    """Gitea 1.21 has no counts, and no version has them for a pull request without a branch."""
    if pull.changed_files or not files:
        return Counts(pull.changed_files, pull.additions, pull.deletions)
    route = repo.api / "pulls" / pull.number / "files"
    every = await repo.gitea.get_all(ChangedFile, route) if files.next_page else files.items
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
    remark = "before the last push" if review.stale else ""
    if review.dismissed:
        remark = "dismissed"
    heading = f"Review {review.id} {review.by} {REVIEW_VERBS[review.state]} {minute(review.created_at)}"
    if review.commit_id:
        heading += f" at {short(review.commit_id)}"
    return [authored_text(joined(heading, remark), review, review.body)]


def _scheduled_merge(pull: Pull, events: Sequence[Event]) -> str:
    scheduling = [event for event in events if event.type in SCHEDULING_EVENTS]
    if pull.state != "open" or not scheduling or scheduling[-1].type != SCHEDULING_EVENTS[0]:
        return ""
    return f"A merge is scheduled, by {scheduling[-1].by}: Gitea will merge whatever the head is when its checks pass."


def _thread(thread: Thread, head_sha: str) -> list[Row]:
    state = f"Resolved thread (by @{thread.resolver})" if thread.resolver else "Open thread"
    path, side, line = thread.place
    place = joined(f"{one_line(path)}:{line}", side == "old" and "(old side)", by=" ")
    if thread.commit not in ("", head_sha):
        place += f" at the earlier head {short(thread.commit)}"
    rows = lines(joined(f"{state} on {place}", one_line(clip(thread.code, 160)), by=": "))
    return rows + [row for comment in thread.comments for row in comment_rows("Thread comment", comment)]
