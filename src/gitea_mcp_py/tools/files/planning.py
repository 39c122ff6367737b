"""Checks the changes that commit_files is given, and turns them into operations on single files."""

import asyncio
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.git.attributes import ATTRIBUTES_FILE, Attributes, is_attributes_file
from gitea_mcp_py.gitea.http.messages import Reply
from gitea_mcp_py.gitea.repository import is_same_sha
from gitea_mcp_py.gitea.trees import (
    LFS_POINTER,
    LONGEST_FILE_NAME,
    Entry,
    blob_sha,
    clean_path,
    files_below,
    find_entry,
    lfs_pointer,
    list_folder,
    missing_path_error,
    parent_folders,
    read_cached_blob,
)
from gitea_mcp_py.output.words import count_lines, format_size, quote_name, short_sha
from gitea_mcp_py.text.edits import Edit, LongText, apply_edits, restore_shown_bytes
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.batches import check_batch_size
from gitea_mcp_py.toolkit.parameters import Encoding, content_bytes

SHRINK_GUARD_LINES = 100
SHRINK_GUARD_BYTES = 10_000
PLAIN_MODE = "100644"
EXECUTABLE_MODE = "100755"
REQUIRED_FIELD = {"create": "content", "overwrite": "content", "edit": "edits", "rename": "new_path"}
FIELD_ADVICE = {
    "content": "Whole content goes with create or overwrite; edit takes edits.",
    "edits": "They go with edit or rename.",
    "new_path": "It goes with rename.",
}

LARGEST_COMMIT = 15_000_000
LARGEST_READ = 2 * LARGEST_COMMIT
"""The most that the changed files may hold before the commit."""
MAX_FILES = 1_000


@dataclass(frozen=True)
class FileChange:
    action: Literal["create", "edit", "overwrite", "rename", "delete"]
    path: str
    content: LongText | None = None
    encoding: Encoding = "text"
    edits: Sequence[Edit] = ()
    new_path: str = ""
    sha: Annotated[str, Field(description="From a read; overwrite needs it")] = ""
    executable: bool | None = None
    from_ref: Annotated[str, Field(description="Take the content from this ref")] = ""
    file: Annotated[str, Field(description="Or from a local file")] = ""

    def data(self) -> bytes:
        return content_bytes(self.content or "", self.encoding, quote_name(self.path))

    def mode_for(self, old: Entry | None) -> str:
        if self.executable is None:
            return old.mode if old else PLAIN_MODE
        return EXECUTABLE_MODE if self.executable else PLAIN_MODE


@dataclass(frozen=True)
class FileOperation:
    """A change to one file. `old` is None for a new file, `path` for a deleted one, and `data` if its bytes stay."""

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

    def expected_shas(self, like: str) -> tuple[str, ...]:
        """Return the SHAs that the file may have after the commit: that of its bytes, or of its LFS pointer."""
        if self.data is None:
            return (self.old.sha,) if self.old else ()
        return blob_sha(self.data, like), blob_sha(lfs_pointer(self.data), like)


@dataclass
class Planner:
    """Plans a commit on top of `commit`, which is None in an empty repository."""

    repo: Repo
    commit: str | None
    allow_shrink: bool = False
    local_files: Mapping[str, Path] = field(default_factory=dict)
    _bytes: int = 0
    _bytes_read: int = 0
    _entries_read: set[Entry] = field(default_factory=set)
    _editing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def plan(self, changes: Sequence[FileChange]) -> list[list[FileOperation]]:
        """Return the operations for each change. A change that has no effect has none."""
        paths = [clean_writable_path(change.path) for change in changes]
        plans, _ = await gather(gather_all(map(self._plan_change, changes)), self._attribute_files(paths))
        operations = list(itertools.chain(*plans))
        if len(operations) > MAX_FILES:
            raise Failure(Code.TOO_LARGE, f"That is {len(operations)} files; a commit takes {MAX_FILES}. Split it.")
        _check_each_path_once(operations)
        leaving = {operation.old.path for operation in operations if operation.old}
        arriving = [operation for operation in operations if operation.path and operation.path != operation.source]
        await gather_all(self._require_free_path(operation, leaving) for operation in arriving)
        await self._require_distinct_spellings([operation.path or "" for operation in arriving], leaving)

        deleted = deleted_files(operations)
        plans = await gather_all(self._with_replaced_content(plan, deleted) for plan in plans)

        before, after = await self._attributes_before_and_after(operations)
        return await gather_all(self._finish_plan(plan, before, after) for plan in plans)

    async def _with_replaced_content(
        self, plan: list[FileOperation], deleted: Mapping[str, Entry]
    ) -> list[FileOperation]:
        """Add the old content to a new file that takes the place of a deleted one, since that is an overwrite too."""
        entry = deleted.get(plan[0].path or "") if plan and not plan[0].old else None
        if not entry or entry.mode not in (PLAIN_MODE, EXECUTABLE_MODE):
            return plan
        return [replace(plan[0], old_data=await self._read_content(entry))]

    async def _finish_plan(
        self, plan: Sequence[FileOperation], before: Attributes, after: Attributes
    ) -> list[FileOperation]:
        """Apply .gitattributes to each operation, and drop those that then change nothing."""
        operations = await gather_all(self._apply_attributes(operation, before, after) for operation in plan)
        return [operation for operation in operations if not _changes_nothing(operation)]

    async def with_data(self, operation: FileOperation) -> FileOperation:
        """Add the file's bytes to a move, for when Gitea can move it only by writing it again."""
        if operation.data is not None or not operation.old or not operation.path:
            return operation
        data = self._count_data(await self._read_content(operation.old))
        return replace(operation, data=data, old_data=data)

    async def _plan_change(self, change: FileChange) -> list[FileOperation]:
        """Turn one requested change into an operation for each file that it affects."""
        check_change(change)
        path = clean_writable_path(change.path)
        if change.action == "create":
            require_file_name(change.path)
            data, source = await self._new_content(change)
            return [FileOperation(None, path, data, mode=change.mode_for(source))]

        entry = await self._get_entry(path, change.sha)
        if change.action == "delete":
            return [FileOperation(file, None) for file in await self._expand_folder(entry)]

        new_path = clean_writable_path(change.new_path) if change.action == "rename" else path
        if entry.kind != "folder":
            require_file_name(change.new_path)
        if change.action in ("rename", "edit") and not change.edits:
            return await self._plan_move(change, entry, new_path)

        old = await self._read_content(_require_regular_file(entry))
        if change.from_ref:  # no text passes through the model, so there is none to read first or to cut short
            new, source = await self._new_content(change)
            return [FileOperation(entry, path, new, old, change.mode_for(source), is_edit=True)]
        if change.edits:
            new = await self._edit(partial(apply_edits, old, change.edits, quote_name(change.path)))
        else:
            new, _ = await self._new_content(change)
        if change.action == "overwrite" and change.encoding == "text" and not change.file:
            new = restore_shown_bytes(old, new, quote_name(path))
        if change.action == "overwrite" and not self.allow_shrink:
            check_shrink(path, old, new)
        return [FileOperation(entry, new_path, new, old, change.mode_for(entry), is_edit=bool(change.edits))]

    async def _plan_move(self, change: FileChange, entry: Entry, new_path: str) -> list[FileOperation]:
        """Plan a new path or mode for a file, or for each file below a folder."""
        files = [_require_regular_file(file) for file in await self._expand_folder(entry)]
        # Gitea's answer repeats the content of these.
        self._count_written_bytes(sum(file.size for file in files if file.size <= 10 << 20))
        return [
            FileOperation(file, new_path + file.path[len(entry.path) :], mode=change.mode_for(file)) for file in files
        ]

    async def _new_content(self, change: FileChange) -> tuple[bytes, Entry | None]:
        """Return the whole content that a change gives, and its entry if it is taken from a ref."""
        if change.from_ref:
            other = Planner(self.repo, (await self.repo.resolve(change.from_ref)).sha)
            if not (entry := await other._find(path := clean_path(change.path))):
                raise await missing_path_error(self.repo, other.commit or "", path, change.from_ref)
            return self._count_data(await other._read_content(_require_regular_file(entry))), entry
        if change.file:
            with self.local_files[change.file].open("rb") as opened:
                return self._count_data(await asyncio.to_thread(opened.read, LARGEST_COMMIT + 1)), None
        return self._count_data(change.data()), None

    async def plan_rewrites(self, paths: Sequence[str], rewrite: Callable[[str, bytes], bytes]) -> list[FileOperation]:
        """Return the operations that give each file the bytes that `rewrite` makes of its path and its content."""

        async def plan_one(path: str) -> FileOperation:
            entry = _require_regular_file(await self._get_entry(path, ""))
            old = await self._read_content(entry)
            new = await self._edit(partial(rewrite, path, old))
            return FileOperation(entry, path, new, old, entry.mode, is_edit=True)

        check_batch_size(paths, MAX_FILES, "files in one repository")
        return [operation for operation in await gather_all(map(plan_one, paths)) if not _changes_nothing(operation)]

    async def _edit(self, make_new_bytes: Callable[[], bytes]) -> bytes:
        """Compute a file's new bytes. One file is edited at a time, so that too large a commit stops early."""
        async with self._editing:
            _check_size(self._bytes)
            return self._count_data(await asyncio.to_thread(make_new_bytes))

    async def _get_entry(self, path: str, sha: str) -> Entry:
        """Return the entry at a path. Raise if it is missing, or if `sha` is given and the file has changed."""
        if not self.commit:
            raise Failure(Code.NOT_FOUND, f"{self.repo} is empty, so it has no {quote_name(path)}. Use create.")
        entry = await self._find(path)
        if not entry:
            missing = await missing_path_error(self.repo, self.commit, path, short_sha(self.commit))
            raise Failure(missing.code, f"{missing.message} For a new file, use the action create.")
        if sha.strip() and not is_same_sha(sha, entry.sha, "sha"):
            raise Failure(Code.CONFLICT, f"{quote_name(path)} has changed since that sha was read. Read it again.")
        return entry

    async def _find(self, path: str) -> Entry | None:
        return await find_entry(self.repo, self.commit, path) if self.commit else None

    async def _require_free_path(self, operation: FileOperation, leaving: set[str]) -> None:
        """Refuse a new path if a file is there or at a parent folder, unless this commit removes that file."""
        assert operation.path
        for path in (*parent_folders(operation.path), operation.path):
            entry = await self._find(path) if path else None
            if not entry or (entry.kind == "folder" and path != operation.path):
                continue
            if not leaving.issuperset(file.path for file in await self._expand_folder(entry)):
                advice = "Choose another new_path, or delete that one first."
                if not operation.old:
                    advice = "Use edit, or overwrite with its sha." if path == operation.path else "Delete it too."
                raise Failure(Code.CONFLICT, f"The {entry.kind} {quote_name(path)} already exists. {advice}")

    async def _require_distinct_spellings(self, arriving: Sequence[str], leaving: set[str]) -> None:
        """Refuse a new path that macOS and Windows would take for another file, since no clone there would work."""
        entries = await self._entries_around(arriving)
        files = {_as_on_disk(one.path): one.path for one in entries if one.kind != "folder" and one.path not in leaving}
        folders = {_as_on_disk(one.path) for one in entries if one.kind == "folder" and one.path not in arriving}
        for path in arriving:
            if _as_on_disk(path) in folders:
                raise _spelling_clash_error(path, "a folder")
            for part in (*parent_folders(path), path):
                if (other := files.get(_as_on_disk(part), part)) != part:
                    raise _spelling_clash_error(part, quote_name(other))
            files[_as_on_disk(path)] = path

    async def _entries_around(self, paths: Sequence[str]) -> list[Entry]:
        """List the folders above these paths, in whatever letter case they are stored."""
        wanted = {_as_on_disk(folder) for path in paths for folder in parent_folders(path)}
        found: list[Entry] = []
        waiting = [""]
        while waiting and self.commit and paths:
            listings = await gather_all(list_folder(self.repo, self.commit, folder) for folder in waiting)
            entries = [
                replace(entry, path=f"{folder}/{entry.path}".lstrip("/"))
                for folder, listing in zip(waiting, listings, strict=True)
                for entry in listing or ()
            ]
            found += entries
            waiting = [one.path for one in entries if one.kind == "folder" and _as_on_disk(one.path) in wanted]
        return found

    async def _attribute_files(self, paths: Sequence[str]) -> dict[str, bytes]:
        """Read the .gitattributes files that apply to these paths before the commit."""
        folders = {folder for path in paths for folder in parent_folders(path)}
        entries = await gather_all(self._find(f"{folder}/{ATTRIBUTES_FILE}".lstrip("/")) for folder in folders)
        files = [entry for entry in entries if entry and entry.kind == "file"]
        return dict(zip([file.path for file in files], await gather_all(map(self._read_blob, files)), strict=True))

    async def _attributes_before_and_after(self, operations: Sequence[FileOperation]) -> tuple[Attributes, Attributes]:
        before = await self._attribute_files([path for operation in operations for path in operation.paths])
        leaving = {operation.source for operation in operations}
        after = {path: data for path, data in before.items() if path not in leaving}
        for operation in operations:
            if operation.path and is_attributes_file(operation.path):
                after[operation.path] = (await self.with_data(operation)).data or b""
        return Attributes(before), Attributes(after)

    async def _apply_attributes(self, operation: FileOperation, before: Attributes, after: Attributes) -> FileOperation:
        """Apply the line endings and LFS storage that .gitattributes prescribes for a file."""
        if not operation.path:
            return operation
        path, is_in_lfs = operation.path, after.is_in_lfs(operation.path)
        if operation.data is None:
            if is_in_lfs != before.is_in_lfs(operation.source or ""):
                operation = await self.with_data(operation)
        elif not operation.is_edit or b"\r\n" not in operation.old_data:  # an edit keeps every other byte
            operation = replace(operation, data=after.normalise_line_endings(path, operation.data, operation.old_data))
        return replace(operation, is_in_lfs=is_in_lfs)

    async def _expand_folder(self, entry: Entry) -> list[Entry]:
        """Return the files below a folder, or the entry itself if it is no folder. Gitea can only change files."""
        return await files_below(self.repo, entry) if entry.kind == "folder" else [entry]

    async def _read_blob(self, entry: Entry) -> bytes:
        assert self.commit
        if entry not in self._entries_read:
            self._entries_read.add(entry)
            self._count_read_bytes(entry.size)
        return await read_cached_blob(self.repo, self.commit, entry)

    async def _read_content(self, entry: Entry) -> bytes:
        """Read a file's content, from LFS if git holds only a pointer."""
        data = await self._read_blob(entry)
        if not data.startswith(LFS_POINTER):
            return data
        stated = re.search(rb"\nsize (\d{1,15})\n", data)
        self._count_read_bytes(int(stated[1]) if stated else 0)
        media = (self.repo.api / "media").below(entry.path).where(ref=self.commit)
        return await self.repo.gitea.download(media, Reply.read)

    def _count_read_bytes(self, length: int) -> None:
        _check_size(length)
        self._bytes_read += length
        if self._bytes_read > LARGEST_READ:
            raise Failure(
                Code.TOO_LARGE, f"The files that one commit changes may hold {format_size(LARGEST_READ)}. Split it."
            )

    def _count_data(self, data: bytes) -> bytes:
        """Count these bytes towards the commit's size limit, and return them."""
        self._count_written_bytes(len(data))
        return data

    def _count_written_bytes(self, length: int) -> None:
        self._bytes += length
        _check_size(self._bytes)


def _spelling_clash_error(path: str, other: str) -> Failure:
    return Failure(
        Code.CONFLICT,
        f"{quote_name(path)} differs from {other} only in letter case or accents, "
        "so a clone on macOS or Windows could not hold both. Use that name.",
    )


def _as_on_disk(path: str) -> str:
    """Return what is left of a path on a file system that ignores letter case and Unicode normalisation."""
    return unicodedata.normalize("NFC", path).lower()


def _changes_nothing(operation: FileOperation) -> bool:
    old = operation.old
    is_in_place = old is not None and (old.path, old.mode) == (operation.path, operation.mode)
    return is_in_place and operation.data in (None, operation.old_data)


def _check_each_path_once(operations: Sequence[FileOperation]) -> None:
    sources = Counter(operation.old.path for operation in operations if operation.old)
    written = Counter(operation.path for operation in operations if operation.path)
    for path, count in (sources | written).items():
        if count > 1:
            raise Failure(
                Code.INVALID, f"{quote_name(path)} is changed twice. Put all its edits in one entry of files."
            )
    for path in written:
        for folder in parent_folders(path):
            if folder in written:
                raise Failure(Code.INVALID, f"{quote_name(folder)} would be both a file and a folder. Rename one.")


def deleted_files(operations: Sequence[FileOperation]) -> dict[str, Entry]:
    return {operation.old.path: operation.old for operation in operations if operation.old and not operation.path}


def _require_regular_file(entry: Entry) -> Entry:
    if entry.kind != "file":  # Gitea would turn a symlink into a plain file
        raise Failure(
            Code.INVALID, f"{quote_name(entry.path)} is a {entry.kind}, which this tool cannot change. Use git."
        )
    return entry


def _check_size(length: int) -> None:
    if length > LARGEST_COMMIT:
        raise Failure(
            Code.TOO_LARGE, f"The files of one commit may hold {format_size(LARGEST_COMMIT)}. Split it, or use git."
        )


def check_change(change: FileChange) -> None:
    """Refuse a change that lacks a field that its action needs, or has one that it does not take."""
    where, needed = f"{change.action} of {quote_name(change.path)}", REQUIRED_FIELD.get(change.action)
    for name, advice in FIELD_ADVICE.items():
        if getattr(change, name) and name != needed and (change.action, name) != ("rename", "edits"):
            raise Failure(Code.INVALID, f"{where} takes no {name}. {advice}")
    has_other_source = change.from_ref or change.file or needed != "content"  # "" is then only a blank
    sources = (
        bool(change.content) or (change.content == "" and not has_other_source),
        bool(change.from_ref),
        bool(change.file),
    )
    if sum(sources) > 1 or (any(sources[1:]) and needed != "content"):
        raise Failure(Code.INVALID, f"{where}: create and overwrite take one of content, from_ref and file.")
    has_edit = bool(change.edits) or change.executable is not None
    is_given = {"content": any(sources), "edits": has_edit, "new_path": bool(change.new_path)}
    if needed and not is_given[needed]:
        raise Failure(Code.INVALID, f"{where} needs {needed}.")
    if change.action == "overwrite" and not (change.sha.strip() or change.from_ref):
        raise Failure(
            Code.INVALID,
            f"{where} needs the sha that get_file_contents gives. For a part, use edit. For a new file, use create.",
        )


def clean_writable_path(written: str) -> str:
    path = clean_path(written)
    if not path or "\\" in path or ".git" in path.lower().split("/"):
        raise Failure(
            Code.INVALID, f"{quote_name(written)} is not a path that can be written. Use one like src/app.py."
        )
    if any(len(name.encode()) > LONGEST_FILE_NAME for name in path.split("/")):
        raise Failure(Code.INVALID, f"No clone could check out a name of over {LONGEST_FILE_NAME} bytes. Shorten it.")
    return path


def require_file_name(written: str) -> None:
    if written.endswith("/"):
        raise Failure(Code.INVALID, f"{quote_name(written)} names a folder. Add the file's name.")


def check_shrink(path: str, old: bytes, new: bytes) -> None:
    """Refuse to overwrite a sizeable file with less than half of it, which is usually a model's mistake."""
    before, after = count_lines(old), count_lines(new)
    is_sizeable = before >= SHRINK_GUARD_LINES or len(old) >= SHRINK_GUARD_BYTES
    if is_sizeable and (len(new) < len(old) / 2 or (before >= SHRINK_GUARD_LINES and after < before / 2)):
        raise Failure(
            Code.INVALID,
            f"That would cut {quote_name(path)} from {before} lines ({format_size(len(old))}) to {after} "
            f"({format_size(len(new))}). "
            "To change a part, use edit. If the cut is meant, set allow_shrink.",
        )
