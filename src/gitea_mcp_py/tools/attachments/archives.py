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
from gitea_mcp_py.output.report import Picture, Report, as_rows
from gitea_mcp_py.output.words import format_size, one_line, plural
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.content import Content, read_content

LARGEST_ARCHIVE = 200_000_000
HELD_IN_MEMORY = 20_000_000
MAX_ENTRIES = 20_000
LARGEST_DIRECTORY = 4_000_000
LARGEST_MEMBER = 200_000_000
SMALL_MEMBER_BYTES = 10_000
BLOCK = 1 << 18


class Archive(tempfile.SpooledTemporaryFile[bytes]):
    def read(self, length: int = -1, /) -> bytes:
        """Read bytes, but refuse a huge directory, which zipfile reads at once before its entries can be counted."""
        if length > LARGEST_DIRECTORY:
            raise _too_many_entries_error()
        return super().read(length)


async def read_archive(call: Call, route: Route, name: str, member: str) -> Report | Picture:
    """List the files of a zip, or show one of them. If it has only one small file, show that."""
    with Archive(HELD_IN_MEMORY, dir=str(call.app.cache)) as file:
        await call.gitea.download(route, lambda reply: _save_download(reply, file))
        try:
            with await asyncio.to_thread(zipfile.ZipFile, file) as archive:
                if len(archive.infolist()) > MAX_ENTRIES:
                    raise _too_many_entries_error()
                files = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
                if (
                    not member
                    and len(files) == 1
                    and sum(entry.file_size for entry in files.values()) <= SMALL_MEMBER_BYTES
                ):
                    [member] = files
                if not member:
                    rows = as_rows(
                        *(f"{one_line(path)} ({format_size(entry.file_size)})" for path, entry in files.items())
                    )
                    return Report(f"{name}: zip of {plural(len(files), 'file')}. Read one with member.", rows)
                entry = files[
                    pick("member", member if member in files else member.removeprefix("./").lstrip("/"), files)
                ]
                return (await _read_member(call, archive, entry)).as_result(f"{name} {one_line(entry.filename)}")
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
            raise Failure(
                Code.INVALID, f"{name} is not a zip, or a damaged one. To read it as a file, leave member out."
            ) from None


async def _save_download(reply: Reply, file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    async for chunk in reply.chunks:
        if max(reply.length, file.tell() + len(chunk)) > LARGEST_ARCHIVE:
            raise Failure(
                Code.TOO_LARGE, f"The archive is over the limit of {format_size(LARGEST_ARCHIVE)}. Download it."
            )
        await asyncio.to_thread(file.write, chunk)


async def _read_member(call: Call, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Content:
    if entry.file_size > LARGEST_MEMBER:
        raise Failure(
            Code.TOO_LARGE, f"That member is over the limit of {format_size(LARGEST_MEMBER)}. Download the archive."
        )
    # zipfile sets no bound on what a block of the other methods may grow to.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Failure(
            Code.UNSUPPORTED,
            "That member is encrypted, or uses an unsupported compression method. Download the archive.",
        )

    async def download(consume: Callable[[Reply], Awaitable[Content]], *, from_byte: int, **_: int) -> Content:
        with archive.open(entry) as stream:
            for _block in range(from_byte // BLOCK):
                await asyncio.to_thread(stream.read, BLOCK)
            stream.read(from_byte % BLOCK)
            return await consume(Reply(200, {"content-length": str(entry.file_size)}, _read_blocks(stream)))

    return await read_content(call, download)


async def _read_blocks(stream: IO[bytes]) -> AsyncIterator[bytes]:
    while block := await asyncio.to_thread(stream.read, BLOCK):
        yield block


def _too_many_entries_error() -> Failure:
    return Failure(Code.TOO_LARGE, f"The archive is over the limit of {MAX_ENTRIES} entries. Download it.")
