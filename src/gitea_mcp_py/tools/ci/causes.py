"""Chooses the lines of a failed step that say why it failed."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import re2

from gitea_mcp_py.output.words import clip

# Both RE2 and Python read these three.
STRONG = (
    r"\b(FAIL|FAILED|FAILURES?|ERROR|FATAL|PANIC)\b|(Error|Exception|Failure)\b( \[\w+\])?(:|$)|[✗✘✖✕×●⨯]"  # noqa: RUF001
    r"|(?i:\b(error|fatal|panic)( ?\[?[a-z]+\d+\]?)?:|\[(error|fail)\]|assert(ion)? ?(fail|error)|failed assert)"
    r"|^\s*(\d+\) \S|not ok \d|Failed )|^E   |^_{3,} .+ _{3,}$|^Traceback |panicked at|(?i:segmentation fault)"
    r"|^e: |^\S+\.go:\d+:\d+: "
    r"|undefined reference|command not found|No such file or directory|^\s+\d+:\d+\s+error\s|(?i:^\s*failures:)"
)
LIKELY_SIGNS = (
    r"(?i)\b(fail(ed|ures?|ing)|errors?|exception|permission denied|abort(ed|ing)|killed|crashed|panic)\b"
    r"|would reformat|\S\.\w{1,6}[:(]\d+[:,] ?\d+\)?:"
)
POSSIBLE_SIGNS = (
    r"(?i)\b(fails?|cannot|can't|could ?n[o']t|unable to|not (found|defined|met|allowed|supported|available)|no such"
    r"|denied|time[d ]*out|(un)?expected|undefined|unresolved|unknown|invalid|illegal|missing|mismatch|refused|conflict"
    r"|does ?n[o']t|must|exceed(s|ed)|violations?|problems?|please)\b|\S\.\w{1,6}[:(]\d+[:,] ?\d+|^diff |^@@ "
)
PASSES = (
    r"[✓✔√]|\bPASS(ED)?\b|^\s*(ok|\[ *OK *\]) |\b(SKIP(PED)?|XFAIL)\b|^\W*[Pp]assed\b"
    r"|(\.\. ?|\d ?m?s )(ok|OK)$|(?i:\b0 fail|\bfail(ed|ures)[:=] *0\b(.*\berrors[:=] *0|[^e]*$))"
)
ENDS_WELL = r"\b(ok|OK)\W{0,9}(\([^()]*\))?$"
NOISE = (
    r"\b(WARN(ING)?|DEBUG)\b| -W[a-z]+|^\+{1,3} ?\w"
    r"|(?i:\bwarning\b|deprecat|\b0 errors"
    r"|^\W*(checking|download(ing|ed)|installing|compiling|fetching|unpacking|get:))"
)
CONSEQUENCE = (
    r"^npm (ERR!|error)|^g?make(\[\d+\])?: |(?i:exit(ed)?( with)? ?(code|status)|build fail(ed|ure)|re-?run \w+ with)"
    r"|\[Help \d\]|❌ +Failure - |Job failed"
)
FRAME = r'^\W*(at \S+.*[:(]|#\d+ +(0x|/)|File ".*", line \d|from \S+:\d+:in |\S+:\d+:in [`\']|# \S+:\d+)'
VARYING = r"0x[0-9a-f]+|\b[0-9a-f]{7,}\b|\d+"

CERTAIN = 1.0
LIKELY = 0.6
POSSIBLE = 0.3
FAINT = 0.1

# A compiler's message need not hold any of the words above: `main.go:5:2: declared and not used: x`.
LOCATED_MESSAGE = r"\S\.\w{1,6}(?::\d+(?::\d+)?:|:\d+:\d+|\(\d+, ?\d+\):) +\S"
LONG_PATH = r"(?:[^\s/\\]*[/\\]){3,}"

MARGIN = 20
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
MAX_OF_A_SHAPE = 10
MAX_FRAMES = 10


class Cause(NamedTuple):
    text: str
    is_sure: bool


class LogLine(NamedTuple):
    number: int
    text: str
    evidence: float


def find_cause(log: Mapping[int, str]) -> Cause:
    """Choose the lines that most likely explain the failure, as many as fit the budget, and number them."""
    lines = [LogLine(number, *_prepare_line(text)) for number, text in log.items() if text.strip()]
    chosen = _choose_lines(lines, _spread_weights(lines, _weigh_errors(lines)))
    is_whole = len(chosen) == len({line.text.strip() for line in lines})
    return Cause(
        "\n".join(f"{line.number}\t{line.text}" for line in chosen),
        is_sure=is_whole or any(map(_is_plain_error, chosen)),
    )


def _is_plain_error(line: LogLine) -> bool:
    return line.evidence == CERTAIN or (line.evidence >= POSSIBLE and bool(re.search(LOCATED_MESSAGE, line.text)))


def _prepare_line(text: str) -> tuple[str, float]:
    """Return a line as it will be shown, and its evidence. A long line keeps the message that follows its path."""
    # A progress bar writes over itself, so a terminal shows what follows the last carriage return.
    text = re.sub(r"^\s{8,}", " " * 8, text.rpartition("\r")[2])
    if text.startswith(("::", "##[")):  # the runner leaves an annotation escaped
        text = text.replace("%0D", "").replace("%0A", " ").replace("%25", "%")
    path = re.search(rf"(?<!\S){LONG_PATH}", text) if len(text) > LONGEST_CONTEXT else None
    message = text[path.end() : path.end() + LONGEST_ERROR] if path else ""
    evidence = max(evidence_in(text[:LONGEST_ERROR]), evidence_in(message))
    shown = clip(text, LONGEST_ERROR if evidence == CERTAIN else LONGEST_CONTEXT)
    if path and shown != text and re.search(LOCATED_MESSAGE, message):
        return clip(text[: path.end()], LONGEST_CONTEXT) + clip(message, LONGEST_CONTEXT), evidence
    return shown, evidence


def _weigh_errors(lines: Sequence[LogLine]) -> list[float]:
    """Return a weight for each line.

    An error counts for more if it is rare, near the end, or the first of its group.
    """
    shapes = {index: shape_of(line.text) for index, line in enumerate(lines) if line.evidence}
    counts, last_error = Counter(shapes.values()), -math.inf
    weights = [0.0] * len(lines)
    for index, shape in shapes.items():
        nearness = FAR_WEIGHT + (1 - FAR_WEIGHT) * HALF_WAY / (HALF_WAY + len(lines) - index)
        weights[index] = lines[index].evidence * nearness / counts[shape] ** COMMONNESS
        if lines[index].evidence == CERTAIN:
            weights[index] *= FIRST_ERROR if index - last_error > QUIET_LINES else 1
            last_error = index
    for rank, index in enumerate(sorted(shapes, key=lambda index: -weights[index])):
        weights[index] /= 1 + CROWDING * rank
    return weights


def _spread_weights(lines: Sequence[LogLine], weights: Sequence[float]) -> list[float]:
    """Pass some of each error's weight on to the lines around it, up to the nearest line that reports a pass."""
    worth = list(weights)
    for order, share in ((range(len(lines)), AFTER), (range(len(lines) - 1, -1, -1), BEFORE)):
        for source, index in itertools.pairwise(order):
            passed_on = worth[source] * share
            is_near = abs(lines[index].number - lines[source].number) < MARGIN
            if is_near and passed_on > max(worth[index], LEAST_WORTH) and not is_a_pass(lines[index].text):
                worth[index] = passed_on
    return [max(value, END_WEIGHT * END_DECAY ** (len(lines) - index)) for index, value in enumerate(worth)]


def _choose_lines(lines: Sequence[LogLine], worth: Sequence[float]) -> list[LogLine]:
    """Return the last lines and the best others that fit the budget, without repeats."""
    end = range(max(len(lines) - END_LINES, 0), len(lines))
    candidates = [index for index in range(end.start) if worth[index] >= LEAST_WORTH and not _is_filler(lines, index)]
    chosen: dict[str, LogLine] = {}
    shapes, bytes_left = Counter[str](), BUDGET
    for index in [*reversed(end), *sorted(candidates, key=lambda index: -worth[index])]:
        line, shape = lines[index], shape_of(lines[index].text)
        if line.text.strip() in chosen or shapes[shape] >= MAX_OF_A_SHAPE:
            continue
        bytes_left -= len(f"{line.number}\t{line.text}\n".encode())
        if bytes_left < 0:
            break
        chosen[line.text.strip()] = line
        shapes[shape] += 1
    return sorted(chosen.values())


def _is_filler(lines: Sequence[LogLine], index: int) -> bool:
    """Return whether a line is a frame deep in a stack trace, or one of many passing tests in a row."""
    is_deep = index >= MAX_FRAMES and all(is_frame(line.text) for line in lines[index - MAX_FRAMES : index + 1])
    return is_deep or (index >= 2 and all(is_a_pass(line.text) for line in lines[index - 2 : index + 3]))


def evidence_in(line: str) -> float:
    """Return how strongly a line suggests an error, from 0 to 1."""
    if not line or not _any_sign().search(line.encode(errors="replace")):
        return 0
    weights = ((STRONG, CERTAIN), (LIKELY_SIGNS, LIKELY), (POSSIBLE_SIGNS, POSSIBLE))
    weight = next((weight for signs, weight in weights if re.search(signs, line)), 0)
    if not weight or is_frame(line) or is_a_pass(line):
        return 0
    if re.search(NOISE, line):
        return weight * FAINT
    return min(weight, POSSIBLE) if re.search(CONSEQUENCE, line) else weight


@cache
def _any_sign() -> Any:
    """Return one pattern for all the signs. Most lines have none, and RE2 finds that far sooner than Python."""
    return re2.compile("|".join(f"(?:{signs})" for signs in (STRONG, LIKELY_SIGNS, POSSIBLE_SIGNS)).encode())


def is_a_pass(line: str) -> bool:
    return bool(re.search(PASSES, line) or (re.search(ENDS_WELL, line) and not re.search(STRONG, line)))


def is_frame(line: str) -> bool:
    return bool(re.match(FRAME, line))


def shape_of(line: str) -> str:
    """Return a line with its numbers masked, so that lines that differ only in numbers compare equal."""
    return re.sub(VARYING, "0", line.strip())
