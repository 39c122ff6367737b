"""Shows a large diff folded: generated files by name, and what is mechanical once."""

import asyncio
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

from pydantic import Field

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.git.attributes import ATTRIBUTES_FILE, Attributes
from gitea_mcp_py.git.diffs import FileDiff, format_ranges
from gitea_mcp_py.git.folding import EDGE, WORD, Fold, Line, Move, Replacement, apply, fold, pattern_of
from gitea_mcp_py.git.generated import HEADER_LINES, kind_of_generated, named_files
from gitea_mcp_py.gitea.trees import read_small_file
from gitea_mcp_py.output.report import Row, as_rows
from gitea_mcp_py.output.words import clip, compact_json, decode, join_parts, list_some, one_line, plural
from gitea_mcp_py.toolkit import Repo

SMALL_DIFF = 20_000
LARGEST_TO_FOLD = 5_000_000
SHORT_FILE = 2_000
CONTEXT = 2
FILES_TO_SEARCH = 100
RENAMES_TO_SEARCH = 20
LEFTOVERS_SHOWN = 5
NAME = re.compile(rb"(?!\d)" + WORD + b"{2}")
FOLDED = (
    "Folded, with every other changed line shown. full gives the plain diff. "
    '"~" marks a line that only replacements changed, which its file\'s heading lists.'
)

Full = Annotated[bool, Field(description="Do not fold a large diff")]


class Sides(NamedTuple):
    """The commits that a diff compares."""

    repo: Repo
    old: str
    new: str

    async def read(self, commit: str, path: str) -> bytes | None:
        return await read_small_file(self.repo, commit, path)


class Folded(NamedTuple):
    opening: Sequence[Row] = ()
    rows: Mapping[str, Row] = {}
    """The rows that replace those of the plain diff, by path."""


class DiffFile(NamedTuple):
    outline: FileDiff
    size: int
    read: Callable[[int], FileDiff]
    """Returns the file with about this many bytes of its hunks."""

    @classmethod
    def of(cls, file: FileDiff) -> Self:
        return cls(file, len(file.hunks), lambda size: replace(file, hunks=file.hunks[:size]))


async def fold_files(sides: Sides, files: Sequence[DiffFile], glob: str, *, is_first_page: bool) -> Folded:
    """Fold the files of a large diff. A small one stays as it is."""
    if sum(file.size for file in files) <= SMALL_DIFF:
        return Folded()
    # The old side decides what is generated, so that a change cannot mark its own files.
    attributes = Attributes({ATTRIBUTES_FILE: await sides.read(sides.old, ATTRIBUTES_FILE) or b""})
    rows, sources = await asyncio.to_thread(_set_generated_aside, files, attributes, glob)
    found = await asyncio.to_thread(fold, sources)
    rows |= {file.path: _closed_row(file, "") for file in sources if _is_only_deleted(file, found, glob)}
    sources = [file for file in sources if file.path not in rows]
    if not rows and not any(line.is_folded for lines in found.files.values() for line in lines):
        return Folded()
    names = {replacement: f"R{number}" for number, (replacement, _) in enumerate(found.counts.most_common(), 1)}
    rows |= await asyncio.to_thread(lambda: {file.path: _file_row(file, found, names) for file in sources})
    if not is_first_page:
        return Folded((), rows)
    leftovers = await _describe_leftovers(sides, sources, found, names)
    return Folded([Row(FOLDED), *_replacement_rows(found, names), *as_rows(*leftovers)], rows)


def _set_generated_aside(
    files: Sequence[DiffFile], attributes: Attributes, glob: str
) -> tuple[dict[str, Row], list[FileDiff]]:
    """Return a row for each generated file that the glob does not name, and the files to fold."""
    entries = Counter(file.outline.path for file in files)
    files = [file for file in files if entries[file.outline.path] == 1]  # a file that became a link has two
    kinds = {
        file.outline.path: _kind(file, attributes) if file.size > SHORT_FILE else "" for file in files if file.size
    }
    closed = {path for path, kind in kinds.items() if kind} - named_files(glob, kinds)
    closed = set() if glob and all(kinds.values()) else closed
    rows, sources, room = {}, [], LARGEST_TO_FOLD
    for file in files:
        if (path := file.outline.path) in closed:
            rows[path] = _closed_row(file.outline, kinds[path])
        elif 0 < file.size <= room:
            sources.append(file.read(file.size))
            room -= file.size
    return rows, sources


def _is_only_deleted(file: FileDiff, found: Fold, glob: str) -> bool:
    """Return whether a long file is simply gone. If a part of it moved, the rest shows what was lost on the way."""
    is_long = file.status == "deleted" and len(file.hunks) > SHORT_FILE
    return is_long and not glob and not any(line.move for line in found.files[file.path])


def _closed_row(file: FileDiff, kind: str) -> Row:
    return Row(f"File {file.summary}: {join_parts(kind, 'glob opens it')}", name=file.path)


def _kind(file: DiffFile, attributes: Attributes) -> str:
    """Say what sort of generated file it is, both before the change and after it, or return ""."""
    outline, start = file.outline, list(file.read(2_000).lines())
    before = b"\n".join(text[1:] for old, _, text in start if 0 < old <= HEADER_LINES)
    after = b"\n".join(text[1:] for _, new, text in start if 0 < new <= HEADER_LINES)
    # Anyone can give a new file a header. That is believed only of a page of documentation.
    if outline.status == "deleted" or (outline.status == "added" and outline.path.endswith(".html")):
        before = after = before or after
    sides = ((outline.old_path or outline.path, before), (outline.path, after))
    kinds = [kind_of_generated(path, top, attributes) for path, top in sides]
    if all(kinds):
        return f"a {kinds[-1]} file"
    return "marked -diff" if all(attributes.is_marked_binary(path) for path, _ in sides) else ""


def _replacement_rows(found: Fold, names: Mapping[Replacement, str]) -> Iterator[Row]:
    paths: defaultdict[Replacement, set[str]] = defaultdict(set)
    examples: dict[Replacement, Line] = {}
    for line in itertools.chain(*found.files.values()):
        for replacement in line.replacements if line.new else ():
            paths[replacement].add(line.path)
            examples.setdefault(replacement, line)
    for replacement, name in names.items():
        extent = f"in {plural(found.counts[replacement], 'line')} of {plural(len(paths[replacement]), 'file')}"
        example = f", as in {_quote(examples[replacement].text.strip(), 100)}" if replacement.old.strip() else ""
        yield Row(f"{name}: {_describe(replacement)} {extent}{example}")


def _describe(replacement: Replacement) -> str:
    old, new = replacement
    edges = [name for name, is_at in (("start", old[:1] == EDGE), ("end", old[1:].endswith(EDGE))) if is_at]
    where = f" at the {' and '.join(edges)}" if edges else ""
    return f"{_quote(old.strip(EDGE))} to {_quote(new.strip(EDGE))}{where}"


def _quote(text: bytes, longest: int = 1_000) -> str:
    return compact_json(clip(decode(text), longest))


def _file_row(file: FileDiff, found: Fold, names: Mapping[Replacement, str]) -> Row:
    """Show the changed lines that nothing explains, with their context, and name the lines of each replacement."""
    lines = found.files[file.path]
    numbers: defaultdict[Replacement, list[int]] = defaultdict(list)
    for line in lines:
        for replacement in line.replacements if line.new else ():
            numbers[replacement].append(line.new)
    replaced = [f"{names[one]} in {format_ranges(numbers[one])}" for one in sorted(numbers, key=names.__getitem__)]
    heading = join_parts(f"File {file.summary}", "; ".join(replaced), by=": ")
    shown = (_numbered(line) for hunk in _hunks(lines) for line in _lines_to_show(hunk))
    return Row(heading, file.body(shown), name=file.path)


def _hunks(lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    starts = [index for index, line in enumerate(lines) if not line.sign and line.text.startswith(b"@@")]
    return (lines[start:end] for start, end in itertools.pairwise([*starts, len(lines)]))


def _lines_to_show(hunk: Sequence[Line]) -> Iterator[Line]:
    """Yield the lines of a hunk that need reading, and those near them. A moved block is one line."""
    header, *lines = (
        line
        for line in hunk
        if not (line.replacements and line.old)
        and not (line.move and line not in (line.move.added[0], line.move.removed[0]))
    )
    changed = [index for index, line in enumerate(lines) if line.sign in (b"-", b"+") and not line.replacements]
    near = {index + distance for index in changed for distance in range(-CONTEXT, CONTEXT + 1)}
    for index, line in enumerate(lines):
        if index in near:
            if index - 1 not in near or not index:
                yield header
                header = Line(line.path, 0, 0, b"@@")
            yield line


def _numbered(line: Line) -> tuple[int, int, bytes]:
    if line.move:
        return 0, 0, _describe_move(line.move, line).encode()
    return line.old, line.new, (b"~" if line.replacements else line.sign) + line.text


def _describe_move(move: Move, first: Line) -> str:
    """State a move at its source, or with its first line at its destination."""
    source = f"{move.removed[0].old}-{move.removed[-1].old}"
    destination = f"{move.added[0].new}-{move.added[-1].new}"
    other = move.removed[0] if first.new else move.added[0]
    path = f"{one_line(other.path)}:" if other.path != first.path else ""
    if not first.new:
        return f"Old {source} moved to {path}{destination}"
    shift = f" with {_describe(move.shift)}" if move.shift else ""
    return f"New {destination} moved from old {path}{source}{shift}: {_quote(first.text.strip(), 60)}"


async def _describe_leftovers(
    sides: Sides, files: Sequence[FileDiff], found: Fold, names: Mapping[Replacement, str]
) -> list[str]:
    """Look in the changed files for names that a replacement has left behind."""
    renames = [one for one in names if NAME.match(one.old) and EDGE not in one.old]
    if not renames:
        return []
    touched = {path for path, lines in found.files.items() if any(line.replacements for line in lines)}
    paths = sorted((file.path for file in files if file.status != "deleted"), key=lambda path: path not in touched)
    read = await gather_all(sides.read(sides.new, path) for path in paths[:FILES_TO_SEARCH])
    texts = {path: text for path, text in zip(paths, read, strict=False) if text is not None}
    sentences = []
    for rename in renames[:RENAMES_TO_SEARCH]:
        places = await asyncio.to_thread(_find_leftovers, rename, texts)
        # A word that mostly stays was not renamed, and its other places say nothing.
        listed = f": {list_some(places, LEFTOVERS_SHOWN)}" if len(places) <= found.counts[rename] else ""
        sentences += [f"{names[rename]} was not made in {plural(len(places), 'line')}{listed}"] if places else []
    unread, more = len(paths) - len(texts), renames[RENAMES_TO_SEARCH:]
    if left_out := join_parts(plural(unread, "file") if unread else "", f"{names[more[0]]} and later" if more else ""):
        sentences.append(f"Not searched for places that were left: {left_out}.")
    return sentences


def _find_leftovers(rename: Replacement, texts: Mapping[str, bytes]) -> list[str]:
    pattern, places = pattern_of(frozenset([rename])), []
    # The new text may hold the old one, as when "name" became "self.name".
    done = frozenset([Replacement(rename.new, b" ")] if rename.old in rename.new else [])
    for path, text in texts.items():
        for number, line in enumerate(text.split(b"\n") if rename.old in text else (), 1):
            if rename.old in line and pattern.search(apply(done, line)):
                places.append(f"{one_line(path)}:{number} {_quote(line.strip(), 80)}")
    return places
