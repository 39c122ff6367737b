"""Race the Go servers, whose programs are named on the command line, through every job that one of them can finish.

python -m bench.race --official PROGRAM --forgejo-mcp PROGRAM

We run only those jobs too, so that no other job warms our caches. The report goes to stdout, and progress to stderr.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

from bench.cost import DELAY, Cost, Meter, telling_failures
from bench.course import CHECKS, GROUPS, TITLES, Leg, snapshot
from bench.measure import OURS, Wire, table, variables_for, wait_until_idle, wired
from bench.peers import NO_ROUTE, route_for
from bench.peers.adapter import Adapter, RefusedError, call_over
from bench.peers.forgejo_mcp import ForgejoMcp, LeanForgejoMcp
from bench.peers.gitea_mcp import GiteaMcp
from bench.standings import Results, report
from lab.project import Project
from lab.proxy import Proxy, running_proxy
from lab.server import LabGitea, running_gitea

STARTS = 5


@dataclass(frozen=True)
class Us:
    name = "gitea-mcp-py"
    who_am_i = "get_me"

    def has_route(self, _number: int) -> bool:
        return True

    def start(self, leg: Leg, host: str) -> AbstractContextManager[Wire]:
        return wired(OURS, variables_for(leg.project, f"job{leg.numbers[0]}", host, leg.user), cwd=leg.checkout)

    def routes(self, wire: Wire, leg: Leg, proxy: Proxy, delay: float) -> tuple[Meter, Callable[[str], object]]:
        """Return the meter, and a function that takes the route of this name."""
        meter = Meter(partial(telling_failures, wire), proxy, delay)
        routes = leg.our_routes(meter, leg.world)
        return meter, lambda name: getattr(routes, name)()


@dataclass(frozen=True)
class Rival:
    name: str
    program: str
    adapter: type[Adapter]

    @property
    def who_am_i(self) -> str:
        return self.adapter.who_am_i

    def has_route(self, number: int) -> bool:
        return bool(route_for(self.adapter, CHECKS[number].__name__))

    @contextmanager
    def start(self, leg: Leg, host: str) -> Iterator[Wire]:
        """Start it on the lab's Gitea, with a home of its own for its log, and with leave to upload the lab's files."""
        token = leg.project.gitea.tokens[leg.user]
        variables = {"GITEA_HOST": host, "GITEA_ACCESS_TOKEN": token, "FORGEJO_ACCESS_TOKEN": token}
        variables |= {"FORGEJO_MCP_ALLOW_FILE_PATH_UPLOAD": "1", "FORGEJO_MCP_UPLOAD_ROOT": str(leg.project.folder)}
        command = [self.program, *self.adapter.flags, host]
        with (
            tempfile.TemporaryDirectory() as home,
            wired(command, variables | {"HOME": home}, subprocess.DEVNULL) as wire,
        ):
            yield wire

    def routes(self, wire: Wire, leg: Leg, proxy: Proxy, delay: float) -> tuple[Meter, Callable[[str], object]]:
        """Return the meter, and a function that takes the route of this name."""
        meter = Meter(partial(call_over, wire), proxy, delay)
        peer = self.adapter(meter, leg.project.name)

        def take(name: str) -> object:
            peer.seen.clear()
            answer = route_for(self.adapter, name)(peer, leg.world)
            return "\n".join(peer.seen) if answer is None else answer

        return meter, take


Entrant = Us | Rival


def run_leg(entrant: Entrant, leg: Leg, proxy: Proxy, delay: float) -> Iterator[tuple[int, Cost]]:
    numbers = [*filter(entrant.has_route, leg.numbers)]
    if not numbers:
        return
    with entrant.start(leg, proxy.url) as wire:
        wait_until_idle(leg.project.gitea)
        meter, take = entrant.routes(wire, leg, proxy, delay)
        for number in numbers:
            try:
                cost = meter.cost_of(partial(take, CHECKS[number].__name__), CHECKS[number], leg.world)
            except RefusedError as error:
                print(f"{entrant.name} failed in job {number}: {error}\n")
                cost = meter.cost_so_far(is_done=False)
            print(f"{entrant.name}, job {number}: {cost} / {cost.seconds:.2f} s", file=sys.stderr)
            yield number, cost


def race(entrants: Sequence[Entrant], numbers: Sequence[int], rounds: int, delay: float) -> Results:
    """Build each group's scenes once, and let the entrants take turns on fresh copies of them."""
    runs: dict[str, dict[int, list[Cost]]] = {entrant.name: defaultdict(list) for entrant in entrants}
    for group, build in GROUPS.items():
        if not (chosen := [number for number in numbers if number in group]):
            continue
        starters = [entrant for entrant in entrants if any(map(entrant.has_route, chosen))]
        with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
            legs = build(gitea, chosen)
            with snapshot(gitea) as restore:
                for entrant in starters * rounds:
                    restore()
                    for number, cost in (result for leg in legs for result in run_leg(entrant, leg, proxy, delay)):
                        runs[entrant.name][number].append(cost)
    return {name: {number: _median(costs) for number, costs in jobs.items()} for name, jobs in runs.items()}


def _median(costs: Sequence[Cost]) -> Cost:
    """Take the median of each measure. A job is done only if it was in every round."""
    medians = Cost(*map(statistics.median_low, zip(*costs, strict=True)))
    return medians._replace(is_done=all(cost.is_done for cost in costs))


def report_starts(entrants: Sequence[Entrant]) -> None:
    with running_gitea() as gitea:
        leg = _empty_leg(gitea)
        rounds = [[_first_result(entrant, leg) for entrant in entrants] for _ in range(STARTS)]
    medians = [[*map(statistics.median_low, zip(*starts, strict=True))] for starts in zip(*rounds, strict=True)]
    rows = [
        (entrant.name, f"{seconds * 1000:.0f} ms", f"{megabytes:.0f} MB", tools, f"{size:,}")
        for entrant, (seconds, megabytes, tools, size) in zip(entrants, medians, strict=True)
    ]
    table([str(gitea), "Spawn to the first result", "Memory then", "Tools", "Bytes of the tool list"], rows)


def _empty_leg(gitea: LabGitea) -> Leg:
    return Leg([0], None, Project(gitea, "empty"), "owner", lambda *_: None)


def _first_result(entrant: Entrant, leg: Leg) -> tuple[float, float, int, int]:
    """Return the seconds from its spawn to its first result, its megabytes then, and its tools' count and bytes."""
    started = time.perf_counter()
    with entrant.start(leg, leg.project.gitea.url) as wire:
        wire.call(entrant.who_am_i)
        seconds, tools = time.perf_counter() - started, list(wire.tools.values())
        return seconds, wire.megabytes, len(tools), len(json.dumps(tools, separators=(",", ":")))


def _numbers(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--official", metavar="PROGRAM", help="Gitea's own server, of 26 March 2026")
    parser.add_argument("--forgejo-mcp", metavar="PROGRAM", help="version 2.34.1")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--delay", type=float, default=DELAY, metavar="SECONDS")
    parser.add_argument("--jobs", type=_numbers, nargs="+", default=[CHECKS], help="such as 1-10 53; 33 needs 32")
    options = parser.parse_args()
    rivals = [
        Rival("Gitea's own server", options.official, GiteaMcp),
        Rival("forgejo-mcp", options.forgejo_mcp, ForgejoMcp),
        Rival("forgejo-mcp, lean", options.forgejo_mcp, LeanForgejoMcp),
    ]
    if not (rivals := [rival for rival in rivals if rival.program]):
        parser.error("name the program of at least one peer")
    chosen = [number for number in CHECKS if any(number in numbers for numbers in options.jobs)]
    raced = [number for number in chosen if any(rival.has_route(number) for rival in rivals)]
    report(race([Us(), *rivals], raced, options.rounds, options.delay))
    if left_out := [number for number in chosen if number not in raced]:
        reasons = [(TITLES[number], NO_ROUTE.get(number, "It needs the other peer.")) for number in left_out]
        table(["No peer can finish", "Why"], reasons)
    report_starts([Us(), *(rival for rival in rivals if not rival.adapter.only_for)])


if __name__ == "__main__":
    main()
