"""Finds the mechanical part of a diff: replacements that repeat, and blocks that moved.

It loses nothing. The old text, the replacements with their lines, the moves and the remaining lines give the new text.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from gitea_mcp_py.git.diffs import FileDiff, changed_lines

WORD = rb"[\w\x80-\xff]"
TOKEN = re.compile(WORD + rb"+|.", re.DOTALL)
EDGE = b"\n"
FEWEST_REPEATS = 4
LONGEST_REPLACEMENT = 200
COMMON_REPLACEMENTS = 8
FEWEST_MOVED_LINES = 3
FEWEST_MOVED_BYTES = 100
MOVE_CANDIDATES = 8


class Replacement(NamedTuple):
    """Replaces a text at every place in a line where it is not part of a longer word. EDGE is either end of a line."""

    old: bytes
    new: bytes


@dataclass(slots=True, eq=False)
class Line:
    path: str
    old: int
    new: int
    """With `old`, its numbers. They are 0 on a side that lacks the line, and both are 0 for a header or a remark."""
    text: bytes
    sign: bytes = b""
    replacements: frozenset[Replacement] = frozenset()
    """What turns the old line into the new one. Both have it."""
    move: "Move | None" = None

    @property
    def is_folded(self) -> bool:
        return bool(self.replacements or self.move)

    @property
    def indentation(self) -> bytes:
        return self.text[: len(self.text) - len(self.text.lstrip(b" \t"))]


@dataclass(eq=False)
class Move:
    removed: Sequence[Line]
    added: Sequence[Line]
    shift: Replacement | None
    """What happened to the indentation of each line that is not empty."""


@dataclass
class Fold:
    files: dict[str, list[Line]]
    counts: Counter[Replacement] = field(default_factory=Counter)
    """The number of lines that each replacement changed."""


Pair = tuple[Line, Line]


def fold(files: Sequence[FileDiff]) -> Fold:
    """Split the files into lines, and mark each changed line that a replacement or a move explains."""
    lines = {file.path: _read_lines(file) for file in files}
    changes = [change for of_file in lines.values() for change in _changes(of_file)]
    counts = _mark_replacements(changes)
    _mark_moves([removed for removed, _ in changes], [added for _, added in changes])
    return Fold(lines, counts)


def apply(replacements: frozenset[Replacement], text: bytes) -> bytes:
    """Make the replacements in a line, all at once."""
    new_texts = dict(replacements)
    return pattern_of(replacements).sub(lambda found: new_texts[found[0]], EDGE + text + EDGE).strip(EDGE)


@lru_cache(maxsize=500)
def pattern_of(replacements: frozenset[Replacement]) -> re.Pattern[bytes]:
    """Return the pattern that finds what these replace, the longest first."""
    choices = []
    for old in sorted({old for old, _ in replacements}, key=lambda old: (-len(old), old)):
        before = b"(?<!%b)" % WORD if re.match(WORD, old[:1]) else rb"\A" if old[:1] == EDGE else b""
        after = b"(?!%b)" % WORD if re.match(WORD, old[-1:]) else b""
        choices.append(before + re.escape(old) + after)
    return re.compile(b"|".join(choices) or b"(?!)")


def _read_lines(file: FileDiff) -> list[Line]:
    lines: list[Line] = []
    for old, new, text in file.lines():
        if old or new:
            lines.append(Line(file.path, old, new, text[1:], text[:1]))
        else:
            lines.append(Line(file.path, 0, 0, text))
    return lines


def _changes(lines: Sequence[Line]) -> Iterator[tuple[list[Line], list[Line]]]:
    """Yield each run of changed lines, as those removed and those added. One that lacks its newline is left out."""
    unfinished = {line for line, after in itertools.pairwise(lines) if not after.sign and after.text[:1] == b"\\"}
    for is_changed, run in itertools.groupby(lines, key=lambda line: line.sign in (b"-", b"+")):
        if is_changed:
            changed = [line for line in run if line not in unfinished]
            yield [line for line in changed if line.old], [line for line in changed if line.new]


def _mark_replacements(changes: Sequence[tuple[list[Line], list[Line]]]) -> Counter[Replacement]:
    """Mark the pairs of lines that differ only by replacements that repeat, and count the lines of each."""
    edits = {pair: _edits(*pair) for change in changes for pair in _pair_in_order(*change)}
    frequent = Counter(itertools.chain(*map(sorted, edits.values()))).most_common(COMMON_REPLACEMENTS)
    repeated = [edit for edit, count in reversed(frequent) if count >= FEWEST_REPEATS and EDGE not in edit.old]
    common = frozenset({edit.old: edit for edit in repeated}.values())
    explained: dict[Pair, frozenset[Replacement]] = {}
    for old, new in (pair for change in changes for pair in _align(*change, common)):
        # A common replacement of several tokens looks like one long edit where a line has it twice.
        if used := _explain(common, old, new) or _explain(edits.get((old, new)) or _edits(old, new), old, new):
            explained[old, new] = used
    counts = Counter(itertools.chain(*explained.values()))
    kept = {pair: used for pair, used in explained.items() if min(counts[edit] for edit in used) >= FEWEST_REPEATS}
    for (old, new), replacements in kept.items():
        old.replacements = new.replacements = replacements
    return Counter(itertools.chain(*map(sorted, kept.values())))


def _explain(replacements: frozenset[Replacement], old: Line, new: Line) -> frozenset[Replacement]:
    """Return those of the replacements that apply to the old line, if they make exactly the new one."""
    if len({edit.old for edit in replacements}) < len(replacements) or apply(replacements, old.text) != new.text:
        return frozenset()
    found = set(pattern_of(replacements).findall(EDGE + old.text + EDGE))
    return frozenset(edit for edit in replacements if edit.old in found)


def _pair_in_order(removed: Sequence[Line], added: Sequence[Line]) -> Iterable[Pair]:
    return zip(removed, added, strict=True) if len(removed) == len(added) else ()


def _align(removed: Sequence[Line], added: Sequence[Line], common: frozenset[Replacement]) -> Iterator[Pair]:
    """Pair the lines that are equal but for white space and the common replacements, and then those between them."""
    if len(removed) + len(added) <= 2 or not (removed and added):
        yield from _pair_in_order(removed, added)
        return
    before = b"".join(apply(common, line.text).strip() + b"\n" for line in removed)
    after = b"".join(line.text.strip() + b"\n" for line in added)
    gone, came = changed_lines(before, after)
    same_old = [index for index in range(len(removed)) if index not in gone]
    same_new = [index for index in range(len(added)) if index not in came]
    last_old = last_new = -1
    for old, new in [*zip(same_old, same_new, strict=False), (len(removed), len(added))]:
        yield from _pair_in_order(removed[last_old + 1 : old], added[last_new + 1 : new])
        yield from zip(removed[old : old + 1], added[new : new + 1], strict=False)
        last_old, last_new = old, new


def _edits(old: Line, new: Line) -> frozenset[Replacement]:
    """Guess the replacements that turned one line into the other."""
    edits = {shift} if (shift := _shift(old, new)) else set()
    before, after = ([EDGE, *TOKEN.findall(line.text.lstrip(b" \t")), EDGE] for line in (old, new))
    start = _shared_length(before, after)
    end = _shared_length(before[start:][::-1], after[start:][::-1])
    if len(before) == len(after):
        for differs, run in itertools.groupby(zip(before, after, strict=True), key=lambda pair: pair[0] != pair[1]):
            if differs:
                edits.add(Replacement(*map(b"".join, zip(*run, strict=True))))
    else:
        if not re.search(WORD, b"".join(before[start : len(before) - end])):
            # A token on each side says where a text was put in, or which of several commas or spaces is meant.
            start, end = start - 1, max(end - 1, 0)
            if before[start][:1].isalnum() and start + 1 < len(before) - end:
                start += 1  # a name before it would differ from line to line
        edits.add(Replacement(*(b"".join(tokens[start : len(tokens) - end]) for tokens in (before, after))))
    is_short = all(0 < len(edit.old) <= LONGEST_REPLACEMENT >= len(edit.new) for edit in edits)
    return frozenset(edits if is_short else ())


def _shared_length(one: Sequence[bytes], other: Sequence[bytes]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _shift(old: Line, new: Line) -> Replacement | None:
    """Return the replacement at the start of a line that gives it the other's indentation, if that differs."""
    before, after = old.indentation, new.indentation
    if before == after:
        return None
    if after.endswith(before):
        return Replacement(EDGE, EDGE + after.removesuffix(before))
    if before.endswith(after):
        return Replacement(EDGE + before.removesuffix(after), EDGE)
    return Replacement(EDGE + before, EDGE + after)


def _mark_moves(removed_runs: Sequence[list[Line]], added_runs: Sequence[list[Line]]) -> None:
    """Mark the blocks of added lines that repeat removed ones. Each removed line is used once."""
    sources: defaultdict[bytes, list[tuple[list[Line], int]]] = defaultdict(list)
    for run in reversed(removed_runs):
        for start in reversed(range(len(run) - FEWEST_MOVED_LINES + 1)):
            sources[_window(run, start)].append((run, start))
    for run in added_runs:
        for start, line in enumerate(run):
            if line.is_folded or not line.text.strip():
                continue
            candidates = sources.get(_window(run, start), [])
            while candidates and candidates[-1][0][candidates[-1][1]].is_folded:
                candidates.pop()
            moves = [_longest_move(*source, run, start) for source in reversed(candidates[-MOVE_CANDIDATES:])]
            move = max(moves, key=lambda move: len(move.added), default=None)
            if move and _is_worth_stating(move):
                for moved in (*move.removed, *move.added):
                    moved.move = move


def _window(run: Sequence[Line], start: int) -> bytes:
    return b"\n".join(line.text.lstrip(b" \t") for line in run[start : start + FEWEST_MOVED_LINES])


def _longest_move(removed: Sequence[Line], source: int, added: Sequence[Line], start: int) -> Move:
    shift = _shift(removed[source], added[start])
    length = 0
    while source + length < len(removed) and start + length < len(added):
        old, new = removed[source + length], added[start + length]
        expected = apply(frozenset([shift]), old.text) if shift and old.text else old.text
        if old.is_folded or new.is_folded or expected != new.text:
            break
        length += 1
    return Move(removed[source : source + length], added[start : start + length], shift)


def _is_worth_stating(move: Move) -> bool:
    size = sum(len(line.text) + 1 for line in move.added)
    return len(move.added) >= FEWEST_MOVED_LINES and size >= FEWEST_MOVED_BYTES
