"""Reading a pull request."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, prefetch
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.client import Batch, none_if_scope_missing
from gitea_mcp_py.gitea.drafts import may_conflict
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Attachment, ChangedFile, Comment, Event, Issue, Pull, Review
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.pulls import changed_files, current_reviews, lost_approvals, reviews_of
from gitea_mcp_py.gitea.timelines import read_timeline
from gitea_mcp_py.output.report import Row, View, as_rows
from gitea_mcp_py.output.words import clip, format_minute, join_parts, list_some, one_line, plural, short_sha
from gitea_mcp_py.session.reads import dismissal_fact, feedback_fact
from gitea_mcp_py.toolkit import Call, Code, Failure, NumberOrLink, Repo, RepoName, Report, Takes, tool
from gitea_mcp_py.toolkit.authors import authored_text, mark_authors, writers_of
from gitea_mcp_py.toolkit.batches import report_numbered
from gitea_mcp_py.toolkit.checkout import current_pull
from gitea_mcp_py.toolkit.listing import attachment_rows
from gitea_mcp_py.toolkit.waiting import WaitSeconds, wait_until
from gitea_mcp_py.tools.ci.checks import EXPECTED, REQUIRED, check_line, sort_worst_first
from gitea_mcp_py.tools.ci.earlier_results import Base
from gitea_mcp_py.tools.ci.failures import failure_rows
from gitea_mcp_py.tools.ci.verdict import CheckVerdict
from gitea_mcp_py.tools.issues.discussion import Discussion, all_comments, discussion_of
from gitea_mcp_py.tools.issues.rendering import (
    comment_rows,
    describe_branches,
    discussion_rows,
    mention_rows,
    opening_rows,
)
from gitea_mcp_py.tools.pulls.merge_verdict import (
    MergeVerdict,
    get_pull_with_conflicts,
    merge_verdict,
    pull_signs,
    shown_by_verdict,
)
from gitea_mcp_py.tools.pulls.threads import Thread, quote_renamed_files, threads_of

FILES_NAMED = 50
UNLISTED_OUTCOMES = ("success", REQUIRED, EXPECTED)
SCHEDULING_EVENTS = ("pull_scheduled_merge", "pull_cancel_scheduled_merge")
REVIEW_VERBS = {"APPROVED": "approved", "REQUEST_CHANGES": "requested changes", "COMMENT": "commented"}


class Overview(NamedTuple):
    verdict: MergeVerdict
    reviews: list[Review]
    threads: list[Thread]
    discussion: Discussion | None
    """None if the token may not read it."""
    files: str
    attachments: Sequence[Attachment]

    @property
    def feedback(self) -> list[Review | Comment]:
        """Return every published review and every comment."""
        reviews = [review for review in self.reviews if review.state in REVIEW_VERBS]
        return [*reviews, *(self.discussion.comments if self.discussion else ())]


@tool(
    title="Read a pull request",
    toolset="pull_request",
    replaces=["GET R/pulls/{index}", "GET R/pulls/*/reviews|files/**"],
    links=Takes(*NUMBERED_LINKS),
)
async def get_pull_request(
    call: Call,
    number: NumberOrLink = 0,
    repo: RepoName = "",
    numbers: Sequence[int] = (),
    wait_seconds: WaitSeconds = 0,
) -> Report:
    """Read a pull request (default: your checkout's): whether it can be merged and what is in the way, its head SHA,
    description, files, checks, reviews and comments. A wait ends when there is something to do."""
    target = await call.repo(repo)
    if numbers and wait_seconds:
        raise Failure(Code.INVALID, "A wait is for one pull request. Give number.")
    if not (number or numbers):
        target, number = await current_pull(call, target)
    report = await report_numbered(
        call, target, "pulls", number, numbers, partial(_report_pull, call, target, wait_seconds)
    )
    return report.with_pins(number=number or None)


async def _report_pull(call: Call, repo: Repo, wait_seconds: int, number: int) -> Report:
    if wait_seconds:
        overview, first_rows = await _wait_for_work(call, repo, number, wait_seconds)
    else:
        overview, first_rows = await _read_overview(call, repo, number), []
    verdict, reviews, threads, discussion, files, attachments = overview
    pull = verdict.pull

    shows = shown_by_verdict(repo, verdict, View.LIST if wait_seconds else View.OVERVIEW)
    dismissals = map(dismissal_fact, lost_approvals(reviews))
    shows = shows._replace(facts=(*shows.facts, *map(feedback_fact, overview.feedback), *dismissals))
    title = Row(f"Title: {one_line(pull.title)}", shows=shows)
    rows = [*first_rows, title, Row(f"{describe_branches(pull)}, head_sha {pull.head.sha}")]
    rows += opening_rows(pull) + attachment_rows(attachments) + as_rows(files)
    rows += _check_rows(repo, verdict.checks)
    rows += as_rows(_describe_scheduled_merge(pull, discussion.events if discussion else ()))
    rows += _review_rows(pull, reviews, threads)
    if discussion:
        rows += mention_rows(repo, discussion.events) + await discussion_rows(discussion)
    else:
        rows += as_rows("The comments need a token with the scope read:issue.")
    return Report(f"{repo}#{number} {verdict}", rows, title=pull.title)


async def _read_overview(call: Call, repo: Repo, number: int) -> Overview:
    (pull, conflicts), reviews, issue, _ = await gather(
        get_pull_with_conflicts(call, repo, number),
        reviews_of(repo, number),
        none_if_scope_missing(call.gitea.get(Issue, repo.api / "issues" / number)),  # only this lists the attachments
        prefetch(read_timeline(repo, number), all_comments(repo, number), writers_of(repo)),
    )
    verdict, threads, discussion, files = await gather(
        merge_verdict(repo, pull, reviews, conflicts),
        _read_threads(repo, pull, reviews),
        none_if_scope_missing(discussion_of(repo, number, reviews)),
        _describe_files(repo, pull),
    )
    line_comments = [comment for thread in threads for comment in thread.comments]
    await mark_authors(call, repo, [pull, *reviews, *line_comments, *(discussion.comments if discussion else ())])
    return Overview(verdict, reviews, threads, discussion, files, issue.assets if issue else ())


async def _wait_for_work(call: Call, repo: Repo, number: int, seconds: int) -> tuple[Overview, list[Row]]:
    """Wait until a pull request needs something. Return its state, and rows that say what it needs."""

    async def look() -> tuple[Overview, str]:
        overview, me = await gather(_read_overview(call, repo, number), none_if_scope_missing(my_login(call.gitea)))
        were_shown = await call.reads.which_were_shown(map(feedback_fact, overview.feedback))
        unseen = [new for new, is_shown in zip(overview.feedback, were_shown, strict=True) if not is_shown]
        known_losses = await call.reads.which_were_shown(map(dismissal_fact, lost_approvals(overview.reviews)))
        by_others = [new for new in unseen if new.author != me]
        return overview, _next_step(overview.verdict, by_others, has_lost_approval=not all(known_losses))

    call.progress.status = f"Waiting for checks and reviews of #{number}"
    overview, to_do = await wait_until(
        call,
        seconds,
        look,
        is_done=lambda state: state[1],
        signs=lambda state: pull_signs(repo, state[0].verdict.pull, state[0].verdict.checks),
        pins=lambda _: {"repo": repo.full_name, "number": number},
    )
    verdict = overview.verdict
    causes = await failure_rows(call, repo, verdict.checks, Base.of_pull(verdict.pull))
    return overview, [Row(to_do or "Nothing to do yet."), *causes]


def _next_step(verdict: MergeVerdict, new_feedback: Sequence[Review | Comment], *, has_lost_approval: bool) -> str:
    """Say what a pull request needs from its author now, or return "" if they can only wait."""
    pull, steps = verdict.pull, []
    if pull.state != "open":
        return f"Nothing more to do: it is {pull.status}."
    if verdict.checks.is_failing:
        steps.append("fix the failed checks")
    if new_feedback:
        authors = list(dict.fromkeys(new.author_label for new in new_feedback))
        steps.append(f"read the new review or comment by {list_some(authors, 5)}")
    if has_lost_approval and verdict.missing_approvals:
        steps.append("get a new approval, since one was dismissed")
    if verdict.conflicts or (may_conflict(pull) and verdict.conflicts is None):
        steps.append("resolve the conflict (get_pull_request_diff with conflicts shows it)")
    if not verdict.obstacles:
        steps.append("it is ready to merge" if not verdict.doubt else "try to merge it")
    return f"To do: {'; '.join(steps)}." if steps else ""


async def _read_threads(repo: Repo, pull: Pull, reviews: Sequence[Review]) -> list[Thread]:
    threads = await threads_of(repo, pull.number, reviews)
    await quote_renamed_files(repo, pull, threads)
    return threads


async def _first_files(repo: Repo, number: int) -> Batch[ChangedFile] | None:
    """Read the first changed files, or return None if Gitea cannot list them, as for a deleted fork."""
    try:
        return await repo.gitea.get_pages(ChangedFile, repo.api / "pulls" / number / "files", count=FILES_NAMED)
    except ApiError as error:
        if error.status != 500:
            raise
        return None


async def _describe_files(repo: Repo, pull: Pull) -> str:
    """Return the number of changed files and lines, and the names of the first files."""
    first_files = await _first_files(repo, pull.number)
    count, additions, deletions = pull.changed_files, pull.additions, pull.deletions
    if first_files and not count:  # Gitea has no counts for a pull request without a branch
        files = await changed_files(repo, pull.number) if first_files.next_page else first_files.items
        count = len(files)
        additions, deletions = sum(file.additions for file in files), sum(file.deletions for file in files)
    totals = f"{plural(count, 'file')}, +{additions} -{deletions}"
    if first_files is None:
        return join_parts(totals if count else "", "Gitea cannot list its files. See get_pull_request_diff.", by=". ")
    names = [_name_with_status(file) for file in first_files.items[:FILES_NAMED]]
    if count > len(names):
        names.append(f"and {count - len(names)} more (see get_pull_request_diff)")
    return join_parts(totals, ", ".join(names), by=": ")


def _name_with_status(file: ChangedFile) -> str:
    name = one_line(file.filename)
    return name if file.status in ("changed", "modified") else f"{name} ({file.status})"


def _check_rows(repo: Repo, verdict: CheckVerdict) -> list[Row]:
    """Return the verdict, and a line for each check that has not passed."""
    listed = [
        check_line(repo, check) for check in sort_worst_first(verdict.checks) if check.outcome not in UNLISTED_OUTCOMES
    ]
    return as_rows(f"Checks: {verdict}", *listed, *verdict.notes)


def _review_rows(pull: Pull, reviews: Sequence[Review], threads: Sequence[Thread]) -> list[Row]:
    rows = []
    if awaited := [
        review.team or review.author_label for review in current_reviews(reviews) if review.state == "REQUEST_REVIEW"
    ]:
        rows.append(Row(f"Review requested from {list_some(awaited, 20)}"))
    for review in reviews:
        rows += _rows_of_review(review)
    for thread in threads:
        rows += _rows_of_thread(thread, pull.head.sha)
    return rows


def _rows_of_review(review: Review) -> list[Row]:
    if review.state == "PENDING":
        return as_rows(f"Review {review.id} {review.author_label} is pending: not published")
    if review.state not in REVIEW_VERBS or (review.state == "COMMENT" and not review.body):
        return []
    remark = "before the last push" if review.stale else ""
    if review.dismissed:
        remark = "dismissed"
    heading = (
        f"Review {review.id} {review.author_label} {REVIEW_VERBS[review.state]} {format_minute(review.created_at)}"
    )
    if review.commit_id:
        heading += f" at {short_sha(review.commit_id)}"
    return [authored_text(join_parts(heading, remark), review, review.body)]


def _describe_scheduled_merge(pull: Pull, events: Sequence[Event]) -> str:
    scheduling = [event for event in events if event.type in SCHEDULING_EVENTS]
    if pull.state != "open" or not scheduling or scheduling[-1].type != SCHEDULING_EVENTS[0]:
        return ""
    return (
        f"A merge is scheduled, by {scheduling[-1].author_label}: "
        "Gitea will merge whatever the head is when its checks pass."
    )


def _rows_of_thread(thread: Thread, head_sha: str) -> list[Row]:
    state = f"Resolved thread (by @{thread.resolver})" if thread.resolver else "Open thread"
    path, side, line = thread.place
    place = join_parts(f"{one_line(path)}:{line}", "(old side)" if side == "old" else "", by=" ")
    if thread.commit not in ("", head_sha):
        place += f" at the earlier head {short_sha(thread.commit)}"
    rows = as_rows(join_parts(f"{state} on {place}", one_line(clip(thread.code, 160)), by=": "))
    return rows + [row for comment in thread.comments for row in comment_rows("Thread comment", comment)]
