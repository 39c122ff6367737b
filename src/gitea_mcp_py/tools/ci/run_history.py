"""Recent runs, and how each job fared in them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea import actions
from gitea_mcp_py.gitea.actions import Run, Task, jobs_of, list_tasks
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.client import Batch
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.report import as_rows
from gitea_mcp_py.output.words import format_minute, join_parts, list_some, one_line, short_sha
from gitea_mcp_py.toolkit import Call, Ref, Repo, RepoName, Report, Since, Takes, tool
from gitea_mcp_py.toolkit.listing import passes_all
from gitea_mcp_py.toolkit.parameters import parse_since
from gitea_mcp_py.tools.ci.checks import run_line
from gitea_mcp_py.tools.ci.workflows import pick_workflow

RECENT_JOBS = 200
"""How many jobs are read. With a filter, ten times as many are."""
JOBS_AT_THE_EDGE = 10
RUNS_ON_A_PAGE = 20
RECENT_PULLS = 100
OUTCOMES = {"in_progress": "running", "cancelling": "running", "queued": "waiting"}

JobName = tuple[str, str]
"""A job's workflow and its name."""
Attempts = dict[str, list[Task]]
"""The attempts at each job of a run, oldest first, by the job's name."""


@tool(title="List runs", toolset="actions", replaces=["GET R/actions/runs|tasks"], links=Takes(LinkKind.REF))
async def list_runs(
    call: Call,
    repo: RepoName = "",
    ref: Ref = "",
    workflow: str = "",
    job: str = "",
    status: Literal["success", "failure", "running", "cancelled"] | None = None,
    since: Since = "",
) -> Report:
    """List recent Actions runs with their jobs' outcomes. Counts each job's passes and failures; marks flaky ones."""
    target = await call.repo(repo)
    first = parse_since(since)
    is_filtered = any([ref, workflow, job, status, first])
    batch, (listed, _) = await gather(
        _read_tasks(call, target, first, looks_far=is_filtered), actions.list_runs(target)
    )
    known_runs = [*(task.run for task in batch.items), *listed]
    filters = [await _ref_filter(target, ref, known_runs), _workflow_filter(workflow, known_runs)]
    tasks = [task for task in _tasks_of_complete_runs(batch, first) if passes_all(filters, task.run)]
    runs_without_task = [run for run in _runs_without_task(listed, batch, first) if passes_all(filters, run)]
    if job:
        tasks, runs_without_task = _tasks_of_job(job, tasks), []
    by_run = _attempts_by_run(tasks)
    runs = _runs_by_page(tasks, listed, runs_without_task)
    duplicates = await _duplicate_job_names(target, runs, by_run)
    outcomes = {page: _run_outcome(None if job else run, by_run[page], duplicates) for page, run in runs.items()}
    shown = sorted((run for run in runs.values() if status in (None, outcomes[run.page])), key=lambda run: -run.number)

    head = _describe_list(target, shown, batch, first)
    summary = as_rows(*_describe_job_counts(tasks, duplicates))
    rows = as_rows(*(_run_row(run, outcomes[run.page], by_run[run.page]) for run in shown))
    return Report(head, [*summary, *rows], limit=len(summary) + RUNS_ON_A_PAGE, is_list=True).with_source(
        target.place("actions"), since=first
    )


def _attempts_by_run(tasks: Sequence[Task]) -> dict[str, Attempts]:
    by_run: dict[str, Attempts] = defaultdict(lambda: defaultdict(list))
    for task in sorted(tasks, key=lambda task: task.id):
        by_run[task.run.page][task.name].append(task)
    return by_run


def _runs_by_page(tasks: Sequence[Task], listed: Sequence[Run], without_task: Sequence[Run]) -> dict[str, Run]:
    """Return the runs of these tasks, with the details from the server's list of runs, and those without a task."""
    runs = {task.run.page: task.run for task in tasks}
    # A task tells the real event, which Gitea 1.25 does not always give for a run.
    runs |= {run.page: replace(run, event=runs[run.page].event) for run in listed if run.page in runs}
    return runs | {run.page: run for run in without_task}


def _describe_list(repo: Repo, runs: Sequence[Run], batch: Batch[Task], since: datetime | None) -> str:
    head = f"Runs of {repo}: {len(runs)}"
    if batch.next_page and not _reaches_back_to(batch, since):
        head += f", from the newest {batch.seen} jobs"
    if any(not run.id for run in runs):
        head += ", judged by the jobs that have started"
    return head


async def _read_tasks(call: Call, repo: Repo, since: datetime | None, *, looks_far: bool) -> Batch[Task]:
    if not looks_far:
        return await list_tasks(repo, RECENT_JOBS)
    if since:  # the recent jobs may reach back far enough
        recent = await list_tasks(repo, RECENT_JOBS)
        if not recent.next_page or _reaches_back_to(recent, since):
            return recent
    return await list_tasks(repo, 10 * RECENT_JOBS, seconds=call.step_seconds)


def _reaches_back_to(batch: Batch[Task], since: datetime | None) -> bool:
    return since is not None and any(task.created_at < since for task in batch.items)


def _tasks_of_complete_runs(batch: Batch[Task], since: datetime | None) -> list[Task]:
    """Return the tasks of the runs in the period, without runs that may have more tasks beyond the batch."""
    tasks = batch.items
    edge = max(task.run_number for task in tasks[-JOBS_AT_THE_EDGE:]) if batch.next_page and tasks else 0
    recent = {
        task.run.page for task in tasks if task.run_number > edge and task.created_at >= (since or task.created_at)
    }
    return [task for task in tasks if task.run.page in recent]


def _runs_without_task(listed: Sequence[Run], batch: Batch[Task], since: datetime | None) -> list[Run]:
    """Return the runs that are waiting or were cancelled while waiting.

    They have no date, so their numbers are used.
    """
    started = {task.run.page for task in batch.items}
    too_old = [task.run_number for task in batch.items if since and task.created_at < since]
    edge = max([*too_old, *(task.run_number for task in batch.items[-1:] if batch.next_page)], default=0)
    return [run for run in listed if run.page not in started and run.number > edge]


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
    files = {run.workflow for run in runs}
    if not given or not files:
        return lambda _: True
    file = pick_workflow(given, sorted(files), "workflow among the recent runs called")
    return lambda run: run.workflow == file


def _tasks_of_job(given: str, tasks: Sequence[Task]) -> list[Task]:
    """Return the tasks of one job. `test` also matches each `test (3.12)` of a matrix."""
    if not tasks:
        return []
    names = sorted({name for task in tasks for name in (task.name, task.name.partition(" (")[0])})
    name = pick("job in those runs called", given, names)
    return [task for task in tasks if name in (task.name, task.name.partition(" (")[0])]


async def _duplicate_job_names(repo: Repo, runs: Mapping[str, Run], by_run: Mapping[str, Attempts]) -> set[JobName]:
    """Return the names that two jobs of a workflow share. There, a pass is no second attempt at a failure."""
    mixed = [attempts[0] for jobs in by_run.values() for attempts in jobs.values() if _passed_and_failed(attempts)]
    newest = {(task.workflow_id, task.name): task for task in mixed}

    async def is_duplicate(task: Task) -> bool:
        return sum(job.name == task.name for job in await jobs_of(repo, runs[task.run.page])) > 1

    return {name for name, has in zip(newest, await gather_all(map(is_duplicate, newest.values())), strict=True) if has}


def _passed_and_failed(tasks: Sequence[Task]) -> bool:
    return {"success", "failure"} <= {task.outcome for task in tasks}


def _run_outcome(run: Run | None, jobs: Attempts, duplicates: set[JobName]) -> str:
    """Return the run's own outcome if it is known, or else the worst of its jobs' last attempts."""
    if run and run.id:
        return OUTCOMES.get(run.outcome, run.outcome)
    last = {
        _task_word(task)
        for name, attempts in jobs.items()
        for task in (attempts if (attempts[0].workflow_id, name) in duplicates else attempts[-1:])
    }
    return next((outcome for outcome in ("failure", "running", "cancelled", "success") if outcome in last), "waiting")


def _describe_job_counts(tasks: Sequence[Task], duplicates: set[JobName]) -> list[str]:
    by_job: dict[JobName, dict[tuple[str, str, str], list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        by_job[task.workflow_id, task.name][task.head_sha, task.event, task.head_branch].append(task)
    rows = []
    for (workflow, name), by_commit in sorted(by_job.items()):
        counts = Counter(task.outcome for attempts in by_commit.values() for task in attempts)
        # Only the same commit, event and ref make the same job: a nightly run or a deploy may do other work.
        mixed = [short_sha(sha) for (sha, _, _), attempts in by_commit.items() if _passed_and_failed(attempts)]
        flaky = [] if (workflow, name) in duplicates else list(dict.fromkeys(mixed))
        rows.append(
            join_parts(
                f"{one_line(workflow)} / {one_line(name)}: {counts['success']} passed, {counts['failure']} failed",
                f"flaky: it did both on {list_some(flaky, 5)}" if flaky else "",
                by="; ",
            )
        )
    return rows


def _task_word(task: Task) -> str:
    return OUTCOMES.get(task.outcome, task.outcome)


def _run_row(run: Run, outcome: str, jobs: Attempts) -> str:
    started = min((attempts[0].created_at for attempts in jobs.values()), default=None)
    told = (f"{one_line(name)} {' then '.join(map(_task_word, attempts))}" for name, attempts in jobs.items())
    return join_parts(
        join_parts(outcome, run_line(run), format_minute(started) if started else "", by=" "), ", ".join(told), by=": "
    )
