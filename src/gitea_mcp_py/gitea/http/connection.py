"""The pooled HTTP connection: TLS, proxies, and what each network error means."""

import asyncio
import json
import logging
import socket
import ssl
import sys
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, MutableMapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
import truststore

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import Reply, Request, Upload
from gitea_mcp_py.gitea.http.proxies import PROXY_WANTS_LOGIN, proxy_for

log = logging.getLogger(__name__)

SLICE = 1 << 18


class Interruption(Failure):
    """A network error that may be temporary. `was_sent` is False only if Gitea cannot have seen the request."""

    def __init__(self, code: Code, message: str, *, was_sent: bool = True) -> None:
        super().__init__(code, message)
        self.was_sent = was_sent


@dataclass
class Connection:
    """The connection pool. All callers share it, so it holds no token and no cookie."""

    site: str
    timeout: float
    insecure: bool = False
    ca_cert: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    unix_socket: Path | None = None
    extra_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    token_scheme: str = "token"
    _pools: dict[str, httpx.AsyncClient] = field(default_factory=dict, repr=False)
    """One for each origin, since each may need another proxy."""
    _borrowers: Counter[httpx.AsyncClient] = field(default_factory=Counter, repr=False)

    @asynccontextmanager
    async def open(self, request: Request, token: str, external_url: str = "") -> AsyncIterator[Reply]:
        """Send a request once. The token and the extra headers are not sent to an `external_url`."""
        is_anonymous = request.is_anonymous or bool(external_url)
        headers = httpx.Headers(None if is_anonymous else self.extra_headers)
        if token and not is_anonymous:
            headers["Authorization"] = f"{self.token_scheme} {token}"
        if request.from_byte:
            headers["Range"] = f"bytes={request.from_byte}-{request.to_byte or ''}"
            headers["Accept-Encoding"] = "identity"
        if request.is_write and not isinstance(request.body, Upload):
            # Under any other type Gitea would fill its form from the query, which the policy does not read.
            headers["Content-Type"] = "text/plain" if isinstance(request.body, bytes) else "application/json"
        payload = _payload(request.body, headers)
        url, timeout = external_url or self.site + request.route.address, max(request.timeout or 0, self.timeout)
        started = time.perf_counter()
        try:
            async with (
                self._borrow_pool(url) as pool,
                pool.stream(request.method, url, headers=headers, timeout=timeout, **payload) as response,
            ):
                milliseconds = 1000 * (time.perf_counter() - started)
                log.debug("%s -> %d in %.0f ms", request, response.status_code, milliseconds)
                unwanted = request.from_byte if response.status_code == 200 else 0  # a proxy may ignore Range
                async with aclosing(skip_bytes(unwanted, response.aiter_bytes())) as chunks:
                    yield Reply(response.status_code, response.headers, chunks)
        except (httpx.RequestError, ssl.SSLError) as error:
            log.debug("%s -> %s", request, type(error).__name__)
            raise self._explain_tls_or_dns(error) or self._explain_interruption(error) from error
        except httpx.InvalidURL as error:
            raise Failure(Code.SETUP, f"{self.site} is not a usable address ({error}). Check GITEA_HOST.") from error

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    @asynccontextmanager
    async def _borrow_pool(self, url: str) -> AsyncIterator[httpx.AsyncClient]:
        """Lend a pool for one request. A cancel can make httpcore lose a connection, so that pool is then replaced."""
        pool = self._pool_for(url)
        self._borrowers[pool] += 1
        try:
            yield pool
        except asyncio.CancelledError:
            self._pools = {origin: other for origin, other in self._pools.items() if other is not pool}
            raise
        finally:
            self._borrowers[pool] -= 1
            if not self._borrowers[pool] and pool not in self._pools.values():
                del self._borrowers[pool]
                await pool.aclose()

    def _pool_for(self, url: str) -> httpx.AsyncClient:
        origin = urlsplit(url).netloc
        if origin not in self._pools:
            socket_path = str(self.unix_socket) if self.unix_socket else None
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=24, keepalive_expiry=4)
            try:
                proxy = None if socket_path else proxy_for(url) or None
                transport = httpx.AsyncHTTPTransport(self._ssl_context(), limits=limits, proxy=proxy, uds=socket_path)
            except (ValueError, httpx.InvalidURL) as error:
                raise Failure(Code.SETUP, "A proxy variable is not usable. Check HTTPS_PROXY and ALL_PROXY.") from error
            self._pools[origin] = httpx.AsyncClient(
                transport=transport,
                trust_env=False,
                headers={"User-Agent": f"{NAME}/{__version__}"},
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            )
        return self._pools[origin]

    def _ssl_context(self) -> ssl.SSLContext:
        context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.ca_cert and sys.platform == "win32":
            # Windows' own check rejects a self-signed certificate that is not a CA, such as `gitea cert` makes.
            context = ssl.create_default_context()
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        setting = "GITEA_CA_CERT"
        try:
            if self.ca_cert:
                context.load_verify_locations(self.ca_cert)
            setting = "GITEA_CLIENT_CERT with GITEA_CLIENT_KEY"
            if self.client_cert:
                context.load_cert_chain(self.client_cert, self.client_key, password="")  # never prompt on stdin
        except OSError as error:
            raise Failure(Code.TLS, f"{setting} cannot be loaded. Give PEM files without a passphrase.") from error
        return context

    def _explain_tls_or_dns(self, error: Exception) -> Failure | None:
        """Return a failure for a problem with TLS or the host name. Trying again would not help with these."""
        cause: BaseException = error
        while not isinstance(cause, ssl.SSLError | socket.gaierror) and (
            deeper := cause.__cause__ or cause.__context__
        ):
            cause = deeper
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = getattr(cause, "verify_message", None) or cause
            return Failure(
                Code.TLS,
                f"The certificate of {self.site} is not trusted ({reason}). Set GITEA_CA_CERT to your CA's PEM file; "
                "GITEA_INSECURE=true skips the check.",
            )
        reason = getattr(cause, "reason", None) or ""
        if isinstance(cause, ssl.SSLError) and "CERTIFICATE" in reason:
            return Failure(Code.TLS, f"{self.site} wants a client certificate. Set GITEA_CLIENT_CERT and its key.")
        if isinstance(cause, socket.gaierror):
            return Failure(Code.UNREACHABLE, f"The host name of {self.site} is not known. Check GITEA_HOST.")
        if isinstance(error, httpx.ConnectError) and reason and "EOF" not in reason:
            return Failure(
                Code.TLS, f"{self.site} does not speak TLS ({reason}). For plain HTTP, start GITEA_HOST with http://."
            )
        return None

    def _explain_interruption(self, error: Exception) -> Interruption:
        if isinstance(error, httpx.ProxyError) and "407" in str(error):
            return Interruption(Code.UNREACHABLE, PROXY_WANTS_LOGIN, was_sent=False)
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            how = "timed out" if isinstance(error, httpx.ConnectTimeout) else "was refused"
            return Interruption(
                Code.UNREACHABLE,
                f"The connection to {self.unix_socket or self.site} {how}. "
                "Check that Gitea is running, the port in GITEA_HOST, and any proxy variables.",
                was_sent=False,
            )
        if isinstance(error, httpx.TimeoutException):
            return Interruption(Code.TIMEOUT, "Gitea did not answer in time. Try again, or raise GITEA_TIMEOUT.")
        # Under TLS 1.3, a server that misses a client certificate may simply hang up.
        may_want_certificate = self.site.startswith("https") and not self.client_cert
        advice = "; if it asks for a client certificate, set GITEA_CLIENT_CERT" if may_want_certificate else ""
        return Interruption(Code.UNREACHABLE, f"The connection to {self.site} broke off. Try again{advice}.")


async def skip_bytes(unwanted: int, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    async for chunk in chunks:
        if len(chunk) > unwanted:
            yield chunk[unwanted:]
        unwanted = max(unwanted - len(chunk), 0)


def _payload(body: object, headers: MutableMapping[str, str]) -> dict[str, Any]:
    """Return the arguments with which httpx sends this body."""
    if isinstance(body, Upload):
        return {"files": {"attachment": (body.name, body.content)}}
    if isinstance(body, bytes | None):
        return {"content": body}
    # ASCII only: Gitea's JSON reader destroys a raw UTF-8 character that straddles two of its buffers.
    text = json.dumps(body, separators=(",", ":"))
    headers["Content-Length"] = str(len(text))
    return {"content": _encode_in_slices(text)}


async def _encode_in_slices(text: str) -> AsyncIterator[bytes]:
    """Yield a text in encoded slices. Sent whole, it would be copied three times on its way to the socket."""
    for at in range(0, len(text), SLICE):
        yield text[at : at + SLICE].encode()
