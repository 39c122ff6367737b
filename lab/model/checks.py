"""The four checks, which are the same for every tool."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lab.model.compare import ABSENT, Difference, differences
from lab.model.rule import Impossible, Rule, Step
from lab.model.snapshot import Json, State
from lab.model.world import World

FALSE_SUCCESS = "a success is not true"
SIDE_EFFECT = "something else changed"
REFUSAL_WROTE = "a refusal changed something"
NO_ORDER = "no order of the calls gives this"
MAY_BE_PARTLY_DONE = ("PARTIAL", "OUTCOME_UNKNOWN")


@dataclass(frozen=True)
class Outcome:
    rule: Rule
    arguments: Json
    """As the caller meant them, whatever form they were sent in."""
    failed: bool
    text: str
    questions: str = ""

    @property
    def code(self) -> str:
        return re.match(r"\w*", self.text)[0] if self.failed else "success"

    @property
    def is_partial(self) -> bool:
        return self.code in MAY_BE_PARTLY_DONE

    @property
    def is_refusal(self) -> bool:
        return self.failed and not self.is_partial


class Violation(NamedTuple):
    check: str
    difference: Difference


def find_violations(
    world: World, outcomes: Sequence[Outcome], seen: State, before: State, after: State
) -> list[Violation]:
    """Judge one call, or several that ran at the same time, by the states around them."""
    before, after = _without_news(before, after)
    writes = [outcome for outcome in outcomes if not outcome.is_refusal]
    if not writes:
        return [Violation(REFUSAL_WROTE, found) for found in differences(world.mirror, before, after)]
    by_order = []
    for order in itertools.permutations(writes):
        if not (violations := _judge_order(world, order, seen, before, after)):
            return []
        by_order.append(violations)
    nearest = min(by_order, key=len)
    return [Violation(NO_ORDER, one.difference) for one in nearest] if len(outcomes) > 1 else nearest


def _judge_order(world: World, order: Sequence[Outcome], seen: State, before: State, after: State) -> list[Violation]:
    expected = _copy(before)
    for outcome in order:
        said = f"{outcome.text}\n{outcome.questions}"
        try:
            outcome.rule.apply(
                Step(world, outcome.rule.user, expected, seen, after, said, outcome.is_partial), **outcome.arguments
            )
        except Impossible as reason:
            if not outcome.is_partial:
                return [Violation(FALSE_SUCCESS, Difference(("result",), f"an error, since {reason}", "a success"))]
    if not (wrong := list(differences(world.mirror, expected, after))):
        return []
    asked = list(differences(world.mirror, before, expected))
    if any(outcome.is_partial for outcome in order):
        changed = list(differences(world.mirror, before, after))
        wrong = [one for one in wrong if not _is_merely_unfinished(one, asked, changed)]
    return [Violation(FALSE_SUCCESS if any(map(one.overlaps, asked)) else SIDE_EFFECT, one) for one in wrong]


def _is_merely_unfinished(wrong: Difference, asked: Sequence[Difference], changed: Sequence[Difference]) -> bool:
    """Return whether a value was left as it was, or belongs to a new item that was asked for."""
    is_in_new_item = any(wrong.overlaps(one) and one.expected == ABSENT for one in asked)
    return is_in_new_item or not any(map(wrong.overlaps, changed))


def _without_news(before: State, after: State) -> tuple[State, State]:
    """Leave out the notifications that arrived during the call. The server sends them when it finds the time."""
    news = {key for key, time in after["unread"].items() if before["unread"].get(key) != time}
    first, second = (
        state | {"unread": {key: time for key, time in state["unread"].items() if key not in news}}
        for state in (before, after)
    )
    return first, second


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(inner) for key, inner in value.items()}
    return set(value) if isinstance(value, set) else value
