"""Opening and changing pull requests."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.messages import Refusal
from gitea_mcp_py.gitea.models import Branch, Commit, Pull, Repository, Review, User
from gitea_mcp_py.gitea.names import labels_of, pick_users
from gitea_mcp_py.gitea.pulls import get_pull, require_writable_head, reviews_of, settled_pull, standing
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.together import together
from gitea_mcp_py.text.words import joined, one_line, pick, short
from gitea_mcp_py.views.issues import NEEDS_WRITE_ACCESS, Expected, body_change, branches, checked_title, triage
from gitea_mcp_py.views.outcome import confirmed, differences
from gitea_mcp_py.views.parameters import RepoName

DRAFT_PREFIX = re.compile(r"(?i)(WIP:|\[WIP\])\s*")


async def create_pull_request(
    call: Call,
    head: Annotated[str, Field(description="Branch, or owner:branch in a fork")],
    title: str,
    repo: RepoName = "",
    base: str = "",
    body: str = "",
    draft: bool = False,
    reviewers: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> str:
    """Open a pull request, into the default branch unless base is given."""
    target = await call.repo(repo)
    title = _titled(title, draft or None)
    owner, _, branch = head.strip().rpartition(":")
    source = await _source(target, owner)
    into, out_of, people, known_labels = await together(
        target.branch(base or (await target.writable()).default_branch),
        _head_branch(source, branch),
        pick_users(target, "reviewer", reviewers),
        labels_of(target, wanted=labels),
    )
    chosen = known_labels.pick_compatible(labels)
    if await _has_nothing_beyond(source, out_of.sha, into.sha):
        raise Failure(Code.INVALID, f"{out_of.name} has no commit that {into.name} lacks. Commit to it first.")
    head = out_of.name if source is target else f"{source.owner}:{out_of.name}"
    fields = {"head": head, "base": into.name, "title": title, "body": body, "reviewers": people}
    try:
        pull = await call.gitea.write(
            Pull, "POST", target.api / "pulls", fields | {"labels": [label.id for label in chosen]}
        )
    except Refusal as refusal:
        if refusal.status == 409 and (existing := re.search(r"issue_id: (\d+)", refusal.detail)):
            raise Failure(
                Code.CONFLICT, f"#{existing[1]} is already open for these branches. Update that one."
            ) from None
        raise
    requested = _requested(await reviews_of(target, pull.number)) if people else set()
    return confirmed(
        f"Created {_account(target, pull, requested)}",
        Expected(title=title, body=body, labels={label.name for label in chosen}).missed_by(pull)
        + differences(draft=(draft or None, pull.draft), reviewers=(requested.union(people), requested)),
        NEEDS_WRITE_ACCESS if chosen and not pull.labels else "",
    )


async def update_pull_request(
    call: Call,
    number: int,
    repo: RepoName = "",
    title: str = "",
    body: str = "",
    state: Literal["open", "closed"] | None = None,
    base: str = "",
    draft: bool | None = None,
    add_reviewers: Sequence[str] = (),
    remove_reviewers: Sequence[str] = (),
    update_branch: Annotated[bool, Field(description="Merge the base into it")] = False,
) -> str:
    """Change a pull request. For its labels, assignees and milestone, use update_issues."""
    target = await call.repo(repo)
    if not (title or body or state or base or draft is not None or add_reviewers or remove_reviewers or update_branch):
        raise Failure(Code.INVALID, "No change was given. An empty value changes nothing.")
    route = target.api / "pulls" / number
    async with call.app.lock(target, "issue", number):
        _, before, reviews = await together(target.writable(), settled_pull(target, number), reviews_of(target, number))
        if update_branch:
            require_writable_head(target, before)
        asked = _requested(reviews)
        adding = await pick_users(target, "reviewer", add_reviewers)
        removing = await pick_users(target, "reviewer", remove_reviewers, also=[User(login=login) for login in asked])
        base = base and (await target.branch(base)).name
        if title or draft is not None:  # a new title keeps a draft a draft
            title = _titled(title or before.title, draft if draft is not None else before.draft or None)

        patch = {"title": title, "state": state != before.state and state, "base": base}
        patch = {name: value for name, value in patch.items() if value}
        if body or patch:
            await call.gitea.send("PATCH", route, {**patch, **(body_change(before, body) if body else {})})
        for method, people in (("DELETE", asked.intersection(removing)), ("POST", set(adding) - asked)):
            if people:
                await call.gitea.send(method, route / "requested_reviewers", {"reviewers": sorted(people)})
        is_behind = False
        if update_branch:
            base_tip = (await target.branch(base or before.base.ref)).sha
            if is_behind := not await _has_nothing_beyond(target, base_tip, before.head.sha):
                await call.gitea.send("POST", route / "update")
        pull, reviews = await together(get_pull(target, number), reviews_of(target, number))

    requested = _requested(reviews)
    return confirmed(
        joined(
            f"Updated {_account(target, pull, requested)}",
            title and f"Title: {one_line(pull.title)}",
            update_branch and not is_behind and "The branch was already up to date.",
            by="\n",
        ),
        Expected(title=title or None, body=body or None, state=state).missed_by(pull)
        + differences(
            base=(base or None, pull.base.ref),
            draft=(draft, pull.draft),
            reviewers=(requested.difference(removing).union(adding), requested),
            head_moved=(is_behind or None, pull.head.sha != before.head.sha),
        ),
    )


def _titled(title: str, draft: bool | None) -> str:
    """To Gitea, a draft is a title that starts with WIP."""
    title = checked_title(title)
    prefix = DRAFT_PREFIX.match(title)
    if draft and not prefix:
        return checked_title(f"WIP: {title}")
    return checked_title(title[prefix.end() :]) if prefix and draft is False else title


async def _source(repo: Repo, owner: str) -> Repo:
    if owner.lower() in ("", repo.owner.lower()):
        return repo
    forks = [fork.full_name for fork in await repo.gitea.all(Repository, repo.api / "forks")]
    by_owner = {name.partition("/")[0]: name for name in filter(None, [*forks, (await repo.info()).parent])}
    return Repo(repo.gitea, by_owner[pick("fork owned by", owner, by_owner)])


async def _head_branch(repo: Repo, name: str) -> Branch:
    try:
        return await repo.branch(name)
    except Failure as failure:
        if failure.code is not Code.NOT_FOUND:
            raise
        raise Failure(failure.code, f"{failure.message} A fork's branch is written owner:branch.") from None


async def _has_nothing_beyond(repo: Repo, sha: str, other: str) -> bool:
    # A fork that lacks `other` answers 500, and then it is not known.
    route = repo.commits(sha, beyond=other).where(limit=1, page=1)
    return await repo.gitea.find(list[Commit], route, absent=(404, 500)) == []


def _requested(reviews: Sequence[Review]) -> set[str]:
    """Gitea's own `requested_reviewers` also holds those who have reviewed."""
    return {review.author for review in standing(reviews) if review.state == "REQUEST_REVIEW" and not review.team}


def _account(repo: Repo, pull: Pull, requested: set[str]) -> str:
    facts = joined(
        "draft" if pull.draft and pull.state == "open" else pull.status,
        branches(pull),
        f"head_sha {short(pull.head.sha)}",
        triage(pull),
        requested and "review requested from " + " ".join(f"@{login}" for login in sorted(requested)),
    )
    return f"{repo}#{pull.number} ({facts}) {repo.link('pulls', pull.number)}"
