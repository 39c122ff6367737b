"""Marks many notifications at once. Gitea's own request would also clear those that arrived after they were listed."""

from collections.abc import Sequence

from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Notification
from gitea_mcp_py.output.words import plural
from gitea_mcp_py.session.reads import LISTED, listed_facts
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.writes.change import Change, Sent, Waiver
from gitea_mcp_py.toolkit.writes.read_back import Stored


async def plan_marking(call: Call, request: Request) -> Change[Stored]:
    """Mark the notifications that a PUT is about. If any were listed, the others are left as they are."""
    query = dict(request.route.query)
    status = query.get("to-status") or "read"
    kept = [(name, value) for name, value in request.route.query if name in ("all", "status-types")]
    route = Route(request.route.segments, tuple(kept)).where(before=query.get("last_read_at"))
    if not kept:  # the list would have the pinned ones too, which the PUT leaves alone
        route = route.where(**{"status-types": "unread"})

    threads = await call.gitea.get_all(Notification, route)
    were_listed, *shown = await call.reads.which_were_shown([LISTED, *(listed_facts(one)[1] for one in threads)])
    chosen = {thread.id: thread for thread, is_shown in zip(threads, shown, strict=True) if is_shown or not were_listed}
    if left := len(threads) - len(chosen):
        call.journal.remark(f"Left as they are: {left} that you have not been shown. list_notifications shows them.")
    singly = [
        Request("PATCH", (API / "notifications" / "threads" / key).where(**{"to-status": status})) for key in chosen
    ]

    def unmarked(listed: Sequence[Notification]) -> list[str]:
        waiting = [one for one in listed if one.status != status and one.id in chosen]
        return [f"marking {one.id}" for one in waiting if one.updated_at <= chosen[one.id].updated_at]

    async def read(sent: Sent) -> Stored:
        return Stored(None, unmarked(await call.gitea.get_all(Notification, route)), sent)

    return Change(
        what=str(request),
        before=Stored(None, unmarked(threads)),
        requests=[singly] if were_listed else [request],
        read=read,
        problems=lambda state: state.missing,
        note=lambda _: f"Marked {plural(len(chosen), 'notification')} as {status}.",
        waives=[Waiver.OWN_CHECKS],
    )
