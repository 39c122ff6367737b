"""Formats issues, pull requests and their discussions."""

import re
from collections.abc import Sequence
from functools import partial

from gitea_mcp_py.concurrency import to_thread_if
from gitea_mcp_py.gitea.client import MANY_ITEMS
from gitea_mcp_py.gitea.models import Comment, Event, Issue, Pull
from gitea_mcp_py.output.place import UNKNOWN_PLACE, Place
from gitea_mcp_py.output.report import Row, as_rows, titled_row
from gitea_mcp_py.output.words import format_day, format_minute, join_parts, list_some, one_line, quote_name, short_sha
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.authors import authored_text
from gitea_mcp_py.toolkit.listing import attachment_rows
from gitea_mcp_py.tools.issues.discussion import Discussion

STATE_EVENTS = {"close": "Closed", "reopen": "Reopened", "merge_pull": "Merged"}
REFERENCE = re.compile(r"(?:(?P<repo>\S*?)(?:\s*#|/issues/|/pulls/))?(?P<number>\d{1,15})(?:/\w*)?(?:#[a-z]\S*)?")
HIDDEN_ISSUE = "(one that you may not see)"


def describe_triage(issue: Issue) -> str:
    """Return an issue's labels, milestone, projects, assignees and due date."""
    return join_parts(
        f"[{', '.join(one_line(label.name) for label in issue.labels)}]" if issue.labels else "",
        join_parts(
            f"milestone {one_line(issue.milestone.title)}" if issue.milestone else "",
            *(f"project {one_line(project.title)} (id {project.id})" for project in issue.projects),
            "for " + " ".join(f"@{user.login}" for user in issue.assignees) if issue.assignees else "",
            f"due {issue.due_date.date()}" if issue.due_date else "",
        ),
        by=" ",
    )


def issue_reference(issue: Issue, here: Repo | None) -> str:
    if issue.is_hidden:
        return HIDDEN_ISSUE
    is_here = here and issue.repository.lower() in ("", here.full_name.lower())
    return f"{'' if is_here else issue.repository}#{issue.number}"


def parse_issue_reference(argument: str, text: str, default_repo: str) -> tuple[str, int]:
    """Return the repository and number in `#12`, `owner/name#12` or a link. `name#12` has the default's owner."""
    found = REFERENCE.fullmatch(text.strip())
    if not found:
        raise Failure(Code.INVALID, f"{argument}: write owner/name#12, not {quote_name(text)}.")
    name = found["repo"] or default_repo
    if "/" not in name and default_repo.count("/") == 1:
        name = f"{default_repo.partition('/')[0]}/{name}"
    return name, int(found["number"])


def issue_row(issue: Issue, here: Repo | None, *remarks: str, dated: bool = False) -> Row:
    """Return an issue's row in a list. With `dated`, it says when the issue was merged or closed."""
    # The title goes last, so that nothing in it can pass for a label or a state.
    status = join_parts(
        issue.status if issue.status != "open" else "",
        format_day(issue.ended_at) if dated and issue.ended_at else "",
        by=" ",
    )
    facts = join_parts(issue_reference(issue, here), status, join_parts(describe_triage(issue), *remarks), by=" ")
    return titled_row(f"{facts}: {one_line(issue.title)}", issue.title, _place_of(issue))


def _place_of(issue: Issue) -> Place | None:
    """Return the place of an issue, or None for a pull request from a list that does not name its repository."""
    unit = "pulls" if issue.pull_request or isinstance(issue, Pull) else "issues"
    return Place.of(issue.repository, unit) if issue.repository else None


def describe_branches(pull: Pull) -> str:
    """Return "head into base". The head's `label` is used, since it keeps the name of a deleted branch."""
    owner = f"{pull.head.repository.partition('/')[0] or '(a fork)'}:" if pull.is_from_fork else ""
    if not pull.has_branch:
        return f"{pull.head.ref} (it has no branch) into {pull.base.ref}"
    deleted = " (deleted)" if pull.head.ref.startswith("refs/pull/") else ""
    return f"{owner}{pull.head.label}{deleted} into {pull.base.ref}"


def opening_rows(issue: Issue) -> list[Row]:
    return [
        *as_rows(join_parts(describe_triage(issue), "locked" if issue.is_locked else "")),
        authored_text(f"Opened by {issue.author_label} {format_day(issue.created_at)}", issue, issue.body),
        *attachment_rows(issue.assets),
    ]


def mention_rows(repo: Repo, events: Sequence[Event]) -> list[Row]:
    """Return rows for the issues, pull requests and commits that mention this one."""
    sources = {event.ref_issue.id: (event.ref_issue, event.ref_action) for event in events if event.ref_issue}
    commits = list(dict.fromkeys(short_sha(event.ref_commit_sha) for event in events if event.ref_commit_sha))
    return [
        *(
            related_row(
                f"{'Closing' if action == 'closes' else 'Mentioned in'} "
                f"{'pull request' if source.pull_request else 'issue'}",
                source,
                repo,
            )
            for source, action in sources.values()
        ),
        *as_rows(f"Mentioned in commits {list_some(commits, 10)}" if commits else ""),
    ]


def related_row(relation: str, issue: Issue, here: Repo) -> Row:
    """Return a row that names another issue, which may be in a repository with other readers."""
    if issue.is_hidden:
        return Row(f"{relation} {HIDDEN_ISSUE}")
    text = f"{relation} {issue_reference(issue, here)} {issue.status}: {one_line(issue.title)}"
    return titled_row(text, issue.title, _place_of(issue) or UNKNOWN_PLACE)


def comment_rows(kind: str, comment: Comment) -> list[Row]:
    heading = f"{kind} {comment.id} {comment.author_label} {format_minute(comment.created_at)}"
    return [authored_text(heading, comment, comment.body), *attachment_rows(comment.assets)]


async def discussion_rows(discussion: Discussion) -> list[Row]:
    return await to_thread_if(len(discussion.comments) > MANY_ITEMS, partial(_rows_by_time, discussion))


def _rows_by_time(discussion: Discussion) -> list[Row]:
    """Return the comments, and the events that closed, reopened or merged it, oldest first."""
    changes = [event for event in discussion.events if event.type in STATE_EVENTS]
    rows = []
    for entry in sorted([*discussion.comments, *changes], key=lambda entry: (entry.created_at, entry.id)):
        if isinstance(entry, Event):
            rows.append(Row(f"{STATE_EVENTS[entry.type]} by {entry.author_label} {format_minute(entry.created_at)}"))
        else:
            rows += comment_rows("Comment", entry)
    return rows
