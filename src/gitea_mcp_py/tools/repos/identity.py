"""Who is calling, and on which server."""

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import User
from gitea_mcp_py.gitea.names import describe_own_token
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.output.words import joined, some
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.tool import tool


@tool(title="Who am I", scope="user", replaces=["GET user", "GET user/orgs", "GET version"])
async def get_me(call: Call) -> str:
    """Start here: who you are, your organisations, the server, the default repository and the limits in force."""
    gitea, settings = call.gitea, call.settings

    async def identity() -> str:
        if not gitea.transport.token:
            return "No token is set: only public data can be read."
        user, organisations = await together(
            unless_out_of_scope(gitea.get(User, API / "user")),
            unless_out_of_scope(gitea.get_all(User, API / "user" / "orgs")),
        )
        if user is None:
            token = await describe_own_token(gitea)
            if not token:
                return "User: not known, since the token lacks the scope read:user."
            return f"User: @{token.login}, with a token for {', '.join(token.scopes)}"
        return joined(
            f"User: @{user.login}",
            user.is_admin and "site admin",
            organisations and f"member of {some([org.login for org in organisations], 50)}",
        )

    default = await call.default_repo()
    server, who = await together(server_of(gitea), identity())
    limits = joined(
        settings.readonly and "read-only",
        settings.scopes and f"scopes {' '.join(settings.scopes)}",
        settings.tools and f"tools {' '.join(settings.tools)}",
        settings.allowed_repos and f"only {' '.join(settings.allowed_repos)}",
        f"guarded API operations {'allowed' if settings.allow_dangerous else 'refused'}",
        settings.allow_private_to_public and "private text may be posted in public",
        settings.upload_dir and not call.app.is_shared and f"uploads from {settings.upload_dir}",
        f"{settings.max_output_bytes} bytes a result",
    )
    return joined(
        who,
        f"Server: {server} at {gitea.site}, through {NAME} {__version__}",
        joined(
            f"Default repository: {default.name or 'none; pass repo'}",
            default.doubt and f"a guess, since {default.doubt}",
        ),
        f"Limits: {limits}",
        by="\n",
    )
