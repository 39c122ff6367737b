"""Collects what a call needs the user's permission for, and stores the questions and their answers."""

import asyncio
import json
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.output.words import clip, join_parts
from gitea_mcp_py.redaction import redact
from gitea_mcp_py.session.conversation import Conversation
from gitea_mcp_py.session.question import Choice, Item, Question, listed_arguments
from gitea_mcp_py.session.record import Database, get_fact, set_fact
from gitea_mcp_py.session.sources import STEERING_SECONDS

QUESTION_SECONDS = 15 * 60
"""How long a question stays open, and how long its answer holds."""
HOUR = 3600
NEVER_FOR_AN_HOUR = (Risk.DESTROY, Risk.PUBLISH, Risk.STEERED, Risk.CREDENTIAL, Risk.LOCAL_FILE)
YES, NO = "yes", "no"


class Write(NamedTuple):
    """What a permission is for: one tool with exactly these arguments."""

    tool: str = ""
    arguments: Mapping[str, Any] = MappingProxyType({})

    def __str__(self) -> str:
        return f"{self.tool} {json.dumps(dict(self.arguments), ensure_ascii=False, sort_keys=True)}"


class Need(NamedTuple):
    """One reason for which a write needs permission."""

    risk: Risk
    action: str
    """What the write does, and to whom. It completes "Allow the assistant to ...?"."""
    reason: str
    """Sentences on what would be published or lost."""
    where: str
    """The repository or organisation, if it is in one."""
    subject: object = ""
    """Whatever else the arguments leave open, such as a branch's head."""
    rule: str = ""
    """What a yes for an hour covers there, such as "setting secrets of Actions". Without it, that is not offered."""
    marks: Sequence[str] = ()

    @property
    def hourly_rule(self) -> str:
        is_offered = self.rule and self.where and self.risk not in NEVER_FOR_AN_HOUR
        return f"{self.rule} in {self.where}" if is_offered else ""


class PermissionNeeded(Failure):
    """Only the user can allow this write. The message says why, and the adapter adds how to ask them."""

    def __init__(self, question: Question) -> None:
        sentences = [join_parts(f"It would {item.action}.", *item.reasons, by=" ") for item in question.items]
        super().__init__(
            Code.BLOCKED, f"This needs the user's permission, so it was not sent. {clip(' '.join(sentences), 1_200)}"
        )
        self.question = question
        self.may_be_repeated = True
        """False if the call has already written something else."""


@dataclass
class Permissions:
    """Collects the permissions that one call needs, so that the user is asked once for all of them."""

    conversation: Conversation
    site: str
    standing: Collection[Risk]
    """The risks that the settings allow."""
    write: Write = field(default_factory=Write)
    granted: set[str] = field(default_factory=set)
    allowed_places: set[str] = field(default_factory=set)
    """Where the user has allowed this very call to write. A yes for a period does not count."""
    _needs: dict[str, Need] = field(default_factory=dict)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def note(self, need: Need) -> None:
        """Note that the write needs permission, which `require` then checks."""
        key = self.conversation.record.key("permission", self.write, need.risk, f"{need.where} {need.subject}".lower())
        if need.risk not in self.standing and key not in self.granted:
            self._needs.setdefault(key, need)

    async def require(self, *, keep: bool = False) -> None:
        """Use up the user's permission for everything that was noted, or raise if there is none.

        What was not granted stays noted, so that it also stops the writes that run beside this one.
        With `keep`, the permission is only checked, since the call may yet need another.
        """
        async with self._lock:
            if not (needs := dict(self._needs)):
                return
            database = self.conversation.record.database
            if failure := await database.query(lambda connection: self._use_or_ask(connection, needs, keep=keep)):
                raise failure
            if not keep:
                self.granted.update(needs)
                self._needs = {key: need for key, need in self._needs.items() if key not in needs}

    def _use_or_ask(self, connection: sqlite3.Connection, needs: dict[str, Need], *, keep: bool) -> Failure | None:
        """Delete the permissions for these needs. If any is missing, store a question and return the error."""
        connection.execute("BEGIN IMMEDIATE")  # two processes must not both use one permission
        answers = {key: get_fact(connection, key) for key in needs}
        if NO in answers.values():
            refusal = "The user has refused this write, so it was not sent. Do not try another way."
            return Failure(Code.BLOCKED, f"{refusal} If they change their mind, they can be asked again in 15 minutes.")
        missing = {
            key: need
            for key, need in needs.items()
            if answers[key] != YES and not get_fact(connection, self._period_key(need))
        }
        if missing:
            question = self._question_about(missing)
            row = (question.code, question.model_dump_json(), time.time() + QUESTION_SECONDS)
            connection.execute("REPLACE INTO questions VALUES (?, ?, ?)", row)
            return PermissionNeeded(question)
        self.allowed_places.update(need.where.lower() for key, need in needs.items() if answers[key] == YES)
        if not keep:
            connection.executemany("DELETE FROM facts WHERE key = ?", [(key,) for key in needs])
        return None

    def _question_about(self, missing: Mapping[str, Need]) -> Question:
        record = self.conversation.record
        needs = sorted(missing.values(), key=lambda need: (need.risk not in NEVER_FOR_AN_HOUR, need.action))
        items: dict[str, Item] = {}
        for need in needs:
            item = items.setdefault(need.action, Item(redact(need.action), need.where, []))
            if need.reason and redact(need.reason) not in item.reasons:
                item.reasons.append(redact(need.reason))
        arguments = listed_arguments(*self.write)
        return Question(
            code=record.key(*sorted(missing))[:8].upper(),
            owner=record.owner,
            site=self.site,
            items=list(items.values()),
            risks=sorted({need.risk for need in needs}),
            tool=self.write.tool,
            arguments=[argument._replace(text=redact(argument.text)) for argument in arguments],
            marks=list(dict.fromkeys(redact(mark) for need in needs for mark in need.marks)),
            rule=needs[0].hourly_rule if len({need.hourly_rule for need in needs}) == 1 else "",
            rule_key=self._period_key(needs[0]),
            write_keys=list(missing),
            steering_keys=[self._period_key(need) for need in needs if need.risk is Risk.STEERED],
        )

    def _period_key(self, need: Need) -> str:
        """Return the fact that is set while an earlier yes covers a need."""
        if need.risk is Risk.STEERED:
            return self.conversation.key("may be steered", need.where.lower())
        return self.conversation.record.key("rule", need.risk, need.hourly_rule.lower())


async def find_question(database: Database, code: str) -> Question | None:
    """Return the question with this code, or None if it has been answered or has expired."""
    wanted = "SELECT question FROM questions WHERE code = ? AND expires > ?"
    row = await database.query(lambda connection: connection.execute(wanted, (code, time.time())).fetchone())
    return Question.model_validate_json(row[0]) if row else None


async def answer(database: Database, question: Question, choice: Choice, seconds: float = HOUR) -> bool:
    """Store the user's choice and forget the question. Return False if it is no longer open."""

    def store(connection: sqlite3.Connection) -> bool:
        still_open = "DELETE FROM questions WHERE code = ? AND expires > ?"
        if not connection.execute(still_open, (question.code, time.time())).rowcount:
            return False
        for key in question.write_keys:
            set_fact(connection, key, NO if choice is Choice.REFUSE else YES, QUESTION_SECONDS)
        for key in () if choice is Choice.REFUSE else question.steering_keys:
            set_fact(connection, key, True, STEERING_SECONDS)
        if choice is Choice.HOUR and question.rule:
            set_fact(connection, question.rule_key, True, seconds)
        return True

    was_open = await database.query(store)
    # The write-ahead log would still hold the question's text.
    await database.query(lambda connection: connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())
    return was_open


def texts_in(value: object) -> Iterator[str]:
    """Yield every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item)
