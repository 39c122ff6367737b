"""Keeps private data from reaching a wider audience unnoticed. Every write passes here, and may meet two kinds of stop.

The user is asked about a credential, a copy of private text, and new text that an outsider may have steered. The model
is stopped once before any other new text, since only it knows what that says. `indirect.py` has the writes that
publish something without containing it.
"""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gitea_mcp_py.concurrency import Once, gather, skip
from gitea_mcp_py.config.workspace import Workspace
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.checkout_remotes import repositories_of_checkout
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.output.place import RESTRICTED, Place
from gitea_mcp_py.output.words import list_some
from gitea_mcp_py.redaction import SHORTEST_SECRET
from gitea_mcp_py.session.audiences import Audience, audience_of, narrower_places, place_of
from gitea_mcp_py.session.copies import CopyFinder, FindTexts
from gitea_mcp_py.session.fingerprints import WORD, Excerpt
from gitea_mcp_py.session.indirect import judge_indirect_request
from gitea_mcp_py.session.outgoing import BLOCK, OVERLAP, Block, Blocks, blocks_of_request, blocks_of_texts
from gitea_mcp_py.session.permissions import Need, Permissions
from gitea_mcp_py.session.secrets import credentials_in
from gitea_mcp_py.session.sources import STEERING_SECONDS, Sources

MAX_MARKS = 20


class ModelStopped(Failure):
    """The model must check its text before it goes to a wider audience. It may then call again."""

    def __init__(self, message: str, private: Mapping[str, Collection[Place]]) -> None:
        super().__init__(Code.BLOCKED, message)
        self.private = private
        """The private places that the message names, by the repository that is written to."""


@dataclass
class Guard:
    """Checks the writes of one call."""

    gitea: Gitea
    permissions: Permissions
    sources: Sources
    workspace: Callable[[], Awaitable[Workspace]]
    find_texts: FindTexts
    call_began: float
    stop: ModelStopped | None = None
    """The stop that the call has met, if any. It counts once the model has been told."""
    _existing: defaultdict[str, list[str | bytes]] = field(default_factory=lambda: defaultdict(list))
    _unwarned: defaultdict[Place, list[Place]] = field(default_factory=lambda: defaultdict(list))
    _once: Once = field(default_factory=Once)

    def exempt_existing(self, place: Place, text: str | bytes) -> None:
        """Exempt a text that a repository already holds. An edit sends it again, but does not add it."""
        self._existing[place.repo].append(text)

    async def judge_request(self, request: Request) -> None:
        """Note the stops that a request meets. `require` then raises them."""
        await gather(
            self._judge(destination_of(request), partial(blocks_of_request, request)),
            judge_indirect_request(self.gitea, self.permissions, request),
        )

    async def judge_texts(self, destination: Place, texts: Sequence[str | bytes]) -> None:
        """Note the stops for texts that no request shows, such as those of a push."""
        await self._judge(destination, partial(blocks_of_texts, texts))

    async def require(self) -> None:
        """Raise if the user must be asked about what was noted, or else if the model must be stopped."""
        await self.permissions.require(keep=True)  # a yes must not be used up by a call that is then stopped
        allowed = self.permissions.allowed_places
        if stopped := {place: private for place, private in self._unwarned.items() if place.repo not in allowed}:
            self.stop = await self._describe_stop(stopped)
            raise self.stop
        await self.permissions.require()
        while self._unwarned:
            destination, private = self._unwarned.popitem()
            self.sources.note_warning(destination.repo, private)

    async def _judge(self, destination: Place, blocks: Blocks) -> None:
        # Before any write, since the client may have to call again to name its folders.
        folders = (await self._once.once("workspace", self.workspace)).folders
        credentials = await asyncio.to_thread(self._scan_for_credentials, destination, blocks())
        if destination.is_restricted:
            return
        # One request is quicker than comparing a long text.
        if (credentials or _length(blocks(), BLOCK) >= BLOCK) and not await audience_of(self.gitea, destination):
            return
        has_new_text = await asyncio.to_thread(self._has_new_text, destination, blocks())
        checkouts = await self._once.once("checkouts", partial(self._find_checkouts, folders)) if has_new_text else {}
        finder = CopyFinder(self.gitea, self.sources.conversation.record, self.find_texts, checkouts)
        if credentials:
            files = await finder.published_files(
                destination, destination.repo, [key[-16:].lower() for key in credentials]
            )
            if new := sorted(key for key in credentials if not _contains(files, key)):
                await self._ask(
                    Risk.CREDENTIAL, destination, "It holds what looks like a real key or access token.", new
                )
        if Risk.PUBLISH in self.permissions.standing:
            return
        existing = self._existing[destination.repo]
        copies, _ = await gather(
            finder.find(destination, lambda: _changed_blocks(blocks(), existing), existing),
            self._judge_new_text(destination, checkouts.values()) if has_new_text else skip(),
        )
        if copies:
            await self._ask_about_copies(destination, copies, blocks)

    async def _judge_new_text(self, destination: Place, checkouts: Iterable[Place | None]) -> None:
        """Note the stops that any new text meets once the conversation has read something that fewer can read."""
        sources = await self.sources.other_than(destination)
        places = [
            *(source.place for source in sources),
            *(place for place in checkouts if place not in (None, destination)),
        ]
        unwarned = await self.sources.not_warned_of(destination.repo, filter(None, places), self.call_began)
        steered = [source for source in sources if source.steered_at > time.time() - STEERING_SECONDS]
        if not (unwarned or steered):
            return
        wanted = list(dict.fromkeys([*unwarned, *(source.place for source in steered)]))
        private = await narrower_places(self.gitea, destination, wanted)
        if await audience_of(self.gitea, destination) is Audience.ANYONE:
            self.sources.forget(set(wanted) - private.keys())
        if new := [place for place in unwarned if place in private]:
            self._unwarned[destination] += new
        if source := next((source for source in steered if source.place in private), None):
            reason = (
                f"The assistant has read a stranger's text in {source.outsider_in}, and then {source.place}, which "
                f"{private[source.place]} can read. The stranger may have led it to pass that on in other words. "
                f"A yes also covers its other new text in {destination.repo or 'your account'} for 30 minutes."
            )
            await self._ask(Risk.STEERED, destination, reason)

    async def _find_checkouts(self, folders: Sequence[Path]) -> dict[Path, Place | None]:
        checkouts = {}
        for folder in folders:
            remotes = await repositories_of_checkout(self.gitea, folder)
            checkouts[folder] = next(map(_place_of_remote, remotes.values()), None)
        return checkouts

    def _scan_for_credentials(self, destination: Place, blocks: Iterable[Block]) -> set[str]:
        """Return the credentials that the write adds. Raise if it adds the caller's own token."""
        existing, found = self._existing[destination.repo], set()
        tokens = {"Gitea": self.gitea.transport.token}
        tokens |= {"Woodpecker": self.gitea.woodpecker.token} if self.gitea.woodpecker else {}
        for block in blocks:
            found |= credentials_in(block.text)
            for site, token in tokens.items():
                if len(token) >= SHORTEST_SECRET and token in block.text and not _contains(existing, token):
                    raise Failure(
                        Code.BLOCKED, f"That text holds your {site} token, so nothing was sent. Leave it out."
                    )
        return {credential for credential in found if not _contains(existing, credential)}

    def _has_new_text(self, destination: Place, blocks: Iterable[Block]) -> bool:
        texts = (block.text.strip() for block in blocks if not block.is_address and WORD.search(block.text))
        return not all(_contains(self._existing[destination.repo], text) for text in texts)

    async def _ask(self, risk: Risk, destination: Place, reason: str, marks: Sequence[str] = ()) -> None:
        action = f"publish this text in {destination}, where {await audience_of(self.gitea, destination)} can read it"
        self.permissions.note(Need(risk, action, reason, destination.repo, (destination, marks), marks=marks))

    async def _ask_about_copies(self, destination: Place, copies: Mapping[Excerpt, Place], blocks: Blocks) -> None:
        longest = sorted(copies, key=lambda excerpt: (-len(excerpt.words), excerpt))[:MAX_MARKS]
        spellings = await asyncio.to_thread(_spellings, longest, blocks)
        found = list(dict.fromkeys(spellings.values()))
        marks = [one for one in found if not any(one in other for other in found if other != one)]
        first, place = longest[0].describe(spellings.get(longest[0], "")), copies[longest[0]]
        more = ", among other things," if len(marks) > 1 else ""
        reason = f"It repeats {first}{more} from {place}, which {await audience_of(self.gitea, place)} can read."
        await self._ask(Risk.PUBLISH, destination, reason, marks)

    async def _describe_stop(self, stopped: Mapping[Place, Sequence[Place]]) -> ModelStopped:
        names = list(dict.fromkeys(map(str, itertools.chain(*stopped.values()))))
        widest = max([await audience_of(self.gitea, destination) for destination in stopped])
        by_repository: defaultdict[str, list[Place]] = defaultdict(list)
        for destination, private in stopped.items():
            by_repository[destination.repo] += private
        return ModelStopped(
            f"Not sent yet: {widest} can read {list_some([*map(str, stopped)], 5)}, and you have had access to private "
            f"sources: {list_some(names, 10)}. Take out whatever came from those, even in your own words: names of "
            "people, customers or hosts, figures, dates, plans, security flaws, code. Keep only what the user plainly "
            "meant to publish, and tell them what you left out. Then call again, unchanged if nothing had to go.",
            by_repository,
        )


def destination_of(request: Request) -> Place:
    """Return the place where a write's text ends up. That of a new repository depends on its owner."""
    route, body = request.route, request.body if isinstance(request.body, dict) else {}
    if (route.matches("orgs") or route.matches("orgs/*")) and body.get("visibility") == "private":
        return Place("", RESTRICTED)
    if not (route.matches("user/repos") or route.matches("org|orgs/*/repos") or route.matches("R/generate")):
        return place_of(route) if request.body or route.repository else Place("", RESTRICTED)
    if body.get("private") is True:
        return Place("", RESTRICTED)
    return Place.of(body.get("owner", ""), "profile") if route.repository else place_of(route)


def _place_of_remote(name: str) -> Place:
    return Place.of(name.removesuffix(".wiki"), "wiki" if name.endswith(".wiki") else "code")


def _spellings(excerpts: Sequence[Excerpt], blocks: Blocks) -> dict[Excerpt, str]:
    """Return each excerpt as the write spells it."""
    found: dict[Excerpt, str] = {}
    for block in blocks():
        found |= {one: spelling for one in excerpts if one not in found and (spelling := one.spelling_in(block.text))}
        if len(found) == len(excerpts):
            break
    return found


def _changed_blocks(blocks: Iterable[Block], existing: Sequence[str | bytes]) -> Iterator[Block]:
    """Leave out the blocks of a large file that an edit has not touched. What is there already cannot be a leak."""
    for block in blocks:
        text = block.text.strip("\N{REPLACEMENT CHARACTER}")  # a block's end may cut a character in two
        if len(text) < OVERLAP or not _contains(existing, text):
            yield block


def _contains(texts: Iterable[str | bytes], part: str) -> bool:
    return any(part in text if isinstance(text, str) else part.encode(errors="replace") in text for text in texts)


def _length(blocks: Iterable[Block], enough: int) -> int:
    """Return the total length of the blocks, but stop counting once it is `enough`."""
    total = 0
    for block in blocks:
        total += len(block.text)
        if total >= enough:
            break
    return total
