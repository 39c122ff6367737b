"""merge_pull_request: waits for the checks, merges each pull request, and tidies up after it."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, prefetch
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS, parse_link, repository_name
from gitea_mcp_py.gitea.branches import branches_in_use
from gitea_mcp_py.gitea.drafts import is_draft
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Pull, Repository, Review
from gitea_mcp_py.gitea.pulls import (
    get_current_pull,
    may_write_head,
    parse_pull_number,
    require_writable_head,
    reviews_of,
)
from gitea_mcp_py.gitea.repository import repository_route
from gitea_mcp_py.gitea.site import server_of, site_of
from gitea_mcp_py.output.choices import is_same_name
from gitea_mcp_py.output.words import join_parts, quote_name, short_sha
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, NumberOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.locks import things_of
from gitea_mcp_py.toolkit.waiting import WHILE_GITEA_RESTARTS, wait_until
from gitea_mcp_py.toolkit.writes import Task, Writer, write_each
from gitea_mcp_py.tools.ci.verdict import CheckVerdict, verdict_on_pull
from gitea_mcp_py.tools.history.ref_changes import plan_branch_deletion
from gitea_mcp_py.tools.issues.discussion import read_timeline
from gitea_mcp_py.tools.pulls.merge_message import default_merge_body
from gitea_mcp_py.tools.pulls.merge_request import MergeOptions, merge_refusal, plan_merge
from gitea_mcp_py.tools.pulls.merge_verdict import merge_verdict, pull_signs
from gitea_mcp_py.tools.pulls.stacks import find_stacked_pulls, move_to_base, require_live_base

Style = Literal["merge", "squash", "rebase", "rebase-merge", "fast-forward-only"]
WITHOUT_MERGE_COMMIT = ("rebase", "fast-forward-only")
DELETED = "was deleted"
MAX_PULLS = 50


class PullName(NamedTuple):
    repo: str
    number: int

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"

    @property
    def things(self) -> list[Route]:
        """Return what its merge locks. That is every branch, so the merges of one repository run one at a time."""
        return things_of(repository_route(self.repo) / "pulls" / self.number / "merge")


@tool(
    title="Merge pull requests",
    toolset="pull_request",
    effect=Effect.CHANGES,
    replaces=["POST R/pulls/*/merge"],
    links=Takes(*NUMBERED_LINKS),
    is_batch=True,
)
async def merge_pull_request(
    call: Call,
    number: NumberOrLink = 0,
    repo: RepoName = "",
    pulls: Annotated[Sequence[str], Field(description="Up to 50 of owner/name#12, in order")] = (),
    head_sha: Annotated[str, Field(description="Default: the head that you last read")] = "",
    style: Style | None = None,
    title: str = "",
    message: LongText = "",
    delete_branch: bool | None = None,
    ignore_checks: bool = False,
    ignore_reviews: bool = False,
    wait_seconds: Annotated[int, Field(description="Wait up to 1800 for the checks, then merge")] = 0,
    when_checks_pass: Annotated[
        bool, Field(description="Schedule it; only for checks that branch protection requires")
    ] = False,
) -> str:
    """Merge a pull request, or each of pulls that is ready. Refuses if the head has moved, a check fails or is pending,
    or changes are requested. Those stacked on it move to its base. style and delete_branch default to the
    repository's."""
    options = MergeOptions(style or "", title, message, delete_branch, ignore_checks, ignore_reviews, when_checks_pass)
    if bool(number) == bool(pulls):
        raise Failure(Code.INVALID, "Give one of number and pulls.")
    check_batch_size(pulls, MAX_PULLS, "pull requests")
    names = list(dict.fromkeys([await _parse_pull_name(call, repo, text) for text in pulls or [f"#{number}"]]))
    if len(names) > 1 and (head_sha or title or message):
        raise Failure(Code.INVALID, "head_sha, title and message are for one pull request. Give number.")
    heads = dict.fromkeys(names, head_sha)
    if wait_seconds:
        pending = await _wait_for_checks(call, heads, wait_seconds)
        if pending and not when_checks_pass:
            advice = " To merge only those that are ready, leave wait_seconds out." if len(names) > 1 else ""
            return f"Not merged yet: {pending}.{advice}"
        call.gitea.forget_reads()

    call.progress.status = "Waiting for Gitea to check and merge"
    unmerged: dict[PullName, str] = {}
    return await write_each(
        call,
        [Task(str(name), name.things, partial(_merge, name, heads, options, unmerged)) for name in names],
        head="{} merged" if len(names) > 1 else "",
        rest=lambda left: {"pulls": [str(names[position]) for position in left]},
    )


async def _parse_pull_name(call: Call, default_repo: str, text: str) -> PullName:
    """Read `owner/name#12`, `#12` or a link. Whether the repository is allowed is checked with each item."""
    if "://" in text:
        link = parse_link(text.strip(), await site_of(call.gitea, text.strip()))
        text = f"{link.repository}#{link.values.get('number', '')}"
    repo, _, number = text.strip().rpartition("#")
    if not (parsed := parse_pull_number(f"#{number.strip()}")):
        raise Failure(Code.INVALID, f"pulls: {quote_name(text)} is not a pull request. Write owner/name#12.")
    return PullName(
        repository_name(repo.strip(), call.gitea.site) if "/" in repo else str(await call.repo(repo or default_repo)),
        parsed,
    )


async def _wait_for_checks(call: Call, heads: dict[PullName, str], seconds: int) -> str:
    """Wait for the checks of each in turn, and put its head into `heads`. Say whose are still pending at the end."""

    async def look(name: PullName) -> tuple[Pull, CheckVerdict]:
        repo = Repo(call.gitea, name.repo)
        pull = await get_current_pull(repo, name.number)
        _require_mergeable(pull)
        await call.reads.require_shown_head(repo, pull, heads[name], must_be_shown=True)
        heads[name] = pull.head.sha
        return pull, await verdict_on_pull(repo, pull)

    def pins(_: object) -> dict[str, object]:
        [(name, head), *others] = heads.items()
        return {} if others else {"repo": name.repo, "number": name.number, "pulls": None, "head_sha": head}

    for name in heads:
        call.progress.status = f"Waiting for the checks of {name}"
        try:
            _, checks = await wait_until(
                call,
                seconds,
                partial(look, name),
                is_done=lambda state: state[1].is_decided,
                signs=lambda state: pull_signs(Repo(call.gitea, state[0].base.repository), *state),
                pins=pins,
            )
        except Failure as failure:
            if failure.code in WHILE_GITEA_RESTARTS or len(heads) == 1:
                raise
            continue  # the plan of its merge gives the reason
        if not checks.is_decided:
            return f"the checks of {name} are {checks}"
    return ""


async def _merge(
    name: PullName, heads: Mapping[PullName, str], wanted: MergeOptions, unmerged: dict[PullName, str], writer: Writer
) -> str:
    """Merge one pull request, and move those stacked on it. `unmerged` has the branches of the call's others."""
    call, repo, is_alone = writer.call, Repo(writer.call.gitea, name.repo), len(heads) == 1
    pull, reviews, _ = await gather(
        get_current_pull(repo, name.number),
        reviews_of(repo, name.number),
        prefetch(read_timeline(repo, name.number), server_of(call.gitea)),
    )
    if pull.state == "open" and not pull.is_from_fork:
        unmerged[name] = pull.head.label
    await repo.require_writable()
    _require_mergeable(pull)
    await call.reads.require_shown_head(repo, pull, heads[name], must_be_shown=True)
    verdict, options, stacked, _ = await gather(
        merge_verdict(repo, pull, reviews),
        _with_defaults(repo, pull, reviews, wanted),
        find_stacked_pulls(repo, pull),
        require_live_base(repo, pull),
    )
    writer.waits_for += [repository_route(blocker.repository) for blocker in verdict.blockers if blocker.repository]
    # Deleting the branch could close the pull requests that are based on it, so they are moved first.
    sent_options = replace(options, deletes_branch=False) if stacked else options
    merging = await plan_merge(call, repo, verdict, reviews, sent_options, is_own_message=bool(wanted.message))
    await writer.check(merging.change)
    await writer.wait_for_turn()
    for below in itertools.takewhile(name.__ne__, heads):
        if is_same_name(below.repo, name.repo) and unmerged.get(below) == pull.base.ref:
            raise merge_refusal(f"it is stacked on #{below.number}, which was not merged.")

    after = (await writer.make(merging.change)).pull
    if not after.merged:
        return _describe_schedule(repo, after, options.style)
    unmerged.pop(name, None)
    writer.summary = join_parts(
        f"Merged {repo}#{after.number} into {after.base.ref} ({options.style}) as {short_sha(after.merge_commit_sha)}.",
        _describe_checks(merging.verdict.checks, is_brief=not is_alone),
        by=" ",
    )
    tidying = await _tidy_up(writer, repo, pull, stacked, options, was_told_to_delete=bool(wanted.deletes_branch))
    return join_parts(writer.summary, tidying, repo.link("pulls", after.number) if is_alone else "", by=" ")


async def _with_defaults(repo: Repo, pull: Pull, reviews: Sequence[Review], wanted: MergeOptions) -> MergeOptions:
    """Fill in the repository's style, message and choice about the branch."""
    info = await repo.info()
    style = wanted.style or info.default_merge_style
    if style in WITHOUT_MERGE_COMMIT and (wanted.title or wanted.message):
        raise Failure(
            Code.INVALID, f"The style {style} makes no commit of its own, so it cannot have a title or message."
        )
    if wanted.deletes_branch:
        require_writable_head(repo, pull)
    deletes = info.default_delete_branch_after_merge if wanted.deletes_branch is None else wanted.deletes_branch
    message = wanted.message
    if style not in WITHOUT_MERGE_COMMIT and not message:
        message = await default_merge_body(repo, pull, style, reviews)
    return replace(
        wanted, style=style, message=message, deletes_branch=deletes and pull.has_branch and may_write_head(repo, pull)
    )


async def _tidy_up(
    writer: Writer, repo: Repo, pull: Pull, stacked: Sequence[Pull], options: MergeOptions, *, was_told_to_delete: bool
) -> str:
    """Move the pull requests that were stacked on a merged one, see to its branch, and say what came of both."""
    moved = await move_to_base(writer, repo, stacked, pull.base.ref)
    if stacked and options.deletes_branch and len(moved) == len(stacked):
        await _delete_merged_branch(writer, repo, pull)
    deletion = await _describe_branch_deletion(repo, pull) if options.deletes_branch else ""
    if was_told_to_delete and pull.has_branch and deletion != DELETED:
        writer.not_done.append("deleting the branch")
    return join_parts(
        f"Moved {', '.join(moved)} to the base {pull.base.ref}." if moved else "",
        f"The branch {pull.head.label} {deletion}." if deletion else "",
        "It has no branch to delete." if was_told_to_delete and not pull.has_branch else "",
        by=" ",
    )


def _describe_schedule(repo: Repo, pull: Pull, style: str) -> str:
    return (
        f"Not merged yet: {repo}#{pull.number} is scheduled ({style}) for when its required checks pass. "
        f"{repo.link('pulls', pull.number)}\n"
        "Gitea will merge whatever the head is by then, later pushes included. "
        f"To cancel: api_write DELETE {repo.api.path}/pulls/{pull.number}/merge"
    )


def _require_mergeable(pull: Pull) -> None:
    if pull.state != "open":
        raise merge_refusal(f"#{pull.number} is already {pull.status}.")
    if is_draft(pull):
        raise merge_refusal(f"#{pull.number} is a draft. Set draft to false with update_pull_request.")


def _describe_checks(checks: CheckVerdict, *, is_brief: bool) -> str:
    is_as_expected = is_brief and str(checks).startswith("passing")
    return join_parts("" if is_as_expected else f"Checks: {checks}.", *checks.notes, by=" ")


async def _delete_merged_branch(writer: Writer, repo: Repo, pull: Pull) -> None:
    """Try to delete a merged branch, unless it has moved or is in use. The caller reads back whether it is gone."""
    with suppress(Failure):
        branch, in_use = await gather(repo.get_branch(pull.head.label), branches_in_use(repo))
        if branch.sha == pull.head.sha and branch.name not in in_use:
            await writer.attempt(plan_branch_deletion(repo, [branch]))


async def _describe_branch_deletion(repo: Repo, pull: Pull) -> str:
    """Say whether the branch is gone. Gitea silently keeps a branch that it may not delete."""
    head_repo = Repo(repo.gitea, pull.head.repository) if pull.head.repository else None
    if not head_repo or (pull.is_from_fork and not await repo.gitea.get_or_none(Repository, head_repo.api)):
        return "may still be there, in a fork that you cannot read"
    is_there = await head_repo.find_commit(f"refs/heads/{pull.head.label}")
    return "is still there: it is protected, in use or not yours" if is_there else DELETED
