"""How issues, pull requests and their discussions read."""

from collections.abc import Sequence
from typing import NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Attachment, Comment, Event, Issue, Pull, Repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.budget import Row, lines, quote
from gitea_mcp_py.output.words import LINE_BREAKING, day, joined, minute, one_line, short, size, some
from gitea_mcp_py.toolkit.outcome import SetChange, differences
from gitea_mcp_py.tools.issues.discussion import Discussion
from gitea_mcp_py.tools.issues.drafts import is_draft

LONGEST_TITLE = 255
NEEDS_WRITE_ACCESS = "Gitea drops labels, assignees, milestones and due dates from users without write access."
STATE_EVENTS = {"close": "Closed", "reopen": "Reopened", "merge_pull": "Merged"}


def triage(issue: Issue) -> str:
    """Labels, milestone, assignees and due date."""
    return joined(
        issue.labels and f"[{', '.join(one_line(label.name) for label in issue.labels)}]",
        joined(
            issue.milestone and f"milestone {one_line(issue.milestone.title)}",
            issue.assignees and "for " + " ".join(f"@{user.login}" for user in issue.assignees),
            issue.due_date and f"due {issue.due_date.date()}",
        ),
        by=" ",
    )


def reference(issue: Issue, here: Repo | None) -> str:
    is_here = here and issue.repository.lower() in ("", here.full_name.lower())
    return f"{'' if is_here else issue.repository}#{issue.number}"


def issue_line(issue: Issue, here: Repo | None, *remarks: object) -> str:
    # The title goes last, so that nothing in it can pass for a label or a state.
    facts = joined(
        reference(issue, here), issue.status != "open" and issue.status, joined(triage(issue), *remarks), by=" "
    )
    return f"{facts}: {one_line(issue.title)}"


def branches(pull: Pull) -> str:
    """`label` keeps the name of a deleted branch, and never holds a fork's owner."""
    is_fork = pull.head.repository != pull.base.repository
    owner = f"{pull.head.repository.partition('/')[0] or '(a fork)'}:" if is_fork else ""
    if not pull.has_branch:
        return f"{pull.head.ref} (it has no branch) into {pull.base.ref}"
    deleted = " (deleted)" if pull.head.ref.startswith("refs/pull/") else ""
    return f"{owner}{pull.head.label}{deleted} into {pull.base.ref}"


def opening(issue: Issue) -> list[Row]:
    return [
        *lines(joined(triage(issue), issue.is_locked and "locked")),
        quote(f"Opened by {issue.by} {day(issue.created_at)}", issue.body),
        *attachments(issue.assets),
    ]


def attachments(assets: Sequence[Attachment]) -> list[Row]:
    return [Row(f"Attached /attachments/{asset.uuid} ({size(asset.size)}): {one_line(asset.name)}") for asset in assets]


def mentions(repo: Repo, events: Sequence[Event]) -> list[Row]:
    sources = {event.ref_issue.id: (event.ref_issue, event.ref_action) for event in events if event.ref_issue}
    commits = list(dict.fromkeys(short(event.ref_commit_sha) for event in events if event.ref_commit_sha))
    return [
        *(
            Row(
                f"{'Closing' if action == 'closes' else 'Mentioned in'} "
                f"{'pull request' if source.pull_request else 'issue'} {brief(source, repo)}"
            )
            for source, action in sources.values()
        ),
        *lines(commits and f"Mentioned in commits {some(commits, 10)}"),
    ]


def brief(issue: Issue, here: Repo) -> str:
    return f"{reference(issue, here)} {issue.status}: {one_line(issue.title)}"


def comment_rows(kind: str, comment: Comment) -> list[Row]:
    heading = f"{kind} {comment.id} {comment.by} {minute(comment.created_at)}"
    return [quote(heading, comment.body), *attachments(comment.assets)]


def discussion_rows(discussion: Discussion) -> list[Row]:
    changes = [event for event in discussion.events if event.type in STATE_EVENTS]
    rows = []
    for entry in sorted([*discussion.comments, *changes], key=lambda entry: (entry.created_at, entry.id)):
        if isinstance(entry, Event):
            rows.append(Row(f"{STATE_EVENTS[entry.type]} by {entry.by} {minute(entry.created_at)}"))
        else:
            rows += comment_rows("Comment", entry)
    return rows


def checked_title(title: str) -> str:
    """Gitea takes a blank title, and cuts a long one without a word."""
    title = title.strip()
    if not title or LINE_BREAKING.search(title) or len(title) > LONGEST_TITLE:
        raise Failure(
            Code.INVALID, f"A title is one line of 1 to {LONGEST_TITLE} characters. Put the rest in the body."
        )
    return title


def why_dropped(repository: Repository) -> str:
    """For a write that Gitea took, and does not hold."""
    return "Someone may have changed it again at once. Read it." if repository.can_push else NEEDS_WRITE_ACCESS


def body_change(issue: Issue, body: str) -> dict[str, object]:
    """From Gitea 1.26 on, the version that was read turns someone else's edit into a conflict."""
    return {"body": body} | ({} if issue.content_version is None else {"content_version": issue.content_version})


class Expected(NamedTuple):
    """What an issue should hold after a write. None: whatever it holds. "": nothing."""

    title: str | None = None
    body: str | None = None
    state: str | None = None
    draft: bool | None = None
    labels: SetChange = SetChange()
    assignees: SetChange = SetChange()
    milestone: str | None = None
    due_date: str | None = None

    def missed_by(self, issue: Issue) -> list[str]:
        return differences(
            title=(self.title, issue.title),
            body=(self.body, issue.body),
            state=(self.state, issue.state),
            draft=(self.draft, is_draft(issue)),
            labels=self.labels.compared_with({label.name for label in issue.labels}),
            assignees=self.assignees.compared_with({user.login for user in issue.assignees}),
            milestone=(self.milestone, issue.milestone.title if issue.milestone else ""),
            due_date=(self.due_date, str(issue.due_date.date()) if issue.due_date else ""),
        )
