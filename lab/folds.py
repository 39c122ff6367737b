"""Folds the commits of a local repository, and rebuilds their files from what a reader of the fold is told."""

import asyncio
import json
import random
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from gitea_mcp_py.git.diffs import FileDiff, parse_diff
from gitea_mcp_py.output.report import Row
from gitea_mcp_py.tools.history.folded_diffs import DiffFile, fold_files

LARGE = 24_000
TEXT = r'"(?:[^"\\]|\\.)*"'
CHANGE = rf"(?P<old>{TEXT}) to (?P<new>{TEXT})(?: at the (?P<where>start and end|start|end))?"
MOVED_HERE = re.compile(rf"New (\d+)-\d+ moved from old (?:(.+?):)?(\d+)-(\d+)(?: with {CHANGE})?: {TEXT}")


class LocalCommit(NamedTuple):
    """Stands in for the two sides of a diff on Gitea."""

    folder: Path
    old: str
    new: str

    async def read(self, commit: str, path: str) -> bytes:
        return self.file(commit, path)

    def file(self, commit: str, path: str) -> bytes:
        return _git(self.folder, "show", f"{commit}:{path}")

    def diff(self) -> bytes:
        return _git(self.folder, "diff", "--no-ext-diff", "--no-color", "--find-renames", self.old, self.new)


def large_commits(folder: Path, seed: int) -> Iterator[LocalCommit]:
    """Yield the commits whose diff is large, in a random order. Merges are left out."""
    log = _git(folder, "log", "--no-merges", "--min-parents=1", "-1500", "--format=%H").decode().split()
    for sha in random.Random(seed).sample(log, len(log)):
        commit = LocalCommit(folder, f"{sha}^", sha)
        if len(commit.diff()) > LARGE:
            yield commit


def folded_rows(sides: LocalCommit, files: Sequence[FileDiff]) -> list[Row]:
    folded = asyncio.run(fold_files(cast("Any", sides), [*map(DiffFile.of, files)], "", is_first_page=True))
    return [*folded.opening, *(folded.rows.get(file.path) or file.row() for file in files)]


def files_that_differ(commit: LocalCommit, rows: Sequence[Row]) -> list[str]:
    """Rebuild each text file that the rows show, and return those that are not as the commit has them."""
    files = {file.path: file for file in parse_diff(commit.diff())}

    def old_lines(path: str) -> list[str]:
        return _split(commit.file(commit.old, files[path].old_path or path))

    shown = [row for row in rows if row.name and files[row.name].hunks and not row.text.endswith("glob opens it")]
    shown = [row for row in shown if b"Subproject commit" not in files[row.name].hunks]
    return [
        row.name
        for row in shown
        if [*map(_without_cr, rebuild(row, rows, old_lines))]
        != [*map(_without_cr, _split(commit.file(commit.new, row.name)))]
    ]


def rebuild(row: Row, rows: Sequence[Row], old_lines: Callable[[str], list[str]]) -> list[str]:
    """Return a file's new lines. It reads only the text of the rows, and shares no code with the fold."""
    stated = {found[1]: found for other in rows if (found := re.match(rf"(R\d+): {CHANGE} in \d", other.text))}
    replaced = defaultdict(list)
    for name, ranges in re.findall(r"(R\d+) in ([\d, -]+)", row.text):
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            for number in range(int(first), int(last or first) + 1):
                replaced[number].append(stated[name])
    removed: set[int] = set()
    added: dict[int, str] = {}
    for line in row.body.split("\n"):
        if changed := re.fullmatch(r"(\d+)([-+])(.*)", line, re.DOTALL):
            if changed[2] == "+":
                added[int(changed[1])] = changed[3]
            else:
                removed.add(int(changed[1]))
        elif away := re.match(r"Old (\d+)-(\d+) moved to ", line):
            removed.update(range(int(away[1]), int(away[2]) + 1))
        elif here := MOVED_HERE.fullmatch(line):
            block = old_lines(here[2] or row.name)[int(here[3]) - 1 : int(here[4])]
            shifted = (_replace(text, [here]) if here["old"] and text else text for text in block)
            added.update(enumerate(shifted, int(here[1])))
    kept = [text for number, text in enumerate(old_lines(row.name), 1) if number not in removed]
    rest = iter(kept)
    return [
        added[number] if number in added else _replace(next(rest), replaced[number])
        for number in range(1, len(kept) + len(added) + 1)
    ]


def _replace(line: str, changes: Sequence[re.Match[str]]) -> str:
    new_texts = {}
    for change in changes:
        start, end = ("\n" if edge in (change["where"] or "") else "" for edge in ("start", "end"))
        new_texts[start + json.loads(change["old"]) + end] = json.loads(change["new"])
    word = r"[a-zA-Z0-9_\x80-\U0010ffff]"
    choices = [
        (f"(?<!{word})" if re.match(word, old) else r"\A" if old[0] == "\n" else "")
        + re.escape(old)
        + (f"(?!{word})" if re.match(word, old[-1]) else "")
        for old in sorted(new_texts, key=len, reverse=True)
    ]
    return re.sub("|".join(choices) or "(?!)", lambda found: new_texts[found[0]], f"\n{line}\n").strip("\n")


def _without_cr(line: str) -> str:
    return line.rstrip("\r␍")


def _split(data: bytes) -> list[str]:
    return data.decode(errors="backslashreplace").removesuffix("\n").split("\n") if data else []


def _git(folder: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False).stdout
