"""The state that lives as long as the process."""

import logging
import re
import secrets
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from gitea_mcp_py import NAME
from gitea_mcp_py.config.settings import Settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import repository_name
from gitea_mcp_py.gitea.client import Gitea, SiteFacts
from gitea_mcp_py.gitea.http.connection import Connection
from gitea_mcp_py.gitea.policy.operations import CONSEQUENCES, TOOLSETS, Risk
from gitea_mcp_py.gitea.policy.rules import Policy
from gitea_mcp_py.gitea.transport import Transport
from gitea_mcp_py.session.record import KEPT_SECONDS, Database
from gitea_mcp_py.storage import ensure_private_folder
from gitea_mcp_py.toolkit.locks import Locks
from gitea_mcp_py.toolkit.tool import Tool

log = logging.getLogger(__name__)

T = TypeVar("T")

CALL_SECONDS = 48  # clients give up at 60


class App:
    """The settings, connection pool and caches that all calls share."""

    def __init__(self, settings: Settings, call_seconds: float = CALL_SECONDS, problem: Failure | None = None) -> None:
        """Set up the shared state. If there is a `problem`, such as a bad setting, every call fails with it."""
        self.problem = problem
        self.settings = settings
        self.call_seconds = call_seconds
        self.is_shared = settings.mcp_mode == "http"
        self.policy = Policy(
            read_only=settings.readonly,
            toolsets=_parse_toolsets(settings.scopes),
            tools=frozenset(name.lower() for name in settings.tools),
            allowed_repos=settings.allowed_repos,
        )
        self.allowed_risks = _allowed_risks(settings)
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
        self._woodpecker = Connection(
            site=settings.woodpecker_server,
            timeout=settings.timeout,
            insecure=settings.insecure,
            ca_cert=settings.ca_cert,
            client_cert=settings.client_cert,
            client_key=settings.client_key,
            token_scheme="Bearer",
        )
        self.cache_folder = settings.cache_dir or platformdirs.user_cache_path(NAME, appauthor=False)
        self.site_facts = SiteFacts()
        self.offered: dict[str, Tool] = {}
        """The tools that the settings allow, by name."""
        self._parts: dict[object, Any] = {}
        self.on_close = AsyncExitStack()
        self.database = Database(settings.state_folder)
        self.conversation, self.conversation_seconds = secrets.token_hex(8), KEPT_SECONDS
        """The name under which the record keeps what this process has shown, and for how long that counts."""
        self.configured_repo = _configured_repo(settings)
        self.locks = Locks()

    def client(self, token: str) -> Gitea:
        """Return a new API client for one call, or raise if the server is not set up."""
        if self.problem:
            raise self.problem
        if not self.settings.host:
            raise Failure(
                Code.SETUP,
                "No Gitea is configured. Run `gitea-mcp-py init`, or set GITEA_HOST and GITEA_ACCESS_TOKEN "
                "in this server's entry in the client's settings, then restart the client.",
            )
        transport, woodpecker = Transport(self.connection, self.policy, token), None
        if self.settings.woodpecker_server:
            # Over HTTP, a caller must not act as the operator, so only public projects can be read.
            own_token = "" if self.is_shared else self.settings.woodpecker_token.get_secret_value()
            woodpecker = Transport(self._woodpecker, self.policy, own_token, transport.journal)
        return Gitea(transport, self.site_facts, woodpecker)

    @cached_property
    def cache(self) -> Path:
        """Return the cache folder, or a temporary one if that cannot be written."""
        try:
            for name in ("snapshots", "mirrors"):
                ensure_private_folder(self.cache_folder / name)
        except OSError as error:
            log.warning("%s cannot be written (%s), so the cache lasts only for this run.", self.cache_folder, error)
            return Path(self.on_close.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        return self.cache_folder

    def shared(self, make: Callable[["App"], T]) -> T:
        """Return a feature's own long-lived object, such as its cache. It is created with `make` on first use."""
        if make not in self._parts:
            self._parts[make] = make(self)
        part: T = self._parts[make]
        return part

    async def close(self) -> None:
        await self.on_close.aclose()
        self.database.close()
        await self.connection.close()
        await self._woodpecker.close()


def _parse_toolsets(names: tuple[str, ...]) -> frozenset[str] | None:
    toolsets = {re.sub(r"[ -]", "_", name.lower()).replace("packages", "package") for name in names}
    for unknown in sorted(toolsets.difference(TOOLSETS)):
        log.warning("GITEA_SCOPES: %r is not a toolset. The toolsets are %s.", unknown, ", ".join(TOOLSETS))
    return frozenset(toolsets) if names else None


def _allowed_risks(settings: Settings) -> set[Risk]:
    """Return the kinds of operation for which the settings are a standing permission."""
    kinds = [risk for risk in CONSEQUENCES if risk is not Risk.UNKNOWN]
    allowed = {Risk.PUBLISH, Risk.STEERED} if settings.allow_private_to_public else set()
    if settings.allow_dangerous == ("true",):
        return allowed | set(CONSEQUENCES)
    if not set(settings.allow_dangerous) <= set(kinds):
        raise Failure(Code.SETUP, f"GITEA_ALLOW_DANGEROUS: must be true, false or a comma list of {', '.join(kinds)}.")
    return allowed | set(map(Risk, settings.allow_dangerous))


def _configured_repo(settings: Settings) -> str:
    try:
        return repository_name(settings.default_repo, settings.host) if settings.default_repo else ""
    except Failure:
        raise Failure(Code.SETUP, "GITEA_DEFAULT_REPO: must be owner/name, or a URL on GITEA_HOST.") from None
