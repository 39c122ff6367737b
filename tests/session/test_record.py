"""The record is bounded and private, and its troubles never fail a call."""

import asyncio
import sqlite3
import sys
from contextlib import closing
from functools import partial

import pytest

from gitea_mcp_py.session import record
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.session.record import Database, Record


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "state")) as opened:
        yield opened


def add(user, name, size=100):
    store = partial(user.add_sighting, key=user.key(name), place=Place(name), role="content")
    user.database.submit(partial(store, compute=lambda: set(range(size))))


def places(user):
    matches = asyncio.run(user.database.query(lambda connection: list(user.matches(connection, {0}))))
    return [sighting.place.repo for sighting, _ in matches]


def test_the_user_who_stores_most_forgets_first(database, monkeypatch):
    monkeypatch.setattr(record, "MAX_FINGERPRINT_BYTES", 50_000)
    quiet, busy = Record(database, "site", "quiet"), Record(database, "site", "busy")
    add(quiet, "a/b")
    for number in range(500):
        add(busy, f"c/{number}")
    assert places(quiet) == ["a/b"]
    assert "c/499" in places(busy) and len(places(busy)) <= 50 + record.WRITES_BETWEEN_CLEANUPS


def test_a_fact_is_kept_for_one_host_and_token_until_it_expires(database):
    users = [Record(database, *account) for account in (("site", "token"), ("other", "token"), ("site", "other"))]
    users[0].remember(users[0].key("fact"), 7)
    users[0].remember(users[0].key("old"), 7, seconds=-1)
    found = [asyncio.run(user.recall(user.key("fact"), user.key("old"))) for user in users]
    assert found == [[7, None], [None, None], [None, None]]
    assert sys.platform == "win32" or database.file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("trouble", ["damaged", "locked", "deleted", "not a folder"])
def test_reads_work_and_are_remembered_whatever_happens_to_the_file(project, connect, tmp_path, monkeypatch, trouble):
    monkeypatch.setattr(record, "LOCK_SECONDS", 0.05)
    state = tmp_path / "state"
    file = Database(state).file
    project.issue(body="Old text")
    if trouble == "not a folder":
        state.write_bytes(b"")
    else:
        state.mkdir()
        file.write_bytes(b"garbage " * 1000 if trouble == "damaged" else b"")
    mcp = connect(project, state_dir=state)

    with closing(sqlite3.connect(file if trouble == "locked" else ":memory:")) as other:
        other.execute("BEGIN EXCLUSIVE")
        if trouble == "deleted" and sys.platform != "win32":
            assert mcp.fails("update_issues", numbers=[1], body="New").startswith("CONFLICT")
            for part in state.iterdir():
                part.unlink()
        assert "Old text" in mcp.get_issue(number=1)
        mcp.update_issues(numbers=[1], body="New")
    assert project.get("/issues/1")["body"] == "New"
