"""Opening an issue."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.errors import Failure
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.models import Issue, IssueTemplate, Label
from gitea_mcp_py.gitea.names import find_own, pick_users
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.words import join_parts, list_some
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.authors import writers_of
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title, parse_date
from gitea_mcp_py.toolkit.tool import Effect, tool
from gitea_mcp_py.toolkit.writes import SetChange, create_and_read, result_or_raise
from gitea_mcp_py.tools.issues.fields import CreateMissing, Expected, LabelsAndMilestone, why_dropped
from gitea_mcp_py.tools.issues.rendering import describe_triage
from gitea_mcp_py.tools.issues.templates import (
    SINGLE_ISSUE_TEMPLATE_NAME,
    add_title_prefix,
    choose_template,
    existing_names,
    missing_required_fields,
    remark_on_template,
)


@tool(title="Open an issue", toolset="issue", effect=Effect.ADDS, replaces=["POST R/issues"])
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
    """Open an issue. Labels, assignees and the milestone are given by name; an unknown one creates nothing."""
    target = await call.repo(repo)
    title = clean_title(title)
    due = parse_date("due_date", due_date).date() if due_date else None
    info, choices, people, form, newest = await gather(
        target.require_writable("issues"),
        LabelsAndMilestone.resolve(target, labels, milestone, create_missing=create_missing, needs_known=template),
        pick_users(target, "assignee", assignees),
        choose_template(target, template),
        _newest_issues(target, 1),
    )
    asked_labels, asked_people = choices.labels, people
    if form:
        title = clean_title(add_title_prefix(form, title))
        choices, people = await _add_template_defaults(call, target, form, choices, people)
        if lacking := missing_required_fields(form, body):
            call.journal.remark(f"The body lacks these required fields of its template: {list_some(lacking, 10)}.")
    await call.guard.judge_texts(Place.of(target, "issues"), [title, body] if create_missing else [])
    choices = await choices.create_missing(call, target)
    chosen, chosen_milestone = choices.labels, choices.milestone
    fields = {
        "title": title,
        "body": body,
        "labels": choices.label_ids,
        "assignees": people,
        "milestone": chosen_milestone.id if chosen_milestone else None,
        # Noon in the server's time zone is on the right day there, with or without daylight saving.
        "due_date": datetime.combine(due, time(12), info.updated_at.tzinfo).isoformat() if due else None,
    }
    # Gitea recounts a label's and a milestone's issues with each write, and miscounts when two overlap.
    async with call.app.lock(target, "counters"):
        issue, remark = await gather(
            _post_issue(target, fields, after=max((issue.number for issue in newest), default=0)),
            skip() if form else _template_remark(target, body),
        )
    # Only Gitea knows whether a user who cannot push may still triage, so the template's defaults were sent anyway.
    if not info.can_push and not (issue.labels or issue.assignees) and (chosen, people) != (asked_labels, asked_people):
        call.journal.remark("The template's labels and assignees need write access, so they were left out.")
        chosen, people = [label for label in chosen if label in asked_labels], asked_people
    expected = Expected(
        title=title,
        body=body,
        labels=SetChange(frozenset(label.name for label in chosen)),
        assignees=SetChange(frozenset(people)),
        milestone=chosen_milestone.title if chosen_milestone else None,
        due_date=str(due) if due else None,
    )
    done = join_parts(
        f"Created {target}#{issue.number}", describe_triage(issue), target.link("issues", issue.number), by=" "
    )
    return result_or_raise(
        join_parts(done, remark or "", by="\n"), expected.differences_from(issue), advice=why_dropped(info)
    )


async def _template_remark(repo: Repo, body: str) -> str:
    """Return a remark if the body ignores a single ISSUE_TEMPLATE.md. Gitea's API lists only a folder of templates."""
    with suppress(Failure):
        head = await repo.find_commit(f"refs/heads/{(await repo.info()).default_branch}")
        return await remark_on_template(repo, head.sha, body, SINGLE_ISSUE_TEMPLATE_NAME) if head else ""
    return ""


async def _add_template_defaults(
    call: Call, repo: Repo, form: IssueTemplate, choices: LabelsAndMilestone, people: Sequence[str]
) -> tuple[LabelsAndMilestone, list[str]]:
    """Add a template's labels and assignees. A requested label wins over one of the template's that it excludes."""
    labels = choices.known.pick(existing_names(form.labels, [label.name for label in choices.known.all]))
    if len(labels) < len(form.labels) and choices.known.organisation is None:
        call.journal.remark(
            "Some of the template's labels were left out. An organisation's labels need the scope read:organization."
        )
    writers = sorted(await writers_of(repo) or ()) if form.assignees else []
    assignees = [pick("assignee", name, writers) for name in existing_names(form.assignees, writers)]
    return replace(choices, labels=_add_compatible(choices.labels, labels)), list(dict.fromkeys([*people, *assignees]))


def _add_compatible(chosen: Sequence[Label], defaults: Sequence[Label]) -> list[Label]:
    """Add each default label that does not repeat or exclude a chosen one."""
    taken = {label.exclusive_group or label.name for label in chosen}
    by_group = {label.exclusive_group or label.name: label for label in defaults}
    return [*chosen, *(label for group, label in by_group.items() if group not in taken)]


async def _post_issue(repo: Repo, fields: Mapping[str, object], after: int) -> Issue:
    async def look_for() -> Issue | None:
        new = [issue for issue in await _newest_issues(repo, PAGE_SIZE) if issue.number > after]
        alike = [issue for issue in new if (issue.title, issue.body) == (fields["title"], fields["body"])]
        return await find_own(repo.gitea, alike)

    route = repo.api / "issues"
    return await create_and_read(
        repo.gitea.post(Issue, route, fields),
        lambda echo: repo.gitea.get(Issue, route / echo.number),
        look_for,
    )


async def _newest_issues(repo: Repo, count: int) -> list[Issue]:
    return await repo.gitea.get_list(
        Issue, (repo.api / "issues").where(type="issues", state="all", page=1, limit=count)
    )
