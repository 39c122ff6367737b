"""Reading a zip within limits. Nothing of it is unpacked to disk."""

import asyncio
import tempfile
import zipfile
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import IO

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import Reply
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.report import Picture, Report, lines
from gitea_mcp_py.output.words import one_line, plural, size
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.content import Content, read_content

LARGEST_ARCHIVE = 200_000_000
HELD_IN_MEMORY = 20_000_000
MOST_ENTRIES = 20_000
LARGEST_DIRECTORY = 4_000_000
LARGEST_MEMBER = 200_000_000
SHOWN_UNASKED = 10_000
BLOCK = 1 << 18


class Archive(tempfile.SpooledTemporaryFile[bytes]):
    def read(self, length: int = -1, /) -> bytes:
        """zipfile takes in the whole directory with one read, before its entries can be counted."""
        if length > LARGEST_DIRECTORY:
            raise _too_many_entries()
        return super().read(length)


async def read_archive(call: Call, route: Route, name: str, member: str) -> Report | Picture:
    """Its list of files, or one of them. A small one that is alone needs no asking."""
    with Archive(HELD_IN_MEMORY, dir=str(call.app.cache)) as file:
        await call.gitea.download(route, lambda reply: _store(reply, file))
        try:
            with await asyncio.to_thread(zipfile.ZipFile, file) as archive:
                if len(archive.infolist()) > MOST_ENTRIES:
                    raise _too_many_entries()
                files = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
                if not member and len(files) == 1 and sum(entry.file_size for entry in files.values()) <= SHOWN_UNASKED:
                    [member] = files
                if not member:
                    rows = lines(*(f"{one_line(path)} ({size(entry.file_size)})" for path, entry in files.items()))
                    return Report(f"{name}: zip of {plural(len(files), 'file')}. Read one with member.", rows)
                entry = files[
                    pick("member", member if member in files else member.removeprefix("./").lstrip("/"), files)
                ]
                return (await _content(call, archive, entry)).shown(f"{name} {one_line(entry.filename)}")
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
            raise Failure(Code.INVALID, f"{name} is not a zip, or a damaged one. If not, leave member out.") from None


async def _store(reply: Reply, file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    async for chunk in reply.chunks:
        if max(reply.length, file.tell() + len(chunk)) > LARGEST_ARCHIVE:
            raise Failure(Code.TOO_LARGE, f"The archive is over the limit of {size(LARGEST_ARCHIVE)}. Download it.")
        await asyncio.to_thread(file.write, chunk)


async def _content(call: Call, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Content:
    if entry.file_size > LARGEST_MEMBER:
        raise Failure(Code.TOO_LARGE, f"That member is over the limit of {size(LARGEST_MEMBER)}. Download the archive.")
    # zipfile sets no bound on what a block of the other methods may grow to.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Failure(Code.UNSUPPORTED, "That member is encrypted, or packed in a rare way. Download the archive.")

    async def download(consume: Callable[[Reply], Awaitable[Content]], *, from_byte: int, **_: int) -> Content:
        with archive.open(entry) as stream:
            for _block in range(from_byte // BLOCK):
                await asyncio.to_thread(stream.read, BLOCK)
            stream.read(from_byte % BLOCK)
            return await consume(Reply(200, {"content-length": str(entry.file_size)}, _blocks(stream)))

    return await read_content(call, download)


async def _blocks(stream: IO[bytes]) -> AsyncIterator[bytes]:
    while block := await asyncio.to_thread(stream.read, BLOCK):
        yield block


def _too_many_entries() -> Failure:
    return Failure(Code.TOO_LARGE, f"The archive is over the limit of {MOST_ENTRIES} entries. Download it.")
