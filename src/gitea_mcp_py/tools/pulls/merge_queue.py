"""Takes each pull request of a call to its merge: moves it, updates it, waits for its checks, and merges it.

A single pull request is a queue of one. The executor runs it again after each wait, so a step starts from fresh reads.
"""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from datetime import timedelta
from enum import Enum, auto

from gitea_mcp_py.concurrency import gather, poll, prefetch, skip
from gitea_mcp_py.gitea.ancestry import ancestry_of
from gitea_mcp_py.gitea.drafts import is_draft
from gitea_mcp_py.gitea.lasting import why_head_lasts
from gitea_mcp_py.gitea.models import Pull, Review
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.gitea.pulls import (
    SETTLING_SECONDS,
    UnprocessedPush,
    as_shown,
    get_current_pull,
    get_pull,
    let_last_push_settle,
    lost_approvals,
    reviews_of,
)
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.gitea.timelines import read_timeline
from gitea_mcp_py.output.report import ShownPull
from gitea_mcp_py.output.words import join_parts, short_sha
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.toolkit.waiting import NotYet
from gitea_mcp_py.toolkit.writes import Change, Writer
from gitea_mcp_py.toolkit.writes.executor import is_outage
from gitea_mcp_py.tools.ci.checks import EXPECTED, REQUIRED
from gitea_mcp_py.tools.ci.pushes import FRESH
from gitea_mcp_py.tools.ci.verdict import CheckVerdict
from gitea_mcp_py.tools.pulls.after_merge import plan_tidying, tidy_up
from gitea_mcp_py.tools.pulls.branch_update import (
    BranchUpdate,
    advise_on_update,
    plan_branch_update,
    push_empty_commit,
    require_shown_or_own_head,
    update_branch_from_base,
)
from gitea_mcp_py.tools.pulls.late_comments import late_comments_on
from gitea_mcp_py.tools.pulls.merge_request import (
    MERGE_SECONDS,
    MergeOptions,
    MergeState,
    TryAgain,
    checks_refusal,
    let_base_settle,
    merge_refusal,
    must_schedule,
    plan_merge,
    require_no_new_obstacle,
    with_message,
)
from gitea_mcp_py.tools.pulls.merge_verdict import merge_verdict, pull_signs
from gitea_mcp_py.tools.pulls.own_change import needs_its_base
from gitea_mcp_py.tools.pulls.queue_order import Entry, Plan, QueueOrder
from gitea_mcp_py.tools.pulls.stacks import move_to_base, require_live_base, require_same_diff, require_shown_commits

MAX_STEPS = 12
LOOKS_FOR_A_PUSH = 2
WRONGLY_BEHIND = (
    "Gitea says that it is behind its base. If it is not, Gitea has missed a push, and only another push to the "
    "branch helps. update_branch with wait_seconds deals with both."
)
QUIET_IN_A_QUEUE = timedelta(seconds=15)
"""How long after its push a queue waits for a pull request to get a first check, where nothing promises one."""


class Action(Enum):
    UPDATE = auto()
    WAIT = auto()
    SCHEDULE = auto()
    MERGE = auto()


class MergeQueue:
    def __init__(self, call: Call, order: QueueOrder, options: MergeOptions) -> None:
        self._call, self._order, self._options = call, order, options
        self._strict_bases: set[tuple[str, str]] = set()
        """The branches that Gitea has said take only what is up to date. Only admins can read that rule."""
        for entry in order.entries:
            if entry.base:
                call.heads.note_pull(ShownPull(entry.repo, entry.number, entry.head, entry.base))

    async def merge(self, entry: Entry, writer: Writer) -> str:
        """Take one pull request as far as it can go now. Return its line of the result, or raise."""
        entry.is_over, entry.holds_the_queue, writer.has_done_main_step = False, True, False
        if entry.is_checked:
            self._order.wait_for_those_before(entry, writer)
        try:
            line = await self._take_steps(entry, writer)
        except Failure as failure:
            entry.is_over = not is_outage(failure)
            if not entry.head and (shown := await self._call.heads.known_pull(entry.repo, entry.number)):
                entry.head, entry.base = shown.head, shown.base
            raise
        entry.is_over = True
        return line

    async def _take_steps(self, entry: Entry, writer: Writer) -> str:
        repo, pauses = Repo(self._call.gitea, entry.repo), poll(SETTLING_SECONDS)
        for _ in range(MAX_STEPS):
            try:
                if line := await self._take_a_step(entry, writer, repo, pauses):
                    return line
                pauses = poll(SETTLING_SECONDS)  # Gitea has a new change to take in
            except UnprocessedPush as failure:
                entry.missed_pushes += 1
                if entry.missed_pushes < LOOKS_FOR_A_PUSH:
                    raise
                await self._repeat_push(entry, writer, repo, failure.message)
            except TryAgain as refusal:
                if refusal.strict_base:
                    self._strict_bases.add((entry.repo, refusal.strict_base))
                try:
                    await anext(pauses)
                except StopAsyncIteration:
                    if not refusal.strict_base:
                        still_checking = NotYet(f"Not merged yet: Gitea is still checking {entry}.")
                        raise (still_checking if writer.may_wait else refusal) from None
                    await self._repeat_push(entry, writer, repo, WRONGLY_BEHIND)
                    pauses = poll(SETTLING_SECONDS)
            repo.cache.results.clear()
        raise merge_refusal("its base keeps moving. Try again.")

    async def _repeat_push(self, entry: Entry, writer: Writer, repo: Repo, problem: str) -> None:
        """Push once more if Gitea has missed a push for good, as a restart in the middle of an update makes it."""
        pull = await get_pull(repo, entry.number)
        if entry.has_pushed_again or not (self._options.updates_branch and pull.head.repository):
            raise merge_refusal(problem)
        entry.has_pushed_again = True
        await self._check_head(entry, repo, pull)
        await push_empty_commit(writer, repo, pull)
        self._note_step(entry, writer, "Gitea had missed a push to its branch, so that got an empty commit.")

    async def _take_a_step(self, entry: Entry, writer: Writer, repo: Repo, pauses: AsyncIterator[None]) -> str:
        """Merge a pull request and return its line, or make one change that prepares it and return ""."""
        pull, reviews, _ = await gather(
            get_current_pull(repo, entry.number),
            reviews_of(repo, entry.number),
            prefetch(read_timeline(repo, entry.number), server_of(repo.gitea)),
        )
        entry.pull = pull
        if pull.merged:
            return await self._report_earlier_merge(entry, writer, pull)
        await self._check_head(entry, repo, pull)
        base = self._options.base or await self._order.base_of_merged_lower(entry, repo, pull)
        if base not in ("", pull.base.ref):
            await self._move(entry, writer, repo, pull, reviews, base)
            return ""

        plan = await self._read_plan(entry, repo, pull, reviews)
        self._order.wait_for_dependencies(entry, writer, plan.verdict)
        update = await self._plan_update(entry, plan)
        _require_approvals(plan, is_updated=bool(update))
        action = self._choose_action(entry, writer, plan, needs_update=bool(update))
        # The merge is checked even if it is not sent yet, so that any question comes before the wait.
        merge = await plan_merge(writer, repo, plan.verdict, plan.options, pauses, schedules=action is Action.SCHEDULE)
        await writer.check(merge, update.change if update else None)

        await writer.wait_for_turn()
        if not self._options.base:
            await self._order.require_lower_merged(entry, plan)
        self._order.wait_for_those_before(entry, writer)
        if update:
            await self._update(entry, writer, plan, update)
            return ""
        if action is Action.WAIT:
            raise self._describe_wait(entry, plan)
        return await self._send_merge(entry, writer, plan, merge)

    def _choose_action(self, entry: Entry, writer: Writer, plan: Plan, *, needs_update: bool) -> Action:
        """Decide what the checks allow now, or raise."""
        checks, options = plan.verdict.checks, plan.options
        must_wait = self._must_wait(entry, writer, checks)
        is_prepared = options.waits or options.updates_branch
        if needs_update and (checks.only_lacks_runs or (is_prepared and not checks.is_failing)):
            return Action.UPDATE  # the new head gets checks of its own
        if must_wait:
            return Action.WAIT
        schedules = must_schedule(plan.verdict, options)
        if needs_update:
            return Action.UPDATE
        return Action.SCHEDULE if schedules else Action.MERGE

    async def _send_merge(self, entry: Entry, writer: Writer, plan: Plan, merge: Change[MergeState]) -> str:
        if entry.sent and time.monotonic() < entry.sent_at + MERGE_SECONDS:  # Gitea may still be at work on it
            raise Failure(
                Code.OUTCOME_UNKNOWN, f"The answer to the merge of {entry} was lost. It is not merged so far."
            )
        await let_base_settle(plan.repo, plan.verdict, is_behind=plan.ancestry.is_behind)
        try:
            after = await writer.make(merge)
        except Failure as failure:
            if failure.code is Code.OUTCOME_UNKNOWN:
                entry.sent, entry.sent_at = plan, time.monotonic()
            raise
        return await self._finish(entry, writer, plan, after.pull)

    async def _check_head(self, entry: Entry, repo: Repo, pull: Pull) -> None:
        """Refuse a pull request that is closed or a draft, or that has changed since it was shown."""
        await repo.require_writable()
        if pull.state != "open":
            raise merge_refusal(f"#{pull.number} is already {pull.status}.")
        if is_draft(pull):
            raise merge_refusal(f"#{pull.number} is a draft. Set draft to false with update_pull_request.")
        await require_shown_or_own_head(self._call, repo, pull, entry.head)
        self._call.heads.note_pull(as_shown(repo, pull))  # so that a new base is noticed
        entry.head, entry.base, entry.is_checked = pull.head.sha, pull.base.ref, True

    async def _read_plan(self, entry: Entry, repo: Repo, pull: Pull, reviews: Sequence[Review]) -> Plan:
        wanted, style = self._options, self._options.style or (await repo.info()).default_merge_style
        in_call = [other.number for other in self._order.in_repository_of(entry)]
        (verdict, ancestry, needs_base, late_comments), options, tidying, _, _ = await gather(
            gather(
                merge_verdict(repo, pull, reviews, is_thorough=wanted.may_pass_checks),
                ancestry_of(repo, pull.head.sha, pull.base.sha),
                needs_its_base(self._call, repo, pull, style),
                late_comments_on(self._call, repo, pull, reviews),
            ),
            with_message(repo, pull, reviews, replace(wanted, style=style)),
            plan_tidying(repo, pull, wanted.deletes_branch, in_call),
            skip() if wanted.base else require_live_base(repo, pull),
            require_shown_commits(self._call, repo, pull),
        )
        await require_no_new_obstacle(self._call, repo, verdict, wanted, late_comments)
        options = replace(options, deletes_branch=tidying.is_left_to_gitea)
        return Plan(repo, pull, reviews, verdict, ancestry, options, tidying, needs_base)

    async def _move(
        self, entry: Entry, writer: Writer, repo: Repo, pull: Pull, reviews: Sequence[Review], base: str
    ) -> None:
        """Give a pull request another base, unless that changes its diff or it could not be merged anyway."""
        verdict, late_comments, _ = await gather(
            merge_verdict(repo, pull, reviews),
            late_comments_on(self._call, repo, pull, reviews),
            require_same_diff(repo, pull, base),
        )
        await require_no_new_obstacle(self._call, repo, verdict, self._options, late_comments)
        checks, options = verdict.checks, self._options
        may_be_awaited = (options.waits or options.may_be_scheduled) and not checks.is_failing
        if checks.obstacles and not (may_be_awaited or checks.only_lacks_runs or options.ignores_checks):
            raise checks_refusal(checks)
        if error := await move_to_base(writer, repo, pull, base):
            raise error
        self._note_step(entry, writer, f"It was moved to the base {base}.")

    async def _plan_update(self, entry: Entry, plan: Plan) -> BranchUpdate | None:
        """Plan to merge the base into the branch if that is needed. Raise if it is needed and was not asked for."""
        repo, pull, options, checks = plan.repo, plan.pull, plan.options, plan.verdict.checks
        if not plan.ancestry.is_behind:
            return None
        rule, demand = plan.verdict.rule, ""
        if (rule and rule.block_on_outdated_branch) or (entry.repo, pull.base.ref) in self._strict_bases:
            demand = f"it is behind {pull.base.ref}, whose protection does not allow that."
        elif options.style == "fast-forward-only":
            demand = f"it is behind {pull.base.ref}, so it cannot be fast-forwarded."
        elif checks.only_lacks_runs and not options.ignores_checks:
            demand = f"{'; '.join(checks.obstacles)}."
        starts_its_checks = checks.only_lacks_runs and checks.has_new_base and options.waits
        if plan.needs_its_base or (demand and (options.updates_branch or starts_its_checks)):
            await self._require_no_late_question(entry, plan)
            return await plan_branch_update(self._call, repo, pull, "")
        if demand:
            advice = await advise_on_update(repo, pull, "Set update_branch and wait_seconds to merge its base in.")
            raise merge_refusal(f"{demand} {advice}")
        return None

    async def _require_no_late_question(self, entry: Entry, plan: Plan) -> None:
        """Leave out one whose update needs a permission, once the call has written. The question would stop all."""
        call = self._call
        entry.may_be_updated |= not call.journal.has_written or Risk.DESTROY in call.permissions.standing
        if not entry.may_be_updated and (lasting := await why_head_lasts(plan.repo, plan.pull)):
            raise merge_refusal(
                f"it needs {plan.pull.base.ref} merged into {plan.pull.head.label}, in which work goes on ({lasting}). "
                "Call again for it, and the user is asked."
            )

    async def _update(self, entry: Entry, writer: Writer, plan: Plan, update: BranchUpdate) -> None:
        base = plan.pull.base.ref
        # Each merge before it would leave it behind again.
        if self._order.is_held_up(entry):
            raise NotYet(f"Not merged yet: it is behind {base}, and those before it are not through.")
        after, _ = await update_branch_from_base(writer, plan.repo, plan.pull, update)
        if writer.not_done:
            raise merge_refusal(f"{base} could not be merged into it.")
        step = f"{base} was merged into its branch."
        if plan.needs_its_base:
            step = f"{base} was merged into its branch, which held the old commits of {plan.ancestry.lower_names}."
        self._note_step(entry, writer, step)
        await self._check_head(entry, plan.repo, after)
        if any(review.state == "APPROVED" for review in plan.reviews):
            await let_last_push_settle(plan.repo.fresh(), after)

    def _note_step(self, entry: Entry, writer: Writer, sentence: str) -> None:
        entry.steps.append(sentence)
        writer.summary = " ".join(dict.fromkeys(entry.steps))

    def _must_wait(self, entry: Entry, writer: Writer, checks: CheckVerdict) -> bool:
        """Return whether to wait for checks. One that has none may still get some from another CI system."""
        options, now = self._options, self._call.gitea.transport.now
        if not entry.may_get_checks_until:  # our own moves and pushes do not start this time again
            quiet = QUIET_IN_A_QUEUE if options.updates_branch else FRESH
            entry.may_get_checks_until = (checks.pushed_at or now) + quiet
        if not options.waits or checks.is_decided or (options.may_be_scheduled and not writer.may_wait):
            return False
        return checks.is_pending or now < entry.may_get_checks_until

    def _describe_wait(self, entry: Entry, plan: Plan) -> NotYet:
        checks, now = plan.verdict.checks, self._call.gitea.transport.now
        self._call.progress.status = f"Waiting for the checks of {entry}"
        is_fresh = now - (checks.pushed_at or now) < FRESH
        # One whose checks may never come must not keep the others waiting.
        entry.holds_the_queue = any(
            check.pending and (is_fresh or check.outcome not in (REQUIRED, EXPECTED)) for check in checks.checks
        )
        if not checks.checks:
            return NotYet(
                f"Not merged yet: {entry} has no checks so far. To merge without any, leave wait_seconds out."
            )
        return NotYet(f"Not merged yet: the checks of {entry} are {checks}.", pull_signs(plan.repo, plan.pull, checks))

    async def _report_earlier_merge(self, entry: Entry, writer: Writer, pull: Pull) -> str:
        """Finish a merge of ours whose answer was lost. Any other is refused, or in a batch counted apart."""
        if entry.sent and entry.sent.pull.head.sha == pull.head.sha:
            return await self._finish(entry, writer, entry.sent, pull)
        if len(self._order.entries) == 1:
            raise merge_refusal(f"#{pull.number} is already merged.")
        writer.counted_as = "merged before"
        return f"{entry} was already merged into {pull.base.ref}, as {short_sha(pull.merge_commit_sha)}."

    async def _finish(self, entry: Entry, writer: Writer, plan: Plan, after: Pull) -> str:
        """Tidy up after a merge, and return its line."""
        repo, is_alone = plan.repo, len(self._order.entries) == 1
        if not after.merged:
            writer.counted_as = "scheduled"
            return join_parts(_describe_schedule(repo, after, plan.options.style), *entry.steps, by="\n")
        entry.pull, entry.sent, writer.has_done_main_step = after, plan, True
        sha = short_sha(after.merge_commit_sha)
        writer.summary = join_parts(
            f"Merged {repo}#{after.number} into {after.base.ref} ({plan.options.style}) as {sha}.",
            *dict.fromkeys(entry.steps),
            _describe_checks(plan.verdict.checks, is_brief=not is_alone),
            by=" ",
        )
        moving = [other.number for other in plan.tidying.moving]
        for other in self._order.in_repository_of(entry):
            if other.base and other.number in moving:
                other.base = after.base.ref
        tidied = await tidy_up(writer, repo, plan.pull, plan.tidying)
        return join_parts(writer.summary, tidied, repo.link("pulls", after.number) if is_alone else "", by=" ")


def _require_approvals(plan: Plan, *, is_updated: bool) -> None:
    """Refuse at once if an approval was lost, and before an update if one is missing. Otherwise Gitea decides."""
    lack = plan.verdict.missing_approvals
    if lack and not plan.options.may_be_scheduled and (is_updated or lost_approvals(plan.reviews)):
        raise merge_refusal(f"it has {lack}. It needs a new review.")


def _describe_schedule(repo: Repo, pull: Pull, style: str) -> str:
    return (
        f"Not merged yet: {repo}#{pull.number} is scheduled ({style}) for when its required checks pass. "
        f"{repo.link('pulls', pull.number)}\n"
        "Gitea will merge whatever the head is by then, later pushes included. "
        f"To cancel: api_write DELETE {repo.api.path}/pulls/{pull.number}/merge"
    )


def _describe_checks(checks: CheckVerdict, *, is_brief: bool) -> str:
    is_as_expected = is_brief and str(checks).startswith("passing")
    return join_parts("" if is_as_expected else f"Checks: {checks}.", *checks.notes, by=" ")
