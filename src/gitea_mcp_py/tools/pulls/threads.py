"""A pull request's line comments, which Gitea hands out only review by review.

Forgejo stores a comment under the number that its line had in the commit that wrote the line. The quoted hunk is then
the only thing that tells where the comment stands in the diff.
"""

import asyncio
import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.git.diffs import FileDiff, Side, diff_bytes
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.models import Pull, Review, ReviewComment
from gitea_mcp_py.gitea.pulls import changed_files
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.gitea.trees import LARGEST_INLINE_BLOB, find_entry, read_blob, read_small_file
from gitea_mcp_py.output.words import clip, decode, one_line
from gitea_mcp_py.toolkit import Repo

LINES_SHOWN = 3
HUNK_HEADER = re.compile(r"@@ -(?P<old>\d+)(?:,(?P<old_count>\d+))? \+(?P<new>\d+)(?:,(?P<new_count>\d+))?")


class DiffLine(NamedTuple):
    path: str
    side: Side
    line: int

    def with_body(self, body: str) -> dict[str, object]:
        """Return the JSON of a comment at this place."""
        return {"path": self.path, f"{self.side}_position": self.line, "body": body}


@dataclass
class Thread:
    place: DiffLine
    code: str
    commit: str
    """The head at which the thread began. Its line number holds for that commit."""
    comments: list[ReviewComment] = field(default_factory=list)
    since: str = ""
    """What has become of its line at the head, if the thread is open and began at an earlier one."""

    @property
    def resolver(self) -> str:
        return self.comments[0].resolver


async def threads_of(repo: Repo, number: int, reviews: Sequence[Review]) -> list[Thread]:
    """Return the threads, the open ones first. They have no ids: comments on the same code at one place are one."""
    commented = [review for review in reviews if review.comments_count and review.state != "PENDING"]
    heads = {review.id: review.commit_id for review in commented}
    batches = await gather_all(review_comments(repo, number, review.id) for review in commented)
    threads: dict[tuple[DiffLine, str], Thread] = {}
    for comment in sorted(itertools.chain(*batches), key=lambda comment: comment.id):
        place, code = await line_in_diff(repo, comment), code_of(comment)
        thread = threads.setdefault((place, code), Thread(place, code, heads.get(comment.pull_request_review_id, "")))
        thread.comments.append(comment)
    return sorted(threads.values(), key=lambda thread: bool(thread.resolver))


async def quote_renamed_files(repo: Repo, pull: Pull, threads: Sequence[Thread]) -> None:
    """Correct the code of threads on the old side of a renamed file. Gitea quotes the new file there, or nothing."""
    on_old_side = [thread for thread in threads if thread.place.side == "old"]
    in_doubt = [thread for thread in on_old_side if not re.search(r"\n[+-]", thread.comments[0].diff_hunk)]
    if not in_doubt:
        return
    files = await changed_files(repo, pull.number)
    old_paths = {file.filename: file.previous_filename for file in files if file.previous_filename}
    for path in {thread.place.path for thread in in_doubt} & old_paths.keys():
        entry = await find_entry(repo, pull.merge_base, old_paths[path])
        is_readable = entry and entry.size <= LARGEST_INLINE_BLOB
        lines = (await read_blob(repo, pull.merge_base, entry)).split(b"\n") if entry and is_readable else []
        for thread in in_doubt:
            if thread.place.path == path:
                thread.code = decode(b"".join(lines[thread.place.line - 1 : thread.place.line])).strip()


async def follow_lines(repo: Repo, pull: Pull, threads: Sequence[Thread]) -> None:
    """Find out what the line of each open thread reads now."""
    by_file = defaultdict(list)
    for thread in threads:
        if not thread.resolver and thread.place.side == "new" and thread.commit not in ("", pull.head.sha):
            by_file[thread.place.path, thread.commit].append(thread)

    async def follow(path: str, commit: str) -> None:
        then, now = await gather(read_small_file(repo, commit, path), read_small_file(repo, pull.head.sha, path))
        if then is None:
            return
        changes = await asyncio.to_thread(diff_bytes, then, now) if now is not None else None
        is_gone = now is None and not await find_entry(repo, pull.head.sha, path)
        for thread in by_file[path, commit]:
            line = thread.place.line
            # Gitea does not say at which commit a comment was made, only its review.
            if decode(b"".join(then.split(b"\n")[line - 1 : line])).strip() == thread.code:
                thread.since = (
                    _describe_line(changes, line)
                    if changes
                    else "in a file that was renamed or deleted"
                    if is_gone
                    else ""
                )

    await gather_all(itertools.starmap(follow, by_file))


def _describe_line(changes: FileDiff, number: int) -> str:
    """Say what a diff did to the line with this old number."""
    shift = 0
    for is_changed, run in itertools.groupby(changes.lines(), key=lambda line: line[2][:1] in (b"-", b"+", b"\\")):
        lines = list(run) if is_changed else []
        removed, added = [old for old, _, _ in lines if old], [(new, text) for _, new, text in lines if new]
        if number in removed:
            # Where as many lines came as went, each stands for one. Otherwise all may be meant.
            shown = [added[removed.index(number)]] if len(added) == len(removed) else added
            texts = [f"{new}: {one_line(clip(decode(text[1:]).strip(), 160))}" for new, text in shown[:LINES_SHOWN]]
            more = f" (and {len(shown) - LINES_SHOWN} more)" if len(shown) > LINES_SHOWN else ""
            return f"changed since, now {' | '.join(texts)}{more}" if shown else "removed since"
        if (removed and removed[0] > number) or (added and not removed and added[0][0] - shift > number):
            break
        shift += len(added) - len(removed)
    return f"unchanged, now line {number + shift}" if shift else "unchanged"


async def review_comments(repo: Repo, number: int, review_id: int) -> list[ReviewComment]:
    return await repo.gitea.get_list(ReviewComment, repo.api / "pulls" / number / "reviews" / review_id / "comments")


def stored_line(comment: ReviewComment) -> DiffLine:
    if comment.original_position:
        return DiffLine(comment.path, "old", comment.original_position)
    return DiffLine(comment.path, "new", comment.position)


async def line_in_diff(repo: Repo, comment: ReviewComment) -> DiffLine:
    """Return where a comment stands in the diff that its author saw."""
    place = stored_line(comment)
    quoted_line = _last_quoted_line(comment.diff_hunk, place.side)
    if quoted_line not in (0, place.line) and await can(repo.gitea, Ability.BLAMED_POSITIONS):
        return place._replace(line=quoted_line)
    return place


async def is_at_line(repo: Repo, comment: ReviewComment, place: DiffLine) -> bool:
    """Return whether a stored comment is at this place. Forgejo moves one on an unchanged line to the new side."""
    if await line_in_diff(repo, comment) == place:
        return True
    is_unchanged = place.side == "old" and _last_quoted_text(comment.diff_hunk).startswith(" ")
    return is_unchanged and (comment.path, _last_quoted_line(comment.diff_hunk, "old")) == (place.path, place.line)


def code_of(comment: ReviewComment) -> str:
    """Return the line that a comment is about, as it was then."""
    return _last_quoted_text(comment.diff_hunk)[1:].strip()


def _last_quoted_text(hunk: str) -> str:
    lines = [line for line in hunk.rstrip("\n").split("\n") if not line.startswith("\\")]
    return lines[-1] if lines else ""


def _last_quoted_line(hunk: str, side: Side) -> int:
    """Return the number of the line at which a comment's hunk ends, which is the comment's own. 0 without a hunk."""
    first_line, *lines = hunk.rstrip("\n").split("\n")
    header = HUNK_HEADER.match(first_line)
    if not header:
        return 0
    on_side = [line for line in lines if not line.startswith("+" if side == "old" else "-")]
    count = sum(not line.startswith("\\") for line in on_side)
    if str(len(on_side)) == header[f"{side}_count"]:  # where the server cuts a hunk, it counts "\ No newline" too
        count = len(on_side)
    return int(header[side]) - 1 + count
