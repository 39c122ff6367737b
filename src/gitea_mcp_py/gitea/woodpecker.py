"""The pipelines and logs of Woodpecker CI, as runs and jobs. Every error says in one line why there is no answer.

Anyone who may post a status chooses its link. So no link is followed, and a project is only ever found through the
repository that the caller can read.
"""

import asyncio
import base64
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.actions import Job, PipelineStep, Run
from gitea_mcp_py.gitea.addresses import PipelineLink, path_on_site
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.connection import skip_bytes
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.http.route import WOODPECKER, Route
from gitea_mcp_py.gitea.models import Model, User, first_of, nested
from gitea_mcp_py.gitea.repository import Repo, cached
from gitea_mcp_py.gitea.statuses import JobPage
from gitea_mcp_py.output.place import PIPELINES, Place
from gitea_mcp_py.output.words import clip, join_parts, one_line

T = TypeVar("T")

NOT_SET = "WOODPECKER_SERVER is not set. Set it to Woodpecker's address, and WOODPECKER_TOKEN for private projects."
SECONDS_TO_ANSWER = 6
"""Woodpecker only adds to what Gitea knows, so it must not use up a call's time."""
PIPELINES_ON_A_PAGE = 50
LOG_DELAY = timedelta(seconds=2.5)
"""The end of a log arrives about a second after its step has ended, and times are whole seconds."""
LOG_LINE = re.compile(rb'"data": ?(?:null|"([^"]*)")')
OUTCOMES = {
    "created": "queued",
    "pending": "queued",
    "blocked": "waiting",
    "running": "in_progress",
    "killed": "cancelled",
    "canceled": "cancelled",
    "declined": "cancelled",
}
NETWORK_PROBLEMS = {
    Code.UNREACHABLE: "cannot be reached. Check that it is running, and WOODPECKER_SERVER",
    Code.SETUP: "cannot be reached. Check WOODPECKER_SERVER and any proxy variables",
    Code.TIMEOUT: "did not answer in time",
    Code.SERVER: "has a problem. Try again later",
    Code.TLS: "has no trusted certificate. Check WOODPECKER_SERVER and GITEA_CA_CERT",
    Code.NOT_GITEA: "did not answer as Woodpecker's API does. Check WOODPECKER_SERVER, with any sub-path",
}


class Project(Model):
    """A repository as Woodpecker knows it."""

    id: int
    full_name: str
    forge_remote_id: str
    active: bool = False
    allow_pr: bool = False
    visibility: str = ""
    config_file: str = ""


class _Timed(Model):
    """Version 2 has other names for the times."""

    started: int = first_of("started", "start_time", default=0)
    finished: int = first_of("finished", "end_time", default=0)


class _StepData(_Timed):
    id: int
    pid: int
    name: str
    state: str
    type: str = ""
    exit_code: int = 0
    error: str = ""

    def as_step(self) -> PipelineStep:
        return PipelineStep(
            name=self.name,
            conclusion=OUTCOMES.get(self.state, self.state),
            completed_at=_moment(self.finished),
            id=self.id,
            page=self.pid,
            exit_code=self.exit_code,
            error=self.error,
            is_service=self.type == "service",
        )


class _WorkflowData(_Timed):
    pid: int
    name: str
    state: str
    error: str = ""
    environ: Mapping[str, str] = {}
    children: Sequence[_StepData] = ()

    def as_job(self, run: Run) -> Job:
        # Woodpecker leaves a workflow pending if its pipeline is cancelled before an agent takes it.
        is_abandoned = run.outcome == "cancelled" and not self.started
        return Job(
            run=run,
            name=f"{self.name} ({', '.join(self.environ.values())})" if self.environ else self.name,
            outcome="cancelled" if is_abandoned else OUTCOMES.get(self.state, self.state),
            page=JobPage(run.page, str(self.pid)),
            started_at=_moment(self.started),
            completed_at=_moment(self.finished),
            steps=[step.as_step() for step in self.children],
            has_runner=bool(self.started),
            error=self.error,
        )


class _Problem(Model):
    message: str = ""
    is_warning: bool = False
    file: str = nested("data", "file")
    field: str = nested("data", "field")


class Pipeline(Model):
    """A pipeline. In a list it comes without its workflows."""

    number: int
    status: str
    event: str = ""
    commit: str = ""
    ref: str = ""
    parent: int = 0
    """The pipeline of which it is a restart."""
    created: datetime = first_of("created", "created_at", default=...)
    errors: Sequence[_Problem] = ()
    workflows: Sequence[_WorkflowData] = ()
    url: str = ""

    @property
    def run(self) -> Run:
        return Run(
            page=f"pipeline/{self.number}",
            head_sha=self.commit,
            number=self.number,
            event=self.event,
            ref=re.sub(r"^refs/(heads|tags)/", "", re.sub(r"^refs/pull/(\d+)/.*", r"#\1", self.ref)),
            outcome=OUTCOMES.get(self.status, self.status),
            needs_approval=self.status == "blocked",
            pipeline_url=self.url,
        )

    @property
    def jobs(self) -> list[Job]:
        return [workflow.as_job(self.run) for workflow in self.workflows]

    @property
    def error(self) -> str:
        """Return what Woodpecker found wrong with the configuration, or ""."""
        errors = [error for error in self.errors if not error.is_warning]
        return "; ".join(join_parts(error.file, error.field, error.message, by=": ") for error in errors)


async def project_of(repo: Repo) -> Project:
    """Return a repository's project, or raise. Woodpecker is asked once, even if it fails."""
    found = await _look_up(repo)
    if isinstance(found, Failure):
        raise found
    return found


@cached
async def _look_up(repo: Repo) -> Project | Failure:
    route = WOODPECKER / "repos" / "lookup" / repo.owner / repo.name
    try:
        info, project = await gather(repo.info(), _read(repo.gitea, Project, route, f"project {repo}"))
    except Failure as failure:
        return failure
    if project.forge_remote_id != str(info.id) or not info.has_code:  # Woodpecker may serve several forges
        return Failure(Code.NOT_FOUND, f"Woodpecker's project {repo} is not that of this repository.")
    return project


async def repository_in_link(gitea: Gitea, address: str, link: PipelineLink) -> str:
    """Return the name of the repository whose pipeline a pasted link names."""
    if gitea.woodpecker and path_on_site(address, site := gitea.woodpecker.connection.site) is None:
        raise Failure(Code.INVALID, f"That link is not on WOODPECKER_SERVER, {site}. Give the number as run_id.")
    name = (await _read(gitea, Project, WOODPECKER / "repos" / link.project, f"project {link.project}")).full_name
    if not gitea.policy.allows(name):
        raise Failure(Code.BLOCKED, "That link is of a repository outside GITEA_ALLOWED_REPOS.")
    if (await project_of(Repo(gitea, name))).id != link.project:
        raise Failure(Code.NOT_FOUND, "That link is of a repository on another forge.")
    return name


async def pipelines_route(repo: Repo) -> Route:
    return WOODPECKER / "repos" / (await project_of(repo)).id / "pipelines"


@cached
async def get_pipeline(repo: Repo, number: int) -> Pipeline:
    route = await pipelines_route(repo) / number
    return await _with_url(repo, await _read(repo.gitea, Pipeline, route, f"pipeline {number} of {repo}"))


async def status_of_pipeline(repo: Repo, number: int) -> str:
    """Read a pipeline's status afresh, or return "" if Woodpecker does not answer."""
    with suppress(Failure):
        return (await _read(repo.gitea, Pipeline, await pipelines_route(repo) / number, "such pipeline")).status
    return ""


async def list_pipelines(repo: Repo, ref: str = "", page: int = 1) -> list[Pipeline]:
    """Return a page of the pipelines whose ref contains this one, newest first. Version 2 ignores the ref."""
    route = (await pipelines_route(repo)).where(ref=ref, page=page, perPage=PIPELINES_ON_A_PAGE)
    return [await _with_url(repo, one) for one in await _read(repo.gitea, list[Pipeline], route, f"project {repo}")]


async def _with_url(repo: Repo, pipeline: Pipeline) -> Pipeline:
    site = repo.gitea.transport_for(WOODPECKER).connection.site
    pipeline.url = f"{site}/repos/{(await project_of(repo)).id}/pipeline/{pipeline.number}"
    return pipeline


async def place_of_logs(repo: Repo) -> Place:
    """Return the place that says who can read a repository's logs. Its project may be less open than it is."""
    info, project = await gather(repo.info(), project_of(repo))
    return repo.place("code" if project.visibility == "public" or info.private or info.internal else PIPELINES)


async def download_log(
    repo: Repo,
    run: Run,
    step: PipelineStep,
    consume: Callable[[Reply], Awaitable[T]],
    *,
    from_byte: int = 0,
    to_byte: int = 0,  # noqa: ARG001
) -> T:
    """Stream a step's log as plain text. Woodpecker has no ranges, so it always sends all of it."""

    async def as_text(reply: Reply) -> T:
        async with aclosing(_decode_lines(reply.chunks)) as lines, aclosing(skip_bytes(from_byte, lines)) as chunks:
            return await consume(Reply(reply.status, {}, chunks))

    route = WOODPECKER / "repos" / (await project_of(repo)).id / "logs" / run.number / step.id
    if step.completed_at:
        missing = step.completed_at + LOG_DELAY - repo.gitea.transport_for(route).now
        await asyncio.sleep(min(missing, LOG_DELAY).total_seconds())
    try:
        return await repo.gitea.download(route, as_text)
    except Failure as failure:
        raise in_woodpeckers_words(repo.gitea, failure, "such log") from None


async def _decode_lines(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """Yield the lines of a JSON list of flat objects, each with a line in base64, without holding all of it."""
    rest = b""
    async for chunk in chunks:
        whole, _, rest = (rest + chunk).rpartition(b"}")
        yield b"".join(base64.b64decode(line).removesuffix(b"\n") + b"\n" for line in LOG_LINE.findall(whole))


async def woodpecker_user(gitea: Gitea) -> str:
    """Return whose the token is. No other route tells a wrong token from none."""
    return (await _read(gitea, User, WOODPECKER / "user", "API at that address")).login


async def _read(gitea: Gitea, model: type[T], route: Route, what: str) -> T:
    if not gitea.woodpecker:
        raise Failure(Code.SETUP, NOT_SET)
    try:
        async with asyncio.timeout(SECONDS_TO_ANSWER):
            return await gitea.get(model, route)
    except TimeoutError:
        raise in_woodpeckers_words(gitea, Failure(Code.TIMEOUT, ""), what) from None
    except Failure as failure:
        raise in_woodpeckers_words(gitea, failure, what) from None


def in_woodpeckers_words(gitea: Gitea, failure: Failure, what: str) -> Failure:
    """Reword an error of the transport, which speaks of Gitea and its settings. `what` names the thing asked for."""
    transport = gitea.transport_for(WOODPECKER)
    name, code = f"Woodpecker at {transport.connection.site}", failure.code
    if code is Code.AUTH:
        advice = "did not accept WOODPECKER_TOKEN. Copy it" if transport.token else "needs WOODPECKER_TOKEN. Copy it"
        return Failure(code, f"{name} {advice} from its page /user/cli-and-api.")
    if code in NETWORK_PROBLEMS:
        return Failure(code, f"{name} {NETWORK_PROBLEMS[code]}.")
    if not isinstance(failure, ApiError):
        return failure
    if failure.status == 404:
        return Failure(code, f"{name} has no {what}, or does not let you see it.")
    return Failure(code, f"{name} refused with {failure.status}: {one_line(clip(failure.detail, 200))}")


def _moment(seconds: int) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
