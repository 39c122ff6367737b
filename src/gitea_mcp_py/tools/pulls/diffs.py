"""get_pull_request_diff: a pull request's whole diff, its changes since an earlier head, or its conflicts."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.git.clone import TreeFile
from gitea_mcp_py.git.diffs import LEGEND
from gitea_mcp_py.git.merging import merge
from gitea_mcp_py.git.spool import DiffSpool
from gitea_mcp_py.gitea.addresses import NUMBERED_LINKS
from gitea_mcp_py.gitea.ancestry import ancestry_of, own_commits
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.pulls import as_shown, get_current_pull, get_pull_and_diff, reviews_of
from gitea_mcp_py.gitea.timelines import read_timeline
from gitea_mcp_py.output.report import Row, Shown, View, as_rows
from gitea_mcp_py.output.words import compact_json, join_parts, list_some, plural, short_sha
from gitea_mcp_py.session.heads import require_head
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.toolkit import Call, Code, Failure, Glob, NumberOrLink, Repo, RepoName, Report, Takes, tool
from gitea_mcp_py.toolkit.authors import mark_authors
from gitea_mcp_py.toolkit.batches import report_numbered
from gitea_mcp_py.toolkit.checkout import current_pull
from gitea_mcp_py.toolkit.clones import open_clone
from gitea_mcp_py.tools.history.conflicts import HOW_TO_RESOLVE, conflict_rows
from gitea_mcp_py.tools.history.diff_reports import diff_report, download_diff, matching_files
from gitea_mcp_py.tools.history.folded_diffs import Full, Sides
from gitea_mcp_py.tools.pulls.branch_update import advise_on_update
from gitea_mcp_py.tools.pulls.own_change import merge_own_change

MY_REVIEW = "my_review"


@tool(
    title="Read a pull request's diff",
    toolset="pull_request",
    replaces=["GET R/pulls/{index}.{difftype}"],
    links=Takes(*NUMBERED_LINKS, range="since"),
)
async def get_pull_request_diff(
    call: Call,
    number: NumberOrLink = 0,
    repo: RepoName = "",
    numbers: Sequence[int] = (),
    glob: Glob = "",
    head_sha: Annotated[str, Field(description="Fail if the head has moved")] = "",
    since: Annotated[str, Field(description="my_review or a SHA: only the author's changes since")] = "",
    conflicts: Annotated[bool, Field(description="Show its conflicts with the base instead")] = False,
    full: Full = False,
) -> Report:
    """Read a pull request's diff, with the line numbers that review comments need."""
    target = await call.repo(repo)
    if since and conflicts:
        raise Failure(Code.INVALID, "Give one of since and conflicts.")
    if len({number, *numbers} - {0}) > 1:
        if head_sha or since or conflicts:
            raise Failure(Code.INVALID, "head_sha, since and conflicts are for one pull request. Give number.")
        read = partial(_report_one_of_many, call, target, glob, full=full)
        report = await report_numbered(call, target, "pulls", number, numbers, read)
        return replace(report, head=f"{report.head}. {LEGEND}")
    number = max((number, *numbers))
    if not number:
        target, number = await current_pull(call, target)
    if since or conflicts:
        pull = await get_current_pull(target, number)
        require_head(target, pull, head_sha)
        head = await _describe_head(call, target, pull)
        if conflicts:
            report = await _report_conflicts(call, target, pull, head, glob)
            report = replace(report, shows=Shown(pull=as_shown(target, pull)))
        elif ".." in since:
            report = await _report_range(call, target, pull, since, glob, full=full)
        else:
            earlier = await _earlier_head(target, number, since)
            report = await _report_changes_since(call, target, pull, head, earlier, glob, full=full)
    else:
        async with _open_with_remarks(call, target, number) as (pull, spool, remarks):
            require_head(target, pull, head_sha)
            head = await _describe_head(call, target, pull)
            report = await diff_report(call, head, spool, glob, remarks, fold=None if full else _sides(target, pull))
            report = _with_view(report, target, pull, _view_of(spool, glob))
    return report.with_source(target.place("pulls"), number=number, head_sha=pull.head.sha)


async def _report_one_of_many(call: Call, repo: Repo, glob: str, number: int, *, full: bool) -> Report:
    """Report a diff among others. A very long one is left to its own call."""
    async with _open_with_remarks(call, repo, number) as (pull, spool, remarks):
        head = await _describe_head(call, repo, pull)
        sides = None if full else _sides(repo, pull)
        report = await diff_report(replace(call, cursor_position=()), head, spool, glob, remarks, fold=sides)
    if report.more:
        return Report(report.head, [Row("It is too long to read with others. Give its number alone.")])
    rows = [row for row in report.rows if row.text != LEGEND] or [Row("No change is shown.")]
    return _with_view(Report(report.head, rows), repo, pull, _view_of(spool, glob))


def _sides(repo: Repo, pull: Pull) -> Sides:
    return Sides(repo, pull.merge_base, pull.head.sha)


def _view_of(spool: DiffSpool, glob: str) -> View:
    """Return how much of a diff a glob leaves to be shown."""
    count = len(matching_files(spool, glob))
    return View.DIFF if count == len(spool.files) else View.PART_OF_DIFF if count else View.LIST


def _with_view(report: Report, repo: Repo, pull: Pull, view: View) -> Report:
    """Note in a diff's report what it shows. It counts as a whole only once its last row has been shown."""
    if not report.rows:
        return replace(report, shows=Shown(pull=as_shown(repo, pull, view)))
    *rows, last = report.rows
    if not report.more:
        last = replace(last, shows=last.shows._replace(pull=as_shown(repo, pull, view)))
    return replace(report, rows=[*rows, last], shows=Shown(pull=as_shown(repo, pull, min(view, View.PART_OF_DIFF))))


@asynccontextmanager
async def open_pull_diff(call: Call, repo: Repo, number: int) -> AsyncIterator[tuple[Pull, DiffSpool]]:
    """Read a pull request, and download its diff into a temporary file."""
    async with AsyncExitStack() as files:
        route = repo.api / "pulls" / f"{number}.diff"
        yield await get_pull_and_diff(repo, number, lambda: files.enter_async_context(download_diff(call, route)))


@asynccontextmanager
async def _open_with_remarks(call: Call, repo: Repo, number: int) -> AsyncIterator[tuple[Pull, DiffSpool, list[Row]]]:
    """Open a pull request's diff, with a row if that also has the old commits of a merged one below it."""
    async with AsyncExitStack() as files:
        (pull, spool), timeline = await gather(
            files.enter_async_context(open_pull_diff(call, repo, number)),
            none_if_scope_missing(read_timeline(repo, number)),
        )
        has_moved = pull.state == "open" and any(event.type == "change_target_branch" for event in timeline or ())
        yield pull, spool, as_rows(await _describe_old_commits(repo, pull) if has_moved else "")


async def _describe_old_commits(repo: Repo, pull: Pull) -> str:
    ancestry, own = await gather(
        ancestry_of(repo, pull.head.sha, pull.base.sha), own_commits(repo, pull.head.sha, pull.base.sha)
    )
    if not (old := [commit.sha for commit in ancestry.commits if commit.sha not in own]):
        return ""
    arguments = compact_json({"repo": repo.full_name, "base": short_sha(old[0]), "head": short_sha(pull.head.sha)})
    return (
        f"This diff also has the old commits of the merged {ancestry.lower_names}, which may hide some of its own "
        f"change. A merge gives only its own: compare_commits {arguments}"
    )


async def _describe_head(call: Call, repo: Repo, pull: Pull) -> str:
    """Name the head, and its author if that is an outsider. Outsiders cannot push to the repository itself."""
    if pull.is_from_fork or not pull.has_branch:
        await mark_authors(call, repo, [pull])
    author = f"by {pull.author_label}" if pull.is_by_outsider else ""
    return join_parts(f"{repo}#{pull.number} at {short_sha(pull.head.sha)}", author, by=" ")


async def _earlier_head(repo: Repo, number: int, since: str) -> str:
    """Resolve `since` to a commit. For "my_review", that is the head that the user last reviewed."""
    if re.sub(r"[ -]", "_", since.strip().lower()) != MY_REVIEW:
        return (await repo.resolve(since)).sha
    me, reviews = await gather(my_login(repo.gitea), reviews_of(repo, number))
    mine = [review for review in reviews if review.author == me and review.commit_id and review.state != "PENDING"]
    # A reply in a thread is stored as a review too, but does not show that its author has read that head.
    whole = [review for review in mine if review.state != "COMMENT" or review.body or review.comments_count > 1]
    if not mine:
        raise Failure(Code.NOT_FOUND, f"You have not reviewed #{number}. Leave since out, or give a SHA.")
    return (whole or mine)[-1].commit_id


async def _report_changes_since(
    call: Call, repo: Repo, pull: Pull, head: str, earlier: str, glob: str, *, full: bool
) -> Report:
    """Show the author's changes since an earlier head. The base is merged into that head first, to hide its changes."""
    clone = await open_clone(call, repo, earlier, pull.head.sha, pull.base.sha)
    base = pull.merge_base if pull.merged else await clone.merge_base(pull.head.sha, pull.base.sha)
    brought_up = await merge(clone, earlier, base)
    shown = {
        c.merged_path: TreeFile(c.mode, await clone.write_blob(c.text)) for c in brought_up.conflicts if c.marked_text
    }
    start = await clone.write_tree(brought_up.tree, shown) if shown else brought_up.tree
    paths = list_some([conflict.path for conflict in brought_up.conflicts], 20)
    opening = as_rows(
        f"It conflicted with what came from the base, so these show how that was resolved: {paths}" if paths else ""
    )
    async with clone.diff(start, pull.head.sha) as spool:
        sides = None if full else _sides(repo, pull)
        report = await diff_report(call, f"{head} since {short_sha(earlier)}", spool, glob, opening, fold=sides)
    report = _with_legend(report, f'A "-" line has its number at {short_sha(earlier)}, so comment only on other lines.')
    view, known = _view_of(spool, glob), await call.heads.known_pull(repo.full_name, pull.number)
    if known and not await call.heads.stands_for_shown_head(known, earlier):
        # A head that was forced away may be gone, and then nothing can be an ancestor of it.
        is_read = not await clone.missing_commits([known.head]) and await clone.is_ancestor(earlier, known.head)
        view = view if is_read else min(view, View.PART_OF_DIFF)
    return _with_view(report, repo, pull, view).with_pins(since=earlier)


async def _report_range(call: Call, repo: Repo, pull: Pull, given: str, glob: str, *, full: bool) -> Report:
    """Show the changes between two of a pull request's commits, as its page does for `A..B`."""
    first, _, last = given.replace("...", "..").partition("..")
    old, new = await gather(repo.resolve(first.strip() or pull.merge_base), repo.resolve(last.strip() or pull.head.sha))
    clone = await open_clone(call, repo, old.sha, new.sha)
    head = f"{repo}#{pull.number} from {short_sha(old.sha)} to {short_sha(new.sha)}"
    async with clone.diff(old.sha, new.sha) as spool:
        report = await diff_report(call, head, spool, glob, fold=None if full else Sides(repo, old.sha, new.sha))
    return _with_legend(report, "The line numbers are those of these two commits. For comments, read the whole diff.")


def _with_legend(report: Report, legend: str) -> Report:
    return replace(report, rows=[Row(legend) if row.text == LEGEND else row for row in report.rows])


async def _report_conflicts(call: Call, repo: Repo, pull: Pull, head: str, glob: str) -> Report:
    if pull.merged:
        return Report(f"{head}: it is merged, so nothing conflicts")
    base = await repo.get_branch(pull.base.ref)
    merged = await merge_own_change(call, repo, pull, base.sha)
    if not merged.conflicts:
        return Report(f"{head}: no conflict with {base.name}")
    wanted = path_filter(glob)
    advice = await advise_on_update(repo, pull, f"Call update_pull_request with update_branch. {HOW_TO_RESOLVE}")
    how = f"ours is its branch, by {pull.author_label}, and theirs is {base.name}. {advice}"
    rows = conflict_rows([conflict for conflict in merged.conflicts if wanted(conflict.path)], f"{repo}#{pull.number}")
    return Report(f"{head}: conflicts with {base.name} in {plural(len(merged.conflicts), 'file')}", [Row(how), *rows])
