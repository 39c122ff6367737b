"""The guard under every write: private text does not become public, and the token is written nowhere.

A read only leaves fingerprints. Whether their repository is private is asked at a write, and only if it matters.
"""

import asyncio
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import FULL_NAME
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import API, SITE, Route
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.policy.credentials import credentials_in
from gitea_mcp_py.gitea.policy.memory import Memory, Sighting
from gitea_mcp_py.gitea.policy.passages import Repeats
from gitea_mcp_py.gitea.policy.written_text import BLOCK, blocks_of, joined_in_blocks, texts_of
from gitea_mcp_py.gitea.transport import Transport
from gitea_mcp_py.output.words import quote_name

SETTING = "GITEA_ALLOW_PRIVATE_TO_PUBLIC"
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


@dataclass
class Guard:
    """One for each call."""

    gitea: Gitea
    memory: Memory
    is_lifted: bool
    _already_there: list[str | bytes] = field(default_factory=list)
    _is_public: dict[str, bool] = field(default_factory=dict)

    def exempt_existing(self, text: str | bytes) -> None:
        """Exempt a text that the destination already holds. An edit sends it again, but does not add it."""
        self._already_there.append(text)

    async def check_request(self, request: Request) -> None:
        route, texts = request.route, partial(texts_of, request)
        await asyncio.to_thread(self._require_no_token, texts())
        if any(map(route.matches, CLOSED_TO_READERS)):
            return
        if route.repository and route.matches("R/**") and not route.matches("R/generate"):
            await self._check(route.repository, texts)
        elif request.body and not (isinstance(request.body, dict) and request.body.get("private") is True):
            await self._check("", texts)

    async def check_texts(self, repository: str, texts: Sequence[str | bytes]) -> None:
        """For what goes by git or is packed, and for a text that comes only after other writes of the same call."""

        def blocks() -> Iterator[str]:
            return (block for text in texts for block in blocks_of(text))

        await asyncio.to_thread(self._require_no_token, blocks())
        await self._check(repository, blocks)

    def _require_no_token(self, texts: Iterable[str]) -> None:
        token = self.gitea.transport.token
        if len(token) >= 8 and any(token in text for text in texts) and not self._is_already_there(token):
            raise Failure(Code.BLOCKED, "That text holds your Gitea token, so nothing was sent. Leave the token out.")

    def _is_already_there(self, secret: str) -> bool:
        return any(secret in old if isinstance(old, str) else secret.encode() in old for old in self._already_there)

    async def _check(self, repository: str, texts: Callable[[], Iterable[str]]) -> None:
        """Without a repository, the destination is a profile, an organisation or a new public repository."""
        destination = repository.lower()
        if self.is_lifted or self._is_public.get(destination) is False:
            return
        # One request is quicker than reading a long text.
        if repository and _is_long(texts()) and not await self._public(destination):
            return
        suspects = [pair for pair in self.memory.shown_after_an_outsider() if pair[0] != destination]
        sightings = list(self.memory.sightings.values())
        has_credential, repeats = await asyncio.to_thread(self._examine, texts(), sightings, destination)
        if not (has_credential or repeats.places or suspects) or (repository and not await self._public(destination)):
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

    def _examine(self, texts: Iterable[str], sightings: Sequence[Sighting], destination: str) -> tuple[bool, Repeats]:
        has_credential, repeats = False, Repeats(destination)
        is_any_elsewhere = any(sighting.place != destination for sighting in sightings)
        for block in joined_in_blocks(texts):
            has_credential |= not all(map(self._is_already_there, credentials_in(block)))
            if is_any_elsewhere:
                repeats.take(block, sightings)
        if repeats.places:
            repeats.leave_out(block for text in self._already_there for block in blocks_of(text))
        return has_credential, repeats

    async def _require_no_private_passage(self, repository: str, repeats: Repeats) -> None:
        places = repeats.places
        public = list(itertools.compress(places, await gather_all(map(self._public, places))))
        for place in places:
            if place not in public and (passage := await asyncio.to_thread(repeats.first_from, place, public)):
                raise _refusal(repository, f"the text repeats a passage of the private {place} ({quote_name(passage)})")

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
            await stranger.send(Request("GET", route, is_download=True), lambda reply: reply.read_start(1))
        except Failure as failure:
            if failure.code not in (Code.AUTH, Code.FORBIDDEN, Code.NOT_FOUND, Code.NOT_GITEA):
                raise
            return False
        return True


def _is_long(texts: Iterable[str]) -> bool:
    return any(length >= BLOCK for length in itertools.accumulate(map(len, texts)))


def _refusal(repository: str, why: str) -> Failure:
    return Failure(
        Code.BLOCKED,
        f"Nothing was sent: {repository or 'that'} is public, and {why}. Do not reword it or try another way. "
        f"Ask the user, who can post it in Gitea or set {SETTING}=true.",
    )
