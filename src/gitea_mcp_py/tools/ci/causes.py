"""Finds the lines of a CI log that say why the job failed."""

import re
from collections import deque
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from gitea_mcp_py.git.patterns import LinePattern
from gitea_mcp_py.tools.ci.log_chunks import LogChunk

MARGIN = 20
MOST_LINES = 40
NEARBY = 100
LONGEST_LINE = 240
KEPT_OF_EACH_KIND = 30


class Sign(NamedTuple):
    pattern: str
    before: int
    after: int


# A compiler or test runner prints these only when it fails. The first is the cause; the rest often follow from it.
CERTAIN = (
    Sign(r"^_{3,} .+ _{3,}$", 0, 7),  # pytest
    Sign(r"^E   ", 4, 2),
    Sign(r"^(FAILED|ERROR) \S+(::|\.py\b)", 1, 1),
    Sign(r"^(FAIL|ERROR): \w+ \(", 0, 10),  # unittest
    Sign(r"^\s*--- FAIL: ", 6, 5),  # go
    Sign(r"^(panic|fatal error): ", 1, 10),
    Sign(r"^\S+\.go:\d+:\d+: ", 1, 1),
    Sign(r"^error(\[E\d+\])?: .*\n\s*--> ", 0, 10),  # rustc
    Sign(r"^failures:$", 0, 10),  # cargo test
    Sign(r"\berror TS\d+: ", 0, 4),  # tsc
    Sign(r"^\s*● (?!Console)", 0, 12),  # jest
    Sign(r"^\s*FAIL\s.* > ", 0, 12),  # vitest
    Sign(r"^✖ failing tests:|^\s*not ok \d+ (?!.*# TODO)|^\s+\d+ failing$", 0, 14),  # node:test, TAP, mocha
    Sign(r"^\s+\d+:\d+\s+error\s", 2, 0),  # eslint
    Sign(r"^\S+:\d+(:\d+)?: (fatal )?error\b", 1, 4),  # gcc, clang, javac, mypy
    Sign(r"undefined reference to|multiple definition of|\bld: cannot find|\*\*\* No rule to make", 1, 2),
)
# A step that passes may print these too, so the last is the likeliest.
LIKELY = (
    Sign(r"^[\w.]*(Error|Exception)\b( \[\w+\])?(:|$)", 6, 4),
    Sign(r"command not found|: not found$|No such file or directory|Permission denied|unbound variable", 2, 1),
    Sign(r"syntax error|Segmentation fault|\bKilled$|No space left on device|panicked at", 2, 2),
    Sign(r"^(error|fatal|E): |^curl: \(\d+\)|^(::|##\[)error|^\[ERROR\]", 2, 3),
    Sign(r"^npm (error|ERR!) ", 3, 1),
    Sign(r"^g?make(\[\d+\])?: \*\*\* ", 6, 0),
)
POSSIBLE = (Sign(r"(?i:\b(error|fatal|failed|cannot|could not|unable to|not found|denied|timed out)\b)", 1, 1),)
HARMLESS = re.compile(rb"(?i)\b(pass(ed)?|ok|0 (errors|failed)|warn(ing)?|expected|ignored)\b|" + "✓|✔".encode())

STEP_PASSED = r"✅\s+Success - |Failed but continue next step"
STEP_FAILED = r"❌\s+Failure - |^exitcode '\d+': failure|Process completed with exit code [1-9]"

Excerpt = dict[int, str]


@dataclass
class CauseFinder:
    line_count: int = 0
    _certain: list[Excerpt] = field(default_factory=list)
    _likely: deque[Excerpt] = field(default_factory=lambda: deque(maxlen=KEPT_OF_EACH_KIND))
    _possible: deque[Excerpt] = field(default_factory=lambda: deque(maxlen=3))
    _step_end: Excerpt = field(default_factory=dict)
    _tail: Excerpt = field(default_factory=dict)

    def take(self, chunk: LogChunk) -> None:
        self.line_count = chunk.first_number + chunk.end - 1
        if self._step_end or not chunk.raw:  # what follows the failed step is clean-up
            return
        passed = list(chunk.matches(_finder(STEP_PASSED)))
        forgiven = {index + 1 for index in passed if b"continue" in chunk.lines[index]}
        failed = [index for index in chunk.own_matches(_finder(STEP_FAILED)) if forgiven.isdisjoint((index, index - 1))]
        start, end = chunk.start, failed[0] if failed else chunk.end
        if earlier_steps := [index for index in passed if start <= index < end]:
            start = earlier_steps[-1] + 1
            self._certain.clear()
            self._likely.clear()
            self._possible.clear()

        def found(signs: tuple[Sign, ...]) -> list[int]:
            return [index for index in chunk.matches(_finder(_rough(signs))) if start <= index < end]

        was_certain = bool(self._certain)
        if len(self._certain) < KEPT_OF_EACH_KIND:
            self._certain += _excerpts(chunk, CERTAIN, found(CERTAIN)[: 10 * KEPT_OF_EACH_KIND])
        if not was_certain:
            until = min(self._certain[0]) - chunk.first_number if self._certain else end
            self._likely += _excerpts(chunk, LIKELY, [at for at in found(LIKELY) if at < until][-KEPT_OF_EACH_KIND:])
        if not self._certain:
            suspects = [index for index in found(POSSIBLE)[-300:] if not HARMLESS.search(chunk.lines[index])]
            self._possible += _excerpts(chunk, POSSIBLE, suspects[-3:])
        self._tail = _around(chunk, chunk.end - 1, MARGIN - 1, 0)
        if failed:
            self._step_end = _around(chunk, end, 0 if self._certain else 14, 1)

    def cause(self) -> tuple[str, bool]:
        """Numbered lines, and whether anything in them was recognised. If not, they are the end of the log."""
        recognised = [*reversed(self._likely)] or [*reversed(self._possible)]
        if self._certain:
            # A runner that does not capture output reports a failure some lines after the test's own message.
            first, *rest = self._certain
            just_before = [excerpt for excerpt in list(self._likely)[-1:] if min(first) - max(excerpt) < NEARBY]
            recognised = [first, *just_before, *rest]
        chosen = dict(self._step_end or ({} if self._certain or self._likely else self._tail))
        for excerpt in recognised:
            if len(chosen | excerpt) > MOST_LINES:
                break
            chosen |= excerpt
        text = "\n".join(f"{number}\t{line}" for number, line in sorted(chosen.items()) if line)
        return text, bool(recognised or self._step_end)


def _excerpts(chunk: LogChunk, signs: tuple[Sign, ...], indexes: list[int]) -> list[Excerpt]:
    excerpts = []
    for index in indexes:
        line = chunk.text(index, 2_000)
        with_next = "\n".join(chunk.text(at, 2_000) for at in range(index, min(index + 2, len(chunk.lines))))
        for pattern, before, after in signs:
            if re.search(pattern, with_next if "\\n" in pattern else line):
                excerpts.append(_around(chunk, index, before, after))
                break
    return excerpts


def _around(chunk: LogChunk, index: int, before: int, after: int) -> Excerpt:
    indexes = range(max(index - before, 0), min(index + after + 1, len(chunk.lines)))
    return {chunk.first_number + at: chunk.text(at, LONGEST_LINE) for at in indexes}


def _rough(signs: tuple[Sign, ...]) -> str:
    """The signs as one pattern for RE2, which scans fast but knows neither look-ahead nor a second line."""
    return "|".join(re.sub(r"\(\?![^)]*\)", "", sign.pattern.partition("\\n")[0]) for sign in signs)


@cache
def _finder(pattern: str) -> LinePattern:
    return LinePattern(pattern)
