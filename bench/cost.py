"""What each job costs the model: calls, and bytes of arguments and results."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from bench.harder_jobs import HARDER_JOBS, build_platform
from bench.harder_routes import HarderRoutes
from bench.jobs import JOBS
from bench.lead_jobs import LEAD_JOBS
from bench.maintainer_jobs import MAINTAINER_JOBS
from bench.maintainer_routes import MaintainerRoutes
from bench.measure import OURS, Wire, seconds, table, variables_for, verdict, wait_until_idle, wired
from bench.network import longest_chain, time_requests
from bench.organisation import build_organisation
from bench.routes import Caller, Ours, Peer, Rest
from bench.team_jobs import TEAM_JOBS
from bench.team_routes import TeamRoutes
from bench.world import world
from lab.project import Project
from lab.proxy import Proxy, running_proxy
from lab.server import running_gitea
from lab.session import plain_environment

PEER = "gitea-mcp==0.5.1"
MOST_MAINTAINER_CALLS = 44
DELAY = 0.05
W = TypeVar("W")


class Cost(NamedTuple):
    calls: int
    bytes: int
    is_done: bool
    requests: int = 0
    in_a_row: int = 0
    """The longest chain of requests that wait for one another."""
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.calls} / {self.bytes:,}{'' if self.is_done else ' (in part)'}" if self.calls else "no route"


class Meter:
    """Counts what passes through a caller."""

    def __init__(self, call: Caller, proxy: Proxy | None = None, delay: float = DELAY) -> None:
        self._call, self._seconds = call, 0.0
        self._spans = time_requests(proxy, delay) if proxy else []
        self._exchanges: list[tuple[str, str]] = []

    def __call__(self, tool: str, /, **arguments: object) -> str:
        started = time.perf_counter()
        self._exchanges.append((json.dumps(arguments), self._call(tool, **arguments)))
        self._seconds += time.perf_counter() - started
        return self._exchanges[-1][1]

    def wait(self, until: Callable[[], object]) -> None:
        """Count a wait between two calls as time, though as no call."""
        self._seconds += seconds(until)

    def forgive_last_call(self) -> None:
        """Keep its time, but count neither the call nor its bytes."""
        self._exchanges.pop()

    def cost_of(self, route: Callable[[], object], check: Callable[[W, Any], bool], world: W) -> Cost:
        """Take a route. The check gets its answer or, if it returns none, all that the model was shown."""
        self._exchanges.clear()
        self._spans.clear()
        self._seconds = 0
        answer = route()
        seen = "\n".join(text for _, text in self._exchanges)
        return self.cost_so_far(is_done=check(world, seen if answer is None else answer))

    def cost_so_far(self, *, is_done: bool) -> Cost:
        moved = sum(len(text.encode()) for exchange in self._exchanges for text in exchange)
        return Cost(
            len(self._exchanges), moved, is_done, len(self._spans), len(longest_chain(self._spans)), self._seconds
        )

    def costs(self, routes: object, checks: Iterable[Callable[[W, Any], bool]], world: W) -> list[Cost]:
        """Take each job's route, which is the method that has the name of its check."""
        return [self.cost_of(getattr(routes, check.__name__, lambda: None), check, world) for check in checks]


def run() -> None:
    run_ten()
    run_twenty()
    run_team()
    run_maintainer()


def run_ten() -> None:
    columns = {"gitea-mcp-py": measure(Ours, _ours), "REST": measure(Rest, _rest), PEER: measure(Peer, _peer)}
    _report(JOBS, columns, most_calls=15, most_bytes=30_000)


def run_twenty() -> None:
    with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
        team = build_platform(gitea)
        wait_until_idle(gitea)
        with wired(OURS, variables_for(team.project, host=proxy.url, user="member")) as wire:
            meter = Meter(partial(telling_failures, wire), proxy)
            costs = meter.costs(HarderRoutes(meter, team), HARDER_JOBS.values(), team)
    _report(HARDER_JOBS, {"gitea-mcp-py, as a member": costs}, most_calls=28, most_bytes=35_000)


def run_team() -> None:
    with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
        organisation = build_organisation(gitea)
        wait_until_idle(gitea)
        with wired(OURS, variables_for(organisation.app, host=proxy.url), cwd=organisation.app.clone) as wire:
            meter = Meter(partial(telling_failures, wire), proxy)
            costs = meter.costs(TeamRoutes(meter, organisation), TEAM_JOBS.values(), organisation)
    _report(TEAM_JOBS, {"gitea-mcp-py, as the team's lead": costs}, most_calls=43, most_bytes=50_000)
    print(f"Permissions asked for: {wire.permissions}\n")


def run_in_shell() -> None:
    """Do a maintainer's and a lead's jobs through `call`, which starts a process each time."""
    run_maintainer(_in_shell)


@contextmanager
def _over_stdio(variables: Mapping[str, str]) -> Iterator[Caller]:
    with wired(OURS, variables) as wire:
        yield partial(telling_failures, wire)


@contextmanager
def _in_shell(variables: Mapping[str, str]) -> Iterator[Caller]:
    allowed = {"GITEA_ALLOW_DANGEROUS": "true", "GITEA_ALLOW_PRIVATE_TO_PUBLIC": "true"}  # nobody is there to ask
    allowed["GITEA_UPLOAD_DIR"] = tempfile.gettempdir()
    environment = plain_environment() | allowed | dict(variables)

    def call(tool: str, /, **arguments: object) -> str:
        command = [*OURS, "call", tool, json.dumps(arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
        return (done.stdout + done.stderr).removesuffix("\n")

    yield call


def run_maintainer(connect: Callable[[Mapping[str, str]], AbstractContextManager[Caller]] = _over_stdio) -> None:
    rows, calls = [], 0
    with running_gitea() as gitea, running_proxy(gitea.port) as stage, running_proxy(urlsplit(stage.url).port) as proxy:
        without_a_rule = stage.rule
        for number, (name, job) in enumerate((MAINTAINER_JOBS | LEAD_JOBS).items()):
            job.build(project := Project(gitea, f"library{number}"))
            wait_until_idle(gitea)
            variables = variables_for(project, f"job{number}", proxy.url, "member")
            variables |= {name: value.replace(stage.url, proxy.url) for name, value in job.play(project, stage).items()}
            with connect(variables) as call:
                meter = Meter(call, proxy)
                [cost] = meter.costs(MaintainerRoutes(meter, project), [job.check], project)
            stage.rule, calls = without_a_rule, calls + cost.calls
            is_met = cost.is_done and cost.calls <= job.most_calls and cost.bytes <= (job.most_bytes or cost.bytes)
            rows.append((name, cost, f"{cost.requests} / {cost.in_a_row}", f"{cost.seconds:.1f}", verdict(is_met)))
    table(["As a member", "Calls / bytes", "Requests / in a row", "Seconds", "Target"], rows)
    print(f"{calls} calls in all, of at most {MOST_MAINTAINER_CALLS}: {verdict(calls <= MOST_MAINTAINER_CALLS)}\n")


def measure(routes: type, connect: Callable[[Project, str], AbstractContextManager[Caller]]) -> list[Cost]:
    with world() as project, running_proxy(project.gitea.port) as proxy, connect(project, proxy.url) as call:
        wait_until_idle(project.gitea)
        meter = Meter(call, proxy)
        return meter.costs(routes(meter), JOBS.values(), project)


def _report(jobs: Collection[str], columns: dict[str, list[Cost]], most_calls: int, most_bytes: int) -> None:
    """The target is for the first column."""
    totals = [Cost(*map(sum, zip(*costs, strict=True))) for costs in columns.values()]
    rows = [
        (job, *costs, f"{costs[0].requests} / {costs[0].in_a_row}")
        for job, *costs in zip(jobs, *columns.values(), strict=True)
    ]
    sums = (f"{total.calls} / {total.bytes:,}, {total.is_done} done" for total in totals)
    rows.append(("Total", *sums, f"{totals[0].requests} / {totals[0].in_a_row}"))
    table(["Calls / bytes", *columns, "Our requests / in a row"], rows)
    is_met = totals[0].calls <= most_calls and totals[0].bytes <= most_bytes and totals[0].is_done == len(jobs)
    print(f"All done in {most_calls} calls and {most_bytes:,} bytes: {verdict(is_met)}\n")


def telling_failures(wire: Wire, tool: str, /, **arguments: object) -> str:
    reply = wire.attempt(tool, **arguments)
    if reply.failed:
        print(f"{tool} failed: {reply.text}\n")
    return reply.text


@contextmanager
def _ours(project: Project, host: str) -> Iterator[Caller]:
    with wired(OURS, variables_for(project, host=host)) as wire:
        yield wire.call


@contextmanager
def _rest(project: Project, _host: str) -> Iterator[Caller]:
    def call(method: str, path: str, body: object = None) -> str:
        return project.gitea.request(method, f"/repos/{project.name}{path}", body).raise_for_status().text

    yield call


@contextmanager
def _peer(project: Project, host: str) -> Iterator[Caller]:
    gitea = project.gitea
    variables = {"GITEA_URL": host, "GITEA_TOKEN": gitea.tokens["owner"], "FASTMCP_CHECK_FOR_UPDATES": "off"}
    command = [os.environ.get("UV") or shutil.which("uv"), "tool", "run", "--quiet", "--from", PEER, "gitea-mcp"]
    with wired(command, variables, stderr=subprocess.DEVNULL) as wire:
        yield wire.call
