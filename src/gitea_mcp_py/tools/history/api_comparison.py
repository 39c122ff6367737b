"""`git diff base...head` without git, computed from commits and trees, since Gitea's API has no diff between refs."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.git.diffs import LEGEND, FileDiff, describe_totals, diff_bytes, find_renames, reading_order
from gitea_mcp_py.gitea.models import Commit
from gitea_mcp_py.gitea.trees import Entry, list_folder, list_tree, read_blob
from gitea_mcp_py.output.report import Position, Row, as_rows
from gitea_mcp_py.output.words import format_size, join_parts, plural
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo, Report
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.tools.history.folded_diffs import DiffFile, Folded, Sides, fold_files

LARGEST_DIFFED_FILE = 5_000_000
MAX_RENAME_CANDIDATES = 400
MAX_RENAME_BYTES = 20_000_000

FILES_IN_A_BATCH = 300
BYTES_IN_A_BATCH = 20_000_000
WALKS_KEPT = 4


@dataclass(frozen=True)
class Change:
    old: Entry | None
    new: Entry | None

    @property
    def sides(self) -> list[Entry]:
        return [entry for entry in (self.old, self.new) if entry]

    @property
    def path(self) -> str:
        return self.sides[-1].path

    @property
    def paths(self) -> list[str]:
        return [entry.path for entry in self.sides]

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.sides)

    @property
    def outline(self) -> FileDiff:
        """Return what the trees alone tell: the status, paths and modes, without any lines."""
        if not self.old or not self.new:
            return FileDiff(self.path, "added" if self.new else "deleted")
        note = f"mode {self.old.mode} to {self.new.mode}" if self.old.mode != self.new.mode else ""
        if self.old.path != self.new.path:
            return FileDiff(self.path, "renamed", self.old.path, note)
        return FileDiff(self.path, note=note)


class Changes(NamedTuple):
    changes: list[Change]
    remark: str = ""


@dataclass
class Comparison:
    """Compares two commits through the API. If `old` is None, every file is new."""

    repo: Repo
    old: str | None
    new: str
    _fetched: dict[str, bytes] = field(default_factory=dict)

    async def changes(self) -> Changes:
        return await self._with_renames(await self._compare_trees(self.old, self.new, ""))

    async def diff(self, change: Change) -> FileDiff:
        """Download both versions of a changed file, and compare their lines."""
        outline = change.outline
        if change.old and change.new and change.old.sha == change.new.sha:
            return outline
        if any(entry.size > LARGEST_DIFFED_FILE for entry in change.sides):
            return replace(
                outline, note=join_parts(outline.note, f"over {format_size(LARGEST_DIFFED_FILE)}, not compared")
            )
        before, after = await gather(self._read(self.old, change.old), self._read(self.new, change.new))
        lines = await asyncio.to_thread(diff_bytes, before, after)
        return replace(outline, note=join_parts(lines.note, outline.note), hunks=lines.hunks)

    async def _compare_trees(self, old: str | None, new: str | None, folder: str) -> list[Change]:
        """List the changed files of two trees. Only folders whose SHAs differ are opened."""

        async def listed(tree: str | None) -> list[Entry]:
            if tree and old and new and not folder:  # the caller may have read the top folders already
                return list(await list_folder(self.repo, tree, "") or ())
            return await list_tree(self.repo, tree, recursive=not (old and new), prefix=folder) if tree else []

        old_entries, new_entries = await gather(listed(old), listed(new))
        before, after = _files_by_path(old_entries), _files_by_path(new_entries)
        changes = [Change(before.get(path), after.get(path)) for path in _differing_keys(before, after)]
        if old and new:
            was, now = _folder_shas(old_entries), _folder_shas(new_entries)
            walks = (
                self._compare_trees(was.get(path), now.get(path), f"{path}/") for path in _differing_keys(was, now)
            )
            changes += itertools.chain(*await gather_all(walks))
        return changes

    async def _with_renames(self, changes: list[Change]) -> Changes:
        """Pair deleted and added files that have the same or similar content."""
        deleted: dict[str, Entry] = {}
        added: dict[str, Entry] = {}
        paired = []
        for change in changes:
            if change.old and change.new:
                paired.append(change)
            else:
                (added if change.new else deleted)[change.path] = change.sides[0]
        paired += _take_exact_renames(deleted, added)

        remark = ""
        candidates = [*deleted.values(), *added.values()] if deleted and added else []
        if len(candidates) > MAX_RENAME_CANDIDATES or sum(entry.size for entry in candidates) > MAX_RENAME_BYTES:
            remark = "too many to look for renames with edits"
        elif candidates:
            before, after = await gather(self._read_all(self.old, deleted), self._read_all(self.new, added))
            pairs = await asyncio.to_thread(list, find_renames(before, after))
            paired += [Change(deleted.pop(old), added.pop(new)) for old, new in pairs]
        deletions = [Change(old, None) for old in deleted.values()]
        return Changes([*paired, *deletions, *(Change(None, new) for new in added.values())], remark)

    async def _read_all(self, commit: str | None, entries: dict[str, Entry]) -> dict[str, bytes]:
        files = [entry for entry in entries.values() if entry.kind == "file"]
        for entry, data in zip(files, await gather_all(self._read(commit, entry) for entry in files), strict=True):
            self._fetched[entry.sha] = data
        return {entry.path: self._fetched[entry.sha] for entry in files}

    async def _read(self, commit: str | None, entry: Entry | None) -> bytes:
        if not commit or not entry:
            return b""
        if entry.kind == "submodule":
            return f"Subproject commit {entry.sha}\n".encode()
        return self._fetched.get(entry.sha) or await read_blob(self.repo, commit, entry)


@dataclass(frozen=True)
class FilePosition(Position):
    index: int = 0


class ComparisonCache:
    """Keeps the changes between two commits for a comparison's later pages. Each call resolves both commits first."""

    def __init__(self, _app: App) -> None:
        self._recent: dict[tuple[str, str | None, str], Changes] = {}

    async def changes(self, comparison: Comparison) -> Changes:
        key = (comparison.repo.full_name, comparison.old, comparison.new)
        if key not in self._recent:
            changes = await comparison.changes()
            self._recent = dict([*self._recent.items(), (key, changes)][-WALKS_KEPT:])
        return self._recent[key]


async def comparison_report(
    call: Call,
    head: str,
    comparison: Comparison,
    glob: str,
    opening: Sequence[Row],
    *,
    with_lines: bool = True,
    fold: Sides | None = None,
) -> Report:
    """Compare the next batch of changed files, and return their diffs or only their line counts."""
    start = call.resume(FilePosition()).index
    wanted = path_filter(glob)
    all_changes, remark = await call.app.shared(ComparisonCache).changes(comparison)
    changes = [change for change in all_changes if any(map(wanted, change.paths))]
    changes.sort(key=lambda change: reading_order(change.path))
    batch = _next_batch(changes, start)
    is_whole = len(batch) == len(changes)
    if not is_whole:
        head += f", {plural(len(changes), 'file')}"
    if not with_lines and not is_whole:
        outlines = as_rows(*(change.outline.summary for change in changes))
        return Report(join_parts(head, "too many to count their lines", remark), [*opening, *outlines])

    files = await gather_all(map(comparison.diff, batch))
    head = join_parts(head, describe_totals(files) if is_whole else "", remark)
    if not with_lines:
        return Report(head, [*opening, *as_rows(*(file.summary for file in files))])
    folded = Folded()
    if fold:  # each batch is folded alone, so each states its replacements
        folded = await fold_files(fold, [*map(DiffFile.of, files)], glob, is_first_page=True)
    rows = await asyncio.to_thread(_file_rows, files, folded, start, opening)
    end = start + len(batch)
    return Report(head, rows, FilePosition(end) if end < len(changes) else None)


def _next_batch(changes: Sequence[Change], start: int) -> Sequence[Change]:
    """Return the changes to compare in this call. The first of several batches is smaller, to answer sooner."""
    is_first_of_several = not start and len(changes) > FILES_IN_A_BATCH
    batch = changes[start : start + (FILES_IN_A_BATCH // 2 if is_first_of_several else FILES_IN_A_BATCH)]
    running_totals = itertools.accumulate(change.size for change in batch)
    return batch[: max(sum(total <= BYTES_IN_A_BATCH for total in running_totals), 1)]


def _file_rows(files: Sequence[FileDiff], folded: Folded, start: int, opening: Sequence[Row]) -> list[Row]:
    rows = [*folded.opening, *(folded.rows.get(file.path) or file.row() for file in files)]
    if folded.opening:  # a later page can resume a folded batch only from its start
        rows = [replace(row, at=FilePosition(start) if start else None) for row in rows]
    else:
        rows = [replace(row, at=FilePosition(index) if index else None) for index, row in enumerate(rows, start)]
    if start:
        return rows
    return [*opening, Row(LEGEND), *rows] if rows else list(opening)


def unrelated_histories_error() -> Failure:
    return Failure(Code.INVALID, "base and head have no commit in common, so they cannot be compared.")


async def find_merge_base(repo: Repo, base: str, head: str, ahead: list[Commit]) -> str:
    """Find the merge base through the API. It is the newest outside parent of `ahead`, the commits that base lacks."""
    if not ahead:
        return head
    own = {commit.sha for commit in ahead}
    shared = list(dict.fromkeys(parent.sha for commit in ahead for parent in commit.parents if parent.sha not in own))
    if not shared:
        raise unrelated_histories_error()
    if base in shared:
        return base

    async def newest_beyond(sha: str, other: str) -> list[Commit]:
        return await repo.gitea.get_list(Commit, repo.commits_route(sha, beyond=other).where(limit=1, page=1))

    best, *others = shared
    for other in others:
        if beyond := await newest_beyond(other, best):
            rival = await newest_beyond(best, other)
            # Where neither descends from the other, git takes the newer.
            if not rival or beyond[0].details.committer.date > rival[0].details.committer.date:
                best = other
    return best


def _files_by_path(entries: Sequence[Entry]) -> dict[str, Entry]:
    return {entry.path: entry for entry in entries if entry.kind != "folder"}


def _folder_shas(entries: Sequence[Entry]) -> dict[str, str]:
    return {entry.path: entry.sha for entry in entries if entry.kind == "folder"}


def _differing_keys(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return [key for key in {**before, **after} if before.get(key) != after.get(key)]


def _take_exact_renames(deleted: dict[str, Entry], added: dict[str, Entry]) -> list[Change]:
    """Remove the files that moved unchanged from both dicts, and return them. A file of the same name is preferred."""
    by_content = defaultdict(list)
    for entry in deleted.values():
        by_content[entry.sha].append(entry.path)
    renamed = []
    for entry in list(added.values()):
        if sources := by_content[entry.sha]:
            name = entry.path.rpartition("/")[2]
            source = next((path for path in sources[:100] if path.rpartition("/")[2] == name), sources[0])
            sources.remove(source)
            renamed.append(Change(deleted.pop(source), added.pop(entry.path)))
    return renamed
