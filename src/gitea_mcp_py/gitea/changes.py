"""Turns the changes that a caller asks for into Gitea's file operations, each with the SHA that was read."""

import asyncio
import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.messages import Reply
from gitea_mcp_py.gitea.repository import Repo, is_same_sha
from gitea_mcp_py.gitea.together import each
from gitea_mcp_py.gitea.trees import (
    LFS_POINTER,
    Entry,
    blob_sha,
    clean_path,
    entry_among,
    list_folder,
    list_tree,
    no_such_path,
    read_blob,
)
from gitea_mcp_py.text.edits import Edit, apply_edits
from gitea_mcp_py.text.words import content_bytes, quoted, short, size

LARGEST_COMMIT = 15_000_000
MOST_FILES = 1_000
SHRINK_GUARD_LINES = 100
NEEDS = {"create": "content", "overwrite": "content", "edit": "edits", "rename": "new_path"}
WHO_TAKES = {
    "content": "Whole content goes with create or overwrite; edit takes edits.",
    "edits": "They go with edit or rename.",
    "new_path": "It goes with rename.",
}


@dataclass(frozen=True)
class FileChange:
    action: Literal["create", "edit", "overwrite", "rename", "delete"]
    path: str
    content: str | None = None
    encoding: Literal["text", "base64"] = "text"
    edits: Sequence[Edit] = ()
    new_path: str = ""
    sha: Annotated[str, Field(description="From a read; overwrite needs it")] = ""


@dataclass(frozen=True)
class FileOperation:
    """`old` is None for a new file, `path` for a deleted one, and `data` where the bytes stay as they are."""

    old: Entry | None
    path: str | None
    data: bytes | None = None
    old_data: bytes = b""

    @property
    def paths(self) -> set[str]:
        return {path for path in (self.old and self.old.path, self.path) if isinstance(path, str)}

    def as_json(self) -> dict[str, str]:
        content = {} if self.data is None else {"content": base64.b64encode(self.data).decode()}
        if not self.old:
            return {"operation": "create", "path": self.path or "", **content}
        if not self.path:
            return {"operation": "delete", "path": self.old.path, "sha": self.old.sha}
        # Gitea's `update` without content empties the file, and its `rename` ignores content.
        operation = "update" if content else "rename"
        return {"operation": operation, "from_path": self.old.path, "path": self.path, "sha": self.old.sha, **content}

    def is_stored_as(self, sha: str) -> bool:
        return sha == (blob_sha(self.data, sha) if self.data is not None else self.old and self.old.sha)


@dataclass
class Planner:
    """`commit` is None in an empty repository."""

    repo: Repo
    commit: str | None
    allow_shrink: bool = False
    _folders: dict[str, asyncio.Task[list[Entry] | None]] = field(default_factory=dict)
    _bytes: int = 0

    async def plan(self, change: FileChange) -> list[FileOperation]:
        """Empty if the change changes nothing."""
        _check_fields(change)
        path = _writable_path(change.path)
        if change.action == "create":
            _require_file_name(change.path)
            await self._require_free(path, "Use edit, or overwrite with its sha.")
            return [FileOperation(None, path, self._counted(_content(change)))]

        entry = await self._find(path)
        if not entry:
            raise await self._missing(path)
        if change.sha.strip() and not is_same_sha(change.sha, entry.sha, "sha"):
            raise Failure(Code.CONFLICT, f"{quoted(path)} has changed since that sha was read. Read it again.")
        if change.action == "delete":
            return [FileOperation(file, None) for file in await self._files(entry)]

        new_path = _writable_path(change.new_path) if change.action == "rename" else path
        if entry.kind != "folder":
            _require_file_name(change.new_path)
        if new_path != path:
            await self._require_free(new_path, "Choose another new_path, or delete that one first.")
        if change.action == "rename" and not change.edits:
            files = [] if new_path == path else await self._files(entry)
            self._count(sum(_plain_file(file).size for file in files if file.size <= 10 << 20))  # Gitea echoes these
            return [FileOperation(file, new_path + file.path[len(path) :]) for file in files]

        old = await self._read(_plain_file(entry))
        new = apply_edits(old, change.edits, quoted(path)) if change.edits else _content(change)
        if change.action == "overwrite" and not self.allow_shrink:
            _check_shrink(path, old, new)
        return [] if (new, new_path) == (old, path) else [FileOperation(entry, new_path, self._counted(new), old)]

    async def _find(self, path: str) -> Entry | None:
        if not self.commit:
            return None
        folder = path.rpartition("/")[0]
        if folder not in self._folders:
            self._folders[folder] = asyncio.create_task(list_folder(self.repo, self.commit, folder))
        return entry_among(await self._folders[folder], path)

    async def _require_free(self, path: str, advice: str) -> None:
        if entry := await self._find(path):
            raise Failure(Code.CONFLICT, f"The {entry.kind} {quoted(path)} already exists. {advice}")

    async def _missing(self, path: str) -> Failure:
        if not self.commit:
            return Failure(Code.NOT_FOUND, f"{self.repo} is empty, so it has no {quoted(path)}. Use create.")
        return await no_such_path(self.repo, self.commit, path, short(self.commit))

    async def _files(self, entry: Entry) -> list[Entry]:
        """Gitea knows no operation on a folder."""
        if entry.kind != "folder":
            return [entry]
        below = await list_tree(self.repo, entry.sha, recursive=True, prefix=f"{entry.path}/")
        return [found for found in below if found.kind != "folder"]

    async def _read(self, entry: Entry) -> bytes:
        assert self.commit
        _check_size(entry.size)
        data = await read_blob(self.repo, self.commit, entry)
        if not data.startswith(LFS_POINTER):
            return data
        media = (self.repo.api / "media").below(entry.path).where(ref=self.commit)
        return await self.repo.gitea.download(media, Reply.read)

    def _counted(self, data: bytes) -> bytes:
        self._count(len(data))
        return data

    def _count(self, length: int) -> None:
        self._bytes += length
        _check_size(self._bytes)


async def plan_changes(planner: Planner, changes: Sequence[FileChange]) -> list[list[FileOperation]]:
    """The operations for each change."""
    plans = await each(map(planner.plan, changes))
    operations = [operation for plan in plans for operation in plan]
    if len(operations) > MOST_FILES:
        raise Failure(Code.TOO_LARGE, f"That is {len(operations)} files; a commit takes {MOST_FILES}. Split it.")
    touched: set[str] = set()
    for operation in operations:
        for path in operation.paths:
            if path in touched:
                raise Failure(
                    Code.INVALID, f"{quoted(path)} is changed twice. Put all its edits in one entry of files."
                )
            touched.add(path)
    written = {operation.path for operation in operations if operation.path}
    for path in written:
        while path := path.rpartition("/")[0]:
            if path in written:
                raise Failure(Code.INVALID, f"{quoted(path)} would be both a file and a folder. Rename one.")
    return plans


def _check_fields(change: FileChange) -> None:
    where, needed = f"{change.action} of {quoted(change.path)}", NEEDS.get(change.action)
    for name, who_takes_it in WHO_TAKES.items():
        if getattr(change, name) and name != needed and (change.action, name) != ("rename", "edits"):
            raise Failure(Code.INVALID, f"{where} takes no {name}. {who_takes_it}")
    is_given = {"content": change.content is not None, "edits": bool(change.edits), "new_path": bool(change.new_path)}
    if needed and not is_given[needed]:
        raise Failure(Code.INVALID, f"{where} needs {needed}.")
    if change.action == "overwrite" and not change.sha.strip():
        raise Failure(Code.INVALID, f"{where} needs the sha that get_file_contents gives. For a part, use edit.")


def _writable_path(written: str) -> str:
    path = clean_path(written)
    if not path or "\\" in path or ".git" in path.lower().split("/"):
        raise Failure(Code.INVALID, f"{quoted(written)} is not a path that can be written. Use one like src/app.py.")
    return path


def _require_file_name(written: str) -> None:
    if written.endswith("/"):
        raise Failure(Code.INVALID, f"{quoted(written)} names a folder. Add the file's name.")


def _content(change: FileChange) -> bytes:
    return content_bytes(change.content or "", change.encoding, quoted(change.path))


def _plain_file(entry: Entry) -> Entry:
    if entry.kind != "file":  # Gitea would turn a symlink into a plain file
        raise Failure(Code.INVALID, f"{quoted(entry.path)} is a {entry.kind}, which cannot be changed so. Use git.")
    return entry


def _check_size(length: int) -> None:
    if length > LARGEST_COMMIT:
        raise Failure(Code.TOO_LARGE, f"The files of one commit may hold {size(LARGEST_COMMIT)}. Split it, or use git.")


def _check_shrink(path: str, old: bytes, new: bytes) -> None:
    before, after = len(old.splitlines()), len(new.splitlines())
    if before >= SHRINK_GUARD_LINES and (after < before / 2 or len(new) < len(old) / 2):
        raise Failure(
            Code.INVALID,
            f"That would cut {quoted(path)} from {before} lines ({size(len(old))}) to {after} ({size(len(new))}). "
            "To change a part, use edit. If the cut is meant, set allow_shrink.",
        )
