"""Serves MCP over HTTP, for a team. Each request brings its own Gitea token, and the server's is never used."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from urllib.parse import urlsplit

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from gitea_mcp_py.config.settings import TOKEN, Settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.server.build import build_server
from gitea_mcp_py.server.sign_in import METADATA, GiteaTokens, auth_settings, public_url
from gitea_mcp_py.toolkit.app import App

log = logging.getLogger(__name__)

LARGEST_REQUEST = 32_000_000  # the largest commit, as base64
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def _asgi_app(app: App) -> ASGIApp:
    """Wrap the SDK's application with a health check and the demand for a token."""
    # The SDK hands no request to a completion or a static resource, so the token travels in the task's context.
    callers_token: ContextVar[str] = ContextVar("callers_token")
    has_sign_in = app.settings.mcp_oauth
    sign_in = {"auth": auth_settings(app), "token_verifier": GiteaTokens(app)} if has_sign_in else {}
    mcp = build_server(app, callers_token.get, **sign_in).streamable_http_app(
        stateless_http=True, max_request_body_size=LARGEST_REQUEST, transport_security=_allowed_hosts(app.settings)
    )

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await mcp(scope, receive, send)
            return
        token = _token_in(Headers(scope=scope))
        if scope["path"] == "/healthz":
            await JSONResponse({"status": "ok"})(scope, receive, send)
        elif token or has_sign_in:  # with sign-in, the SDK challenges whoever has no good token
            previous = callers_token.set(token)
            try:
                await mcp(_adapt_request_for_sdk(scope, token, app.settings) if has_sign_in else scope, receive, send)
            finally:
                callers_token.reset(previous)
        else:
            refusal = {"error": "Send your Gitea token in the header `Authorization: Bearer TOKEN`."}
            await JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    return serve


def _adapt_request_for_sdk(scope: Scope, token: str, settings: Settings) -> Scope:
    """Rewrite a request for the SDK, which knows only Bearer tokens and one path for its OAuth metadata."""
    headers = [(name, value) for name, value in scope["headers"] if name != b"authorization"]
    if token:
        headers.append((b"authorization", f"Bearer {token}".encode()))
    path = f"{METADATA}{urlsplit(public_url(settings)).path}/mcp" if scope["path"] == METADATA else scope["path"]
    return {**scope, "headers": headers, "path": path}


def http_server(app: App) -> Callable[[], None]:
    """Return a function that runs the HTTP server."""
    bind, port = app.settings.mcp_bind, app.settings.mcp_port
    if not app.settings.host:
        raise Failure(Code.SETUP, "GITEA_HOST is not set. The HTTP server cannot start without it.")
    log.info("Serving %s on %s, port %d, at /mcp", app.settings.host, bind, port)
    return partial(uvicorn.run, _asgi_app(app), host=bind, port=port, log_config=None, lifespan="on")


def _token_in(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() in ("bearer", "token") and TOKEN.fullmatch(token.strip()) else ""


def _allowed_hosts(settings: Settings) -> TransportSecuritySettings:
    """Return the hosts and origins to accept, so that a web page cannot reach the server under its own name."""
    names = [*LOOPBACK, *settings.mcp_allowed_hosts]
    if settings.mcp_public_url:
        names.append(urlsplit(settings.mcp_public_url).netloc)
    if settings.mcp_bind not in ("0.0.0.0", "::"):
        names.append(f"[{settings.mcp_bind}]" if ":" in settings.mcp_bind else settings.mcp_bind)
    hosts = [spelling for name in names for spelling in (name, f"{name}:*")]
    origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
    return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
