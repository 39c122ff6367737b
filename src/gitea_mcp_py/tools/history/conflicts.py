"""Shows merge conflicts, and applies the caller's resolutions."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.git.merging import (
    Conflict,
    MergeResult,
    Resolution,
    find_markers,
    resolve_conflicts,
    with_usual_markers,
)
from gitea_mcp_py.gitea.trees import clean_path
from gitea_mcp_py.output.report import Row, user_text
from gitea_mcp_py.output.words import clip, decode, fence, join_parts, list_some, one_line, quote_name
from gitea_mcp_py.toolkit import Call, Code, Failure

CONTEXT_LINES = 3
HOW_TO_RESOLVE = (
    'Give resolutions: for each path, take "ours", "theirs" or "both", or edits that change the text with its markers.'
)
NOT_AS_SHOWN = (
    "you were shown another conflict in this file, but not this one (call again if your choice holds for it too)"
)
Resolutions = Annotated[
    Sequence[Resolution],
    Field(description="Per file: take a side of its conflicting hunks or what both added, or edit the marked text"),
]


def conflict_rows(conflicts: Sequence[Conflict], job: str) -> list[Row]:
    """Return a row for each conflicting hunk, or for each file that conflicts as a whole.

    `job` names the update or the pick, so that a later resolution of it can be compared with what was shown.
    """
    rows = []
    for conflict in conflicts:
        first, *others = _rows_of(conflict)
        rows += [replace(first, shows=first.shows._replace(facts=_facts_of(conflict, job))), *others]
    return rows


def _rows_of(conflict: Conflict) -> list[Row]:
    heading = f"Conflict in {one_line(conflict.path)}"
    if conflict.marked_text:
        return [
            user_text(join_parts(f"{heading} from line {first}", conflict.description), text)
            for first, text in _conflict_hunks(conflict.marked_text)
        ]
    only_side = f"Only {next(iter(conflict.sides))} has this file." if len(conflict.sides) == 1 else ""
    return [Row(join_parts(heading, one_line(conflict.description), only_side, by=". "))]


def _facts_of(conflict: Conflict, job: str) -> tuple[str, ...]:
    """Name a conflict for the session's record: first by its path, and then by what its hunks hold."""
    text = conflict.marked_text
    markers = itertools.pairwise(find_markers(text))
    sides = [text[one.end : following.start] for one, following in markers if one.sign != b">"]
    # Where renames collide, a side is a file that git has made up, and that differs each time.
    versions = sorted(conflict.sides.items()) if "rename/" not in conflict.description else ()
    content = hashlib.sha256(b"\0".join(sides)).hexdigest() if text else versions
    return f"conflict {job.lower()} {conflict.path}", f"conflict {conflict.path} {content}"


def conflict_error(call: Call, conflicts: Sequence[Conflict], job: str, what: str, ours: str, theirs: str) -> Failure:
    """Return an error that names every conflicting file, and shows as many conflicts as fit the output budget."""
    budget = call.settings.max_output_bytes
    call.error_shows.extend(fact for conflict in conflicts for fact in _facts_of(conflict, job))
    paths = list_some([conflict.path for conflict in conflicts], 50)
    text = f"Nothing was written: {what} conflicts in {paths}. ours is {ours}, and theirs is {theirs}. {HOW_TO_RESOLVE}"
    for row in conflict_rows(conflicts, job):
        shown = join_parts(row.text, fence(clip(row.body, budget // 2)) if row.body else "", by="\n")
        if len(f"{text}{shown}".encode()) > budget - 300:
            return Failure(Code.CONFLICT, f"{text}\n(More follow. They are shown once these are resolved.)")
        text += f"\n{shown}"
    return Failure(Code.CONFLICT, text)


class PendingResolutions:
    """The caller's resolutions. Each conflict uses the next one for its path. A final `take` can be used repeatedly."""

    def __init__(self, resolutions: Sequence[Resolution], job: str) -> None:
        self.job = job
        self._by_path: defaultdict[str, list[Resolution]] = defaultdict(list)
        self._used: set[str] = set()
        for resolution in resolutions:
            if not (resolution.take or resolution.edits):
                raise Failure(Code.INVALID, f"The resolution of {quote_name(resolution.path)} needs take or edits.")
            self._by_path[clean_path(resolution.path)].append(resolution)

    @property
    def texts(self) -> list[str]:
        """Return the new text that the resolutions add."""
        return [
            edit.new_string for found in self._by_path.values() for resolution in found for edit in resolution.edits
        ]

    async def apply(self, call: Call, clone: Clone, merged: MergeResult) -> MergeResult:
        """Resolve what the caller has decided on. No side is dropped from a conflict other than the shown one."""
        chosen, conflicts = {}, list(merged.conflicts)
        for place, conflict in enumerate(conflicts):
            if not (waiting := self._by_path.get(conflict.path)):
                continue
            has_seen_one, has_seen_this = await call.reads.which_were_shown(_facts_of(conflict, self.job))
            if waiting[0].take in ("ours", "theirs") and has_seen_one and not has_seen_this:
                conflicts[place] = replace(conflict, description=join_parts(conflict.description, NOT_AS_SHOWN))
            else:
                chosen[conflict.path] = waiting.pop(0) if len(waiting) > 1 or waiting[0].edits else waiting[0]
        self._used.update(chosen)
        return await resolve_conflicts(clone, replace(merged, conflicts=conflicts), chosen)

    def require_all_used(self) -> None:
        for path, waiting in self._by_path.items():
            if path not in self._used or any(resolution.edits for resolution in waiting):
                raise Failure(
                    Code.INVALID,
                    f"{quote_name(path)} has no conflict for its resolution, so nothing was written. Leave that out.",
                )


def _conflict_hunks(text: bytes) -> Iterator[tuple[int, str]]:
    """Yield the first line number and the text of each conflict, with a few lines of context."""
    ends: dict[int, int] = {}
    start, is_inside = -1, False
    for marker in find_markers(text):
        first, last = _context_range(text, marker.start)
        if not is_inside and first > ends.get(start, -1):
            start = first
        ends[start] = last
        if marker.sign in (b"<", b">"):
            is_inside = marker.sign == b"<"
    if is_inside:
        ends[start] = len(text)
    number, counted = 1, 0
    for start, end in ends.items():
        number, counted = number + text.count(b"\n", counted, start), start
        yield number, decode(with_usual_markers(text[start:end])).replace("\r\n", "\n").removesuffix("\n")


def _context_range(text: bytes, line_start: int) -> tuple[int, int]:
    start = end = line_start
    for _ in range(CONTEXT_LINES):
        start = text.rfind(b"\n", 0, max(start - 1, 0)) + 1
    for _ in range(CONTEXT_LINES + 1):
        end = text.find(b"\n", end) + 1 or len(text)
    return start, end
