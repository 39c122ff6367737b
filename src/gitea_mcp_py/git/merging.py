"""Merging without a work tree, and resolving what conflicts. Git does each merge."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import Edit, apply_edits
from gitea_mcp_py.git.markers import USUAL_LENGTH, markers_in
from gitea_mcp_py.git.mirror import Mirror, Person, TreeFile
from gitea_mcp_py.output.words import clip, decode, quoted, size

LONG_MARKER = 41
"""Git is asked for markers that no file holds by chance. They are shown with the usual seven characters."""
LARGEST_CONFLICTS = 10_000_000
"""All files together, with their markers."""
MOST_CONFLICTS = 300
NEXT_SIDE = {("", b"<"): "ours", ("ours", b"="): "theirs", ("theirs", b">"): ""}
LABELS = {b"<": b" ours", b">": b" theirs"}
NOBODY = Person("nobody", "nobody@localhost", "0 +0000")

MergeSide = Literal["ours", "theirs"]


class NoMerge(Failure):
    """One that cannot be made or shown here."""


@dataclass(frozen=True)
class Resolution:
    path: str
    take: MergeSide | None = None
    edits: Sequence[Edit] = ()


@dataclass(frozen=True)
class Conflict:
    path: str
    merged_path: str
    """Where git has put it: beside its path, if a folder is in the way."""
    sides: Mapping[MergeSide, TreeFile]
    mode: str
    marked: bytes
    """The text with long markers. Empty for a conflict that is not in the lines of a text."""
    about: str

    @cached_property
    def text(self) -> bytes:
        """As it is shown, and as edits see it."""
        pieces, done = [], 0
        for sign, start, end in markers_in(self.marked, LONG_MARKER):
            pieces += [self.marked[done:start], sign * USUAL_LENGTH, LABELS.get(sign, b"")]
            done = start + len(self.marked[start:end].rstrip(b"\r\n"))
        return b"".join([*pieces, self.marked[done:]])


@dataclass(frozen=True)
class Merged:
    tree: str
    """With markers in the files that conflict."""
    conflicts: Sequence[Conflict] = ()


async def merge(mirror: Mirror, ours: str, theirs: str) -> Merged:
    """Of two commits."""
    async with mirror.with_attributes(ours, b"* conflict-marker-size=%d\n" % LONG_MARKER) as git:
        output = await git.run("merge-tree", "--write-tree", "-z", ours, theirs, may_give=None)
    if "unrelated histories" in output.stderr:
        raise NoMerge(Code.INVALID, "The two have no commit in common, so they cannot be merged.")
    if output.status not in (0, 1) or not output.stdout:
        raise await mirror.git.failure("merge-tree", output.stderr)
    files, _, messages = output.stdout.decode(errors="surrogateescape").partition("\0\0")
    tree, *entries = files.rstrip("\0").split("\0")
    if not output.status:
        return Merged(tree)

    stages: defaultdict[str, dict[MergeSide, TreeFile]] = defaultdict(dict)
    for entry in entries:
        facts, _, path = entry.partition("\t")
        mode, sha, stage = facts.split()
        sides = stages[path]
        if stage != "1":
            sides["ours" if stage == "2" else "theirs"] = TreeFile(mode, sha)
    notes = _notes(messages.replace(ours, "ours").replace(theirs, "theirs"))
    if not stages:
        why = clip(" ".join(dict.fromkeys(notes.values())), 600)
        raise NoMerge(Code.CONFLICT, f"That merge needs a clone, so nothing was changed: {why}.")
    if len(stages) > MOST_CONFLICTS:
        raise _too_large(f"{len(stages)} files conflict")
    conflicts, room = [], LARGEST_CONFLICTS
    for path, sides in stages.items():
        conflicts.append(await _conflict(mirror, tree, path, sides, notes, (ours, theirs), room))
        room -= len(conflicts[-1].marked)
    return Merged(tree, conflicts)


async def merge_change(mirror: Mirror, onto: str, before: str | None, after: str | None) -> Merged:
    """Applies what changes from `before` to `after`. None is the empty tree.

    Git 2.39 cannot be told a merge base, so it is given three commits whose history implies that one.
    """

    async def stand_in(commit: str | None, *parents: str) -> str:
        tree = f"{commit}^{{tree}}" if commit else await mirror.git.text("mktree")
        return await mirror.new_commit(tree, parents, f"Stands for {commit}", NOBODY, NOBODY)

    base = await stand_in(before)
    return await merge(mirror, await stand_in(onto, base), await stand_in(after, base))


async def resolve(mirror: Mirror, merged: Merged, resolutions: Mapping[str, Resolution]) -> Merged:
    """What is left of the conflicts, each as it then stands."""
    changes: dict[str, TreeFile | None] = {}
    left = []
    for conflict in merged.conflicts:
        resolution = resolutions.get(conflict.path)
        if not resolution:
            left.append(conflict)
        elif not conflict.marked:
            changes |= await _whole_file(mirror, conflict, resolution)
        else:
            text = _resolved_text(conflict, resolution)
            if _has_markers(conflict, text):
                left.append(replace(conflict, marked=text, about="A marker is left after the edits"))
            else:
                changes[conflict.path] = TreeFile(conflict.mode, await mirror.store(text))
    if left or not changes:
        return Merged(merged.tree, left)
    tree = await mirror.changed_tree(merged.tree, changes)
    # Where renames collide, git merges twice, and a side itself holds the markers of the first merge.
    marked = await mirror.git.run("grep", "-l", "-z", "-F", "<" * LONG_MARKER, tree, "--", *changes, may_give=(0, 1))
    if marked.stdout:
        path = decode(marked.stdout.partition(b"\0")[0]).removeprefix(f"{tree}:")
        raise NoMerge(
            Code.CONFLICT, f"Nothing was written: {quoted(path)} conflicts in both its name and its lines. Use a clone."
        )
    return Merged(tree)


async def merge_texts(mirror: Mirror, base: bytes, first: bytes, second: bytes, *, keeps_both: bool) -> bytes | None:
    """None if they conflict."""
    with mirror.scratch() as folder:
        files = [folder / name for name in ("first", "base", "second")]
        for file, text in zip(files, (first, base, second), strict=True):
            file.write_bytes(text)
        options = ["--union"] if keeps_both else []
        output = await mirror.git.run("merge-file", "--stdout", *options, *map(str, files), may_give=None)
    return None if output.status else output.stdout


def _notes(messages: str) -> dict[str, str]:
    """What git says of each path that conflicts. A message is a count, as many paths, its kind and its text."""
    notes: dict[str, str] = {}
    fields = iter(messages.split("\0"))
    for count in itertools.takewhile(str.isdecimal, fields):
        *paths, kind, text = itertools.islice(fields, int(count) + 2)
        if kind.startswith("CONFLICT"):
            for path in paths:
                notes.setdefault(path, text.partition("  Version ")[0].strip().removesuffix("."))
    return notes


async def _conflict(
    mirror: Mirror,
    tree: str,
    merged_path: str,
    sides: Mapping[MergeSide, TreeFile],
    notes: Mapping[str, str],
    labels: Sequence[str],
    room: int,
) -> Conflict:
    path = re.sub(f"~(?:{'|'.join(labels)})$", "", merged_path)
    entry = await mirror.entry(tree, merged_path)
    marked = b""
    if (
        entry
        and len(sides) == 2
        and entry.mode.startswith("100")
        and entry.sha not in (side.sha for side in sides.values())
    ):
        if await mirror.size(entry.sha) > room:
            raise _too_large(f"{quoted(path)} conflicts")
        marked = await mirror.read(entry.sha)
    if b"<" * LONG_MARKER not in marked:
        marked = b""
    about = notes.get(path, "")
    return Conflict(path, merged_path, sides, entry.mode if entry else "", marked, "" if marked else about)


def _too_large(what: str) -> NoMerge:
    limit = f"{MOST_CONFLICTS} files or {size(LARGEST_CONFLICTS)}"
    return NoMerge(
        Code.TOO_LARGE, f"{what}, which passes the limit of {limit} in all. Nothing was changed: use a clone."
    )


async def _whole_file(mirror: Mirror, conflict: Conflict, resolution: Resolution) -> dict[str, TreeFile | None]:
    """A side that lacks the file deletes it."""
    if not resolution.take:
        raise Failure(Code.INVALID, f"{quoted(conflict.path)} has no markers to edit. Give take: ours or theirs.")
    taken = conflict.sides.get(resolution.take)
    if taken and resolution.edits:
        text = apply_edits(await mirror.read(taken.sha), resolution.edits, quoted(conflict.path))
        taken = TreeFile(taken.mode, await mirror.store(text))
    return {conflict.merged_path: None, conflict.path: taken} if taken else {conflict.merged_path: None}


def _resolved_text(conflict: Conflict, resolution: Resolution) -> bytes:
    text, length = conflict.marked, LONG_MARKER
    if resolution.edits or not resolution.take:
        text, length = apply_edits(conflict.text, resolution.edits, quoted(conflict.path)), USUAL_LENGTH
    if not resolution.take:
        return text
    kept, side, start = [], "", 0
    for marker in markers_in(text, length):
        if (side, marker.sign) in NEXT_SIDE:
            if side in ("", resolution.take):
                kept.append(text[start : marker.start])
            side, start = NEXT_SIDE[side, marker.sign], marker.end
    return text if side else b"".join([*kept, text[start:]])


def _has_markers(conflict: Conflict, text: bytes) -> bool:
    """A line such as ======= may be the file's own. Those stand beside the long markers, too."""
    own = Counter(marker.sign for marker in markers_in(conflict.marked))
    found = Counter(marker.sign for marker in markers_in(text))
    return bool(found - own)
