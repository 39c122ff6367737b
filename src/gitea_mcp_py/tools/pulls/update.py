"""update_pull_request: changes a pull request and its branch."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.drafts import draft_titles, is_draft, keep_draft_prefix, without_prefix
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.names import pick_reviewers
from gitea_mcp_py.gitea.pulls import as_shown, get_current_pull, requested_reviewers, reviews_of
from gitea_mcp_py.output.words import join_parts, one_line
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, NumberOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.locks import things_of
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import SetChange, Writer, write_one
from gitea_mcp_py.tools.history.conflicts import Resolutions
from gitea_mcp_py.tools.issues.discussion import check_overwritten_title
from gitea_mcp_py.tools.issues.fields import Expected
from gitea_mcp_py.tools.pulls.branch_update import plan_branch_update, update_branch_from_base
from gitea_mcp_py.tools.pulls.edits import make_draft, plan_pull_edit, plan_review_requests, summarise_pull


@tool(
    title="Update a pull request",
    toolset="pull_request",
    effect=Effect.CHANGES,
    replaces=["POST PATCH DELETE R/pulls/{index}", "POST PATCH DELETE R/pulls/*/requested_reviewers|update"],
    links=Takes(*NUMBERED_LINKS),
)
async def update_pull_request(
    call: Call,
    number: NumberOrLink,
    repo: RepoName = "",
    title: str = "",
    body: LongText = "",
    state: Literal["open", "closed"] | None = None,
    base: BranchName = "",
    draft: bool | None = None,
    add_reviewers: Annotated[Sequence[str], Field(description="Users, or org/team")] = (),
    remove_reviewers: Sequence[str] = (),
    update_branch: Annotated[bool, Field(description="Merge the base into it")] = False,
    rebase: Annotated[bool, Field(description="Rebase it onto the base instead")] = False,
    resolutions: Resolutions = (),
) -> str:
    """Change a pull request. For its labels, assignees, milestone or a part of its body, use update_issues."""
    target = await call.repo(repo)
    update_branch = update_branch or rebase or bool(resolutions)
    if rebase and resolutions:
        raise Failure(Code.INVALID, "Gitea rebases only without conflicts. To resolve them, leave rebase out.")
    if draft is None and not any([title, body, state, base, add_reviewers, remove_reviewers, update_branch]):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing.")
    wanted = Expected(title=clean_title(title) if title else None, body=body or None, state=state, draft=draft)

    async def update(writer: Writer) -> str:
        (reviewing, requested, new_base), before = await gather(
            _resolve_reviewers_and_base(target, number, add_reviewers, remove_reviewers, base),
            get_current_pull(target, number),
        )
        branch_update = None
        if update_branch:
            branch_update = await plan_branch_update(call, target, before, new_base, resolutions, rebases=rebase)
        titles = await _titles_to_try(target, before, wanted.title or "", draft)
        # Only trying a title tells whether it makes a draft. A new title keeps a draft a draft.
        stays_draft = draft is not False and is_draft(before) and bool(title)
        expected = wanted._replace(title=titles[0] or None, draft=False if draft is False else stays_draft or None)
        edit = plan_pull_edit(target, before, expected, new_base)
        await writer.check(
            edit, plan_review_requests(target, number, requested, reviewing), branch_update and branch_update.change
        )

        pull = await writer.make(edit)
        if draft and not writer.not_done:
            pull = await make_draft(writer, target, pull, [*titles[1:], before.title])
        writer.summary = _summarise(target, pull, requested, has_new_title=bool(titles[0]))
        if pull is not before:  # leaving the draft state can request code owners
            reviews, overwritten = await gather(
                reviews_of(target, number),
                check_overwritten_title(target, before, titles[0] if titles[0] != before.title else ""),
            )
            requested = requested_reviewers(target, reviews)
            writer.not_done += overwritten
        requested = await writer.make(plan_review_requests(target, number, requested, reviewing))
        writer.summary = _summarise(target, pull, requested, has_new_title=bool(titles[0]))

        remark = ""
        if branch_update and new_base in ("", pull.base.ref):
            pull, remark = await update_branch_from_base(writer, target, pull, branch_update)
        call.reads.note_pull(as_shown(target, pull), may_move_head=False)
        return join_parts(_summarise(target, pull, requested, has_new_title=bool(titles[0])), remark, by="\n")

    route = target.api / "pulls" / number
    return await write_one(call, things_of(route / "update" if update_branch else route), update)


def _summarise(repo: Repo, pull: Pull, requested: set[str], *, has_new_title: bool) -> str:
    title = f"Title: {one_line(pull.title)}" if has_new_title else ""
    return join_parts(f"Updated {summarise_pull(repo, pull, requested)}", title, by="\n")


async def _resolve_reviewers_and_base(
    repo: Repo, number: int, add: Sequence[str], remove: Sequence[str], base: str
) -> tuple[SetChange, set[str], str]:
    """Return the change of reviewers, the reviewers who are requested now, and the name of the new base."""
    _, adding, reviews = await gather(repo.require_writable(), pick_reviewers(repo, add), reviews_of(repo, number))
    requested = requested_reviewers(repo, reviews)
    removing = await pick_reviewers(repo, remove, also=requested)
    return (
        SetChange(frozenset(adding), frozenset(removing)),
        requested,
        (await repo.get_branch(base)).name if base else "",
    )


async def _titles_to_try(repo: Repo, pull: Pull, title: str, draft: bool | None) -> list[str]:
    if draft is False:
        return [clean_title(without_prefix(pull, title or pull.title))]
    if draft and not is_draft(pull):
        return await draft_titles(repo, title or pull.title)
    return [clean_title(keep_draft_prefix(pull, title)) if title else ""]
