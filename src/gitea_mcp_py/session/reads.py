"""Read before replacing: no write may erase a text, or act on a pull request, that the model has not been shown."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Comment, Notification, Pull, Review
from gitea_mcp_py.gitea.repository import Repo, is_same_sha
from gitea_mcp_py.output.report import Row, Shown, ShownPull
from gitea_mcp_py.output.words import compact_json, fence, plural
from gitea_mcp_py.redaction import REDACTED_TOKEN, redact
from gitea_mcp_py.session.record import Record, get_fact, set_fact

ROOM_FOR_ADVICE = 700
MAX_OWN_PUSHES = 200
LISTED = "notifications were listed"


class UnreadText(Failure):
    """A write would have erased unread text. If that text fits, the message shows it, which counts as reading it."""

    def __init__(self, message: str, shown: Sequence[Row] = ()) -> None:
        super().__init__(Code.CONFLICT, message)
        self.shown = shown


class MovedHead(Failure):
    """A pull request has another head than the one that was shown."""


@dataclass(frozen=True)
class Reads:
    """Knows which texts, heads and obstacles one user has been shown."""

    record: Record
    process: str
    """Identifies this process. What it knows of a pull request does not count in another conversation."""
    budget: int

    def add_whole_texts(self, connection: sqlite3.Connection, texts: Iterable[str]) -> None:
        for text in filter(None, texts):
            set_fact(connection, self._text_key(text), True)

    def add_finished_rows(self, connection: sqlite3.Connection, rows: Sequence[Row]) -> None:
        """Record the texts and the parts of files that these rows hold, now that each has been shown to its end."""
        self.add_whole_texts(connection, (row.body if row.fenced else row.shows.whole_text for row in rows))
        spans = defaultdict(list)
        for row in rows:
            if row.shows.blob:
                spans[self.record.key("blob", row.shows.blob)].append([row.shows.start, row.shows.end])
        for key, found in spans.items():
            set_fact(connection, key, _merge_spans([*found, *(get_fact(connection, key) or ())]))

    async def require_read(self, name: str, current: str, new: str, shows: Shown, reader: str = "") -> None:
        """Raise unless replacing `current` with `new` loses nothing that the model has not seen.

        `shows` says where the text is from. `reader` is the tool that reads it, for a text too long for the error.
        """
        _require_no_redaction(name, current, new)
        if _lines(current) <= _lines(new):
            return
        if await self.record.database.query(lambda connection: self._is_known(connection, current, shows)):
            return
        refusal = (
            f"Nothing was written: {name} has text that you have not read in full, and replacing it would erase that. "
            "To change a part, use edits."
        )
        if len(current.encode(errors="replace")) > self.budget - ROOM_FOR_ADVICE:
            lines = plural(current.count("\n") + 1, "line")
            raise UnreadText(
                f"{refusal} To replace all {lines}, first read them with {reader}, following each Next line."
            )
        shown = Row("", current, fenced=True, shows=shows._replace(blob=""))
        raise UnreadText(
            f"{refusal} To replace it all, call again. This is its current text:\n{fence(current)}", [shown]
        )

    def note_edit(self, current: str, new: str, shows: Shown) -> None:
        """Record that a text was edited. If the model knew all of it before, it knows all of the result."""

        def store(connection: sqlite3.Connection) -> None:
            if self._is_known(connection, current, shows):
                self.add_whole_texts(connection, [new])

        self.record.database.submit(store)

    def note_pull(self, shown: ShownPull, *, may_move_head: bool = True) -> None:
        """Record a pull request's head and base. Once its diff has been read, only another diff moves the head."""

        def update(earlier: dict[str, Any] | None) -> dict[str, Any]:
            if earlier and (not may_move_head or (earlier["has_diff"] and not shown.has_diff)):
                return earlier | {"base": shown.base}
            return {"head": shown.head, "base": shown.base, "has_diff": shown.has_diff, "start": shown.merge_base}

        self.record.update(self._pull_key(shown.repo, shown.number), update)

    async def shown_pull(self, repository: str, number: int) -> ShownPull | None:
        [shown] = await self.record.recall(self._pull_key(repository, number))
        if not shown:
            return None
        return ShownPull(repository, number, shown["head"], shown["base"], shown["has_diff"], shown.get("start", ""))

    def note_new_base(self, moved: ShownPull) -> None:
        """Record that we changed the base of a pull request. If it was never shown, it stays unread."""
        key = self._pull_key(moved.repo, moved.number)
        self.record.update(key, lambda earlier: earlier and earlier | {"base": moved.base})

    def note_push(self, parent: str, commit: str) -> None:
        """Record that this process has pushed a commit on top of `parent`."""
        self.record.remember(self.record.key("pushed", self.process, commit), parent)

    def note_update(self, head: str, commit: str) -> None:
        """Record that a commit of ours only merges the base into `head`, so that it may stand for that head."""
        self.note_push(head, commit)
        self.record.remember(self.record.key("updated", self.process, commit), head)

    async def require_shown_head(self, repo: Repo, pull: Pull, head_sha: str, *, must_be_shown: bool) -> None:
        """Raise unless a pull request still has the head and base that were last shown. `head_sha` overrides the head.

        With `must_be_shown`, it also raises if the pull request was never shown and there is no `head_sha`.
        """
        [shown] = await self.record.recall(self._pull_key(repo.full_name, pull.number))
        if shown and shown["base"] != pull.base.ref:
            raise Failure(
                Code.CONFLICT,
                f"The base of #{pull.number} has changed from {shown['base']} since you read it, so nothing was done. "
                "Read it again with get_pull_request.",
            )
        kind = "updated" if head_sha.strip() else "pushed"
        pushed_onto = await self.record.database.query(partial(self._pushed_onto, kind, pull.head.sha))
        if head_sha.strip():
            if not any(is_same_sha(head_sha, earlier, "head_sha") for earlier in pushed_onto):
                require_head(repo, pull, head_sha)
            return
        expected = shown["head"] if shown else ""
        if expected and expected not in (pull.head.sha, *pushed_onto):
            raise _moved_head_error(repo, pull, expected)
        if must_be_shown and not expected and not pushed_onto:
            raise Failure(
                Code.CONFLICT,
                f"You have not read #{pull.number}, so nothing was done. "
                "Read it with get_pull_request, or give the head_sha that the user means.",
            )

    def note_facts(self, facts: Iterable[str]) -> None:
        """Record that things were shown, such as a failed check or a review. Only the runner knows that they were."""
        keys = {*map(self._fact_key, facts)}

        def store(connection: sqlite3.Connection) -> None:
            for key in keys:
                set_fact(connection, key, True)

        if keys:
            self.record.database.submit(store)

    async def which_were_shown(self, facts: Iterable[str]) -> list[bool]:
        return [*map(bool, await self.record.recall(*map(self._fact_key, facts)))]

    def _is_known(self, connection: sqlite3.Connection, text: str, shows: Shown) -> bool:
        """Return whether the model was shown or has written all of this text."""
        spans = get_fact(connection, self.record.key("blob", shows.blob)) if shows.blob else None
        return bool(spans and spans[0][0] == 0 and spans[0][1] >= shows.end) or bool(
            get_fact(connection, self._text_key(text))
        )

    def _pushed_onto(self, kind: str, commit: str, connection: sqlite3.Connection) -> list[str]:
        """Return the parents of the unbroken line of our own commits of this kind that ends in this one."""
        parents: list[str] = []
        while len(parents) < MAX_OWN_PUSHES:
            commit = get_fact(connection, self.record.key(kind, self.process, commit))
            if not commit:
                break
            parents.append(commit)
        return parents

    def _text_key(self, text: str) -> str:
        return self.record.key("text", text.replace("\r\n", "\n").strip())

    def _pull_key(self, repository: str, number: int) -> str:
        return self.record.key("pull", self.process, repository.lower(), number)

    def _fact_key(self, fact: str) -> str:
        return self.record.key("shown", self.process, fact)


def obstacle_facts(repo: Repo, obstacles: Iterable[object]) -> tuple[str, ...]:
    """Name failed checks or requests for changes. Only those that were shown can be ignored in a merge."""
    return tuple(f"obstacle {repo.full_name.lower()} {obstacle}" for obstacle in obstacles)


def listed_facts(thread: Notification) -> tuple[str, ...]:
    """Return what a row tells the session about a notification. A later comment makes it another one."""
    return LISTED, f"notification {thread.id} {thread.updated_at.timestamp()} {thread.latest_comment_url}"


def feedback_fact(feedback: Review | Comment) -> str:
    """Name a review or comment. A wait ends on one that was not shown."""
    return f"{type(feedback).__name__[0]} {feedback.id}"


def dismissal_fact(review: Review) -> str:
    return f"dismissal of {review.id}"


def require_head(repo: Repo, pull: Pull, head_sha: str) -> None:
    """Raise if `head_sha` is given and is no longer the pull request's head."""
    if head_sha.strip() and not is_same_sha(head_sha, pull.head.sha, "head_sha"):
        raise _moved_head_error(repo, pull, head_sha.strip())


def _moved_head_error(repo: Repo, pull: Pull, expected: str) -> Failure:
    # The new head is not named, or a model would simply call again with it.
    arguments = compact_json({"repo": repo.full_name, "number": pull.number, "since": expected})
    return MovedHead(
        Code.CONFLICT,
        f"Someone has pushed to #{pull.number} since you read it, so nothing was done. "
        f"Read the new changes first: get_pull_request_diff {arguments}",
    )


def _require_no_redaction(name: str, current: str, new: str) -> None:
    """Refuse to write back the marker that a read showed in place of the user's token."""
    if new.count(REDACTED_TOKEN) > current.count(REDACTED_TOKEN) and redact(current) != current:
        raise Failure(
            Code.CONFLICT,
            f"Nothing was written: {name} holds a token, which reads show as {REDACTED_TOKEN}, and that marker would "
            "replace it. Use edits to change the text around it.",
        )


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines()} - {""}


def _merge_spans(spans: Iterable[list[int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged
