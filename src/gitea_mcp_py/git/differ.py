"""Compares two versions of a file as git does."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from gitea_mcp_py.git.diffs import FileDiff, parse_diff

PIECE = re.compile(rb"[^\n]{0,63}\n|[^\n]{1,64}")
RENAME_SIMILARITY = 0.5


def diff_bytes(old: bytes, new: bytes) -> FileDiff:
    """Compare two versions of a file as git does. The result has no path."""
    import pygit2  # slow to load, and few calls need it

    patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.INDENT_HEURISTIC)
    return next(iter(parse_diff(patch.data)), FileDiff(""))


def find_renames(deleted: Mapping[str, bytes], added: Mapping[str, bytes]) -> Iterator[tuple[str, str]]:
    """Pair deleted and added files that share at least half of their bytes, the most similar first."""
    before = {path: _count_pieces(data) for path, data in deleted.items()}
    scored = []
    for new_path, data in added.items():
        after = _count_pieces(data)
        for old_path, pieces in before.items():
            shared = sum(len(piece) * min(pieces[piece], after[piece]) for piece in pieces.keys() & after.keys())
            scored.append((-shared / max(len(data), len(deleted[old_path]), 1), old_path, new_path))
    taken: set[str] = set()
    for negated, old_path, new_path in sorted(scored):
        if -negated >= RENAME_SIMILARITY and taken.isdisjoint((old_path, new_path)):
            taken |= {old_path, new_path}
            yield old_path, new_path


def _count_pieces(data: bytes) -> Counter[bytes]:
    return Counter(PIECE.findall(data.replace(b"\r\n", b"\n")))
