"""What a tool is given: the process's shared parts, and one call's view of them."""

import asyncio
import logging
import re
import time
from dataclasses import dataclass, field
from datetime import datetime
from weakref import WeakValueDictionary

import platformdirs

from gitea_mcp_py import NAME
from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.config.workspace import remote_urls
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import repository_at, repository_name
from gitea_mcp_py.gitea.client import Gitea, SiteFacts
from gitea_mcp_py.gitea.http.connection import Connection
from gitea_mcp_py.gitea.links import Link
from gitea_mcp_py.gitea.policy.operations import SCOPES
from gitea_mcp_py.gitea.policy.rules import Policy
from gitea_mcp_py.gitea.repository import Repo, Revision
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.gitea.transport import Transport
from gitea_mcp_py.output.budget import Position
from gitea_mcp_py.toolkit.dates import parse_since
from gitea_mcp_py.tools.search.cache import Cache
from gitea_mcp_py.tools.search.snapshots import Snapshots

log = logging.getLogger(__name__)

CALL_SECONDS = 48  # clients give up at 60


class App:
    """Lives as long as the process. Nothing in it belongs to one caller."""

    def __init__(self, settings: Settings, call_seconds: float = CALL_SECONDS) -> None:
        self.settings = settings
        self.call_seconds = call_seconds
        self.is_shared = settings.mcp_mode == "http"
        self.policy = Policy(
            read_only=settings.readonly,
            scopes=_scopes(settings.scopes),
            tools=frozenset(name.lower() for name in settings.tools),
            allowed_repos=settings.allowed_repos,
            allow_dangerous=settings.allow_dangerous,
        )
        self.connection = Connection(
            site=settings.host,
            timeout=settings.timeout,
            insecure=settings.insecure,
            ca_cert=settings.ca_cert,
            client_cert=settings.client_cert,
            client_key=settings.client_key,
            unix_socket=settings.unix_socket,
            extra_headers=settings.extra_headers,
        )
        self.cache_folder = settings.cache_dir or platformdirs.user_cache_path(NAME, appauthor=False)
        self.snapshots = Snapshots(Cache(self.cache_folder, settings.cache_mb * 10**6), settings.max_search_mb * 10**6)
        self.site_facts = SiteFacts()
        self.offered: set[str] = set()
        """The names of the tools that the settings allow."""
        self._default_repo = _configured_repo(settings)
        self._locks: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()

    def client(self, token: str) -> Gitea:
        if not self.settings.host:
            raise Failure(
                Code.SETUP,
                "No Gitea is configured. Run `gitea-mcp-py init`, or set GITEA_HOST and GITEA_ACCESS_TOKEN "
                "in this server's entry in the client's settings, then restart the client.",
            )
        return Gitea(Transport(self.connection, self.policy, token), self.site_facts)

    async def default_repo(self, gitea: Gitea) -> str:
        if not self._default_repo and not self.is_shared:
            for url in await asyncio.to_thread(remote_urls):
                if name := repository_at(url, await site_of(gitea, url)):
                    self._default_repo = name
                    break
        return self._default_repo

    def lock(self, repo: Repo, *thing: object) -> asyncio.Lock:
        """Orders this process's read-then-write steps on one branch, issue or wiki."""
        return self._locks.setdefault((repo.full_name.lower(), *thing), asyncio.Lock())

    async def close(self) -> None:
        await self.snapshots.close()
        await self.connection.close()


@dataclass
class Call:
    app: App
    gitea: Gitea
    link: Link | None = None
    """The link that was pasted, if any. What it names is already in the arguments, but for a run and a job."""
    position: Position = ()
    """Where a continued call takes up its work."""
    pinned: dict[str, object] = field(default_factory=dict)
    """Arguments that a Next line states outright, so that it reads the same thing as this call."""
    groundwork: object = None
    """What a tool has worked out for all of its batches. The next batch gets it back, if it is still held."""
    status: str = "Waiting for Gitea"
    """Reported as progress while the call lasts."""
    started: float = field(default_factory=time.monotonic)

    @property
    def settings(self) -> Settings:
        return self.app.settings

    @property
    def patience(self) -> float:
        """How long a step may wait, and still leave time to say how far it came."""
        return max(self.started + self.app.call_seconds * 0.85 - time.monotonic(), 0)

    def resume(self, *start: int) -> Position:
        """The position to work from: `start`, unless this call continues another."""
        if self.position and len(self.position) != len(start):
            raise Failure(Code.INVALID, "That cursor belongs to another call. Copy the whole Next line.")
        return self.position or start

    async def repo(self, name: str) -> Repo:
        given = name.strip()
        default = await self.app.default_repo(self.gitea) if "/" not in given else ""
        if given.lower() in ("", default.lower().partition("/")[2]):
            name = default
        else:
            is_address = re.match(r"[^/]*:|[^/]+\.[^/]+/[^/]+/", given)
            name = repository_name(given, await site_of(self.gitea, given) if is_address else self.gitea.site)
        if not name:
            raise Failure(
                Code.INVALID,
                "No repository was given and there is no default. Pass repo as owner/name; search_repos lists them.",
            )
        if not (self.link and self.link.run):
            self.pinned["repo"] = name
        return Repo(self.gitea, name)

    def since(self, text: str) -> datetime | None:
        if not text:
            return None
        moment = parse_since(text)
        self.pinned["since"] = moment.isoformat()
        return moment

    async def revision(self, repo: Repo, ref: str, argument: str = "ref") -> Revision:
        revision = await repo.resolve(ref)
        self.pinned[argument] = revision.sha
        return revision


def _scopes(names: tuple[str, ...]) -> frozenset[str] | None:
    scopes = {re.sub(r"[ -]", "_", name.lower()).replace("packages", "package") for name in names}
    for unknown in sorted(scopes.difference(SCOPES)):
        log.warning("GITEA_SCOPES: %r is not a scope. The scopes are %s.", unknown, ", ".join(SCOPES))
    return frozenset(scopes) if names else None


def _configured_repo(settings: Settings) -> str:
    try:
        return settings.default_repo and repository_name(settings.default_repo, settings.host)
    except Failure:
        raise Failure(Code.SETUP, "GITEA_DEFAULT_REPO: must be owner/name, or a URL on GITEA_HOST.") from None
