"""Listing and searching commits."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.git.log import CommitFilter, LogEntry, format_commit
from gitea_mcp_py.git.mirror import Mirror
from gitea_mcp_py.gitea.client import Gitea, unless_out_of_scope
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.http.together import nothing, together
from gitea_mcp_py.gitea.links import CODE_LINKS
from gitea_mcp_py.gitea.models import Commit, User
from gitea_mcp_py.gitea.names import login_of
from gitea_mcp_py.gitea.repository import Repo, Revision
from gitea_mcp_py.gitea.trees import clean_path, no_such_path
from gitea_mcp_py.output.report import Position, Report, Row, lines
from gitea_mcp_py.output.words import clip, joined, one_line, plural
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.dates import parse_period
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.mirror import mirror_if_possible, open_mirror
from gitea_mcp_py.toolkit.parameters import RepoName, Since, TextOrLink
from gitea_mcp_py.toolkit.tool import Takes, tool

ALL_BRANCHES = "*"
BATCH = 500


@dataclass(frozen=True)
class SkipPosition(Position):
    skipped: int = 0


@tool(title="List or search commits", scope="commit", replaces=["GET R/commits"], links=Takes(*CODE_LINKS))
async def list_commits(
    call: Call,
    repo: RepoName = "",
    ref: Annotated[TextOrLink, Field(description="* for all branches")] = "",
    path: TextOrLink = "",
    query: Annotated[str, Field(description="Words in the message")] = "",
    changed: Annotated[str, Field(description="Text that it added or removed (git log -S)")] = "",
    author: str = "",
    since: Since = "",
    until: str = "",
    count_by: Literal["author", "file"] | None = None,
    limit: int = 50,
) -> Report:
    """List or search commits, newest first. A file's history follows renames. For those since a tag, use
    compare_commits."""
    target = await call.repo(repo)
    path = clean_path(path)
    start, end = parse_period(since, until)
    is_everywhere = ref.strip() == ALL_BRANCHES
    revision, branches, authors, _ = await together(
        target.resolve("" if is_everywhere else ref),
        target.refs("heads") if is_everywhere else nothing(),
        _names_of(call.gitea, author),
        target.info(),
    )
    search = CommitFilter(path, query.split(), authors, changed, start, end)
    mirror = None
    if any([is_everywhere, search.words, authors, changed, end, count_by, call.resumes(SkipPosition)]):
        mirror = await open_mirror(call, target, revision.sha, refs=branches)
    elif path and not call.is_continued:
        mirror = await mirror_if_possible(call, target, revision.sha)

    head = joined(
        f"Commits of {target} {'on all branches' if is_everywhere else revision}",
        path and f"that touch {one_line(path)}",
        by=" ",
    )
    if mirror:
        report = await _by_git(call, mirror, head, revision.sha, search, count_by, limit, is_everywhere=is_everywhere)
    else:
        report = await _by_api(call, target, head, revision, search, limit)
    if path and not report.rows and not call.is_continued and not await _ever_existed(target, revision.sha, path):
        raise await no_such_path(target, revision.sha, path, f"{revision} or before")
    return report.about(
        target, revision.sha, ref=ALL_BRANCHES if is_everywhere else revision.sha, since=start, until=end
    )


async def _by_api(call: Call, repo: Repo, head: str, revision: Revision, search: CommitFilter, limit: int) -> Report:
    path, since = search.path, search.since
    if path:
        head += " (without git, renames are not followed)"
    route = repo.commits(revision.sha).where(path=f":(literal){path}" if path else None, since=since)
    try:
        # Gitea counts the total without `since`, and beside `path` or before 1.25 it ignores it altogether.
        ends_at = (lambda commit: commit.details.committer.date < since) if since else None
        return await listing(call, Commit, route, commit_line, head=head, limit=limit, ends_at=ends_at)
    except ApiError as error:
        if not error.is_absent or not path:
            raise
        return Report(f"{head}: 0")


async def _by_git(
    call: Call,
    mirror: Mirror,
    head: str,
    sha: str,
    search: CommitFilter,
    count_by: str | None,
    limit: int,
    *,
    is_everywhere: bool,
) -> Report:
    log = mirror.search_log(sha, search, all_branches=is_everywhere, with_files=count_by == "file")
    async with aclosing(log) as found:
        if count_by:
            return await _counts(head, found, count_by, limit)
        skipped = call.resume(SkipPosition()).skipped
        rows = await _rows(found, search, skipped, shows_branch=is_everywhere)
    has_more = len(rows) > BATCH
    total = f"over {skipped + BATCH}" if has_more else skipped + len(rows)
    more = SkipPosition(skipped + BATCH) if has_more else None
    return Report(f"{head}: {total}", rows[:BATCH], more, limit, is_list=not search.words)


async def _rows(found: AsyncIterator[LogEntry], search: CommitFilter, skipped: int, *, shows_branch: bool) -> list[Row]:
    rows, number = [], 0
    async for entry in found:
        if number >= skipped:
            line = f"{entry.line} (on {entry.branch.removeprefix('refs/heads/')})" if shows_branch else entry.line
            rows.append(Row(joined(line, _matching_line(entry, search.words), by="\n"), at=SkipPosition(number)))
        number += 1
        if len(rows) > BATCH:
            break
    return rows


async def _counts(head: str, found: AsyncIterator[LogEntry], count_by: str, limit: int) -> Report:
    counts: Counter[str] = Counter()
    total = 0
    async for entry in found:
        counts.update(entry.files if count_by == "file" else [entry.author])
        total += 1
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    rows = lines(*(f"{count} {one_line(name)}" for name, count in ranked))
    return Report(f"{head}: {total}, by {plural(len(counts), count_by)}", rows, limit=limit, is_list=True)


def _matching_line(entry: LogEntry, words: Sequence[str]) -> str:
    """Of the body, for a word that the subject lacks."""
    subject, *body = entry.message.split("\n")
    missing = [word.casefold() for word in words if word.casefold() not in subject.casefold()]
    for line in body:
        if any(word in line.casefold() for word in missing):
            return f"  > {one_line(clip(line.strip(), 200))}"
    return ""


async def _names_of(gitea: Gitea, author: str) -> list[str]:
    """A commit knows no logins, so a user is also looked for by full name and address."""
    if not author.strip():
        return []
    name = await login_of(gitea, author)
    user = (
        await unless_out_of_scope(gitea.get_or_none(User, API / "users" / name))
        if re.fullmatch(r"\w[\w.-]*", name)
        else None
    )
    return [name, *filter(None, (user.full_name, user.email))] if user else [name]


async def _ever_existed(repo: Repo, sha: str, path: str) -> bool:
    route = repo.commits(sha).where(path=f":(literal){path}", page=1, limit=1)
    return bool(await repo.gitea.get_or_none(list[Commit], route))


def commit_line(commit: Commit) -> str:
    return format_commit(commit.sha, commit.details.author.date, commit.details.author.name, commit.details.message)
