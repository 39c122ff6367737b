"""Counts issues and pull requests by person, label, milestone, repository or period."""

import statistics
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, TypeVar

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.client import none_if_unreadable
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST
from gitea_mcp_py.gitea.models import Issue, TrackedTime
from gitea_mcp_py.output.place import UNKNOWN_PLACE
from gitea_mcp_py.output.report import as_rows
from gitea_mcp_py.output.words import format_day, join_parts, list_some, one_line
from gitea_mcp_py.toolkit import Call, Failure, Repo, Report
from gitea_mcp_py.toolkit.batches import run_each
from gitea_mcp_py.tools.issues.search import IssueSearch

T = TypeVar("T")
CountBy = Literal["assignee", "author", "label", "milestone", "repo", "week", "month"]
PERIODS = ("week", "month")
PERIODS_SHOWN = 26
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


@dataclass
class Tally:
    """What is counted."""

    search: IssueSearch
    issues: Sequence[Issue]
    gaps: list[str] = field(default_factory=list)
    """Phrases that say where the count falls short."""
    times: Mapping[int, Sequence[TrackedTime]] = field(default_factory=dict)
    waits_for_review: Mapping[int, timedelta] = field(default_factory=dict)
    """With `times`, by the issue's id."""

    async def read_each(self, read: Callable[[Issue], Awaitable[T]], what: str) -> dict[int, T]:
        """Read something more of each issue, as far as there is time. Return it by the issue's id."""
        results = await run_each(self.search.call, self.issues, read)
        found = {issue.id: result for issue, result in results if not isinstance(result, Failure)}
        if len(found) < len(self.issues):
            self.gaps.append(f"the {what} of only {len(found)} of {len(self.issues)} were read")
        return found


async def read_tally(search: IssueSearch) -> Tally:
    issues, batch = await search.newest_matches()
    if not issues:
        await search.explain_empty_result()
    gap = f"only the newest {batch.seen} of {batch.total or 'more'} were read"
    return Tally(search, issues, [gap] if batch.next_page else [])


async def add_tracked_times(tally: Tally) -> None:
    call, times, only_own = tally.search.call, defaultdict(list), []

    async def read(repo: Repo) -> None:
        entries, is_whole = await _tracked_times(call, repo)
        tally.gaps += [] if is_whole else [f"not all hours in {repo} were read"]
        for entry in entries:
            times[entry.issue_id].append(entry)
        if entries and not ((info := await none_if_unreadable(repo.info())) and info.can_push):
            only_own.append(repo.full_name)

    await gather_all(read(Repo(call.gitea, name)) for name in {issue.repository for issue in tally.issues})
    tally.gaps += [f"Gitea shows you only your own hours in {list_some(sorted(only_own), 3)}"] if only_own else []
    tally.times = times


async def _tracked_times(call: Call, repo: Repo) -> tuple[list[TrackedTime], bool]:
    """Return a repository's tracked times, and whether they are all."""
    try:
        batch = await call.gitea.get_pages(
            TrackedTime, repo.api / "times", count=LONGEST_LIST, seconds=call.step_seconds
        )
    except ApiError as error:
        if error.status not in (400, 403, 404):
            raise
        return [], error.status != 403  # otherwise time tracking is switched off
    return batch.items, not batch.next_page


def count_report(title: str, tally: Tally, by: CountBy, since: datetime | None, until: datetime | None) -> Report:
    """Report a row for each group. For weeks and months, `since` and `until` choose the rows."""
    search, now = tally.search, tally.search.call.gitea.transport.now
    if by in PERIODS:
        rows = list(_period_rows(tally, by, since, min(until or now, now)))
        is_cut = not since and len(rows) > PERIODS_SHOWN
        note = join_parts("in UTC", f"the last {PERIODS_SHOWN} (since gives more)" if is_cut else "")
        rows = rows[-PERIODS_SHOWN:] if is_cut else rows
    else:
        groups = defaultdict(list)
        for issue in tally.issues:
            for name in _groups_of(issue, by):
                groups[name].append(issue)
        ranked = sorted(groups, key=lambda name: (-_count(groups[name], "open"), -len(groups[name]), name))
        rows = [f"{one_line(name)}: {_describe_group(tally, groups[name], now)}" for name in ranked]
        note = "one with several is counted under each" if sum(map(len, groups.values())) > len(tally.issues) else ""
    whose = "the hours are all that anyone has tracked on those" if tally.times and by in ("assignee", "author") else ""
    head = join_parts(f"{title} in {search.place}: {len(tally.issues)}, by {by}", note, whose)
    head = join_parts(head, f"Incomplete: {'; '.join(tally.gaps)}" if tally.gaps else "", by=". ")
    return Report(head, as_rows(*rows), is_list=True).with_source(
        search.repo.place("issues") if search.repo else UNKNOWN_PLACE
    )


def is_overdue(issue: Issue, now: datetime) -> bool:
    """Return whether an open issue's day has passed, in the server's time zone."""
    due = issue.due_date
    return issue.state == "open" and due is not None and due.date() < now.astimezone(due.tzinfo).date()


def _groups_of(issue: Issue, by: CountBy) -> set[str]:
    names = {
        "assignee": [f"@{user.login}" for user in issue.assignees],
        "author": [issue.author_label],
        "label": [label.name for label in issue.labels],
        "milestone": [issue.milestone.title] if issue.milestone else [],
        "repo": [issue.repository],
    }
    return set(names[by]) or {f"(no {by})"}


def _count(issues: Sequence[Issue], status: str) -> int:
    return sum(issue.status == status for issue in issues)


def _describe_group(tally: Tally, issues: Sequence[Issue], now: datetime) -> str:
    overdue = sum(is_overdue(issue, now) for issue in issues)
    counts = {"open": _count(issues, "open"), "overdue": overdue}
    counts |= {status: _count(issues, status) for status in ("merged", "closed")}
    seconds = sum(entry.time for issue in issues for entry in tally.times.get(issue.id, ()))
    return join_parts(
        *(f"{count} {name}" for name, count in counts.items() if count), _describe_pace(tally, issues, issues, seconds)
    )


def _describe_pace(tally: Tally, opened: Sequence[Issue], ended: Sequence[Issue], seconds_tracked: int) -> str:
    done = [issue for issue in ended if not issue.pull_request or issue.status == "merged"]
    days = [(issue.ended_at - issue.created_at) / DAY for issue in done if issue.ended_at]
    hours = [tally.waits_for_review[issue.id] / HOUR for issue in opened if issue.id in tally.waits_for_review]
    return join_parts(
        f"median {statistics.median(days):.1f} days to {'merge' if done[0].pull_request else 'close'}" if days else "",
        f"median {statistics.median(hours):.1f} h to the first review" if hours else "",
        f"{seconds_tracked / 3600:.1f} h tracked" if seconds_tracked else "",
    )


def _period_rows(tally: Tally, by: CountBy, since: datetime | None, until: datetime) -> Iterator[str]:
    """Yield a row for each whole week or month, oldest first. An issue that was reopened counts as never closed."""
    opened, ended, seconds = defaultdict(list), defaultdict(list), defaultdict[datetime, int](int)
    for issue in tally.issues:
        opened[_period_start(issue.created_at, by)].append(issue)
        if issue.state == "closed":  # an imported one may lack the date
            ended[_period_start(max(issue.ended_at or issue.updated_at, issue.created_at), by)].append(issue)
        for entry in tally.times.get(issue.id, ()):
            seconds[_period_start(entry.created, by)] += entry.time
    start, still_open = min(opened, default=None), 0
    while start and start <= until:
        still_open += len(opened[start]) - len(ended[start])
        merged = _count(ended[start], "merged")
        counts = join_parts(
            f"{len(opened[start])} opened", f"{merged} merged" if merged else "", f"{len(ended[start]) - merged} closed"
        )
        pace = _describe_pace(tally, opened[start], ended[start], seconds[start])
        if not since or start >= _period_start(since, by):
            name = f"From {format_day(start)}" if by == "week" else f"{start:%Y-%m}"
            yield f"{name}: {join_parts(counts, f'{still_open} open at its end', pace)}"
        start = _period_start(start + DAY * (7 if by == "week" else 31), by)


def _period_start(moment: datetime, by: CountBy) -> datetime:
    day = moment.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return day - DAY * day.weekday() if by == "week" else day.replace(day=1)
