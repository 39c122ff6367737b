"""Gathers the lines of a job's failed step, in bounded memory."""

import itertools
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache

from gitea_mcp_py.git.patterns import LinePattern
from gitea_mcp_py.output.words import decode
from gitea_mcp_py.tools.ci.evidence import STRONG, shape_of
from gitea_mcp_py.tools.ci.log_chunks import LogChunk

MARGIN = 20
LAST_LINES = 5_000
EARLIER_ERRORS = 100
"""Before the last lines, this many of the first and of the last kinds of error are kept, with what follows each."""
ERRORS_IN_A_CHUNK = 500
LONGEST_LINE = 2_000

STEP_STARTS = r"✅\s+Success - |Failed but continue next step|^(⭐ +)?Run Main "
STEP_FAILED = r"❌\s+Failure - |^exitcode '\d+': failure|Process completed with exit code [1-9]|^(🏁 +)?Job failed"
FORGIVEN = b"Failed but continue next step"

Line = tuple[int, bytes]


@dataclass
class FailedStep:
    """A runner marks where steps start and fail. From Gitea 1.26 on, the server also tells when that was."""

    times: tuple[datetime, datetime] | None = None
    line_count: int = 0
    has_ended: bool = False
    _start: int = 0
    _last: deque[Line] = field(default_factory=lambda: deque(maxlen=LAST_LINES))
    _errors: dict[str, list[Line]] = field(default_factory=dict)
    _tail: list[Line] = field(default_factory=list)

    def take(self, chunk: LogChunk) -> None:
        self.line_count = chunk.first_number + chunk.end - 1
        if self.has_ended or not chunk.raw:  # what follows the failed step is clean-up
            return
        self._tail = _lines(chunk, max(chunk.end - MARGIN, 0), chunk.end)
        start, end = self._in_time(chunk)
        failures = (at for at in chunk.own_matches(_finder(STEP_FAILED)) if start <= at < end)
        failure = next((at for at in failures if FORGIVEN not in b"".join(chunk.lines[max(at - 2, 0) : at + 3])), None)
        if failure is not None:
            end, self.has_ended = failure + 1, True
        for at in chunk.own_matches(_finder(STEP_STARTS)):
            if start <= at < end:
                self._start = chunk.first_number + at + 1
        self._last += _lines(chunk, max(start, end - LAST_LINES), end)
        self._keep_errors(chunk, start, end)

    def lines(self) -> dict[int, str]:
        """By number. Where no step is seen to fail, they are those of the whole job."""
        kept = dict(itertools.chain(*self._errors.values(), self._last or self._tail))
        first = self._start if self.has_ended else 0
        return {number: decode(kept[number]).rstrip() for number in sorted(kept) if number >= first}

    def _in_time(self, chunk: LogChunk) -> tuple[int, int]:
        if not self.times:
            return chunk.start, chunk.end
        started, ended = self.times
        start = bisect_left(chunk.raw, _stamp(started), chunk.start, chunk.end)
        return start, bisect_left(chunk.raw, _stamp(ended + timedelta(seconds=1)), start, chunk.end)

    def _keep_errors(self, chunk: LogChunk, start: int, end: int) -> None:
        errors = (at for at in chunk.matches(_finder(STRONG)) if start <= at < end)
        for at in itertools.islice(errors, ERRORS_IN_A_CHUNK):
            shape = shape_of(chunk.text(at, 200))
            if shape not in self._errors or self._errors[shape][-1][0] < self._start:
                self._errors[shape] = _lines(chunk, max(at - 5, start), min(at + MARGIN, end))
        for shape in list(self._errors)[EARLIER_ERRORS:-EARLIER_ERRORS]:
            del self._errors[shape]


def _lines(chunk: LogChunk, start: int, end: int) -> list[Line]:
    return [(chunk.first_number + at, chunk.lines[at][:LONGEST_LINE]) for at in range(start, end)]


def _stamp(moment: datetime) -> bytes:
    """How a log's line of that second starts."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S").encode()


@cache
def _finder(pattern: str) -> LinePattern:
    return LinePattern(pattern)
