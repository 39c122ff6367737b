"""Commits and comparisons."""

from gitea_mcp_py.git.patterns import path_filter
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.links import CODE_LINKS, LinkKind
from gitea_mcp_py.gitea.models import Commit
from gitea_mcp_py.gitea.trees import clean_path, no_such_path
from gitea_mcp_py.output.report import Report, lines, user_text
from gitea_mcp_py.output.words import clip, day, joined, minute, one_line, plural, short
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.dates import parse_since
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.toolkit.parameters import Glob, Ref, RepoName, Since
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.history.comparison import Comparison, merge_base
from gitea_mcp_py.tools.history.diff_reports import comparison_report, diff_report, served_diff


@tool(title="List commits", scope="commit", replaces=["GET R/commits"], links=Takes(*CODE_LINKS))
async def list_commits(
    call: Call, repo: RepoName = "", ref: Ref = "", path: str = "", since: Since = "", limit: int = 50
) -> Report:
    """List commits, newest first, of a ref or of one file or folder. For those since a tag, use compare_commits."""
    target = await call.repo(repo)
    path, moment = clean_path(path), parse_since(since)
    revision = await target.resolve(ref)
    try:
        report = await listing(
            call,
            Commit,
            target.commits(revision.sha).where(path=f":(literal){path}" if path else None, since=moment),
            _line,
            head=joined(f"Commits of {target} {revision}", path and f"that touch {one_line(path)}", by=" "),
            # Gitea counts the total without `since`, and ignores it altogether beside `path`.
            filters=[lambda commit: commit.details.committer.date >= moment] if moment else [],
            limit=limit,
        )
    except ApiError as error:
        if not error.is_absent or not path:
            raise
        raise await no_such_path(target, revision.sha, path, f"{revision} or before") from None
    return report.about(target, revision.sha, ref=revision.sha, since=moment)


@tool(
    title="Read a commit",
    scope="commit",
    replaces=["GET R/git/commits/*"],
    links=Takes(LinkKind.COMMIT, LinkKind.REF, LinkKind.RELEASE),
)
async def get_commit(call: Call, ref: str, repo: RepoName = "", glob: Glob = "") -> Report:
    """Read a commit: its message, and its diff against its first parent."""
    target = await call.repo(repo)
    commit = (await target.resolve(ref)).commit
    parents, author = [parent.sha for parent in commit.parents], commit.details.author
    served = (
        None if call.is_continued else await served_diff(call, target.api / "git" / "commits" / f"{commit.sha}.diff")
    )
    by = joined(
        f"By {one_line(author.name)} {minute(author.date)}", parents and f"after {' and '.join(map(short, parents))}"
    )
    comparison = Comparison(target, parents[0] if parents else None, commit.sha)
    message = user_text(by, commit.details.message.rstrip("\n"))
    report = await diff_report(call, f"{target} commit {commit.sha}", served, comparison, glob, [message])
    return report.about(target, commit.sha, ref=commit.sha)


@tool(title="Compare two refs", scope="commit", replaces=["GET R/compare/*"], links=Takes(LinkKind.COMPARISON))
async def compare_commits(
    call: Call, base: str, head: str, repo: RepoName = "", diff: bool = False, glob: Glob = ""
) -> Report:
    """What head has that base lacks, like git diff base...head: the commits and changed files, and with diff their
    lines. Good for release notes."""
    target = await call.repo(repo)
    old, new = await together(target.resolve(base), target.resolve(head))
    ahead = await call.gitea.get_all(Commit, target.commits(new.sha, beyond=old.sha).where(files=bool(glob)))
    comparison = Comparison(target, await merge_base(target, old.sha, new.sha, ahead), new.sha)
    wanted = path_filter(glob)
    shown = [commit for commit in ahead if not glob or any(wanted(file.filename) for file in commit.files)]
    title = joined(f"{target} {old}...{new}: {plural(len(shown), 'commit')}", glob and f"of {len(ahead)}", by=" ")
    report = await comparison_report(call, title, comparison, glob, lines(*map(_line, shown)), with_lines=diff)
    return report.about(target, new.sha, base=old.sha, head=new.sha)


def _line(commit: Commit) -> str:
    author, subject = commit.details.author, commit.details.message.partition("\n")[0].rstrip()
    return f"{short(commit.sha)} {day(author.date)} {one_line(author.name)}: {one_line(clip(subject, 200))}"
