"""The runs, jobs and logs of Actions. Each server describes them differently, so they are converted here."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import Batch
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST
from gitea_mcp_py.gitea.http.route import SITE, Route
from gitea_mcp_py.gitea.models import Model, first_of, nested
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can, server_of
from gitea_mcp_py.gitea.statuses import CommitStatuses, JobPage, Status, read_statuses

RECENT = 100
RUNS_SEARCHED_AT_ONCE = 10
MAX_ATTEMPTS = 30
ACTIONS_USER_ID = -2

FAILED = ("failure", "error", "cancelled")
PASSED = ("success", "warning", "skipped")
# From Gitea 28, `waiting` is only for an approval, and `requested` is for the jobs that another job needs.
UNFINISHED = ("pending", "queued", "waiting", "requested", "in_progress", "cancelling")
RUN_PAGE = r"/actions/runs/(\d+)(?:/|$)"
JOB_PAGE = re.compile(r"/actions/runs/\d+(?:/attempts/\d+)?/jobs/(\d+)(?:/attempt/\d+)?$")
# Forgejo, and tasks on every server, use other words than Gitea's runs and jobs do.
GITEAS_OUTCOMES = {"waiting": "queued", "blocked": "waiting", "running": "in_progress"}
# Gitea 1.25 names the webhook that started a run, not the trigger in its workflow.
PULL_REQUEST_HOOK = re.compile(r"pull_request_(sync|label|assign|milestone|review_request)")

OWNERS_ONLY = (
    "this Gitea tells a run's run_id only to the repository's owners (1.26 lifts that), and a log is found by that id, "
    "not by the number in a link. "
    "Open the link in a browser, ask an owner for the run_id, or use an owner's token."
)
SWITCHED_OFF = "Actions are switched off here, or closed to this user."


@dataclass(frozen=True)
class Run:
    """A run of a workflow, or a pipeline of Woodpecker. Only some fields are known of a run that is not listed."""

    page: str
    """Its number in web addresses: `number` on Forgejo and up to Gitea 1.25, and `id` after that."""
    head_sha: str
    id: int = 0
    number: int = 0
    workflow: str = ""
    event: str = ""
    ref: str = ""
    """The name of a branch or tag, or `#12` for a pull request."""
    outcome: str = ""
    attempt: int = 0
    """Set only when an earlier attempt was asked for."""
    last_attempt: int = 0
    needs_approval: bool = False
    pipeline_url: str = ""
    """The address of its page, if it is Woodpecker's."""

    @property
    def pull_number(self) -> int | None:
        return int(self.ref[1:]) if re.fullmatch(r"#\d+", self.ref) else None


class Step(Model):
    name: str = ""
    conclusion: str = ""
    started_at: datetime | None = None
    completed_at: datetime | None = None


class PipelineStep(Step):
    """A step of Woodpecker, which has a log of its own."""

    id: int
    page: int
    exit_code: int = 0
    error: str = ""
    is_service: bool = False


@dataclass(frozen=True)
class Job:
    run: Run
    name: str
    outcome: str
    """One of FAILED, PASSED or UNFINISHED. A job is `queued` for a runner, and `waiting` for something else."""
    id: int = 0
    page: JobPage | None = None
    attempt: int = 0
    labels: Sequence[str] = ()
    created_at: datetime | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    steps: Sequence[Step] = ()
    """Known from Gitea 1.26 on."""
    has_runner: bool = True
    """False for a job that no runner has taken, such as the caller of a reusable workflow."""
    error: str = ""
    """Why it could not run, where the server says so."""


class Task(Model):
    """One attempt at a job. Any reader may list tasks, but they lack the ids of the run and the job."""

    id: int
    name: str = ""
    status: str
    url: str = Field(pattern=RUN_PAGE)
    head_sha: str = ""
    head_branch: str = ""
    run_number: int = 0
    workflow_id: str = ""
    event: str = ""
    created_at: datetime
    run_started_at: datetime | None = None
    updated_at: datetime | None = None

    @property
    def outcome(self) -> str:
        return GITEAS_OUTCOMES.get(self.status, self.status)

    @property
    def run(self) -> Run:
        page = _run_page(self.url)
        return Run(page, self.head_sha, 0, self.run_number, self.workflow_id, self.event, self.head_branch)


class Artifact(Model):
    id: int
    name: str
    size_in_bytes: int = 0
    expired: bool = False


class _RunData(Model):
    """A run as Gitea or Forgejo sends it. Where a field has two names, the second is Forgejo's."""

    id: int
    status: str
    conclusion: str = ""
    html_url: str = Field(pattern=RUN_PAGE)
    head_sha: str = first_of("head_sha", "commit_sha")
    run_number: int = first_of("run_number", "index_in_repo", default=0)
    path: str = first_of("path", "workflow_id")
    event: str = ""
    run_attempt: int = 0
    actor_id: int = nested("trigger_actor", "id", default=0)
    trigger_event: str | None = None
    prettyref: str = ""
    need_approval: bool = False

    def as_run(self) -> Run:
        workflow, _, full_ref = self.path.partition("@refs/")
        ref = self.prettyref or re.sub(r"^pull/(\d+)/.*", r"#\1", full_ref).removeprefix("heads/").removeprefix("tags/")
        outcome = self.conclusion or self.status
        event = PULL_REQUEST_HOOK.sub("pull_request", self.event)
        if self.trigger_event is not None:
            outcome, event = GITEAS_OUTCOMES.get(outcome, outcome), self.trigger_event or event
        elif self.actor_id == ACTIONS_USER_ID and event == "push":
            event = "schedule"  # Gitea 1.25 calls it a push, but a push by this user starts no run
        return Run(
            page=_run_page(self.html_url),
            head_sha=self.head_sha,
            id=self.id,
            number=self.run_number,
            workflow=workflow,
            event=event,
            ref=ref,
            outcome=outcome,
            last_attempt=self.run_attempt,
            needs_approval=self.need_approval,
        )


class _JobData(Model):
    """A job as Gitea or Forgejo sends it. Forgejo's has a link from 17 on, and its own words in `status`."""

    id: int
    name: str = ""
    status: str
    conclusion: str = ""
    html_url: str = ""
    run_id: int = 0
    attempt: int = first_of("run_attempt", "attempt", default=0)
    labels: list[str] = first_of("labels", "runs_on", default=[])
    runner_id: int = 0
    task_id: int | None = None
    """Only Forgejo sends it."""
    created_at: datetime | None = None
    completed_at: datetime | None = None
    steps: Sequence[Step] = ()

    def as_job(self, run: Run, position: int) -> Job:
        outcome, linked = self.conclusion or self.status, JOB_PAGE.search(self.html_url)
        page = JobPage(run.page, linked[1]) if linked else None
        return Job(
            run=run,
            name=self.name,
            outcome=outcome if self.task_id is None else GITEAS_OUTCOMES.get(outcome, outcome),
            id=self.id,
            page=page if self.html_url else JobPage(run.page, str(position)),
            attempt=self.attempt,
            labels=self.labels,
            created_at=self.created_at,
            completed_at=self.completed_at,
            steps=self.steps,
            has_runner=bool(self.runner_id or self.task_id),
        )


@dataclass
class CommitRuns:
    """The statuses and runs of one commit, as far as this server and this user's rights show them."""

    repo: Repo
    sha: str
    statuses: CommitStatuses
    runs: Sequence[Run]
    """Oldest first."""
    obstacle: str
    """Why the server does not list the runs or their jobs. Both are then pieced together from tasks and statuses."""
    tasks: Sequence[Task] | None

    @classmethod
    async def read(cls, repo: Repo, sha: str) -> Self:
        """Read a commit's statuses and runs. Runs that the server does not list are inferred from the statuses."""
        statuses, (listed, obstacle), tasks = await gather(
            read_statuses(repo, sha), list_runs(repo, sha), _tasks_if_member(repo, sha)
        )
        if obstacle and tasks is None:
            tasks = await _tasks_at(repo, sha)
        runs = {page.run: Run(page.run, sha, event=status.event) for page, status in statuses.last_of_each_job.items()}
        runs |= {task.run.page: task.run for task in tasks or ()}
        # Gitea 1.25 lists a run for pull_request_target as one for pull_request, but tasks and statuses do not.
        targets = {page for page, run in runs.items() if run.event == "pull_request_target"}
        runs |= {run.page: replace(run, event="pull_request_target") if run.page in targets else run for run in listed}
        return cls(repo, sha, statuses, sorted(runs.values(), key=lambda run: int(run.page or 0)), obstacle, tasks)

    async def jobs_of(self, run: Run) -> list[Job]:
        """Return a run's jobs, from the server's list of them if there is one."""
        if run.id:
            jobs, obstacle = await list_jobs(self.repo, run)
            if not obstacle:
                return [self._with_time(job) for job in jobs] or [Job(run, "", run.outcome, page=JobPage(run.page, ""))]
            self.obstacle = obstacle
        if self.tasks is None:
            self.tasks = await _tasks_at(self.repo, self.sha)
        tasks: dict[str, list[Task]] = defaultdict(list)
        for task in sorted(self.tasks, key=lambda task: task.id):
            if task.run.page == run.page:
                tasks[task.name].append(task)
        statuses: dict[str, list[Status]] = defaultdict(list)
        for page, status in self.statuses.last_of_each_job.items():
            if page.run == run.page:
                statuses[_job_name(status, list(tasks))].append(status)
        names = dict.fromkeys([*statuses, *tasks])
        return [job for name in names for job in self._infer_jobs(run, name, statuses[name], tasks[name])]

    def _with_time(self, job: Job) -> Job:
        """Date a job by its status, since Forgejo does not say when it was made."""
        if job.created_at or not job.page:
            return job
        status = self.statuses.last_of_each_job.get(job.page)
        return replace(job, created_at=status.created_at) if status else job

    def _infer_jobs(self, run: Run, name: str, statuses: Sequence[Status], tasks: Sequence[Task]) -> list[Job]:
        """Piece together the jobs of one name from the last status of each, and all attempts at them.

        Neither source is enough. Tasks do not tell two jobs of one name from a rerun. A run that was started by hand
        has no statuses, and Gitea 1.25 drops a status that repeats the state of its namesake.
        """
        latest = [task.outcome for task in tasks[-max(len(statuses), 1) :]]
        is_running = any(task.outcome in ("in_progress", "cancelling") for task in tasks)
        by_tasks = "in_progress" if is_running else worst_outcome(latest)
        jobs = []
        for status in statuses:
            outcome = self._outcome_of(status)
            is_stale = status not in self.statuses.current and len(tasks) >= len(statuses)
            if status.status == "pending" and (is_running or is_stale):
                outcome = by_tasks
            jobs.append(Job(run, name, outcome, page=status.page, created_at=status.created_at))
        if tasks and all(job.outcome in PASSED for job in jobs) and not (jobs and by_tasks in PASSED):
            jobs.append(Job(run, name, by_tasks))
        return jobs

    def _outcome_of(self, status: Status) -> str:
        """Return the outcome of the job behind a status, using its description where the state says too little."""
        if status.status == "failure" and "cancel" in status.description.lower():
            return "cancelled"
        if status.status == "pending" and status.description.startswith("Blocked"):
            return "waiting"
        # The description stays as it is when the job starts, so only a missing task shows that it has not.
        if status.status == "pending" and status.description.startswith("Waiting") and self.obstacle == OWNERS_ONLY:
            return "queued"
        return status.status


def has_unreadable_runs(repo: Repo) -> bool:
    """Return whether the server has sent a status, run or job that could not be read."""
    return repo.gitea.journal.has_unreadable(Status, Task, _RunData, _JobData)


def worst_outcome(outcomes: Sequence[str]) -> str:
    """Return the first failure, or else the first unfinished outcome, or else the first pass."""
    return min(outcomes, key=lambda outcome: (outcome not in FAILED, outcome in PASSED), default="")


async def list_runs(repo: Repo, sha: str = "") -> tuple[list[Run], str]:
    """Return the recent runs of a commit or of the whole repository, newest first, or why they cannot be listed."""
    try:
        batch = await repo.gitea.get_pages(_RunData, (repo.api / "actions" / "runs").where(head_sha=sha), count=RECENT)
    except ApiError as error:
        return [], await _explain_list_error(repo, error)
    runs = [data.as_run() for data in batch.items if sha in ("", data.head_sha)]
    return sorted(runs, key=lambda run: -run.id), ""


async def get_run(repo: Repo, run_id: int) -> Run:
    return (await repo.gitea.get(_RunData, repo.api / "actions" / "runs" / run_id)).as_run()


async def find_run(repo: Repo, page: str, *, attempt: str = "", job: str = "") -> Run:
    """Return the run that a web address names. A link to an earlier attempt, or to its job, gives that attempt."""
    run = await _run_at_page(repo, page)
    if not (attempt or job):
        return run
    if not await can(repo.gitea, Ability.ATTEMPTS):
        if attempt:
            repo.gitea.journal.remark(f"The link names attempt {attempt}. This server shows only the last attempt.")
        return run
    if job:
        data = await repo.gitea.get_or_none(_JobData, repo.api / "actions" / "jobs" / job)
        attempt = str(data.attempt) if data and data.run_id == run.id and data.attempt else attempt
    if not attempt:
        return run
    earlier = await repo.gitea.get(_RunData, repo.api / "actions" / "runs" / run.id / "attempts" / attempt)
    return replace(earlier.as_run(), attempt=int(attempt)) if earlier.run_attempt != run.last_attempt else run


async def _run_at_page(repo: Repo, page: str) -> Run:
    """Find a run by the number in its web address, which may or may not be its id."""
    route = repo.api / "actions" / "runs"
    with suppress(ApiError):
        data = await repo.gitea.get_or_none(_RunData, route / page)
        if data and data.as_run().page == page:
            return data.as_run()
        newest = (await repo.gitea.get_pages(_RunData, route, count=1)).items
        behind = max(newest[0].run_number - int(page), 0) if newest else 0
        for data in (await repo.gitea.get_pages(_RunData, route, count=min(behind + 1, LONGEST_LIST))).items:
            if data.as_run().page == page:
                return data.as_run()
    for count in (RECENT, 20 * RECENT):
        for task in await recent_tasks(repo, count):
            if task.run.page == page:
                return task.run
    raise Failure(
        Code.NOT_FOUND,
        f"Run {page} of {repo} is not among those that you can list: it may not have started, or be too old. "
        "Give get_ci_status its pull request or branch.",
    )


async def list_jobs(repo: Repo, run: Run) -> tuple[list[Job], str]:
    """Return the server's list of a run's jobs, or why there is none."""
    route = repo.api / "actions" / "runs" / run.id
    if run.attempt:
        route = route / "attempts" / run.attempt
    try:
        listed = await repo.gitea.get_all(_JobData, route / "jobs")
    except ApiError as error:
        return [], await _explain_list_error(repo, error)
    return [data.as_job(run, position) for position, data in enumerate(sorted(listed, key=lambda data: data.id))], ""


async def jobs_of(repo: Repo, run: Run) -> list[Job]:
    """Return a run's jobs, pieced together from its commit if the server does not list them."""
    jobs, obstacle = await list_jobs(repo, run) if run.id else ([], OWNERS_ONLY)
    return await (await CommitRuns.read(repo, run.head_sha)).jobs_of(run) if obstacle else jobs


async def find_job(repo: Repo, job_id: int) -> Job | None:
    """Return the job with this id. Forgejo has no route for one job before 17, so there the runs are searched."""
    try:
        data = await repo.gitea.get_or_none(_JobData, repo.api / "actions" / "jobs" / job_id, absent=(404, 500))
        return data.as_job(await get_run(repo, data.run_id), 0) if data else None
    except ApiError as error:
        if not error.is_unknown_route:
            raise
    server = await server_of(repo.gitea)
    if not server.can(Ability.LIST_JOBS):
        server.require(Ability.READ_LOG, "find a job by its id")
        return Job(Run("", ""), "", "not known", id=job_id)  # Gitea 1.24 serves the log, and tells nothing else
    runs, _ = await list_runs(repo)
    for start in range(0, len(runs), RUNS_SEARCHED_AT_ONCE):
        for jobs, _ in await gather_all(list_jobs(repo, run) for run in runs[start : start + RUNS_SEARCHED_AT_ONCE]):
            if found := [job for job in jobs if job.id == job_id]:
                return found[0]
    return None


async def log_route(repo: Repo, job: Job) -> Route | None:
    """Return the address of a job's log. None if only the web pages serve it and need a login, which a token is not."""
    server = await server_of(repo.gitea)
    if job.id and server.can(Ability.READ_LOG):
        return repo.api / "actions" / "jobs" / job.id / "logs"
    if not (job.page and job.page.job) or (await repo.info()).private:
        return None
    page = SITE / repo.owner / repo.name / "actions" / "runs" / job.page.run / "jobs" / job.page.job
    if not server.can(Ability.LOGS_BY_ATTEMPT):
        return page / "logs"
    attempt = job.attempt
    while not job.id and attempt < MAX_ATTEMPTS and await _exists(repo, page / "attempt" / (attempt + 1) / "logs"):
        attempt += 1
    return page / "attempt" / attempt / "logs" if attempt else page / "logs"


async def why_no_log(repo: Repo, link: str) -> str:
    """Explain why `log_route` found no address for the job at `link`."""
    server = await server_of(repo.gitea)
    if server.can(Ability.READ_LOG):
        return OWNERS_ONLY
    return f"{server} serves a private repository's logs only to a signed-in browser. Open {link}"


async def list_artifacts(repo: Repo, run: Run) -> list[Artifact]:
    """Return a run's artifacts. Gitea does not list those that `upload-artifact@v3` made."""
    try:
        batch = await repo.gitea.get_pages(Artifact, repo.api / "actions" / "runs" / run.id / "artifacts", count=RECENT)
    except ApiError as error:
        if error.status not in (401, 403, 404):
            raise
        return []
    return [artifact for artifact in batch.items if not artifact.expired]


async def list_tasks(repo: Repo, count: int, seconds: float = float("inf")) -> Batch[Task]:
    return await repo.gitea.get_pages(Task, repo.api / "actions" / "tasks", count=count, seconds=seconds)


async def recent_tasks(repo: Repo, count: int = RECENT) -> list[Task]:
    """Return the newest tasks, or none if the server has no such list."""
    try:
        return (await list_tasks(repo, count)).items
    except ApiError as error:
        if error.status not in (401, 403, 404):
            raise
        return []


async def _tasks_at(repo: Repo, sha: str) -> list[Task]:
    return [task for task in await recent_tasks(repo) if task.head_sha == sha]


async def _tasks_if_member(repo: Repo, sha: str) -> list[Task] | None:
    """Read the tasks beside the runs if the runs may well be refused, which saves a round trip."""
    with suppress(Failure):
        info = await repo.info()
        if info.has_actions and not info.can_admin:
            return await _tasks_at(repo, sha)
    return None


async def _explain_list_error(repo: Repo, error: ApiError) -> str:
    """Return why runs or jobs cannot be listed, or raise the error if it has another cause."""
    if error.is_unknown_route:
        return (
            "listing its runs and jobs is not offered. "
            f"{(await server_of(repo.gitea)).explain_unknown_route(error.request.route)}"
        )
    if error.code is Code.FORBIDDEN and "owner" in error.detail:
        return OWNERS_ONLY
    if error.status in (401, 403, 404):
        return SWITCHED_OFF
    raise error


async def _exists(repo: Repo, route: Route) -> bool:
    try:
        await repo.gitea.download(route, lambda reply: reply.read_start(1))
    except ApiError as error:
        if error.status not in (404, 500):
            raise
        return False
    return True


def _run_page(url: str) -> str:
    pages: list[str] = re.findall(RUN_PAGE, url)
    return pages[-1]


def _job_name(status: Status, known_names: Sequence[str]) -> str:
    """Return the job's name in a context such as `ci / test (push)`. Either of the names may hold a slash."""
    text = status.context.removesuffix(f" ({status.event})")
    fitting = [name for name in known_names if text.endswith(f"/ {name}")]
    return max(fitting, key=len) if fitting else text.partition("/ ")[2]
