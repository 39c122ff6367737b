"""Opening a pull request."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.drafts import NO_PREFIX_FOUND, draft_titles, is_draft
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.models import Branch, Pull
from gitea_mcp_py.gitea.names import find_own, pick_reviewers
from gitea_mcp_py.gitea.pulls import as_shown, find_head_repository, get_pull
from gitea_mcp_py.gitea.repository import Repo, is_ancestor
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.checkout import current_branch
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import (
    ExplainedFailure,
    SetChange,
    WriteResult,
    create_and_read,
    differences,
    result_or_raise,
)
from gitea_mcp_py.tools.issues.fields import NEEDS_WRITE_ACCESS, CreateMissing, Expected, LabelsAndMilestone
from gitea_mcp_py.tools.issues.templates import PULL_TEMPLATE_NAME, remark_on_template
from gitea_mcp_py.tools.pulls.update import edit_pull, make_draft, request_reviews, reviewer_fields, summarise_pull


@tool(
    title="Open a pull request",
    toolset="pull_request",
    effect=Effect.ADDS,
    replaces=["POST R/pulls"],
    links=Takes(LinkKind.COMPARISON, LinkKind.REF, ref="head"),
)
async def create_pull_request(
    call: Call,
    title: str,
    head: Annotated[str, Field(description="Branch, or owner:branch in a fork. Default: your checkout's")] = "",
    repo: RepoName = "",
    base: str = "",
    body: LongText = "",
    draft: bool = False,
    reviewers: Annotated[Sequence[str], Field(description="Users, or org/team")] = (),
    labels: Sequence[str] = (),
    milestone: str = "",
    create_missing: CreateMissing = False,
) -> str:
    """Open a pull request, into the default branch unless base is given."""
    target = await call.repo(repo)
    title = clean_title(title)
    owner, _, branch = (head.strip() or await _own_head(call, target)).rpartition(":")
    (source, head_branch), base_branch, people, choices, newest = await gather(
        _resolve_head(target, owner, branch),
        _resolve_base(target, base),
        pick_reviewers(target, reviewers),
        LabelsAndMilestone.resolve(target, labels, milestone, create_missing=create_missing),
        _newest_pulls(target, 1),
    )
    titles = await draft_titles(target, title) if draft else [title]
    if await is_ancestor(source, head_branch.sha, base_branch.sha):
        raise Failure(
            Code.INVALID, f"{head_branch.name} has no commit that {base_branch.name} lacks. Commit to it first."
        )
    full_head = head_branch.name if source.full_name == target.full_name else f"{source.owner}:{head_branch.name}"
    if create_missing:  # the labels are written first, so any refusal must come now
        await call.guard.judge_request(
            Request(
                "POST",
                target.api / "pulls",
                {"head": full_head, "base": base_branch.name, "title": title, "body": body},
            )
        )
    choices = await choices.create_missing(call, target)

    fields = {
        "head": full_head,
        "base": base_branch.name,
        "title": clean_title(titles[0]),
        "body": body,
        "labels": choices.label_ids,
        "milestone": choices.milestone.id if choices.milestone else None,
        # For a draft, reviewers are requested only once it is known to be one.
        **reviewer_fields([] if draft else people),
    }
    pull, remark = await gather(
        post_pull(target, fields, head_branch.sha, after=max((pull.number for pull in newest), default=0)),
        _template_remark(target, base_branch, body),
    )
    call.reads.note_pull(as_shown(target, pull))
    if draft:
        pull = await _make_draft_or_close(target, pull, titles[1:], title)
    reviewing = SetChange(frozenset(people))
    requested, error = await _ensure_reviewers(target, pull, reviewing)

    expected = Expected(
        title=None if draft else title,
        body=body,
        labels=SetChange(frozenset(label.name for label in choices.labels)),
        milestone=choices.milestone.title if choices.milestone else None,
    )
    return result_or_raise(
        join_parts(f"Created {summarise_pull(target, pull, requested)}", remark, by="\n"),
        expected.differences_from(pull) + differences(reviewers=reviewing.wanted_and_stored(requested)),
        error,
        advice=NEEDS_WRITE_ACCESS if choices.labels and not pull.labels else "",
    )


async def _ensure_reviewers(repo: Repo, pull: Pull, wanted: SetChange) -> WriteResult[set[str]]:
    """Return who is asked to review a new pull request, including any code owners whom Gitea has asked itself.

    Before 1.23, and in Forgejo, a new pull request takes no reviewers, so they are requested here.
    """
    if wanted.names or pull.requested_reviewers or pull.requested_reviewers_teams:
        return await request_reviews(repo, pull.number, wanted)
    return WriteResult(set(), None)


async def _own_head(call: Call, repo: Repo) -> str:
    branch = await current_branch(call, repo)
    if not branch:
        raise Failure(Code.INVALID, f"Give head: there is no checkout of {repo} here to take a branch from.")
    return f"{branch.repo.owner}:{await branch.require_pushed()}"


async def _resolve_head(repo: Repo, owner: str, branch: str) -> tuple[Repo, Branch]:
    source = await find_head_repository(repo, owner)
    _, found = await gather(repo.require_writable("pulls"), _head_branch(source, branch))
    return source, found


async def _resolve_base(repo: Repo, name: str) -> Branch:
    if name:
        return await repo.get_branch(name)
    # Asking for "main" at the same time saves most calls a round trip.
    info, main = await gather(repo.info(), repo.find_branch("main"))
    return main if main and info.default_branch == "main" else await repo.get_branch(info.default_branch)


async def _template_remark(repo: Repo, base_branch: Branch, body: str) -> str:
    with suppress(Failure):  # the pull request is opened all the same
        is_default = base_branch.name == (await repo.info()).default_branch
        commit = base_branch.sha if is_default else (await repo.resolve()).sha
        return await remark_on_template(repo, commit, body, PULL_TEMPLATE_NAME)
    return ""


async def _newest_pulls(repo: Repo, count: int) -> list[Pull]:
    return await repo.gitea.get_list(Pull, (repo.api / "pulls").where(state="open", page=1, limit=count))


async def post_pull(repo: Repo, fields: Mapping[str, object], head_sha: str, after: int) -> Pull:
    async def look_for() -> Pull | None:
        new = [pull for pull in await _newest_pulls(repo, 20) if pull.number > after]
        return await find_own(repo.gitea, [p for p in new if (p.title, p.head.sha) == (fields["title"], head_sha)])

    write = repo.gitea.post(Pull, repo.api / "pulls", fields)
    try:
        return await create_and_read(write, lambda echo: get_pull(repo, echo.number), look_for)
    except ApiError as error:
        existing = re.search(r"issue_id: (\d+)", error.detail)
        if error.status == 409 and existing:
            raise Failure(
                Code.CONFLICT, f"#{existing[1]} is already open for these branches. Update that one."
            ) from None
        raise


async def _make_draft_or_close(repo: Repo, pull: Pull, other_titles: Sequence[str], plain_title: str) -> Pull:
    """Make sure that a new pull request is a draft. If no title makes it one, close it and raise."""
    pull = await make_draft(repo, pull, other_titles, plain_title)
    if is_draft(pull):
        return pull
    closed, _ = await edit_pull(repo, pull, "", Expected(state="closed"), "")
    fate = "so it was closed again" if closed.state == "closed" else "and it could not be closed again"
    raise ExplainedFailure(Code.PARTIAL, f"{repo}#{pull.number} did not become a draft, {fate}. {NO_PREFIX_FOUND}")


async def _head_branch(repo: Repo, name: str) -> Branch:
    try:
        return await repo.get_branch(name)
    except Failure as failure:
        if failure.code is not Code.NOT_FOUND:
            raise
        raise Failure(
            failure.code,
            f"{failure.message} A local branch must be pushed first. A fork's branch is written owner:branch.",
        ) from None
