"""What the ten jobs cost the model: calls, and bytes of arguments and results."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from bench.jobs import JOBS
from bench.measure import OURS, table, variables_for, verdict, wired
from bench.routes import Caller, Ours, Peer, Rest
from bench.world import world
from lab.project import Project

PEER = "gitea-mcp==0.5.1"
MOST_CALLS, MOST_BYTES = 18, 40_000


class Cost(NamedTuple):
    calls: int
    bytes: int
    is_done: bool

    def __str__(self) -> str:
        return f"{self.calls} / {self.bytes:,}{'' if self.is_done else ' (in part)'}" if self.calls else "no route"


def run() -> None:
    columns = {"gitea-mcp-py": measure(Ours, _ours), "REST": measure(Rest, _rest), PEER: measure(Peer, _peer)}
    totals = [Cost(*map(sum, zip(*costs, strict=True))) for costs in columns.values()]
    rows = [(job, *costs) for job, *costs in zip(JOBS, *columns.values(), strict=True)]
    rows.append(("Total", *(f"{total.calls} / {total.bytes:,}, {total.is_done} done" for total in totals)))
    table(["Calls / bytes", *columns], rows)
    is_met = totals[0].calls <= MOST_CALLS and totals[0].bytes <= MOST_BYTES and totals[0].is_done == len(JOBS)
    print(f"All done in {MOST_CALLS} calls and {MOST_BYTES:,} bytes: {verdict(is_met)}")


def measure(routes: type, connect: Callable[[Project], AbstractContextManager[Caller]]) -> list[Cost]:
    exchanges: list[tuple[str, str]] = []
    with world() as project, connect(project) as call:

        def counted(tool: str, /, **arguments: object) -> str:
            exchanges.append((json.dumps(arguments), call(tool, **arguments)))
            return exchanges[-1][1]

        contestant, costs = routes(counted), []
        for is_done in JOBS.values():
            exchanges.clear()
            getattr(contestant, is_done.__name__, lambda: None)()
            moved = sum(len(text.encode()) for exchange in exchanges for text in exchange)
            costs.append(Cost(len(exchanges), moved, is_done(project, "\n".join(seen for _, seen in exchanges))))
        return costs


@contextmanager
def _ours(project: Project) -> Iterator[Caller]:
    with wired(OURS, variables_for(project)) as wire:
        yield wire.call


@contextmanager
def _rest(project: Project) -> Iterator[Caller]:
    def call(method: str, path: str, body: object = None) -> str:
        return project.gitea.request(method, f"/repos/{project.name}{path}", body).raise_for_status().text

    yield call


@contextmanager
def _peer(project: Project) -> Iterator[Caller]:
    gitea = project.gitea
    variables = {"GITEA_URL": gitea.url, "GITEA_TOKEN": gitea.tokens["owner"], "FASTMCP_CHECK_FOR_UPDATES": "off"}
    command = [os.environ.get("UV") or shutil.which("uv"), "tool", "run", "--quiet", "--from", PEER, "gitea-mcp"]
    with wired(command, variables, stderr=subprocess.DEVNULL) as wire:
        yield wire.call
