"""Lists branches and tags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather, skip
from gitea_mcp_py.git.clone import Clone, ListedRef
from gitea_mcp_py.gitea.branches import branches_in_use, find_squashed_branches
from gitea_mcp_py.gitea.client import none_if_unreadable
from gitea_mcp_py.gitea.models import Branch, Release, Repository, Tag
from gitea_mcp_py.gitea.repository import Revision
from gitea_mcp_py.output.report import Row, as_rows
from gitea_mcp_py.output.words import format_day, join_parts, short_sha
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo, RepoOrEverywhere, Report, list_report, tool
from gitea_mcp_py.toolkit.batches import report_each_repository
from gitea_mcp_py.toolkit.clones import open_clone
from gitea_mcp_py.toolkit.parameters import parse_until
from gitea_mcp_py.toolkit.repo_argument import parse_wildcard
from gitea_mcp_py.tools.history.backports import Fix, refs_with
from gitea_mcp_py.tools.history.cherry_pick import PickSource, build_picks, resolve_pick_source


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


async def _list_refs_with_git(
    call: Call, repo: Repo, space: str, contains: str, wanted: RefFilter, *, is_merged: bool
) -> Report:
    """List the branches or tags that contain a commit, or that are merged into the default branch."""
    refs, default, source, obstacles = await gather(
        repo.refs(space),
        repo.resolve(),
        resolve_pick_source(repo, contains) if contains else skip(),
        _obstacles_to_deletion(repo) if is_merged and space == "heads" else skip(),
    )
    if source and source.elsewhere:
        raise Failure(Code.INVALID, f"contains names a change in {source.elsewhere}. Pass that as repo.")
    clone = await open_clone(call, repo, default.sha, *(source.shas if source else ()), refs=refs)
    found = [ref for ref in await clone.list_refs(space) if f"refs/{space}/{ref.name}" in refs]
    remarks = {}
    if source:
        remarks = await refs_with(clone, space, await _fix_of(clone, source), default.sha)
        found = [ref for ref in found if ref.name in remarks]
        found = await _by_release_date(repo, found) if space == "tags" else found
    rows = {
        ref.name: join_parts(f"{ref.name} {short_sha(ref.commit)} {format_day(ref.date)}", remarks.get(ref.name, ""))
        for ref in found
        if wanted(ref)
    }
    head = f"{'Tags' if space == 'tags' else 'Branches'} of {repo}"
    if source:
        head += f" that contain {short_sha(source.sha)}"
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


async def _fix_of(clone: Clone, source: PickSource) -> Fix:
    """Return the commits that a SHA or a pull request stands for."""
    if not (source.pull and source.pull.merged):
        return Fix([source.sha])
    try:
        [pick] = await build_picks(clone, source)
    except Failure as failure:
        if failure.code is not Code.UNSUPPORTED:  # its own commits cannot be told, so its merge stands for them
            raise
        return Fix([source.sha], source.shas[1:])
    is_rebased = pick.after == source.sha and pick.is_a_series
    return Fix([commit.sha for commit in pick.commits] if is_rebased else [source.sha], source.shas[1:])


async def _by_release_date(repo: Repo, tags: Sequence[ListedRef]) -> list[ListedRef]:
    """Sort tags by when they were made. For a lightweight one git has only its commit's date, but a release tells."""
    if len(tags) < 2 or all(tag.is_annotated for tag in tags):
        return list(tags)
    releases = await none_if_unreadable(repo.gitea.get_all(Release, repo.api / "releases"))
    published = {
        release.tag_name: release.published_at for release in releases or () if release.day and not release.draft
    }
    dated = [tag if tag.is_annotated else tag._replace(date=published.get(tag.name) or tag.date) for tag in tags]
    return sorted(dated, key=lambda tag: tag.date)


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
