"""get_commit and compare_commits."""

from contextlib import aclosing, suppress
from dataclasses import replace

from gitea_mcp_py.concurrency import gather, prefetch
from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.models import Commit
from gitea_mcp_py.gitea.pulls import find_head_repository
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.site import can, server_of
from gitea_mcp_py.gitea.trees import list_folder
from gitea_mcp_py.output.report import titled_row, user_text
from gitea_mcp_py.output.words import format_minute, join_parts, one_line, plural, short_sha
from gitea_mcp_py.text.patterns import path_filter
from gitea_mcp_py.toolkit import BranchName, Call, Code, Failure, Glob, RefOrLink, Repo, RepoName, Report, Takes, tool
from gitea_mcp_py.toolkit.clones import open_clone, optional_clone
from gitea_mcp_py.tools.history.api_comparison import (
    FILES_IN_A_BATCH,
    Comparison,
    ComparisonCache,
    FilePosition,
    comparison_report,
    find_merge_base,
    unrelated_histories_error,
)
from gitea_mcp_py.tools.history.commits import commit_row
from gitea_mcp_py.tools.history.diff_reports import DiffPosition, diff_report, download_diff
from gitea_mcp_py.tools.history.folded_diffs import Full, Sides

CHEAP_CLONE_KIB = 200_000
MANY_COMMITS = 100
FEW_FILES = 20
KIB_WORTH_A_FILE = 200
"""Cloning this much takes about as long as comparing one file through the API."""
LARGEST_DIFF_TO_COUNT = 50_000_000
MAX_COMMITS = 100_000


@tool(
    title="Read a commit",
    toolset="commit",
    replaces=["GET R/git/commits/*"],
    links=Takes(LinkKind.COMMIT, LinkKind.REF, LinkKind.RELEASE),
)
async def get_commit(call: Call, ref: RefOrLink, repo: RepoName = "", glob: Glob = "", full: Full = False) -> Report:
    """Read a commit: its message, and its diff against its first parent."""
    target = await call.repo(repo)
    commit = (await target.resolve(ref)).commit
    parents, author = [parent.sha for parent in commit.parents], commit.details.author
    by = join_parts(
        f"By {one_line(author.name)} {format_minute(author.date)}",
        f"after {' and '.join(map(short_sha, parents))}" if parents else "",
    )
    message = user_text(by, commit.details.message.rstrip("\n"))
    sides = Sides(target, parents[0] if parents else "", commit.sha)
    async with download_diff(call, target.api / "git" / "commits" / f"{commit.sha}.diff") as spool:
        report = await diff_report(
            call, f"{target} commit {commit.sha}", spool, glob, [message], fold=None if full else sides
        )
    subject = commit.details.message.partition("\n")[0]
    return replace(report, title=subject).with_source(target.place(), commit.sha, ref=commit.sha)


@tool(title="Compare two refs", toolset="commit", replaces=["GET R/compare/*"], links=Takes(LinkKind.COMPARISON))
async def compare_commits(
    call: Call,
    base: BranchName,
    head: BranchName = "",
    repo: RepoName = "",
    diff: bool = False,
    glob: Glob = "",
    full: Full = False,
) -> Report:
    """Show what head (or the default branch) has that base lacks: commits and changed files, and with diff their
    lines. Good for release notes."""
    target, diff = await call.repo(repo), diff or full
    owner, _, branch = head.strip().rpartition(":")
    source = await find_head_repository(target, owner.partition("/")[0])
    if source.full_name != target.full_name:
        return await _compare_with_fork(call, target, base, source, branch, glob, with_lines=diff, full=full)
    old, new, _, _ = await gather(
        target.resolve(base), target.resolve(branch), target.info(), prefetch(server_of(call.gitea))
    )
    clone = await _clone_for_comparison(call, target, old.sha, new.sha, is_summary=not (diff or glob))
    title = f"{target} {old}...{new}"
    if clone:
        report = await _compare_with_git(
            call, clone, title, Sides(target, old.sha, new.sha), glob, with_lines=diff, full=full
        )
    else:
        report = await _compare_with_api(call, title, Sides(target, old.sha, new.sha), glob, with_lines=diff, full=full)
    return report.with_source(target.place(), new.sha, base=old.sha, head=new.sha)


async def _compare_with_fork(
    call: Call, repo: Repo, base: str, fork: Repo, head: str, glob: str, *, with_lines: bool, full: bool
) -> Report:
    old, new = await gather(repo.resolve(base), fork.resolve(head))
    clone = await (await open_clone(call, repo, old.sha)).with_commits_of(fork, [new.sha])
    title, sides = f"{repo} {old}...{fork.owner}:{new}", Sides(fork, old.sha, new.sha)
    report = await _compare_with_git(call, clone, title, sides, glob, with_lines=with_lines, full=full)
    return report.with_source(fork.place(), new.sha, base=old.sha, head=f"{fork.owner}:{new.sha}")


async def _clone_for_comparison(call: Call, repo: Repo, old: str, new: str, *, is_summary: bool) -> Clone | None:
    """Return a clone, or None to compare through the API. A later page uses the same source as the first."""

    async def is_api_cheaper() -> bool:
        if is_summary and await can(repo.gitea, Ability.COMPARISON_DIFF):
            return await _commits_if_few(repo, old, new) is not None
        size = (await repo.info()).size
        is_large = size > CHEAP_CLONE_KIB
        if not (is_large or is_summary):
            return False
        ahead, _ = await gather(
            _commits_if_few(repo, old, new), prefetch(*(list_folder(repo, sha, "") for sha in (old, new)))
        )
        if ahead is None or is_large:
            return ahead is not None
        comparison = Comparison(repo, await find_merge_base(repo, old, new, ahead), new)
        changes, _ = await call.app.shared(ComparisonCache).changes(comparison)
        return len(changes) <= min(FEW_FILES + size // KIB_WORTH_A_FILE, FILES_IN_A_BATCH)

    if call.resumes(FilePosition):
        return None
    if call.resumes(DiffPosition):
        return await open_clone(call, repo, old, new)
    return await optional_clone(call, repo, old, new, unless=is_api_cheaper)


@cached
async def _commits_if_few(repo: Repo, old: str, new: str) -> list[Commit] | None:
    route = repo.commits_route(new, beyond=old)
    first = await repo.gitea.get_pages(Commit, route, count=1)
    if not first.next_page:
        return first.items
    if not first.total or first.total > MANY_COMMITS:
        return None
    rest = await repo.gitea.get_pages(Commit, route, page=first.next_page, count=MANY_COMMITS)
    return None if rest.next_page else first.items + rest.items


async def _compare_with_git(
    call: Call, clone: Clone, title: str, sides: Sides, glob: str, *, with_lines: bool, full: bool
) -> Report:
    _, old, new = sides
    start = await clone.merge_base(old, new)
    if not start:
        raise unrelated_histories_error()
    wanted, count, shown = path_filter(glob), 0, []
    async with aclosing(clone.log_between(old, new, with_files=bool(glob))) as entries:
        async for entry in entries:
            count += 1
            if not glob or any(map(wanted, entry.files)):
                shown.append(titled_row(entry.line, entry.subject))
            if len(shown) > MAX_COMMITS:
                raise Failure(Code.TOO_LARGE, f"That is over {MAX_COMMITS} commits. Compare refs that are closer.")
    behind = await clone.count_commits(old, beyond=new) if start != old else 0
    async with clone.diff(start, new) as spool:
        head = _title_with_counts(title, len(shown), count, behind)
        return await diff_report(call, head, spool, glob, shown, with_lines=with_lines, fold=None if full else sides)


async def _compare_with_api(call: Call, title: str, sides: Sides, glob: str, *, with_lines: bool, full: bool) -> Report:
    repo, old, new = sides
    ahead = None if glob else await _commits_if_few(repo, old, new)
    if ahead is None:
        ahead = await call.gitea.get_all(Commit, repo.commits_route(new, beyond=old).where(files=bool(glob)))
    comparison, wanted = Comparison(repo, await find_merge_base(repo, old, new, ahead), new), path_filter(glob)
    shown = [commit for commit in ahead if not glob or any(map(wanted, commit.paths))]
    behind = 0
    if comparison.old != old:
        batch = await call.gitea.get_pages(Commit, repo.commits_route(old, beyond=new), count=1)
        behind = batch.total or batch.seen
    head = _title_with_counts(title, len(shown), len(ahead), behind)
    opening = [*map(commit_row, shown)]
    if not (with_lines or glob) and await can(repo.gitea, Ability.COMPARISON_DIFF):
        route = (repo.api / "compare" / f"{comparison.old}...{new}").where(output="diff")
        with suppress(Failure):  # the trees also tell which files changed, however large those are
            async with download_diff(call, route, LARGEST_DIFF_TO_COUNT) as spool:
                return await diff_report(call, head, spool, glob, opening, with_lines=False)
    return await comparison_report(
        call, head, comparison, glob, opening, with_lines=with_lines, fold=None if full else sides
    )


def _title_with_counts(title: str, shown: int, count: int, behind: int) -> str:
    return join_parts(
        f"{title}: {plural(shown, 'commit')}",
        f"of {count}" if shown != count else "",
        f"(base has {behind} that head lacks)" if behind else "",
        by=" ",
    )
