"""Adds to the record what a result showed."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import partial

from gitea_mcp_py.output.budget import ShownRow
from gitea_mcp_py.output.place import ATTACHMENT, UNKNOWN_PLACE, Place
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.session.conversation import Conversation
from gitea_mcp_py.session.fingerprints import Hasher
from gitea_mcp_py.session.outgoing import Block
from gitea_mcp_py.session.record import Record, get_fact, set_fact
from gitea_mcp_py.session.sources import Sources
from gitea_mcp_py.session.stock import is_stock_file, own_part

LONGEST_WRITTEN = 200_000
MOST_WORDS_OF_FACTS = 12
"""A row of a list that has no title and more words than this may hold someone's prose."""
JSON_ESCAPE = re.compile(r"\\[nrt]")
NOWHERE = Place("", "")


class Role(StrEnum):
    """What a sighting means to the guard."""

    CONTENT = "content"
    """The text of a file, issue or the like, whether the model has read it or written it."""
    NAMES = "names"
    """The rows of a list. Only their titles and secret values are remembered."""
    QUOTE = "quote"
    """A message that may quote the place. It does not prove that a text is there."""
    MIXED = "mixed"
    """Content that may be from this place or from another. It does not prove that a text is there either."""
    STOCK = "stock"


def note_rows(conversation: Conversation, rows: Sequence[ShownRow], default: Place, *, is_list: bool) -> None:
    """Record where the texts on a page are from. `default` is the place of the rows that name none of their own."""
    record = conversation.record

    def store(connection: sqlite3.Connection) -> None:
        home = get_fact(connection, record.key("attachment", default.repo)) if default.unit == ATTACHMENT else None
        by_place: defaultdict[Place, list[ShownRow]] = defaultdict(list)
        for part in rows:
            shows = part.row.shows
            for place in shows.quotes or [shows.place or (Place(*home) if home else default)]:
                by_place[place].append(part)
        read, with_content = [], []
        for place, parts in by_place.items():
            has_content = _add_rows(record, connection, place, parts, is_list=is_list)
            # Outside a list, a title only names what mentions the thing that was asked for.
            if (has_content or is_list) and _has_users_text(place, parts, has_content=has_content):
                read.append(place)
                with_content += [place] if has_content else []
        Sources(conversation).add_reads(connection, read, with_content)

    record.database.submit(store)


def note_message(record: Record, message: str, places: Iterable[Place]) -> None:
    """Record a text of our own, such as an error. It may quote any of these places."""
    for place in places:
        record.database.submit(partial(_add_text, record, place=place, role=Role.QUOTE, text=message))


def note_quoted(record: Record, json_text: str, shows: Shown) -> None:
    """Record an object of the API that a result may quote, with its titles and its secret value."""
    note_message(record, JSON_ESCAPE.sub(" ", json_text), shows.quotes)
    for place in shows.quotes if shows.title or shows.secret else ():
        record.database.submit(partial(_add_phrases, record, place=place, role=Role.QUOTE, shown=[shows]))


def note_written(record: Record, place: Place, blocks: Iterable[Block]) -> None:
    """Record the text that a write has stored. It is as private as its place."""
    texts, room = [], LONGEST_WRITTEN
    for block in blocks:
        if room <= 0:
            break
        if not block.is_address:
            texts.append(block)
            room -= len(block.text)

    def store(connection: sqlite3.Connection) -> None:
        parts = [own_part(block.path, block.text) for block in texts]
        # Each part is hashed alone, or a usual commit message and a usual path would add up to a passage.
        fingerprints = map(Hasher(record.hash_key).of_text, parts)
        record.add_sighting(
            connection, record.key(place, *parts), place, Role.CONTENT, lambda: set().union(*fingerprints)
        )

    if texts:
        record.database.submit(store)


def _add_rows(
    record: Record, connection: sqlite3.Connection, place: Place, rows: Sequence[ShownRow], *, is_list: bool
) -> bool:
    """Store the fingerprints of the rows from one place, and return whether they show any content.

    Of a list or a stock file, mainly secrets and titles count.
    """
    texts: defaultdict[Role, list[str]] = defaultdict(list)
    for row, text, _ in rows:
        path = row.shows.path or row.name
        is_stock = is_stock_file(path)
        is_only_a_title = row.shows.title and not row.shows.whole_text
        if row.shows.quotes:
            texts[Role.MIXED].append(JSON_ESCAPE.sub(" ", text))
        elif is_stock or ((is_list or is_only_a_title) and not row.body):
            texts[Role.NAMES].append(text)
            if not (is_stock or row.shows.title) and len(text.split()) > MOST_WORDS_OF_FACTS:
                texts[Role.QUOTE].append(text)
        else:
            texts[Role.CONTENT].append(own_part(path, text))
        if is_stock:
            texts[Role.STOCK].append(text)
        if row.shows.attachment:
            set_fact(connection, record.key("attachment", row.shows.attachment), place)
    for role, parts in texts.items():
        _add_text(record, connection, NOWHERE if role is Role.STOCK else place, role, "\n".join(parts))
    named = [part.row.shows for part in rows if part.row.shows.title or part.row.shows.secret]
    _add_phrases(record, connection, place, Role.NAMES, [shows for shows in named if not shows.quotes])
    _add_phrases(record, connection, place, Role.QUOTE, [shows for shows in named if shows.quotes])
    return bool(texts.keys() & {Role.CONTENT, Role.MIXED})


def _has_users_text(place: Place, rows: Sequence[ShownRow], *, has_content: bool) -> bool:
    """Return whether rows show something that a model could pass on. Our own remarks have no known place either."""
    telling = [part.row for part in rows if not part.row.shows.is_setting]
    if has_content and place != UNKNOWN_PLACE:
        return bool(telling)
    return any(row.shows.title or row.shows.whole_text or (has_content and row.body) for row in telling)


def _add_text(record: Record, connection: sqlite3.Connection, place: Place, role: Role, text: str) -> None:
    hasher = Hasher(record.hash_key)
    by_role = {Role.NAMES: hasher.of_secrets, Role.STOCK: hasher.of_words}
    compute = partial(by_role.get(role, hasher.of_text), text)
    record.add_sighting(connection, record.key(place, role, text), place, role, compute)


def _add_phrases(
    record: Record, connection: sqlite3.Connection, place: Place, role: Role, shown: Sequence[Shown]
) -> None:
    """Store the titles and secret values that the rows of one place name."""
    hasher = Hasher(record.hash_key)
    titles, secrets = [title for item in shown for title in item.title.split("\n")], [item.secret for item in shown]

    def compute() -> set[int]:
        return hasher.of_values(secrets).union(*map(hasher.of_title, titles))

    if shown:
        record.add_sighting(connection, record.key(place, role, *titles, *secrets), place, role, compute)
