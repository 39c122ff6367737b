"""update_pull_request: changes a pull request and its branch."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.drafts import draft_titles, is_draft, keep_draft_prefix, without_prefix
from gitea_mcp_py.gitea.models import Pull, Review
from gitea_mcp_py.gitea.names import pick_reviewers
from gitea_mcp_py.gitea.pulls import (
    as_shown,
    current_reviews,
    get_current_pull,
    get_pull,
    requested_reviewers,
    reviews_of,
)
from gitea_mcp_py.output.words import join_parts, list_some, one_line
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, NumberOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.checkout import current_pull
from gitea_mcp_py.toolkit.locks import things_of
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import SetChange, Writer, write_one
from gitea_mcp_py.tools.history.conflicts import Resolutions
from gitea_mcp_py.tools.issues.discussion import check_overwritten_title
from gitea_mcp_py.tools.issues.fields import Expected
from gitea_mcp_py.tools.pulls.branch_update import describe_lost_approvals, plan_branch_update, update_branch_from_base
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
    number: NumberOrLink = 0,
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
    """Change a pull request (default: your checkout's). For its labels, assignees, milestone or a part of its body,
    use update_issues."""
    target = await call.repo(repo)
    update_branch = update_branch or rebase or bool(resolutions)
    if rebase and resolutions:
        raise Failure(Code.INVALID, "Gitea rebases only without conflicts. To resolve them, leave rebase out.")
    if draft is None and not any([title, body.strip(), state, base, add_reviewers, remove_reviewers, update_branch]):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing.")
    if not number:
        target, number = await current_pull(call, target)
    wanted = Expected(
        title=clean_title(title) if title else None, body=body if body.strip() else None, state=state, draft=draft
    )

    async def update(writer: Writer) -> str:
        (reviewing, reviews, new_base), before = await gather(
            _resolve_reviewers_and_base(target, number, add_reviewers, remove_reviewers, base),
            get_current_pull(target, number) if update_branch else get_pull(target, number),
        )
        requested, branch_update = requested_reviewers(target, reviews), None
        reopened = _describe_reopened_approvals(reviews, reviewing)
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
        if pull.head.sha != before.head.sha:
            writer.summary = join_parts(_summarise(target, pull, requested, has_new_title=False), remark, by="\n")
            remark = join_parts(remark, await describe_lost_approvals(target, pull, reviews), by=" ")
        news = await call.heads.describe_moved([as_shown(target, pull)])
        call.heads.note_pull(as_shown(target, pull))
        return join_parts(
            news, _summarise(target, pull, requested, has_new_title=bool(titles[0])), reopened, remark, by="\n"
        )

    route = target.api / "pulls" / number
    needs_branches = update_branch or bool(base) or state == "open"
    return await write_one(call, things_of(route / "update" if needs_branches else route), update)


def _summarise(repo: Repo, pull: Pull, requested: set[str], *, has_new_title: bool) -> str:
    title = f"Title: {one_line(pull.title)}" if has_new_title else ""
    return join_parts(f"Updated {summarise_pull(repo, pull, requested)}", title, by="\n")


def _describe_reopened_approvals(reviews: Sequence[Review], reviewing: SetChange) -> str:
    approvers = {review.author for review in current_reviews(reviews) if review.state == "APPROVED"}
    names = [f"@{login}" for login in sorted(approvers & reviewing.add)]
    return f"The approval of {list_some(names, 5)} no longer counts, until a new review." if names else ""


async def _resolve_reviewers_and_base(
    repo: Repo, number: int, add: Sequence[str], remove: Sequence[str], base: str
) -> tuple[SetChange, list[Review], str]:
    """Return the change of reviewers, the reviews so far, and the name of the new base."""
    _, adding, reviews = await gather(repo.require_writable(), pick_reviewers(repo, add), reviews_of(repo, number))
    removing = await pick_reviewers(repo, remove, also=requested_reviewers(repo, reviews))
    return (
        SetChange(frozenset(adding), frozenset(removing)),
        reviews,
        (await repo.get_branch(base)).name if base else "",
    )


async def _titles_to_try(repo: Repo, pull: Pull, title: str, draft: bool | None) -> list[str]:
    if draft is False:
        return [clean_title(without_prefix(pull, title or pull.title))]
    if draft and not is_draft(pull):
        return await draft_titles(repo, title or pull.title)
    return [clean_title(keep_draft_prefix(pull, title)) if title else ""]
