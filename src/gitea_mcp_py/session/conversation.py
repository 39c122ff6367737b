"""The part of the record that counts in one conversation only: what was read there."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gitea_mcp_py.session.record import Record, get_fact, set_fact


@dataclass(frozen=True)
class Conversation:
    """One server process, or the shell's recent calls. A fact's name is any tuple of values."""

    record: Record
    name: str
    seconds: float
    """How long a fact counts."""

    def key(self, *fact: object) -> str:
        return self.record.key("conversation", self.name, *fact)

    def get(self, connection: sqlite3.Connection, *fact: object) -> Any:
        return get_fact(connection, self.key(*fact))

    def set(self, connection: sqlite3.Connection, *fact: object, value: object = True) -> None:
        set_fact(connection, self.key(*fact), value, self.seconds)

    def remember(self, *fact: object, value: object = True) -> None:
        self.record.remember(self.key(*fact), value, self.seconds)

    def update(self, *fact: object, change: Callable[[Any], object]) -> None:
        """Replace a fact with what `change` makes of its current value, which is None if there is none."""
        self.record.update(self.key(*fact), change, self.seconds)

    async def recall(self, *fact: object) -> Any:
        [value] = await self.record.recall(self.key(*fact))
        return value
