"""Decides whether a pull request can be merged, and what stands in its way."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from gitea_mcp_py.concurrency import Once, gather, poll
from gitea_mcp_py.git.merging import UnsupportedMerge, merge
from gitea_mcp_py.gitea.ancestry import ancestry_of
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.drafts import is_draft, may_conflict
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.models import Branch, Issue, Protection, Pull, Review
from gitea_mcp_py.gitea.pulls import (
    as_shown,
    base_branch,
    changed_files,
    current_reviews,
    get_current_pull,
    get_pull,
    lost_approvals,
    standing_objections,
)
from gitea_mcp_py.output.report import Shown, View
from gitea_mcp_py.output.words import join_parts, list_some, short_sha
from gitea_mcp_py.session.reads import obstacle_facts
from gitea_mcp_py.text.patterns import gitea_glob
from gitea_mcp_py.toolkit import Call, Failure, Repo
from gitea_mcp_py.toolkit.clones import optional_clone
from gitea_mcp_py.toolkit.waiting import Sign
from gitea_mcp_py.tools.ci.status import check_signs
from gitea_mcp_py.tools.ci.verdict import CheckVerdict, verdict_on_pull
from gitea_mcp_py.tools.issues.discussion import open_blockers
from gitea_mcp_py.tools.pulls.code_owners import awaited_code_owners
from gitea_mcp_py.tools.pulls.own_change import merge_own_change

MERGE_CHECK_SECONDS = 2.5
QUICK_FETCH_KIB = 10_000


@dataclass(frozen=True)
class MergeVerdict:
    pull: Pull
    base: Branch | None
    rule: Protection | None
    """The base's protection, if the user may read it."""
    checks: CheckVerdict
    blockers: Sequence[Issue]
    """The open issues on which it depends."""
    objections: Sequence[Review]
    missing_approvals: str
    requested_changes: str
    by_protection: Sequence[str]
    doubt: str
    """What could not be checked. If this is set, having no obstacle does not mean that it is ready."""
    conflicts: Sequence[str] | None = None
    """The files that git finds in conflict. None if it was not asked."""

    @property
    def obstacles(self) -> list[str]:
        """Return a phrase for each thing that stands in the way of a merge."""
        found = []
        if is_draft(self.pull):
            found.append("it is a draft")
        if self.conflicts:
            found.append(f"a conflict with {self.pull.base.ref} in {list_some(self.conflicts, 20)}")
        elif may_conflict(self.pull) and self.conflicts is None:
            found.append(f"a conflict with {self.pull.base.ref} (or Gitea is still checking)")
        elif may_conflict(self.pull):
            found.append("Gitea is still checking it")
        found += [*self.checks.obstacles, *self.by_review, *self.by_protection, *self.by_dependency]
        if self.base and not self.base.user_can_merge:
            found.append(f"you may not merge into {self.base.name}")
        return found

    @property
    def by_review(self) -> list[str]:
        return list(filter(None, (self.missing_approvals, self.requested_changes)))

    @property
    def by_dependency(self) -> list[str]:
        here = self.pull.base.repository
        names = [f"{'' if issue.repository == here else issue.repository}#{issue.number}" for issue in self.blockers]
        return [f"it has an open dependency: {list_some(names, 5)}"] if names else []

    def __str__(self) -> str:
        if self.pull.merged:
            return f"is merged, as {short_sha(self.pull.merge_commit_sha)}."
        if self.pull.state != "open":
            return "is closed, not merged."
        if self.obstacles:
            return f"is not ready: {'; '.join(self.obstacles)}."
        return f"shows no obstacle, but {self.doubt}." if self.doubt else "is ready to merge."


def shown_by_verdict(repo: Repo, verdict: MergeVerdict, view: View = View.LIST) -> Shown:
    """Return what a row with this verdict shows: the head, the failed checks and the requests for changes."""
    obstacles = [*verdict.checks.failures, *(review.id for review in verdict.objections)]
    return Shown(pull=as_shown(repo, verdict.pull, view), facts=obstacle_facts(repo, obstacles))


async def get_pull_with_conflicts(call: Call, repo: Repo, number: int) -> tuple[Pull, list[str] | None]:
    """Read a pull request, and the files that conflict with its base. Those are None if git was not asked.

    Gitea also calls a pull request unmergeable while it checks it. For an idle one, our read has just started that.
    """

    checked = partial(Once().once, "check", partial(_wait_for_merge_check, repo, number))

    async def gitea_finds_no_conflict() -> bool:
        # A real conflict takes the whole wait, so a small repository is quicker to fetch.
        return (await repo.info()).size > QUICK_FETCH_KIB and not may_conflict(await checked())

    pull = await get_current_pull(repo, number)
    if not may_conflict(pull):
        return pull, None
    conflicts = None
    with suppress(UnsupportedMerge):
        if clone := await optional_clone(call, repo, pull.head.sha, pull.base.sha, unless=gitea_finds_no_conflict):
            conflicts = [conflict.path for conflict in (await merge(clone, pull.head.sha, pull.base.sha)).conflicts]
        if conflicts and (ancestry := await ancestry_of(repo, pull.head.sha, pull.base.sha)).lowers:
            own = await merge_own_change(call, repo, pull, pull.base.sha)
            if not (conflicts := [conflict.path for conflict in own.conflicts]):
                call.journal.remark(
                    f"Gitea sees a conflict only because #{number} holds the old commits of {ancestry.lower_names}. "
                    "merge_pull_request and update_pull_request deal with that."
                )
                return pull.model_copy(update={"mergeable": True}), []
    if not conflicts:
        pull = await checked()
    return pull, conflicts


async def _wait_for_merge_check(repo: Repo, number: int) -> Pull:
    async for _ in poll(MERGE_CHECK_SECONDS):
        pull = await get_pull(repo, number)
        if not may_conflict(pull):
            break
    return pull


async def merge_verdict(
    repo: Repo,
    pull: Pull,
    reviews: Sequence[Review],
    conflicts: Sequence[str] | None = None,
    *,
    is_thorough: bool = False,
) -> MergeVerdict:
    """Read a pull request's checks, protection and dependencies, and judge whether it can be merged."""

    async def protection() -> tuple[Branch | None, Protection | None, list[str]]:
        base = await base_branch(repo, pull.base.ref)
        rule = await _protection_of(repo, base) if base and pull.state == "open" else None
        return base, rule, await _protection_obstacles(repo, pull, base, rule, reviews) if base and rule else []

    checks, (base, rule, by_protection), blockers = await gather(
        verdict_on_pull(repo, pull, is_thorough=is_thorough),
        protection(),
        none_if_scope_missing(open_blockers(repo, pull.number)),
    )
    doubts = []
    if base and base.protected and not rule:
        doubts.append(_describe_unseen_rules(pull, base, reviews))
    if rule and rule.require_signed_commits:
        doubts.append("the merge must be signed, and only Gitea knows if it will sign")
    if blockers is None:
        doubts.append("its dependencies cannot be seen without the scope read:issue")
    elif any(issue.is_hidden for issue in blockers):
        doubts.append("it depends on an issue that you may not see, which may be open")
    return MergeVerdict(
        pull,
        base,
        rule,
        checks,
        [issue for issue in blockers or () if not issue.is_hidden],
        standing_objections(reviews),
        _describe_missing_approvals(base, rule, reviews),
        _describe_objections(reviews),
        by_protection,
        ", and ".join(doubts),
        conflicts,
    )


async def _protection_of(repo: Repo, base: Branch) -> Protection | None:
    if not base.effective_branch_protection_name:
        return None
    rules = await repo.gitea.get_or_none(list[Protection], repo.api / "branch_protections", absent=(403, 404))
    return next((rule for rule in rules or () if rule.rule_name == base.effective_branch_protection_name), None)


def _describe_missing_approvals(base: Branch | None, rule: Protection | None, reviews: Sequence[Review]) -> str:
    approvals = [review for review in current_reviews(reviews) if review.state == "APPROVED" and review.official]
    counted = [review for review in approvals if not (review.stale and rule and rule.ignore_stale_approvals)]
    if not base or len(counted) >= base.required_approvals:
        return ""
    lost = [review.author_label for review in lost_approvals(reviews)]
    why = join_parts(
        "a stale approval does not count" if len(counted) < len(approvals) else "",
        f"that of {list_some(lost, 5)} was dismissed" if lost else "",
    )
    lack = f"{len(counted)} of {base.required_approvals} required approvals"
    return f"{lack} ({why})" if why else lack


def _describe_objections(reviews: Sequence[Review]) -> str:
    objectors = [review.author_label for review in standing_objections(reviews)]
    asked_again = [review.author_label for review in current_reviews(reviews) if review.state == "REQUEST_REVIEW"]
    if not objectors:
        return ""
    waiting = " (it waits for their new review)" if set(objectors) <= set(asked_again) else ""
    return f"changes requested by {list_some(objectors, 5)}{waiting}"


async def _protection_obstacles(
    repo: Repo, pull: Pull, base: Branch, rule: Protection, reviews: Sequence[Review]
) -> list[str]:
    """Return a phrase for each rule of the base branch's protection that the pull request breaks."""
    found = []
    if rule.block_on_outdated_branch and pull.merge_base != base.sha:
        found.append(f"it is behind {base.name}")
    if rule.block_on_official_review_requests and (awaited := _awaited_reviewers(reviews)):
        found.append(f"an open review request to {list_some(awaited, 5)}")
    if rule.block_on_codeowner_reviews and (lack := await _describe_missing_code_owners(repo, pull, rule, reviews)):
        found.append(lack)
    if rule.require_signed_commits and not await _has_signing_key(repo):
        found.append("the merge must be signed, and Gitea has no key for signing")
    if rule.protected_file_patterns and (files := await _protected_files(repo, pull, rule)):
        found.append(f"it changes protected files: {list_some(files, 5)}")
    return found


async def _describe_missing_code_owners(repo: Repo, pull: Pull, rule: Protection, reviews: Sequence[Review]) -> str:
    approvals = [review for review in current_reviews(reviews) if review.state == "APPROVED"]
    approvers = [review.author for review in approvals if not (review.stale and rule.ignore_stale_approvals)]
    try:
        owners = await awaited_code_owners(repo, pull, approvers)
    except Failure:
        return "its code owners must approve, and it cannot be told whether they have"
    return f"it needs the approval of code owners: {list_some(owners, 5)}" if owners else ""


def _describe_unseen_rules(pull: Pull, base: Branch, reviews: Sequence[Review]) -> str:
    """Say that the base has rules that only admins can read, and which of them might block this merge."""
    suspects = []
    if pull.merge_base != base.sha:
        suspects.append(f"it is behind {base.name}")
    if any(review.state == "APPROVED" and review.stale for review in current_reviews(reviews)):
        suspects.append("an approval is stale")
    if _awaited_reviewers(reviews):
        suspects.append("a review request is open")
    unseen = f"{base.name} has rules that you cannot see"
    return f"{unseen} (they may block it because {', '.join(suspects)})" if suspects else unseen


def _awaited_reviewers(reviews: Sequence[Review]) -> list[str]:
    requests = [review for review in current_reviews(reviews) if review.state == "REQUEST_REVIEW"]
    return [review.team or review.author_label for review in requests if review.official]


async def _has_signing_key(repo: Repo) -> bool:
    for name in ("signing-key.gpg", "signing-key.pub"):
        with suppress(ApiError):
            if await repo.gitea.download(repo.api / name, Reply.read):
                return True
    return False


async def _protected_files(repo: Repo, pull: Pull, rule: Protection) -> list[str]:
    patterns = [gitea_glob(text.strip(), "./") for text in rule.protected_file_patterns.lower().split(";")]
    files = await changed_files(repo, pull.number)

    def is_protected(path: str) -> bool:
        return any(matches(path.lower()) for matches in patterns)

    return [file.filename for file in files if is_protected(file.filename)]


def pull_signs(repo: Repo, pull: Pull, checks: CheckVerdict) -> list[Sign]:
    """Return the signs that a pull request has had a push, a review or a comment, or that its checks have a verdict."""

    async def last_change() -> object:
        now = await get_pull(repo, pull.number)
        return now.updated_at, now.comments, now.state, now.head.sha, now.mergeable

    of_checks = check_signs(repo, checks)
    return [last_change, *of_checks] if of_checks else []
