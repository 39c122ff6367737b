"""Commits and comparisons."""

from gitea_mcp_py.git.patterns import path_filter
from gitea_mcp_py.gitea.http.messages import Refusal
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Commit
from gitea_mcp_py.gitea.trees import clean_path, no_such_path
from gitea_mcp_py.output.budget import Report, lines, quote
from gitea_mcp_py.output.words import clip, day, joined, minute, one_line, plural, short
from gitea_mcp_py.toolkit.app import Call
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.parameters import Glob, Ref, RepoName, Since
from gitea_mcp_py.tools.history.comparison import Comparison, merge_base
from gitea_mcp_py.tools.history.diff_reports import comparison_report, diff_report, served_diff


async def list_commits(
    call: Call, repo: RepoName = "", ref: Ref = "", path: str = "", since: Since = "", limit: int = 50
) -> Report:
    """List commits, newest first, of a ref or of one file or folder. For those since a tag, use compare_commits."""
    target = await call.repo(repo)
    path, moment = clean_path(path), call.since(since)
    revision = await call.revision(target, ref)
    try:
        return await listing(
            call,
            Commit,
            target.commits(revision.sha).where(path=path and f":(literal){path}", since=moment),
            _line,
            head=joined(f"Commits of {target} {revision}", path and f"that touch {one_line(path)}", by=" "),
            # Gitea counts the total without `since`, and ignores it altogether beside `path`.
            tests=[lambda commit: commit.details.committer.date >= moment] if moment else [],
            limit=limit,
        )
    except Refusal as refusal:
        if not refusal.is_absent or not path:
            raise
        raise await no_such_path(target, revision.sha, path, f"{revision} or before") from None


async def get_commit(call: Call, ref: str, repo: RepoName = "", glob: Glob = "") -> Report:
    """Read a commit: its message, and its diff against its first parent."""
    target = await call.repo(repo)
    commit = (await call.revision(target, ref)).commit
    parents, author = [parent.sha for parent in commit.parents], commit.details.author
    served = None if call.position else await served_diff(call, target.api / "git" / "commits" / f"{commit.sha}.diff")
    by = joined(
        f"By {one_line(author.name)} {minute(author.date)}", parents and f"after {' and '.join(map(short, parents))}"
    )
    comparison = Comparison(target, parents[0] if parents else None, commit.sha)
    message = quote(by, commit.details.message.rstrip("\n"))
    return await diff_report(call, f"{target} commit {commit.sha}", served, comparison, glob, [message])


async def compare_commits(
    call: Call, base: str, head: str, repo: RepoName = "", diff: bool = False, glob: Glob = ""
) -> Report:
    """What head has that base lacks, like git diff base...head: the commits and changed files, and with diff their
    lines. Good for release notes."""
    target = await call.repo(repo)
    old, new = await together(call.revision(target, base, "base"), call.revision(target, head, "head"))
    ahead = await call.gitea.all(Commit, target.commits(new.sha, beyond=old.sha).where(files=bool(glob)))
    comparison = Comparison(target, await merge_base(target, old.sha, new.sha, ahead), new.sha)
    wanted = path_filter(glob)
    shown = [commit for commit in ahead if not glob or any(wanted(file.filename) for file in commit.files)]
    title = joined(f"{target} {old}...{new}: {plural(len(shown), 'commit')}", glob and f"of {len(ahead)}", by=" ")
    return await comparison_report(call, title, comparison, glob, lines(*map(_line, shown)), with_lines=diff)


def _line(commit: Commit) -> str:
    author, subject = commit.details.author, commit.details.message.partition("\n")[0].rstrip()
    return f"{short(commit.sha)} {day(author.date)} {one_line(author.name)}: {one_line(clip(subject, 200))}"
