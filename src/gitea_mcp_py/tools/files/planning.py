"""Turns the changes that a caller asks for into operations on files, each with the SHA that was read."""

import asyncio
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.attributes import ATTRIBUTES_FILE, Attributes, is_attributes_file
from gitea_mcp_py.git.edits import apply_edits
from gitea_mcp_py.gitea.http.messages import Reply
from gitea_mcp_py.gitea.http.together import each, together
from gitea_mcp_py.gitea.repository import Repo, is_same_sha
from gitea_mcp_py.gitea.trees import (
    LFS_POINTER,
    Entry,
    blob_sha,
    files_below,
    find_entry,
    folders_above,
    lfs_pointer,
    no_such_path,
    read_cached_blob,
)
from gitea_mcp_py.output.words import quoted, short, size
from gitea_mcp_py.tools.files.changes import (
    PLAIN_MODE,
    FileChange,
    check_change,
    check_shrink,
    require_file_name,
    writable_path,
)

LARGEST_COMMIT = 15_000_000
LARGEST_READ = 2 * LARGEST_COMMIT
"""What the files may hold before a commit."""
MOST_FILES = 1_000


@dataclass(frozen=True)
class FileOperation:
    """`old` is None for a new file, `path` for a deleted one, and `data` where the bytes stay as they are."""

    old: Entry | None
    path: str | None
    data: bytes | None = None
    old_data: bytes = b""
    mode: str = PLAIN_MODE
    is_edit: bool = False
    is_in_lfs: bool = False

    @property
    def source(self) -> str | None:
        return self.old.path if self.old else None

    @property
    def is_move(self) -> bool:
        """Return whether the file keeps its bytes, and changes only its path or mode."""
        return self.data is None and self.path is not None

    @property
    def paths(self) -> set[str]:
        return {path for path in (self.source, self.path) if path}

    def stored_shas(self, like: str) -> tuple[str, ...]:
        """What the new tree may name for it. A server without LFS stores the bytes themselves."""
        if self.data is None:
            return (self.old.sha,) if self.old else ()
        return blob_sha(self.data, like), blob_sha(lfs_pointer(self.data), like)


@dataclass
class Planner:
    """`commit` is None in an empty repository."""

    repo: Repo
    commit: str | None
    allow_shrink: bool = False
    _bytes: int = 0
    _bytes_read: int = 0
    _entries_read: set[Entry] = field(default_factory=set)
    _editing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def plan(self, changes: Sequence[FileChange]) -> list[list[FileOperation]]:
        """The operations for each change. A change that changes nothing has none."""
        paths = [writable_path(change.path) for change in changes]
        plans, _ = await together(each(map(self._plan, changes)), self._attribute_files(paths))
        operations = list(itertools.chain(*plans))
        if len(operations) > MOST_FILES:
            raise Failure(Code.TOO_LARGE, f"That is {len(operations)} files; a commit takes {MOST_FILES}. Split it.")
        _check_each_path_once(operations)
        leaving = {operation.old.path for operation in operations if operation.old}
        arriving = [operation for operation in operations if operation.path and operation.path != operation.source]
        await each(self._require_room(operation, leaving) for operation in arriving)

        before, after = await self._attributes(operations)
        return await each(self._finish_plan(plan, before, after) for plan in plans)

    async def _finish_plan(
        self, plan: Sequence[FileOperation], before: Attributes, after: Attributes
    ) -> list[FileOperation]:
        """Apply .gitattributes to each operation, and drop those that then change nothing."""
        operations = await each(self._as_git_stores(operation, before, after) for operation in plan)
        return [operation for operation in operations if not _is_idle(operation)]

    async def with_data(self, operation: FileOperation) -> FileOperation:
        """For a move that Gitea can make only by writing the bytes again."""
        if operation.data is not None or not operation.old or not operation.path:
            return operation
        data = self._counted(await self._read(operation.old))
        return replace(operation, data=data, old_data=data)

    async def _plan(self, change: FileChange) -> list[FileOperation]:
        check_change(change)
        path = writable_path(change.path)
        if change.action == "create":
            require_file_name(change.path)
            return [FileOperation(None, path, self._counted(change.data()), mode=change.mode_for(None))]

        entry = await self._entry_as_read(path, change.sha)
        if change.action == "delete":
            return [FileOperation(file, None) for file in await self._files(entry)]

        new_path = writable_path(change.new_path) if change.action == "rename" else path
        if entry.kind != "folder":
            require_file_name(change.new_path)
        if change.action in ("rename", "edit") and not change.edits:
            files = [_plain_file(file) for file in await self._files(entry)]
            self._count(sum(file.size for file in files if file.size <= 10 << 20))  # Gitea echoes these
            return [
                FileOperation(file, new_path + file.path[len(path) :], mode=change.mode_for(file)) for file in files
            ]

        old = await self._read(_plain_file(entry))
        new = await self._edited(old, change) if change.edits else self._counted(change.data())
        if change.action == "overwrite" and not self.allow_shrink:
            check_shrink(path, old, new)
        return [FileOperation(entry, new_path, new, old, change.mode_for(entry), is_edit=bool(change.edits))]

    async def _edited(self, old: bytes, change: FileChange) -> bytes:
        """One file at a time, so that none is made once the commit is too large."""
        async with self._editing:
            _check_size(self._bytes)
            return self._counted(await asyncio.to_thread(apply_edits, old, change.edits, quoted(change.path)))

    async def _entry_as_read(self, path: str, sha: str) -> Entry:
        if not self.commit:
            raise Failure(Code.NOT_FOUND, f"{self.repo} is empty, so it has no {quoted(path)}. Use create.")
        entry = await self._find(path)
        if not entry:
            raise await no_such_path(self.repo, self.commit, path, short(self.commit))
        if sha.strip() and not is_same_sha(sha, entry.sha, "sha"):
            raise Failure(Code.CONFLICT, f"{quoted(path)} has changed since that sha was read. Read it again.")
        return entry

    async def _find(self, path: str) -> Entry | None:
        return await find_entry(self.repo, self.commit, path) if self.commit else None

    async def _require_room(self, operation: FileOperation, leaving: set[str]) -> None:
        """Whatever stands at a new path, or is a file above it, must leave in the same commit."""
        assert operation.path
        for path in (*folders_above(operation.path), operation.path):
            entry = await self._find(path) if path else None
            if not entry or (entry.kind == "folder" and path != operation.path):
                continue
            if not leaving.issuperset(file.path for file in await self._files(entry)):
                advice = "Choose another new_path, or delete that one first."
                if not operation.old:
                    advice = "Use edit, or overwrite with its sha." if path == operation.path else "Delete it too."
                raise Failure(Code.CONFLICT, f"The {entry.kind} {quoted(path)} already exists. {advice}")

    async def _attribute_files(self, paths: Sequence[str]) -> dict[str, bytes]:
        """Those in the folders above these paths, as they are before the commit."""
        folders = {folder for path in paths for folder in folders_above(path)}
        entries = await each(self._find(f"{folder}/{ATTRIBUTES_FILE}".lstrip("/")) for folder in folders)
        files = [entry for entry in entries if entry and entry.kind == "file"]
        return dict(zip([file.path for file in files], await each(map(self._blob, files)), strict=True))

    async def _attributes(self, operations: Sequence[FileOperation]) -> tuple[Attributes, Attributes]:
        before = await self._attribute_files([path for operation in operations for path in operation.paths])
        leaving = {operation.source for operation in operations}
        after = {path: data for path, data in before.items() if path not in leaving}
        for operation in operations:
            if operation.path and is_attributes_file(operation.path):
                after[operation.path] = (await self.with_data(operation)).data or b""
        return Attributes(before), Attributes(after)

    async def _as_git_stores(self, operation: FileOperation, before: Attributes, after: Attributes) -> FileOperation:
        if not operation.path:
            return operation
        path, is_in_lfs = operation.path, after.is_in_lfs(operation.path)
        if operation.data is None:
            if is_in_lfs != before.is_in_lfs(operation.source or ""):
                operation = await self.with_data(operation)
        elif not operation.is_edit or b"\r\n" not in operation.old_data:  # an edit keeps every other byte
            operation = replace(operation, data=after.as_added(path, operation.data, operation.old_data))
        return replace(operation, is_in_lfs=is_in_lfs)

    async def _files(self, entry: Entry) -> list[Entry]:
        """Gitea knows no operation on a folder."""
        return await files_below(self.repo, entry) if entry.kind == "folder" else [entry]

    async def _blob(self, entry: Entry) -> bytes:
        assert self.commit
        if entry not in self._entries_read:
            self._entries_read.add(entry)
            self._reserve(entry.size)
        return await read_cached_blob(self.repo, self.commit, entry)

    async def _read(self, entry: Entry) -> bytes:
        data = await self._blob(entry)
        if not data.startswith(LFS_POINTER):
            return data
        stated = re.search(rb"\nsize (\d{1,15})\n", data)
        self._reserve(int(stated[1]) if stated else 0)
        media = (self.repo.api / "media").below(entry.path).where(ref=self.commit)
        return await self.repo.gitea.download(media, Reply.read)

    def _reserve(self, length: int) -> None:
        _check_size(length)
        self._bytes_read += length
        if self._bytes_read > LARGEST_READ:
            raise Failure(Code.TOO_LARGE, f"The files that one commit changes may hold {size(LARGEST_READ)}. Split it.")

    def _counted(self, data: bytes) -> bytes:
        self._count(len(data))
        return data

    def _count(self, length: int) -> None:
        self._bytes += length
        _check_size(self._bytes)


def _is_idle(operation: FileOperation) -> bool:
    old = operation.old
    is_in_place = old is not None and (old.path, old.mode) == (operation.path, operation.mode)
    return is_in_place and operation.data in (None, operation.old_data)


def _check_each_path_once(operations: Sequence[FileOperation]) -> None:
    sources = Counter(operation.old.path for operation in operations if operation.old)
    written = Counter(operation.path for operation in operations if operation.path)
    for path, count in (sources | written).items():
        if count > 1:
            raise Failure(Code.INVALID, f"{quoted(path)} is changed twice. Put all its edits in one entry of files.")
    for path in written:
        for folder in folders_above(path):
            if folder in written:
                raise Failure(Code.INVALID, f"{quoted(folder)} would be both a file and a folder. Rename one.")


def _plain_file(entry: Entry) -> Entry:
    if entry.kind != "file":  # Gitea would turn a symlink into a plain file
        raise Failure(Code.INVALID, f"{quoted(entry.path)} is a {entry.kind}, which cannot be changed so. Use git.")
    return entry


def _check_size(length: int) -> None:
    if length > LARGEST_COMMIT:
        raise Failure(Code.TOO_LARGE, f"The files of one commit may hold {size(LARGEST_COMMIT)}. Split it, or use git.")
