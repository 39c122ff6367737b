"""The user's notifications."""

from typing import Annotated

from pydantic import Field

from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Notification
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.output.words import day, joined, one_line
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.everywhere import everywhere
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.parameters import TextOrLink
from gitea_mcp_py.toolkit.tool import tool


@tool(title="List notifications", scope="notification", replaces=["GET notifications", "GET R/notifications"])
async def list_notifications(
    call: Call, repo: Annotated[TextOrLink, Field(description="Default: all")] = "", all: bool = False
) -> Report:
    """List your unread notifications, or with all the read ones too."""
    among = await everywhere(call.gitea, repo.strip() or "*")
    target = None if among else await call.repo(repo)
    filters = [lambda note: among.holds(note.repository)] if among and among.owner else []

    def line(note: Notification) -> str:
        number = f"#{note.url.rpartition('/')[2]}" if note.kind in ("Issue", "Pull") else ""
        facts = joined(
            note.kind.lower(), note.state, all and note.unread and "unread", day(note.updated_at), f"id {note.id}"
        )
        return f"{note.repository}{number} ({facts}): {one_line(note.title)}"

    route = ((target.api if target else API) / "notifications").where(all=all)
    head = joined(
        "Notifications" if all else "Unread notifications", (target or filters) and f"in {target or among}", by=" "
    )
    return await listing(call, Notification, route, line, head=head, filters=filters)
