"""The branch that the user has checked out: its name on the server, its pull request, and whether it is pushed."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.config.workspace import LocalHead, count_unpushed, local_head, remote_urls
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Branch, Pull, Repository
from gitea_mcp_py.gitea.pulls import find_open_pull, is_long_lived
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import repositories_at
from gitea_mcp_py.output.choices import is_among, is_same_name
from gitea_mcp_py.output.words import plural, short_sha
from gitea_mcp_py.toolkit.call import Call

HEAD = re.compile(r"HEAD((?:[~^]\d*)*)")


@dataclass(frozen=True)
class CurrentBranch:
    repo: Repo
    """The repository that the branch is pushed to, which may be a fork."""
    folder: Path
    local: LocalHead
    pushed: Branch | None

    def __str__(self) -> str:
        return self.local.branch or f"the detached HEAD {short_sha(self.local.sha)}"

    async def unpushed_count(self) -> int:
        if self.pushed and self.pushed.sha == self.local.sha:
            return 0
        return await asyncio.to_thread(count_unpushed, self.folder, self.pushed.sha if self.pushed else "")

    async def require_pushed(self) -> str:
        """Return the ref that stands for HEAD on the server, with a remark on any commits that it lacks."""
        if not self.local.branch and await self.repo.find_commit(self.local.sha):
            return self.local.sha
        if not self.pushed:
            raise Failure(
                Code.NOT_FOUND,
                f"The checkout is on {self}, which {self.repo} does not have. Push it first, or name another ref.",
            )
        if count := await self.unpushed_count():
            self.repo.gitea.journal.remark(f"This does not cover {plural(count, 'unpushed commit')} of your {self}.")
        return self.pushed.name

    async def find_pull(self) -> Pull | None:
        """Return the branch's open pull request, which is in the parent repository if this one is a fork."""
        info = await self.repo.info()
        if not self.pushed or (self.pushed.name == info.default_branch and not info.parent):
            return None
        parents = (
            [Repo(self.repo.gitea, info.parent)] if info.parent and self.repo.gitea.policy.allows(info.parent) else []
        )
        pulls = await gather_all(find_open_pull(repo, self.repo, self.pushed.name) for repo in (*parents, self.repo))
        return next(filter(None, pulls), None)


async def current_branch(call: Call, repo: Repo) -> CurrentBranch | None:
    """Return the branch of the user's checkout of this repository or of their fork of it. None without a checkout."""
    workspace = await call.caller.workspace()
    for folder in workspace.folders:
        remotes = await repositories_at(call.gitea, await asyncio.to_thread(remote_urls, folder))
        names = [name for name in dict.fromkeys(remotes.values()) if call.gitea.policy.allows(name)]
        if not is_among(repo.full_name, names) or not (local := await asyncio.to_thread(local_head, folder)):
            continue
        if workspace.doubt:
            _handle_doubt(call, f"{local.branch or 'HEAD'} is only a guess at your branch, since {workspace.doubt}.")
        sources = [Repo(call.gitea, name) for name in names]
        for source in sources if local.branch else ():
            is_related = is_same_name(source.full_name, repo.full_name) or await _is_fork_of(source, repo)
            if is_related and (pushed := await _find_pushed_branch(source, local)):
                return CurrentBranch(source, folder, local, pushed)
        return CurrentBranch(repo, folder, local, None)
    return None


async def current_pull(call: Call, repo: Repo) -> tuple[Repo, int]:
    """Return the repository and number of the current branch's open pull request, or raise."""
    branch = await current_branch(call, repo)
    if not branch:
        raise Failure(Code.INVALID, f"Give number: there is no checkout of {repo} here to take a branch from.")
    _, pull = await gather(branch.require_pushed(), branch.find_pull())
    if not pull:
        raise Failure(Code.NOT_FOUND, f"Your {branch} has no open pull request. Give number, or open one.")
    return Repo(call.gitea, pull.base.repository), pull.number


async def replace_head(call: Call, arguments: Mapping[str, Any], ref_names: Sequence[str]) -> dict[str, Any]:
    """Put the current branch in place of HEAD in each argument that takes a ref, or else the default branch."""
    found = {name: HEAD.fullmatch(arguments.get(name, "").strip()) for name in ref_names}
    suffixes = {name: match[1] for name, match in found.items() if match}
    if not suffixes:
        return dict(arguments)
    given = arguments.get("repo", "")
    repo = await call.repo("" if given.strip().endswith("*") else given)
    if branch := await current_branch(call, repo):
        ref = await branch.require_pushed()
        if branch.repo.full_name.lower() != repo.full_name.lower():
            return {**arguments, **_as_refs_in_parent(branch, suffixes, is_write=call.writes)}
    else:
        ref = (await repo.info()).default_branch
        call.journal.remark(f"HEAD is the default branch {ref}, since there is no checkout of {repo} here.")
    return {**arguments, **{name: ref + suffix for name, suffix in suffixes.items()}}


def _as_refs_in_parent(branch: CurrentBranch, suffixes: Mapping[str, str], *, is_write: bool) -> dict[str, str]:
    """Return the arguments for a branch that lives in the user's fork: only a pull request's head can name it."""
    assert branch.pushed
    if is_write and list(suffixes) == ["head"]:
        return {"head": f"{branch.repo.owner}:{branch.pushed.name}"}
    raise Failure(Code.INVALID, f"Your {branch} is in the fork {branch.repo}. Pass that as repo.")


def _handle_doubt(call: Call, doubt: str) -> None:
    if call.writes:
        raise Failure(Code.INVALID, f"Nothing was written: {doubt} Name the branch.")
    call.journal.remark(doubt)


async def _is_fork_of(source: Repo, repo: Repo) -> bool:
    info = await source.gitea.get_or_none(Repository, source.api)
    return info is not None and is_same_name(info.parent, repo.full_name)


async def _find_pushed_branch(repo: Repo, local: LocalHead) -> Branch | None:
    """Return the branch on the server, under its own or its upstream's name. `develop` is only where it began."""
    info, branch = await gather(repo.info(), repo.find_branch(local.branch))
    if branch or not local.upstream:
        return branch
    upstream = await repo.find_branch(local.upstream)
    return upstream if upstream and not is_long_lived(upstream, info) else None
