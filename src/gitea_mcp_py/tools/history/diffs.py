"""A commit, and what one ref has beyond another."""

from contextlib import aclosing

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.mirror import Mirror
from gitea_mcp_py.git.patterns import path_filter
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Commit
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Report, Row, lines, user_text
from gitea_mcp_py.output.words import joined, minute, one_line, plural, short
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import mirror_if_possible, open_mirror
from gitea_mcp_py.toolkit.parameters import Glob, RepoName, TextOrLink
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.history.api_comparison import FilePosition, comparison_report
from gitea_mcp_py.tools.history.commits import commit_line
from gitea_mcp_py.tools.history.comparison import Comparison, merge_base, unrelated
from gitea_mcp_py.tools.history.diff_reports import DiffPosition, diff_report, served_diff

CHEAP_MIRROR_KIB = 200_000
MANY_COMMITS = 50
MOST_COMMITS = 100_000


@tool(
    title="Read a commit",
    scope="commit",
    replaces=["GET R/git/commits/*"],
    links=Takes(LinkKind.COMMIT, LinkKind.REF, LinkKind.RELEASE),
)
async def get_commit(call: Call, ref: TextOrLink, repo: RepoName = "", glob: Glob = "") -> Report:
    """Read a commit: its message, and its diff against its first parent."""
    target = await call.repo(repo)
    commit = (await target.resolve(ref)).commit
    parents, author = [parent.sha for parent in commit.parents], commit.details.author
    by = joined(
        f"By {one_line(author.name)} {minute(author.date)}", parents and f"after {' and '.join(map(short, parents))}"
    )
    message = user_text(by, commit.details.message.rstrip("\n"))
    async with served_diff(call, target.api / "git" / "commits" / f"{commit.sha}.diff") as spool:
        report = await diff_report(call, f"{target} commit {commit.sha}", spool, glob, [message])
    return report.about(target, commit.sha, ref=commit.sha)


@tool(title="Compare two refs", scope="commit", replaces=["GET R/compare/*"], links=Takes(LinkKind.COMPARISON))
async def compare_commits(
    call: Call, base: str, head: str, repo: RepoName = "", diff: bool = False, glob: Glob = ""
) -> Report:
    """What head has that base lacks, like git diff base...head: the commits and changed files, and with diff their
    lines. Good for release notes."""
    target = await call.repo(repo)
    old, new, _ = await together(target.resolve(base), target.resolve(head), target.info())
    mirror = await _mirror_for_comparison(call, target, old.sha, new.sha)
    title = f"{target} {old}...{new}"
    if mirror:
        report = await _by_git(call, mirror, title, old.sha, new.sha, glob, with_lines=diff)
    else:
        report = await _by_api(call, target, title, old.sha, new.sha, glob, with_lines=diff)
    return report.about(target, new.sha, base=old.sha, head=new.sha)


async def _mirror_for_comparison(call: Call, repo: Repo, old: str, new: str) -> Mirror | None:
    """Return a clone, or None to compare through the API. A later page uses the same source as the first."""

    async def is_small_change_in_large_repo() -> bool:
        if (await repo.info()).size <= CHEAP_MIRROR_KIB:
            return False
        commits = await call.gitea.get_pages(Commit, repo.commits(new, beyond=old), count=1)
        return (commits.total or 0) <= MANY_COMMITS

    if call.resumes(FilePosition):
        return None
    if call.resumes(DiffPosition):
        return await open_mirror(call, repo, old, new)
    return await mirror_if_possible(call, repo, old, new, unless=is_small_change_in_large_repo)


async def _by_git(call: Call, mirror: Mirror, title: str, old: str, new: str, glob: str, *, with_lines: bool) -> Report:
    start = await mirror.merge_base(old, new)
    if not start:
        raise unrelated()
    wanted, count, shown = path_filter(glob), 0, []
    async with aclosing(mirror.log_between(old, new, with_files=bool(glob))) as entries:
        async for entry in entries:
            count += 1
            if not glob or any(map(wanted, entry.files)):
                shown.append(Row(entry.line))
            if len(shown) > MOST_COMMITS:
                raise Failure(Code.TOO_LARGE, f"That is over {MOST_COMMITS} commits. Compare refs that are nearer.")
    behind = await mirror.count_commits(old, beyond=new) if start != old else 0
    async with mirror.diff(start, new) as spool:
        return await diff_report(
            call, _counted(title, len(shown), count, behind), spool, glob, shown, with_lines=with_lines
        )


async def _by_api(call: Call, repo: Repo, title: str, old: str, new: str, glob: str, *, with_lines: bool) -> Report:
    ahead = await call.gitea.get_all(Commit, repo.commits(new, beyond=old).where(files=bool(glob)))
    comparison, wanted = Comparison(repo, await merge_base(repo, old, new, ahead), new), path_filter(glob)
    shown = [commit for commit in ahead if not glob or any(map(wanted, commit.paths))]
    behind = (
        await call.gitea.get_pages(Commit, repo.commits(old, beyond=new), count=1) if comparison.old != old else None
    )
    counted = _counted(title, len(shown), len(ahead), (behind.total or behind.seen) if behind else 0)
    opening = lines(*map(commit_line, shown))
    return await comparison_report(call, counted, comparison, glob, opening, with_lines=with_lines)


def _counted(title: str, shown: int, count: int, behind: int) -> str:
    return joined(
        f"{title}: {plural(shown, 'commit')}",
        shown != count and f"of {count}",
        behind and f"(base has {behind} that head lacks)",
        by=" ",
    )
