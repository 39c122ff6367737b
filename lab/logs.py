"""The logs in tests/data/ci_logs, each buried in the noise of a long job."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from gitea_mcp_py.tools.ci.causes import MARGIN, Cause
from gitea_mcp_py.tools.ci.failed_step import LogSplitter, find_failed_steps
from gitea_mcp_py.tools.ci.log_chunks import LogChunker

DATA = Path(__file__).parents[1] / "tests" / "data"
BEFORE = [f"tests/test_errors.py::test_failure_{number} PASSED (0 errors)" for number in range(3_000)]
AFTER = [f"Uploading error-report-{number}.html ... ok" for number in range(300)]


class Sample(NamedTuple):
    name: str
    group: str
    command: str
    cause: str

    @property
    def lines(self) -> list[str]:
        return [*BEFORE, *(DATA / "ci_logs" / self.name).read_text(encoding="utf-8").splitlines(), *AFTER]


def samples() -> list[Sample]:
    with (DATA / "ci_logs" / "causes.tsv").open(encoding="utf-8", newline="") as table:
        return [Sample(*row) for row in csv.reader(table, delimiter="\t", quoting=csv.QUOTE_NONE)]


def cause_in(lines: Iterable[str]) -> Cause:
    splitter, chunker = LogSplitter(), LogChunker(MARGIN)
    for line in lines:
        if chunk := chunker.feed(f"2026-01-02T03:04:05.1234567Z {line}\n".encode()):
            splitter.take(chunk)
    splitter.take(chunker.finish())
    ending = splitter.finish()
    failed_steps, _ = find_failed_steps(splitter.sections, [], [])
    return failed_steps[0].cause if failed_steps else ending.cause


def excerpt(lines: Iterable[str]) -> str:
    return cause_in(lines).text


def log_pairs(group: str) -> list[dict[str, Any]]:
    """Return real logs of a pull request and its base, which a model made and labelled: `tuning` or `held_out`."""
    return json.loads((DATA / "log_pairs" / f"{group}.json").read_bytes())
