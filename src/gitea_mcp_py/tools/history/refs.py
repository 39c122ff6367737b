"""Lists branches and tags."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.git.clone import Clone, ListedRef
from gitea_mcp_py.gitea.branches import branches_in_use, find_squashed_branches
from gitea_mcp_py.gitea.models import Branch, Pull, Repository, Tag
from gitea_mcp_py.gitea.pulls import get_pull, parse_pull_number
from gitea_mcp_py.gitea.repository import Revision
from gitea_mcp_py.output.report import Row, as_rows
from gitea_mcp_py.output.words import format_day, join_parts, short_sha
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo, RepoOrEverywhere, Report, list_report, tool
from gitea_mcp_py.toolkit.batches import report_each_repository
from gitea_mcp_py.toolkit.clones import open_clone
from gitea_mcp_py.toolkit.parameters import parse_until
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard

PULLS_SEARCHED = 300
MERGES_SEARCHED = 20
PICKED = "cherry picked from commit"
PICKED_IN_PART = "cherry picked from part of commit"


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
    clone: Clone, space: str, commits: Sequence[str], default: str, found: list[ListedRef]
) -> tuple[list[ListedRef], dict[str, str]]:
    """Add the refs that have only a backport of a commit. Return all the refs, and the remarks on some."""
    if not commits:
        return found, {}

    async def names_with(shas: Collection[str]) -> set[str]:
        return {ref.name for ref in await clone.list_refs(space, contains=list(shas))} if shas else set()

    original, *heads = commits
    merges = (await clone.merges_that_brought(original, default))[:MERGES_SEARCHED]
    of_whole = [f"{PICKED} {sha}" for sha in (original, *merges)]
    of_whole += [f"{PICKED} {head}, of pull request" for head in heads]
    whole = [*await clone.commits_that_say(of_whole), *await _squashed_backports(clone, [*commits, *merges])]
    parts = await clone.commits_that_say([f"{PICKED_IN_PART} {sha}" for sha in (*commits, *merges)])
    copies = {*whole, *parts, *await clone.commits_that_say([f"{PICKED} {head}" for head in heads])}
    reverts = await clone.commits_that_say([f"This reverts commit {sha}" for sha in (*commits, *copies)])
    with_original, with_whole, with_revert = (
        {ref.name for ref in found},
        await names_with(whole),
        await names_with(reverts),
    )
    picked_again = await names_with([pick for pick in whole if await _follows_all(clone, pick, reverts)])
    found = await clone.list_refs(space, contains=[original, *copies]) if copies else found
    # Where a ref has it in several ways, the fullest is given last.
    how = dict.fromkeys(await names_with(parts), "as a backport of some of its files")
    how |= dict.fromkeys(with_whole, "as a backport") | dict.fromkeys(with_original, "")
    return found, {
        ref.name: join_parts(
            how.get(ref.name, "as a backport of its last commit"),
            "with a revert of it" if ref.name in with_revert else "",
            "and picked again after that" if ref.name in with_revert & picked_again else "",
        )
        for ref in found
    }


async def _follows_all(clone: Clone, commit: str, others: Collection[str]) -> bool:
    """Return whether a commit comes after some of the others, and before none of them."""
    is_later = [await clone.is_ancestor(other, commit) for other in others]
    is_earlier = [await clone.is_ancestor(commit, other) for other in others]
    return any(is_later) and not any(is_earlier)


async def _squashed_backports(clone: Clone, commits: Sequence[str]) -> list[str]:
    """Return the commits that pull requests with a cherry-pick were merged as. A squash drops the line that says so."""
    repo = clone.remote.repo
    refs, original = await gather(
        repo.refs("pull"), repo.gitea.get_or_none(Pull, repo.api / "commits" / commits[0] / "pull")
    )
    heads = sorted((int(ref.split("/")[2]), sha) for ref, sha in refs.items() if ref.endswith("/head"))
    later = [head for head in heads if head[0] > original.number] if original else heads[::-1]
    if len(later) > PULLS_SEARCHED:
        which = (
            f"{PULLS_SEARCHED} pull requests after #{original.number}"
            if original
            else f"newest {PULLS_SEARCHED} pull requests"
        )
        repo.gitea.journal.remark(f"Only the {which} were searched for a backport that was squashed.")
    tips = {sha for _, sha in later[:PULLS_SEARCHED]}
    await clone.with_commits_of(repo, tips)
    picks = await clone.commits_that_say([f"{PICKED} {sha}" for sha in commits], tips)
    undone = await clone.commits_that_say([f"This reverts commit {sha}" for sha in picks], tips)
    with_pick = {*picks.values()} - {*undone.values()}
    pulls = await gather_all(get_pull(repo, number) for number, sha in later if sha in with_pick)
    merged = [pull.merge_commit_sha for pull in pulls if pull.merged]
    return sorted(set(merged).difference(await clone.missing_commits(merged)))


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
    found, remarks = await _with_backports(clone, space, commits, default.sha, found)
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
    return Report(f"{head}: {len(rows)}", as_rows(*rows.values()), is_list=True).with_source(repo.place(), default.sha)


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
