"""The guard under every write: private text does not become public, and the token is written nowhere.

A read only leaves fingerprints. Whether their repository is private is asked at a write, and only if it matters.
"""

import asyncio
import base64
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import FULL_NAME
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import ApiError, Request, Upload
from gitea_mcp_py.gitea.http.route import API, SITE, Route
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.policy.memory import Memory, Sighting
from gitea_mcp_py.gitea.policy.passages import Candidate, fingerprints
from gitea_mcp_py.gitea.transport import Transport
from gitea_mcp_py.output.words import quoted

SETTING = "GITEA_ALLOW_PRIVATE_TO_PUBLIC"
BLOCK = 500_000
PIECE = 16_000
"""No other call runs while a pattern scans one."""
BLOCK_OVERLAP = 2_000
CREDENTIAL = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----\s+[\w+/:]{9}|\b(?:AKIA|ASIA)(?![A-Z0-9]*EXAMPLE)[A-Z0-9]{16}\b"
    r"|\bgh[pousr]_[A-Za-z0-9]{36}|\bgithub_pat_\w{60}|\bglpat-[\w-]{20}|\bxox[abprs]-\d[\w-]{20}|\bAIza[\w-]{35}"
    r"|\bsk-(?:ant|proj)-[\w-]{30}|\b[sr]k_live_\w{20}|\bnpm_[A-Za-z0-9]{36}|\bpypi-AgE[\w-]{50}"
)
# Only a repository's or an account's own admins can read what these hold.
CLOSED_TO_READERS = (
    "R/hooks|keys|push_mirrors/**",
    "R/actions/secrets|variables/**",
    "orgs/*/hooks/**",
    "orgs/*/actions/**",
    "user/actions|hooks|applications/**",
    "notifications/**",
    "R/notifications",
    "markdown|markup/**",
)
BASE64_FIELDS = ("content", "content_base64")


class Repeat(NamedTuple):
    candidate: Candidate
    shared: Mapping[str, set[int]]
    """Its fingerprints that were shown from each place."""


@dataclass
class Guard:
    """One for each call."""

    gitea: Gitea
    memory: Memory
    is_lifted: bool
    _already_there: list[str] = field(default_factory=list)
    _is_public: dict[str, bool] = field(default_factory=dict)

    def keeps(self, text: str | bytes) -> None:
        """What the destination holds already is sent again with an edit, but the edit does not add it."""
        self._already_there.append(text if isinstance(text, str) else text.decode(errors="replace"))

    async def check_request(self, request: Request) -> None:
        route, texts = request.route, partial(_texts_of, request)
        await asyncio.to_thread(self._require_no_token, texts())
        if any(map(route.matches, CLOSED_TO_READERS)):
            return
        if route.repository and route.matches("R/**") and not route.matches("R/generate"):
            await self._check(route.repository, texts)
        elif request.body and not (isinstance(request.body, dict) and request.body.get("private") is True):
            await self._check("", texts)

    async def check_texts(self, repository: str, texts: Sequence[str | bytes]) -> None:
        """For what goes by git or is packed, and for a text that comes only after other writes of the same call."""
        blocks = [block for text in texts for block in _blocks(text)]
        self._require_no_token(blocks)
        await self._check(repository, lambda: blocks)

    def _require_no_token(self, texts: Iterable[str]) -> None:
        token = self.gitea.transport.token
        is_old = any(token in text for text in self._already_there)
        if len(token) >= 8 and not is_old and any(token in text for text in texts):
            raise Failure(Code.BLOCKED, "That text holds your Gitea token, so nothing was sent. Leave the token out.")

    async def _check(self, repository: str, texts: Callable[[], Iterable[str]]) -> None:
        """Without a repository, the destination is a profile, an organisation or a new public repository."""
        if self.is_lifted or self._is_public.get(repository.lower()) is False:
            return
        destination = repository.lower()
        sightings = list(self.memory.sightings)
        suspects = [pair for pair in self.memory.shown_after_an_outsider() if pair[0] != destination]
        has_credential, repeats = await asyncio.to_thread(self._examine, texts(), sightings, destination)
        if not (has_credential or repeats or suspects) or (repository and not await self._public(destination)):
            return
        if has_credential:
            raise _refusal(repository, "the text holds what looks like a key or an access token")
        await self._require_no_private_passage(repository, repeats)
        for place, home in suspects:
            if not await self._public(place):
                why = (
                    f"private content of {place} was read after an outsider's text in {home}, which may have steered it"
                )
                raise _refusal(repository, why)

    def _examine(
        self, texts: Iterable[str], sightings: Sequence[Sighting], destination: str
    ) -> tuple[bool, list[Repeat]]:
        has_credential, repeats = False, []
        is_any_elsewhere = any(sighting.place != destination for sighting in sightings)
        for text in _joined_in_blocks(texts):
            for found in (key for piece in _blocks(text, PIECE) for key in CREDENTIAL.findall(piece)):
                has_credential |= not any(found in old for old in self._already_there)
            if is_any_elsewhere and (repeat := self._repeat(Candidate(text), sightings, destination)):
                repeats.append(repeat)
        return has_credential, repeats

    def _repeat(self, candidate: Candidate, sightings: Sequence[Sighting], destination: str) -> Repeat | None:
        shared: defaultdict[str, set[int]] = defaultdict(set)
        for place, seen in sightings:
            shared[place] |= candidate.fingerprints.intersection(seen)
        own = shared.pop(destination, set())
        if not candidate.passage_among(set().union(*shared.values()) - own):
            return None
        for block in (block for text in self._already_there for block in _blocks(text)):
            own |= candidate.fingerprints.intersection(fingerprints(block))
        return Repeat(candidate, {place: found - own for place, found in shared.items() if found - own})

    async def _require_no_private_passage(self, repository: str, repeats: Sequence[Repeat]) -> None:
        for candidate, shared in repeats:
            are_public = dict(zip(shared, await each(map(self._public, shared)), strict=True))
            public = set().union(*(found for place, found in shared.items() if are_public[place]))
            for place, found in shared.items():
                if not are_public[place] and (passage := candidate.passage_among(found - public)):
                    raise _refusal(repository, f"the text repeats a passage of the private {place} ({quoted(passage)})")

    async def _public(self, place: str) -> bool:
        if place not in self._is_public:
            self._is_public[place] = await self._look_up(place)
        return self._is_public[place]

    async def _look_up(self, place: str) -> bool:
        if not FULL_NAME.fullmatch(place):
            return await self._opens_without_token(SITE.below(place.strip("/")))
        try:
            info = await self.gitea.get_or_none(Repository, API.below(f"repos/{place}"))
        except ApiError as error:
            if error.code is not Code.SCOPE:
                raise
            return await self._opens_without_token(API.below(f"repos/{place}"))
        # Gitea calls a repository internal if it is not private itself, but its owner is.
        return info is not None and not info.private and not info.internal

    async def _opens_without_token(self, route: Route) -> bool:
        stranger = Transport(self.gitea.transport.connection, self.gitea.policy, token="")
        try:
            await stranger.exchange(Request("GET", route, is_download=True), lambda reply: reply.start(1))
        except Failure as failure:
            if failure.code not in (Code.AUTH, Code.FORBIDDEN, Code.NOT_FOUND, Code.NOT_GITEA):
                raise
            return False
        return True


def _refusal(repository: str, why: str) -> Failure:
    return Failure(
        Code.BLOCKED,
        f"Nothing was sent: {repository or 'that'} is public, and {why}. Do not reword it or try another way. "
        f"Ask the user, who can post it in Gitea or set {SETTING}=true.",
    )


def _texts_of(request: Request) -> Iterator[str]:
    route, body = request.route, request.body
    yield " ".join([*route.segments[3 if route.repository else 0 :], *(value for _, value in route.query)])
    if isinstance(body, Upload):
        body.content.seek(0)
        end = b""
        while block := body.content.read(BLOCK):
            yield (end + block).decode(errors="replace")
            end = block[-BLOCK_OVERLAP:]
    elif isinstance(body, bytes):
        yield from _blocks(body)
    else:
        yield from _strings_in(body, holds_base64=route.matches("R/contents|wiki/**"))


def _strings_in(data: object, *, holds_base64: bool) -> Iterator[str]:
    if isinstance(data, str):
        yield from _blocks(data)
    elif isinstance(data, list):
        for item in data:
            yield from _strings_in(item, holds_base64=holds_base64)
    elif isinstance(data, dict):
        for name, value in data.items():
            if holds_base64 and name in BASE64_FIELDS:
                # A block's length and overlap are multiples of four, so each decodes alone.
                yield from (base64.b64decode(block).decode(errors="replace") for block in _blocks(value))
            else:
                yield from _strings_in(value, holds_base64=holds_base64)


def _blocks(text: str | bytes, length: int = BLOCK) -> Iterator[str]:
    for at in range(0, len(text), length):
        block = text[max(at - BLOCK_OVERLAP, 0) : at + length]
        yield block if isinstance(block, str) else block.decode(errors="replace")


def _joined_in_blocks(texts: Iterable[str]) -> Iterator[str]:
    """Each block is held against all that was shown, so many small texts go as one."""
    block = ""
    for text in texts:
        block += f"\n{text}"
        if len(block) >= BLOCK:
            yield block
            block = ""
    yield block
