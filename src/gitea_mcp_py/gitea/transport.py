"""The rules for every request: the policy, redirects, retries for reads, and writes that are sent only once."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import path_on_site
from gitea_mcp_py.gitea.http.connection import Connection, Interruption
from gitea_mcp_py.gitea.http.messages import ApiError, Reply, Request
from gitea_mcp_py.gitea.http.route import API_ROOT, Route
from gitea_mcp_py.gitea.journal import Journal
from gitea_mcp_py.gitea.permit import Permit, require_permit
from gitea_mcp_py.gitea.policy.operations import risk_of
from gitea_mcp_py.gitea.policy.rules import Policy
from gitea_mcp_py.output.words import join_parts

T = TypeVar("T")

RETRY_PAUSES = (0.1, 0.4, 1.2)
LONGEST_RETRY_AFTER = 20
MAX_REDIRECTS = 5
REQUESTS_AT_ONCE = 24
REDIRECTS = (301, 302, 303, 307, 308)
GATEWAY_ERRORS = (502, 503, 504)


class RateLimited(Failure):
    """The server refused a request because there were too many, and kept doing so or asked for too long a wait."""


class _Busy(Exception):
    def __init__(self, error: ApiError, retry_after: float) -> None:
        self.error, self.retry_after = error, retry_after


@dataclass
class Transport:
    """Sends the requests of one call, with that caller's token, and records them in the call's journal."""

    connection: Connection
    policy: Policy
    token: str = field(repr=False)
    journal: Journal = field(default_factory=Journal)
    longest_wait: Callable[[], float] = lambda: LONGEST_RETRY_AFTER
    """Returns for how many seconds a server that asks us to wait may be waited for."""
    _clock_ahead: float = 0
    _slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(REQUESTS_AT_ONCE))

    @property
    def now(self) -> datetime:
        """Return the current time by the server's clock, accurate to about a second."""
        return datetime.fromtimestamp(time.time() + self._clock_ahead, UTC)

    async def send(self, request: Request, consume: Callable[[Reply], Awaitable[T]], permit: Permit | None = None) -> T:
        """Send a request, and pass the successful reply to `consume`.

        A read that fails is tried again from the start. A write is tried again only if it was plainly not carried out.
        """
        self.authorise(request, permit)
        for pause in (*RETRY_PAUSES, None):
            retry_after = 0.0
            try:
                async with self._slots:
                    return await self._attempt(request, consume)
            except (_Busy, Interruption) as error:
                if request.is_write and _may_have_been_done(error):
                    raise _outcome_unknown_error(request) from error
                failure: Failure = error.error if isinstance(error, _Busy) else error
                retry_after = error.retry_after if isinstance(error, _Busy) else 0
            if pause is None or retry_after > self.longest_wait():
                break
            await asyncio.sleep(max(retry_after, pause * random.uniform(1, 1.3)))
        message = join_parts(failure.message, f"It asks us to wait {retry_after:.0f} s." if retry_after else "", by=" ")
        if isinstance(failure, ApiError) and failure.status == 429:
            raise RateLimited(failure.code, message)
        raise Failure(failure.code, message) if retry_after else failure

    def authorise(self, request: Request, permit: Permit | None) -> None:
        """Check a request against the policy. Every request passes here first, and so does a git push."""
        require_permit(request, permit)
        self.policy.check(request)
        if request.route.repository and not request.is_anonymous:
            self.journal.repositories.add(request.route.repository)

    async def _attempt(self, request: Request, consume: Callable[[Reply], Awaitable[T]]) -> T:
        """Send a request once. If it is a write, record in the journal whether Gitea answered it."""
        self.journal.request_count += 1
        if not request.is_write:
            return await self._send_following_redirects(request, consume)
        # A write stays on this list if its answer is lost, or the call's time runs out while it is under way.
        self.journal.unanswered_writes.append(request)
        try:
            result = await self._send_following_redirects(request, consume)
        except Exception as error:
            if not _may_have_been_done(error):
                self.journal.unanswered_writes.remove(request)
            raise
        finally:
            self.journal.finished_writes += 1
        self.journal.unanswered_writes.remove(request)
        self.journal.accepted_writes.append(request)
        return result

    async def _send_following_redirects(self, request: Request, consume: Callable[[Reply], Awaitable[T]]) -> T:
        site, external_url = self.connection.site, ""
        for _ in range(MAX_REDIRECTS):
            self.policy.check(request)
            async with self.connection.open(request, self.token, external_url) as reply:
                with suppress(ValueError):
                    self._clock_ahead = parsedate_to_datetime(reply.headers.get("date", "")).timestamp() - time.time()
                if reply.status not in REDIRECTS:
                    await self._check_reply(request, reply)
                    return await consume(reply)
            target = urljoin(external_url or site + request.route.address, reply.headers.get("location", ""))
            request, external_url = self._redirect(request, target)
        raise Failure(Code.NOT_GITEA, f"{site} redirects in a loop. Check GITEA_HOST and any proxy.")

    def _redirect(self, request: Request, target: str) -> tuple[Request, str]:
        """Return the request to send next, and its URL if that is on another site.

        Raise if the redirect is not allowed.
        """
        site, url = self.connection.site, urlsplit(target)
        path = path_on_site(target, site) if url.scheme == urlsplit(site).scheme else None
        if path is not None and f"{API_ROOT}/" in f"/{path}":  # the sub-path of ROOT_URL may come first
            route = Route.parse(f"/{path}".partition(API_ROOT)[2], url.query)
            if request.route.is_free_form and risk_of(request.method, route) != risk_of(request.method, request.route):
                raise Failure(Code.BLOCKED, f"{request} is redirected to another kind of operation, so it was stopped.")
            return replace(request, route=replace(route, is_free_form=request.route.is_free_form)), ""
        if path is None and request.is_download and url.scheme in ("http", "https"):
            return request, target
        if path is not None and request.route.root != API_ROOT and not path.startswith("user/login"):
            return replace(request, route=Route.parse(path, url.query, root="")), ""
        place = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.partition(API_ROOT)[0]}"
        raise Failure(
            Code.NOT_GITEA,
            f"{site} redirects to {place}. If that is Gitea, make it GITEA_HOST. "
            "If it is a login page, let the API through, or pass it with GITEA_EXTRA_HEADERS.",
        )

    async def _check_reply(self, request: Request, reply: Reply) -> None:
        """Raise if the reply is an error, or a web page from something in front of Gitea."""
        if reply.status >= 300:
            error = ApiError(request, reply, await reply.read_start(10_000))
            if reply.status == 429 or reply.status in GATEWAY_ERRORS:
                raise _Busy(error, _seconds_until(reply.headers.get("retry-after", "")))
            if not self.token and (reply.status == 401 or "signed in" in error.detail):
                raise Failure(Code.AUTH, "This needs a token. Set GITEA_ACCESS_TOKEN, or run `gitea-mcp-py init`.")
            raise error
        # Gitea marks a stored file with one of these headers. Any other page is from something in front of Gitea.
        is_stored_file = "content-disposition" in reply.headers or "x-gitea-object-type" in reply.headers
        is_page = reply.media_type == "text/html" and not is_stored_file
        if is_page and not request.route.matches("markdown|markup/**"):
            raise not_gitea_error(self.connection.site, "a web page, probably a login page,")


def not_gitea_error(site: str, what: str) -> Failure:
    return Failure(
        Code.NOT_GITEA,
        f"{site} answered with {what} instead of Gitea's API. Check GITEA_HOST, with any sub-path. "
        "Behind a login proxy, let /api/v1 and /attachments through, or pass it with GITEA_EXTRA_HEADERS.",
    )


def _may_have_been_done(error: Exception) -> bool:
    if isinstance(error, _Busy):
        return error.error.status != 429
    return isinstance(error, Interruption) and error.was_sent


def _outcome_unknown_error(request: Request) -> Failure:
    return Failure(
        Code.OUTCOME_UNKNOWN,
        f"The answer to {request} was lost, so it may or may not be done. It was not sent again: "
        "read the current state before you repeat it.",
    )


def _seconds_until(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return 0
