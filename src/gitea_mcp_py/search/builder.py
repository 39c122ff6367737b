"""Builds a snapshot. The tree says what a commit holds; bytes count only if their SHA is one that the tree names."""

import asyncio
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.messages import Refusal, Reply
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.together import each
from gitea_mcp_py.gitea.trees import LARGEST_INLINE_BLOB, LFS_POINTER, Entry, blob_sha, list_tree, read_blob
from gitea_mcp_py.search.cache import Cache
from gitea_mcp_py.search.format import Indexed, Snapshot
from gitea_mcp_py.text.attributes import binary_by_attributes
from gitea_mcp_py.text.words import is_binary, size

LARGEST_FILE = 64_000_000
ARCHIVE_SECONDS = 900
RELATIVES_CONSULTED = 3
BINARY = "binary"
MARKED = "marked as binary"
IN_LFS = "in LFS"


class Builder:
    def __init__(self, cache: Cache, repo: Repo, commit: str, most_bytes: int) -> None:
        self._cache, self._repo, self._commit, self._most_bytes = cache, repo, commit, most_bytes
        self._open_files = ExitStack()
        self._missing: dict[str, Entry] = {}
        self._found: dict[str, tuple[Snapshot, Indexed]] = {}

    async def build(self, path: Path) -> None:
        tree = await list_tree(self._repo, self._commit, recursive=True)
        entries = [entry for entry in tree if entry.kind != "folder"]
        self._missing = {entry.sha: entry for entry in entries if not _why_unread(entry)}
        if (total := sum(entry.size for entry in entries if entry.sha in self._missing)) > self._most_bytes:
            raise Failure(
                Code.TOO_LARGE,
                f"{self._repo} holds {size(total)}, over the {size(self._most_bytes)} that search_code takes. "
                "The user can raise GITEA_MAX_SEARCH_MB.",
            )
        with self._open_files:
            self._spool = Snapshot(self._open_files.enter_context(self._cache.scratch()), [])
            wanted = len(self._missing)
            await asyncio.to_thread(self._take_from_relatives, path)
            # A request for one file costs about as much as 20 files in an archive.
            if len(self._missing) > (max(300, wanted // 10) if self._found else 10):
                await self._take_from_archive()
            await self._fetch_the_rest()
            await asyncio.to_thread(self._cache.store, path, self._in_order(entries))

    def _take_from_relatives(self, path: Path) -> None:
        for relative in self._cache.relatives(path)[:RELATIVES_CONSULTED]:
            if self._missing and (snapshot := self._cache.open(relative, counts_as_use=False)):
                self._open_files.enter_context(snapshot.file)
                for indexed in snapshot.index:
                    if indexed.skipped in ("", BINARY, MARKED, IN_LFS) and indexed.sha in self._missing:
                        del self._missing[indexed.sha]
                        self._found[indexed.sha] = (snapshot, indexed)

    async def _take_from_archive(self) -> None:
        """An archive omits and rewrites files as .gitattributes says. Those stay missing, and are fetched singly."""
        with self._cache.scratch() as archive:

            async def save(reply: Reply) -> None:
                archive.seek(0)
                archive.truncate()
                async for chunk in reply.chunks:
                    archive.write(chunk)

            with suppress(Refusal):  # archives can be switched off
                route = self._repo.api / "archive" / f"{self._commit}.zip"
                await self._repo.gitea.download(route, save, timeout=ARCHIVE_SECONDS)
                await asyncio.to_thread(self._unpack, archive)

    def _unpack(self, archive: IO[bytes]) -> None:
        with suppress(zipfile.BadZipFile, zlib.error, EOFError), zipfile.ZipFile(archive) as members:
            for member in members.infolist():
                if member.file_size <= LARGEST_FILE and not member.is_dir():
                    data = members.read(member)
                    self._keep(blob_sha(data, self._commit), data)

    async def _fetch_the_rest(self) -> None:
        async def fetch(entry: Entry) -> None:
            self._keep(entry.sha, await read_blob(self._repo, self._commit, entry))

        await each(fetch(entry) for entry in list(self._missing.values()) if entry.size <= LARGEST_INLINE_BLOB)
        for entry in list(self._missing.values()):  # one at a time, to bound memory
            await fetch(entry)

    def _keep(self, sha: str, data: bytes) -> None:
        if not self._missing.pop(sha, None):
            return
        file = self._spool.file
        if is_binary(data):
            self._found[sha] = (self._spool, Indexed("", sha, skipped=BINARY))
            return
        start = file.tell()
        file.writelines((data, b"\n" if data and not data.endswith(b"\n") else b""))
        self._found[sha] = (self._spool, Indexed("", sha, start, file.tell() - start))

    def _text(self, entry: Entry) -> bytes:
        source, indexed = self._found[entry.sha]
        return source.text(indexed)

    def _in_order(self, entries: list[Entry]) -> Iterator[tuple[Indexed, bytes]]:
        readable = [entry for entry in entries if not _why_unread(entry)]
        marked = binary_by_attributes(
            {entry.path: self._text(entry) for entry in readable if entry.path.rpartition("/")[2] == ".gitattributes"}
        )
        for entry in sorted(entries, key=lambda entry: entry.path):
            if reason := _why_unread(entry):
                yield Indexed(entry.path, entry.sha, skipped=reason), b""
            else:
                # A marked file keeps its text: the next commit may take the mark away.
                text, skipped = self._text(entry), MARKED if marked(entry.path) else ""
                if self._found[entry.sha][1].skipped == BINARY:
                    skipped = BINARY
                elif text.startswith(LFS_POINTER):
                    skipped = IN_LFS
                yield Indexed(entry.path, entry.sha, skipped=skipped), text


def _why_unread(entry: Entry) -> str:
    return entry.kind if entry.kind != "file" else f"over {size(LARGEST_FILE)}" if entry.size > LARGEST_FILE else ""
