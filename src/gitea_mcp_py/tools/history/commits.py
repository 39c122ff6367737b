"""Listing and searching commits."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.config.workspace import find_git
from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.git.log import CommitFilter, LogEntry, format_commit
from gitea_mcp_py.gitea.addresses import CODE_LINKS
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Commit, User
from gitea_mcp_py.gitea.names import resolve_login
from gitea_mcp_py.gitea.repository import Revision
from gitea_mcp_py.gitea.trees import clean_path, missing_path_error
from gitea_mcp_py.output.report import Position, Row, Shown, as_rows, titled_row
from gitea_mcp_py.output.words import clip, join_parts, one_line, plural
from gitea_mcp_py.toolkit import Call, RefOrLink, Repo, RepoName, Report, Since, Takes, TextOrLink, list_report, tool
from gitea_mcp_py.toolkit.clones import open_clone, optional_clone
from gitea_mcp_py.toolkit.parameters import parse_period

ALL_BRANCHES = "*"
BATCH_SIZE = 500
FEW_COMMITS = 20


@dataclass(frozen=True)
class SkipPosition(Position):
    skipped: int = 0


@tool(title="List or search commits", toolset="commit", replaces=["GET R/commits"], links=Takes(*CODE_LINKS))
async def list_commits(
    call: Call,
    repo: RepoName = "",
    ref: Annotated[RefOrLink, Field(description="* for all branches")] = "",
    path: TextOrLink = "",
    query: Annotated[str, Field(description="Words in the message")] = "",
    changed: Annotated[str, Field(description="Text that it added or removed (git log -S)")] = "",
    author: str = "",
    since: Since = "",
    until: str = "",
    last: Annotated[int, Field(description="Look only at the last N commits")] = 0,
    count_by: Literal["author", "file"] | None = None,
    limit: int = 50,
) -> Report:
    """List or search commits, newest first. A file's history follows renames. For those since a tag, use
    compare_commits."""
    target = await call.repo(repo)
    path = clean_path(path)
    start, end = parse_period(since, until)
    is_everywhere = ref.strip() == ALL_BRANCHES
    revision, branches, authors, _ = await gather(
        target.resolve("" if is_everywhere else ref),
        target.refs("heads") if is_everywhere else skip(),
        _author_names(call.gitea, author),
        target.info(),
    )
    search = CommitFilter(path, query.split(), authors, changed, start, end, last)
    newest: list[Commit] = []

    async def api_has_enough() -> bool:
        newest.extend(await _newest_of_path(target, revision.sha, search, limit))
        return bool(newest)

    clone = None
    if any([is_everywhere, search.words, authors, changed, end, last, count_by, call.resumes(SkipPosition)]):
        clone = await open_clone(call, target, revision.sha, refs=branches)
    elif path and not call.is_continued:
        clone = await optional_clone(call, target, revision.sha, unless=api_has_enough)

    head = join_parts(
        f"Commits of {target} {'on all branches' if is_everywhere else revision}",
        f"among the last {last}" if last else "",
        f"that touch {one_line(path)}" if path else "",
        by=" ",
    )
    if clone:
        report = await _list_with_git(
            call, clone, head, revision.sha, search, count_by, limit, is_everywhere=is_everywhere
        )
    elif newest:
        report = Report(f"{head}: over {limit}", [*map(commit_row, newest)], SkipPosition(limit), is_list=True)
    else:
        report = await _list_with_api(call, target, head, revision, search, limit)
    if path and not report.rows and not call.is_continued and not await _ever_existed(target, revision.sha, path):
        raise await missing_path_error(target, revision.sha, path, f"{revision} or before")
    return report.with_source(
        target.place(), revision.sha, ref=ALL_BRANCHES if is_everywhere else revision.sha, since=start, until=end
    )


async def _newest_of_path(repo: Repo, sha: str, search: CommitFilter, limit: int) -> list[Commit]:
    """Return a path's newest commits if it has more than `limit` under this name. No rename then needs following."""
    if not 0 < limit <= FEW_COMMITS or search.since or not find_git():
        return []
    route = repo.commits_route(sha).where(path=f":(literal){search.path}", page=1, limit=PAGE_SIZE)
    commits = [commit for commit in await repo.gitea.get_or_none(list[Commit], route) or () if len(commit.parents) < 2]
    return commits[:limit] if len(commits) > limit else []


async def _list_with_api(
    call: Call, repo: Repo, head: str, revision: Revision, search: CommitFilter, limit: int
) -> Report:
    path, since = search.path, search.since
    if path:
        head += " (without git, renames are not followed)"
    route = repo.commits_route(revision.sha).where(path=f":(literal){path}" if path else None, since=since)
    try:
        # Gitea counts the total without `since`, and beside `path` or before 1.25 it ignores it altogether.
        ends_at = (lambda commit: commit.details.committer.date < since) if since else None
        return await list_report(call, Commit, route, commit_row, head=head, limit=limit, ends_at=ends_at)
    except ApiError as error:
        if not error.is_not_found or not path:
            raise
        return Report(f"{head}: 0")


async def _list_with_git(
    call: Call,
    clone: Clone,
    head: str,
    sha: str,
    search: CommitFilter,
    count_by: str | None,
    limit: int,
    *,
    is_everywhere: bool,
) -> Report:
    log = clone.search_log(sha, search, all_branches=is_everywhere, with_files=count_by == "file")
    async with aclosing(log) as found:
        if count_by:
            return await _count_report(head, found, count_by, limit)
        skipped = call.resume(SkipPosition()).skipped
        # To look for a changed text, git reads every diff, so it stops as soon as the page is full.
        batch = min(limit or BATCH_SIZE, BATCH_SIZE) if search.changed else BATCH_SIZE + 1
        rows = await _commit_rows(found, search, skipped, batch, shows_branch=is_everywhere)
    has_more = len(rows) == batch
    if has_more and search.changed:
        rows = [replace(row, at=SkipPosition(skipped)) for row in rows]
    total = f"at least {skipped + batch}" if has_more else skipped + len(rows)
    more = SkipPosition(skipped + batch) if has_more else None
    return Report(f"{head}: {total}", rows, more, limit, is_list=True)


async def _commit_rows(
    found: AsyncIterator[LogEntry], search: CommitFilter, skipped: int, count: int, *, shows_branch: bool
) -> list[Row]:
    """Return up to `count` rows for the commits that follow the first `skipped`."""
    rows, number = [], 0
    async for entry in found:
        if number >= skipped:
            line = f"{entry.line} (found on {entry.branch.removeprefix('refs/heads/')})" if shows_branch else entry.line
            text = join_parts(line, _matching_line(entry, search.words), by="\n")
            rows.append(Row(text, at=SkipPosition(number), shows=Shown(title=entry.subject)))
        number += 1
        if len(rows) == count:
            break
    return rows


async def _count_report(head: str, found: AsyncIterator[LogEntry], count_by: str, limit: int) -> Report:
    """Count the commits by author or by file, the most frequent first."""
    counts: Counter[str] = Counter()
    total = 0
    async for entry in found:
        counts.update(entry.files if count_by == "file" else [entry.author])
        total += 1
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    rows = as_rows(*(f"{count} {one_line(name)}" for name, count in ranked))
    return Report(f"{head}: {total}, by {plural(len(counts), count_by)}", rows, limit=limit, is_list=True)


def _matching_line(entry: LogEntry, words: Sequence[str]) -> str:
    """Return a line of the message's body that has a search word which the subject lacks."""
    subject, *body = entry.message.split("\n")
    missing = [word.casefold() for word in words if word.casefold() not in subject.casefold()]
    for line in body:
        if any(word in line.casefold() for word in missing):
            return f"  > {one_line(clip(line.strip(), 200))}"
    return ""


async def _author_names(gitea: Gitea, author: str) -> list[str]:
    """Return the login, full name and address to search for, since a commit does not record a login."""
    if not author.strip():
        return []
    name = await resolve_login(gitea, author)
    if not re.fullmatch(r"\w[\w.-]*", name):
        return [name]
    user = await none_if_scope_missing(gitea.get_or_none(User, API / "users" / name))
    return [name, *filter(None, (user.full_name, user.email))] if user else [name]


async def _ever_existed(repo: Repo, sha: str, path: str) -> bool:
    route = repo.commits_route(sha).where(path=f":(literal){path}", page=1, limit=1)
    return bool(await repo.gitea.get_or_none(list[Commit], route))


def commit_row(commit: Commit) -> Row:
    author, message = commit.details.author, commit.details.message
    return titled_row(format_commit(commit.sha, author.date, author.name, message), message.partition("\n")[0])
