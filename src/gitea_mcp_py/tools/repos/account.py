"""get_me and list_notifications: the user's own account."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Notification, User
from gitea_mcp_py.gitea.names import describe_own_token
from gitea_mcp_py.gitea.policy.operations import CONSEQUENCES
from gitea_mcp_py.gitea.site import name_of_server
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.report import Row, Shown
from gitea_mcp_py.output.words import format_day, join_parts, list_some, one_line, plural
from gitea_mcp_py.session.reads import LISTED, listed_facts
from gitea_mcp_py.toolkit import Call, Failure, Repo, Report, TextOrLink, list_report, tool
from gitea_mcp_py.toolkit.checkout import current_branch
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard


@tool(title="Who am I", toolset="user", replaces=["GET user", "GET user/orgs", "GET version"])
async def get_me(call: Call) -> str:
    """Start here: who you are, your organisations, the server, the default repository and branch."""
    default = await call.default_repo()
    server, user, branch = await gather(
        name_of_server(call.gitea), _describe_user(call.gitea), _describe_branch(call, default.name)
    )
    repository = default.name or "none; pass repo"
    if default.doubt:
        repository += f", a guess, since {default.doubt}"
    return join_parts(
        user,
        f"Server: {server} at {call.gitea.site}, through {NAME} {__version__}",
        f"Default repository: {repository}",
        branch,
        f"Limits: {_describe_limits(call)}",
        by="\n",
    )


async def _describe_branch(call: Call, repo: str) -> str:
    """Describe the checkout's branch. This tool must also work where the default repository cannot be read."""
    try:
        branch = await current_branch(call, Repo(call.gitea, repo)) if repo else None
        if not branch:
            return ""
        unpushed, pull = await gather(branch.unpushed_count(), branch.find_pull())
    except Failure as failure:
        return f"Your branch is not known. {failure.message}"
    state = "pushed" if branch.pushed or branch.pull else "not pushed"
    return join_parts(
        f"Your branch: {branch}",
        plural(unpushed, "unpushed commit") if unpushed and branch.pushed else state,
        f"pull request {pull.base.repository}#{pull.number}" if pull else "no open pull request",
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
    if settings.allow_dangerous:
        limits.append(
            f"no permission is needed for {' '.join(risk for risk in CONSEQUENCES if risk in call.app.allowed_risks)}"
        )
    if settings.allow_private_to_public:
        limits.append("private text may be posted in public")
    if settings.upload_dir and not call.app.is_shared:
        limits.append(f"uploads from {settings.upload_dir}")
    return ", ".join([*limits, f"{settings.max_output_bytes} bytes a result"])


@tool(title="List notifications", toolset="notification", replaces=["GET notifications", "GET R/notifications"])
async def list_notifications(
    call: Call, repo: Annotated[TextOrLink, Field(description="Default: all")] = "", all: bool = False
) -> Report:
    """List your unread notifications, or with all the read ones too."""
    among = await parse_wildcard(call.gitea, repo.strip() or "*")
    target = None if among else await call.repo(repo)
    filters = [lambda note: among.matches(note.repository)] if among and among.owner else []

    def line(note: Notification) -> Row:
        number = f"#{note.url.rpartition('/')[2]}" if note.kind in ("Issue", "Pull") else ""
        facts = join_parts(
            note.kind.lower(),
            note.state,
            "unread" if all and note.unread else "",
            format_day(note.updated_at),
            f"id {note.id}",
        )
        shows = Shown(Place.of(note.repository, "issues"), note.title, facts=listed_facts(note))
        return Row(f"{note.repository}{number} ({facts}): {one_line(note.title)}", shows=shows)

    route = ((target.api if target else API) / "notifications").where(all=all)
    head = join_parts(
        "Notifications" if all else "Unread notifications", f"in {target or among}" if target or filters else "", by=" "
    )
    report = await list_report(call, Notification, route, line, head=head, filters=filters)
    return replace(report, shows=Shown(facts=(LISTED,)))
