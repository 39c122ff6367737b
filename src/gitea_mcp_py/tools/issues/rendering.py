"""How issues, pull requests and their discussions read."""

from collections.abc import Sequence
from functools import partial

from gitea_mcp_py.gitea.client import MANY_ITEMS
from gitea_mcp_py.gitea.http.together import aside_if
from gitea_mcp_py.gitea.models import Comment, Event, Issue, Pull
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Row, lines
from gitea_mcp_py.output.words import day, joined, minute, one_line, short, some
from gitea_mcp_py.toolkit.attachments import attachments
from gitea_mcp_py.toolkit.authors import authored_text
from gitea_mcp_py.tools.issues.discussion import Discussion

STATE_EVENTS = {"close": "Closed", "reopen": "Reopened", "merge_pull": "Merged"}


def triage(issue: Issue) -> str:
    """Labels, milestone, assignees and due date."""
    return joined(
        issue.labels and f"[{', '.join(one_line(label.name) for label in issue.labels)}]",
        joined(
            issue.milestone and f"milestone {one_line(issue.milestone.title)}",
            *(f"project {one_line(project.title)} (id {project.id})" for project in issue.projects),
            issue.assignees and "for " + " ".join(f"@{user.login}" for user in issue.assignees),
            issue.due_date and f"due {issue.due_date.date()}",
        ),
        by=" ",
    )


def reference(issue: Issue, here: Repo | None) -> str:
    is_here = here and issue.repository.lower() in ("", here.full_name.lower())
    return f"{'' if is_here else issue.repository}#{issue.number}"


def issue_line(issue: Issue, here: Repo | None, *remarks: object, dated: bool = False) -> str:
    """`dated` adds when it was merged or closed."""
    # The title goes last, so that nothing in it can pass for a label or a state.
    status = joined(issue.status != "open" and issue.status, dated and issue.ended_at and day(issue.ended_at), by=" ")
    facts = joined(reference(issue, here), status, joined(triage(issue), *remarks), by=" ")
    return f"{facts}: {one_line(issue.title)}"


def branches(pull: Pull) -> str:
    """`label` keeps the name of a deleted branch, and never holds a fork's owner."""
    owner = f"{pull.head.repository.partition('/')[0] or '(a fork)'}:" if pull.is_from_fork else ""
    if not pull.has_branch:
        return f"{pull.head.ref} (it has no branch) into {pull.base.ref}"
    deleted = " (deleted)" if pull.head.ref.startswith("refs/pull/") else ""
    return f"{owner}{pull.head.label}{deleted} into {pull.base.ref}"


def opening(issue: Issue) -> list[Row]:
    return [
        *lines(joined(triage(issue), issue.is_locked and "locked")),
        authored_text(f"Opened by {issue.by} {day(issue.created_at)}", issue, issue.body),
        *attachments(issue.assets),
    ]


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
    return [authored_text(heading, comment, comment.body), *attachments(comment.assets)]


async def discussion_rows(discussion: Discussion) -> list[Row]:
    return await aside_if(len(discussion.comments) > MANY_ITEMS, partial(_in_order, discussion))


def _in_order(discussion: Discussion) -> list[Row]:
    changes = [event for event in discussion.events if event.type in STATE_EVENTS]
    rows = []
    for entry in sorted([*discussion.comments, *changes], key=lambda entry: (entry.created_at, entry.id)):
        if isinstance(entry, Event):
            rows.append(Row(f"{STATE_EVENTS[entry.type]} by {entry.by} {minute(entry.created_at)}"))
        else:
            rows += comment_rows("Comment", entry)
    return rows
