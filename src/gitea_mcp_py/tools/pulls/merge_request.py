"""The request that merges a pull request, and when it may be sent. Gitea itself would merge over failing checks."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all, poll, skip
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.drafts import may_conflict
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.lasting import has_unseen_rule
from gitea_mcp_py.gitea.models import Comment, Pull, Review
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.pulls import as_merged, get_pull
from gitea_mcp_py.gitea.timelines import CLOCK_MARGIN, latest_events
from gitea_mcp_py.output.words import join_parts, list_some, short_sha
from gitea_mcp_py.session.permissions import Need
from gitea_mcp_py.session.reads import obstacle_facts
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.toolkit.authors import writers_of
from gitea_mcp_py.toolkit.writes import Change, CommitMessage, Sent, Waiver, Writer
from gitea_mcp_py.toolkit.writes.change import ExplainedFailure
from gitea_mcp_py.tools.ci.checks import EXPECTED, REQUIRED
from gitea_mcp_py.tools.ci.verdict import CheckVerdict, is_required
from gitea_mcp_py.tools.pulls.late_comments import show_late_comments
from gitea_mcp_py.tools.pulls.merge_message import default_merge_body
from gitea_mcp_py.tools.pulls.merge_verdict import MergeVerdict, get_pull_with_conflicts

MERGE_SECONDS = 40
SECONDS_TO_NOTICE = 1.5
WITHOUT_MERGE_COMMIT = ("rebase", "fast-forward-only")


@dataclass(frozen=True)
class MergeOptions:
    style: str
    """Empty for the repository's default, until a plan has filled that in."""
    title: str
    message: str
    base: str
    deletes_branch: bool | None
    updates_branch: bool
    ignores_checks: bool
    ignores_reviews: bool
    waits: bool
    may_be_scheduled: bool
    has_default_message: bool = False

    @property
    def may_pass_checks(self) -> bool:
        """Return whether the merge may be sent before all checks have passed."""
        return self.ignores_checks or self.may_be_scheduled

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


class MergeState(NamedTuple):
    pull: Pull
    is_scheduled: bool = False


class TryAgain(Failure):
    """Gitea has refused a merge for a reason that may pass, or that an update cures. It must be planned again."""

    def __init__(self, reason: str, strict_base: str = "") -> None:
        super().__init__(Code.CONFLICT, merge_refusal(reason).message)
        self.strict_base = strict_base
        """The base, if the reason is that the pull request is behind it."""


async def with_message(repo: Repo, pull: Pull, reviews: Sequence[Review], wanted: MergeOptions) -> MergeOptions:
    """Fill in the message that Gitea's merge form would offer."""
    if wanted.style in WITHOUT_MERGE_COMMIT and (wanted.title or wanted.message):
        raise Failure(
            Code.INVALID, f"The style {wanted.style} makes no commit of its own, so it cannot have a title or message."
        )
    if wanted.style in WITHOUT_MERGE_COMMIT or wanted.message:
        return wanted
    message = await default_merge_body(repo, pull, wanted.style, reviews)
    return replace(wanted, message=message, has_default_message=True)


async def plan_merge(
    writer: Writer,
    repo: Repo,
    verdict: MergeVerdict,
    options: MergeOptions,
    pauses: AsyncIterator[None],
    *,
    schedules: bool,
) -> Change[MergeState]:
    """Plan to merge a pull request now, or to schedule that. `pauses` limits the wait for Gitea's own check."""
    call, pull = writer.call, verdict.pull
    if schedules:
        await _judge_schedule(call, repo, pull)

    async def on_error(error: Failure) -> Failure:
        # This one answer stands both for "still checking" and for a lasting conflict.
        if not (isinstance(error, ApiError) and "try again later" in error.detail):
            return _explain_error(error, verdict, options)
        async for _ in pauses:
            if not may_conflict(await get_pull(repo, pull.number)):
                return TryAgain("Gitea is still checking it. Try again.")
        now, conflicts = await get_pull_with_conflicts(call, repo, pull.number)
        if conflicts == [] or not may_conflict(now):
            return TryAgain("Gitea is still checking it. Try again.")
        return merge_refusal(f"Gitea still reports it as unmergeable. Most likely {_describe_conflict(pull)}")

    body = options.as_json(pull, is_scheduled=schedules)
    return Change(
        what="the merge",
        before=MergeState(pull),
        requests=[Request("POST", repo.api / "pulls" / pull.number / "merge", body, timeout=MERGE_SECONDS)],
        read=partial(_read_merge, repo, pull, schedules, call.gitea.transport.now - CLOCK_MARGIN),
        expected={"base": pull.base.ref},
        fields=lambda state: {"base": state.pull.base.ref},
        problems=lambda state: [] if state.pull.merged or state.is_scheduled else ["the merge"],
        on_error=on_error,
        kept_texts=[options.message if options.has_default_message else pull.body],
        message=CommitMessage(f"{options.title}\n{options.message}", merged_pull=pull.number),
        waives=[Waiver.OWN_CHECKS],
    )


async def let_base_settle(repo: Repo, verdict: MergeVerdict, *, is_behind: bool) -> None:
    """Give Gitea a moment to notice a new commit on a protected base, and raise TryAgain if there is a newer one.

    Until it has, it would merge past a rule that demands an up-to-date branch. It then starts to check for conflicts.
    """
    pull, base = verdict.pull, verdict.base
    if base and base.sha != pull.base.sha:
        raise TryAgain("its base keeps moving. Try again.")
    if not (is_behind and base and base.date and has_unseen_rule(base)) or may_conflict(pull):
        return
    if abs(repo.gitea.transport.now - base.date) < 2 * CLOCK_MARGIN:
        async for _ in poll(SECONDS_TO_NOTICE):
            if may_conflict(await get_pull(repo, pull.number)):
                return


async def _read_merge(repo: Repo, before: Pull, schedules: bool, since: datetime, sent: Sent) -> MergeState | None:
    """Read whether a pull request is merged or scheduled. Raise if it was merged by another, or at another head."""
    after, events = await gather(
        get_pull(repo, before.number),
        none_if_scope_missing(latest_events(repo, before.number, since)) if schedules and not sent.error else skip(),
    )
    if not after.merged:
        is_shown = events is None or any(event.type == "pull_scheduled_merge" for event in events)
        return MergeState(after, is_scheduled=True) if schedules and not sent.error and is_shown else None
    after = await as_merged(repo, after) if after.head.sha != before.head.sha else after
    is_by_another = isinstance(sent.error, ApiError) and sent.error.status in (405, 409)
    if is_by_another or after.head.sha != before.head.sha:
        raise ExplainedFailure(
            Code.CONFLICT,
            f"#{after.number} was merged meanwhile by another request, at the head {short_sha(after.head.sha)}, "
            f"as {short_sha(after.merge_commit_sha)}. See get_pull_request.",
        )
    return MergeState(after)


def _explain_error(error: Failure, verdict: MergeVerdict, options: MergeOptions) -> Failure:
    pull = verdict.pull
    if not isinstance(error, ApiError) or error.status not in (404, 405, 409, 500):
        return error
    if error.status == 404:
        return merge_refusal(f"#{pull.number} was closed meanwhile.")
    if "is behind the base" in error.detail:
        return TryAgain(f"Gitea says that it is behind {pull.base.ref}. Try again.", strict_base=pull.base.ref)
    if "push out of date" in error.detail:
        return TryAgain("its base keeps moving. Try again.")
    if error.detail:
        return merge_refusal(
            join_parts(error.detail.rstrip("."), *verdict.by_review, by="; ") + ". See get_pull_request."
        )
    if error.status == 409 and options.style.startswith("rebase"):
        return merge_refusal(f"a commit of #{pull.number} conflicts when it is rebased. The style squash may work.")
    if error.status == 409:
        return merge_refusal(_describe_conflict(pull))
    seen = "; ".join(verdict.obstacles) or verdict.doubt
    return ExplainedFailure(
        error.code, join_parts(f"Nothing was merged: {error.message}", f"Note that {seen}." if seen else "", by=" ")
    )


async def require_no_new_obstacle(
    call: Call, repo: Repo, verdict: MergeVerdict, merge: MergeOptions, late_comments: Sequence[Comment | Review]
) -> None:
    """Refuse to merge over a request for changes or an unseen comment, and to ignore what was never shown."""
    failures = obstacle_facts(repo, verdict.checks.failures)
    objections = obstacle_facts(repo, [review.id for review in verdict.objections])
    are_failures_known, are_objections_known = map(
        all, await gather_all(map(call.reads.which_were_shown, (failures, objections)))
    )
    call.error_shows += [*failures, *objections]  # any refusal names them all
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
    if late_comments:
        reasons.append(await show_late_comments(call, repo, late_comments))
    if reasons:
        raise merge_refusal(" ".join(reasons))


async def _judge_schedule(call: Call, repo: Repo, pull: Pull) -> None:
    """Note the permission that a scheduled merge needs if someone without write access can push to its head."""
    if pull.has_branch and not pull.is_from_fork:
        return
    people = [pull.author, pull.head.repository.partition("/")[0] or pull.author]
    writers = await writers_of(repo) or set()
    if outsider := next((person for person in people if person not in (*writers, repo.owner)), ""):
        action = f"have {repo}#{pull.number} merged when its checks pass"
        reason = f"Gitea would merge whatever the outsider @{outsider} has pushed to it by then."
        rule = "scheduling the merge of outsiders' pull requests"
        call.permissions.note(Need(Risk.PROTECTIONS, action, reason, repo.full_name, pull.number, rule))


def must_schedule(verdict: MergeVerdict, merge: MergeOptions) -> bool:
    """Return whether to schedule the merge instead of doing it now. Raise if neither is allowed."""
    checks = verdict.checks
    if not checks.checks and not checks.unseen and merge.may_be_scheduled:
        raise merge_refusal("it has no checks to wait for. To merge without any, leave when_checks_pass out.")
    if not checks.obstacles or (merge.ignores_checks and not merge.may_be_scheduled):
        return False
    obstacles = "; ".join(checks.obstacles)
    if not merge.may_be_scheduled or checks.is_failing or checks.unseen:
        raise checks_refusal(checks)
    if not _gitea_would_wait(verdict):
        raise merge_refusal(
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


def _describe_conflict(pull: Pull) -> str:
    return f"#{pull.number} conflicts with {pull.base.ref}. get_pull_request_diff with conflicts shows where."


def checks_refusal(checks: CheckVerdict) -> Failure:
    way_on = "a push to its branch may start them" if checks.only_lacks_runs else "wait_seconds waits"
    return merge_refusal(
        f"{'; '.join(checks.obstacles)}. get_ci_status says why, and {way_on}. "
        "Set ignore_checks only if the user wants that."
    )


def merge_refusal(reason: str) -> Failure:
    return Failure(Code.CONFLICT, f"Nothing was merged: {reason}")
