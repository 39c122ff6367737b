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
from gitea_mcp_py.output.report import Report, lines
from gitea_mcp_py.output.words import joined, minute, one_line, pick, short, some
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.dates import parse_since
from gitea_mcp_py.toolkit.parameters import Ref, RepoName, Since
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.ci.checks import current_checks, statuses_of
from gitea_mcp_py.tools.ci.rendering import run_line
from gitea_mcp_py.tools.ci.runs import recent_runs

RECENT_JOBS = 200
"""How many are looked at. With a filter, ten times as many."""
RUNS_ON_A_PAGE = 20
WAITING = ("queued", "waiting", "blocked")
MOST_FLAKY_CHECKED = 24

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
    count = RECENT_JOBS * 10 if ref or workflow or job or first else RECENT_JOBS
    batch, listed = await together(_tasks(call, target, count, first), recent_runs(target))
    tasks = batch.items
    filters = [await _on_ref(target, ref, tasks), _of_workflow(workflow, [*tasks, *listed])]
    tasks = [task for task in tasks if all(keeps(task) for keeps in filters)]
    if job and tasks:
        tasks = _of_job(job, tasks)
    by_run: dict[str, Attempts] = defaultdict(lambda: defaultdict(list))
    for task in sorted(tasks, key=lambda task: task.id):
        by_run[task.page][task.name].append(task)

    known = {run.page: run for run in listed}
    waiting = [run for run in listed if run.page not in by_run and run.outcome in WAITING and not job]
    runs = [known.get(page) or next(iter(jobs.values()))[-1] for page, jobs in by_run.items()]
    runs += [run for run in waiting if all(keeps(run) for keeps in filters)]
    runs.sort(key=lambda run: -run.run_number)
    twins = await _twins(target, by_run)
    outcomes = {run.page: _outcome(by_run[run.page], twins) for run in runs}
    shown = [run for run in runs if status in (None, outcomes[run.page])]

    summary = lines(*_job_counts(tasks, twins))
    looked_at = f", from the newest {batch.seen} jobs" if batch.next_page else ""
    rows = lines(*(_run_row(run, outcomes[run.page], by_run[run.page]) for run in shown))
    head = f"Runs of {target}: {len(shown)}{looked_at}"
    return Report(head, [*summary, *rows], limit=len(summary) + RUNS_ON_A_PAGE, is_list=True).about(target, since=first)


async def _tasks(call: Call, repo: Repo, count: int, since: datetime | None) -> Batch[Task]:
    """Any reader may list tasks, which are the attempts at jobs."""

    def is_too_old(task: Task) -> bool:
        return since is not None and task.created_at < since

    route = repo.api / "actions" / "tasks"
    batch = (await call.gitea.get_pages(Task, route, count=RECENT_JOBS)).up_to(is_too_old)
    if batch.next_page and count > RECENT_JOBS:
        batch = (await call.gitea.get_pages(Task, route, count=count, seconds=call.seconds_left / 2)).up_to(is_too_old)
    return batch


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
    name = given.strip().rpartition("/workflows/")[2]
    by_stem = [file for file in files if file.rpartition(".")[0].casefold() == name.casefold()]
    file = pick("workflow among the recent runs called", by_stem[0] if len(by_stem) == 1 else name, sorted(files))
    return lambda run: run.workflow == file


def _of_job(given: str, tasks: Sequence[Task]) -> list[Task]:
    """`test` also stands for each `test (3.12)` of a matrix."""
    names = sorted({name for task in tasks for name in (task.name, task.name.partition(" (")[0])})
    name = pick("job in those runs called", given, names)
    return [task for task in tasks if name in (task.name, task.name.partition(" (")[0])]


async def _twins(repo: Repo, by_run: dict[str, Attempts]) -> set[tuple[str, str]]:
    """The runs and names that two jobs share, so that one's pass is no second attempt at the other's failure."""
    mixed = [tried[0] for jobs in by_run.values() for tried in jobs.values() if _did_both(tried)][-MOST_FLAKY_CHECKED:]

    async def has_twin(task: Task) -> bool:
        checks = current_checks(repo, await statuses_of(repo, task.head_sha))
        return (
            sum(f" / {task.name} (" in check.name for check in checks if check.page and check.page.run == task.page) > 1
        )

    return {(task.page, task.name) for task, has in zip(mixed, await each(map(has_twin, mixed)), strict=True) if has}


def _did_both(tasks: Sequence[Task]) -> bool:
    return {"success", "failure"} <= {task.outcome for task in tasks}


def _outcome(jobs: Attempts, twins: set[tuple[str, str]]) -> str:
    """That of the jobs which have started."""
    last = {"failure" if (tried[0].page, name) in twins else tried[-1].outcome for name, tried in jobs.items()}
    return next((outcome for outcome in ("failure", "running", "cancelled", "success") if outcome in last), "waiting")


def _job_counts(tasks: Sequence[Task], twins: set[tuple[str, str]]) -> list[str]:
    by_job: dict[tuple[str, str], dict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        by_job[task.workflow, task.name][task.head_sha].append(task)
    rows = []
    for (workflow, name), by_commit in sorted(by_job.items()):
        counts = Counter(task.outcome for tried in by_commit.values() for task in tried)
        own = {sha: [task for task in tried if (task.page, name) not in twins] for sha, tried in by_commit.items()}
        flaky = [short(sha) for sha, tried in own.items() if _did_both(tried)]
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
    if outcome == "success" and not isinstance(run, Task) and run.outcome != "success" and run.status != "completed":
        outcome = "running"  # a job is still to start
    told = (f"{one_line(name)} {' then '.join(task.outcome for task in tried)}" for name, tried in jobs.items())
    return joined(joined(outcome, run_line(run), started and minute(started), by=" "), ", ".join(told), by=": ")
