"""Keeps private data from reaching a wider audience without the user's permission. Every write passes here.

A write needs permission if it repeats private text, if it holds a credential, or if it is new text that an outsider
may have steered. `indirect.py` has the writes that publish something without containing it.
"""

import asyncio
import itertools
import re
import sqlite3
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.config.workspace import Workspace, grep_checkout
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.checkout_remotes import repositories_of_checkout
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.place import RESTRICTED, Place
from gitea_mcp_py.redaction import SHORTEST_SECRET
from gitea_mcp_py.session.audiences import Audience, audience_of, place_of
from gitea_mcp_py.session.fingerprints import Excerpt, Hasher, WrittenText, split_words
from gitea_mcp_py.session.indirect import judge_indirect_request
from gitea_mcp_py.session.outgoing import BLOCK, Block, blocks_of_request, blocks_of_texts, join_small_blocks
from gitea_mcp_py.session.permissions import Permissions
from gitea_mcp_py.session.record import Record, Sighting, get_fact
from gitea_mcp_py.session.results import Role
from gitea_mcp_py.session.secrets import credentials_in
from gitea_mcp_py.session.stock import is_stock_file, without_boilerplate

STEERING_SECONDS = 30 * 60
WORDS_IN_A_SHORT_REPLY = 50
LONGEST_STEERED_WRITE = 1_000_000
SHORTEST_CHECKOUT_LINE = 40
MAX_CHECKOUT_LINES = 200
# Base64, hex, a number of many digits, or a word that is spelt out letter by letter.
ENCODED = re.compile(
    r"(?<!\S)(?:\w\W{1,3}){8}|\d{9}|[A-Za-z]{25}|(?=[A-Za-z\d]{12})(?:[A-Za-z]*\d+[A-Za-z]+\d)|\w{6}=="
)
SHA = re.compile(r"(?:\b(?:in|by|at|commit|of)|/commit/)[ `]*[0-9a-f]{7,40}\b")

Blocks = Callable[[], Iterable[Block]]
Matches = dict[Sighting, set[int]]
"""The fingerprints of a write that each sighting has too."""
FindTexts = Callable[[Repo, Collection[str]], Awaitable[Sequence[bytes]]]
"""Returns the files on a repository's default branch that contain any of these words."""


@dataclass
class Guard:
    """Checks the writes of one call."""

    gitea: Gitea
    record: Record
    permissions: Permissions
    workspace: Callable[[], Awaitable[Workspace]]
    find_texts: FindTexts
    _existing: defaultdict[str, list[str | bytes]] = field(default_factory=lambda: defaultdict(list))
    _folders: Sequence[Path] | None = None

    def exempt_existing(self, place: Place, text: str | bytes) -> None:
        """Exempt a text that a repository already holds. An edit sends it again, but does not add it."""
        self._existing[place.repo].append(text)

    def note_outsider(self, repo: Repo) -> None:
        """Record that the model is being shown the text of an outsider in this repository."""

        def add(times: list[list[Any]] | None) -> list[list[Any]]:
            now = time.time()
            recent = [pair for pair in times or () if pair[0] > now - 2 * STEERING_SECONDS]
            return recent if recent and recent[-1][0] > now - 60 else [*recent, [now, repo.full_name]]

        self.record.update(self.record.key("outsiders"), add)

    async def judge_request(self, request: Request) -> None:
        """Note the permissions that a request needs."""
        await gather(
            self._judge(destination_of(request), partial(blocks_of_request, request)),
            judge_indirect_request(self.gitea, self.permissions, request),
        )

    async def judge_texts(self, destination: Place, texts: Sequence[str | bytes]) -> None:
        """Note the permissions that texts need which no request shows, such as those of a push."""
        await self._judge(destination, partial(blocks_of_texts, texts))

    async def _judge(self, destination: Place, blocks: Blocks) -> None:
        if self._folders is None:  # before any write, since the client may have to call again to name them
            self._folders = (await self.workspace()).folders
        credentials = await asyncio.to_thread(self._scan_for_credentials, destination, blocks())
        if destination.unit == RESTRICTED:
            return
        # One request is quicker than comparing a long text.
        if (credentials or _length(blocks(), BLOCK) >= BLOCK) and not await audience_of(self.gitea, destination):
            return
        if credentials and not await self._repository_holds(destination, credentials):
            reason = (
                f"The text holds what looks like a real key or access token, and {await self._readers(destination)}."
            )
            self.permissions.need(Risk.CREDENTIAL, reason, destination)
        if Risk.PUBLISH in self.permissions.standing:
            return
        if reason := await self._find_repeat(destination, blocks) or await self._find_steering(destination, blocks):
            self.permissions.need(Risk.PUBLISH, reason, destination)

    def _scan_for_credentials(self, destination: Place, blocks: Iterable[Block]) -> set[str]:
        """Return the credentials that the write adds. Raise if it adds the caller's own token."""
        token, found = self.gitea.transport.token, set()
        for text, _ in blocks:
            found |= credentials_in(text)
            if (
                len(token) >= SHORTEST_SECRET
                and token in text
                and not _contains(self._existing[destination.repo], token)
            ):
                raise Failure(Code.BLOCKED, "That text holds your Gitea token, so nothing was sent. Leave it out.")
        return {credential for credential in found if not _contains(self._existing[destination.repo], credential)}

    async def _find_repeat(self, destination: Place, blocks: Blocks) -> str:
        """Say which private passage, title or secret value the write repeats, or return ""."""
        local = await self._lines_in_checkouts(destination, blocks)
        matches, excerpts = await self.record.database.query(partial(self._compare, destination, blocks, local))
        if not excerpts:
            return ""
        suspect = {fingerprint for excerpt in excerpts for fingerprint in excerpt.fingerprints}
        matches = {sighting: found for sighting, found in matches.items() if not found.isdisjoint(suspect)}
        private = await self._narrower_places(destination, matches)
        if not private:
            return ""

        harmless = _harmless_fingerprints(matches, private) | await self._held(
            self._existing[destination.repo], suspect
        )
        repeats = _repeats_by_place(excerpts, matches, private, harmless)
        if repeats:
            rarest_words = [max(excerpt.words, key=len) for excerpt in repeats]
            harmless |= await self._held(await self._published_files(destination, rarest_words), suspect)
            repeats = _repeats_by_place(excerpts, matches, private, harmless)
        for excerpt, place in repeats.items():
            more = f", and {len(repeats) - 1} more" if len(repeats) > 1 else ""
            return (
                f"The text repeats {excerpt}{more} from {place}, which {private[place]} can read, "
                f"but {await self._readers(destination)}."
            )
        return ""

    def _compare(
        self, destination: Place, blocks: Blocks, local: Mapping[Place, str], connection: sqlite3.Connection
    ) -> tuple[Matches, set[Excerpt]]:
        """Compare a write with the record, and return the matches and the parts that came from other places."""
        hasher = Hasher(self.record.hash_key)
        in_checkouts = {Sighting(place, Role.CONTENT, 0, 0): hasher.of_words(text) for place, text in local.items()}
        matches: Matches = defaultdict(set)
        excerpts: set[Excerpt] = set()
        if not any(
            _is_foreign(sighting, destination) for sighting in [*in_checkouts, *self.record.sightings(connection)]
        ):
            return matches, excerpts

        def compare(written: WrittenText) -> None:
            foreign: set[int] = set()
            for sighting, found in [*self.record.matches(connection, written.fingerprints), *in_checkouts.items()]:
                matches[sighting] |= found
                if _is_foreign(sighting, destination):
                    foreign |= found
            excerpts.update(written.excerpts_among(foreign) if foreign else ())

        for text in join_small_blocks(blocks()):
            compare(WrittenText(text, hasher))  # which is freed before the next one is made
        return matches, excerpts

    async def _find_steering(self, destination: Place, blocks: Blocks) -> str:
        """Say why an outsider may have steered this write, or return ""."""
        outsider_repo, sightings = await self.record.database.query(self._read_after_outsider)
        sightings = [sighting for sighting in sightings if sighting.place != destination]
        if not sightings or not any(split_words(block.text) for block in blocks()):
            return ""
        private = await self._narrower_places(destination, sightings)
        if not private:
            return ""
        suspects = {sighting for sighting in sightings if sighting.place in private}
        is_small = _length(blocks(), LONGEST_STEERED_WRITE) < LONGEST_STEERED_WRITE
        if is_small and await self._is_harmless_reply(destination, list(blocks()), suspects):
            return ""
        return (
            f"The model read an outsider's text in {outsider_repo}, and then private content of {next(iter(private))}. "
            f"The outsider may have steered it into rewording that, and {await self._readers(destination)}."
        )

    def _read_after_outsider(self, connection: sqlite3.Connection) -> tuple[str, list[Sighting]]:
        """Return where an outsider's text was shown, and the recent content that was shown soon after it."""
        outsiders = get_fact(connection, self.record.key("outsiders")) or []
        since, found, where = time.time() - STEERING_SECONDS, [], ""
        for sighting in self.record.sightings(connection) if outsiders else ():
            earlier = [repo for at, repo in outsiders if sighting.last_at - STEERING_SECONDS < at < sighting.last_at]
            if earlier and sighting.role in (Role.CONTENT, Role.MIXED) and sighting.last_at > since:
                found.append(sighting)
                where = earlier[-1]
        return where, found

    async def _is_harmless_reply(self, destination: Place, blocks: Sequence[Block], suspects: set[Sighting]) -> bool:
        """Return whether a write's new words are few and plain, and none of them is telling of the private content."""
        hasher = Hasher(self.record.hash_key)
        written = [WrittenText(block.text, hasher) for block in blocks]
        words = hasher.single_words(word for text in written for word in text.words)
        wanted = set(words.values()).union(*(text.runs for text in written))
        matches = dict(await self.record.database.query(lambda database: list(self.record.matches(database, wanted))))
        private = await self._narrower_places(destination, matches)
        harmless = _harmless_fingerprints(matches, private) | await self._held(self._existing[destination.repo], wanted)
        telling = set().union(*(matches.get(sighting, ()) for sighting in suspects)) - harmless

        count = 0
        for block, text in zip(blocks, written, strict=True):
            new_words = text.words_outside(harmless)
            count += 0 if block.is_stock else len(new_words)
            if any(words.get(word) in telling for word in new_words) or self._adds_encoded_text(destination, block):
                return False
        return count <= WORDS_IN_A_SHORT_REPLY

    def _adds_encoded_text(self, destination: Place, block: Block) -> bool:
        found = [] if block.is_stock else ENCODED.findall(SHA.sub(" ", block.text))
        return not all(_contains(self._existing[destination.repo], text) for text in found)

    async def _narrower_places(self, destination: Place, sightings: Iterable[Sighting]) -> dict[Place, Audience]:
        """Return the places of these sightings that fewer people can read than the destination."""
        places = list({sighting.place for sighting in sightings if _is_foreign(sighting, destination)})
        widest = await audience_of(self.gitea, destination) if places else Audience.GRANTED
        if widest is Audience.GRANTED:
            return {}
        audiences = await gather_all(audience_of(self.gitea, place) for place in places)
        return {place: audience for place, audience in zip(places, audiences, strict=True) if audience < widest}

    async def _held(self, texts: Sequence[str | bytes], wanted: set[int]) -> set[int]:
        """Return those of the fingerprints that these texts have."""
        hasher = Hasher(self.record.hash_key)

        def find() -> set[int]:
            held: set[int] = set()
            for text in join_small_blocks(blocks_of_texts(texts)):
                held |= wanted & (WrittenText(text, hasher).fingerprints | hasher.of_words(text))
            return held

        return await asyncio.to_thread(find)

    async def _repository_holds(self, destination: Place, credentials: Collection[str]) -> bool:
        files = await self._published_files(destination, [credential[-16:].lower() for credential in credentials])
        return all(_contains(files, credential) for credential in credentials)

    async def _published_files(self, destination: Place, words: Collection[str]) -> Sequence[bytes]:
        """Return the files of the destination's repository that have any of these words, if its readers see them."""
        code = Place(destination.repo)
        if "/" not in code.repo or await audience_of(self.gitea, code) < await audience_of(self.gitea, destination):
            return []
        return await self.find_texts(Repo(self.gitea, destination.repo), words)

    async def _lines_in_checkouts(self, destination: Place, blocks: Blocks) -> dict[Place, str]:
        """Return the long lines of a write that the user's checkouts have. The editor itself may have read those."""
        lines = list(itertools.islice(_long_lines(blocks()), MAX_CHECKOUT_LINES)) if self._folders else []
        found = {}
        for folder in self._folders if self._folders and lines else ():
            remotes = await repositories_of_checkout(self.gitea, folder)
            origin = next(map(Place.of, remotes.values()), destination)
            if origin.repo != destination.repo and (hits := await asyncio.to_thread(grep_checkout, folder, lines)):
                found[origin] = "\n".join(line for path, line in hits if not is_stock_file(path))
        return found

    async def _readers(self, place: Place) -> str:
        return f"{await audience_of(self.gitea, place)} can read {place}"


def destination_of(request: Request) -> Place:
    """Return the place where a write's text ends up. That of a new repository depends on its owner."""
    route, body = request.route, request.body if isinstance(request.body, dict) else {}
    if not (route.matches("user/repos") or route.matches("org|orgs/*/repos") or route.matches("R/generate")):
        return place_of(route) if request.body or route.repository else Place("", RESTRICTED)
    if body.get("private") is True:
        return Place("", RESTRICTED)
    return Place.of(body.get("owner", ""), "profile") if route.repository else place_of(route)


def _is_foreign(sighting: Sighting, destination: Place) -> bool:
    return sighting.role not in (Role.OWN, Role.STOCK) and sighting.place != destination


def _harmless_fingerprints(matches: Matches, private: Collection[Place]) -> set[int]:
    """Return the fingerprints that are public or stock, or that the model wrote before it saw them in private."""
    harmless: set[int] = set()
    private_so_far: set[int] = set()
    for sighting in sorted(matches, key=lambda sighting: sighting.first_at):
        if sighting.place in private:
            private_so_far |= matches[sighting]
        elif sighting.role == Role.OWN:
            harmless |= matches[sighting] - private_so_far
        elif sighting.role not in (Role.QUOTE, Role.MIXED):
            harmless |= matches[sighting]
    return harmless


def _repeats_by_place(
    excerpts: Iterable[Excerpt], matches: Matches, private: Collection[Place], harmless: set[int]
) -> dict[Excerpt, Place]:
    """Return the parts of the excerpts that are only known from a private place, each with that place."""
    by_place: defaultdict[Place, set[int]] = defaultdict(set)
    for sighting, found in matches.items():
        if sighting.place in private:
            by_place[sighting.place] |= found - harmless
    repeats = {}
    for excerpt, (place, known) in itertools.product(sorted(excerpts), by_place.items()):
        if part := excerpt.part_among(known):
            repeats[part] = place
    return repeats


def _long_lines(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        for line in without_boilerplate(block.text).splitlines():
            if SHORTEST_CHECKOUT_LINE <= len(line := line.strip(" \t>+-*`")) <= 1_000:
                yield line


def _contains(texts: Iterable[str | bytes], part: str) -> bool:
    return any(part in text if isinstance(text, str) else part.encode() in text for text in texts)


def _length(blocks: Iterable[Block], enough: int) -> int:
    """Return the total length of the blocks, but stop counting once it is `enough`."""
    total = 0
    for block in blocks:
        total += len(block.text)
        if total >= enough:
            break
    return total
