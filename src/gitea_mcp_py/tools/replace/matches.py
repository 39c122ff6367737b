"""Works out what a replacement changes at one commit. What an earlier run has replaced is told from the content."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.git.attributes import Attributes, is_attributes_file
from gitea_mcp_py.git.generated import kind_of_generated, named_files
from gitea_mcp_py.gitea.models import Commit
from gitea_mcp_py.gitea.trees import find_entry, read_cached_blob
from gitea_mcp_py.output.words import join_parts, list_some, quote_name
from gitea_mcp_py.text.encodings import UNKNOWN_ENCODING, as_utf8, encode_like
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.text.replacing import Replaced, Replacer
from gitea_mcp_py.toolkit import Call, Repo
from gitea_mcp_py.toolkit.snapshot_files import Snapshot
from gitea_mcp_py.toolkit.snapshots import Snapshots
from gitea_mcp_py.tools.files.planning import FileOperation, Planner
from gitea_mcp_py.tools.search.code import describe_skipped_files

COMMITS_SEARCHED = 30
"""How far back an earlier run is looked for, if a second one would change the same lines again."""
COMMITS_OF_A_FILE = 10


class Search(NamedTuple):
    replacer: Replacer
    glob: str


class Matches(NamedTuple):
    operations: Sequence[FileOperation]
    by_path: Mapping[str, Replaced]
    skipped: str
    """A sentence on the files that were not searched."""

    def lines_in(self, path: str) -> Counter[bytes]:
        return Counter(line.new for line in self.by_path[path].lines) if path in self.by_path else Counter()

    def count_in(self, path: str) -> int:
        return self.by_path[path].count if path in self.by_path else 0


async def find_matches(call: Call, repo: Repo, commit: str, search: Search) -> Matches:
    """Find the matching files in a snapshot, and then work out their new bytes from what git holds."""
    snapshots = call.app.shared(Snapshots)
    snapshot = await snapshots.open(repo, commit, call.step_seconds)
    async with snapshots.scan_slots:
        paths, skipped = await asyncio.to_thread(_find_candidates, search, snapshot)
    operations, by_path = await _rewrite(repo, commit, search.replacer, paths, {})
    changed = {path for path, replaced in by_path.items() if replaced.lines}
    would_repeat = await asyncio.to_thread(_would_change_again, search.replacer, by_path.values())
    if (
        changed
        and (would_repeat or search.replacer.shortens)
        and (done := await _lines_of_earlier_runs(repo, commit, search.replacer, changed))
    ):
        operations, by_path = await _rewrite(repo, commit, search.replacer, paths, done)
    return Matches(operations, by_path, skipped)


async def changed_otherwise(repo: Repo, head: str, search: Search, at_start: Matches, at_head: Matches) -> list[str]:
    """Return the files in which a branch has done away with matches, but not by this replacement."""
    fewer = {path: start for path, start in at_start.by_path.items() if start.count > at_head.count_in(path)}
    done = await _lines_of_earlier_runs(repo, head, search.replacer, set(fewer)) if fewer else {}

    def has_result(path: str, text: bytes) -> bool:
        if path in done:  # another pattern may have changed the rest of its lines since
            plain = text.replace(b"\r\n", b"\n")
            return all(plain.count(new) >= count for new, count in fewer[path].inserted.items() if new)
        return {part for line in fewer[path].lines for part in line.new.splitlines() or [b""]} <= {*text.splitlines()}

    texts = await gather_all(_text_at(repo, head, path) for path in fewer)
    return [path for path, text in zip(fewer, texts, strict=True) if not has_result(path, text)]


def _find_candidates(search: Search, snapshot: Snapshot) -> tuple[list[str], str]:
    """Return the paths of the text files to change, and sentences on the files that are left alone."""
    is_wanted = path_filter(search.glob)
    with snapshot.file:
        chosen = [entry for entry in snapshot.index if is_wanted(entry.path)]
        texts = [entry for entry in chosen if entry.length and not entry.skipped]
        rules = {entry.path: snapshot.text(entry) for entry in snapshot.index if is_attributes_file(entry.path)}
        attributes, kinds = Attributes(rules), {}
        for entry in texts:
            if search.replacer.may_match(text := snapshot.text(entry)):
                kinds[entry.path] = kind_of_generated(entry.path, text, attributes)
    generated = sorted({path for path, kind in kinds.items() if kind} - named_files(search.glob, kinds))
    undecoded = [entry.path for entry in texts if entry.encoding == UNKNOWN_ENCODING]
    left_alone = f"Left alone as lock, generated or vendored files, unless glob names them: {list_some(generated, 5)}."
    doubtful = [entry.path for entry in texts if entry.may_be_misread and search.replacer.goes_beyond_ascii]
    skipped = describe_skipped_files(Counter(entry.skipped for entry in chosen if entry.skipped), undecoded, doubtful)
    return sorted(kinds.keys() - generated), join_parts(left_alone if generated else "", skipped, by=" ")


async def _rewrite(
    repo: Repo, commit: str, replacer: Replacer, paths: Sequence[str], done: Mapping[str, set[bytes]]
) -> tuple[list[FileOperation], dict[str, Replaced]]:
    """Plan the replacement in these files, except in the lines that are `done`."""
    by_path: dict[str, Replaced] = {}

    def rewrite(path: str, old: bytes) -> bytes:
        count_so_far = sum(earlier.count for earlier in by_path.values())
        by_path[path] = replaced = replacer.apply(as_utf8(old), count_so_far, done.get(path, ()))
        new, replaced.text = replaced.text, b""
        return encode_like(old, new, quote_name(path)) if replaced.lines else old

    operations = await Planner(repo, commit).plan_rewrites(paths, rewrite)
    return operations, dict(sorted(by_path.items()))


def _would_change_again(replacer: Replacer, results: Collection[Replaced]) -> bool:
    return any(replacer.apply(line.new + b"\n").lines for replaced in results for line in replaced.lines[:1])


async def _lines_of_earlier_runs(repo: Repo, head: str, replacer: Replacer, paths: set[str]) -> dict[str, set[bytes]]:
    """Return the lines of each file that a recent commit made by exactly this replacement."""
    done: defaultdict[str, set[bytes]] = defaultdict(set)

    async def is_replaced_by(commit: Commit, path: str) -> bool:
        before, after = await gather(_text_at(repo, commit.parents[0].sha, path), _text_at(repo, commit.sha, path))
        if made := await asyncio.to_thread(_lines_made_by, replacer, before, after):
            done[path].update(made)
        return bool(made)

    async def examine(commit: Commit) -> None:
        changed = [path for path in commit.paths if path in paths]
        if commit.parents and changed and await is_replaced_by(commit, changed[0]):
            await gather_all(is_replaced_by(commit, path) for path in changed[1:])

    recent = repo.commits_route(head).where(files=True, page=1, limit=COMMITS_SEARCHED)
    # However long ago an earlier run was, it is likely among the last changes of any file that still matches.
    of_one_file = recent.where(path=min(paths), limit=COMMITS_OF_A_FILE)
    lists = await gather_all(repo.gitea.get_list(Commit, route) for route in (recent, of_one_file))
    await gather_all(map(examine, {commit.sha: commit for commits in lists for commit in commits}.values()))
    return done


def _lines_made_by(replacer: Replacer, before: bytes, after: bytes) -> set[bytes]:
    """Return the lines that a change of a file has made by this replacement. A squash may have changed others too."""
    replaced = replacer.apply(before)
    made = [line.new.split(b"\n") for line in replaced.lines]
    if replaced.text != after:
        added = Counter(after.splitlines()) - Counter(before.splitlines())
        made = [parts for parts in made if all(part in added for part in parts)]
    return {part for parts in made for part in parts}


async def _text_at(repo: Repo, commit: str, path: str) -> bytes:
    entry = await find_entry(repo, commit, path)
    return as_utf8(await read_cached_blob(repo, commit, entry)) if entry and entry.kind == "file" else b""
