"""Asks git what is checked out in a folder, where that branch goes, and which commits are its own."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gitea_mcp_py.config.workspace import run_git

RECENT_COMMITS = 5
MADE_HERE = re.compile(r"(commit|cherry-pick|revert|am)\b")
"""How the reflog describes a commit that was made on a branch, as opposed to one that it was only moved to."""


class LocalHead(NamedTuple):
    sha: str
    branch: str = ""
    """Empty if HEAD is detached."""
    remote: str = ""
    """The name or address of the remote that the branch tracks."""
    upstream: str = ""
    """The full name of the ref that it tracks there."""
    push_remote: str = ""


class OwnCommits(NamedTuple):
    made_here: Sequence[str]
    """The last commits that were made on the branch, newest first, even if they have since been amended."""
    only_here: Sequence[str]
    """The commits that no branch of another name has, newest first."""
    pushed_as: Sequence[tuple[str, str]]
    """Each remote and branch that was last seen at a commit that was made here."""
    has_a_twin: bool
    """Whether another local branch is at the same commit."""


def local_head(folder: Path) -> LocalHead | None:
    """Return what is checked out in a folder, or None if that is no checkout or has no commit."""
    sha = run_git(folder, "rev-parse", "--verify", "--quiet", "HEAD").strip()
    branch = run_git(folder, "symbolic-ref", "--quiet", "HEAD").strip().removeprefix("refs/heads/")
    if not (sha and branch):
        return LocalHead(sha) if sha else None
    listed = run_git(folder, "config", "--null", "--get-regexp", r"^(branch\..*|remote\.pushdefault)$")
    settings = dict(entry.partition("\n")[::2] for entry in listed.split("\0"))
    remote, upstream, push_remote = (
        settings.get(f"branch.{branch}.{key}", "") for key in ("remote", "merge", "pushremote")
    )
    return LocalHead(sha, branch, remote, upstream, push_remote or settings.get("remote.pushdefault", ""))


def push_url(folder: Path, remote: str) -> str:
    """Return the address that a push goes to. A branch may name an address in place of a remote."""
    if remote in ("", "."):
        return ""
    return run_git(folder, "remote", "get-url", "--push", "--", remote).strip() or remote


def own_commits(folder: Path, local: LocalHead) -> OwnCommits:
    if not local.branch:
        return OwnCommits((), (), (), has_a_twin=False)
    reflog = run_git(folder, "reflog", "show", "--format=%H %gs", f"refs/heads/{local.branch}", "--").splitlines()
    made_here = [sha for sha, _, action in (line.partition(" ") for line in reflog) if MADE_HERE.match(action)]
    since_reset = {line.partition(" ")[0] for line in itertools.takewhile(lambda line: " reset: " not in line, reflog)}
    since_reset &= set(made_here)
    others = [f"--exclude={local.branch}", "--branches", f"--exclude=*/{local.branch}", "--remotes"]
    only_here = run_git(folder, "rev-list", "--max-count=1000", "HEAD", "--not", *others, "--").split()

    listed = run_git(folder, "for-each-ref", "--format=%(objectname) %(refname)", "refs/remotes", "refs/heads")
    refs = [line.split(" ") for line in listed.splitlines()]
    tracking = [ref.split("/", 3)[2:] for sha, ref in refs if sha in since_reset and ref.startswith("refs/remotes/")]
    twins = [ref for sha, ref in refs if sha == local.sha and ref.startswith("refs/heads/")]
    taken = {"HEAD", *(ref.removeprefix("refs/heads/") for _, ref in refs)}  # another local branch owns its namesake
    pushed_as = [(parts[0], parts[1]) for parts in tracking if len(parts) == 2 and parts[1] not in taken]
    return OwnCommits(made_here[:RECENT_COMMITS], only_here, pushed_as, len(twins) > 1)


def other_worktrees(folder: Path) -> list[str]:
    """Name what is checked out in each other worktree of this repository that still exists."""
    entries = [block.splitlines() for block in run_git(folder, "worktree", "list", "--porcelain").split("\n\n")]
    trees = [dict(line.partition(" ")[::2] for line in entry) for entry in entries if entry]
    if len(trees) < 2:
        return []
    here = Path(run_git(folder, "rev-parse", "--show-toplevel").strip()).resolve()
    others = [
        tree for tree in trees if not tree.keys() & {"bare", "prunable"} and Path(tree["worktree"]).resolve() != here
    ]
    return [tree.get("branch", "").removeprefix("refs/heads/") or tree.get("HEAD", "")[:10] for tree in others]


def count_unpushed(folder: Path, pushed_sha: str) -> int:
    """Count the commits of HEAD that a commit on the server lacks. If that is unknown here, ask the last fetch."""
    count = run_git(folder, "rev-list", "--count", f"{pushed_sha}..HEAD") if pushed_sha else ""
    return int(count or run_git(folder, "rev-list", "--count", "HEAD", "--not", "--remotes") or 0)
