"""The SQLite database in which the server records what it has shown and what the user has allowed.

It holds keyed hashes instead of text. The exceptions last for minutes: the description of a write that waits for
permission, and the rest of a batch that ran out of time.
"""

import asyncio
import hashlib
import json
import logging
import sqlite3
import time
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gitea_mcp_py.output.place import Place
from gitea_mcp_py.storage import ensure_private_folder

log = logging.getLogger(__name__)

T = TypeVar("T")

KEPT_SECONDS = 7 * 24 * 3600
LOCK_SECONDS = 2
MAX_FINGERPRINT_BYTES = 20_000_000
MAX_FACTS = 100_000
WRITES_BETWEEN_CLEANUPS = 20
SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA journal_size_limit = 4000000;
CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT, expires REAL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS facts_by_expiry ON facts (expires);
CREATE TABLE IF NOT EXISTS sightings (
    key TEXT PRIMARY KEY, owner TEXT, repo TEXT, unit TEXT, role TEXT, last_at REAL, fingerprints BLOB
);
CREATE TABLE IF NOT EXISTS questions (code TEXT PRIMARY KEY, question TEXT, expires REAL);
"""


class Sighting(NamedTuple):
    """Where the model was shown a text, or has written it."""

    place: Place
    role: str
    """One of the values of `results.Role`."""


class Database:
    """Runs all work on the database in one thread, in order. A call therefore never waits to have its result stored."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / "record-2.sqlite3"
        self.is_in_memory = False
        """Whether the file could not be used. Other processes then do not see this record."""
        self._thread = ThreadPoolExecutor(1, "record")
        self._connection: sqlite3.Connection | None = None
        self._writes = 0

    def submit(self, work: Callable[[sqlite3.Connection], object]) -> None:
        """Run a transaction in the background."""
        self._thread.submit(self._run, work).add_done_callback(_log_error)
        if not self._writes % WRITES_BETWEEN_CLEANUPS:
            self._thread.submit(self._run, _clean_up).add_done_callback(_log_error)
        self._writes += 1

    async def query(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run a transaction after all that were submitted before it, and return its result."""
        return await asyncio.wrap_future(self._thread.submit(self._run, work))

    def close(self) -> None:
        """Finish the submitted work, and close the file. Further work opens it again."""
        self._thread.submit(self._disconnect).result()

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run a transaction. Replace the file if it is damaged, and do without it if it is locked or read-only."""
        for _ in range(2):
            try:
                with self._connect() as connection:
                    return work(connection)
            except (sqlite3.OperationalError, OSError) as error:
                log.warning("%s cannot be used (%s), so the record lasts only for this run.", self.file, error)
                break
            except sqlite3.DatabaseError as error:
                log.warning("%s is damaged (%s), so it is started afresh.", self.file, error)
                self._delete_file()
        with self._move_to_memory() as connection:
            return work(connection)

    def _connect(self) -> sqlite3.Connection:
        if not self.is_in_memory and not self.file.exists():
            self._disconnect()
            ensure_private_folder(self.file.parent)
            self.file.touch(0o600)
        if not self._connection:
            self._connection = sqlite3.connect(":memory:" if self.is_in_memory else self.file, timeout=LOCK_SECONDS)
            self._connection.executescript(SCHEMA)
        return self._connection

    def _move_to_memory(self) -> sqlite3.Connection:
        """Continue in memory, with a copy of whatever can still be read from the file."""
        memory = sqlite3.connect(":memory:")
        with suppress(sqlite3.Error):
            if self._connection:
                self._connection.backup(memory, progress=_stop_if_busy)
        self._disconnect()
        memory.executescript(SCHEMA)
        self._connection, self.is_in_memory = memory, True
        return memory

    def _delete_file(self) -> None:
        self._disconnect()
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                Path(f"{self.file}{suffix}").unlink()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


class Record:
    """One user's part of the database. Its hashes are keyed with the host and token, so nobody else can test them."""

    def __init__(self, database: Database, site: str, token: str) -> None:
        self.database = database
        self.hash_key = hashlib.sha256(f"{site} {token}".encode()).digest()
        self.owner = self.key("owner")

    def key(self, *parts: object) -> str:
        """Return the keyed hash under which a fact about these parts is stored."""
        digest = hashlib.blake2b(key=self.hash_key, digest_size=16)
        for part in parts:
            digest.update(str(part).encode(errors="replace"))
            digest.update(b"\0")
        return digest.hexdigest()

    def remember(self, key: str, value: object = True, seconds: float = KEPT_SECONDS) -> None:
        self.database.submit(lambda connection: set_fact(connection, key, value, seconds))

    def update(self, key: str, change: Callable[[Any], object], seconds: float = KEPT_SECONDS) -> None:
        """Replace a fact with what `change` makes of its current value, which is None if there is none."""
        self.database.submit(lambda connection: set_fact(connection, key, change(get_fact(connection, key)), seconds))

    async def recall(self, *keys: str) -> list[Any]:
        """Return the value of each fact, or None for one that is not known."""
        return await self.database.query(lambda connection: [get_fact(connection, key) for key in keys])

    async def take(self, key: str) -> Any:
        """Return a fact and delete it, so that only one call can get it."""

        def get_and_delete(connection: sqlite3.Connection) -> Any:
            connection.execute("BEGIN IMMEDIATE")
            value = get_fact(connection, key)
            connection.execute("DELETE FROM facts WHERE key = ?", (key,))
            return value

        return await self.database.query(get_and_delete)

    def add_sighting(
        self, connection: sqlite3.Connection, key: str, place: Place, role: str, compute: Callable[[], set[int]]
    ) -> None:
        """Store a text's fingerprints. They are computed only if no text with this key is stored yet."""
        now = time.time()
        if not connection.execute("UPDATE sightings SET last_at = ? WHERE key = ?", (now, key)).rowcount:
            row = (key, self.owner, *place, role, now, array("q", compute()).tobytes())
            connection.execute("INSERT INTO sightings VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def has_sightings_outside(self, connection: sqlite3.Connection, place: Place) -> bool:
        others = "SELECT 1 FROM sightings WHERE owner = ? AND (repo, unit) NOT IN (VALUES (?, ?), ('', '')) LIMIT 1"
        return bool(connection.execute(others, (self.owner, *place)).fetchone())

    def matches(self, connection: sqlite3.Connection, wanted: set[int]) -> Iterator[tuple[Sighting, set[int]]]:
        """Yield each sighting that has any of these fingerprints, with those that it has."""
        columns = "SELECT repo, unit, role, fingerprints FROM sightings WHERE owner = ? AND last_at > ?"
        for repo, unit, role, stored in connection.execute(columns, (self.owner, time.time() - KEPT_SECONDS)):
            if found := wanted.intersection(memoryview(stored).cast("q")):
                yield Sighting(Place(repo, unit), role), found


def get_fact(connection: sqlite3.Connection, key: str) -> Any:
    row = connection.execute("SELECT value FROM facts WHERE key = ? AND expires > ?", (key, time.time())).fetchone()
    return json.loads(row[0]) if row else None


def set_fact(connection: sqlite3.Connection, key: str, value: object, seconds: float = KEPT_SECONDS) -> None:
    connection.execute("REPLACE INTO facts VALUES (?, ?, ?)", (key, json.dumps(value), time.time() + seconds))


def _clean_up(connection: sqlite3.Connection) -> None:
    """Delete what has expired. While the record is too large, the user who has stored most loses their oldest text."""
    now = time.time()
    connection.execute("DELETE FROM questions WHERE expires < ?", (now,))
    connection.execute("DELETE FROM facts WHERE expires < ?", (now,))
    connection.execute("DELETE FROM sightings WHERE last_at < ?", (now - KEPT_SECONDS,))
    if connection.execute("SELECT count(*) FROM facts").fetchone()[0] > MAX_FACTS:
        newest = "SELECT key FROM facts ORDER BY expires DESC LIMIT ?"
        connection.execute(f"DELETE FROM facts WHERE key NOT IN ({newest})", (MAX_FACTS * 9 // 10,))

    size = "length(fingerprints) + 200"
    sizes = dict(connection.execute(f"SELECT owner, sum({size}) FROM sightings GROUP BY owner").fetchall())
    while sum(sizes.values()) > MAX_FINGERPRINT_BYTES:
        owner = max(sizes, key=sizes.__getitem__)
        oldest = f"SELECT key, {size} FROM sightings WHERE owner = ? ORDER BY last_at LIMIT 10"
        for key, freed in connection.execute(oldest, (owner,)).fetchall():
            connection.execute("DELETE FROM sightings WHERE key = ?", (key,))
            sizes[owner] -= freed


def _stop_if_busy(status: int, _remaining: int, _total: int) -> None:
    """End a backup that finds the file locked. It would otherwise try again for ever."""
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError("database is locked")


def _log_error(future: "Future[Any]") -> None:
    if error := future.exception():
        log.error("The record could not be updated", exc_info=error)
