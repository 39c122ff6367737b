"""Where the time of CI goes: each job's runs, failures and durations, across repositories."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.output.report import Row, Shown
from gitea_mcp_py.output.words import format_day, format_duration, join_parts, list_some, one_line, plural
from gitea_mcp_py.toolkit import Call, Failure, Repo, Report
from gitea_mcp_py.toolkit.batches import run_each
from gitea_mcp_py.toolkit.parameters import parse_since
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, require_repositories
from gitea_mcp_py.tools.ci.attempts import Attempt, History, read_history

USUAL_PERIOD = "30d"
JOBS_ON_A_PAGE = 20


async def report_ci_time(call: Call, where: RepoWildcard, since: datetime | None) -> Report:
    """Report each job of each repository, the one that took the longest in all first."""
    since = since or parse_since(USUAL_PERIOD)

    async def read(info: Repository) -> History:
        if info.empty or not (info.has_actions or call.gitea.woodpecker):
            return History()
        return await read_history(call, Repo.known(call.gitea, info), since, looks_far=True)

    repositories = await require_repositories(call.gitea, where)
    results = await run_each(call, repositories, read)
    histories = {info.full_name: history for info, history in results if not isinstance(history, Failure)}
    jobs: defaultdict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for name, history in histories.items():
        for attempt in history.attempts:
            jobs[name, describe_job(attempt)].append(attempt)
    cut = [name for name, history in histories.items() if history.limit]
    unread = [info.full_name for info in repositories if info.full_name not in histories]
    everything = [attempt for attempts in jobs.values() for attempt in attempts]
    head = join_parts(
        f"CI time in {where} since {format_day(since) if since else ''}: {format_duration(_total(everything))}",
        f"{plural(len(everything), 'run')} of {plural(len(jobs), 'job')}",
        f"only the newest runs of {list_some(cut, 5)}" if cut else "",
        f"without {list_some(unread, 5)}, which could not be read" if unread else "",
    )
    rows = [
        _job_row(Repo(call.gitea, name), job, attempts)
        for (name, job), attempts in sorted(jobs.items(), key=lambda item: (-_total(item[1]), item[0]))
    ]
    return Report(head, rows, limit=JOBS_ON_A_PAGE, is_list=True).with_pins(since=since)


def _job_row(repo: Repo, job: str, attempts: Sequence[Attempt]) -> Row:
    failures = sum(attempt.outcome == "failure" for attempt in attempts)
    facts = join_parts(plural(len(attempts), "run"), f"{failures} failed" if failures else "", describe_time(attempts))
    return Row(f"{repo} {job}: {facts}", shows=Shown(repo.place("actions")))


def describe_job(attempt: Attempt) -> str:
    return join_parts(one_line(attempt.run.workflow), one_line(attempt.name), by=" / ")


def describe_time(attempts: Sequence[Attempt], least: timedelta = timedelta()) -> str:
    """Give the median and the total of the attempts that have ended, or "" if they took less than `least` in all."""
    seconds = [attempt.duration.total_seconds() for attempt in attempts if attempt.duration is not None]
    if not seconds or _total(attempts) < least:
        return ""
    median = timedelta(seconds=statistics.median(seconds))
    return f"median {format_duration(median)}, total {format_duration(_total(attempts))}"


def _total(attempts: Sequence[Attempt]) -> timedelta:
    return sum((attempt.duration for attempt in attempts if attempt.duration), timedelta())
