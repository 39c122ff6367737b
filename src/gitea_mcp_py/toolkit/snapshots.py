"""Builds the snapshots that search_code reads, each one once and in the background."""

import asyncio
import base64
import io
import itertools
import os
import re
import tarfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

from gitea_mcp_py.concurrency import SingleFlight, gather, gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.attributes import Attributes, is_attributes_file
from gitea_mcp_py.gitea.abilities import Ability, Server
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.http.route import Route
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
    wrong_bytes_error,
)
from gitea_mcp_py.output.words import compact_json, format_size, is_binary
from gitea_mcp_py.text.encodings import UNKNOWN_ENCODING, find_encoding, is_mostly_utf8, may_be_misread, utf8_converter
from gitea_mcp_py.text.patterns import LONGEST_PATTERN, LinePattern
from gitea_mcp_py.toolkit.app import App
from gitea_mcp_py.toolkit.snapshot_files import BLOCK, IndexEntry, Snapshot, SnapshotFolder

LARGEST_FILE = 64_000_000
DOWNLOAD_SECONDS = 900
OTHER_SNAPSHOTS_READ = 3
FETCHED_SINGLY = 10
FILES_WORTH_A_REQUEST = 100
"""In an archive, this many files cost about as much as one request."""
# Forgejo takes two seconds for any archive, and sends this many files and bytes sooner in batches.
FETCHED_BY_SHA = 1_000
BYTES_BY_SHA = 20_000_000
BATCH_FILES = 30
"""Gitea cuts a batch at DEFAULT_PAGING_NUM files. Those that it leaves out are fetched singly."""
BATCH_BYTES = 2_000_000
BATCH_CHARACTERS = 2_400
BINARY = "binary"
MARKED = "marked as binary"
IN_LFS = "in LFS"

SCANS_AT_ONCE = 3
BUILDS_AT_ONCE = 6
MAX_ATTEMPTS = 20
LOOK_UP_SECONDS = 15
MAX_FOUND_BYTES = 20_000_000


class SnapshotBuilder:
    """Collects a commit's files from the cheapest sources. Bytes are accepted only if their SHA is in the tree."""

    def __init__(self, cache: SnapshotFolder, repo: Repo, commit: str, max_bytes: int) -> None:
        self._cache, self._repo, self._commit, self._max_bytes = cache, repo, commit, max_bytes
        self._open_files = ExitStack()
        self._missing: dict[str, Entry] = {}
        self._found: dict[str, tuple[Snapshot, IndexEntry]] = {}

    async def build(self, path: Path) -> None:
        tree, server = await gather(list_tree(self._repo, self._commit, recursive=True), server_of(self._repo.gitea))
        entries = [entry for entry in tree if entry.kind != "folder"]
        self._missing = {entry.sha: entry for entry in entries if not _why_not_downloaded(entry)}
        if (total := sum(entry.size for entry in entries if entry.sha in self._missing)) > self._max_bytes:
            raise Failure(
                Code.TOO_LARGE,
                f"{self._repo} holds {format_size(total)}, "
                f"over the {format_size(self._max_bytes)} that search_code takes. "
                "The user can raise GITEA_MAX_SEARCH_MB.",
            )
        with self._open_files:
            wanted = len(self._missing)
            await asyncio.to_thread(self._take_from_other_snapshots, path)
            few = FETCHED_BY_SHA if server.can(Ability.SEVERAL_BLOBS) and total <= BYTES_BY_SHA else FETCHED_SINGLY
            if len(self._missing) > max(few, wanted // FILES_WORTH_A_REQUEST):
                await self._take_from_archive()
            if len(self._missing) > FETCHED_SINGLY:
                await self._take_in_batches(server)
            await self._fetch_the_rest()
            await asyncio.to_thread(self._cache.store, path, self._files_in_path_order(entries))

    def _take_from_other_snapshots(self, path: Path) -> None:
        """Reuse the files that snapshots of other commits already hold."""
        for other in self._cache.same_repository(path)[:OTHER_SNAPSHOTS_READ]:
            if self._missing and (snapshot := self._cache.open(other, counts_as_use=False)):
                self._open_files.enter_context(snapshot.file)
                for indexed in snapshot.index:
                    if indexed.skipped in ("", BINARY, MARKED, IN_LFS) and indexed.sha in self._missing:
                        del self._missing[indexed.sha]
                        self._found[indexed.sha] = (snapshot, indexed)

    async def _take_from_archive(self) -> None:
        """Take files from the commit's archive. Those that .gitattributes omits or rewrites there stay missing."""
        with suppress(ApiError):  # archives can be switched off
            await self._download(self._repo.api / "archive" / f"{self._commit}.tar.gz", self._unpack)

    def _unpack(self, stream: IO[bytes]) -> None:
        """Read a tar archive as it arrives, and keep the files that are still missing."""
        spool, sizes = self._new_spool(), {entry.path: entry.size for entry in self._missing.values()}
        with suppress(tarfile.TarError), tarfile.open(fileobj=stream, mode="r|gz") as archive:
            for member in archive:
                if member.isfile() and member.size <= LARGEST_FILE and (content := archive.extractfile(member)):
                    stored_size = sizes.get(member.name.partition("/")[2], member.size)
                    if stored_size < member.size <= LARGEST_INLINE_BLOB:
                        self._add_blob(
                            io.BytesIO(content.read().replace(b"\r\n", b"\n")), stored_size, spool
                        )  # eol=crlf
                    else:
                        self._add_blob(content, member.size, spool)

    async def _take_in_batches(self, server: Server) -> None:
        """Fetch many files with each request: on Gitea by their paths, and on Forgejo by their SHAs."""
        spool = self._new_spool()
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
                    self._add_blob(io.BytesIO(data), len(data), spool)

        await gather_all(map(fetch, _group_into_batches(self._missing.values())))

    async def _fetch_the_rest(self) -> None:
        spool = self._new_spool()

        async def fetch(entry: Entry) -> None:
            self._add_blob(io.BytesIO(await read_blob(self._repo, self._commit, entry)), entry.size, spool)

        await gather_all(fetch(entry) for entry in list(self._missing.values()) if entry.size <= LARGEST_INLINE_BLOB)
        for entry in list(self._missing.values()):
            route = (self._repo.api / "raw").below(entry.path).where(ref=self._commit)
            await self._download(route, partial(self._add_blob, length=entry.size, spool=spool))
            if entry.sha in self._missing:
                raise wrong_bytes_error(entry)

    async def _download(self, route: Route, read: Callable[[IO[bytes]], None]) -> None:
        await self._repo.gitea.download(route, partial(pipe_to_thread, read=read), timeout=DOWNLOAD_SECONDS)

    def _new_spool(self) -> Snapshot:
        """Open a temporary file that holds texts in the order in which they arrive."""
        return Snapshot(self._open_files.enter_context(self._cache.temporary_file()), [])

    def _add_blob(self, content: IO[bytes], length: int, spool: Snapshot) -> None:
        """Copy a file's text to the spool, and mark it as found if its SHA is one of the missing ones."""
        start, digest = spool.file.tell(), blob_digest(length, self._commit)
        block = content.read(BLOCK)
        encoding = find_encoding(block)
        skipped, convert = "" if encoding else _why_not_searchable(block), utf8_converter(encoding)
        is_in_doubt = may_be_misread(block, encoding)
        while block:
            digest.update(block)
            following = content.read(BLOCK)
            if not skipped:
                if not encoding and not is_mostly_utf8(block):  # although its start was
                    encoding = UNKNOWN_ENCODING
                text = convert(block)
                spool.file.write(text if following or text.endswith(b"\n") else text + b"\n")
            block = following
        if entry := self._missing.pop(digest.hexdigest(), None):
            self._found[entry.sha] = (
                spool,
                IndexEntry("", entry.sha, start, spool.file.tell() - start, skipped, encoding, is_in_doubt),
            )

    def _files_in_path_order(self, entries: list[Entry]) -> Iterator[tuple[IndexEntry, Iterable[bytes]]]:
        found = {entry.path: self._found[entry.sha] for entry in entries if not _why_not_downloaded(entry)}
        attributes = Attributes(
            {path: source.text(at) for path, (source, at) in found.items() if is_attributes_file(path)}
        )
        for entry in sorted(entries, key=lambda entry: entry.path):
            if entry.path not in found:
                yield IndexEntry(entry.path, entry.sha, skipped=_why_not_downloaded(entry)), ()
                continue
            # A marked file keeps its text: the next commit may take the mark away.
            source, at = found[entry.path]
            skipped = at.skipped if at.skipped in (BINARY, IN_LFS) else ""
            if not skipped and attributes.is_marked_binary(entry.path):
                skipped = MARKED
            yield at._replace(path=entry.path, skipped=skipped), source.blocks(at)


class Snapshots:
    def __init__(self, app: App) -> None:
        self.cache = SnapshotFolder(app.cache, app.settings.cache_mb * 10**6)
        self.scan_slots = asyncio.Semaphore(SCANS_AT_ONCE)
        """Limits concurrent scans, so that slow patterns leave threads for other work."""
        self._largest_repository = app.settings.max_search_mb * 10**6
        self._build_slots = asyncio.Semaphore(BUILDS_AT_ONCE)
        self._builds = SingleFlight[Path]()
        app.on_close.push_async_callback(self._builds.close)

    async def open(self, repo: Repo, commit: str, seconds_left: float) -> Snapshot:
        """Open a commit's snapshot, and build it if needed.

        The commit must have just been resolved with the caller's token.
        """
        path = self.cache.path(repo.link(), commit)
        deadline = time.monotonic() + seconds_left
        # If another caller's download fails, this one tries with its own token.
        with suppress(TimeoutError):
            for _ in range(MAX_ATTEMPTS):
                if snapshot := await asyncio.to_thread(self.cache.open, path):
                    return snapshot
                await self._builds.run(path, partial(self._build, repo, commit, path), deadline)
        raise Failure(
            Code.TIMEOUT,
            f"{repo} is still being downloaded for its first search. That continues in the background, so call again.",
        )

    async def _build(self, repo: Repo, commit: str, path: Path) -> None:
        try:
            async with self._build_slots:
                await SnapshotBuilder(self.cache, repo, commit, self._largest_repository).build(path)
        except OSError as error:
            message = f"{path.parent} cannot be written: {error.strerror}. Set GITEA_CACHE_DIR."
            raise Failure(Code.SETUP, message) from None


def _group_into_batches(entries: Iterable[Entry]) -> list[list[Entry]]:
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


def _why_not_downloaded(entry: Entry) -> str:
    if entry.kind != "file":
        return entry.kind
    return f"over {format_size(LARGEST_FILE)}" if entry.size > LARGEST_FILE else ""


def _why_not_searchable(first_block: bytes) -> str:
    if is_binary(first_block):
        return BINARY
    return IN_LFS if first_block.startswith(LFS_POINTER) else ""


async def pipe_to_thread(reply: Reply, read: Callable[[IO[bytes]], None]) -> None:
    """Let blocking code read a download while it arrives.

    If the download ends early, `read` sees the end of its file.
    """
    reading, writing = os.pipe()

    def read_to_the_end() -> None:
        with os.fdopen(reading, "rb") as source:
            try:
                read(source)
            finally:
                while source.read1():  # or the writer would wait for ever
                    pass

    # A thread of its own: in the shared pool, readers could take every place that their writers need.
    with ThreadPoolExecutor(1) as thread:
        with os.fdopen(writing, "wb") as sink:
            reader = thread.submit(read_to_the_end)
            async for chunk in reply.chunks:
                await asyncio.to_thread(sink.write, chunk)
        await asyncio.wrap_future(reader)


async def files_with_words(app: App, repo: Repo, words: Collection[str]) -> list[bytes]:
    """Return the files on the default branch that have any of these lower-case words, as far as the limits allow."""
    pattern = LinePattern("|".join(map(re.escape, _first_that_fit(words))), ignore_case=True)

    def read(snapshot: Snapshot) -> list[bytes]:
        files, size = [], 0
        with snapshot.file:
            for text in map(snapshot.text, snapshot.index):
                if size < MAX_FOUND_BYTES and next(pattern.lines(text), None) is not None:
                    files.append(text)
                    size += len(text)
        return files

    try:
        snapshot = await app.shared(Snapshots).open(repo, (await repo.resolve()).sha, LOOK_UP_SECONDS)
    except Failure:
        return []
    return await asyncio.to_thread(read, snapshot)


def _first_that_fit(words: Collection[str]) -> list[str]:
    """Return as many of the words as fit into one pattern, the longest first."""
    longest = sorted({word[:50] for word in words}, key=len, reverse=True)
    lengths = itertools.accumulate(len(re.escape(word)) + 1 for word in longest)
    return [word for word, length in zip(longest, lengths, strict=True) if length <= LONGEST_PATTERN]
