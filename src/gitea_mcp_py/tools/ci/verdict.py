"""The one verdict on a commit's checks. Every tool that shows them or acts on them asks here.

The verdict is never greener than the server's own status for the commit. It is redder where a run that counts shows a
failure that the statuses hide. docs/results.md states the whole rule.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from gitea_mcp_py.concurrency import gather, prefetch, skip
from gitea_mcp_py.gitea.actions import FAILED, PASSED, UNFINISHED, CommitRuns, Job, Run, has_unreadable_runs
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Branch, Pull
from gitea_mcp_py.gitea.pulls import base_branch, find_open_pull
from gitea_mcp_py.gitea.repository import Revision
from gitea_mcp_py.gitea.woodpecker import get_pipeline
from gitea_mcp_py.output.words import join_parts, list_some, quote_name, short_sha
from gitea_mcp_py.text.patterns import gitea_glob
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.tools.ci.checks import (
    ANY_PULL,
    COUNTED_EVENTS,
    EXPECTED,
    FORGIVEN,
    MISSING,
    REQUIRED,
    Check,
    check_of_job,
    checks_at,
    reject_warning,
    run_line,
    run_link,
    without_callers,
)
from gitea_mcp_py.tools.ci.earlier_heads import standing_checks
from gitea_mcp_py.tools.ci.expectations import Outlook, explain_waits, predict_checks
from gitea_mcp_py.tools.ci.hidden_pipelines import hidden_pipeline_checks
from gitea_mcp_py.tools.ci.pipeline_files import pipeline_files
from gitea_mcp_py.tools.ci.pipelines import check_of_pipeline, predict_pipelines, with_pipeline_jobs
from gitea_mcp_py.tools.ci.pushes import Push, push_of_pull, push_of_revision
from gitea_mcp_py.tools.ci.runs import jobs_of
from gitea_mcp_py.tools.ci.workflows import workflows_at

STANDS = "A check that names an earlier commit has not run since, so its result stands."
STANDS_ELSEWHERE = f"{STANDS} If it no longer exists, only ignore_checks gets past it."
COUNT_WORDS = {
    "failure": "failed",
    "error": "failed",
    "cancelled": "cancelled",
    MISSING: "missing",
    "pending": "pending",
    "success": "passed",
    FORGIVEN: "failed with continue-on-error",
    "warning": "warned",
    "skipped": "skipped",
}
OBSTACLE_WORDS = {
    **dict.fromkeys(FAILED, "failing checks"),
    MISSING: "checks that should have run and did not",
    "pending": "pending checks",
    REQUIRED: "required checks that have not reported",
    EXPECTED: "pending checks that have not reported yet",
}


@dataclass(frozen=True)
class CheckVerdict:
    checks: Sequence[Check] = ()
    notes: Sequence[str] = ()
    unseen: str = ""
    """Why some checks cannot be read."""
    may_need_approval: bool = False
    sha: str = ""
    pushed_at: datetime | None = None
    """When the pull request got this head. Known only if no check has failed or is running."""
    has_new_base: bool = False
    """Whether the pull request has changed its base since then."""
    commit: CommitRuns | None = None
    """What it was judged from."""

    @property
    def failures(self) -> list[str]:
        """Return a key for each failed check, by which the session's record knows whether it was shown."""
        return [f"{self.sha} {check.name}" for check in self.checks if check.failed]

    @property
    def is_failing(self) -> bool:
        return any(check.failed for check in self.checks)

    @property
    def only_lacks_runs(self) -> bool:
        """Return whether it fails only because checks have not run, which a push may cure."""
        return self.is_failing and all(check.outcome == MISSING for check in self.checks if check.failed)

    @property
    def is_pending(self) -> bool:
        return any(check.pending for check in self.checks)

    @property
    def is_decided(self) -> bool:
        """Return whether there is no reason to wait. Without a check or a note, another CI system may yet report."""
        return self.is_failing or (not self.is_pending and bool(self.checks or self.notes or self.unseen))

    @property
    def obstacles(self) -> list[str]:
        """Return a phrase for each kind of check that stands in the way of a merge."""
        groups: dict[str, list[str]] = {words: [] for words in OBSTACLE_WORDS.values()}
        for check in self.checks:
            if not check.passed:
                groups[OBSTACLE_WORDS.get(check.outcome, "pending checks")].append(check.label)
        obstacles = [f"{words}: {list_some(names, 5)}" for words, names in groups.items() if names]
        if self.unseen:
            obstacles.append(f"the checks cannot be seen ({self.unseen})")
        return obstacles

    def __str__(self) -> str:
        outcomes = {check.outcome for check in self.checks}
        if outcomes & {"failure", "error"}:
            word = "failing"
        elif self.is_failing:
            word = "not passing"
        elif self.unseen:
            return f"not known, since they cannot be seen ({self.unseen})"
        elif not self.checks:
            return "no checks, which is not the same as passing"
        elif self.is_pending:
            word = "pending"
        else:
            word = "nothing ran" if outcomes == {"skipped"} else "passing"
        return f"{word} ({self._details()})"

    def _details(self) -> str:
        """Count the checks by outcome, and name those that have not reported yet."""
        awaited = [check.name for check in self.checks if check.outcome in (REQUIRED, EXPECTED)]
        reported = [check for check in self.checks if check.outcome not in (REQUIRED, EXPECTED)]
        counts = Counter(COUNT_WORDS.get(check.outcome, "pending") for check in reported)
        details = [", ".join(f"{counts[word]} {word}" for word in dict.fromkeys(COUNT_WORDS.values()) if counts[word])]
        if awaited:
            details.append(f"not reported yet: {list_some(awaited, 5)}")
        if self.may_need_approval:
            details.append("its run may need a maintainer's approval")
        return join_parts(*details, by="; ")


async def verdict_on_pull(repo: Repo, pull: Pull, *, is_thorough: bool = False) -> CheckVerdict:
    """Judge a pull request's head. Checks that it lacks are looked for once all others pass, or if `is_thorough`."""
    refs = {f"#{pull.number}"} if pull.is_from_fork else {f"#{pull.number}", pull.head.label}
    if pull.state != "open":
        return await _judge_commit(repo, pull.head.sha, refs, None, skip())
    read_push = partial(push_of_pull, repo, pull)
    read_base = base_branch(repo, pull.base.ref)
    verdict = await _judge_commit(repo, pull.head.sha, refs, read_push, read_base, is_thorough=is_thorough)
    return replace(verdict, may_need_approval=_has_held_run(verdict.checks, is_from_fork=pull.is_from_fork))


async def verdict_on_commit(repo: Repo, revision: Revision) -> CheckVerdict:
    refs = set()
    if revision.is_branch:
        refs = {revision.name, ANY_PULL}  # a pull request at the branch's own commit is most likely the branch's
    elif revision.tag_name:
        refs = {revision.tag_name}
    return await _judge_commit(repo, revision.sha, refs, partial(push_of_revision, repo, revision), skip())


async def verdict_on_branch(repo: Repo, branch: Revision) -> CheckVerdict:
    """Judge a branch's head, with the results that still stand against its pull request."""

    async def of_its_pull() -> CheckVerdict:
        pull = await find_open_pull(repo, repo, branch.name)
        return await verdict_on_pull(repo, pull) if pull and pull.head.sha == branch.sha else CheckVerdict()

    verdict, of_pull = await gather(verdict_on_commit(repo, branch), of_its_pull())
    standing = [check for check in of_pull.checks if check.earlier_head]
    if not standing:
        return verdict
    return replace(verdict, checks=[*verdict.checks, *standing], notes=[*verdict.notes, STANDS])


async def verdict_on_run(repo: Repo, run: Run) -> CheckVerdict:
    """Judge one run by its own conclusion, whatever the commit's statuses say."""
    checks = without_callers([check_of_job(job) for job in await jobs_of(repo, run)])
    as_a_whole = Check(run.workflow, run.outcome, url=run_link(repo, run))
    if run.pipeline_url:
        as_a_whole = check_of_pipeline(await get_pipeline(repo, run.number))
    elif as_a_whole.failed and not checks:
        [as_a_whole], _ = explain_waits(
            [replace(as_a_whole, job=Job(run, "", run.outcome))], await workflows_at(repo, run.head_sha)
        )
    if run.outcome and (not checks or (as_a_whole.failed and not any(check.failed for check in checks))):
        checks.append(as_a_whole)
    unseen = _describe_unknown(checks, is_incomplete=has_unreadable_runs(repo))
    return CheckVerdict(checks, unseen=unseen, may_need_approval=run.needs_approval, sha=run.head_sha)


def is_required(branch: Branch | None, name: str) -> bool:
    return any(gitea_glob(pattern)(name) for pattern in _required_patterns(branch))


async def _judge_commit(
    repo: Repo,
    sha: str,
    refs: Collection[str],
    read_push: Callable[[], Awaitable[Push]] | None,
    read_base: Awaitable[Branch | None],
    *,
    is_thorough: bool = False,
) -> CheckVerdict:
    """Combine the checks that a commit has with those that are still expected or required."""

    async def read_checks() -> tuple[CommitRuns, list[Check], Push | None]:
        commit = await CommitRuns.read(repo, sha)
        may_pass = is_thorough or all(status.status in PASSED for status in commit.statuses.current)
        return commit, *await gather(checks_at(commit, refs), read_push() if read_push and may_pass else skip())

    try:
        (commit, checks, push), workflows, base, _ = await gather(
            read_checks(),
            workflows_at(repo, sha) if read_push else skip(),
            read_base,
            prefetch(pipeline_files(repo, sha)) if read_push else skip(),
        )
    except ApiError as error:
        if error.status != 403:
            raise
        return CheckVerdict(unseen=error.message)
    checks, notes = explain_waits([_judge_warning(check, commit, base) for check in checks], workflows or ())
    outlook = Outlook(checks, notes)
    if push and (is_thorough or all(check.passed for check in checks)):
        outlook = await _with_outlook(commit, refs, checks, push)
    checks, of_pipelines = await with_pipeline_jobs(repo, sha, outlook.checks)
    return CheckVerdict(
        [*checks, *_unreported_required_checks(base, commit, checks, lacks_pipeline=outlook.lacks_pipeline)],
        [*outlook.notes, *of_pipelines, *_describe_uncounted_failures(commit)],
        unseen=_describe_unknown(checks, is_incomplete=has_unreadable_runs(repo)),
        sha=sha,
        pushed_at=push.pushed_at if push else None,
        has_new_base=bool(push and push.has_new_base),
        commit=commit,
    )


def _describe_unknown(checks: Sequence[Check], *, is_incomplete: bool) -> str:
    """Say what the server has sent that we do not understand, or return ""."""
    unknown = [check.outcome for check in checks if check.outcome not in (*COUNT_WORDS, *UNFINISHED, EXPECTED)]
    if unknown:
        return f"one has the unknown state {quote_name(unknown[0])}"
    return "Gitea sent one that cannot be read" if is_incomplete else ""


async def _with_outlook(commit: CommitRuns, refs: Collection[str], checks: Sequence[Check], push: Push) -> Outlook:
    """Return these checks, with those that are still to come and those that an earlier head has left standing."""
    repo = commit.repo
    outlook, pipelines, hidden, standing = await gather(
        predict_checks(commit, refs, checks, push),
        predict_pipelines(commit, push),
        hidden_pipeline_checks(commit, push),
        standing_checks(repo, push.pull, push.earlier_heads, refs, checks) if push.pull else skip(),
    )
    outlook.why_no_run += pipelines.why_no_run
    for check in hidden:  # the prediction may have found the same pipeline, or await one that replaces it
        if not any(check.name.startswith(predicted.name) for predicted in pipelines.checks):
            pipelines.checks.append(check)
            pipelines.notes += [STANDS_ELSEWHERE] if check.earlier_head else []
    checks, notes = [*checks, *outlook.checks, *pipelines.checks], [*outlook.notes, *pipelines.notes]
    has_run = any(check.outcome != "skipped" for check in checks)
    if not has_run and outlook.why_no_run:
        notes.append(f"No run will come: {'; '.join(list(dict.fromkeys(outlook.why_no_run))[:3])}.")
    if not has_run and (sha := outlook.last_checked_head):
        earlier = await checks_at(await CommitRuns.read(repo, sha), refs)
        notes.append(f"The last verdict, at {short_sha(sha)}, is {CheckVerdict(earlier)}.")
    coming = {check.name for check in outlook.checks if check.pending}
    for sha, check in standing or ():
        may_run_again = check.pipeline and any(pipeline.pending for pipeline in pipelines.checks)
        if not may_run_again and coming.isdisjoint([check.name, *([check.job.run.workflow] if check.job else [])]):
            checks.append(replace(check, name=f"{check.name} at {short_sha(sha)}", earlier_head=sha))
            notes.append(STANDS if check.job else STANDS_ELSEWHERE)
    return Outlook(checks, list(dict.fromkeys(notes)), lacks_pipeline=pipelines.lacks_pipeline)


def _judge_warning(check: Check, commit: CommitRuns, base: Branch | None) -> Check:
    """Judge a warning as the server does: a pass on Gitea 1.25, a failure from 1.26, and on Forgejo if required."""
    states = commit.statuses.server_states
    is_fatal = "failure" in states and not any(status.status in FAILED for status in commit.statuses.current)
    return reject_warning(check) if is_fatal or ("warning" in states and is_required(base, check.name)) else check


def _unreported_required_checks(
    base: Branch | None, commit: CommitRuns, checks: Sequence[Check], *, lacks_pipeline: bool
) -> list[Check]:
    """Return the required checks without a status. Actions brings none unless something is still under way."""
    contexts = [status.context for status in commit.statuses.current]
    is_idle = not any(check.pending for check in checks)
    unreported = []
    for pattern in _required_patterns(base):
        if any(map(gitea_glob(pattern), [*contexts, *(check.name for check in checks if check.outcome == EXPECTED)])):
            continue
        is_of_actions = " / " in pattern and pattern.endswith(("(push)", "(pull_request)"))
        if is_idle and (is_of_actions or (lacks_pipeline and "woodpecker" in pattern)):
            unreported.append(Check(pattern, MISSING, "the branch's protection requires it, but no run will come"))
        else:
            unreported.append(Check(pattern, REQUIRED))
    return unreported


def _describe_uncounted_failures(commit: CommitRuns) -> list[str]:
    newest = {run.workflow: run for run in commit.runs if run.event not in COUNTED_EVENTS}
    failed = [run for run in newest.values() if run.outcome == "failure"]
    return [f"Failed, but not counted, since the commit did not start it: {run_line(run)}" for run in failed[-3:]]


def _has_held_run(checks: Sequence[Check], *, is_from_fork: bool) -> bool:
    """Return whether a run awaits approval: all its jobs of a fork are blocked, or Woodpecker says so."""
    jobs = [check.job for check in checks if check.job and check.job.run.event.startswith("pull_request")]
    held_runs = {job.run for job in jobs} - {job.run for job in jobs if job.outcome != "waiting"}
    return (is_from_fork and bool(held_runs)) or any(
        check.pipeline and check.description.endswith("approval") for check in checks
    )


def _required_patterns(branch: Branch | None) -> list[str]:
    if not branch or not branch.enable_status_check:
        return []
    return branch.status_check_contexts or ["*"]
