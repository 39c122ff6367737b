"""Listing pull requests."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.drafts import may_conflict
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Issue, Pull, Review
from gitea_mcp_py.gitea.pulls import current_reviews, get_pull, reviews_of
from gitea_mcp_py.output.place import UNKNOWN_PLACE
from gitea_mcp_py.output.report import Row
from gitea_mcp_py.output.words import format_age, join_parts, short_sha
from gitea_mcp_py.toolkit import BranchName, Call, Repo, RepoOrEverywhere, Report, Since, Takes, tool
from gitea_mcp_py.toolkit.batches import report_each
from gitea_mcp_py.toolkit.listing import passes_all
from gitea_mcp_py.toolkit.parameters import parse_period
from gitea_mcp_py.tools.issues.counts import PERIODS, CountBy, Tally, count_report, read_tally
from gitea_mcp_py.tools.issues.filters import Criteria, Filter, Test
from gitea_mcp_py.tools.issues.rendering import describe_branches, issue_reference, issue_row
from gitea_mcp_py.tools.issues.search import IssueSearch, membership_test, newest_first
from gitea_mcp_py.tools.pulls.merge_verdict import (
    MergeVerdict,
    get_pull_with_conflicts,
    merge_verdict,
    shown_by_verdict,
)


@tool(title="List pull requests", toolset="pull_request", replaces=["GET R/pulls"], links=Takes(LinkKind.PULL_LIST))
async def list_pull_requests(
    call: Call,
    repo: RepoOrEverywhere = "",
    query: Annotated[str, Field(description="Words")] = "",
    state: Literal["open", "closed", "merged", "all"] = "open",
    author: str = "",
    assignee: str = "",
    labels: Sequence[str] = (),
    milestone: str = "",
    base: BranchName = "",
    head: BranchName = "",
    mentioned: str = "",
    since: Since = "",
    until: str = "",
    review_requested: Annotated[bool, Field(description="Only those awaiting your review")] = False,
    status: Annotated[bool, Field(description="Add each one's head, checks, reviews and obstacles")] = False,
    count_by: CountBy | None = None,
    limit: int = 0,
) -> Report:
    """List or search pull requests, newest first, filtered as list_issues does. With state merged, since and until
    apply to the merge."""
    first, last = parse_period(since, until)
    state = "all" if count_by in PERIODS and state == "open" else state
    start, end = (None, None) if count_by in PERIODS else (first, last)
    criteria = Criteria(
        query=query,
        labels=labels,
        milestone=milestone,
        assignee=assignee,
        author=author,
        mentioned=mentioned,
        since=start,
        until=None if state == "merged" else end,  # a comment may follow the merge
    )
    listed_state = "closed" if state == "merged" else state
    search = await IssueSearch.create(call, repo, "pulls", listed_state, criteria)
    if state == "merged":
        search = search.with_filters(Filter(partial(_was_merged_between, start, end)))
    title = f"{state.capitalize()} pull requests"
    target = search.repo
    base = (await target.get_branch(base)).name if base and target else base.strip()
    branch_tests = _branch_tests(base, head)
    if review_requested:
        search = search.with_filters(await _review_filter(search, listed_state))
    if count_by:
        report = replace(count_report(title, await _tally(search, branch_tests), count_by, first, last), limit=limit)
    elif status or (branch_tests and not target) or (mentioned and target):
        report = replace(await _report_each_pull(search, title, branch_tests, with_status=status), limit=limit)
    elif target:
        route = (target.api / "pulls").where(state=listed_state, base_branch=base)
        search = search.with_filters(*map(Filter, branch_tests))
        report = await search.report_pulls(title, route, partial(_pull_row, target), limit)
    else:
        report = await search.report_issues(
            title, lambda pull: issue_row(pull, None, f"author {pull.author_label}", dated=True), limit=limit
        )
    return report.with_pins(since=first, until=last)


def _branch_tests(base: str, head: str) -> list[Test]:
    tests: list[Test] = []
    if base:
        tests.append(lambda pull: pull.base.ref == base)  # before 1.24, Gitea ignores the parameter
    if head:
        tests.append(partial(_comes_from, head))
    return tests


async def _review_filter(search: IssueSearch, state: str) -> Filter:
    """Return the filter for the user's review. Gitea has it only in the search across repositories."""
    if not search.repo:
        return Filter(parameters={"review_requested": True})
    mine = (API / "repos" / "issues" / "search").where(type="pulls", state=state, review_requested=True)
    return Filter(membership_test(await search.call.gitea.get_all(Issue, mine)))


async def _tally(search: IssueSearch, tests: Sequence[Test]) -> Tally:
    """Read the pull requests to count, and how long each waited for a review by someone other than its author."""
    gitea, tally = search.call.gitea, await read_tally(search)

    async def first_review(issue: Issue) -> timedelta | None:
        reviews = await reviews_of(Repo(gitea, issue.repository), issue.number)
        given = [
            one for one in reviews if one.state not in ("PENDING", "REQUEST_REVIEW") and one.author != issue.author
        ]
        return min((review.created_at - issue.created_at for review in given), default=None)

    if tests:
        pulls = await tally.read_each(lambda one: get_pull(Repo(gitea, one.repository), one.number), "branches")
        tally.issues = [issue for issue in tally.issues if issue.id in pulls and passes_all(tests, pulls[issue.id])]
    waits = await tally.read_each(first_review, "reviews")
    tally.waits_for_review = {key: wait for key, wait in waits.items() if wait is not None}
    return tally


async def _report_each_pull(search: IssueSearch, title: str, tests: Sequence[Test], *, with_status: bool) -> Report:
    """Read each match as a pull request, since the list of issues has neither its branches nor its checks."""
    call = search.call

    async def rows_of(issue: Issue) -> list[Row]:
        repo = Repo(call.gitea, issue.repository)
        is_judged = with_status and issue.state == "open"
        if tests or not is_judged:
            pull = await get_pull(repo, issue.number)
            pull.repository = issue.repository
            if not passes_all(tests, pull):
                return []
            if not is_judged:
                return [_pull_row(search.repo, pull)]
        (pull, conflicts), reviews = await gather(
            get_pull_with_conflicts(call, repo, issue.number), reviews_of(repo, issue.number)
        )
        pull.repository = issue.repository
        verdict = await merge_verdict(repo, pull, reviews, conflicts)
        return [status_row(search.repo, repo, verdict, reviews)]

    matches = await search.all_matches()
    head = f"{title} in {search.place}"
    name = partial(issue_reference, here=search.repo)
    report = await report_each(call, head, matches, rows_of, name=name, key=newest_first)
    counted = report.head if report.more or call.is_continued else f"{head}: {len(report.rows)}"
    return replace(report, head=counted, is_list=True).with_source(
        search.repo.place("pulls") if search.repo else UNKNOWN_PLACE
    )


def status_row(here: Repo | None, repo: Repo, verdict: MergeVerdict, reviews: Sequence[Review]) -> Row:
    """Return a pull request's row with its head, checks and approvals, and what stands in the way of its merge."""
    pull = verdict.pull
    approvals = [review for review in current_reviews(reviews) if review.state == "APPROVED"]
    approvers = [f"{review.author_label}{' (stale)' if review.stale else ''}" for review in approvals]
    awaited = [
        f"{review.team or review.author_label} ({format_age(repo.gitea.transport.now - review.created_at)})"
        for review in current_reviews(reviews)
        if review.state == "REQUEST_REVIEW"
    ]
    facts = join_parts(
        f"author {pull.author_label}",
        describe_branches(pull),
        f"head_sha {short_sha(pull.head.sha)}",
        "" if verdict.checks.obstacles else f"checks {verdict.checks}",
        f"approved by {' '.join(approvers)}" if approvers else "",
        f"waits for {' '.join(awaited)}" if awaited and pull.state == "open" else "",
        str(verdict).removeprefix("is ").removesuffix("."),
    )
    row = issue_row(pull, here, facts)
    return replace(row, shows=shown_by_verdict(repo, verdict)._replace(place=row.shows.place, title=row.shows.title))


def _pull_row(repo: Repo | None, pull: Pull) -> Row:
    conflict = "conflict (or unchecked)" if may_conflict(pull) else ""
    return issue_row(pull, repo, f"author {pull.author_label}", describe_branches(pull), conflict, dated=True)


def _was_merged_between(since: datetime | None, until: datetime | None, pull: Issue) -> bool:
    merged_at = pull.ended_at
    if pull.status != "merged" or not merged_at:
        return False
    return (since or merged_at) <= merged_at <= (until or merged_at)


def _comes_from(head: str, pull: Pull) -> bool:
    owner, _, branch = head.strip().rpartition(":")
    is_owners = not owner or pull.head.repository.lower().startswith(f"{owner.lower()}/")
    return is_owners and pull.head.label == branch.removeprefix("refs/heads/")
