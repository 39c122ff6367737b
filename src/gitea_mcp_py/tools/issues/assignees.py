"""Notices when our list of assignees has undone someone else's change."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from gitea_mcp_py.gitea.models import Event, Issue
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.tools.issues.discussion import latest_events


@dataclass
class AssigneeWatch:
    """Notices if our write undid someone else's change of assignees. Gitea accepts them only as a whole list."""

    repo: Repo
    number: int
    is_needed: bool
    _since: datetime = field(init=False)
    _known: set[int] = field(default_factory=set)

    async def start(self) -> None:
        self._since = self.repo.gitea.transport.now.replace(microsecond=0) - timedelta(seconds=5)
        self._known = {event.id for event in await self._events()}

    async def find_undone_changes(self, issue_as_read: Issue, wanted: SetChange) -> SetChange:
        """Return the change that restores what our write undid, judging by the timeline."""
        last = {event.assignee: event for event in await self._events() if event.id not in self._known}
        asked = wanted.names
        us = {event.author for person, event in last.items() if person in asked}
        as_read = {user.login for user in issue_as_read.assignees}
        side_effects = [event for person, event in last.items() if person not in asked and event.author in us]
        return SetChange(
            frozenset(event.assignee for event in side_effects if event.removed_assignee) - as_read,
            frozenset(event.assignee for event in side_effects if not event.removed_assignee) & as_read,
        )

    async def _events(self) -> list[Event]:
        if not self.is_needed:
            return []
        events = await latest_events(self.repo, self.number, self._since)
        return [event for event in events if event.type == "assignees"]
