"""The race's report: each job's costs, and ours against the best peer's."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bench.cost import Cost
from bench.course import TITLES
from bench.measure import table, verdict

Results = Mapping[str, Mapping[int, Cost]]
"""Each entrant's costs, by the job's number. The first entrant is ours."""

SIX_JOBS = (1, 2, 3, 7, 8, 9)
TARGET_FOR_THE_SIX = 0.5
TARGETS = {"calls": 0.25, "bytes": 0.25, "seconds": 0.5}


class Duel(NamedTuple):
    """One measure of one job: ours, and the lowest among the peers that finished."""

    number: int
    ours: float
    best: float

    @property
    def ratio(self) -> float:
        return self.ours / self.best


def report(results: Results) -> None:
    ours, *peers = results.values()
    finishers = {number: [peer[number] for peer in peers if number in peer and peer[number].is_done] for number in ours}
    duels = {
        measure: [
            Duel(number, getattr(ours[number], measure), min(getattr(cost, measure) for cost in costs))
            for number, costs in finishers.items()
            if costs and ours[number].is_done
        ]
        for measure in TARGETS
    }
    _report_jobs(results, duels)
    _report_six(results)
    if duels["calls"]:
        _report_sums(duels)
    unfinished = [number for number, cost in ours.items() if not cost.is_done]
    print(f"Jobs that we did not finish, which miss every target and are in no sum: {_listed(unfinished)}\n")


def _report_jobs(results: Results, duels: Mapping[str, Sequence[Duel]]) -> None:
    def row(number: int) -> list[str]:
        ratios = [f"{duel.ratio:.2f}" for each in duels.values() for duel in each if duel.number == number]
        return [TITLES[number], *(_cell(costs.get(number)) for costs in results.values()), " / ".join(ratios)]

    finished = ["Finished", *(sum(cost.is_done for cost in costs.values()) for costs in results.values()), ""]
    rows = [*map(row, next(iter(results.values()))), finished]
    table(["Calls / bytes / seconds", *results, "Against the best peer"], rows)


def _report_six(results: Results) -> None:
    """Compare the six jobs' time with that of the peer that is fastest on them together."""
    totals = {
        name: Cost(*map(sum, zip(*(costs[number] for number in SIX_JOBS), strict=True)))
        for name, costs in results.items()
        if all(number in costs and costs[number].is_done for number in SIX_JOBS)
    }
    if next(iter(results)) in totals and len(totals) > 1:
        ours, *peers = totals.values()
        ratio = ours.seconds / min(peer.seconds for peer in peers)
        header = ["Calls / bytes / seconds", *totals, "Time against the fastest peer", "Target"]
        cells = [*map(_cell, totals.values()), f"{ratio:.2f}", _target(ratio, TARGET_FOR_THE_SIX)]
        table(header, [(f"The six jobs: {_listed(SIX_JOBS)}", *cells)])


def _report_sums(duels: Mapping[str, Sequence[Duel]]) -> None:
    rows = []
    for measure, each in duels.items():
        ours, best = sum(duel.ours for duel in each), sum(duel.best for duel in each)
        sums = [f"{total:,.{int(measure == 'seconds')}f}" for total in (ours, best)]
        median = statistics.median(duel.ratio for duel in each)
        lost = _listed([duel.number for duel in each if duel.ratio > 1])
        target = _target(ours / best, TARGETS[measure])
        rows.append((measure.capitalize(), *sums, f"{ours / best:.3f}", target, f"{median:.2f}", lost))
    jobs = f"The {len(duels['calls'])} jobs that a peer finishes"
    table([jobs, "Ours", "The best peer in each", "Ratio", "Target", "Median job's ratio", "A peer is ahead in"], rows)


def _cell(cost: Cost | None) -> str:
    if cost is None:
        return "-"
    return f"{cost.calls} / {cost.bytes:,} / {cost.seconds:.2f}{'' if cost.is_done else ' (not finished)'}"


def _target(ratio: float, most: float) -> str:
    return f"{most}: {verdict(ratio <= most)}"


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers)) or "none"
