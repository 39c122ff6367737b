"""One cached clone: every git command that the tools need."""

import re
import tempfile
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from gitea_mcp_py.git.attributes import as_one_file, is_attributes_file
from gitea_mcp_py.git.log import CommitFilter, LogEntry, commit_time, read_log
from gitea_mcp_py.git.process import Git
from gitea_mcp_py.git.remote import Remote
from gitea_mcp_py.git.spool import DiffSpool
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import clip, decode
from gitea_mcp_py.storage import write_privately

IGNORED_REVISIONS = ".git-blame-ignore-revs"
LONGEST_BLAMED_LINE = 1_000


class TreeFile(NamedTuple):
    mode: str
    sha: str


class Person(NamedTuple):
    name: str
    email: str
    date: str = ""
    """In git's raw format. Empty means the current time."""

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


class ListedRef(NamedTuple):
    name: str
    commit: str
    date: datetime
    is_annotated: bool


class ChangedPath(NamedTuple):
    path: str
    status: str
    """Git's letter: A for added, D for deleted, M for modified."""
    old_sha: str
    new_sha: str


@dataclass
class BlamedCommit:
    """A commit, and the lines that it last changed."""

    headers: dict[str, str] = field(default_factory=dict)
    """As `git blame --porcelain` names them."""
    lines: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Clone:
    """A bare clone. Every revision that is passed to its methods must be a full SHA."""

    git: Git
    remote: Remote

    async def missing_commits(self, commits: Collection[str]) -> list[str]:
        if not commits:
            return []
        found = await self.git.text("cat-file", "--batch-check", stdin="".join(f"{sha}\n" for sha in commits).encode())
        return [line.split()[0] for line in found.splitlines() if line.endswith(" missing")]

    async def with_commits_of(self, other: Repo, commits: Collection[str]) -> "Clone":
        """Fetch commits from another repository, and return this clone with that one as its remote."""
        remote = await Remote.of(other)
        if missing := await self.missing_commits(commits):
            await remote.fetch(self.git, missing)
        return Clone(self.git, remote)

    async def set_refs(self, refs: Mapping[str, str]) -> None:
        """Make the clone's branches or tags exactly these, and fetch the objects that it lacks for them.

        Git would store each ref as a file. Where letter case is ignored, `Fix` and `fix` would then be one, and on
        Windows some names cannot be stored at all. So all of them go into the file packed-refs, which git only reads.
        """
        if missing := await self.missing_commits(set(refs.values())):
            await self.remote.fetch(self.git, missing)
        spaces = {name.split("/")[1] for name in refs}
        kept = {name: sha for name, sha in self._packed_refs().items() if name.split("/")[1] not in spaces}
        lines = sorted((name.encode(), sha.encode()) for name, sha in (kept | dict(refs)).items())
        write_privately(self.git.folder / "packed-refs", b"".join(b"%b %b\n" % (sha, name) for name, sha in lines))

    def _packed_refs(self) -> dict[str, str]:
        try:
            listed = decode((self.git.folder / "packed-refs").read_bytes())
        except FileNotFoundError:
            return {}
        return {name: sha for sha, name in re.findall(r"(?m)^([0-9a-f]+) (refs/[^/\n]+/.+)$", listed)}

    async def remote_head(self) -> str:
        return await self.remote.head(self.git)

    async def list_refs(self, space: str, *, contains: Sequence[str] = (), merged_into: str = "") -> list[ListedRef]:
        """List the branches ("heads") by name, or the "tags" oldest first. Each contains any of `contains`."""
        options = ["--format=%(refname:lstrip=2) %(creatordate:unix) %(objectname) %(*objectname)"]
        if space == "tags":
            options += ["--sort=version:refname", "--sort=creatordate"]
        options += [f"--contains={commit}" for commit in contains]
        if merged_into:
            options.append(f"--merged={merged_into}")
        refs = []
        for line in filter(None, (await self.git.text("for-each-ref", *options, f"refs/{space}")).split("\n")):
            name, seconds, *shas = line.rstrip().split(" ")
            refs.append(ListedRef(name, shas[-1], commit_time(seconds), is_annotated=len(shas) > 1))
        return refs

    def has_refs(self, refs: Mapping[str, str] | None) -> bool:
        """Return whether the clone's branches or tags are exactly these."""
        spaces = {name.split("/")[1] for name in refs or ()}
        return not refs or refs == {
            name: sha for name, sha in self._packed_refs().items() if name.split("/")[1] in spaces
        }

    async def entry(self, tree: str, path: str) -> TreeFile | None:
        listed = await self.git.text("ls-tree", "-z", tree, "--", path)
        return TreeFile(listed.split()[0], listed.split()[2]) if listed else None

    async def top_files(self, commit: str) -> list[str]:
        listed = (await self.git.text("ls-tree", "-z", commit)).split("\0")
        return [entry.partition("\t")[2] for entry in listed if entry.startswith("100")]

    def stream_blob(self, sha: str) -> AsyncGenerator[bytes]:
        return self.git.stream("cat-file", "blob", sha)

    async def blob_size(self, sha: str) -> int:
        return int(await self.git.text("cat-file", "-s", sha))

    async def read_blob(self, sha: str) -> bytes:
        return (await self.git.run("cat-file", "blob", sha)).stdout

    async def read_file(self, tree: str, path: str) -> bytes:
        """Return a file's bytes, or no bytes if there is no such file."""
        entry = await self.entry(tree, path)
        return await self.read_blob(entry.sha) if entry and entry.mode.startswith("100") else b""

    async def commits(
        self,
        tip: str,
        *,
        beyond: str | None = None,
        path: str = "",
        limit: int | None = None,
        no_merges: bool = False,
        first_parent: bool = False,
    ) -> list[GitCommit]:
        """Return the commits that `tip` has and `beyond` does not, newest first."""
        options = ["-z", "--date=raw", "--format=%H%n%P%n%an%n%ae%n%ad%n%B"]
        if limit is not None:
            options.append(f"--max-count={limit}")
        if no_merges:
            options.append("--no-merges")
        if first_parent:
            options.append("--first-parent")
        output = await self.git.run("log", *options, f"{beyond}..{tip}" if beyond else tip, "--", *filter(None, [path]))
        records = [record.split("\n", 5) for record in _decode_as_git_does(output.stdout).split("\0") if record]
        return [GitCommit(sha, parents.split(), Person(*author), message) for sha, parents, *author, message in records]

    async def commits_to_rebase(self, head: str, onto: str) -> list[GitCommit]:
        """Return the commits that `git rebase` would replay, oldest first."""
        options = ["--reverse", "--topo-order", "--no-merges", "--right-only", "--cherry-pick"]
        shas = (await self.git.text("rev-list", *options, f"{onto}...{head}", "--")).split()
        commits = {commit.sha: commit for commit in await self.commits(head, beyond=onto)}
        return [commits[sha] for sha in shas]

    async def merges_that_brought(self, commit: str, tip: str) -> list[str]:
        """Return the merges in the history of `tip` whose change has a commit in it, oldest first."""
        listed = await self.git.text("rev-list", "--ancestry-path", "--parents", "--reverse", f"{commit}..{tip}", "--")
        first_parents = dict(line.split()[:2] for line in listed.splitlines())
        return [sha for sha, parent in first_parents.items() if parent != commit and parent not in first_parents]

    async def commits_that_say(self, texts: Collection[str], tips: Collection[str] | None = None) -> dict[str, str]:
        """Find the commits whose message has one of these texts, each with the tip that leads to it.

        They are those of the branches and tags, or with `tips`, those that only these have.
        """
        if not texts or (tips is not None and not tips):
            return {}
        where = ["--stdin", "--not", "--branches", "--tags"] if tips else ["--branches", "--tags"]
        options = [*where, "--format=%H %S", "-F", *(f"--grep={text}" for text in texts)]
        listed = await self.git.text("log", *options, stdin="\n".join(tips or ()).encode())
        return {sha: tip for sha, _, tip in (line.partition(" ") for line in listed.splitlines())}

    async def adds_lfs_files(self, old: str, new: str) -> bool:
        changed = await self.git.text("diff", "--name-only", "--text", "--diff-filter=AM", "-G^oid sha256:", old, new)
        return bool(changed)

    async def count_commits(self, tip: str, beyond: str | None = None) -> int:
        return int(await self.git.text("rev-list", "--count", f"{beyond}..{tip}" if beyond else tip))

    def log_between(self, old: str, new: str, *, with_files: bool) -> AsyncGenerator[LogEntry]:
        """Stream the commits that `new` has and `old` does not."""
        return read_log(self.git, [f"{old}..{new}"], with_files=with_files)

    async def search_log(
        self, tip: str, wanted: CommitFilter, *, all_branches: bool, with_files: bool
    ) -> AsyncGenerator[LogEntry]:
        """Stream the commits that pass a filter. The history of a file follows its renames."""
        entry = await self.entry(tip, wanted.path) if wanted.path else None
        follows = bool(wanted.path) and not (entry and entry.mode == "040000")
        start = "--branches" if all_branches else tip
        options = [*wanted.git_options(follows=follows), "--source", start]
        if wanted.last:  # --max-count would count the matches instead
            listed = await self.git.text("rev-list", "--date-order", "--boundary", f"--max-count={wanted.last}", start)
            options += [f"^{line[1:]}" for line in listed.split() if line.startswith("-")]
        git = self.git.with_config(("mailmap.blob", f"{tip}:.mailmap"))
        async with aclosing(read_log(git, options, path=wanted.path, with_files=with_files)) as commits:
            async for commit in commits:
                if wanted.matches(commit):
                    yield commit

    async def blame(self, commit: str, path: str, numbers: range) -> dict[str, BlamedCommit]:
        """Return the commits that last changed these lines, by SHA, in the order of their first lines."""
        blamed: defaultdict[str, BlamedCommit] = defaultdict(BlamedCommit)
        git = self.git.with_config(("mailmap.blob", f"{commit}:.mailmap"), ("core.quotePath", "false"))
        # Git would refuse the whole file for one line that is not a SHA.
        listed = re.sub(rb"#.*", b"", await self.read_file(commit, IGNORED_REVISIONS))
        with self.temporary_folder() as folder:
            (folder / "ignored").write_bytes(b"\n".join(re.findall(rb"\b[0-9a-fA-F]{%d}\b" % len(commit), listed)))
            options = ["--porcelain", f"--ignore-revs-file={folder / 'ignored'}", f"-L{numbers[0]},{numbers[-1]}"]
            current, number = None, ""
            async with aclosing(git.records("blame", *options, commit, "--", path, end=b"\n")) as batches:
                async for batch in batches:
                    for line in map(decode, batch):
                        if not current:
                            sha, _, number, *_ = line.split()
                            current = blamed[sha]
                        elif line.startswith("\t"):
                            current.lines[int(number)] = clip(line[1:].removesuffix("\r"), LONGEST_BLAMED_LINE)
                            current = None
                        else:
                            name, _, value = line.partition(" ")
                            current.headers[name] = value
        return blamed

    @asynccontextmanager
    async def diff(self, old: str, new: str) -> AsyncIterator[DiffSpool]:
        """Write the diff between two commits or trees to a temporary file. Like Gitea's, it ignores .gitattributes."""
        with tempfile.TemporaryFile(dir=self.git.folder.parent) as file:
            spool = DiffSpool(file)
            async with aclosing(self.git.stream("diff", "--find-renames", old, new)) as blocks:
                await spool.fill(blocks)
            yield spool

    async def diff_summary(self, old: str, new: str) -> str:
        return await self.git.text("diff", "--shortstat", old, new)

    async def changed_paths(self, old: str, new: str) -> list[ChangedPath]:
        """List the files that differ between two commits. A rename is a deletion and an addition."""
        fields = (await self.git.text("diff-tree", "-r", "-z", "--no-renames", old, new)).split("\0")
        changes = []
        for facts, path in zip(fields[::2], fields[1::2], strict=False):
            _, _, old_sha, new_sha, status = facts.split()
            changes.append(ChangedPath(path, status, old_sha, new_sha))
        return changes

    async def are_in_one_line(self, commits: Sequence[str]) -> bool:
        """Return whether one of these commits descends from all the others."""
        return len((await self.git.text("merge-base", "--independent", *commits)).split()) == 1

    async def commit(self, sha: str) -> GitCommit:
        return (await self.commits(sha, limit=1))[0]

    async def tree(self, commit: str) -> str:
        return await self.git.text("rev-parse", f"{commit}^{{tree}}")

    async def merge_base(self, one: str, other: str) -> str:
        """Return the merge base of two commits, or "" if they have no commit in common."""
        return decode((await self.git.run("merge-base", one, other, ok_statuses=(0, 1))).stdout).strip()

    async def is_ancestor(self, older: str, newer: str) -> bool:
        return (await self.git.run("merge-base", "--is-ancestor", older, newer, ok_statuses=(0, 1))).status == 0

    async def write_blob(self, data: bytes) -> str:
        return await self.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=data)

    async def write_tree(self, tree: str | None, changes: Mapping[str, TreeFile | None]) -> str:
        """Write a copy of a tree with these changes. None deletes a file, and a file replaces a folder of its name."""
        absent = TreeFile("0", "0" * len(tree or ""))
        entries = sorted(((blob or absent, path) for path, blob in changes.items()), key=lambda pair: pair[0] != absent)
        listing = b"".join(f"{mode} {sha}\t{path}\0".encode(errors="surrogateescape") for (mode, sha), path in entries)
        with self.temporary_folder() as folder:
            git = self.git.with_config(GIT_INDEX_FILE=str(folder / "index"))
            await git.run("read-tree", tree or "--empty")
            await git.run("update-index", "--add", "--replace", "-z", "--index-info", stdin=listing)
            return await git.text("write-tree")

    async def new_commit(
        self, tree: str, parents: Sequence[str], message: str, author: Person, committer: Person
    ) -> str:
        """Write a commit object without moving any branch, and return its SHA."""
        people = {
            "GIT_AUTHOR_NAME": author.name or "unknown",
            "GIT_AUTHOR_EMAIL": author.email,
            "GIT_AUTHOR_DATE": f"@{author.date}" if author.date else "",  # without the @, git refuses an early date
        }
        people |= {"GIT_COMMITTER_NAME": committer.name, "GIT_COMMITTER_EMAIL": committer.email}
        git = self.git.with_config(**{name: value for name, value in people.items() if value or "EMAIL" in name})
        options = [word for parent in parents for word in ("-p", parent)]
        return await git.text("commit-tree", *options, tree, stdin=f"{message.strip()}\n".replace("\0", "").encode())

    @contextmanager
    def temporary_folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(".draft", dir=self.git.folder.parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    @asynccontextmanager
    async def with_attributes(self, commit: str, more: bytes = b"") -> AsyncIterator[Git]:
        """Yield a Git that uses the commit's .gitattributes files, which a bare repository would not read."""
        files = {}
        async with aclosing(self.git.records("ls-tree", "-r", "-z", commit, end=b"\0")) as batches:
            async for batch in batches:
                for facts, _, path in (entry.partition(b"\t") for entry in batch if entry.endswith(b".gitattributes")):
                    if facts.startswith(b"100") and is_attributes_file(decode(path)):
                        files[path] = facts.split()[2].decode()
        texts = {path: await self.read_blob(sha) for path, sha in files.items()}
        with self.temporary_folder() as folder:
            (folder / "attributes").write_bytes(as_one_file(texts) + more)
            yield self.git.with_config(("core.attributesFile", str(folder / "attributes")))


def _decode_as_git_does(data: bytes) -> str:
    """Decode a commit's text. When git writes a commit, it takes each byte that is not valid UTF-8 for Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), data.decode(errors="surrogateescape"))
