"""Questions to one mirror, and building commits in it."""

import tempfile
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gitea_mcp_py.git.attributes import ATTRIBUTES_FILE
from gitea_mcp_py.git.process import Git
from gitea_mcp_py.git.remote import Remote
from gitea_mcp_py.output.words import decode


class TreeFile(NamedTuple):
    mode: str
    sha: str


class Person(NamedTuple):
    name: str
    email: str
    date: str = ""
    """As git writes it. Empty for now."""

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"


class GitCommit(NamedTuple):
    sha: str
    parents: list[str]
    author: Person
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()


@dataclass(frozen=True)
class Mirror:
    """Every revision that it is given is a full SHA."""

    git: Git
    remote: Remote

    async def lacks(self, commits: Collection[str]) -> list[str]:
        if not commits:
            return []
        found = await self.git.text("cat-file", "--batch-check", stdin="".join(f"{sha}\n" for sha in commits).encode())
        return [line.split()[0] for line in found.splitlines() if line.endswith(" missing")]

    async def refs(self, space: str, *options: str) -> dict[str, str]:
        listed = await self.git.text("for-each-ref", "--format=%(refname) %(objectname)", *options, f"refs/{space}")
        return {name: sha for name, _, sha in (line.rpartition(" ") for line in listed.split("\n") if line)}

    async def has_refs(self, refs: Mapping[str, str] | None) -> bool:
        for space in {name.split("/")[1] for name in refs or ()}:
            wanted = {name: sha for name, sha in (refs or {}).items() if name.startswith(f"refs/{space}/")}
            if await self.refs(space) != wanted:
                return False
        return True

    async def entry(self, tree: str, path: str) -> TreeFile | None:
        listed = await self.git.text("ls-tree", "-z", tree, "--", path)
        return TreeFile(listed.split()[0], listed.split()[2]) if listed else None

    async def top_files(self, commit: str) -> list[str]:
        listed = (await self.git.text("ls-tree", "-z", commit)).split("\0")
        return [entry.partition("\t")[2] for entry in listed if entry.startswith("100")]

    async def history_of(self, commit: str, path: str) -> list[GitCommit]:
        """Return the commits that changed a file, newest first."""
        return await self.commits(commit, paths=[path])

    async def size(self, sha: str) -> int:
        return int(await self.git.text("cat-file", "-s", sha))

    async def read(self, sha: str) -> bytes:
        return (await self.git.run("cat-file", "blob", sha)).stdout

    async def file(self, tree: str, path: str) -> bytes:
        """Empty if there is no such file."""
        entry = await self.entry(tree, path)
        return await self.read(entry.sha) if entry and entry.mode.startswith("100") else b""

    async def commits(self, *revisions: str, paths: Sequence[str] = ()) -> list[GitCommit]:
        shape = "--format=%H%n%P%n%an%n%ae%n%ad%n%B"
        listed = decode((await self.git.run("log", "-z", "--date=raw", shape, *revisions, "--", *paths)).stdout)
        records = [record.split("\n", 5) for record in listed.split("\0") if record]
        return [GitCommit(sha, parents.split(), Person(*author), message) for sha, parents, *author, message in records]

    async def commit(self, sha: str) -> GitCommit:
        return (await self.commits("-1", sha))[0]

    async def tree(self, commit: str) -> str:
        return await self.git.text("rev-parse", f"{commit}^{{tree}}")

    async def merge_base(self, one: str, other: str) -> str:
        """Empty if they have no commit in common."""
        return decode((await self.git.run("merge-base", one, other, may_give=(0, 1))).stdout).strip()

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return (await self.git.run("merge-base", "--is-ancestor", older, newer, may_give=(0, 1))).status == 0

    async def store(self, data: bytes) -> str:
        return await self.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=data)

    async def changed_tree(self, tree: str | None, changes: Mapping[str, TreeFile | None]) -> str:
        """None removes a file. A file takes the place of a folder of its name."""
        absent = TreeFile("0", "0" * len(tree or ""))
        entries = sorted(((blob or absent, path) for path, blob in changes.items()), key=lambda pair: pair[0] != absent)
        listing = b"".join(f"{mode} {sha}\t{path}\0".encode(errors="surrogateescape") for (mode, sha), path in entries)
        with self.scratch() as folder:
            git = self.git.configured(GIT_INDEX_FILE=str(folder / "index"))
            await git.run("read-tree", tree or "--empty")
            await git.run("update-index", "--add", "--replace", "-z", "--index-info", stdin=listing)
            return await git.text("write-tree")

    async def new_commit(
        self, tree: str, parents: Sequence[str], message: str, author: Person, committer: Person
    ) -> str:
        people = {
            "GIT_AUTHOR_NAME": author.name or "unknown",
            "GIT_AUTHOR_EMAIL": author.email,
            "GIT_AUTHOR_DATE": f"@{author.date}" if author.date else "",  # without the @, git refuses an early date
        }
        people |= {"GIT_COMMITTER_NAME": committer.name, "GIT_COMMITTER_EMAIL": committer.email}
        git = self.git.configured(**{name: value for name, value in people.items() if value or "EMAIL" in name})
        options = [word for parent in parents for word in ("-p", parent)]
        return await git.text("commit-tree", *options, tree, stdin=f"{message.strip()}\n".replace("\0", "").encode())

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(".draft", dir=self.git.folder.parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    @asynccontextmanager
    async def with_attributes(self, commit: str, more: bytes = b"") -> AsyncIterator[Git]:
        """A bare repository reads no .gitattributes by itself. This gives it the one at the commit's top."""
        with self.scratch() as folder:
            (folder / "attributes").write_bytes(await self.file(commit, ATTRIBUTES_FILE) + b"\n" + more)
            yield self.git.configured(("core.attributesFile", str(folder / "attributes")))
