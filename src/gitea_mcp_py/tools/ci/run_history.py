"""Recent runs, and how each job fared in them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal

from gitea_mcp_py.gitea.client import Batch
from gitea_mcp_py.gitea.http.together import each, together
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Run, Task
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.report import Report, lines
from gitea_mcp_py.output.words import joined, minute, one_line, short, some
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.dates import parse_since
from gitea_mcp_py.toolkit.parameters import Ref, RepoName, Since
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.ci.checks import current_checks, statuses_of
from gitea_mcp_py.tools.ci.rendering import run_line
from gitea_mcp_py.tools.ci.runs import recent_runs
from gitea_mcp_py.tools.ci.workflow_files import pick_workflow

RECENT_JOBS = 200
"""How many are looked at. With a filter, ten times as many."""
JOBS_AT_THE_EDGE = 10
RUNS_ON_A_PAGE = 20
OUTCOMES = {"in_progress": "running", "queued": "waiting", "blocked": "waiting"}

JobName = tuple[str, str]
"""Its workflow and its name."""
Attempts = dict[str, list[Task]]
"""By the job's name, oldest first."""


@tool(title="List runs", scope="actions", replaces=["GET R/actions/runs|tasks"], links=Takes(LinkKind.REF))
async def list_runs(
    call: Call,
    repo: RepoName = "",
    ref: Ref = "",
    workflow: str = "",
    job: str = "",
    status: Literal["success", "failure", "running", "cancelled"] | None = None,
    since: Since = "",
) -> Report:
    """Recent Actions runs with their jobs' outcomes. Counts each job's passes and failures, and marks flaky ones."""
    target = await call.repo(repo)
    first = parse_since(since)
    is_filtered = bool(ref or workflow or job or status or first)
    batch, listed = await together(_tasks(call, target, first, looks_far=is_filtered), recent_runs(target))
    filters = [await _on_ref(target, ref, batch.items), _of_workflow(workflow, [*batch.items, *listed])]
    tasks = [task for task in _of_whole_runs(batch, first) if all(keeps(task) for keeps in filters)]
    if job and tasks:
        tasks = _of_job(job, tasks)
    by_run: dict[str, Attempts] = defaultdict(lambda: defaultdict(list))
    for task in sorted(tasks, key=lambda task: task.id):
        by_run[task.page][task.name].append(task)

    runs: dict[str, Run] = {task.page: task for task in tasks}
    runs |= {run.page: run for run in listed if run.page in runs}
    if not job:
        runs |= {run.page: run for run in _without_a_task(listed, batch, first) if all(keeps(run) for keeps in filters)}
    twins = await _twins(target, by_run)
    outcomes = {page: _outcome(None if job else run, by_run[page], twins) for page, run in runs.items()}
    shown = sorted(
        (run for run in runs.values() if status in (None, outcomes[run.page])), key=lambda run: -run.run_number
    )

    head = joined(
        f"Runs of {target}: {len(shown)}",
        batch.next_page and not _reaches(batch, first) and f"from the newest {batch.seen} jobs",
        any(isinstance(run, Task) for run in shown) and "judged by the jobs that have started",
    )
    summary = lines(*_job_counts(tasks, twins))
    rows = lines(*(_run_row(run, outcomes[run.page], by_run[run.page]) for run in shown))
    return Report(head, [*summary, *rows], limit=len(summary) + RUNS_ON_A_PAGE, is_list=True).about(target, since=first)


async def _tasks(call: Call, repo: Repo, since: datetime | None, *, looks_far: bool) -> Batch[Task]:
    """Any reader may list tasks, which are the attempts at jobs."""
    route = repo.api / "actions" / "tasks"
    if not looks_far:
        return await call.gitea.get_pages(Task, route, count=RECENT_JOBS)
    if since:  # the recent jobs may reach back far enough
        recent = await call.gitea.get_pages(Task, route, count=RECENT_JOBS)
        if not recent.next_page or _reaches(recent, since):
            return recent
    return await call.gitea.get_pages(Task, route, count=10 * RECENT_JOBS, seconds=call.seconds_left / 2)


def _reaches(batch: Batch[Task], since: datetime | None) -> bool:
    return since is not None and any(task.created_at < since for task in batch.items)


def _of_whole_runs(batch: Batch[Task], since: datetime | None) -> list[Task]:
    """A run at the batch's edge, or an older one that was rerun, may have jobs beyond it."""
    tasks = batch.items
    edge = max(task.run_number for task in tasks[-JOBS_AT_THE_EDGE:]) if batch.next_page and tasks else 0
    recent = {task.page for task in tasks if task.run_number > edge and task.created_at >= (since or task.created_at)}
    return [task for task in tasks if task.page in recent]


def _without_a_task(listed: Sequence[Run], batch: Batch[Task], since: datetime | None) -> list[Run]:
    """Those that wait, or were cancelled while they did. They have no date, so their numbers place them."""
    started = {task.page for task in batch.items}
    too_old = [task.run_number for task in batch.items if since and task.created_at < since]
    edge = max([*too_old, *(task.run_number for task in batch.items[-1:] if batch.next_page)], default=0)
    return [run for run in listed if run.page not in started and run.run_number > edge]


async def _on_ref(repo: Repo, ref: str, tasks: Sequence[Task]) -> Callable[[Run], bool]:
    """A pull request's runs have `#12` for their ref. A branch that is gone may still have runs."""
    name = ref.strip().removeprefix("refs/heads/").removeprefix("refs/tags/")
    if not name:
        return lambda _: True
    if name.startswith("#") or any(task.ref == name for task in tasks):
        return lambda run: run.ref in (name, f"refs/tags/{name}", f"refs/pull/{name[1:]}/head")
    revision = await repo.resolve(ref)
    return lambda run: run.ref == name or run.head_sha == revision.sha


def _of_workflow(given: str, runs: Sequence[Run]) -> Callable[[Run], bool]:
    files = {run.workflow for run in runs}
    if not given or not files:
        return lambda _: True
    file = pick_workflow(given, sorted(files), "workflow among the recent runs called")
    return lambda run: run.workflow == file


def _of_job(given: str, tasks: Sequence[Task]) -> list[Task]:
    """`test` also stands for each `test (3.12)` of a matrix."""
    names = sorted({name for task in tasks for name in (task.name, task.name.partition(" (")[0])})
    name = pick("job in those runs called", given, names)
    return [task for task in tasks if name in (task.name, task.name.partition(" (")[0])]


async def _twins(repo: Repo, by_run: dict[str, Attempts]) -> set[JobName]:
    """The names that two jobs of a workflow share, so that one's pass is no second attempt at the other's failure."""
    mixed = [tried[0] for jobs in by_run.values() for tried in jobs.values() if _did_both(tried)]
    newest = {(task.workflow, task.name): task for task in mixed}

    async def has_twin(task: Task) -> bool:
        checks = current_checks(repo, await statuses_of(repo, task.head_sha))
        in_its_run = [check for check in checks if check.page and check.page.run == task.page]
        return sum(f" / {task.name} (" in check.name for check in in_its_run) > 1

    return {name for name, has in zip(newest, await each(map(has_twin, newest.values())), strict=True) if has}


def _did_both(tasks: Sequence[Task]) -> bool:
    return {"success", "failure"} <= {task.outcome for task in tasks}


def _outcome(run: Run | None, jobs: Attempts, twins: set[JobName]) -> str:
    """The run's own where that is known, or else the worst of its jobs' last attempts."""
    if run and not isinstance(run, Task):
        return OUTCOMES.get(run.outcome, run.outcome)
    last = {
        task.outcome
        for name, tried in jobs.items()
        for task in (tried if (tried[0].workflow, name) in twins else tried[-1:])
    }
    return next((outcome for outcome in ("failure", "running", "cancelled", "success") if outcome in last), "waiting")


def _job_counts(tasks: Sequence[Task], twins: set[JobName]) -> list[str]:
    by_job: dict[JobName, dict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        by_job[task.workflow, task.name][task.head_sha].append(task)
    rows = []
    for (workflow, name), by_commit in sorted(by_job.items()):
        counts = Counter(task.outcome for tried in by_commit.values() for task in tried)
        flaky = [short(sha) for sha, tried in by_commit.items() if _did_both(tried) and (workflow, name) not in twins]
        rows.append(
            joined(
                f"{one_line(workflow)} / {one_line(name)}: {counts['success']} passed, {counts['failure']} failed",
                flaky and f"flaky: it did both on {some(flaky, 5)}",
                by="; ",
            )
        )
    return rows


def _run_row(run: Run, outcome: str, jobs: Attempts) -> str:
    started = min((tried[0].created_at for tried in jobs.values()), default=None)
    told = (f"{one_line(name)} {' then '.join(task.outcome for task in tried)}" for name, tried in jobs.items())
    return joined(joined(outcome, run_line(run), started and minute(started), by=" "), ", ".join(told), by=": ")
