"""Asks the user's permission for a write that a rule would refuse. One answer covers one call."""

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
from gitea_mcp_py.output.words import clip
from gitea_mcp_py.redaction import redact
from gitea_mcp_py.session.record import Database, Record, get_fact, set_fact

QUESTION_SECONDS = 15 * 60
REFUSAL_SECONDS = 12 * 3600
LONGEST_SHOWN = 20_000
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
    reason: str
    """A sentence that says what the write would publish or destroy."""
    write: Write


class Question(NamedTuple):
    """What the user is asked. It is stored until it is answered, so that another process can show it."""

    owner: str
    text: str
    risks: Sequence[str]
    write_keys: Sequence[str]
    """The facts that are set to allow or refuse this write."""
    risk_keys: Sequence[str]
    """The facts that are set to allow every write with these risks."""


class PermissionNeeded(Failure):
    """Only the user can allow this write. The message says why, and the adapter adds how to ask them."""

    def __init__(self, code: str, question: Question, reasons: str) -> None:
        super().__init__(Code.BLOCKED, f"This needs the user's permission, so it was not sent. {reasons}")
        self.question_code = code
        self.question = question
        self.may_be_repeated = True
        """False if the call has already written something else."""


@dataclass
class Permissions:
    """Collects the permissions that one call needs, so that the user is asked once for all of them."""

    record: Record
    site: str
    standing: Collection[Risk]
    """The risks that the settings allow."""
    write: Write = field(default_factory=Write)
    granted: set[str] = field(default_factory=set)
    _needs: dict[str, Need] = field(default_factory=dict)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def need(self, risk: Risk, reason: str, subject: object) -> None:
        """Note that the write needs permission, which `require` then checks.

        `subject` is whatever the arguments leave open, such as the default repository or a branch's head.
        """
        if risk in self.standing:
            return
        key = self.record.key("permission", self.write, risk, str(subject).lower())
        if key not in self.granted:
            self._needs.setdefault(key, Need(risk, reason, self.write))

    async def require(self) -> None:
        """Use up the user's permission for everything that was noted, or raise if there is none.

        What was not granted stays noted, so that it also stops the writes that run beside this one.
        """
        async with self._lock:
            if needs := dict(self._needs):
                if failure := await self.record.database.query(lambda connection: self._use_or_ask(connection, needs)):
                    raise failure
                self.granted.update(needs)
                self._needs = {key: need for key, need in self._needs.items() if key not in needs}

    def _use_or_ask(self, connection: sqlite3.Connection, needs: dict[str, Need]) -> Failure | None:
        """Delete the permissions for these needs. If any is missing, store a question and return the error."""
        connection.execute("BEGIN IMMEDIATE")  # two processes must not both use one permission
        answers = {key: get_fact(connection, key) for key in needs}
        if NO in answers.values():
            return Failure(Code.BLOCKED, "The user has refused this write, so it was not sent. Do not try another way.")
        missing = {
            key: need
            for key, need in needs.items()
            if answers[key] != YES and not get_fact(connection, self._risk_key(need.risk))
        }
        if not missing:
            connection.executemany("DELETE FROM facts WHERE key = ?", [(key,) for key in needs])
            return None

        reasons = list(dict.fromkeys(need.reason for need in missing.values()))
        writes = "\n".join(dict.fromkeys(str(need.write) for need in missing.values()))
        text = "\n".join([f"On {self.site}:", *reasons, "", "The call:", clip(writes, LONGEST_SHOWN)])
        risks = sorted({need.risk for need in missing.values()})
        question = Question(self.record.owner, redact(text), risks, list(missing), list(map(self._risk_key, risks)))
        code = self.record.key(*sorted(missing))[:8].upper()
        row = (code, json.dumps(question), time.time() + QUESTION_SECONDS)
        connection.execute("REPLACE INTO questions VALUES (?, ?, ?)", row)
        return PermissionNeeded(code, question, clip(" ".join(reasons), 1_200))

    def _risk_key(self, risk: Risk) -> str:
        return self.record.key("standing permission", risk)


async def find_question(database: Database, code: str) -> Question | None:
    """Return the question with this code, or None if it has been answered or has expired."""
    wanted = "SELECT question FROM questions WHERE code = ? AND expires > ?"
    row = await database.query(lambda connection: connection.execute(wanted, (code, time.time())).fetchone())
    return Question(*json.loads(row[0])) if row else None


async def answer(database: Database, code: str, question: Question, *, is_yes: bool, seconds: float = 0) -> None:
    """Store the user's answer and forget the question. With `seconds`, a yes covers all writes of its kind."""

    def store(connection: sqlite3.Connection) -> None:
        connection.execute("DELETE FROM questions WHERE code = ?", (code,))
        for key in question.write_keys:
            set_fact(connection, key, YES if is_yes else NO, QUESTION_SECONDS if is_yes else REFUSAL_SECONDS)
        for key in question.risk_keys if is_yes and seconds else ():
            set_fact(connection, key, True, seconds)

    await database.query(store)
    # The write-ahead log would still hold the question's text.
    await database.query(lambda connection: connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())


def texts_in(value: object) -> Iterator[str]:
    """Yield every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item)
