"""Opening a pull request."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, NoReturn

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Branch, Pull, Repository
from gitea_mcp_py.gitea.names import labels_of, mine_among, pick_users
from gitea_mcp_py.gitea.pulls import get_pull
from gitea_mcp_py.gitea.repository import Repo, has_nothing_beyond
from gitea_mcp_py.output.words import pick
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import Accounted, SetChange, create, differences, settled
from gitea_mcp_py.toolkit.parameters import RepoName, checked_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.tools.issues.drafts import NO_PREFIX_FOUND, draft_titles, is_draft
from gitea_mcp_py.tools.issues.expected import NEEDS_WRITE_ACCESS, Expected
from gitea_mcp_py.tools.pulls.steps import edit_pull, made_a_draft, pull_account, request_reviews


@tool(
    title="Open a pull request",
    scope="pull_request",
    effect=Effect.ADDS,
    replaces=["POST R/pulls"],
    links=Takes(LinkKind.COMPARISON, LinkKind.REF, ref="head"),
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
    if await has_nothing_beyond(source, out_of.sha, into.sha):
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
        pull = await made_a_draft(target, pull, titles[1:], plain_title=title)
    if draft and not is_draft(pull):
        await _withdraw(target, pull)
    # Before 1.23, and in Forgejo, a new pull request takes no reviewers.
    reviewing = SetChange(frozenset(people))
    requested, error = await request_reviews(target, pull.number, reviewing)

    expected = Expected(
        title=None if draft else title, body=body, labels=SetChange(frozenset(label.name for label in chosen))
    )
    return settled(
        f"Created {pull_account(target, pull, requested)}",
        expected.missed_by(pull) + differences(reviewers=reviewing.compared_with(requested)),
        error,
        advice=NEEDS_WRITE_ACCESS if chosen and not pull.labels else "",
    )


async def _open(repo: Repo, fields: Mapping[str, object], head_sha: str) -> Pull:
    route = repo.api / "pulls"
    newest = route.where(state="open", page=1, limit=20)
    earlier = {pull.number for pull in await repo.gitea.get_list(Pull, newest.where(limit=1))}

    async def look_for() -> Pull | None:
        new = [pull for pull in await repo.gitea.get_list(Pull, newest) if pull.number > max(earlier, default=0)]
        return await mine_among(repo.gitea, [p for p in new if (p.title, p.head.sha) == (fields["title"], head_sha)])

    try:
        return await create(repo.gitea.post(Pull, route, fields), lambda echo: get_pull(repo, echo.number), look_for)
    except ApiError as error:
        existing = re.search(r"issue_id: (\d+)", error.detail)
        if error.status == 409 and existing:
            raise Failure(
                Code.CONFLICT, f"#{existing[1]} is already open for these branches. Update that one."
            ) from None
        raise


async def _withdraw(repo: Repo, pull: Pull) -> NoReturn:
    closed, _ = await edit_pull(repo, pull, "", Expected(state="closed"), "")
    fate = "so it was closed again" if closed.state == "closed" else "and it could not be closed again"
    raise Accounted(Code.PARTIAL, f"{repo}#{pull.number} did not become a draft, {fate}. {NO_PREFIX_FOUND}")


async def _source(repo: Repo, owner: str) -> Repo:
    if owner.lower() in ("", repo.owner.lower()):
        return repo
    forks = [fork.full_name for fork in await repo.gitea.get_all(Repository, repo.api / "forks")]
    by_owner = {name.partition("/")[0]: name for name in filter(None, [*forks, (await repo.info()).parent])}
    return Repo(repo.gitea, by_owner[pick("fork owned by", owner, by_owner)])


async def _head_branch(repo: Repo, name: str) -> Branch:
    try:
        return await repo.branch(name)
    except Failure as failure:
        if failure.code is not Code.NOT_FOUND:
            raise
        raise Failure(failure.code, f"{failure.message} A fork's branch is written owner:branch.") from None
