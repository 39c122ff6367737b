"""Merging without a work tree, and resolving what conflicts. Git does each merge."""

import io
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import re2

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.clone import Clone, Person, TreeFile
from gitea_mcp_py.git.diffs import changed_lines
from gitea_mcp_py.output.words import clip, decode, format_size, quote_name
from gitea_mcp_py.text.edits import Edit, apply_edits

USUAL_MARKER_LENGTH = 7

LONG_MARKER = 211
"""Git is asked for markers that are longer than any heading's underline. They are shown with the usual length."""
MARKER_LINE = re.compile(rb"(?m)^(?:<{%d}|\|{%d}|={%d}|>{%d})(?:[ \r]|$)" % ((LONG_MARKER,) * 4))
MAX_CONFLICT_BYTES = 10_000_000
"""For all conflicting files together, including their markers."""
MAX_CONFLICTS = 300
LABELS = {b"<": b" ours", b">": b" theirs"}
NOBODY = Person("nobody", "nobody@localhost", "0 +0000")

MergeSide = Literal["ours", "theirs"]


class Marker(NamedTuple):
    sign: bytes
    """One of < | = >"""
    start: int
    end: int
    """The offset just after the marker's line break."""


class UnsupportedMerge(Failure):
    """A merge that cannot be made or shown without a work tree."""


@dataclass(frozen=True)
class Resolution:
    path: str
    take: Literal["ours", "theirs", "both"] | None = None
    edits: Sequence[Edit] = ()


@dataclass(frozen=True)
class Conflict:
    stored_path: str
    """The path as git has it, with a surrogate for each byte that is not UTF-8."""
    merged_path: str
    """The file's path in the merged tree. It differs from `stored_path` if a folder of that name is in the way."""
    sides: Mapping[MergeSide, TreeFile]
    mode: str
    marked_text: bytes
    """The text with long markers. Empty for a conflict that is not in the lines of a text."""
    description: str
    base: str = ""
    """The SHA of the file that both sides started from."""

    @property
    def path(self) -> str:
        """Return the path as it is shown, and as a resolution names it."""
        return decode(self.stored_path.encode(errors="surrogateescape"))

    @property
    def text(self) -> bytes:
        """Return the text as it is shown."""
        return with_usual_markers(self.marked_text)


@dataclass(frozen=True)
class MergeResult:
    tree: str
    """The merged tree. Files that conflict have markers in them."""
    conflicts: Sequence[Conflict] = ()


async def merge(clone: Clone, ours: str, theirs: str) -> MergeResult:
    """Merge two commits, and return the tree and any conflicts."""
    async with clone.with_attributes(ours, b"* conflict-marker-size=%d\n" % LONG_MARKER) as git:
        output = await git.run("merge-tree", "--write-tree", "-z", ours, theirs, ok_statuses=None)
    if "unrelated histories" in output.stderr:
        raise UnsupportedMerge(Code.INVALID, "The two have no commit in common, so they cannot be merged.")
    if output.status not in (0, 1) or not output.stdout:
        raise await clone.git.failure("merge-tree", output.stderr)
    files, _, messages = output.stdout.decode(errors="surrogateescape").partition("\0\0")
    tree, *entries = files.rstrip("\0").split("\0")
    if not output.status:
        return MergeResult(tree)

    stages: defaultdict[str, dict[MergeSide, TreeFile]] = defaultdict(dict)
    bases = {}
    for entry in entries:
        facts, _, path = entry.partition("\t")
        mode, sha, stage = facts.split()
        sides = stages[path]
        if stage == "1":
            bases[path] = sha
        else:
            sides["ours" if stage == "2" else "theirs"] = TreeFile(mode, sha)
    notes = _parse_conflict_messages(messages.replace(ours, "ours").replace(theirs, "theirs"))
    if not stages:
        why = clip(" ".join(dict.fromkeys(notes.values())), 600)
        raise UnsupportedMerge(Code.CONFLICT, f"That merge needs a clone, so nothing was changed: {why}.")
    if len(stages) > MAX_CONFLICTS:
        raise _too_large_error(f"{len(stages)} files conflict")
    conflicts, budget = [], MAX_CONFLICT_BYTES
    for path, sides in stages.items():
        conflict = await _read_conflict(clone, tree, path, sides, notes, (ours, theirs), budget)
        conflicts.append(replace(conflict, base=bases.get(path, "")))
        budget -= len(conflicts[-1].marked_text)
    return MergeResult(tree, conflicts)


async def merge_change(clone: Clone, onto: str, before: str | None, after: str | None) -> MergeResult:
    """Apply the change from `before` to `after` onto another tree. None stands for the empty tree.

    Git 2.39 cannot be told a merge base, so it is given three commits whose history implies the right one.
    """

    async def placeholder_commit(commit: str | None, *parents: str) -> str:
        tree = f"{commit}^{{tree}}" if commit else await clone.git.text("mktree")
        return await clone.new_commit(tree, parents, f"Stands for {commit}", NOBODY, NOBODY)

    base = await placeholder_commit(before)
    return await merge(clone, await placeholder_commit(onto, base), await placeholder_commit(after, base))


async def as_if_merged(clone: Clone, base: str, heads: Sequence[str]) -> str:
    """Return a commit with the base's files, whose history also has these heads. Git then knows what the base has."""
    if not heads:
        return base
    return await clone.new_commit(f"{base}^{{tree}}", [base, *heads], f"Stands for {base}", NOBODY, NOBODY)


async def rebase(clone: Clone, head: str, onto: str, committer: Person = NOBODY) -> str | None:
    """Replay commits as `git rebase` does, and return the new head. Return None if that would stop at a conflict."""
    for commit in await clone.commits_to_rebase(head, onto):
        parent = next(iter(commit.parents), None)
        try:
            merged = await merge_change(clone, onto, parent, commit.sha)
        except UnsupportedMerge:
            return None
        if merged.conflicts:
            return None
        was_empty = parent is not None and await clone.tree(parent) == await clone.tree(commit.sha)
        if was_empty or merged.tree != await clone.tree(onto):
            onto = await clone.new_commit(merged.tree, [onto], commit.message, commit.author, committer)
    return onto


async def rebased_tree(clone: Clone, head: str, onto: str) -> str | None:
    rebased = await rebase(clone, head, onto)
    return await clone.tree(rebased) if rebased else None


async def resolve_conflicts(clone: Clone, merged: MergeResult, resolutions: Mapping[str, Resolution]) -> MergeResult:
    """Apply the resolutions, and return the new tree or the conflicts that remain."""
    changes: dict[str, TreeFile | None] = {}
    left = []
    for conflict in merged.conflicts:
        resolution = resolutions.get(conflict.path)
        if not resolution:
            left.append(conflict)
        elif not conflict.marked_text:
            changes |= await _resolve_whole_file(clone, conflict, resolution)
        else:
            text = await _resolve_text(clone, conflict, resolution)
            if any(find_markers(text)):
                left.append(replace(conflict, marked_text=text, description="A marker is left after the edits"))
            else:
                changes[conflict.stored_path] = TreeFile(conflict.mode, await clone.write_blob(text))
    if left or not changes:
        return MergeResult(merged.tree, left)
    tree = await clone.write_tree(merged.tree, changes)
    # Where renames collide, git merges twice, and a side itself holds the markers of the first merge.
    marked = await clone.git.run("grep", "-l", "-z", "-F", "<" * LONG_MARKER, tree, "--", *changes, ok_statuses=(0, 1))
    if marked.stdout:
        path = decode(marked.stdout.partition(b"\0")[0]).removeprefix(f"{tree}:")
        raise UnsupportedMerge(
            Code.CONFLICT,
            f"Nothing was written: {quote_name(path)} conflicts in both its name and its lines. Use a clone.",
        )
    return MergeResult(tree)


async def merge_texts(clone: Clone, base: bytes, first: bytes, second: bytes, *, keeps_both: bool) -> bytes | None:
    """Merge two versions of a text. Return None if they conflict."""
    status, text = await _merge_file(clone, (first, base, second), ["--union"] if keeps_both else [])
    return None if status else text


async def _merge_file(clone: Clone, texts: Sequence[bytes], options: Sequence[str]) -> tuple[int, bytes]:
    with clone.temporary_folder() as folder:
        files = [folder / name for name in ("first", "base", "second")]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text)
        output = await clone.git.run("merge-file", "--stdout", *options, *map(str, files), ok_statuses=None)
    return output.status, output.stdout


def _parse_conflict_messages(messages: str) -> dict[str, str]:
    """Return git's message for each conflicting path. Each is a count, that many paths, a kind and a text."""
    notes: dict[str, str] = {}
    fields = iter(messages.split("\0"))
    for count in itertools.takewhile(str.isdecimal, fields):
        *paths, kind, text = itertools.islice(fields, int(count) + 2)
        if kind.startswith("CONFLICT"):
            for path in paths:
                notes.setdefault(path, text.partition("  Version ")[0].strip().removesuffix("."))
    return notes


async def _read_conflict(
    clone: Clone,
    tree: str,
    merged_path: str,
    sides: Mapping[MergeSide, TreeFile],
    notes: Mapping[str, str],
    labels: Sequence[str],
    budget: int,
) -> Conflict:
    """Describe one conflicting path, with its marked text if its lines conflict."""
    path = re.sub(f"~(?:{'|'.join(labels)})$", "", merged_path)
    entry = await clone.entry(tree, merged_path)
    marked = b""
    if (
        entry
        and len(sides) == 2
        and entry.mode.startswith("100")
        and entry.sha not in (side.sha for side in sides.values())
    ):
        if await clone.blob_size(entry.sha) > budget:
            raise _too_large_error(f"{quote_name(path)} conflicts")
        marked = await clone.read_blob(entry.sha)
    if b"<" * LONG_MARKER not in marked:
        marked = b""
    about = decode(notes.get(path, "").encode(errors="surrogateescape"))
    return Conflict(path, merged_path, sides, entry.mode if entry else "", marked, "" if marked else about)


def _too_large_error(what: str) -> UnsupportedMerge:
    limit = f"{MAX_CONFLICTS} files or {format_size(MAX_CONFLICT_BYTES)}"
    return UnsupportedMerge(
        Code.TOO_LARGE, f"{what}, which exceeds the limit of {limit} in all. Nothing was changed: use a clone."
    )


async def _resolve_whole_file(clone: Clone, conflict: Conflict, resolution: Resolution) -> dict[str, TreeFile | None]:
    """Resolve a conflict that has no markers by taking one side. If that side lacks the file, it is deleted."""
    if resolution.take is None or resolution.take == "both":
        raise Failure(Code.INVALID, f"{quote_name(conflict.path)} has no markers to edit. Give take: ours or theirs.")
    taken = conflict.sides.get(resolution.take)
    if taken and resolution.edits:
        text = apply_edits(await clone.read_blob(taken.sha), resolution.edits, quote_name(conflict.path))
        taken = TreeFile(taken.mode, await clone.write_blob(text))
    return {conflict.merged_path: None, conflict.stored_path: taken} if taken else {conflict.merged_path: None}


async def _resolve_text(clone: Clone, conflict: Conflict, resolution: Resolution) -> bytes:
    """Apply a resolution's edits, and then keep its chosen side of each remaining hunk."""
    if resolution.take == "both":
        text = await _take_both(clone, conflict, may_repeat=bool(resolution.edits))
        return apply_edits(text, resolution.edits, quote_name(conflict.path)) if resolution.edits else text
    text = conflict.marked_text
    if resolution.edits:
        text = _edit_marked_text(text, resolution.edits, quote_name(conflict.path))
    if not resolution.take:
        return text
    ends_in_hunk = text.rstrip(b"\r\n").rpartition(b"\n")[2].startswith(b">" * LONG_MARKER)
    text = _take_side(text, resolution.take)
    # Git ends each side with a line break before the next marker, even if the file had none.
    if ends_in_hunk and not (await clone.read_blob(conflict.sides[resolution.take].sha)).endswith(b"\n"):
        return re.sub(rb"\r?\n\Z", b"", text)
    return text


def _edit_marked_text(marked_text: bytes, edits: Sequence[Edit], name: str) -> bytes:
    """Apply edits to the text as it is shown, and make those of git's markers that remain long again.

    As it is shown, a marker looks like an example of one in the file's own text, so each is followed by its line.
    """
    text = with_usual_markers(marked_text)
    lines = apply_edits(text, edits, name).split(b"\n")
    markers = {number for number, line in enumerate(marked_text.split(b"\n")) if MARKER_LINE.match(line)}
    for edit in edits:
        before, text = text, apply_edits(text, [edit], name)
        markers = _follow_markers(markers, before, text, _changed_lines(before, edit, name))
    for number in markers:
        lines[number] = lines[number][:1] * (LONG_MARKER - USUAL_MARKER_LENGTH) + lines[number]
    return b"\n".join(lines)


def _changed_lines(text: bytes, edit: Edit, name: str) -> Iterator[tuple[range, range]]:
    """Yield the numbers of the lines that each match of an edit touches, before the edit and after it."""
    sign = "<" * LONG_MARKER
    *gaps, _ = apply_edits(text, [replace(edit, new_string=sign)], name).split(sign.encode())
    last_line = 0 if edit.old_string.endswith("\n") and edit.new_string[-1:] in ("", "\n") else 1
    old_end = new_end = 0
    for gap in gaps:
        old_start, new_start = old_end + gap.count(b"\n"), new_end + gap.count(b"\n")
        old_end, new_end = old_start + edit.old_string.count("\n"), new_start + edit.new_string.count("\n")
        yield range(old_start, old_end + last_line), range(new_start, new_end + last_line)


def _follow_markers(markers: set[int], before: bytes, after: bytes, changes: Iterable[tuple[range, range]]) -> set[int]:
    """Return the line numbers that the markers have after an edit."""
    old, new = ([line.removesuffix(b"\r") for line in text.split(b"\n")] for text in (before, after))
    followed: set[int] = set()
    done = shift = 0
    for old_part, new_part in [*changes, (range(len(old), len(old)), range(len(new), len(new)))]:
        kept = markers.intersection(range(done, old_part.start))
        followed |= {number + shift for number in kept if new[number + shift] == old[number]}
        for line in {old[number] for number in markers.intersection(old_part)}:
            were = [number for number in old_part if old[number] == line]
            are = [number for number in new_part if new[number] == line]
            if len(are) == len(were):
                followed |= {now for was, now in zip(were, are, strict=True) if was in markers}
            elif len(are) > len(set(were) - markers):  # more of them than the file's own text had
                followed |= set(are)
        done, shift = old_part.stop, new_part.stop - old_part.stop
    return followed


def _take_side(text: bytes, side: MergeSide) -> bytes:
    """Replace each hunk with one of its sides. A hunk that has a second line of ======= is ambiguous, and stays."""
    kept, done = [], 0
    markers = list(find_markers(text))
    for opening, middle, closing in zip(markers, markers[1:], markers[2:], strict=False):
        if (opening.sign, middle.sign, closing.sign) == (b"<", b"=", b">"):
            chosen = text[opening.end : middle.start] if side == "ours" else text[middle.end : closing.start]
            kept += [text[done : opening.start], chosen]
            done = closing.end
    return b"".join([*kept, text[done:]])


async def _take_both(clone: Clone, conflict: Conflict, *, may_repeat: bool) -> bytes:
    """Keep our lines in each hunk, followed by those that the other side added. What either side removed stays out."""
    shas = (conflict.sides["ours"].sha, conflict.base, conflict.sides["theirs"].sha)
    texts = [await clone.read_blob(sha) if sha else b"" for sha in shas]
    # In any other style, git moves the lines that both sides added out of the hunk, so they would be kept only once.
    _, text = await _merge_file(clone, texts, ["--diff3", f"--marker-size={LONG_MARKER}"])
    if not text:
        raise UnsupportedMerge(Code.CONFLICT, f"Git cannot keep both sides of {quote_name(conflict.path)}. Give edits.")
    kept, done, markers = [], 0, list(find_markers(text))
    for hunk in (markers[start : start + 4] for start in range(0, len(markers), 4)):
        ours, base, theirs = (text[one.end : following.start] for one, following in itertools.pairwise(hunk))
        (we_removed, we_added), (they_removed, they_added) = changed_lines(base, ours), changed_lines(base, theirs)
        if not may_repeat:
            _refuse_shared_statement(conflict, _lines_at(ours, we_added) & _lines_at(theirs, they_added))
        old_lines = (index for index in itertools.count() if index not in we_removed)
        kept.append(text[done : hunk[0].start])
        for index, line in enumerate(io.BytesIO(ours)):
            kept += [line] if index in we_added or next(old_lines) not in they_removed else []
        kept += [line for index, line in enumerate(io.BytesIO(theirs)) if index in they_added]
        done = hunk[-1].end
    return b"".join([*kept, text[done:]])


def _lines_at(text: bytes, indexes: Collection[int]) -> set[bytes]:
    return {line.rstrip() for index, line in enumerate(io.BytesIO(text)) if index in indexes}


def _refuse_shared_statement(conflict: Conflict, shared: Iterable[bytes]) -> None:
    """Refuse if both sides added one line at the left margin. An import is wanted once, but a comment may not be.

    A brace, a decorator or an indented line belongs to a block, so each side keeps its own.
    """
    for line in sorted(map(decode, shared)):
        if not line.startswith((" ", "\t", "@")) and any(map(str.isalnum, line)):
            problem = f"both sides add {quote_name(clip(line, 80))} to {quote_name(conflict.path)}"
            raise Failure(
                Code.CONFLICT, f"Nothing was written: {problem}, and it may be meant once or twice. Give edits."
            )


def with_usual_markers(marked_text: bytes) -> bytes:
    """Return a text with markers of the usual length. This is what the caller sees and edits."""
    pieces, done = [], 0
    for sign, start, end in find_markers(marked_text):
        pieces += [marked_text[done:start], sign * USUAL_MARKER_LENGTH, LABELS.get(sign, b"")]
        done = start + len(marked_text[start:end].rstrip(b"\r\n"))
    return b"".join([*pieces, marked_text[done:]])


def find_markers(text: bytes) -> Iterator[Marker]:
    """Find git's long markers in a text. This uses RE2, which lets other calls run while it scans."""
    for found in re2.finditer(MARKER_LINE.pattern, text):
        start = found.start()
        yield Marker(text[start : start + 1], start, text.find(b"\n", start) + 1 or len(text))
