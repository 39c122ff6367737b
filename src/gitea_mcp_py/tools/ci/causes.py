"""Chooses the lines of a failed step that say why it failed."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gitea_mcp_py.output.words import clip
from gitea_mcp_py.tools.ci.evidence import CERTAIN, evidence_in, is_a_pass, is_frame, shape_of
from gitea_mcp_py.tools.ci.failed_step import MARGIN

BUDGET = 4_800
LONGEST_ERROR = 300
LONGEST_CONTEXT = 165
END_LINES = 5
"""The end of the step is always shown."""
END_WEIGHT = 1.0
END_DECAY = 0.95
AFTER = 0.95
"""The share of a line's worth that passes to the next."""
BEFORE = 0.85
FAR_WEIGHT = 0.4
"""The share that an error keeps however far it is from the end."""
HALF_WAY = 400
FIRST_ERROR = 1.8
QUIET_LINES = 60
"""An error that follows so many lines without one is a first error, not a consequence."""
COMMONNESS = 0.2
CROWDING = 0.04
"""Each better error takes this much from the others, so that a few are shown whole, not many in part."""
LEAST_WORTH = 0.34
MOST_OF_A_SHAPE = 10
MOST_FRAMES = 10


class Cause(NamedTuple):
    text: str
    is_sure: bool


class LogLine(NamedTuple):
    number: int
    text: str
    evidence: float


def find_cause(log: Mapping[int, str]) -> Cause:
    """Numbered lines, the likeliest that fit the budget."""
    lines = [LogLine(number, *_read(text)) for number, text in log.items() if text.strip()]
    chosen = _within_budget(lines, _spread(lines, _weighed(lines)))
    return Cause(
        "\n".join(f"{line.number}\t{line.text}" for line in chosen),
        is_sure=any(line.evidence == CERTAIN for line in chosen),
    )


def _read(text: str) -> tuple[str, float]:
    """A progress bar writes over itself, so a terminal shows what follows the last carriage return."""
    text = re.sub(r"^\s{8,}", " " * 8, text.rpartition("\r")[2])
    evidence = evidence_in(text[:LONGEST_ERROR])
    return clip(text, LONGEST_ERROR if evidence == CERTAIN else LONGEST_CONTEXT), evidence


def _weighed(lines: Sequence[LogLine]) -> list[float]:
    """An error counts for more if it is rare, near the end, and the first of its group."""
    shapes = {at: shape_of(line.text) for at, line in enumerate(lines) if line.evidence}
    counts, last_error = Counter(shapes.values()), -math.inf
    weights = [0.0] * len(lines)
    for at, shape in shapes.items():
        nearness = FAR_WEIGHT + (1 - FAR_WEIGHT) * HALF_WAY / (HALF_WAY + len(lines) - at)
        weights[at] = lines[at].evidence * nearness / counts[shape] ** COMMONNESS
        if lines[at].evidence == CERTAIN:
            weights[at] *= FIRST_ERROR if at - last_error > QUIET_LINES else 1
            last_error = at
    for rank, at in enumerate(sorted(shapes, key=lambda at: -weights[at])):
        weights[at] /= 1 + CROWDING * rank
    return weights


def _spread(lines: Sequence[LogLine], weights: Sequence[float]) -> list[float]:
    """The details of an error follow it, and its context comes just before. A test that passes ends both."""
    worth = list(weights)
    for order, share in ((range(len(lines)), AFTER), (range(len(lines) - 1, -1, -1), BEFORE)):
        for source, at in itertools.pairwise(order):
            passed_on = worth[source] * share
            is_near = abs(lines[at].number - lines[source].number) < MARGIN
            if is_near and passed_on > max(worth[at], LEAST_WORTH) and not is_a_pass(lines[at].text):
                worth[at] = passed_on
    return [max(value, END_WEIGHT * END_DECAY ** (len(lines) - at)) for at, value in enumerate(worth)]


def _within_budget(lines: Sequence[LogLine], worth: Sequence[float]) -> list[LogLine]:
    """Repeats are left out."""
    end = range(max(len(lines) - END_LINES, 0), len(lines))
    candidates = [at for at in range(end.start) if worth[at] >= LEAST_WORTH and not _is_filler(lines, at)]
    chosen: dict[str, LogLine] = {}
    shapes, room = Counter[str](), BUDGET
    for at in [*reversed(end), *sorted(candidates, key=lambda at: -worth[at])]:
        line, shape = lines[at], shape_of(lines[at].text)
        if line.text.strip() in chosen or shapes[shape] >= MOST_OF_A_SHAPE:
            continue
        room -= len(f"{line.number}\t{line.text}\n".encode())
        if room < 0:
            break
        chosen[line.text.strip()] = line
        shapes[shape] += 1
    return sorted(chosen.values())


def _is_filler(lines: Sequence[LogLine], at: int) -> bool:
    """A frame deep in a stack, or one more in a run of passes."""
    is_deep = at >= MOST_FRAMES and all(is_frame(line.text) for line in lines[at - MOST_FRAMES : at + 1])
    return is_deep or (at >= 2 and all(is_a_pass(line.text) for line in lines[at - 2 : at + 3]))
