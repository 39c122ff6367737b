"""A bare copy of a repository, in which plain git reads commits, and works out what a change should give."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lab.server import GIT_ENVIRONMENT

PLAIN, EXECUTABLE = "100644", "100755"
# The time is fixed, so that one seed gives the same commits in every run.
COMMITTER = b"committer Owner <owner@example.com> 1700000000 +0000\n"


class File(NamedTuple):
    data: bytes
    mode: str = PLAIN


Files = Mapping[str, File]


@dataclass(frozen=True)
class Commit:
    sha: str
    files: Files = field(repr=False)


@dataclass(frozen=True)
class PredictedCommit(Commit):
    """Stands for a commit that the server should make. The real one has the same files, but another SHA."""

    keeps: frozenset[str]
    """Real commits that must be in its history."""
    drops: frozenset[str]
    """Real commits that must not be."""
    messages: tuple[str, ...]


class Merge(NamedTuple):
    files: Files
    conflicts: list[str]


class Mirror:
    def __init__(self, folder: Path, remote: str) -> None:
        self.folder, self.remote = folder, remote
        self._files: dict[str, Files] = {}
        self._blobs: dict[str, bytes] = {}
        folder.mkdir(parents=True)
        self.git("init", "--quiet", "--bare")

    def git(self, *arguments: str, stdin: bytes = b"", statuses: Sequence[int] = (0,)) -> bytes:
        done = subprocess.run(
            ["git", "-c", "maintenance.auto=false", *arguments],
            cwd=self.folder,
            env={**os.environ, **GIT_ENVIRONMENT},
            input=stdin,
            capture_output=True,
        )
        if done.returncode not in statuses:
            raise RuntimeError(f"git {arguments[0]}: {done.stderr.decode(errors='replace')}")
        return done.stdout

    def fetch(self) -> dict[str, Commit]:
        """Fetch every ref, and return the commit of each by its full name."""
        self.git("fetch", "--quiet", "--prune", self.remote, "+refs/*:refs/*")
        listed = self.git("for-each-ref", "--format=%(refname) %(objectname) %(*objectname)").decode()
        return {words[0]: self.commit(words[-1]) for words in map(str.split, listed.splitlines())}

    def push(self, refs: Mapping[str, Commit]) -> None:
        self.git("push", "--quiet", self.remote, *(f"{commit.sha}:{ref}" for ref, commit in refs.items()))

    def commit(self, sha: str) -> Commit:
        return Commit(sha, self.files(sha))

    def files(self, sha: str) -> Files:
        """Return the files of a commit or a tree."""
        if sha not in self._files:
            rows = [row.split(maxsplit=3) for row in self.git("ls-tree", "-rz", sha).decode().split("\0") if row]
            self._read_blobs({blob for _, _, blob, _ in rows} - self._blobs.keys())
            self._files[sha] = {path: File(self._blobs[blob], mode) for mode, _, blob, path in rows}
        return self._files[sha]

    def write(self, files: Files, parents: Sequence[Commit] = (), message: str = "Change files") -> Commit:
        """Make a commit in the mirror alone."""
        script = b"commit refs/scratch\nmark :1\n" + COMMITTER + _data(message.encode())
        for place, parent in enumerate(parents):
            script += f"{'merge' if place else 'from'} {parent.sha}\n".encode()
        script += b"deleteall\n"
        for path, file in files.items():
            script += f"M {file.mode} inline {path}\n".encode() + _data(file.data)
        sha = self.git("fast-import", "--quiet", "--force", stdin=script + b"\nget-mark :1\n").decode().strip()
        self._files[sha] = dict(files)
        return self.commit(sha)

    def predict(
        self, files: Files, parents: Sequence[Commit], message: str = "", without: Commit | None = None
    ) -> PredictedCommit:
        """Return a stand-in for the commit that a call should make, with `without` left out of its history."""
        keeps, messages = set(), [message]
        for parent in parents:
            is_predicted = isinstance(parent, PredictedCommit)
            keeps |= parent.keeps if is_predicted else {parent.sha}
            messages += parent.messages if is_predicted else []
        drops = {without.sha} if without and not self.contains(parents[0].sha, without.sha) else set()
        sha = self.write(files, parents).sha
        return PredictedCommit(sha, dict(files), frozenset(keeps), frozenset(drops), tuple(messages))

    def contains(self, sha: str, ancestor: str) -> bool:
        return not self.git("rev-list", "-1", ancestor, f"^{sha}")

    def merge_base(self, one: Commit, other: Commit) -> Commit:
        return self.commit(self.git("merge-base", one.sha, other.sha).decode().strip())

    def parent(self, commit: Commit) -> Commit:
        return self.commit(self.git("rev-parse", f"{commit.sha}^").decode().strip())

    def recent_changes(self, commit: Commit) -> list[str]:
        """Return the last few commits of a history that have exactly one parent, newest first."""
        return self.git("rev-list", "-3", "--topo-order", "--no-merges", "--min-parents=1", commit.sha).decode().split()

    def messages(self, sha: str, beyond: frozenset[str]) -> str:
        return self.git("log", "--format=%B", sha, *(f"^{old}" for old in beyond)).decode()

    def merge(self, ours: Commit, theirs: Commit) -> Merge:
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree, *conflicts = self.git("merge-tree", *options, ours.sha, theirs.sha, statuses=(0, 1)).decode().split("\0")
        return Merge(self.files(tree), [path for path in conflicts if path])

    def merge_change(self, ours: Files, before: Files, after: Files) -> Merge:
        """Apply the change from `before` to `after` to our files."""
        base = self.write(before)
        return self.merge(self.write(ours, [base], "Ours"), self.write(after, [base], "Theirs"))

    def take_side(self, side: str, ours: File | None, base: File | None, theirs: File | None) -> File | None:
        """Merge one file, and settle each conflict in it for "ours" or "theirs"."""
        if not (ours and theirs):
            return ours if side == "ours" else theirs
        versions = {"ours.txt": ours.data, "base.txt": base.data if base else b"", "theirs.txt": theirs.data}
        for name, data in versions.items():
            (self.folder / name).write_bytes(data)
        mode = theirs.mode if base and base.mode == ours.mode else ours.mode
        return File(self.git("merge-file", "--stdout", f"--{side}", *versions), mode)

    def _read_blobs(self, shas: set[str]) -> None:
        rest = self.git("cat-file", "--batch", stdin="".join(f"{sha}\n" for sha in shas).encode()) if shas else b""
        while rest:
            head, _, rest = rest.partition(b"\n")
            sha, _, size = head.decode().split()
            self._blobs[sha], rest = rest[: int(size)], rest[int(size) + 1 :]


def _data(data: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(data), data)
