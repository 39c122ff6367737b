"""get_me and list_notifications: the user's own account."""

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.models import User
from gitea_mcp_py.gitea.names import describe_own_token
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.output.words import list_some
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.tool import tool


@tool(title="Who am I", toolset="user", replaces=["GET user", "GET user/orgs", "GET version"])
async def get_me(call: Call) -> str:
    """Start here: who you are, your organisations, the server, the default repository and the current limits."""
    default = await call.default_repo()
    server, user = await gather(server_of(call.gitea), _describe_user(call.gitea))
    repository = default.name or "none; pass repo"
    if default.doubt:
        repository += f", a guess, since {default.doubt}"
    return (
        f"{user}\nServer: {server} at {call.gitea.site}, through {NAME} {__version__}\n"
        f"Default repository: {repository}\nLimits: {_describe_limits(call)}"
    )


async def _describe_user(gitea: Gitea) -> str:
    if not gitea.transport.token:
        return "No token is set: only public data can be read."
    user, organisations = await gather(
        none_if_scope_missing(gitea.get(User, API / "user")),
        none_if_scope_missing(gitea.get_all(User, API / "user" / "orgs")),
    )
    if user is None:
        token = await describe_own_token(gitea)
        if not token:
            return "User: not known, since the token lacks the scope read:user."
        return f"User: @{token.login}, with a token for {', '.join(token.scopes)}"
    facts = [f"User: @{user.login}"]
    if user.is_admin:
        facts.append("site admin")
    if organisations:
        facts.append(f"member of {list_some([organisation.login for organisation in organisations], 50)}")
    return ", ".join(facts)


def _describe_limits(call: Call) -> str:
    settings, limits = call.settings, []
    if settings.readonly:
        limits.append("read-only")
    for label, names in (("toolsets", settings.scopes), ("tools", settings.tools), ("only", settings.allowed_repos)):
        if names:
            limits.append(" ".join([label, *names]))
    limits.append(f"guarded API operations {'allowed' if settings.allow_dangerous else 'refused'}")
    if settings.allow_private_to_public:
        limits.append("private text may be posted in public")
    if settings.upload_dir and not call.app.is_shared:
        limits.append(f"uploads from {settings.upload_dir}")
    return ", ".join([*limits, f"{settings.max_output_bytes} bytes a result"])
