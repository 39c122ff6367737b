"""Opening an issue."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, time
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.git.edits import LongText
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Issue, IssueTemplate, Label
from gitea_mcp_py.gitea.names import mine_among, pick_users
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.words import joined, some
from gitea_mcp_py.toolkit.authors import writers_of
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.dates import parse_date
from gitea_mcp_py.toolkit.outcome import confirmed, create
from gitea_mcp_py.toolkit.parameters import RepoName, checked_title
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.toolkit.tool import Effect, tool
from gitea_mcp_py.tools.issues.expected import Expected, why_dropped
from gitea_mcp_py.tools.issues.missing import CreateMissing, Planning
from gitea_mcp_py.tools.issues.rendering import triage
from gitea_mcp_py.tools.issues.templates import choose_template, existing, titled_by, unanswered


@tool(title="Open an issue", scope="issue", effect=Effect.ADDS, replaces=["POST R/issues"])
async def create_issue(
    call: Call,
    title: str,
    repo: RepoName = "",
    body: LongText = "",
    labels: Sequence[str] = (),
    assignees: Sequence[str] = (),
    milestone: str = "",
    create_missing: CreateMissing = False,
    due_date: Annotated[str, Field(description="YYYY-MM-DD")] = "",
    template: Annotated[str, Field(description="Adds its title prefix, labels, assignees")] = "",
) -> str:
    """Open an issue. Labels, assignees and the milestone go by name; an unknown one creates nothing."""
    target = await call.repo(repo)
    title = checked_title(title)
    due = parse_date("due_date", due_date).date() if due_date else None
    info, planning, people, form, newest = await together(
        target.writable("issues"),
        Planning.resolve(target, labels, milestone, create_missing=create_missing, needs_known=template),
        pick_users(target, "assignee", assignees),
        choose_template(target, template),
        _newest_issues(target, 1),
    )
    if form:
        title = checked_title(titled_by(form, title))
        planning, people = await _with_defaults_of(call, target, form, planning, people)
        if lacking := unanswered(form, body):
            call.journal.remark(f"The body lacks these required fields of its template: {some(lacking, 10)}.")
    await call.guard.check_texts(target.full_name, [title, body] if create_missing else [])
    planning = await planning.made(call, target)
    chosen, goal = planning.labels, planning.milestone
    fields = {
        "title": title,
        "body": body,
        "labels": planning.label_ids,
        "assignees": people,
        "milestone": goal.id if goal else None,
        # Noon in the server's own zone is that day there, summer time or not.
        "due_date": datetime.combine(due, time(12), info.updated_at.tzinfo).isoformat() if due else None,
    }
    # Gitea recounts a label's and a milestone's issues with each write, and miscounts when two overlap.
    async with call.app.lock(target, "counters"):
        issue = await _open(target, fields, after=max((issue.number for issue in newest), default=0))
    expected = Expected(
        title=title,
        body=body,
        labels=SetChange(frozenset(label.name for label in chosen)),
        assignees=SetChange(frozenset(people)),
        milestone=goal.title if goal else None,
        due_date=str(due) if due else None,
    )
    done = joined(f"Created {target}#{issue.number}", triage(issue), target.link("issues", issue.number), by=" ")
    return confirmed(done, expected.missed_by(issue), why_dropped(info))


async def _with_defaults_of(
    call: Call, repo: Repo, form: IssueTemplate, planning: Planning, people: Sequence[str]
) -> tuple[Planning, list[str]]:
    """A label that was asked for wins over one of the template's that it excludes."""
    if not (await repo.info()).can_push:
        if form.labels or form.assignees:
            call.journal.remark("The template's labels and assignees need write access, so they were left out.")
        return planning, list(people)
    labels = planning.known.pick(existing(form.labels, [label.name for label in planning.known.all]))
    if len(labels) < len(form.labels) and planning.known.organisation is None:
        call.journal.remark(
            "Some of the template's labels were left out. An organisation's labels need the scope read:organization."
        )
    writers = sorted(await writers_of(repo) or ()) if form.assignees else []
    assignees = [pick("assignee", name, writers) for name in existing(form.assignees, writers)]
    return replace(planning, labels=_add_compatible(planning.labels, labels)), list(
        dict.fromkeys([*people, *assignees])
    )


def _add_compatible(chosen: Sequence[Label], defaults: Sequence[Label]) -> list[Label]:
    """Add each default label that does not repeat or exclude a chosen one."""
    taken = {label.exclusive_group or label.name for label in chosen}
    by_group = {label.exclusive_group or label.name: label for label in defaults}
    return [*chosen, *(label for group, label in by_group.items() if group not in taken)]


async def _open(repo: Repo, fields: Mapping[str, object], after: int) -> Issue:
    async def look_for() -> Issue | None:
        new = [issue for issue in await _newest_issues(repo, PAGE_SIZE) if issue.number > after]
        alike = [issue for issue in new if (issue.title, issue.body) == (fields["title"], fields["body"])]
        return await mine_among(repo.gitea, alike)

    route = repo.api / "issues"
    return await create(
        repo.gitea.post(Issue, route, fields),
        lambda echo: repo.gitea.get(Issue, route / echo.number),
        look_for,
    )


async def _newest_issues(repo: Repo, count: int) -> list[Issue]:
    return await repo.gitea.get_list(
        Issue, (repo.api / "issues").where(type="issues", state="all", page=1, limit=count)
    )
