"""Every tool on a warm process, with Gitea far away: its requests, and how many of them wait for one another."""

import itertools
import re
import time
from collections.abc import Iterable
from typing import NamedTuple

from bench.every_tool import Case, reads, writes
from bench.measure import OURS, Wire, table, variables_for, verdict, wait_until_idle, wired
from bench.team import build_team
from lab.proxy import Answer, Proxy, Seen, running_proxy
from lab.server import running_gitea

DELAY = 0.15
MOST_FOR_A_READ, MOST_FOR_A_WRITE = 4, 6


class Span(NamedTuple):
    start: float
    end: float
    request: Seen

    def __str__(self) -> str:
        path = re.sub(r"^(/api/v1/repos)?/acme/platform", "R", self.request.path.partition("?")[0])
        return f"{self.request.method} {re.sub('[0-9a-f]{40}', 'SHA', path)}"


class Outcome(NamedTuple):
    case: Case
    requests: int
    chain: list[Span]
    seconds: float
    most: int
    failure: str

    @property
    def row(self) -> tuple[object, ...]:
        target = "failed" if self.failure else f"{self.most}: {verdict(len(self.chain) <= self.most)}"
        return self.case, self.requests, len(self.chain), f"{self.seconds / DELAY:.1f}", target


def run() -> None:
    with running_gitea() as gitea, running_proxy(gitea.port) as proxy:
        team = build_team(gitea, commits=15_000, tags=200)
        wait_until_idle(gitea)
        with wired(OURS, variables_for(team.project, host=proxy.url, user="member")) as wire:
            read_cases = list(reads(team))
            for case in read_cases:
                wire.attempt(case.tool, **case.arguments)
            wire.wait_until_idle()
            outcomes = [_measure(wire, proxy, case) for case in itertools.chain(read_cases, writes(team))]

    header = ["", "Requests", "Round trips in a row", f"Time / {DELAY * 1000:.0f} ms", "Target"]
    table(header, (outcome.row for outcome in outcomes))
    for outcome in outcomes:
        if len(outcome.chain) > outcome.most:
            print(f"- {outcome.case}: {', then '.join(map(str, outcome.chain))}")
    problems = [f"{outcome.case} failed: {outcome.failure}" for outcome in outcomes if outcome.failure]
    measured = {outcome.case.tool for outcome in outcomes}
    problems += [f"{tool} has no row in bench/every_tool.py" for tool in wire.tools if tool not in measured]
    if problems:
        raise SystemExit("\n".join(problems))


def _measure(wire: Wire, proxy: Proxy, case: Case) -> Outcome:
    spans = time_requests(proxy, DELAY)
    started = time.perf_counter()
    reply = wire.attempt(case.tool, **case.arguments)
    took = time.perf_counter() - started
    is_read = case.tool in wire.tools and wire.tools[case.tool]["annotations"]["readOnlyHint"]
    most = MOST_FOR_A_READ if is_read else MOST_FOR_A_WRITE
    return Outcome(case, len(spans), longest_chain(spans), took, most, reply.text if reply.failed else "")


def time_requests(proxy: Proxy, delay: float) -> list[Span]:
    """Delay each request from now on. Return a list that grows by the span of each."""
    spans = []

    def far_away(request: Seen) -> Answer:
        start = time.perf_counter()
        time.sleep(delay)
        answer = proxy.forward(request)
        spans.append(Span(start, time.perf_counter(), request))
        return answer

    proxy.rule = far_away
    return spans


def longest_chain(spans: Iterable[Span]) -> list[Span]:
    """The most requests of which each began after the one before had ended."""
    chain: list[Span] = []
    for span in sorted(spans, key=lambda span: span.end):
        if not chain or span.start >= chain[-1].end:
            chain.append(span)
    return chain
