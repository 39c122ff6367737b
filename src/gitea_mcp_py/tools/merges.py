"""Merging. Gitea itself merges over failing checks, unless a protection requires them."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.checks import Check, checks_of, is_required, summary
from gitea_mcp_py.gitea.messages import Refusal
from gitea_mcp_py.gitea.models import Branch, Pull, Repository
from gitea_mcp_py.gitea.pulls import (
    SETTLING_PAUSES,
    base_branch,
    get_pull,
    may_write_head,
    require_head,
    require_writable_head,
    settled_pull,
)
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.together import together
from gitea_mcp_py.text.words import joined, short
from gitea_mcp_py.views.checks import check_obstacles
from gitea_mcp_py.views.outcome import confirmed
from gitea_mcp_py.views.parameters import RepoName

Style = Literal["merge", "squash", "rebase", "rebase-merge", "fast-forward-only"]
WITHOUT_MERGE_COMMIT = ("rebase", "fast-forward-only")
MERGE_SECONDS = 40
DELETED = "was deleted"


async def merge_pull_request(
    call: Call,
    number: int,
    head_sha: Annotated[str, Field(description="The head that you read")],
    repo: RepoName = "",
    style: Style | None = None,
    title: str = "",
    message: str = "",
    delete_branch: bool | None = None,
    ignore_checks: bool = False,
    when_checks_pass: Annotated[bool, Field(description="Schedule it")] = False,
) -> str:
    """Merge a pull request. Refuses if the head has moved, or while a check fails or is pending. style and
    delete_branch default to the repository's."""
    target = await call.repo(repo)
    info, pull = await together(target.writable(), settled_pull(target, number))
    if pull.state != "open" or pull.draft:
        why = (
            "a draft. Set draft to false with update_pull_request" if pull.state == "open" else f"already {pull.status}"
        )
        raise Failure(Code.CONFLICT, f"Nothing was merged: #{number} is {why}.")
    require_head(pull, head_sha.strip() or "?")
    how = style or info.default_merge_style
    if (title or message) and how in WITHOUT_MERGE_COMMIT:
        raise Failure(Code.INVALID, f"The style {how} makes no commit of its own, so it takes no title or message.")
    checks, base = await together(checks_of(target, pull.head.sha), base_branch(target, pull))
    schedules = _must_wait(checks, base, ignore_checks=ignore_checks, may_schedule=when_checks_pass)

    if delete_branch:
        require_writable_head(target, pull)
    deletes = info.default_delete_branch_after_merge if delete_branch is None else delete_branch
    deletes = deletes and may_write_head(target, pull)
    wanted = {
        "head_commit_id": pull.head.sha,
        "delete_branch_after_merge": deletes,
        "merge_when_checks_succeed": schedules,
        # Gitea 1.26 renamed these three, and each version drops the other's names.
        "Do": how,
        "MergeTitleField": title,
        "MergeMessageField": message,
        "do": how,
        "merge_title_field": title,
        "merge_message_field": message,
    }
    call.status = "Waiting for Gitea to check and merge"
    await _send(target, pull, wanted)

    after, link = await get_pull(target, number), target.link("pulls", number)
    if not after.merged and schedules:
        return (
            f"Not merged yet: {target}#{number} is scheduled ({how}) for when its required checks pass. {link}\n"
            "Gitea will merge whatever the head is by then, later pushes included. "
            f"To cancel: api_write DELETE {target.api.path}/pulls/{number}/merge"
        )
    if not after.merged:
        raise Failure(
            Code.OUTCOME_UNKNOWN, f"Gitea took the request, but #{number} does not read as merged. See {link}"
        )
    fate = deletes and await _fate_of_branch(target, pull)
    done = joined(
        f"Merged {target}#{number} into {pull.base.ref} ({how}) as {short(after.merge_commit_sha)}.",
        f"Checks: {summary(checks)}.",
        fate and f"The branch {pull.head.label} {fate}.",
        link,
        by=" ",
    )
    return confirmed(done, ["deleting the branch"] if delete_branch and fate != DELETED else [])


def _must_wait(checks: Sequence[Check], base: Branch | None, *, ignore_checks: bool, may_schedule: bool) -> bool:
    """Whether to schedule the merge. Raises if it may be neither done nor scheduled."""
    obstacles = "; ".join(check_obstacles(checks, base))
    if not obstacles or (ignore_checks and not may_schedule):
        return False
    if not may_schedule or any(check.failed for check in checks):
        advice = "get_ci_status says why, and can wait. Set ignore_checks only if the user wants that."
    elif all(is_required(base, check) for check in checks if check.pending):
        return True
    else:
        advice = (
            "Gitea waits only for checks that a protection requires, so it is not scheduled. Wait with get_ci_status."
        )
    raise Failure(Code.CONFLICT, f"Nothing was merged: {obstacles}. {advice}")


async def _send(repo: Repo, pull: Pull, wanted: dict[str, object]) -> None:
    conflict = f"#{pull.number} conflicts with {pull.base.ref}. Resolve that on the branch."
    for pause in SETTLING_PAUSES:
        try:
            await repo.gitea.send("POST", repo.api / "pulls" / pull.number / "merge", wanted, MERGE_SECONDS)
        except Refusal as refusal:
            if refusal.status not in (405, 409):
                raise
            # This one answer stands both for "still checking" and for a lasting conflict.
            if "try again later" not in refusal.detail:
                reason = f"{refusal.detail.rstrip('.')}. See get_pull_request." if refusal.detail else conflict
                raise Failure(Code.CONFLICT, f"Nothing was merged: {reason}") from None
            await asyncio.sleep(pause)
        else:
            return
    raise Failure(Code.CONFLICT, f"Nothing was merged: Gitea keeps it unmergeable. Most likely {conflict}")


async def _fate_of_branch(repo: Repo, pull: Pull) -> str:
    """Gitea keeps a branch that it may not delete, and does not say so."""
    home = Repo(repo.gitea, pull.head.repository) if pull.head.repository else None
    if not home or not await repo.gitea.find(Repository, home.api):
        return "may still be there, in a fork that you cannot read"
    is_there = await home.find_commit(f"refs/heads/{pull.head.label}")
    return "is still there: it is protected, in use or not yours" if is_there else DELETED
