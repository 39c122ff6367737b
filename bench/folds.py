"""`python -m bench.folds REPOSITORY...`: the size of folded diffs against plain ones, on 100 large commits."""

import itertools
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench.measure import table
from gitea_mcp_py.git.diffs import parse_diff
from gitea_mcp_py.output.report import Row
from lab.folds import files_that_differ, folded_rows, large_commits

COMMITS = 100
SEED = 1


def size_of(rows: Sequence[Row]) -> int:
    return sum(len(f"{row.text}\n{row.body}".encode()) + 1 for row in rows)


def describe(name: str, results: Sequence[Sequence[float]]) -> list[object]:
    plain, folded, wrong, seconds = map(sum, zip(*results, strict=True))
    median = statistics.median(result[1] / result[0] for result in results)
    return [name, len(results), f"{plain / 1e6:.1f}", f"{folded / plain:.2f}", f"{median:.2f}", wrong, f"{seconds:.1f}"]


def main(folders: Sequence[str]) -> None:
    results: dict[str, list[Sequence[float]]] = {folder: [] for folder in folders}
    for folder in folders:
        for commit in itertools.islice(large_commits(Path(folder), SEED), -(-COMMITS // len(folders))):
            files, started = parse_diff(commit.diff()), time.process_time()
            rows = folded_rows(commit, files)
            seconds, wrong = time.process_time() - started, len(files_that_differ(commit, rows))
            results[folder].append((size_of([file.row() for file in files]), size_of(rows), wrong, seconds))
    results["All"] = [*itertools.chain(*results.values())]
    headings = ["Repository", "Commits", "Plain MB", "Folded", "Median", "Files not rebuilt", "Seconds"]
    table(headings, [describe(name, of_one) for name, of_one in results.items()])


if __name__ == "__main__":
    main(sys.argv[1:])
