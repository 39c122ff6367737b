"""The branch that the user has checked out: its name on the server, its pull request, and whether it is pushed."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.config.local_branch import (
    LocalHead,
    OwnCommits,
    count_unpushed,
    local_head,
    other_worktrees,
    own_commits,
    push_url,
)
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.checkout_remotes import repositories_of_checkout, repository_of_remote
from gitea_mcp_py.gitea.lasting import has_known_role
from gitea_mcp_py.gitea.models import Branch, Pull, Repository
from gitea_mcp_py.gitea.pulls import as_merged, find_open_pull, find_pull_between, pulls_with_heads
from gitea_mcp_py.gitea.repository import Repo, is_ancestor
from gitea_mcp_py.output.choices import is_among, is_same_name
from gitea_mcp_py.output.words import list_some, plural, short_sha
from gitea_mcp_py.toolkit.call import Call

HEAD = re.compile(r"HEAD((?:[~^]\d*)*)")
PULL_HEAD = re.compile(r"refs/pull/(\d+)/head")


@dataclass(frozen=True)
class CurrentBranch:
    repo: Repo
    """The repository that the branch is pushed to, which may be a fork."""
    folder: Path
    local: LocalHead
    pushed: Branch | None = None
    pull: Pull | None = None
    """The pull request that has its commits, if no branch does."""

    def __str__(self) -> str:
        return self.local.branch or f"the detached HEAD {short_sha(self.local.sha)}"

    async def unpushed_count(self) -> int:
        sha = self.pushed.sha if self.pushed else ""
        sha = self.pull.head.sha if self.pull else sha
        return 0 if sha == self.local.sha else await asyncio.to_thread(count_unpushed, self.folder, sha)

    async def require_pushed(self) -> str:
        """Return the ref that stands for HEAD on the server, with a remark on any commits that it lacks."""
        if not self.local.branch and await self.repo.find_commit(self.local.sha):
            return self.local.sha
        ref = self.pushed.name if self.pushed else ""
        if not (ref := self.pull.head.sha if self.pull else ref):
            reason = f"The checkout is on {self}, which {self.repo} does not have. Push it first"
            if self.local.branch and await self.repo.find_branch(self.local.branch):
                reason = f"The branch {self} of {self.repo} has none of your commits. Push yours under another name"
            raise Failure(Code.NOT_FOUND, f"{reason}, or name another ref.")
        if count := await self.unpushed_count():
            self.repo.gitea.journal.remark(f"This does not cover {plural(count, 'unpushed commit')} of your {self}.")
        return ref

    async def find_pull(self) -> Pull | None:
        """Return the branch's pull request, which is in the parent repository if this one is a fork."""
        info = await self.repo.info()
        if not self.pushed or (self.pushed.name == info.default_branch and not info.parent):
            return self.pull
        homes = await _with_parent(self.repo)
        pulls = await gather_all(find_open_pull(home, self.repo, self.pushed.name) for home in homes)
        return next(filter(None, pulls), None)


async def current_branch(call: Call, repo: Repo) -> CurrentBranch | None:
    """Return the branch of the user's checkout of this repository or of their fork of it. None without a checkout."""
    workspace = await call.caller.workspace()
    for folder in workspace.folders:
        remotes, local, worktrees = await gather(
            repositories_of_checkout(call.gitea, folder),
            asyncio.to_thread(local_head, folder),
            asyncio.to_thread(other_worktrees, folder),
        )
        if not local or not is_among(repo.full_name, remotes.values()):
            continue
        guess = f"{local.branch or 'HEAD'} is only a guess at your branch"
        if workspace.doubt:
            _handle_doubt(call, f"{guess}, since {workspace.doubt}.")
        if worktrees:
            _handle_doubt(call, f"{guess}, since other worktrees are on {list_some(worktrees, 10)}.")
        return await _Finder(repo, folder, local, remotes).find()
    return None


async def current_pull(call: Call, repo: Repo) -> tuple[Repo, int]:
    """Return the repository and number of the current branch's pull request, or raise."""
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
    if branch.pushed and is_write and list(suffixes) == ["head"]:
        return {"head": f"{branch.repo.owner}:{branch.pushed.name}"}
    raise Failure(Code.INVALID, f"Your {branch} is in {branch.repo}. Pass that as repo.")


def _handle_doubt(call: Call, doubt: str) -> None:
    if call.writes:
        raise Failure(Code.INVALID, f"Nothing was written: {doubt} Name the branch.")
    call.journal.remark(doubt)


async def _with_parent(repo: Repo) -> list[Repo]:
    """Return the repositories in which a branch of this one may have a pull request."""
    parent = (await repo.info()).parent
    return [Repo(repo.gitea, parent), repo] if parent and repo.gitea.policy.allows(parent) else [repo]


@dataclass(frozen=True)
class _Finder:
    """Finds a local branch on the server. Its name alone proves nothing, since a colleague may have chosen it too."""

    repo: Repo
    folder: Path
    local: LocalHead
    remotes: Mapping[str, str]

    async def find(self) -> CurrentBranch:
        local = self.local
        own, tracked, for_pushes = await gather(
            asyncio.to_thread(own_commits, self.folder, local),
            self._repository_of(local.remote),
            self._repository_of(local.push_remote or local.remote or "origin", for_pushes=True),
        )
        upstream = (tracked, local.upstream.removeprefix("refs/heads/"))
        places = [
            *((name, local.branch) for name in (for_pushes, tracked, *self.remotes.values())),
            *([upstream] if local.upstream.startswith("refs/heads/") else []),
            *((self.remotes.get(remote, ""), name) for remote, name in own.pushed_as),
        ]
        for full_name, name in dict.fromkeys(places) if local.branch else ():
            source = await self._if_related(full_name)
            _, branch = await gather(source.info(), source.find_branch(name)) if source else (None, None)
            if source and branch and await self._is_mine(source, branch, own, is_tracked=(full_name, name) == upstream):
                return CurrentBranch(source, self.folder, local, branch)
        pull = await self._find_pull(own, await self._if_related(tracked))
        home = Repo(self.repo.gitea, pull.base.repository) if pull else self.repo
        return CurrentBranch(home, self.folder, local, pull=pull)

    async def _repository_of(self, remote: str, *, for_pushes: bool = False) -> str:
        if remote in self.remotes and not for_pushes:
            return self.remotes[remote]
        url = await asyncio.to_thread(push_url, self.folder, remote)
        name = await repository_of_remote(self.repo.gitea, self.folder, url) if ":" in url else None
        return name or ""

    async def _if_related(self, full_name: str) -> Repo | None:
        """Return a repository if it is the one that was asked about, or a fork of it."""
        if is_same_name(full_name, self.repo.full_name):
            return self.repo
        if not full_name or not self.repo.gitea.policy.allows(full_name):
            return None
        other = Repo(self.repo.gitea, full_name)
        info = await other.gitea.get_or_none(Repository, other.api)
        return Repo.known(other.gitea, info) if info and is_same_name(info.parent, self.repo.full_name) else None

    async def _is_mine(self, source: Repo, branch: Branch, own: OwnCommits, *, is_tracked: bool) -> bool:
        """Return whether the local branch tracks this one as its namesake, or whether this one holds its commits."""
        local = self.local
        if branch.name == local.branch:
            if is_tracked or branch.sha == local.sha or branch.name == (await source.info()).default_branch:
                return True
            return await _holds_any(source, branch.sha, [*own.made_here, *own.only_here[-1:]])
        # A branch may track the one that it only began from, and its commits may have been merged into that.
        is_likely = await _holds_any(source, branch.sha, own.made_here) if own.made_here else is_tracked
        return is_likely and not await has_known_role(source, branch.name)

    async def _find_pull(self, own: OwnCommits, tracked: Repo | None) -> Pull | None:
        """Return the pull request that was checked out, or whose branch this was before that was deleted."""
        local, commits = self.local, [*own.made_here, *own.only_here]
        if tracked and (found := PULL_HEAD.fullmatch(local.upstream)):
            return await tracked.gitea.get_or_none(Pull, tracked.api / "pulls" / found[1])
        for home in await _with_parent(self.repo):
            base = (await home.info()).default_base
            by_head, by_name = await gather(
                pulls_with_heads(home, {local.sha, *commits}),
                find_pull_between(home, base, tracked or self.repo, local.branch) if local.branch else skip(),
            )
            for pull in sorted(by_head, key=lambda pull: (pull.head.sha != local.sha, pull.state != "open")):
                is_checked_out = pull.head.sha == local.sha and not own.has_a_twin
                is_only_started_from = pull.merged and bool(local.branch) and local.sha not in commits
                if pull.head.label == local.branch or (is_checked_out and not is_only_started_from):
                    return pull
            # Its head may have moved on the server, as an update before its merge moves it.
            by_name = await as_merged(home, by_name) if by_name and by_name.merged else by_name
            if by_name and await _holds_any(home, by_name.head.sha, [*own.made_here, *own.only_here[-1:]]):
                return by_name
        return None


async def _holds_any(repo: Repo, tip: str, commits: Sequence[str]) -> bool:
    return tip in commits or any(await gather_all(is_ancestor(repo, sha, tip) for sha in dict.fromkeys(commits)))
