"""Opening and changing pull requests."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NoReturn

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import Refusal
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Branch, Commit, Pull, Repository, Review, User
from gitea_mcp_py.gitea.names import labels_of, mine_among, pick_users
from gitea_mcp_py.gitea.pulls import get_pull, require_writable_head, reviews_of, settled_pull, standing
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import joined, one_line, pick, short
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.outcome import Accounted, SetChange, Stored, change, create, differences, settled
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.tools.issues.discussion import overwritten_title
from gitea_mcp_py.tools.issues.drafts import NO_PREFIX_FOUND, draft_titles, is_draft, retitled, without_prefix
from gitea_mcp_py.tools.issues.rendering import (
    NEEDS_WRITE_ACCESS,
    Expected,
    body_change,
    branches,
    checked_title,
    triage,
)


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
    title = checked_title(title)
    owner, _, branch = head.strip().rpartition(":")
    source, info = await together(_source(target, owner), target.writable("pulls"))
    into, out_of, people, known_labels = await together(
        target.branch(base or info.default_branch),
        _head_branch(source, branch),
        pick_users(target, "reviewer", reviewers),
        labels_of(target, wanted=labels),
    )
    chosen = known_labels.pick_compatible(labels)
    titles = await draft_titles(target, title) if draft else [title]
    if await _has_nothing_beyond(source, out_of.sha, into.sha):
        raise Failure(Code.INVALID, f"{out_of.name} has no commit that {into.name} lacks. Commit to it first.")

    fields = {
        "head": out_of.name if source is target else f"{source.owner}:{out_of.name}",
        "base": into.name,
        "title": checked_title(titles[0]),
        "body": body,
        "labels": [label.id for label in chosen],
        "reviewers": [] if draft else people,  # nobody is called to it before it is known to be a draft
    }
    pull = await _open(target, fields, out_of.sha)
    if draft:
        pull = await _made_a_draft(target, pull, titles[1:], plain_title=title)
    if draft and not is_draft(pull):
        await _withdraw(target, pull)
    # Before 1.23, and in Forgejo, a new pull request takes no reviewers.
    reviewing = SetChange(frozenset(people))
    requested, error = await _request_reviews(target, pull.number, reviewing)

    expected = Expected(
        title=None if draft else title, body=body, labels=SetChange(frozenset(label.name for label in chosen))
    )
    return settled(
        f"Created {_account(target, pull, requested)}",
        expected.missed_by(pull) + differences(reviewers=reviewing.compared_with(requested)),
        error,
        advice=NEEDS_WRITE_ACCESS if chosen and not pull.labels else "",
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
    title = checked_title(title) if title else ""
    async with call.app.lock(target, "issue", number):
        reviewing, base = await _resolve(target, number, add_reviewers, remove_reviewers, base)
        before = await settled_pull(target, number)
        if update_branch:
            _require_branch(target, before)
        titles = await _titles(target, before, title, draft)
        expected = Expected(
            body=body or None, state=state, draft=(is_draft(before) or None) if title and draft is None else draft
        )

        pull, error = await _edit(target, before, titles[0], expected, base)
        if expected.draft and not error:
            pull = await _made_a_draft(target, pull, titles[1:], plain_title=before.title)
        requested, review_error = await _request_reviews(target, number, reviewing)
        is_behind, update_error = False, None
        if update_branch:
            is_behind, (pull, update_error) = await _update_branch(target, pull)

    not_done = expected.missed_by(pull) + differences(
        title=(titles[0] if title and pull.title not in titles else None, pull.title),
        base=(base or None, pull.base.ref),
        reviewers=reviewing.compared_with(requested),
    )
    not_done += await overwritten_title(target, before, titles[0])
    if is_behind:
        not_done.append(f"merging {pull.base.ref} into its branch")
    done = joined(
        f"Updated {_account(target, pull, requested)}",
        titles[0] and f"Title: {one_line(pull.title)}",
        update_branch and not is_behind and pull.head.sha == before.head.sha and "The branch was already up to date.",
        by="\n",
    )
    return settled(
        done,
        not_done,
        error or review_error or update_error,
        is_changed=bool(call.gitea.transport.accepted)
        or pull.updated_at != before.updated_at
        or pull.title != before.title,
        advice=NO_PREFIX_FOUND if expected.draft and not is_draft(pull) else "",
    )


async def _open(repo: Repo, fields: Mapping[str, object], head_sha: str) -> Pull:
    route = repo.api / "pulls"
    newest = route.where(state="open", page=1, limit=20)
    earlier = {pull.number for pull in await repo.gitea.unpaged(Pull, newest.where(limit=1))}

    async def look_for() -> Pull | None:
        new = [pull for pull in await repo.gitea.unpaged(Pull, newest) if pull.number > max(earlier, default=0)]
        return await mine_among(repo.gitea, [p for p in new if (p.title, p.head.sha) == (fields["title"], head_sha)])

    try:
        return await create(
            repo.gitea.write(Pull, "POST", route, fields), lambda echo: get_pull(repo, echo.number), look_for
        )
    except Refusal as refusal:
        existing = re.search(r"issue_id: (\d+)", refusal.detail)
        if refusal.status == 409 and existing:
            raise Failure(
                Code.CONFLICT, f"#{existing[1]} is already open for these branches. Update that one."
            ) from None
        raise


async def _resolve(
    repo: Repo, number: int, add: Sequence[str], remove: Sequence[str], base: str
) -> tuple[SetChange, str]:
    _, adding, reviews = await together(repo.writable(), pick_users(repo, "reviewer", add), reviews_of(repo, number))
    removing = await pick_users(repo, "reviewer", remove, also=[User(login=login) for login in _requested(reviews)])
    return SetChange(frozenset(adding), frozenset(removing)), (await repo.branch(base)).name if base else ""


async def _titles(repo: Repo, pull: Pull, title: str, draft: bool | None) -> list[str]:
    """The title to set, "" for none, and others to try if that makes no draft."""
    if draft is False:
        return [checked_title(without_prefix(pull, title or pull.title))]
    if draft and not is_draft(pull):
        return await draft_titles(repo, title or pull.title)
    return [checked_title(retitled(pull, title)) if title else ""]


async def _edit(repo: Repo, pull: Pull, title: str, expected: Expected, base: str) -> Stored[Pull]:
    patch: dict[str, object] = {}
    if title not in ("", pull.title):
        patch["title"] = checked_title(title)
    if expected.state not in (None, pull.state):
        patch["state"] = expected.state
    if base not in ("", pull.base.ref):
        patch["base"] = base
    if expected.body not in (None, pull.body):
        patch |= body_change(pull, expected.body or "")
    if not patch:
        return Stored(pull, None)
    return await change(
        repo.gitea.send("PATCH", repo.api / "pulls" / pull.number, patch), lambda: get_pull(repo, pull.number)
    )


async def _made_a_draft(repo: Repo, pull: Pull, other_titles: Sequence[str], plain_title: str) -> Pull:
    """Tries each title until one makes a draft. If none does, no useless prefix is left on it."""
    for title in [*other_titles, plain_title]:
        if is_draft(pull):
            break
        pull = (await _edit(repo, pull, title, Expected(), "")).state
    return pull


async def _withdraw(repo: Repo, pull: Pull) -> NoReturn:
    closed, _ = await _edit(repo, pull, "", Expected(state="closed"), "")
    fate = "so it was closed again" if closed.state == "closed" else "and it could not be closed again"
    raise Accounted(Code.PARTIAL, f"{repo}#{pull.number} did not become a draft, {fate}. {NO_PREFIX_FOUND}")


async def _request_reviews(repo: Repo, number: int, wanted: SetChange) -> Stored[set[str]]:
    async def requested() -> set[str]:
        return _requested(await reviews_of(repo, number))

    async def send() -> None:
        for method, people in (("DELETE", wanted.remove & present), ("POST", wanted.add - present)):
            if people:
                route = repo.api / "pulls" / number / "requested_reviewers"
                await repo.gitea.send(method, route, {"reviewers": sorted(people)})

    present = await requested()
    return Stored(present, None) if wanted.applied_to(present) == present else await change(send(), requested)


def _require_branch(repo: Repo, pull: Pull) -> None:
    if not pull.has_branch:
        raise Failure(Code.INVALID, f"#{pull.number} has no branch to update. Its author pushes to refs/for/ again.")
    require_writable_head(repo, pull)


async def _update_branch(repo: Repo, pull: Pull) -> tuple[bool, Stored[Pull]]:
    """Whether it is still behind its base afterwards."""
    base_tip = (await repo.branch(pull.base.ref)).sha
    if await _has_nothing_beyond(repo, base_tip, pull.head.sha):
        return False, Stored(pull, None)
    route = repo.api / "pulls" / pull.number / "update"
    stored = await change(repo.gitea.send("POST", route), lambda: settled_pull(repo, pull.number))
    return not await _has_nothing_beyond(repo, base_tip, stored.state.head.sha), stored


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
        "draft" if is_draft(pull) and pull.state == "open" else pull.status,
        branches(pull),
        f"head_sha {short(pull.head.sha)}",
        triage(pull),
        requested and "review requested from " + " ".join(f"@{login}" for login in sorted(requested)),
    )
    return f"{repo}#{pull.number} ({facts}) {repo.link('pulls', pull.number)}"
