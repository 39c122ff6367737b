"""update_pull_request, and the steps that it shares with create_pull_request."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.git.merging import Resolution, merge
from gitea_mcp_py.git.remote import RefUpdate, Remote
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.drafts import NO_PREFIX_FOUND, draft_titles, is_draft, keep_draft_prefix, without_prefix
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Pull, Review
from gitea_mcp_py.gitea.names import my_login, pick_reviewers
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.pulls import (
    as_shown,
    current_reviews,
    get_current_pull,
    get_pull,
    require_writable_head,
    reviews_of,
)
from gitea_mcp_py.gitea.repository import Repo, is_ancestor, read_only_error
from gitea_mcp_py.output.words import join_parts, one_line, short_sha
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.clones import get_committer, open_clone, optional_clone, push_commit
from gitea_mcp_py.toolkit.parameters import NumberOrLink, RepoName, clean_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import (
    SetChange,
    WriteResult,
    differences,
    remark_on_removed_secret,
    result_or_raise,
    write_and_read,
)
from gitea_mcp_py.tools.history.conflicts import PendingResolutions, Resolutions, conflict_error
from gitea_mcp_py.tools.issues.discussion import check_overwritten_title
from gitea_mcp_py.tools.issues.fields import DELETE_FROM_HISTORY, Expected, body_change, check_new_body
from gitea_mcp_py.tools.issues.rendering import describe_branches, describe_triage


@dataclass(frozen=True)
class ResolvedMerge:
    """A merge commit that was made in the clone, and is ready to be pushed."""

    clone: Clone
    remote: Remote
    update: RefUpdate


class Plan(NamedTuple):
    before: Pull
    titles: Sequence[str]
    """The title to set, or "" for none, followed by others to try if that one does not make a draft."""
    expected: Expected
    base: str
    reviewers: SetChange
    updates_branch: bool
    rebases: bool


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
    async with call.app.lock(target, "issue", number):
        (reviewing, requested, base), before = await gather(
            _resolve_reviewers_and_base(target, number, add_reviewers, remove_reviewers, base),
            get_current_pull(target, number),
        )
        if body:
            await check_new_body(call, target, before, body)
        resolved = None
        if update_branch:
            require_writable_head(target, before)
            resolved = await prepare_branch_update(call, target, before, base or before.base.ref, resolutions)
        if rebase:
            await call.reads.require_shown_head(target, before, "", must_be_shown=False)
            await judge_rebase(call, target, before)
        if title and draft is None and is_draft(before):  # a new title keeps a draft a draft
            draft = True
        titles = await _titles_to_try(target, before, clean_title(title) if title else "", draft)
        plan = Plan(
            before,
            titles,
            Expected(body=body or None, state=state, draft=draft),
            base,
            reviewing,
            update_branch,
            rebase,
        )
        applied = await _send_update(target, plan, resolved, requested)
    _note_update(call, target, plan, applied.pull)
    return await _verify_update(target, plan, applied)


def _note_update(call: Call, repo: Repo, plan: Plan, pull: Pull) -> None:
    """Record the base that we set, and the head that we pushed. A head that someone else pushed stays unread."""
    remark_on_removed_secret(call, plan.before.body, pull.body, DELETE_FROM_HISTORY)
    if plan.updates_branch and pull.head.sha != plan.before.head.sha:
        call.reads.note_push(plan.before.head.sha, pull.head.sha)
    call.reads.note_pull(as_shown(repo, pull), may_move_head=False)


async def _send_update(repo: Repo, plan: Plan, resolved: ResolvedMerge | None, requested: set[str]) -> UpdateResult:
    """Send the edit, the review requests and the update of the branch, and return the state afterwards."""
    pull, edit_error = await edit_pull(repo, plan.before, plan.titles[0], plan.expected, plan.base)
    if plan.expected.draft and not edit_error:
        pull = await make_draft(repo, pull, plan.titles[1:], plain_title=plan.before.title)
    review_error = None
    if plan.reviewers.names or pull is not plan.before:  # leaving the draft state can request code owners
        requested, review_error = await request_reviews(repo, pull.number, plan.reviewers)
    is_behind, update_error = False, None
    if plan.updates_branch:
        is_behind, (pull, update_error) = await update_branch_from_base(repo, pull, resolved, rebases=plan.rebases)
    return UpdateResult(pull, requested, is_behind, edit_error or review_error or update_error)


async def _verify_update(repo: Repo, plan: Plan, applied: UpdateResult) -> str:
    """Return the success message, or raise with each planned change that Gitea did not store."""
    before, pull, title = plan.before, applied.pull, plan.titles[0]
    not_done = plan.expected.differences_from(pull) + differences(
        title=(title if title and pull.title not in plan.titles else None, pull.title),
        base=(plan.base or None, pull.base.ref),
        reviewers=plan.reviewers.wanted_and_stored(applied.requested),
    )
    not_done += await check_overwritten_title(repo, before, title)
    if applied.is_behind:
        not_done.append("the rebase" if plan.rebases else f"merging {pull.base.ref} into its branch")
    done = f"Updated {summarise_pull(repo, pull, applied.requested)}"
    if title:
        done += f"\nTitle: {one_line(pull.title)}"
    if plan.updates_branch and not applied.is_behind:
        done += f"\n{_describe_branch_update(plan, pull)}"
    changed_anything = bool(repo.gitea.journal.accepted_writes) or _editable_fields(pull) != _editable_fields(before)
    advice = NO_PREFIX_FOUND if plan.expected.draft and not is_draft(pull) else ""
    return result_or_raise(done, not_done, applied.error, changed_anything=changed_anything, advice=advice)


def _describe_branch_update(plan: Plan, pull: Pull) -> str:
    if pull.head.sha == plan.before.head.sha:
        return "The branch was already up to date."
    if plan.rebases:
        return f"It is rebased onto {pull.base.ref}. Its old head was {plan.before.head.sha}."
    return f"{pull.base.ref} is merged into it."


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


async def edit_pull(repo: Repo, pull: Pull, title: str, expected: Expected, base: str) -> WriteResult[Pull]:
    """Send the fields that differ from the pull request's current ones, and read it back."""
    patch: dict[str, object] = {}
    if title not in ("", pull.title):
        patch["title"] = clean_title(title)
    if expected.state not in (None, pull.state):
        patch["state"] = expected.state
    if base not in ("", pull.base.ref):
        patch["base"] = base
    if expected.body not in (None, pull.body):
        patch |= body_change(pull, expected.body or "")
    if not patch:
        return WriteResult(pull, None)
    return await write_and_read(
        repo.gitea.write("PATCH", repo.api / "pulls" / pull.number, patch), lambda: get_pull(repo, pull.number)
    )


async def make_draft(repo: Repo, pull: Pull, other_titles: Sequence[str], plain_title: str) -> Pull:
    """Try each title until one makes the pull request a draft. If none does, restore the plain title."""
    for title in [*other_titles, plain_title]:
        if is_draft(pull):
            break
        pull = (await edit_pull(repo, pull, title, Expected(), "")).state
    return pull


async def request_reviews(repo: Repo, number: int, wanted: SetChange) -> WriteResult[set[str]]:
    """Add and remove requests for review, and return who is requested afterwards."""

    async def requested() -> set[str]:
        return requested_reviewers(repo, await reviews_of(repo, number))

    async def send() -> None:
        for method, people in (("DELETE", wanted.remove & present), ("POST", wanted.add - present)):
            if people:
                route = repo.api / "pulls" / number / "requested_reviewers"
                await repo.gitea.write(method, route, reviewer_fields(people))

    present = await requested()
    return WriteResult(present, None) if wanted.apply(present) == present else await write_and_read(send(), requested)


def reviewer_fields(names: Collection[str]) -> dict[str, list[str]]:
    return {
        "reviewers": sorted(name for name in names if "/" not in name),
        "team_reviewers": sorted(name.partition("/")[2] for name in names if "/" in name),
    }


def requested_reviewers(repo: Repo, reviews: Sequence[Review]) -> set[str]:
    """Return the users and teams whose review is awaited. Gitea's own field also lists those who have reviewed."""
    requests = [review for review in current_reviews(reviews) if review.state == "REQUEST_REVIEW"]
    return {f"{repo.owner}/{review.team}" if review.team else review.author for review in requests}


def summarise_pull(repo: Repo, pull: Pull, requested: set[str]) -> str:
    facts = join_parts(
        "draft" if is_draft(pull) and pull.state == "open" else pull.status,
        describe_branches(pull),
        f"head_sha {short_sha(pull.head.sha)}",
        describe_triage(pull),
        "review requested from " + " ".join(f"@{login}" for login in sorted(requested)) if requested else "",
    )
    return f"{repo}#{pull.number} ({facts}) {repo.link('pulls', pull.number)}"


async def prepare_branch_update(
    call: Call, repo: Repo, pull: Pull, base: str, resolutions: Sequence[Resolution]
) -> ResolvedMerge | None:
    """Merge the base into the branch in a clone, and raise on a conflict. Return None if Gitea can do the merge."""
    if not pull.has_branch or not pull.head.repository:
        raise Failure(Code.INVALID, f"#{pull.number} has no branch that you can update. Its author must push again.")
    if pull.mergeable and base == pull.base.ref and not resolutions:
        return None
    pending = PendingResolutions(resolutions)
    branch, me = await gather(repo.get_branch(base), get_committer(call.gitea, repo) if resolutions else skip())
    await call.guard.judge_texts(Place.of(repo, "pulls"), pending.texts)
    commits = (pull.head.sha, branch.sha)
    clone = await (open_clone(call, repo, *commits) if resolutions else optional_clone(call, repo, *commits))
    if not clone:
        return None
    merged = await pending.apply(clone, await merge(clone, *commits))
    if merged.conflicts:
        raise conflict_error(merged.conflicts, f"#{pull.number}", pull.head.label, base, call.settings.max_output_bytes)
    pending.require_all_used()
    if not me:
        return None
    if pull.is_from_fork and await clone.adds_lfs_files(pull.head.sha, merged.tree):
        raise Failure(
            Code.UNSUPPORTED,
            f"Nothing was written: {base} brings LFS files, and this server cannot copy their content to the fork. "
            "Merge in a clone that has git-lfs.",
        )
    remote = await Remote.of(Repo(call.gitea, pull.head.repository)) if pull.is_from_fork else clone.remote
    commit = await clone.new_commit(merged.tree, commits, f"Merge branch '{base}' into {pull.head.label}", me, me)
    return ResolvedMerge(clone, remote, RefUpdate(pull.head.label, pull.head.sha, commit))


async def update_branch_from_base(
    repo: Repo, pull: Pull, resolved: ResolvedMerge | None, *, rebases: bool
) -> tuple[bool, WriteResult[Pull]]:
    """Merge the base into a branch, or rebase it. Return whether it is still behind afterwards, and its new state."""
    if resolved:
        stored = await write_and_read(
            push_commit(resolved.clone, resolved.remote, resolved.update), lambda: get_pull(repo, pull.number)
        )
        return stored.error is not None, stored
    base_tip = (await repo.get_branch(pull.base.ref)).sha
    if await is_ancestor(repo, base_tip, pull.head.sha):
        return False, WriteResult(pull, None)
    route = (repo.api / "pulls" / pull.number / "update").where(style="rebase" if rebases else None)
    pull, error = await write_and_read(repo.gitea.write("POST", route), lambda: get_current_pull(repo, pull.number))
    if isinstance(error, ApiError) and error.status == 403 and pull.is_from_fork:
        error = read_only_error(await Repo(repo.gitea, pull.head.repository).info())
    if isinstance(error, ApiError) and error.status == 409:
        error = Failure(
            Code.CONFLICT, f"It conflicts with {pull.base.ref}. get_pull_request_diff with conflicts shows where."
        )
    return not await is_ancestor(repo, base_tip, pull.head.sha), WriteResult(pull, error)


async def judge_rebase(call: Call, repo: Repo, pull: Pull) -> None:
    """Note the permission that it takes to rewrite a branch that is not the user's own."""
    if pull.author != await none_if_scope_missing(my_login(repo.gitea)):
        reason = f"A rebase rewrites the commits of @{pull.author}'s branch {pull.head.label} in {repo}#{pull.number}."
        call.permissions.need(Risk.DESTROY, reason, pull.head.sha)
