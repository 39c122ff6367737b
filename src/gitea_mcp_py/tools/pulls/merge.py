"""merge_pull_request: reads which pull requests are meant, and hands them to a queue."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS, parse_link, repository_name
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.pulls import parse_pull_number
from gitea_mcp_py.gitea.site import site_of
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import BranchName, Call, Code, Effect, Failure, NumberOrLink, RepoName, Takes, tool
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.writes import Task, write_each
from gitea_mcp_py.tools.pulls.merge_queue import MergeQueue
from gitea_mcp_py.tools.pulls.merge_request import MergeOptions
from gitea_mcp_py.tools.pulls.queue_order import Entry, QueueOrder

Style = Literal["merge", "squash", "rebase", "rebase-merge", "fast-forward-only"]
MAX_PULLS = 50
PINNED_HEAD = re.compile(r"(.*#\s*\d+)@([0-9a-fA-F]{7,64})(?::(\S+))?")
ARRIVALS = Route(("merges",))
"""Is locked while a call works out its pull requests, so that it cannot be overtaken on its way to their locks."""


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
    pulls: Annotated[Sequence[str], Field(description="Up to 50 of #12 or owner/name#12, in order")] = (),
    head_sha: Annotated[str, Field(description="Default: the head that you last read")] = "",
    base: Annotated[BranchName, Field(description="Move it there first")] = "",
    style: Style | None = None,
    title: str = "",
    message: LongText = "",
    delete_branch: bool | None = None,
    update_branch: Annotated[bool, Field(description="First merge the base in, if a protection demands that")] = False,
    ignore_checks: bool = False,
    ignore_reviews: bool = False,
    wait_seconds: Annotated[int, Field(description="Wait up to 1800 for the checks, then merge")] = 0,
    when_checks_pass: Annotated[
        bool, Field(description="Schedule it; only for checks that branch protection requires")
    ] = False,
) -> str:
    """Merge a pull request that you have read, or each of pulls that is ready. With update_branch and wait_seconds,
    pulls is a merge queue. Refuses if the head has moved, a check fails or is pending, or changes are requested.
    pulls may be a stack. style and delete_branch default to the repository's."""
    options = MergeOptions(
        style=style or "",
        title=title,
        message=message,
        base=base.strip().removeprefix("refs/heads/"),
        deletes_branch=delete_branch,
        updates_branch=update_branch,
        ignores_checks=ignore_checks,
        ignores_reviews=ignore_reviews,
        waits=bool(wait_seconds),
        may_be_scheduled=when_checks_pass,
    )
    if bool(number) == bool(pulls):
        raise Failure(Code.INVALID, "Give one of number and pulls.")
    check_batch_size(pulls, MAX_PULLS, "pull requests")
    async with call.app.locks.hold([ARRIVALS]):
        named = [await _parse_entry(call, repo, text) for text in pulls or [f"#{number}"]]
    entries = list({str(entry).lower(): entry for entry in named}.values())
    if len(entries) > 1 and (head_sha or title or message):
        raise Failure(Code.INVALID, "head_sha, title and message are for one pull request. Give number.")
    entries[0].head = head_sha or entries[0].head
    under_way = call.app.shared(_entries_under_way)
    order = QueueOrder(entries, ahead=list(under_way))
    queue = MergeQueue(call, order, options)

    def arguments_for(left: Sequence[int]) -> dict[str, object]:
        head = entries[0].head if len(entries) == 1 else ""
        return {"pulls": [entry.pinned for entry in order.rest(left)], "number": None, "head_sha": head or None}

    call.progress.status = "Waiting for Gitea to check and merge"
    under_way.update(entries)
    try:
        return await write_each(
            call,
            [Task(str(entry), entry.things, partial(queue.merge, entry)) for entry in entries],
            head="{} merged" if len(entries) > 1 else "",
            rest=arguments_for,
            wait_seconds=wait_seconds,
        )
    finally:
        under_way.difference_update(entries)
        for entry in entries:
            entry.is_over = True


def _entries_under_way(_: App) -> set[Entry]:
    return set()


async def _parse_entry(call: Call, default_repo: str, text: str) -> Entry:
    """Read `owner/name#12`, a link, or `#12@SHA:BASE` as a Next line has it. Access is checked with each item."""
    pinned = PINNED_HEAD.fullmatch(text.strip())
    name, head, base = pinned.groups("") if pinned else (text.strip(), "", "")
    if "://" in name:
        link = parse_link(name, await site_of(call.gitea, name))
        name = f"{link.repository}#{link.values.get('number', '')}"
    repo, _, written_number = name.rpartition("#")
    if not (number := parse_pull_number(f"#{written_number.strip()}")):
        raise Failure(Code.INVALID, f"pulls: {quote_name(text)} is not a pull request. Write owner/name#12.")
    if "/" in repo:
        return Entry(repository_name(repo.strip(), call.gitea.site), number, head, base)
    return Entry(str(await call.repo(repo or default_repo)), number, head, base)
