"""OAuth over HTTP. Gitea is the authorization server, and we only check its tokens by using them."""

import asyncio
from dataclasses import dataclass
from typing import Any

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings

from gitea_mcp_py.config.settings import TOKEN, Settings
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.route import API, SITE
from gitea_mcp_py.gitea.models import User
from gitea_mcp_py.gitea.policy.rules import TOKEN_AREAS
from gitea_mcp_py.toolkit.app import App

METADATA = "/.well-known/oauth-protected-resource"
# Gitea refuses a user whose earlier grant has other scopes, so these must not depend on the settings.
TOKEN_SCOPES = [f"write:{area}" for area in TOKEN_AREAS]


@dataclass(frozen=True)
class GiteaTokens:
    app: App

    async def verify_token(self, token: str) -> AccessToken | None:
        """Check a token with Gitea on every request, so that a client with an expired one signs in again."""
        if not TOKEN.fullmatch(token):
            return None
        try:
            await self.app.client(token).get(User, API / "user")
        except Failure as failure:
            if failure.code is Code.AUTH:
                return None
            # Whatever else is wrong, a new token would not help. The tool call will report that error.
        return AccessToken(token=token, client_id="gitea", scopes=[])


def public_url(settings: Settings) -> str:
    """Return the address at which clients reach this server."""
    if settings.mcp_public_url:
        return settings.mcp_public_url.removesuffix("/mcp")
    if settings.mcp_bind not in ("127.0.0.1", "localhost"):
        raise Failure(
            Code.SETUP, "GITEA_MCP_OAUTH needs GITEA_MCP_PUBLIC_URL: the address at which clients reach this server."
        )
    return f"http://{settings.mcp_bind}:{settings.mcp_port}"


def auth_settings(app: App) -> AuthSettings:
    return AuthSettings.model_validate(
        {
            "resource_server_url": f"{public_url(app.settings)}/mcp",
            "issuer_url": asyncio.run(_read_issuer(app)),
            "scopes_supported": TOKEN_SCOPES,
            "validate_token_resource": False,  # Gitea's tokens name no audience
        }
    )


async def _read_issuer(app: App) -> str:
    """Read the issuer that Gitea names, which is its ROOT_URL. Clients compare it exactly."""
    try:
        discovery = await app.client("").get(dict[str, Any], SITE / ".well-known" / "openid-configuration")
    except Failure as failure:
        raise Failure(Code.SETUP, f"GITEA_MCP_OAUTH: Gitea's sign-in cannot be found. {failure.message}") from None
    finally:
        await app.connection.close()  # it belongs to this event loop
    return str(discovery["issuer"])
