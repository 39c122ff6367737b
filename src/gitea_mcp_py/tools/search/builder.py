"""Builds a snapshot. The tree says what a commit holds; bytes count only if their SHA is one that the tree names."""

import asyncio
import base64
import io
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.attributes import Attributes, is_attributes_file
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.models import Blob
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.gitea.trees import (
    LARGEST_INLINE_BLOB,
    LFS_POINTER,
    Entry,
    blob_digest,
    list_tree,
    read_blob,
    wrong_bytes,
)
from gitea_mcp_py.output.words import compact_json, is_binary, size
from gitea_mcp_py.tools.search.cache import Cache
from gitea_mcp_py.tools.search.format import BLOCK, Indexed, Snapshot
from gitea_mcp_py.tools.search.pipe import piped

LARGEST_FILE = 64_000_000
DOWNLOAD_SECONDS = 900
RELATIVES_CONSULTED = 3
FETCHED_SINGLY = 10
FILES_WORTH_A_REQUEST = 100
"""In an archive, this many files cost about as much as one request."""
BATCH_FILES = 30
"""Gitea cuts a batch at DEFAULT_PAGING_NUM files. Those that it leaves out are fetched singly."""
BATCH_BYTES = 2_000_000
BATCH_CHARACTERS = 2_400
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
            wanted = len(self._missing)
            await asyncio.to_thread(self._take_from_relatives, path)
            if len(self._missing) > max(FETCHED_SINGLY, wanted // FILES_WORTH_A_REQUEST):
                await self._take_from_archive()
            if len(self._missing) > FETCHED_SINGLY:
                await self._take_in_batches()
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
        """An archive omits and rewrites files as .gitattributes says. Those that it omits stay missing."""
        with suppress(ApiError):  # archives can be switched off
            await self._download(self._repo.api / "archive" / f"{self._commit}.tar.gz", self._unpack)

    def _unpack(self, stream: IO[bytes]) -> None:
        spool, sizes = self._spool(), {entry.path: entry.size for entry in self._missing.values()}
        with suppress(tarfile.TarError), tarfile.open(fileobj=stream, mode="r|gz") as archive:
            for member in archive:
                if member.isfile() and member.size <= LARGEST_FILE and (content := archive.extractfile(member)):
                    stored_size = sizes.get(member.name.partition("/")[2], member.size)
                    if stored_size < member.size <= LARGEST_INLINE_BLOB:
                        self._keep(io.BytesIO(content.read().replace(b"\r\n", b"\n")), stored_size, spool)  # eol=crlf
                    else:
                        self._keep(content, member.size, spool)

    async def _take_in_batches(self) -> None:
        """Fetch many files with each request: on Gitea by their paths, and on Forgejo by their SHAs."""
        server, spool = await server_of(self._repo.gitea), self._spool()
        if not server.can(Ability.SEVERAL_FILES) and not server.can(Ability.SEVERAL_BLOBS):
            return

        async def fetch(batch: list[Entry]) -> None:
            route = (self._repo.api / "git" / "blobs").where(shas=",".join(entry.sha for entry in batch))
            if server.can(Ability.SEVERAL_FILES):
                paths = compact_json({"files": [entry.path for entry in batch]})
                route = (self._repo.api / "file-contents").where(ref=self._commit, body=paths)
            with suppress(ApiError):
                for found in await self._repo.gitea.get_list(Blob, route):
                    data = base64.b64decode(found.content or "")
                    self._keep(io.BytesIO(data), len(data), spool)

        await each(map(fetch, _batches(self._missing.values())))

    async def _fetch_the_rest(self) -> None:
        spool = self._spool()

        async def fetch(entry: Entry) -> None:
            self._keep(io.BytesIO(await read_blob(self._repo, self._commit, entry)), entry.size, spool)

        await each(fetch(entry) for entry in list(self._missing.values()) if entry.size <= LARGEST_INLINE_BLOB)
        for entry in list(self._missing.values()):
            route = (self._repo.api / "raw").below(entry.path).where(ref=self._commit)
            await self._download(route, partial(self._keep, length=entry.size, spool=spool))
            if entry.sha in self._missing:
                raise wrong_bytes(entry)

    async def _download(self, route: Route, read: Callable[[IO[bytes]], None]) -> None:
        await self._repo.gitea.download(route, partial(piped, read=read), timeout=DOWNLOAD_SECONDS)

    def _spool(self) -> Snapshot:
        """Holds text in the order in which it arrives."""
        return Snapshot(self._open_files.enter_context(self._cache.scratch()), [])

    def _keep(self, content: IO[bytes], length: int, spool: Snapshot) -> None:
        start, digest = spool.file.tell(), blob_digest(length, self._commit)
        block = content.read(BLOCK)
        skipped = _why_unsearched(block)
        while block:
            digest.update(block)
            following = content.read(BLOCK)
            if not skipped:
                spool.file.write(block if following or block.endswith(b"\n") else block + b"\n")
            block = following
        if entry := self._missing.pop(digest.hexdigest(), None):
            self._found[entry.sha] = (spool, Indexed("", entry.sha, start, spool.file.tell() - start, skipped))

    def _in_order(self, entries: list[Entry]) -> Iterator[tuple[Indexed, Iterable[bytes]]]:
        found = {entry.path: self._found[entry.sha] for entry in entries if not _why_unread(entry)}
        attributes = Attributes(
            {path: source.text(at) for path, (source, at) in found.items() if is_attributes_file(path)}
        )
        for entry in sorted(entries, key=lambda entry: entry.path):
            if entry.path not in found:
                yield Indexed(entry.path, entry.sha, skipped=_why_unread(entry)), ()
                continue
            # A marked file keeps its text: the next commit may take the mark away.
            source, at = found[entry.path]
            skipped = at.skipped if at.skipped in (BINARY, IN_LFS) else ""
            if not skipped and attributes.is_marked_binary(entry.path):
                skipped = MARKED
            yield Indexed(entry.path, entry.sha, skipped=skipped), source.blocks(at)


def _batches(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Split files into groups that fit one address and one answer."""
    batches: list[list[Entry]] = []
    for entry in entries:
        if entry.size > LARGEST_INLINE_BLOB:
            continue
        grown = [*batches[-1], entry] if batches else []
        fits = sum(one.size for one in grown) <= BATCH_BYTES and len(grown) <= BATCH_FILES
        if grown and fits and sum(len(one.path.encode()) + 4 for one in grown) <= BATCH_CHARACTERS:
            batches[-1] = grown
        else:
            batches.append([entry])
    return batches


def _why_unread(entry: Entry) -> str:
    if entry.kind != "file":
        return entry.kind
    return f"over {size(LARGEST_FILE)}" if entry.size > LARGEST_FILE else ""


def _why_unsearched(first_block: bytes) -> str:
    if is_binary(first_block):
        return BINARY
    return IN_LFS if first_block.startswith(LFS_POINTER) else ""
