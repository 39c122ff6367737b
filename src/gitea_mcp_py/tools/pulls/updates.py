"""update_pull_request, and the steps that it shares with create_pull_request."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import LongText
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.links import NUMBERED_LINKS
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.names import pick_reviewers
from gitea_mcp_py.gitea.pulls import get_current_pull, require_writable_head, reviews_of
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import one_line
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import differences, result_or_raise
from gitea_mcp_py.toolkit.parameters import NumberOrLink, RepoName, clean_title
from gitea_mcp_py.toolkit.set_change import SetChange
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.tools.history.conflicts import Resolutions
from gitea_mcp_py.tools.issues.discussion import check_overwritten_title
from gitea_mcp_py.tools.issues.drafts import NO_PREFIX_FOUND, draft_titles, is_draft, keep_draft_prefix, without_prefix
from gitea_mcp_py.tools.issues.expected import Expected
from gitea_mcp_py.tools.pulls.branch_merges import ResolvedMerge, prepare_branch_update, update_branch_from_base
from gitea_mcp_py.tools.pulls.steps import edit_pull, make_draft, request_reviews, requested_reviewers, summarise_pull


class Plan(NamedTuple):
    before: Pull
    titles: Sequence[str]
    """The title to set, or "" for none, followed by others to try if that one does not make a draft."""
    expected: Expected
    base: str
    reviewers: SetChange
    updates_branch: bool


class UpdateResult(NamedTuple):
    pull: Pull
    requested: set[str]
    is_behind: bool
    error: Failure | None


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
        (reviewing, requested, base), before = await gather(
            _resolve_reviewers_and_base(target, number, add_reviewers, remove_reviewers, base),
            get_current_pull(target, number),
        )
        call.guard.exempt_existing(before.body)
        resolved = None
        if update_branch:
            require_writable_head(target, before)
            resolved = await prepare_branch_update(call, target, before, base or before.base.ref, resolutions)
        if title and draft is None and is_draft(before):  # a new title keeps a draft a draft
            draft = True
        titles = await _titles_to_try(target, before, clean_title(title) if title else "", draft)
        plan = Plan(
            before, titles, Expected(body=body or None, state=state, draft=draft), base, reviewing, update_branch
        )
        applied = await _send_update(target, plan, resolved, requested)
    return await _verify_update(target, plan, applied)


async def _send_update(repo: Repo, plan: Plan, resolved: ResolvedMerge | None, requested: set[str]) -> UpdateResult:
    pull, edit_error = await edit_pull(repo, plan.before, plan.titles[0], plan.expected, plan.base)
    if plan.expected.draft and not edit_error:
        pull = await make_draft(repo, pull, plan.titles[1:], plain_title=plan.before.title)
    review_error = None
    if plan.reviewers.names or pull is not plan.before:  # leaving the draft state can request code owners
        requested, review_error = await request_reviews(repo, pull.number, plan.reviewers)
    is_behind, update_error = False, None
    if plan.updates_branch:
        is_behind, (pull, update_error) = await update_branch_from_base(repo, pull, resolved)
    return UpdateResult(pull, requested, is_behind, edit_error or review_error or update_error)


async def _verify_update(repo: Repo, plan: Plan, applied: UpdateResult) -> str:
    before, pull, title = plan.before, applied.pull, plan.titles[0]
    not_done = plan.expected.differences_from(pull) + differences(
        title=(title if title and pull.title not in plan.titles else None, pull.title),
        base=(plan.base or None, pull.base.ref),
        reviewers=plan.reviewers.wanted_and_stored(applied.requested),
    )
    not_done += await check_overwritten_title(repo, before, title)
    if applied.is_behind:
        not_done.append(f"merging {pull.base.ref} into its branch")
    done = f"Updated {summarise_pull(repo, pull, applied.requested)}"
    if title:
        done += f"\nTitle: {one_line(pull.title)}"
    if plan.updates_branch and not applied.is_behind:
        was_up_to_date = pull.head.sha == before.head.sha
        done += "\nThe branch was already up to date." if was_up_to_date else f"\n{pull.base.ref} is merged into it."
    is_changed = bool(repo.gitea.journal.accepted_writes) or _editable_fields(pull) != _editable_fields(before)
    advice = NO_PREFIX_FOUND if plan.expected.draft and not is_draft(pull) else ""
    return result_or_raise(done, not_done, applied.error, is_changed=is_changed, advice=advice)


def _editable_fields(pull: Pull) -> tuple[str, ...]:
    return pull.title, pull.body, pull.state, pull.base.ref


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
