"""Lists branches and tags, and creates and deletes branches."""

import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.clone import Clone, ListedRef
from gitea_mcp_py.git.process import GitUnavailable
from gitea_mcp_py.git.remote import RefUpdate, is_http_git_disabled
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Branch, Pull, Repository, Tag
from gitea_mcp_py.gitea.pulls import branches_in_use_upstream, get_pull, parse_pull_number
from gitea_mcp_py.gitea.repository import Repo, Revision, check_ref_name, is_ancestor
from gitea_mcp_py.output.report import Report, Row, as_rows
from gitea_mcp_py.output.words import format_day, join_parts, plural, short_sha
from gitea_mcp_py.toolkit.batches import check_batch_size, report_each_repository
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.clones import empty_clone, open_clone
from gitea_mcp_py.toolkit.listing import list_report
from gitea_mcp_py.toolkit.parameters import Ref, RepoName, RepoOrEverywhere, parse_until
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import create_and_read, differences, result_or_raise, write_and_read

IsInDefault = Callable[[str], Awaitable[bool]]
"""Tells whether the default branch contains a commit."""

MAX_BRANCHES = 100


@dataclass(frozen=True)
class RefFilter:
    part_of_name: str
    until: datetime | None

    def __call__(self, ref: Branch | Tag | ListedRef) -> bool:
        is_old_enough = not (self.until and ref.date and ref.date > self.until)
        return is_old_enough and self.part_of_name in ref.name.casefold()


@tool(title="List branches or tags", toolset="branch", replaces=["GET R/branches|tags"])
async def list_refs(
    call: Call,
    repo: RepoOrEverywhere = "",
    kind: Literal["branch", "tag"] = "branch",
    query: Annotated[str, Field(description="Part of the name")] = "",
    until: Annotated[str, Field(description="Stale: no commit since, e.g. 90d")] = "",
    contains: Annotated[
        str, Field(description="A SHA or #12. Tags come oldest first: the first is its first release")
    ] = "",
    merged: Annotated[bool, Field(description="Only those merged into the default branch")] = False,
) -> Report:
    """List branches or tags, each with its last commit, date and protection."""
    wanted = RefFilter(query.strip().casefold(), parse_until(until))
    model: type[Branch | Tag] = Tag if kind == "tag" else Branch
    space, head = ("tags", "Tags") if kind == "tag" else ("heads", "Branches")
    path = head.lower()

    if many := await parse_wildcard(call.gitea, repo):
        if contains:
            raise Failure(Code.INVALID, "contains names a commit of one repository. Name the repository.")
        report = await report_each_repository(call, head, many, partial(_ref_rows, call, space, wanted, merged))
        return replace(report, is_list=True).with_pins(until=wanted.until)
    target = await call.repo(repo)
    if contains or merged:
        report = await _list_refs_with_git(call, target, space, contains.strip(), wanted, is_merged=merged)
    else:
        line = partial(_ref_line, (await target.info()).default_branch if kind == "branch" else "")
        filters = [wanted] if query or until else []
        report = await list_report(call, model, target.api / path, line, head=f"{head} of {target}", filters=filters)
    return report.with_pins(until=wanted.until)


async def _ref_rows(
    call: Call, space: str, wanted: RefFilter, is_merged: bool, repo: Repo, info: Repository
) -> list[Row]:
    """Return one repository's rows in a list across many."""
    if info.empty or not info.has_code:
        return []
    if is_merged:
        report = await _list_refs_with_git(call, repo, space, "", wanted, is_merged=True)
        return as_rows(*(f"{repo} {row.text}" for row in report.rows))
    refs: Sequence[Branch | Tag]
    if space == "tags":
        refs = await call.gitea.get_all(Tag, repo.api / "tags")
    else:
        refs = await call.gitea.get_all(Branch, repo.api / "branches")
    # The default branch of a quiet repository is old, but not stale.
    refs = [ref for ref in refs if wanted(ref) and not (wanted.until and ref.name == info.default_branch)]
    return as_rows(*(f"{repo} {_ref_line(info.default_branch, ref)}" for ref in refs))


async def _with_backports(
    clone: Clone, space: str, commits: Sequence[str], found: list[ListedRef]
) -> tuple[list[ListedRef], dict[str, str]]:
    """Add the refs that have only a backport of a commit. Return all the refs, and a remark for each of those."""
    picks = await clone.cherry_picks_of(commits) if commits else []
    if not picks:
        return found, {}
    with_original = {ref.name for ref in found}
    found = await clone.list_refs(space, contains=[commits[0], *picks])
    return found, {ref.name: "as a backport" for ref in found if ref.name not in with_original}


async def _list_refs_with_git(
    call: Call, repo: Repo, space: str, contains: str, wanted: RefFilter, *, is_merged: bool
) -> Report:
    """List the branches or tags that contain a commit, or that are merged into the default branch."""
    refs, default, commits, obstacles = await gather(
        repo.refs(space),
        repo.resolve(),
        _resolve_commit_or_pull(repo, contains),
        _obstacles_to_deletion(repo) if is_merged and space == "heads" else skip(),
    )
    clone = await open_clone(call, repo, default.sha, *commits, refs=refs)
    found = [ref for ref in await clone.list_refs(space, contains=commits[:1]) if f"refs/{space}/{ref.name}" in refs]
    found, remarks = await _with_backports(clone, space, commits, found)
    rows = {
        ref.name: join_parts(f"{ref.name} {short_sha(ref.commit)} {format_day(ref.date)}", remarks.get(ref.name, ""))
        for ref in found
        if wanted(ref)
    }
    head = f"{'Tags' if space == 'tags' else 'Branches'} of {repo}"
    if commits:
        head += f" that contain {short_sha(commits[0])}"
    if is_merged:
        merged = await _merged_refs(clone, space, found, default)
        rows = {
            name: join_parts(rows[name], merged[name], (obstacles or {}).get(name, ""))
            for name in rows
            if name in merged
        }
        head += f" merged into {default.name}"
    if space == "tags":
        head += " (oldest first)"
    return Report(f"{head}: {len(rows)}", as_rows(*rows.values()), is_list=True).with_source(repo, default.sha)


async def _merged_refs(clone: Clone, space: str, refs: Sequence[ListedRef], default: Revision) -> dict[str, str]:
    """Return the names of the refs that are merged, each with a remark if it was squashed or rebased."""

    async def is_in_default(sha: str) -> bool:
        return not await clone.missing_commits([sha]) and await clone.is_ancestor(sha, default.sha)

    repo = clone.remote.repo
    merged = {ref.name: "" for ref in await clone.list_refs(space, merged_into=default.sha)}
    if tips := {ref.name: ref.commit for ref in refs if ref.name not in merged}:
        by_pull = await find_squashed_branches(repo, tips, await repo.refs("pull"), is_in_default)
        merged |= {name: f"by #{number}" for name, number in by_pull.items()}
    if space == "heads":
        merged.pop(default.name, None)
    return merged


async def _resolve_commit_or_pull(repo: Repo, given: str) -> list[str]:
    """Return the commit that a SHA or `#12` stands for, followed by any other that a backport may name instead."""
    if not given:
        return []
    if number := parse_pull_number(given):
        pull, heads = await gather(get_pull(repo, number), repo.refs(f"pull/{number}/head"))
        return [pull.merge_commit_sha, *heads.values()] if pull.merged else [pull.head.sha]
    return [(await repo.resolve(given)).sha]


async def _obstacles_to_deletion(repo: Repo) -> dict[str, str]:
    """Return a remark for each branch that delete_branches would refuse although it is merged."""
    branches, in_use = await gather(repo.gitea.get_all(Branch, repo.api / "branches"), branches_in_use(repo))
    remarks = {name: f"used by the open #{number}" for name, number in in_use.items()}
    return remarks | {branch.name: "protected" for branch in branches if branch.protected}


def _ref_line(default_branch: str, ref: Branch | Tag) -> str:
    line = join_parts(ref.name, short_sha(ref.sha), format_day(ref.date) if ref.date else "", by=" ")
    if isinstance(ref, Tag):
        return line
    return join_parts(
        line,
        "default" if ref.name == default_branch else "",
        "protected" if ref.protected else "",
        "you cannot push" if ref.protected and not ref.user_can_push else "",
    )


@tool(
    title="Create a branch",
    toolset="branch",
    effect=Effect.ADDS,
    replaces=["POST R/branches"],
    links=Takes(LinkKind.REF, LinkKind.COMMIT, LinkKind.RELEASE, ref="from_ref"),
)
async def create_branch(call: Call, branch: str, repo: RepoName = "", from_ref: Ref = "") -> str:
    """Create a branch. To create one and commit to it, commit_files with new_branch is enough."""
    target = await call.repo(repo)
    branch = check_ref_name("branch", branch)
    _, start, existing = await gather(
        target.require_writable("branches"), target.resolve(from_ref), target.find_clashing_ref("heads", branch)
    )
    if existing:
        raise Failure(Code.CONFLICT, f"{branch} already exists, at {short_sha(existing)}. Choose another name.")
    wanted = {"new_branch_name": branch, "old_ref_name": start.sha}
    made = await create_and_read(
        call.gitea.post(Branch, target.api / "branches", wanted),
        lambda echo: target.get_branch(echo.name),
        lambda: target.find_branch(branch),
    )
    return result_or_raise(
        f"Created {made.name} in {target} from {start} {target.link('src', 'branch', made.name)}",
        differences(commit=(start.sha, made.sha)),
    )


@tool(
    title="Delete branches",
    toolset="branch",
    effect=Effect.CHANGES,
    replaces=["DELETE R/branches/**"],
    links=Takes(LinkKind.REF, ref="branches"),
)
async def delete_branches(call: Call, branches: Sequence[str], repo: RepoName = "", unmerged: bool = False) -> str:
    """Delete branches, all or none. Refuses the default one, protected ones, those of open pull requests and, without
    unmerged, those not merged. list_refs with merged finds them."""
    target = await call.repo(repo)
    names = list(dict.fromkeys(name.strip().removeprefix("refs/heads/") for name in branches))
    check_batch_size(names, MAX_BRANCHES, "branches")
    found, has_no_git = await gather(
        require_deletable(target, names, may_be_unmerged=unmerged), is_http_git_disabled(target)
    )

    left, error = await write_and_read(
        _delete(call, target, found, has_no_git=has_no_git), lambda: target.refs("heads")
    )
    gone = [branch for branch in found if f"refs/heads/{branch.name}" not in left]
    head = f"Deleted {plural(len(gone), 'branch', 'branches')} of {target}. create_branch with from_ref restores one."
    done = join_parts(head, *(f"{branch.name} {branch.sha}" for branch in gone), by="\n")
    return result_or_raise(
        done, [f"deleting {branch.name}" for branch in found if branch not in gone], error, changed_anything=bool(gone)
    )


async def require_deletable(repo: Repo, names: Sequence[str], *, may_be_unmerged: bool) -> list[Branch]:
    """Return the branches with these names, or raise with the reason for each that must not be deleted."""
    _, found, default, in_use, pull_refs = await gather(
        repo.require_writable("branches"),
        gather_all(map(repo.get_branch, names)),
        repo.resolve(),
        branches_in_use(repo),
        skip() if may_be_unmerged else repo.refs("pull"),
    )
    not_merged = set() if pull_refs is None else await _unmerged_branches(repo, found, default.sha, pull_refs)
    obstacles = [_why_not_deletable(branch, default.name, in_use, not_merged) for branch in found]
    if any(obstacles):
        raise Failure(Code.CONFLICT, join_parts("Nothing was deleted.", *obstacles, by="\n"))
    return found


async def branches_in_use(repo: Repo) -> dict[str, int]:
    """Return the number of an open pull request for each branch that has one. Deleting the branch would close it."""
    try:
        pulls = await repo.gitea.get_all(Pull, (repo.api / "pulls").where(state="open"))
    except ApiError:
        if (await repo.info()).has_pull_requests:
            raise
        return {}
    heads = {pull.head.label: pull.number for pull in pulls if not pull.is_from_fork}
    return {pull.base.ref: pull.number for pull in pulls} | heads | await branches_in_use_upstream(repo)


async def _unmerged_branches(
    repo: Repo, branches: Sequence[Branch], default: str, pull_refs: Mapping[str, str]
) -> set[str]:
    is_in_default = partial(is_ancestor, repo, other=default)
    tips = {branch.name: branch.sha for branch in branches}
    are_in_default, by_pull = await gather(
        gather_all(map(is_in_default, tips.values())), find_squashed_branches(repo, tips, pull_refs, is_in_default)
    )
    return {name for name, is_merged in zip(tips, are_in_default, strict=True) if not is_merged and name not in by_pull}


def _why_not_deletable(branch: Branch, default: str, in_use: Mapping[str, int], not_merged: Collection[str]) -> str:
    if branch.name == default:
        return f"{branch.name} is the default branch."
    if branch.protected:
        return f"{branch.name} is protected."
    if branch.name in in_use:
        return f"{branch.name} is used by the open #{in_use[branch.name]}."
    if branch.name in not_merged:
        advice = "Set unmerged in delete_branches only if the user wants to lose its commits."
        return f"{branch.name} is not merged into {default}. {advice}"
    return ""


async def _delete(call: Call, repo: Repo, branches: Sequence[Branch], *, has_no_git: bool) -> None:
    """Delete the branches with one push if possible.

    Unlike the API, a push is atomic and fails if a branch has moved.
    """
    if not has_no_git:
        with suppress(GitUnavailable):
            async with empty_clone(call, repo) as clone:
                await clone.push([RefUpdate(branch.name, branch.sha, "") for branch in branches])
            return
    for branch in branches:
        if (await repo.get_branch(branch.name)).sha != branch.sha:
            raise Failure(Code.CONFLICT, f"Someone pushed to {branch.name} meanwhile, so it was kept.")
        await repo.gitea.write("DELETE", (repo.api / "branches").below(branch.name))


async def find_squashed_branches(
    repo: Repo, tips: Mapping[str, str], pull_refs: Mapping[str, str], is_in_default: IsInDefault
) -> dict[str, int]:
    """Return the branches that were merged by a squash or a rebase, each with the number of its pull request."""
    by_head = defaultdict(list)
    for ref, sha in pull_refs.items():
        if ref.endswith("/head") and sha in tips.values():
            by_head[sha].append(int(ref.split("/")[2]))
    numbers = [(sha, number) for sha, found in by_head.items() for number in found]

    async def is_merged(number: int) -> bool:
        pull = await repo.gitea.get_or_none(Pull, repo.api / "pulls" / number)
        return pull is not None and pull.merged and await is_in_default(pull.merge_commit_sha)

    merged = dict(itertools.compress(numbers, await gather_all(is_merged(number) for _, number in numbers)))
    return {name: merged[sha] for name, sha in tips.items() if sha in merged}
