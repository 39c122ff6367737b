"""Opening a pull request."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.drafts import NO_PREFIX_FOUND, draft_titles, is_draft
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.models import Branch, Pull
from gitea_mcp_py.gitea.names import Labels, find_own, pick_reviewers
from gitea_mcp_py.gitea.pulls import as_shown, find_head_repository, get_pull, requested_reviewers, reviews_of
from gitea_mcp_py.gitea.repository import is_ancestor
from gitea_mcp_py.output.report import View
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.checkout import current_branch
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import Change, Sent, SetChange, Writer, write_one
from gitea_mcp_py.tools.issues.fields import (
    NEEDS_WRITE_ACCESS,
    CreateMissing,
    Expected,
    LabelsAndMilestone,
    counted_things,
)
from gitea_mcp_py.tools.issues.templates import PULL_TEMPLATE_NAME, remark_on_template
from gitea_mcp_py.tools.pulls.edits import (
    make_draft,
    plan_pull_edit,
    plan_review_requests,
    pull_fields,
    reviewer_fields,
    summarise_pull,
)


class NewPull(NamedTuple):
    head: str
    base: str
    title: str
    body: str
    choices: LabelsAndMilestone = LabelsAndMilestone(Labels(), (), None)
    reviewers: Sequence[str] = ()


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
    head: Annotated[BranchName, Field(description="Branch, or owner:branch in a fork. Default: your checkout's")] = "",
    repo: RepoName = "",
    base: BranchName = "",
    body: LongText = "",
    draft: bool = False,
    reviewers: Annotated[Sequence[str], Field(description="Users, or org/team")] = (),
    labels: Sequence[str] = (),
    milestone: str = "",
    create_missing: CreateMissing = False,
) -> str:
    """Open a pull request, into the repository's default target unless base is given."""
    target = await call.repo(repo)
    title = clean_title(title)
    owner, _, branch = (head.strip() or await _own_head(call, target)).rpartition(":")

    async def create(writer: Writer) -> str:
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
        # For a draft, reviewers are requested only once it is known to be one.
        new = NewPull(full_head, base_branch.name, clean_title(titles[0]), body, choices, [] if draft else people)
        last_number = max((pull.number for pull in newest), default=0)

        pull, remark = await gather(
            choices.make_with(writer, target, lambda made: plan_pull(target, new._replace(choices=made), last_number)),
            _template_remark(target, base_branch, body),
        )
        call.heads.note_pull(as_shown(target, pull, View.OVERVIEW))
        writer.summary = f"Created {summarise_pull(target, pull, set())}"
        writer.advice = NEEDS_WRITE_ACCESS if choices.labels and not pull.labels else ""
        if draft:
            pull = await _make_draft_or_close(writer, target, pull, [*titles[1:], title])
        requested = await _ensure_reviewers(writer, target, pull, people)
        return join_parts(f"Created {summarise_pull(target, pull, requested)}", remark, by="\n")

    return await write_one(call, [*counted_things(target), (target.api / "branches").below(branch.strip())], create)


async def _ensure_reviewers(writer: Writer, repo: Repo, pull: Pull, people: Sequence[str]) -> set[str]:
    """Return who is asked to review a new pull request, including any code owners whom Gitea has asked itself.

    Before 1.23, and in Forgejo, a new pull request takes no reviewers, so they are requested here.
    """
    if not (people or pull.requested_reviewers or pull.requested_reviewers_teams):
        return set()
    requested = requested_reviewers(repo, await reviews_of(repo, pull.number))
    return await writer.make(plan_review_requests(repo, pull.number, requested, SetChange(frozenset(people))))


async def _own_head(call: Call, repo: Repo) -> str:
    branch = await current_branch(call, repo)
    if not branch:
        raise Failure(Code.INVALID, f"Give head: there is no checkout of {repo} here to take a branch from.")
    if pull := branch.pull:
        raise Failure(
            Code.CONFLICT,
            f"Your {branch} has no branch on the server, and is {repo}#{pull.number}, which is {pull.status}. "
            "For another pull request, push a new branch.",
        )
    if not branch.local.branch:
        raise Failure(Code.INVALID, f"Give head: the checkout is on {branch}.")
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
    return main if main and info.default_base == "main" else await repo.get_branch(info.default_base)


async def _template_remark(repo: Repo, base_branch: Branch, body: str) -> str:
    with suppress(Failure):  # the pull request is opened all the same
        is_default = base_branch.name == (await repo.info()).default_branch
        commit = base_branch.sha if is_default else (await repo.resolve()).sha
        return await remark_on_template(repo, commit, body, PULL_TEMPLATE_NAME)
    return ""


async def _newest_pulls(repo: Repo, count: int) -> list[Pull]:
    return await repo.gitea.get_list(Pull, (repo.api / "pulls").where(state="open", page=1, limit=count))


def plan_pull(repo: Repo, new: NewPull, last_number: int) -> Change[Pull]:
    """Plan a new pull request. If Gitea's answer is lost, it is looked for among those after `last_number`."""
    labels, milestone = new.choices.labels, new.choices.milestone
    body = {"head": new.head, "base": new.base, "title": new.title, "body": new.body}
    body_with_ids = {"labels": new.choices.label_ids, "milestone": milestone and milestone.id}
    expected = Expected(
        title=new.title,
        body=new.body,
        labels=SetChange(frozenset(label.name for label in labels)),
        milestone=milestone.title if milestone else None,
    )

    def is_ours(pull: Pull) -> bool:
        return pull.number > last_number and pull.head.label == new.head.rpartition(":")[2]

    async def read(sent: Sent) -> Pull | None:
        if sent.get("number"):
            return pull if is_ours(pull := await get_pull(repo, sent.get("number"))) else None
        alike = [pull for pull in await _newest_pulls(repo, 20) if is_ours(pull) and pull.title == new.title]
        return await find_own(repo.gitea, alike)

    return Change(
        what="the pull request",
        before=None,
        requests=[Request("POST", repo.api / "pulls", {**body, **body_with_ids, **reviewer_fields(new.reviewers)})],
        read=read,
        expected={**expected._asdict(), "base": new.base},
        fields=pull_fields,
        on_error=_explain_duplicate,
    )


async def _explain_duplicate(error: Failure) -> Failure:
    if (
        isinstance(error, ApiError)
        and error.status == 409
        and (existing := re.search(r"issue_id: (\d+)", error.detail))
    ):
        return Failure(Code.CONFLICT, f"#{existing[1]} is already open for these branches. Update that one.")
    return error


async def _make_draft_or_close(writer: Writer, repo: Repo, pull: Pull, titles: Sequence[str]) -> Pull:
    """Make sure that a new pull request is a draft. If no title makes it one, close it and raise."""
    pull = await make_draft(writer, repo, pull, titles)
    if is_draft(pull):
        return pull
    error = await writer.attempt(plan_pull_edit(repo, pull, Expected(state="closed")))
    fate = "and it could not be closed again" if error else "so it was closed again"
    writer.summary = f"{repo}#{pull.number} did not become a draft, {fate}."
    raise Failure(Code.PARTIAL, NO_PREFIX_FOUND)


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
