"""Changing a pull request."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import LongText
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.names import pick_reviewers
from gitea_mcp_py.gitea.pulls import require_writable_head, reviews_of, settled_pull
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import joined, one_line
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import differences, settled
from gitea_mcp_py.toolkit.parameters import NumberOrLink, RepoName, checked_title
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.tools.history.conflicts import Resolutions
from gitea_mcp_py.tools.issues.discussion import overwritten_title
from gitea_mcp_py.tools.issues.drafts import NO_PREFIX_FOUND, draft_titles, is_draft, retitled, without_prefix
from gitea_mcp_py.tools.issues.expected import Expected
from gitea_mcp_py.tools.pulls.branch_merges import ResolvedMerge, merge_base_in, prepare_merge
from gitea_mcp_py.tools.pulls.steps import edit_pull, made_a_draft, pull_account, request_reviews, requested_reviewers


class Plan(NamedTuple):
    before: Pull
    titles: Sequence[str]
    """The one to set, "" for none, and others to try if that makes no draft."""
    expected: Expected
    base: str
    reviewers: SetChange
    updates_branch: bool


class Applied(NamedTuple):
    pull: Pull
    requested: set[str]
    is_behind: bool
    error: Failure | None


@tool(
    title="Update a pull request",
    scope="pull_request",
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
    base: str = "",
    draft: bool | None = None,
    add_reviewers: Annotated[Sequence[str], Field(description="Users, or org/team")] = (),
    remove_reviewers: Sequence[str] = (),
    update_branch: Annotated[bool, Field(description="Merge the base into it")] = False,
    resolutions: Resolutions = (),
) -> str:
    """Change a pull request. For its labels, assignees, milestone or a part of its body, use update_issues."""
    target = await call.repo(repo)
    update_branch = update_branch or bool(resolutions)
    if draft is None and not any([title, body, state, base, add_reviewers, remove_reviewers, update_branch]):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing.")
    async with call.app.lock(target, "issue", number):
        (reviewing, requested, base), before = await together(
            _resolve(target, number, add_reviewers, remove_reviewers, base), settled_pull(target, number)
        )
        call.guard.keeps(before.body)
        resolved = None
        if update_branch:
            require_writable_head(target, before)
            resolved = await prepare_merge(call, target, before, base or before.base.ref, resolutions)
        if title and draft is None and is_draft(before):  # a new title keeps a draft a draft
            draft = True
        titles = await _titles(target, before, checked_title(title) if title else "", draft)
        plan = Plan(
            before, titles, Expected(body=body or None, state=state, draft=draft), base, reviewing, update_branch
        )
        applied = await _apply(target, plan, resolved, requested)
    return await _verify(target, plan, applied)


async def _apply(repo: Repo, plan: Plan, resolved: ResolvedMerge | None, requested: set[str]) -> Applied:
    pull, edit_error = await edit_pull(repo, plan.before, plan.titles[0], plan.expected, plan.base)
    if plan.expected.draft and not edit_error:
        pull = await made_a_draft(repo, pull, plan.titles[1:], plain_title=plan.before.title)
    review_error = None
    if plan.reviewers.names or pull is not plan.before:  # leaving the draft state can call code owners
        requested, review_error = await request_reviews(repo, pull.number, plan.reviewers)
    is_behind, update_error = False, None
    if plan.updates_branch:
        is_behind, (pull, update_error) = await merge_base_in(repo, pull, resolved)
    return Applied(pull, requested, is_behind, edit_error or review_error or update_error)


async def _verify(repo: Repo, plan: Plan, applied: Applied) -> str:
    before, pull, title = plan.before, applied.pull, plan.titles[0]
    not_done = plan.expected.missed_by(pull) + differences(
        title=(title if title and pull.title not in plan.titles else None, pull.title),
        base=(plan.base or None, pull.base.ref),
        reviewers=plan.reviewers.compared_with(applied.requested),
    )
    not_done += await overwritten_title(repo, before, title)
    if applied.is_behind:
        not_done.append(f"merging {pull.base.ref} into its branch")
    was_up_to_date = plan.updates_branch and not applied.is_behind and pull.head.sha == before.head.sha
    done = joined(
        f"Updated {pull_account(repo, pull, applied.requested)}",
        title and f"Title: {one_line(pull.title)}",
        plan.updates_branch and not (applied.is_behind or was_up_to_date) and f"{pull.base.ref} is merged into it.",
        was_up_to_date and "The branch was already up to date.",
        by="\n",
    )
    is_changed = bool(repo.gitea.journal.accepted_writes) or _editable(pull) != _editable(before)
    advice = NO_PREFIX_FOUND if plan.expected.draft and not is_draft(pull) else ""
    return settled(done, not_done, applied.error, is_changed=is_changed, advice=advice)


def _editable(pull: Pull) -> tuple[str, ...]:
    return pull.title, pull.body, pull.state, pull.base.ref


async def _resolve(
    repo: Repo, number: int, add: Sequence[str], remove: Sequence[str], base: str
) -> tuple[SetChange, set[str], str]:
    """The change of reviewers, those who are requested now, and the base."""
    _, adding, reviews = await together(repo.writable(), pick_reviewers(repo, add), reviews_of(repo, number))
    requested = requested_reviewers(repo, reviews)
    removing = await pick_reviewers(repo, remove, also=requested)
    return SetChange(frozenset(adding), frozenset(removing)), requested, (await repo.branch(base)).name if base else ""


async def _titles(repo: Repo, pull: Pull, title: str, draft: bool | None) -> list[str]:
    if draft is False:
        return [checked_title(without_prefix(pull, title or pull.title))]
    if draft and not is_draft(pull):
        return await draft_titles(repo, title or pull.title)
    return [checked_title(retitled(pull, title)) if title else ""]
