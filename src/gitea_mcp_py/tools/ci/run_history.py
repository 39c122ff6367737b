"""Recent runs, and how each job fared in them."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Literal

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.actions import Run
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.woodpecker import place_of_logs
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.report import Row, as_rows, titled_row
from gitea_mcp_py.output.words import format_minute, join_parts, list_some, one_line, short_sha
from gitea_mcp_py.toolkit import Call, Code, Failure, Ref, Repo, RepoOrEverywhere, Report, Since, Takes, tool
from gitea_mcp_py.toolkit.listing import passes_all
from gitea_mcp_py.toolkit.parameters import parse_since
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard
from gitea_mcp_py.tools.ci.attempts import Attempt, History, read_history
from gitea_mcp_py.tools.ci.checks import run_line
from gitea_mcp_py.tools.ci.ci_time import describe_job, describe_time, report_ci_time
from gitea_mcp_py.tools.ci.failure_logs import read_symptoms
from gitea_mcp_py.tools.ci.failures import name_causes
from gitea_mcp_py.tools.ci.runs import find_attempt, jobs_of
from gitea_mcp_py.tools.ci.workflows import pick_workflow

RUNS_ON_A_PAGE = 20
RECENT_PULLS = 100
FLAKY_LOGS_READ = 3
OUTCOMES = {"in_progress": "running", "cancelling": "running", "error": "failure"}
OUTCOMES |= dict.fromkeys(("queued", "pending", "requested"), "waiting")

JobName = tuple[str, str]
"""A job's workflow and its name."""
Attempts = dict[str, list[Attempt]]
"""The attempts at each job of a run, oldest first, by the job's name."""


@tool(title="List runs", toolset="actions", replaces=["GET R/actions/runs|tasks"], links=Takes(LinkKind.REF))
async def list_runs(
    call: Call,
    repo: RepoOrEverywhere = "",
    ref: Ref = "",
    workflow: str = "",
    job: str = "",
    status: Literal["success", "failure", "running", "cancelled"] | None = None,
    since: Since = "",
) -> Report:
    """List recent CI runs with their jobs' outcomes. Counts each job's passes and failures; names flaky tests.
    With owner/*: where CI time goes."""
    first = parse_since(since)
    if where := await parse_wildcard(call.gitea, repo):
        if ref or workflow or job or status:
            raise Failure(Code.INVALID, f"For {where}, only since applies. Name one repository for the other filters.")
        return await report_ci_time(call, where, first)
    target = await call.repo(repo)
    history = await read_history(call, target, first, looks_far=any([ref, workflow, job, status, first]))
    filters = [await _ref_filter(target, ref, history.known_runs), _workflow_filter(workflow, history.known_runs)]
    attempts = [attempt for attempt in history.attempts if passes_all(filters, attempt.run)]
    idle_runs = [run for run in history.idle_runs if passes_all(filters, run)]
    if job:
        attempts, idle_runs = _attempts_at_job(job, attempts), []
    by_run = _attempts_by_run(attempts)
    runs = {run.page: run for run in (*(attempt.run for attempt in attempts), *idle_runs)}
    duplicates = await _duplicate_job_names(target, by_run)
    outcomes = {page: _run_outcome(None if job else run, by_run[page], duplicates) for page, run in runs.items()}
    shown = [run for run in runs.values() if status in (None, outcomes[run.page])]
    shown.sort(key=lambda run: (not run.pipeline_url, -run.number))

    summary = await _job_rows(call, target, attempts, duplicates)
    rows = as_rows(*(_run_row(run, outcomes[run.page], by_run[run.page]) for run in shown))
    head = _describe_list(target, shown, history)
    return Report(head, [*summary, *rows], limit=len(summary) + RUNS_ON_A_PAGE, is_list=True).with_source(
        target.place("actions"), since=first
    )


def _attempts_by_run(attempts: Sequence[Attempt]) -> dict[str, Attempts]:
    by_run: dict[str, Attempts] = defaultdict(lambda: defaultdict(list))
    for attempt in sorted(attempts, key=lambda attempt: attempt.order):
        by_run[attempt.run.page][attempt.name].append(attempt)
    return by_run


def _describe_list(repo: Repo, runs: Sequence[Run], history: History) -> str:
    pipelines = [run for run in runs if run.pipeline_url]
    return join_parts(
        f"Runs of {repo}: {len(runs)}",
        f"from the newest {history.limit}" if history.limit else "",
        "judged by the jobs that have started" if any(not (run.id or run.pipeline_url) for run in runs) else "",
        f"with pipelines such as {pipelines[0].pipeline_url}" if pipelines else "",
    )


async def _ref_filter(repo: Repo, ref: str, runs: Sequence[Run]) -> Callable[[Run], bool]:
    """Return a filter for the runs of a ref. Those of a branch include its pull requests', even if it is gone."""
    name = ref.strip().removeprefix("refs/heads/").removeprefix("refs/tags/")
    if not name or name.startswith("#"):
        return lambda run: name in ("", run.ref)
    refs = {name}
    if any(run.pull_number for run in runs):
        route = (repo.api / "pulls").where(state="all", sort="recentupdate")
        pulls = (await repo.gitea.get_pages(Pull, route, count=RECENT_PULLS)).items
        refs.update(f"#{pull.number}" for pull in pulls if pull.head.label == name and not pull.is_from_fork)
    if any(run.ref in refs for run in runs):
        return lambda run: run.ref in refs
    revision = await repo.resolve(ref)
    return lambda run: run.head_sha == revision.sha


def _workflow_filter(given: str, runs: Sequence[Run]) -> Callable[[Run], bool]:
    files = {run.workflow for run in runs if run.workflow}
    if not given or not runs:
        return lambda _: True
    if not files:
        raise Failure(Code.INVALID, "A workflow of Woodpecker is one job of its pipeline. Give its name as job.")
    file = pick_workflow(given, sorted(files), "workflow among the recent runs called")
    return lambda run: run.workflow == file


def _attempts_at_job(given: str, attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the attempts at one job. `test` also matches each `test (3.12)` of a matrix."""
    if not attempts:
        return []
    names = sorted({name for attempt in attempts for name in (attempt.name, attempt.name.partition(" (")[0])})
    name = pick("job in those runs called", given, names)
    return [attempt for attempt in attempts if name in (attempt.name, attempt.name.partition(" (")[0])]


async def _duplicate_job_names(repo: Repo, by_run: Mapping[str, Attempts]) -> set[JobName]:
    """Return the names that two jobs of a workflow share. There, a pass is no second attempt at a failure."""
    mixed = [attempts[0] for jobs in by_run.values() for attempts in jobs.values() if _passed_and_failed(attempts)]
    newest = {(attempt.run.workflow, attempt.name): attempt for attempt in mixed}

    async def is_duplicate(attempt: Attempt) -> bool:
        return sum(job.name == attempt.name for job in await jobs_of(repo, attempt.run)) > 1

    return {name for name, has in zip(newest, await gather_all(map(is_duplicate, newest.values())), strict=True) if has}


def _passed_and_failed(attempts: Sequence[Attempt]) -> bool:
    return {"success", "failure"} <= {attempt.outcome for attempt in attempts}


def _run_outcome(run: Run | None, jobs: Attempts, duplicates: set[JobName]) -> str:
    """Return the run's own outcome if it is known, or else the worst of its jobs' last attempts."""
    if run and run.outcome:
        return OUTCOMES.get(run.outcome, run.outcome)
    last = {
        _word_for(attempt)
        for name, attempts in jobs.items()
        for attempt in (attempts if (attempts[0].run.workflow, name) in duplicates else attempts[-1:])
    }
    return next((outcome for outcome in ("failure", "running", "cancelled", "success") if outcome in last), "waiting")


async def _job_rows(call: Call, repo: Repo, attempts: Sequence[Attempt], duplicates: set[JobName]) -> list[Row]:
    """Return a row for each job, with its counts, and with its flaky tests where their logs are kept."""
    by_job: defaultdict[JobName, list[Attempt]] = defaultdict(list)
    for attempt in sorted(attempts, key=lambda attempt: attempt.created_at, reverse=True):
        by_job[attempt.run.workflow, attempt.name].append(attempt)
    flaky = {job: [] if job in duplicates else _flaky_failures(own) for job, own in by_job.items()}
    read = sorted(itertools.chain(*flaky.values()), key=lambda attempt: attempt.created_at)[-FLAKY_LOGS_READ:]
    tests = dict(zip(read, await gather_all(_failed_tests(call, repo, attempt) for attempt in read), strict=True))
    rows = []
    for job, own in sorted(by_job.items()):
        counts, shas = Counter(attempt.outcome for attempt in own), [short_sha(one.run.head_sha) for one in flaky[job]]
        names = list(dict.fromkeys(name for attempt in flaky[job] for name in tests.get(attempt, ())))
        line = join_parts(
            f"{describe_job(own[0])}: {counts['success']} passed, {counts['failure']} failed",
            describe_time(own, least=timedelta(minutes=5)),
            f"flaky: it did both on {list_some(list(dict.fromkeys(shas)), 5)}" if shas else "",
            f"the flaky failure: {name_causes(names, 3)}" if names else "",
            by="; ",
        )
        place = await place_of_logs(repo) if names and own[0].run.pipeline_url else None
        rows.append(titled_row(line, "\n".join(names), place))
    return rows


def _flaky_failures(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the failures of a job that it has also passed. A nightly run or a deploy may do other work on a commit."""

    def occasion(attempt: Attempt) -> tuple[str, str, str]:
        return attempt.run.head_sha, attempt.run.event, attempt.run.ref

    passed = {occasion(attempt) for attempt in attempts if attempt.outcome == "success"}
    return [attempt for attempt in attempts if attempt.outcome == "failure" and occasion(attempt) in passed]


async def _failed_tests(call: Call, repo: Repo, attempt: Attempt) -> list[str]:
    with suppress(Failure):
        job = await find_attempt(repo, attempt.run, attempt.name, "failure")
        if symptoms := await read_symptoms(call, repo, job):
            return symptoms.names
    return []


def _word_for(attempt: Attempt) -> str:
    return OUTCOMES.get(attempt.outcome, attempt.outcome)


def _run_row(run: Run, outcome: str, jobs: Attempts) -> str:
    started = min((attempts[0].created_at for attempts in jobs.values()), default=None)
    told = (f"{one_line(name)} {' then '.join(map(_word_for, attempts))}" for name, attempts in jobs.items())
    return join_parts(
        join_parts(outcome, run_line(run), format_minute(started) if started else "", by=" "), ", ".join(told), by=": "
    )
