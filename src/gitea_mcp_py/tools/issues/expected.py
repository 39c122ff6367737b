"""The fields of an issue or pull request in a write: resolving labels and milestones, and checking what was stored."""

from typing import NamedTuple

from gitea_mcp_py.gitea.models import Issue, Repository
from gitea_mcp_py.toolkit.outcome import differences
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.tools.issues.drafts import is_draft

NEEDS_WRITE_ACCESS = "Gitea drops labels, assignees, milestones and due dates from users without write access."


def why_dropped(repository: Repository) -> str:
    """Return the likely reason why Gitea accepted a field and did not store it."""
    return "Someone may have changed it again at once. Read it." if repository.can_push else NEEDS_WRITE_ACCESS


def body_change(issue: Issue, body: str) -> dict[str, object]:
    """Return the fields that set a body. From Gitea 1.26 on, the version makes a concurrent edit a conflict."""
    return {"body": body} | ({} if issue.content_version is None else {"content_version": issue.content_version})


class Expected(NamedTuple):
    """What an issue should hold after a write. None means that any value is fine, and "" that it should be empty."""

    title: str | None = None
    body: str | None = None
    state: str | None = None
    draft: bool | None = None
    labels: SetChange = SetChange()
    assignees: SetChange = SetChange()
    milestone: str | None = None
    due_date: str | None = None

    def differences_from(self, issue: Issue) -> list[str]:
        return differences(
            title=(self.title, issue.title),
            body=(self.body, issue.body),
            state=(self.state, issue.state),
            draft=(self.draft, is_draft(issue)),
            labels=self.labels.wanted_and_stored({label.name for label in issue.labels}),
            assignees=self.assignees.wanted_and_stored({user.login for user in issue.assignees}),
            milestone=(self.milestone, issue.milestone.title if issue.milestone else ""),
            due_date=(self.due_date, str(issue.due_date.date()) if issue.due_date else ""),
        )
