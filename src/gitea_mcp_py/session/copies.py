"""Finds the private passages, titles and secret values that a write repeats."""

import asyncio
import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.config.workspace import git_setting, grep_checkout, ignored_files
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Email
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.place import IGNORED_FILE, Place
from gitea_mcp_py.session.audiences import audience_of, narrower_places
from gitea_mcp_py.session.fingerprints import Excerpt, Hasher, WrittenText
from gitea_mcp_py.session.outgoing import Block, Blocks, blocks_of_texts, join_small_blocks
from gitea_mcp_py.session.record import Record, Sighting
from gitea_mcp_py.session.results import Role
from gitea_mcp_py.session.secrets import secret_values
from gitea_mcp_py.session.stock import own_part, without_boilerplate

SHORTEST_CHECKOUT_LINE = 40
MAX_CHECKOUT_LINES = 200

Matches = dict[Sighting, set[int]]
"""The fingerprints of a write that each sighting has too."""
FindTexts = Callable[[Repo, Collection[str]], Awaitable[Sequence[bytes]]]
"""Returns the files on a repository's default branch that contain any of these words."""


@dataclass(frozen=True)
class CopyFinder:
    gitea: Gitea
    record: Record
    find_texts: FindTexts
    checkouts: Mapping[Path, Place | None]
    """The user's folders, each with the repository on this Gitea that it is a checkout of."""

    async def find(self, destination: Place, blocks: Blocks, existing: Sequence[str | bytes]) -> dict[Excerpt, Place]:
        """Return each private part of a write, with its place. What the `existing` texts have is not private."""
        local = await asyncio.to_thread(self._fingerprints_in_checkouts, destination, blocks)
        matches, excerpts = await self.record.database.query(partial(self._compare, destination, blocks, local))
        suspect = {fingerprint for excerpt in excerpts for fingerprint in excerpt.fingerprints}
        matches = {sighting: found for sighting, found in matches.items() if not found.isdisjoint(suspect)}
        foreign = {sighting.place for sighting in matches if _is_foreign(sighting, destination)}
        if not (private := await narrower_places(self.gitea, destination, foreign)):
            return {}

        harmless = _harmless_fingerprints(matches, private) | await self._held(existing, suspect)
        if not (copies := _copies_by_place(excerpts, matches, private, harmless)):
            return {}
        rarest_words = [max(excerpt.words, key=len) for excerpt in copies]
        parents = await gather_all(map(self._parent_of, set(copies.values())))
        files, own = await gather(
            gather_all(self.published_files(destination, name, rarest_words) for name in {destination.repo, *parents}),
            self._own_addresses(),
        )
        harmless |= await self._held([*itertools.chain(*files), *own], suspect)
        return _copies_by_place(excerpts, matches, private, harmless)

    async def published_files(self, destination: Place, repository: str, words: Collection[str]) -> Sequence[bytes]:
        """Return the files of a repository that have any of these words, if the destination's readers see them."""
        if "/" not in repository:
            return []
        if await audience_of(self.gitea, Place.of(repository)) < await audience_of(self.gitea, destination):
            return []
        return await self.find_texts(Repo(self.gitea, repository), words)

    def _compare(
        self, destination: Place, blocks: Blocks, local: Mapping[Place, set[int]], connection: sqlite3.Connection
    ) -> tuple[Matches, set[Excerpt]]:
        """Compare a write with the record, and return the matches and the parts that came from other places."""
        hasher = Hasher(self.record.hash_key)
        in_checkouts = [(Sighting(place, Role.CONTENT), found) for place, found in local.items() if found]
        matches: Matches = defaultdict(set)
        excerpts: set[Excerpt] = set()
        if not in_checkouts and not self.record.has_sightings_outside(connection, destination):
            return matches, excerpts

        def compare(written: WrittenText) -> None:
            foreign: set[int] = set()
            for sighting, found in [*self.record.matches(connection, written.fingerprints), *in_checkouts]:
                matches[sighting] |= found
                if _is_foreign(sighting, destination):
                    foreign |= found
            excerpts.update(written.excerpts_among(foreign) if foreign else ())

        for text in join_small_blocks(blocks()):
            compare(WrittenText(text, hasher))  # which is freed before the next one is made
        return matches, excerpts

    def _fingerprints_in_checkouts(self, destination: Place, blocks: Blocks) -> dict[Place, set[int]]:
        """Return what a write may have taken from the user's checkouts, which the editor itself can read."""
        hasher = Hasher(self.record.hash_key)
        found: defaultdict[Place, set[int]] = defaultdict(set)
        wanted = list(itertools.islice(_long_lines_and_secrets(blocks()), MAX_CHECKOUT_LINES))
        for folder, origin in self.checkouts.items():
            for path, text in ignored_files(folder).items():
                found[Place(path, IGNORED_FILE)] |= hasher.of_secrets(text) | hasher.of_keys(text)
            if wanted and origin and origin.repo != destination.repo:
                hits = grep_checkout(folder, wanted)
                found[origin] |= hasher.of_words("\n".join(own_part(path, text) for path, text in hits))
                found[origin] |= hasher.of_values(text for _, text in hits if len(text) < SHORTEST_CHECKOUT_LINE)
        return found

    async def _held(self, texts: Sequence[str | bytes], wanted: set[int]) -> set[int]:
        """Return those of the fingerprints that these texts have."""
        hasher = Hasher(self.record.hash_key)

        def find() -> set[int]:
            held: set[int] = set()
            for text in join_small_blocks(blocks_of_texts(texts)):
                held |= wanted & (WrittenText(text, hasher).fingerprints | hasher.of_words(text))
            return held

        return await asyncio.to_thread(find)

    async def _parent_of(self, place: Place) -> str:
        """Return the repository from which a place's code was forked, or ""."""
        info = (
            await none_if_unreadable(Repo(self.gitea, place.repo).info()) if place.unit in ("code", "pulls") else None
        )
        return info.parent.lower() if info else ""

    async def _own_addresses(self) -> list[str]:
        """Return the user's own e-mail addresses, as far as Gitea and git tell them."""
        addresses = [await asyncio.to_thread(git_setting, folder, "user.email") for folder in self.checkouts]
        listed = await none_if_unreadable(self.gitea.get_list(Email, API / "user" / "emails"))
        return addresses + [found.email for found in listed or ()]


def _is_foreign(sighting: Sighting, destination: Place) -> bool:
    return sighting.role != Role.STOCK and sighting.place != destination


def _harmless_fingerprints(matches: Matches, private: Collection[Place]) -> set[int]:
    """Return the fingerprints that are known to be public or stock."""
    proofs = [sighting for sighting in matches if sighting.role not in (Role.QUOTE, Role.MIXED)]
    return set().union(*(matches[sighting] for sighting in proofs if sighting.place not in private))


def _copies_by_place(
    excerpts: Iterable[Excerpt], matches: Matches, private: Collection[Place], harmless: set[int]
) -> dict[Excerpt, Place]:
    """Return the parts of the excerpts that are only known from a private place, each with that place."""
    by_place: defaultdict[Place, set[int]] = defaultdict(set)
    for sighting, found in matches.items():
        if sighting.place in private:
            by_place[sighting.place] |= found - harmless
    copies = {}
    for excerpt, (place, known) in itertools.product(sorted(excerpts), by_place.items()):
        if part := excerpt.part_among(known):
            copies[part] = place
    return copies


def _long_lines_and_secrets(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        yield from secret_values(block.text)
        for line in without_boilerplate(block.text).splitlines():
            if SHORTEST_CHECKOUT_LINE <= len(line := line.strip(" \t>+-*`")) <= 1_000:
                yield line
