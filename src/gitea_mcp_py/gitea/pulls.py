"""Look-ups of a pull request: itself, its base and its reviews."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from typing import TypeVar

from gitea_mcp_py.concurrency import gather, gather_all, poll
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import FULL_NAME
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Branch, ChangedFile, Commit, Pull, Repository, Review, nested
from gitea_mcp_py.gitea.repository import Repo, cached, repository_route
from gitea_mcp_py.gitea.timelines import CLOCK_MARGIN, read_timeline
from gitea_mcp_py.output.choices import is_same_name, pick
from gitea_mcp_py.output.report import Activity, ShownPull, View

T = TypeVar("T")

PUSHES_KEPT = 1_000
SETTLING_SECONDS = 10
"""How long Gitea may take to process a push or a merge check."""
SECONDS_TO_ENTER_A_PUSH = 5
SECONDS_TO_DISMISS = 1


class UnprocessedPush(Failure):
    """A pull request's branch has moved, but Gitea still has the old head for its diff and its checks."""


class _PullWithSettings(Pull):
    settings: Repository | None = nested("base", "repo", default=None)


async def get_pull(repo: Repo, number: int) -> Pull:
    """Read a pull request. Its answer holds the repository's settings too, so ask for those afterwards."""
    pull = await repo.gitea.get(_PullWithSettings, repo.api / "pulls" / number)
    if pull.settings:
        repo.note_info(pull.settings)
    return pull


async def get_current_pull(repo: Repo, number: int) -> Pull:
    """Read a pull request, and wait until Gitea has processed its last push. Until then it serves the old diff."""
    async for _ in poll(SETTLING_SECONDS):
        if pull := await _get_if_processed(repo, number):
            return pull
    raise UnprocessedPush(
        Code.TIMEOUT,
        f"Gitea is still processing a push to #{number}. Call again in a moment. If this lasts, Gitea has missed that "
        "push, as it does while a pull request is closed or at a restart, and only another push to the branch helps.",
    )


async def let_last_push_settle(repo: Repo, pull: Pull) -> None:
    """Wait until Gitea has dismissed the approvals that the last push costs. It would dismiss a new one with them.

    That happens in a queue, just after the push is entered in the timeline, and nothing shows that it is over.
    """
    async for _ in poll(SECONDS_TO_ENTER_A_PUSH):
        timeline = await none_if_scope_missing(read_timeline(repo, pull.number))
        pushes = [event for event in timeline or () if event.type == "pull_push"]
        if not pushes or pull.head.sha in pushes[-1].body:
            break
        repo = repo.fresh()
    if len(pushes) > 1 and repo.gitea.transport.now - pushes[-1].created_at <= CLOCK_MARGIN:
        base = await base_branch(repo, pull.base.ref)
        await asyncio.sleep(SECONDS_TO_DISMISS if base and base.protected else 0)


async def get_pull_and_diff(repo: Repo, number: int, download: Callable[[], Awaitable[T]]) -> tuple[Pull, T]:
    """Read a pull request, and download the diff that belongs to its head.

    That takes one round trip if an earlier call saw Gitea serve this head, since it then cannot send an older diff.
    """
    if earlier := repo.gitea.facts.processed_pushes.get((repo.full_name, number)):
        known, diff = await gather(_get_if_processed(repo, number), download())
        if known and _diff_sides(known) == earlier and not await _has_old_merge_base(repo, known):
            return known, diff
    async for _ in poll(SETTLING_SECONDS):
        pull = await get_current_pull(repo, number)
        is_old, diff = await gather(_has_old_merge_base(repo, pull), download())
        if not is_old:
            return pull, diff
    repo.gitea.journal.remark(f"This diff may also have changes that were merged in from {pull.base.ref}.")
    return pull, diff


def _diff_sides(pull: Pull) -> tuple[str, ...]:
    return pull.head.sha, pull.base.ref, pull.merge_base


async def _has_old_merge_base(repo: Repo, pull: Pull) -> bool:
    """Return whether the base was merged into the branch, and Gitea's diff would still show that as its change.

    Gitea finds the new merge base only in its check for conflicts, and calls it unmergeable until then.
    """
    if pull.mergeable or pull.state != "open" or pull.merge_base in ("", pull.base.sha):
        return False
    routes = [repo.commits_route(pull.head.sha, beyond=start) for start in (pull.merge_base, pull.base.sha)]
    in_diff, own = await gather_all(repo.gitea.get_pages(Commit, route, count=1) for route in routes)
    return (in_diff.total or in_diff.seen) > (own.total or own.seen) > 0


async def _get_if_processed(repo: Repo, number: int) -> Pull | None:
    """Read a pull request, or return None if Gitea is still processing a push to it. Remember one that it has."""
    pull, processed_head = await gather(get_pull(repo, number), repo.find_commit(f"refs/pull/{number}/head"))
    pushes = repo.gitea.facts.processed_pushes
    pushes.pop((repo.full_name, number), None)
    if processed_head and pull.merged:
        return _with_head(pull, processed_head.sha)
    if not processed_head or processed_head.sha != pull.head.sha:
        return None if processed_head and pull.state == "open" else pull
    pushes[repo.full_name, number] = _diff_sides(pull)
    if len(pushes) > PUSHES_KEPT:
        del pushes[next(iter(pushes))]
    return pull


def may_write_head(repo: Repo, pull: Pull) -> bool:
    """Return False if the branch is in a fork outside the allowed repositories. The policy has then hidden its name."""
    return bool(pull.head.repository or not repo.gitea.policy.allowed_repos)


def require_writable_head(repo: Repo, pull: Pull) -> None:
    if not may_write_head(repo, pull):
        raise Failure(
            Code.BLOCKED, f"The branch of #{pull.number} is in a fork outside GITEA_ALLOWED_REPOS, so nothing was done."
        )


@cached
async def base_branch(repo: Repo, name: str) -> Branch | None:
    """Read a pull request's base. It shows its protection to any reader, unlike the list of protections."""
    return await repo.find_branch(name)


@cached
async def changed_files(repo: Repo, number: int) -> list[ChangedFile]:
    return await repo.gitea.get_all(ChangedFile, repo.api / "pulls" / number / "files")


async def reviews_of(repo: Repo, number: int) -> list[Review]:
    reviews = await repo.gitea.get_all(Review, repo.api / "pulls" / number / "reviews")
    return sorted(reviews, key=lambda review: review.id)


def current_reviews(reviews: Sequence[Review]) -> list[Review]:
    """Return each reviewer's latest approval, request for changes, or open request to review."""
    last: dict[str, Review] = {}
    for review in reviews:
        reviewer = review.team or review.author_label
        asked = last.get(reviewer)
        if review.state in ("APPROVED", "REQUEST_CHANGES", "REQUEST_REVIEW"):
            last[reviewer] = review
        # A comment answers a request, but an official one that Gitea has kept can still block the merge.
        elif review.state == "COMMENT" and asked and asked.state == "REQUEST_REVIEW" and not asked.official:
            del last[reviewer]
    return [review for review in last.values() if not review.dismissed]


def lost_approvals(reviews: Sequence[Review]) -> list[Review]:
    """Return the approvals that were dismissed, and that their authors have not replaced."""
    last = {review.author: review for review in reviews if review.state in ("APPROVED", "REQUEST_CHANGES")}
    return [review for review in last.values() if review.state == "APPROVED" and review.dismissed]


def parse_pull_number(text: str) -> int | None:
    """Return the number in `#12`, or a bare number that is too short to be a SHA."""
    found = re.fullmatch(r"#(\d{1,15})|(\d{1,6})", text.strip())
    return int(found[1] or found[2]) if found else None


@cached
async def find_head_repository(repo: Repo, owner: str) -> Repo:
    """Return the repository that holds the head branch: this one, or the fork or parent that belongs to `owner`."""
    if owner.lower() in ("", repo.owner.lower()):
        return repo
    likeliest = f"{owner}/{repo.name}"  # a popular repository has many forks to list
    if FULL_NAME.fullmatch(likeliest) and repo.gitea.policy.allows(likeliest):
        fork = await repo.gitea.get_or_none(Repository, repository_route(likeliest))
        if fork and is_same_name(fork.full_name, likeliest) and is_same_name(fork.parent, repo.full_name):
            return Repo(repo.gitea, fork.full_name)
    forks = [fork.full_name for fork in await repo.gitea.get_all(Repository, repo.api / "forks")]
    by_owner = {name.partition("/")[0]: name for name in filter(None, [*forks, (await repo.info()).parent])}
    return Repo(repo.gitea, by_owner[pick("fork owned by", owner, by_owner)])


async def branches_in_use_upstream(repo: Repo) -> dict[str, int]:
    """Return the branches of a fork that have an open pull request in its parent."""
    info = await repo.info()
    if not info.parent or not repo.gitea.policy.allows(info.parent):
        return {}
    route = (Repo(repo.gitea, info.parent).api / "pulls").where(state="open")
    try:
        pulls = await repo.gitea.get_all(Pull, route)
    except ApiError as error:
        if not error.is_not_found:
            raise
        return {}
    return {pull.head.label: pull.number for pull in pulls if pull.head.repository == info.full_name}


def standing_objections(reviews: Sequence[Review]) -> list[Review]:
    """Return the requests for changes that still hold. Asking that reviewer for a new review does not lift one."""
    last = {review.author: review for review in reviews if review.state in ("APPROVED", "REQUEST_CHANGES")}
    return [review for review in last.values() if review.state == "REQUEST_CHANGES" and not review.dismissed]


def as_shown(repo: Repo, pull: Pull, view: View = View.LIST) -> ShownPull:
    moment = max(pull.updated_at, repo.gitea.transport.now - CLOCK_MARGIN)
    activity = Activity(moment.timestamp(), pull.comments, pull.review_count)
    return ShownPull(repo.full_name, pull.number, pull.head.sha, pull.base.ref, view, pull.merge_base, activity)


async def find_pull_between(repo: Repo, base: str, source: Repo, branch: str) -> Pull | None:
    """Return a pull request from a branch of `source` into `base`. Of several, Gitea picks one, open or not."""
    head = branch if source.full_name == repo.full_name else f"{source.owner}:{branch}"
    with suppress(ApiError):
        return await repo.gitea.get(Pull, (repo.api / "pulls" / base).below(head))
    return None


async def as_merged(repo: Repo, pull: Pull) -> Pull:
    """Return a merged pull request with the head that was merged. Gitea gives whatever its branch has by now."""
    head = await repo.find_commit(f"refs/pull/{pull.number}/head")
    return _with_head(pull, head.sha) if head else pull


async def pulls_with_heads(repo: Repo, shas: Collection[str]) -> list[Pull]:
    """Return the pull requests whose head is one of these commits, or was when they ended. The newest comes first."""
    refs = await repo.refs("pull")
    heads = {int(ref.split("/")[2]): sha for ref, sha in refs.items() if sha in shas and ref.endswith("/head")}
    numbers = sorted(heads, reverse=True)
    found = await gather_all(repo.gitea.get_or_none(Pull, repo.api / "pulls" / number) for number in numbers)
    return [_with_head(pull, heads[pull.number]) for pull in found if pull]


def _with_head(pull: Pull, sha: str) -> Pull:
    return pull.model_copy(update={"head": pull.head.model_copy(update={"sha": sha})})


@cached
async def find_open_pull(repo: Repo, source: Repo, branch: str) -> Pull | None:
    """Return the open pull request in `repo` from a branch of `source`. The one into the default base wins."""

    def is_it(pull: Pull) -> bool:
        return (
            pull.state == "open" and pull.head.label == branch and is_same_name(pull.head.repository, source.full_name)
        )

    info = await repo.info()
    if not info.has_pull_requests or not info.open_pr_counter:
        return None
    if (pull := await find_pull_between(repo, info.default_base, source, branch)) and is_it(pull):
        return pull  # the list is slow, so it is only the second try
    return next(filter(is_it, await repo.gitea.get_all(Pull, (repo.api / "pulls").where(state="open"))), None)


def requested_reviewers(repo: Repo, reviews: Sequence[Review]) -> set[str]:
    """Return the users and teams whose review is awaited. Gitea's own field also lists those who have reviewed."""
    requests = [review for review in current_reviews(reviews) if review.state == "REQUEST_REVIEW"]
    return {f"{repo.owner}/{review.team}" if review.team else review.author for review in requests}
