"""The user's notifications."""

from typing import Annotated

from pydantic import Field

from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Notification
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.output.words import format_day, join_parts, one_line
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.everywhere import parse_wildcard
from gitea_mcp_py.toolkit.listing import list_report
from gitea_mcp_py.toolkit.parameters import TextOrLink
from gitea_mcp_py.toolkit.tool import tool


@tool(title="List notifications", toolset="notification", replaces=["GET notifications", "GET R/notifications"])
async def list_notifications(
    call: Call, repo: Annotated[TextOrLink, Field(description="Default: all")] = "", all: bool = False
) -> Report:
    """List your unread notifications, or with all the read ones too."""
    among = await parse_wildcard(call.gitea, repo.strip() or "*")
    target = None if among else await call.repo(repo)
    filters = [lambda note: among.matches(note.repository)] if among and among.owner else []

    def line(note: Notification) -> str:
        number = f"#{note.url.rpartition('/')[2]}" if note.kind in ("Issue", "Pull") else ""
        facts = join_parts(
            note.kind.lower(),
            note.state,
            "unread" if all and note.unread else "",
            format_day(note.updated_at),
            f"id {note.id}",
        )
        return f"{note.repository}{number} ({facts}): {one_line(note.title)}"

    route = ((target.api if target else API) / "notifications").where(all=all)
    head = join_parts(
        "Notifications" if all else "Unread notifications", f"in {target or among}" if target or filters else "", by=" "
    )
    return await list_report(call, Notification, route, line, head=head, filters=filters)
