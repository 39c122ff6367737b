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
from gitea_mcp_py.gitea.policy.operations import SCOPES
from gitea_mcp_py.gitea.policy.rules import Policy
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.tool import Effect
from gitea_mcp_py.tools import all_tools

METADATA = "/.well-known/oauth-protected-resource"
# Which of a token's scopes each of ours needs. Any other needs `repository`.
TOKEN_AREAS = {
    "issue": "issue",
    "label": "issue",
    "milestone": "issue",
    "timetracking": "issue",
    "notification": "notification",
    "package": "package",
    "user": "user",
    "version": "user",
}
ALWAYS_READ = ("repository", "issue", "user", "organization")  # for names, authors and an organisation's labels


@dataclass(frozen=True)
class GiteaTokens:
    app: App

    async def verify_token(self, token: str) -> AccessToken | None:
        """Asked afresh for each request, so that an expired or revoked token makes the client sign in again."""
        if not TOKEN.fullmatch(token):
            return None
        try:
            await self.app.client(token).get(User, API / "user")
        except Failure as failure:
            if failure.code is Code.AUTH:
                return None
            # Whatever else is wrong, a new token would not help. The call itself meets it, and says so.
        return AccessToken(token=token, client_id="gitea", scopes=[])


def public_url(settings: Settings) -> str:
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
            "issuer_url": asyncio.run(_issuer(app)),
            "scopes_supported": token_scopes(app.policy),
            "validate_token_resource": False,  # Gitea's tokens name no audience
        }
    )


def token_scopes(policy: Policy) -> list[str]:
    """No more than the offered tools need."""
    read = set(ALWAYS_READ)
    written: set[str] = set()
    for tool in all_tools():
        writes = tool.effect is not Effect.READS
        if policy.why_hidden(tool.name, tool.scope, writes=writes):
            continue
        areas = {
            TOKEN_AREAS.get(scope, "repository") for scope in ([tool.scope] if tool.scope else policy.scopes or SCOPES)
        }
        (written if writes else read).update(areas, tool.token_scopes)
    return [f"write:{area}" if area in written else f"read:{area}" for area in sorted(read | written)]


async def _issuer(app: App) -> str:
    """Clients compare it letter by letter with the one that Gitea names, which is its ROOT_URL."""
    try:
        discovery = await app.client("").get(dict[str, Any], SITE / ".well-known" / "openid-configuration")
    except Failure as failure:
        raise Failure(Code.SETUP, f"GITEA_MCP_OAUTH: Gitea's sign-in cannot be found. {failure.message}") from None
    finally:
        await app.connection.close()  # it belongs to this event loop
    return str(discovery["issuer"])
