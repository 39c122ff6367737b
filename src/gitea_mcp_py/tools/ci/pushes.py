"""Finds out when a commit was pushed, and which heads came before it. A commit's own date tells neither."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gitea_mcp_py.concurrency import gather, poll
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.models import Activity, Commit, Pull
from gitea_mcp_py.gitea.models import Event as TimelineEvent
from gitea_mcp_py.gitea.repository import FULL_SHA, Revision, cached
from gitea_mcp_py.gitea.timelines import CLOCK_MARGIN, read_timeline
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.tools.ci.workflows import Event, Workflow, workflows_at

FRESH = timedelta(minutes=2)
"""How long after a push its checks may take to appear."""
EARLIER_HEADS = 50
SHORT_PUSH = 10
SECONDS_TO_REACH_THE_FEED = 3
FEED_ENTRIES = 50
PUSHES_IN_FEED = ("commit_repo", "push_tag", "mirror_sync_push")


@dataclass(frozen=True)
class Push:
    """How a commit came to be the head of a branch, tag or open pull request."""

    commit: Commit
    events: Sequence[Event]
    """The events that it set off."""
    earlier_heads: Sequence[str]
    """Newest first."""
    workflows: Sequence[Workflow]
    pull: Pull | None = None
    pushed_at: datetime | None = None
    """When the pull request got this head, or its base if that was later. Use `age_of` for any push."""
    changes: Sequence[str] = ()
    """The commits whose files cover what it changed. Empty if only the pull request's files do."""
    has_new_base: bool = False
    """Whether the pull request has changed its base since the push. That starts no run."""


async def push_of_revision(repo: Repo, revision: Revision) -> Push:
    event = Event("push")  # a bare commit may have been pushed anywhere, so only unfiltered workflows are sure to run
    if revision.is_branch:
        event = Event("push", branch=revision.name)
    elif revision.tag_name:
        event = Event("push", tag=revision.tag_name)
    commit = revision.commit
    parents = [parent.sha for parent in commit.parents[:1]]
    return Push(commit, [event], parents, await workflows_at(repo, commit.sha), changes=[commit.sha])


async def push_of_pull(repo: Repo, pull: Pull) -> Push:
    """Describe the last push to a pull request. The timeline also remembers the heads that a forced push replaced."""
    timeline, revision, workflows = await gather(
        none_if_scope_missing(read_timeline(repo, pull.number)),
        repo.resolve(pull.head.sha),
        workflows_at(repo, pull.head.sha),
    )
    pushes = [event for event in timeline or () if event.type == "pull_push"]
    shas = [FULL_SHA.findall(event.body) for event in pushes]
    earlier = list(itertools.chain(*shas))[::-1]
    if not pushes or any(event.is_forced_push for event in pushes):  # Gitea then drops the entries of earlier pushes
        earlier += await _last_commits(repo, pull)
    earlier = [sha for sha in dict.fromkeys(earlier) if sha != pull.head.sha]
    # Any commit may have been a head before the pull request was opened, but the last of each push surely was.
    last_ones = {sha for pushed in shas for sha in pushed[-2:]}
    chosen = set(sorted(earlier, key=lambda sha: sha not in last_ones)[:EARLIER_HEADS])
    earlier_heads = [sha for sha in earlier if sha in chosen]

    is_listed = bool(pushes) and pull.head.sha in shas[-1]
    pushed_at = max(pull.updated_at, revision.commit.details.committer.date)
    if pushes:  # the timeline lacks a push only until Gitea's queue has got to it
        pushed_at = pushes[-1].created_at if is_listed else repo.gitea.transport.now
    moved_at = _last_move(timeline or (), pushes) if is_listed else None
    pushed_at, has_new_base = moved_at or pushed_at, bool(moved_at)
    is_first_head = is_listed and len(pushes) == 1 and not has_new_base
    action = "opened" if is_first_head else "synchronize"
    events = [Event(name, pull.base.ref, action=action) for name in ("pull_request", "pull_request_target")]
    if pull.has_branch and not pull.is_from_fork:
        events.append(Event("push", pull.head.label))
    changes = [pull.head.sha]
    if is_listed and not (is_first_head or has_new_base):
        changes = await _commits_that_cover(repo, pushes[-1], revision.commit)
    return Push(revision.commit, events, earlier_heads, workflows, pull, pushed_at, changes, has_new_base)


async def _commits_that_cover(repo: Repo, push: TimelineEvent, head: Commit) -> list[str]:
    """Return the commits of a short push, or both versions of an amended commit. Return none for any other push."""
    shas = FULL_SHA.findall(push.body)
    if push.is_forced_push:
        old = await repo.find_commit(shas[0])
        return shas if old and old.parents == head.parents else []
    return shas if len(shas) <= SHORT_PUSH else []


def _last_move(timeline: Sequence[TimelineEvent], pushes: Sequence[TimelineEvent]) -> datetime | None:
    """Return when a pull request got a new base, if it has had no push since."""
    moves = [event for event in timeline if event.type == "change_target_branch"]
    if not moves:
        return None
    # With a new base, Gitea replaces the entries of all pushes by one.
    is_replacement = len(pushes) == 1 and pushes[0].created_at - moves[-1].created_at <= CLOCK_MARGIN
    return moves[-1].created_at if is_replacement or pushes[-1].id < moves[-1].id else None


async def _last_commits(repo: Repo, pull: Pull) -> list[str]:
    route = repo.commits_route(pull.head.sha, beyond=pull.merge_base).where(page=1, limit=EARLIER_HEADS)
    return [commit.sha for commit in await repo.gitea.get_or_none(list[Commit], route, absent=(404, 500)) or ()]


async def age_of(repo: Repo, push: Push) -> timedelta:
    """Return how long ago a push was. Of a push that is fresh for certain, this may be more than the true age."""
    now = repo.gitea.transport.now
    if push.pushed_at:
        return now - push.pushed_at
    since_commit = abs(now - push.commit.details.committer.date)
    if since_commit < FRESH:
        return since_commit
    event = push.events[0]
    pushed_at = await _time_in_feed(repo, push.commit.sha, event.branch or event.tag)
    return now - pushed_at if pushed_at else since_commit


@cached
async def _time_in_feed(repo: Repo, sha: str, ref: str) -> datetime | None:
    """Return when the repository's feed saw a commit reach a ref, or None if that is not among its recent entries."""
    route = (repo.api / "activities" / "feeds").where(page=1, limit=FEED_ENTRIES)
    async for _ in poll(SECONDS_TO_REACH_THE_FEED):
        feed = await repo.gitea.get_or_none(list[Activity], route, absent=(403, 404)) or []
        for entry in feed:
            if entry.op_type not in PUSHES_IN_FEED or ref not in ("", entry.ref):
                continue
            # The entry of a new tag or branch names no commit, so it only counts while it is fresh.
            if sha in entry.content or (ref and repo.gitea.transport.now - entry.created < FRESH):
                return entry.created
    return None
