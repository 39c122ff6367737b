"""Keeps what a run has found: each distinct violation, and how the calls of each tool ended."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from lab.model.checks import Outcome, Violation

LINES_OF_HISTORY = 3
MOST_DIFFERENCES = 6


@dataclass
class Findings:
    reports: list[str] = field(default_factory=list)
    codes: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """How often each tool succeeded, and how often it gave each error code."""
    _kinds: set[tuple[object, ...]] = field(default_factory=set)

    @property
    def calls(self) -> int:
        return sum(codes.total() for codes in self.codes.values())

    def add(self, outcomes: Sequence[Outcome], violations: Sequence[Violation], history: Sequence[str]) -> None:
        """Count the calls, and report their violations unless all are of a kind that was reported before."""
        for outcome in outcomes:
            self.codes[outcome.rule.tool][outcome.code] += 1
        rules = frozenset(type(outcome.rule).__name__ for outcome in outcomes)
        kinds = {(rules, *_kind_of(violation)) for violation in violations}
        if kinds <= self._kinds:
            return
        self._kinds |= kinds
        lines = [f"{' and '.join(sorted(rules))}:"]
        lines += [f"  {check}: {difference}" for check, difference in violations[:MOST_DIFFERENCES]]
        lines += ["  The last steps:", *(f"    {line}" for line in history[-LINES_OF_HISTORY - len(outcomes) :])]
        self.reports.append("\n".join(lines))


def _kind_of(violation: Violation) -> tuple[object, ...]:
    """Return a violation without the ids and names of the items in it."""
    collection, *rest = violation.difference.place
    if collection == "result":
        return violation.check, violation.difference.expected
    fields = rest if collection == "settings" else rest[1:]
    return violation.check, collection, *(key for key in fields if not isinstance(key, int))
