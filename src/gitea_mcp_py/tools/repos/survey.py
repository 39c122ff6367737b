"""What get_repo shows of many repositories at once: the health of each, or who has access."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.access import access_to, deploy_keys_of
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.trees import list_folder
from gitea_mcp_py.output.report import Row
from gitea_mcp_py.output.words import format_day, join_parts, list_some, plural, quote_name
from gitea_mcp_py.session.audiences import Audience, audience_of
from gitea_mcp_py.toolkit import Call, Repo, Report
from gitea_mcp_py.toolkit.batches import report_each_repository
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard
from gitea_mcp_py.tools.ci.verdict import verdict_on_commit

LICENSE_FILE = re.compile(r"(?i)(un)?licen[cs]es?\b.*|copying\b.*")
READERS = {Audience.GRANTED: "private", Audience.SIGNED_IN: "open to signed-in users", Audience.ANYONE: "public"}


async def describe_readers(repo: Repo) -> str:
    """Say who can read a repository's code. That also depends on its owner, on the site and on its Public Access."""
    return READERS[await audience_of(repo.gitea, repo.place())]


def describe_visibility(info: Repository) -> str:
    """Say who can read a repository, as far as a list of them tells."""
    if info.private or info.internal:
        return READERS[Audience.GRANTED]
    return READERS[Audience.SIGNED_IN if info.owner_visibility == "limited" else Audience.ANYONE]


async def report_health(call: Call, where: RepoWildcard) -> Report:
    return replace(await report_each_repository(call, "Overview", where, _health_row), is_list=True)


async def _health_row(repo: Repo, info: Repository) -> list[Row]:
    readers, code = await gather(describe_readers(repo), _describe_code(repo, info))
    facts = [
        readers,
        "archived" if info.archived else "",
        "mirror" if info.mirror else "",
        *code,
        plural(info.open_issues_count, "open issue") if info.open_issues_count else "",
        plural(info.open_pr_counter, "open PR") if info.open_pr_counter else "",
    ]
    return [Row(f"{repo}: {join_parts(*facts)}")]


async def _describe_code(repo: Repo, info: Repository) -> list[str]:
    """Describe the default branch: its checks, its protection, its licence and its last commit."""
    if info.empty:
        return ["empty"]
    if not info.has_code:
        return ["no code"]
    branch, revision = await gather(
        repo.get_branch(info.default_branch), repo.resolve(f"refs/heads/{info.default_branch}")
    )
    verdict, licence = await gather(verdict_on_commit(repo, revision), _describe_licence(repo, info, revision.sha))
    failed = [check.name for check in verdict.checks if check.failed]
    checks = f"CI {verdict}".partition(" (")[0] if verdict.checks or verdict.unseen else "no CI"
    return [
        f"{branch.name} {'protected' if branch.protected else 'not protected'}",
        f"CI failing ({list_some(failed, 3)})" if failed else checks,
        licence,
        f"last commit {format_day(revision.commit.details.committer.date)}",
    ]


async def _describe_licence(repo: Repo, info: Repository, commit: str) -> str:
    """Name the licence. Only Gitea from 1.23 detects it, and only some time after a push, so the files count too."""
    if info.licenses:
        return f"licence {' and '.join(info.licenses)}"
    names = [entry.path for entry in await list_folder(repo, commit, "") or () if LICENSE_FILE.fullmatch(entry.path)]
    return "licence file" if names else "no licence"


async def report_access(call: Call, where: Repo | RepoWildcard) -> Report:
    """Report a line of grants for each repository. The members of each team are listed once, at the top."""
    members: dict[str, Sequence[str] | None] = {}

    async def access_row(repo: Repo, _: Repository) -> list[Row]:
        names: defaultdict[str, list[str]] = defaultdict(list)
        grants, keys, readers = await gather(access_to(repo), deploy_keys_of(repo), describe_readers(repo))
        for grant in grants:
            if grant.team:
                members[f"{repo.owner}/{grant.team}"] = grant.logins
            holder = f"team {grant.team}" if grant.team else f"@{''.join(grant.logins or ())} directly"
            further = f" ({grant.further_rights})" if grant.further_rights else ""
            names["no code" if grant.level == "none" else grant.level].append(holder + further)
        for key in keys:
            names["read" if key.read_only else "write"].append(f"deploy key {quote_name(key.title)}")
        levels = "; ".join(f"{level}: {', '.join(holders)}" for level, holders in names.items())
        return [Row(f"{repo} {levels}{'' if readers == READERS[Audience.GRANTED] else f'; and it is {readers}'}")]

    if isinstance(where, Repo):
        report = Report(f"Access to {where}", await access_row(where, await where.info())).with_source(where.place())
    else:
        report = await report_each_repository(call, "Access", where, access_row)
    at = report.rows[0].at if report.rows else None
    teams = [Row(f"Team {team}: {_describe_members(logins)}", at=at) for team, logins in sorted(members.items())]
    return replace(report, rows=[*teams, *report.rows], is_list=True)


def _describe_members(logins: Sequence[str] | None) -> str:
    if logins is None:
        return "Gitea shows its members only to them and to the owners"
    return " ".join(f"@{login}" for login in logins) or "no members"
