"""Read before replacing: no write may erase a text, or ignore an obstacle, that this conversation was not shown."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Comment, Notification, Review
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Row, Shown
from gitea_mcp_py.output.words import clip, fence, plural
from gitea_mcp_py.redaction import REDACTED_TOKEN, redact
from gitea_mcp_py.session.conversation import Conversation

ROOM_FOR_ADVICE = 700
LISTED = "notifications were listed"


class UnreadText(Failure):
    """A write would have erased unread text. If that text fits, the message shows it, which counts as reading it."""

    def __init__(self, message: str, shown: Sequence[Row] = (), late_in: str = "") -> None:
        super().__init__(Code.CONFLICT, message)
        self.shown = shown
        self.late_in = late_in
        """The hashed name of the text, if `shown` has only the lines that came between two reads of it."""


@dataclass(frozen=True)
class Reads:
    """Knows which texts and obstacles one conversation has been shown."""

    conversation: Conversation
    budget: int
    call_began: float
    """What an error has shown since then does not count. The model made this call without having seen it."""
    refusals: list[UnreadText] = field(default_factory=list)
    """What they show counts as read only if it reaches the model."""

    def note_own_texts(self, texts: Iterable[str]) -> None:
        """Record the texts that the model gave to a write. It knows them in full."""
        given = list(texts)

        def store(connection: sqlite3.Connection) -> None:
            for text in given:
                self._add_text(connection, text)

        self.conversation.record.database.submit(store)

    def note_finished_rows(self, rows: Sequence[Row]) -> None:
        """Record the texts and the parts of files that these rows hold, now that each has been shown to its end."""

        def store(connection: sqlite3.Connection) -> None:
            spans = defaultdict(list)
            for row in rows:
                self._add_text(connection, row.body if row.fenced else row.shows.whole_text, row.shows.text_name)
                if row.shows.blob:
                    spans[row.shows.blob].append([row.shows.start, row.shows.end])
            for blob, found in spans.items():
                merged = _merge_spans([*found, *(self.conversation.get(connection, "blob", blob) or ())])
                self.conversation.set(connection, "blob", blob, value=merged)

        self.conversation.record.database.submit(store)

    async def require_read(self, name: str, current: str, new: str, shows: Shown, reader: str = "") -> None:
        """Raise unless replacing `current` with `new` loses nothing that the model has not seen.

        `shows` says where the text is from. `reader` is the tool that reads it, for a text too long for the error.
        """
        _require_no_redaction(name, current, new)
        if not _lines(current).keys() <= _lines(new).keys():
            judge = partial(self._refusal, name, current, new, shows, reader)
            if refusal := await self.conversation.record.database.query(judge):
                self.refusals.append(refusal)
                raise refusal
        self.note_edit(current, new, shows)

    def note_edit(self, current: str, new: str, shows: Shown) -> None:
        """Record that the model changes a text. If it knew all of it before, it knows all of the result."""

        def store(connection: sqlite3.Connection) -> None:
            if not self._is_known(connection, current, shows):
                return
            text_name = self._name_of(connection, current)
            self.conversation.set(connection, "text", _plain(new), value=[text_name])
            if text_name:
                self._add_familiar(connection, text_name, _lines(new).keys() - _lines(current).keys())

        self.conversation.record.database.submit(store)

    def note_late_lines(self, refusal: UnreadText) -> None:
        """Record that the model was shown the lines that a refusal was about, so that it may now drop them."""
        lines = [line for row in refusal.shown for line in _lines(row.body)]
        self.conversation.record.database.submit(partial(self._add_familiar, text_name=refusal.late_in, lines=lines))

    def _refusal(
        self, name: str, current: str, new: str, shows: Shown, reader: str, connection: sqlite3.Connection
    ) -> UnreadText | None:
        if (self.conversation.get(connection, "refused", current) or 0) > self.call_began:
            return self._unread_error(name, current, shows, reader)
        if not self._is_known(connection, current, shows):
            refusal = self._unread_error(name, current, shows, reader)
        elif added := self._late_lines_dropped(connection, current, new):
            lines = clip("\n".join(added), self.budget - ROOM_FOR_ADVICE)
            refusal = UnreadText(
                f"Nothing was written: someone has added lines to {name} since you first read it, and your text lacks "
                f"them. Keep them, or call again if they should go:\n{fence(lines)}",
                [Row("", "\n".join(added), shows=Shown(shows.place))],
                self._name_of(connection, current),
            )
        else:
            return None
        self.conversation.set(connection, "refused", current, value=time.time())
        return refusal

    def _unread_error(self, name: str, current: str, shows: Shown, reader: str) -> UnreadText:
        refusal = (
            f"Nothing was written: {name} has text that you have not read in full, and replacing it would erase that. "
            "To change a part, use edits."
        )
        if len(current.encode(errors="replace")) > self.budget - ROOM_FOR_ADVICE:
            lines = plural(current.count("\n") + 1, "line")
            return UnreadText(
                f"{refusal} To replace all {lines}, first read them with {reader}, following each Next line."
            )
        shown = Row("", current, fenced=True, shows=shows._replace(blob=""))
        return UnreadText(
            f"{refusal} To replace it all, call again. This is its current text:\n{fence(current)}", [shown]
        )

    def note_facts(self, facts: Iterable[str], *, by_an_error: bool = False) -> None:
        """Record that things were shown, such as a failed check or a review. Only the runner knows that they were."""
        names, at = set(facts), time.time() if by_an_error else 0

        def store(connection: sqlite3.Connection) -> None:
            for name in names:
                earlier = self.conversation.get(connection, "shown", name)
                self.conversation.set(connection, "shown", name, value=at if earlier is None else min(at, earlier))

        if names:
            self.conversation.record.database.submit(store)

    async def which_were_shown(self, facts: Iterable[str]) -> list[bool]:
        times = await self.conversation.record.recall(*(self.conversation.key("shown", fact) for fact in facts))
        return [at is not None and at <= self.call_began for at in times]

    def _add_text(self, connection: sqlite3.Connection, text: str, text_name: str = "") -> None:
        """Record a whole text. Of one that has a name, only the lines that every version has had are familiar."""
        if text_name:
            text_name = self.conversation.key(text_name.lower())
            familiar = self.conversation.get(connection, "lines", text_name)
            lines = set(map(self._hash_line, _lines(text)))
            common = lines if familiar is None else lines.intersection(familiar)
            self.conversation.set(connection, "lines", text_name, value=list(common))
        if text and (text_name or not self.conversation.get(connection, "text", _plain(text))):
            self.conversation.set(connection, "text", _plain(text), value=[text_name])

    def _late_lines_dropped(self, connection: sqlite3.Connection, current: str, new: str) -> list[str]:
        """Return the lines that a write drops, and that an earlier version lacked.

        An editor may hold several chats in one process, so the one that writes may know only the earlier version.
        """
        if not (text_name := self._name_of(connection, current)):
            return []
        familiar, kept = set(self.conversation.get(connection, "lines", text_name) or ()), _lines(new)
        return [line for line in _lines(current) if line not in kept and self._hash_line(line) not in familiar]

    def _add_familiar(self, connection: sqlite3.Connection, text_name: str, lines: Iterable[str]) -> None:
        familiar = self.conversation.get(connection, "lines", text_name) or ()
        self.conversation.set(connection, "lines", text_name, value=list({*familiar, *map(self._hash_line, lines)}))

    def _is_known(self, connection: sqlite3.Connection, text: str, shows: Shown) -> bool:
        """Return whether the model was shown or has written all of this text."""
        spans = self.conversation.get(connection, "blob", shows.blob) if shows.blob else None
        return bool(spans and spans[0][0] == 0 and spans[0][1] >= shows.end) or bool(
            self.conversation.get(connection, "text", _plain(text))
        )

    def _name_of(self, connection: sqlite3.Connection, text: str) -> str:
        """Return the hashed name of the thing as whose text this one was shown, or ""."""
        return str((self.conversation.get(connection, "text", _plain(text)) or [""])[0])

    def _hash_line(self, line: str) -> str:
        return self.conversation.record.key(line)[:10]


def obstacle_facts(repo: Repo, obstacles: Iterable[object]) -> tuple[str, ...]:
    """Name failed checks or requests for changes. Only those that were shown can be ignored in a merge."""
    return tuple(f"obstacle {repo.full_name.lower()} {obstacle}" for obstacle in obstacles)


def file_facts(repo: Repo, path: str, blob: str) -> tuple[str, str]:
    """Name a file, and its version. One that has changed since it was read is deleted only after a refusal."""
    return f"file {repo.full_name.lower()} {path}", f"file {path} {blob}"


def listed_facts(thread: Notification) -> tuple[str, ...]:
    """Return what a row tells the session about a notification. A later comment makes it another one."""
    return LISTED, f"notification {thread.id} {thread.updated_at.timestamp()} {thread.latest_comment_url}"


def feedback_fact(feedback: Review | Comment) -> str:
    """Name a review or comment. A wait ends on one that was not shown."""
    return f"{type(feedback).__name__[0]} {feedback.id}"


def dismissal_fact(review: Review) -> str:
    return f"dismissal of {review.id}"


def _require_no_redaction(name: str, current: str, new: str) -> None:
    """Refuse to write back the marker that a read showed in place of the user's token."""
    if new.count(REDACTED_TOKEN) > current.count(REDACTED_TOKEN) and redact(current) != current:
        raise Failure(
            Code.CONFLICT,
            f"Nothing was written: {name} holds a token, which reads show as {REDACTED_TOKEN}, and that marker would "
            "replace it. Use edits to change the text around it.",
        )


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _lines(text: str) -> dict[str, None]:
    """Return the distinct lines of a text, in order."""
    return dict.fromkeys(filter(None, map(str.strip, text.splitlines())))


def _merge_spans(spans: Iterable[list[int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged
