"""merge_pull_request. Gitea itself would merge over failing checks, unless a protection requires them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, poll, prefetch, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS, parse_link, repository_name
from gitea_mcp_py.gitea.drafts import is_draft, may_conflict
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Pull, Repository, Review
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.pulls import (
    SETTLING_SECONDS,
    get_current_pull,
    get_pull,
    may_write_head,
    parse_pull_number,
    require_writable_head,
    reviews_of,
)
from gitea_mcp_py.gitea.repository import Repo, repository_route
from gitea_mcp_py.gitea.site import server_of, site_of
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.output.words import join_parts, list_some, quote_name, short_sha
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.authors import writers_of
from gitea_mcp_py.toolkit.batches import Done, check_batch_size, run_each, write_each
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import NumberOrLink, RepoName
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.waiting import WHILE_GITEA_RESTARTS, wait_until
from gitea_mcp_py.toolkit.writes import ExplainedFailure, WriteResult, differences, result_or_raise, write_and_read
from gitea_mcp_py.tools.ci.checks import EXPECTED, REQUIRED
from gitea_mcp_py.tools.ci.verdict import CheckVerdict, is_required, verdict_on_pull
from gitea_mcp_py.tools.history.refs import branches_in_use
from gitea_mcp_py.tools.issues.discussion import read_timeline
from gitea_mcp_py.tools.pulls.merge_message import default_merge_body
from gitea_mcp_py.tools.pulls.merge_verdict import MergeVerdict, merge_verdict, note_verdict, pull_signs
from gitea_mcp_py.tools.pulls.stacks import find_stacked_pulls, move_to_base, require_live_base

Style = Literal["merge", "squash", "rebase", "rebase-merge", "fast-forward-only"]
WITHOUT_MERGE_COMMIT = ("rebase", "fast-forward-only")
MERGE_SECONDS = 40
DELETED = "was deleted"
MAX_PULLS = 50
FRESH_SECONDS = 1
"""For how long after it was made a plan may be carried out. An older one is made again."""


@dataclass(frozen=True)
class MergeOptions:
    style: str
    """Empty for the repository's default, until a plan has filled that in."""
    title: str
    message: str
    deletes_branch: bool | None
    ignores_checks: bool
    ignores_reviews: bool
    may_be_scheduled: bool

    def as_json(self, pull: Pull, *, is_scheduled: bool = False) -> dict[str, object]:
        """Return the body of the merge request."""
        return {
            "head_commit_id": pull.head.sha,
            "delete_branch_after_merge": bool(self.deletes_branch),
            "merge_when_checks_succeed": is_scheduled,
            # Gitea 1.26 renamed these three, and each version drops the other's names.
            "Do": self.style,
            "MergeTitleField": self.title,
            "MergeMessageField": self.message,
            "do": self.style,
            "merge_title_field": self.title,
            "merge_message_field": self.message,
        }


class PullName(NamedTuple):
    repo: str
    number: int

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


class MergePlan(NamedTuple):
    repo: Repo
    verdict: MergeVerdict
    reviews: Sequence[Review]
    stacked: Sequence[Pull]
    options: MergeOptions
    made_at: float
    """In seconds since the call began."""


class Attempt(NamedTuple):
    """One request to merge: the verdict on the pull request before it, and the pull request after it."""

    verdict: MergeVerdict
    is_scheduled: bool
    result: WriteResult[Pull]


@tool(
    title="Merge pull requests",
    toolset="pull_request",
    effect=Effect.CHANGES,
    replaces=["POST R/pulls/*/merge"],
    links=Takes(*NUMBERED_LINKS),
    is_batch=True,
)
async def merge_pull_request(
    call: Call,
    number: NumberOrLink = 0,
    repo: RepoName = "",
    pulls: Annotated[Sequence[str], Field(description="Up to 50 of owner/name#12, in order")] = (),
    head_sha: Annotated[str, Field(description="Default: the head that you last read")] = "",
    style: Style | None = None,
    title: str = "",
    message: LongText = "",
    delete_branch: bool | None = None,
    ignore_checks: bool = False,
    ignore_reviews: bool = False,
    wait_seconds: Annotated[int, Field(description="Wait up to 1800 for the checks, then merge")] = 0,
    when_checks_pass: Annotated[
        bool, Field(description="Schedule it; only for checks that branch protection requires")
    ] = False,
) -> str:
    """Merge a pull request, or each of pulls that is ready. Refuses if the head has moved, a check fails or is pending,
    or changes are requested. Those stacked on it move to its base. style and delete_branch default to the
    repository's."""
    options = MergeOptions(style or "", title, message, delete_branch, ignore_checks, ignore_reviews, when_checks_pass)
    if bool(number) == bool(pulls):
        raise Failure(Code.INVALID, "Give one of number and pulls.")
    check_batch_size(pulls, MAX_PULLS, "pull requests")
    names = list(dict.fromkeys([await _parse_pull_name(call, repo, text) for text in pulls or [f"#{number}"]]))
    if len(names) > 1 and (head_sha or title or message):
        raise Failure(Code.INVALID, "head_sha, title and message are for one pull request. Give number.")
    if wait_seconds and len(names) > 1:
        if (unfinished := await _wait_for_each(call, names, wait_seconds)) and not when_checks_pass:
            return f"Not merged yet: {unfinished}. To merge only those that are ready, leave wait_seconds out."
    elif wait_seconds:
        head_sha, pending = await _wait_for_checks(call, names[0], head_sha, wait_seconds)
        if pending and not when_checks_pass:
            return f"Not merged yet: the checks of {names[0]} are {pending}."
    if wait_seconds:
        call.gitea.forget_reads()
    return await _merge_each(call, names, head_sha, options)


async def _parse_pull_name(call: Call, default_repo: str, text: str) -> PullName:
    """Read `owner/name#12`, `#12` or a link. Whether the repository is allowed is checked with each item."""
    if "://" in text:
        link = parse_link(text.strip(), await site_of(call.gitea, text.strip()))
        text = f"{link.repository}#{link.values.get('number', '')}"
    repo, _, number = text.strip().rpartition("#")
    if not (parsed := parse_pull_number(f"#{number.strip()}")):
        raise Failure(Code.INVALID, f"pulls: {quote_name(text)} is not a pull request. Write owner/name#12.")
    return PullName(
        repository_name(repo.strip(), call.gitea.site) if "/" in repo else str(await call.repo(repo or default_repo)),
        parsed,
    )


async def _wait_for_each(call: Call, names: Sequence[PullName], seconds: int) -> str:
    """Wait for the checks of each in turn. If the time runs out, say whose are still pending."""
    for name in names:
        try:
            _, pending = await _wait_for_checks(call, name, "", seconds, is_alone=False)
        except Failure as failure:
            if failure.code in WHILE_GITEA_RESTARTS:
                raise
            continue  # the plan of its merge gives the reason
        if pending:
            return f"the checks of {name} are {pending}"
    return ""


async def _wait_for_checks(
    call: Call, name: PullName, head_sha: str, seconds: int, *, is_alone: bool = True
) -> tuple[str, CheckVerdict | None]:
    """Wait for the checks of the head that was shown. Return that head, and their verdict if they are still pending."""
    repo = Repo(call.gitea, name.repo)

    async def look() -> tuple[Pull, CheckVerdict]:
        nonlocal head_sha
        pull = await get_current_pull(repo, name.number)
        _require_mergeable(pull)
        await call.reads.require_shown_head(repo, pull, head_sha, must_be_shown=True)
        head_sha = pull.head.sha
        return pull, await verdict_on_pull(repo, pull)

    def pins(_: object) -> dict[str, object]:
        return {"repo": name.repo, "number": name.number, "pulls": None, "head_sha": head_sha} if is_alone else {}

    call.progress.status = f"Waiting for the checks of {name}"
    _, checks = await wait_until(
        call,
        seconds,
        look,
        is_done=lambda state: state[1].is_decided,
        signs=lambda state: pull_signs(repo, *state),
        pins=pins,
    )
    return head_sha, None if checks.is_decided else checks


async def _merge_each(call: Call, names: Sequence[PullName], head_sha: str, options: MergeOptions) -> str:
    """Plan every merge, for the sake of one permission, and then merge those of each repository in order."""
    call.progress.status = "Waiting for Gitea to check and merge"
    plans = dict(await run_each(call, names, lambda name: _plan_merge(call, name, head_sha, options)))
    branches = {name: plan.verdict.pull.head.label for name, plan in plans.items() if isinstance(plan, MergePlan)}
    merged: set[PullName] = set()
    # One may depend on another in a different repository, and then all must keep their order.
    has_dependencies = any(plan.verdict.blockers for plan in plans.values() if isinstance(plan, MergePlan))

    def place(name: PullName) -> Route:
        return API if has_dependencies else repository_route(name.repo.lower())

    async def merge_one(name: PullName) -> Done:
        earlier = [other for other in names[: names.index(name)] if place(other) == place(name)]
        plan = plans.get(name)
        is_stale = isinstance(plan, MergePlan) and call.progress.seconds > plan.made_at + FRESH_SECONDS
        if earlier or is_stale or not plan:  # an earlier merge may have changed its base and its conflicts
            call.gitea.forget_reads()
            plan = await _plan_merge(call, name, head_sha, options)
        if isinstance(plan, Failure):
            raise plan
        for below in earlier:
            is_its_base = is_same_name(below.repo, name.repo) and branches.get(below) == plan.verdict.pull.base.ref
            if is_its_base and below not in merged:
                raise _refusal(f"it is stacked on #{below.number}, which was not merged.")
        done = await _merge(call, plan, was_told_to_delete=bool(options.deletes_branch), is_alone=len(names) == 1)
        merged.add(name)
        return Done(done)

    return await write_each(
        call,
        names,
        merge_one,
        head="{} merged",
        name=str,
        rest=lambda left: {"pulls": [*map(str, left)]},
        is_single=len(names) == 1,
        place=place,
    )


async def _plan_merge(call: Call, name: PullName, head_sha: str, wanted: MergeOptions) -> MergePlan:
    """Read all that a merge depends on, fill in the repository's defaults, and note any permission that it needs."""
    repo = Repo(call.gitea, name.repo)
    pull, reviews, _ = await gather(
        get_current_pull(repo, name.number),
        reviews_of(repo, name.number),
        prefetch(read_timeline(repo, name.number), server_of(call.gitea)),
    )
    info = await repo.require_writable()
    _require_mergeable(pull)
    await call.reads.require_shown_head(repo, pull, head_sha, must_be_shown=True)
    style = wanted.style or info.default_merge_style
    if style in WITHOUT_MERGE_COMMIT and (wanted.title or wanted.message):
        raise Failure(
            Code.INVALID, f"The style {style} makes no commit of its own, so it cannot have a title or message."
        )
    if wanted.deletes_branch:
        require_writable_head(repo, pull)
    deletes = info.default_delete_branch_after_merge if wanted.deletes_branch is None else wanted.deletes_branch

    needs_body = style not in WITHOUT_MERGE_COMMIT and not wanted.message
    verdict, body, stacked, _ = await gather(
        merge_verdict(repo, pull, reviews),
        default_merge_body(repo, pull, style, reviews) if needs_body else skip(),
        find_stacked_pulls(repo, pull),
        require_live_base(repo, pull),
    )
    deletes = deletes and pull.has_branch and may_write_head(repo, pull)
    options = replace(wanted, style=style, message=body or wanted.message, deletes_branch=deletes)
    call.guard.exempt_existing(Place.of(repo), body or pull.body)
    await call.guard.judge_request(Request("POST", repo.api / "pulls" / pull.number / "merge", options.as_json(pull)))
    if wanted.may_be_scheduled and verdict.checks.is_pending and _gitea_would_wait(verdict):
        await _judge_schedule(call, repo, pull)
    return MergePlan(repo, verdict, reviews, stacked, options, call.progress.seconds)


async def _merge(call: Call, plan: MergePlan, *, was_told_to_delete: bool, is_alone: bool) -> str:
    """Merge one pull request, move those that are stacked on it, and say what Gitea then shows."""
    repo, verdict, reviews, stacked, options, _ = plan
    # Deleting the branch could close the pull requests that are based on it, so they are moved first.
    attempt = await _send_merge(
        call, repo, verdict, reviews, replace(options, deletes_branch=False) if stacked else options
    )
    if not attempt.result.state.merged:
        return _explain_not_merged(repo, attempt, options.style)
    _require_own_merge(attempt)
    before, checks, after = attempt.verdict.pull, attempt.verdict.checks, attempt.result.state
    moved, not_done = await move_to_base(call, repo, stacked, after.base.ref)
    if stacked and options.deletes_branch and not not_done:
        await _delete_merged_branch(repo, before)
    deletion = await _describe_branch_deletion(repo, before) if options.deletes_branch else ""

    done = join_parts(
        f"Merged {repo}#{after.number} into {after.base.ref} ({options.style}) as {short_sha(after.merge_commit_sha)}.",
        _describe_checks(checks, is_brief=not is_alone),
        f"Moved {', '.join(moved)} to the base {after.base.ref}." if moved else "",
        f"The branch {before.head.label} {deletion}." if deletion else "",
        "It has no branch to delete." if was_told_to_delete and not before.has_branch else "",
        repo.link("pulls", after.number) if is_alone else "",
        by=" ",
    )
    not_done += differences(base=(before.base.ref, after.base.ref))
    if was_told_to_delete and before.has_branch and deletion != DELETED:
        not_done.append("deleting the branch")
    return result_or_raise(done, not_done)


def _require_mergeable(pull: Pull) -> None:
    if pull.state != "open":
        raise _refusal(f"#{pull.number} is already {pull.status}.")
    if is_draft(pull):
        raise _refusal(f"#{pull.number} is a draft. Set draft to false with update_pull_request.")


async def _send_merge(
    call: Call, repo: Repo, verdict: MergeVerdict, reviews: Sequence[Review], merge: MergeOptions
) -> Attempt:
    """Send the merge, and try again while Gitea is still checking. The checks are judged again before each attempt."""
    pull = verdict.pull
    route = repo.api / "pulls" / pull.number
    is_retry = False
    async for _ in poll(SETTLING_SECONDS):
        if is_retry:
            if may_conflict(await get_pull(repo, pull.number)):
                continue
            verdict = await merge_verdict(repo, pull, reviews)
        await _require_no_new_obstacle(call, repo, verdict, merge)
        is_scheduled = _must_schedule(verdict, merge)
        if is_scheduled:
            await _judge_schedule(call, repo, pull)
        wanted = merge.as_json(pull, is_scheduled=is_scheduled)
        stored = await write_and_read(
            repo.gitea.write("POST", route / "merge", wanted, MERGE_SECONDS), lambda: get_pull(repo, pull.number)
        )
        # This one answer stands both for "still checking" and for a lasting conflict.
        if not (isinstance(stored.error, ApiError) and "try again later" in stored.error.detail) or stored.state.merged:
            return Attempt(verdict, is_scheduled, stored)
        is_retry = True
    raise _refusal(f"Gitea still reports it as unmergeable. Most likely {_describe_conflict(pull)}")


async def _require_no_new_obstacle(call: Call, repo: Repo, verdict: MergeVerdict, merge: MergeOptions) -> None:
    """Refuse to merge over a request for changes, and to ignore a failure or request that was never shown."""
    are_failures_known, are_objections_known = await gather(
        call.reads.were_shown(repo, verdict.checks.failures),
        call.reads.were_shown(repo, [review.id for review in verdict.objections]),
    )
    note_verdict(call, repo, verdict)  # any refusal below names them all
    reasons = []
    if verdict.objections and not (merge.ignores_reviews and are_objections_known):
        reviewers = list_some([review.author_label for review in verdict.objections], 5)
        is_new = ", which you have not seen" if merge.ignores_reviews else ""
        reasons.append(
            f"{reviewers} requested changes{is_new}. get_pull_request shows why. "
            "Set ignore_reviews only if the user wants that."
        )
    if verdict.checks.failures and (reasons or merge.ignores_checks) and not are_failures_known:
        reasons.append(
            f"There are {'; '.join(verdict.checks.obstacles)}. You have not seen them all, and ignore_checks covers "
            "only those that you have. get_ci_status says why they fail."
        )
    if reasons:
        raise _refusal(" ".join(reasons))


async def _judge_schedule(call: Call, repo: Repo, pull: Pull) -> None:
    """Note the permission that a scheduled merge needs if someone without write access can push to its head."""
    if pull.has_branch and not pull.is_from_fork:
        return
    people = [pull.author, pull.head.repository.partition("/")[0] or pull.author]
    writers = await writers_of(repo) or set()
    if outsider := next((person for person in people if person not in (*writers, repo.owner)), ""):
        reason = f"Gitea would merge whatever the outsider @{outsider} has pushed to {repo}#{pull.number} by then."
        call.permissions.need(Risk.PROTECTIONS, reason, repo)


def _must_schedule(verdict: MergeVerdict, merge: MergeOptions) -> bool:
    """Return whether to schedule the merge instead of doing it now. Raise if neither is allowed."""
    checks = verdict.checks
    if verdict.blockers:  # Gitea would answer with a bare 500
        raise _refusal(f"{verdict.by_dependency[0]}. Close that first.")
    if not checks.checks and not checks.unseen and merge.may_be_scheduled:
        raise _refusal("it has no checks to wait for. To merge without any, leave when_checks_pass out.")
    if not checks.obstacles or (merge.ignores_checks and not merge.may_be_scheduled):
        return False
    obstacles = "; ".join(checks.obstacles)
    if not merge.may_be_scheduled or checks.is_failing or checks.unseen:
        raise _refusal(
            f"{obstacles}. get_ci_status says why, and wait_seconds waits. "
            "Set ignore_checks only if the user wants that."
        )
    if not _gitea_would_wait(verdict):
        raise _refusal(
            f"{obstacles}. Gitea waits only for checks that a protection requires, so it is not scheduled. "
            "Use wait_seconds instead."
        )
    return True


def _gitea_would_wait(verdict: MergeVerdict) -> bool:
    """Return whether Gitea would wait for every pending check before it performs a scheduled merge."""
    checks = verdict.checks
    names = [check.name for check in checks.checks if check.outcome not in (REQUIRED, EXPECTED)]
    awaited = [check.name for check in checks.checks if check.pending and check.outcome != REQUIRED]
    # Of two checks with one name, Gitea looks only at the one that reports last.
    is_each_required = all(is_required(verdict.base, name) and names.count(name) <= 1 for name in awaited)
    return is_each_required and bool(names or (verdict.base and verdict.base.status_check_contexts))


def _explain_not_merged(repo: Repo, attempt: Attempt, style: str) -> str:
    """Return the message for a scheduled merge, or raise an error that says why nothing was merged."""
    pull, error = attempt.result
    link = repo.link("pulls", pull.number)
    if isinstance(error, ApiError) and (error.status in (405, 409) or error.status >= 500):
        seen = "; ".join(attempt.verdict.obstacles) or attempt.verdict.doubt
        if error.detail:
            raise _refusal(f"{error.detail.rstrip('.')}. See get_pull_request.")
        if error.status == 409:
            raise _refusal(_describe_conflict(pull))
        raise Failure(
            error.code, join_parts(f"Nothing was merged: {error.message}", f"Note that {seen}." if seen else "", by=" ")
        )
    if error:
        raise error
    if not attempt.is_scheduled:
        raise ExplainedFailure(
            Code.OUTCOME_UNKNOWN, f"Gitea accepted the request, but #{pull.number} is not shown as merged. See {link}"
        )
    return (
        f"Not merged yet: {repo}#{pull.number} is scheduled ({style}) for when its required checks pass. {link}\n"
        "Gitea will merge whatever the head is by then, later pushes included. "
        f"To cancel: api_write DELETE {repo.api.path}/pulls/{pull.number}/merge"
    )


def _require_own_merge(attempt: Attempt) -> None:
    """Raise if a pull request that is now merged was merged by another request, or at another head."""
    before, (after, error) = attempt.verdict.pull, attempt.result
    is_by_another = isinstance(error, ApiError) and error.status in (405, 409)
    if is_by_another or after.head.sha != before.head.sha:
        raise ExplainedFailure(
            Code.CONFLICT,
            f"#{after.number} was merged meanwhile by another request, at the head {short_sha(after.head.sha)}, "
            f"as {short_sha(after.merge_commit_sha)}. See get_pull_request.",
        )


def _describe_checks(checks: CheckVerdict, *, is_brief: bool) -> str:
    is_as_expected = is_brief and str(checks).startswith("passing")
    return join_parts("" if is_as_expected else f"Checks: {checks}.", *checks.notes, by=" ")


async def _delete_merged_branch(repo: Repo, pull: Pull) -> None:
    """Try to delete a merged branch, unless it has moved or is in use. The caller reads back whether it is gone."""
    with suppress(Failure):
        branch, in_use = await gather(repo.get_branch(pull.head.label), branches_in_use(repo))
        if branch.sha == pull.head.sha and branch.name not in in_use:
            await repo.gitea.write("DELETE", (repo.api / "branches").below(branch.name))


async def _describe_branch_deletion(repo: Repo, pull: Pull) -> str:
    """Say whether the branch is gone. Gitea silently keeps a branch that it may not delete."""
    head_repo = Repo(repo.gitea, pull.head.repository) if pull.head.repository else None
    if not head_repo or (pull.is_from_fork and not await repo.gitea.get_or_none(Repository, head_repo.api)):
        return "may still be there, in a fork that you cannot read"
    is_there = await head_repo.find_commit(f"refs/heads/{pull.head.label}")
    return "is still there: it is protected, in use or not yours" if is_there else DELETED


def _describe_conflict(pull: Pull) -> str:
    return f"#{pull.number} conflicts with {pull.base.ref}. get_pull_request_diff with conflicts shows where."


def _refusal(reason: str) -> Failure:
    return Failure(Code.CONFLICT, f"Nothing was merged: {reason}")
