"""Files on the user's own disk: those that a tool may send, and those that it saves."""

import asyncio
import re
import tempfile
from email.message import Message
from pathlib import Path
from typing import IO, Annotated

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import Reply
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.words import format_size, quote_name
from gitea_mcp_py.storage import discard, ensure_private_folder, evict_to_fit
from gitea_mcp_py.toolkit.call import Call

Save = Annotated[bool, Field(description="Write it to a local file instead")]

LARGEST_SAVED = 1_000_000_000


def open_local_file(call: Call, file: str) -> IO[bytes]:
    """Open a file for uploading, or raise unless it is under GITEA_UPLOAD_DIR."""
    folder = call.settings.upload_dir
    if call.app.is_shared or not folder:
        why = "This server is shared over HTTP" if call.app.is_shared else "GITEA_UPLOAD_DIR is not set"
        raise Failure(Code.BLOCKED, f"{why}, so no local file is read. Pass content.")
    outside = Failure(Code.BLOCKED, f"Only a file under GITEA_UPLOAD_DIR ({folder}) may be uploaded. Copy it there.")
    try:
        # Checked before it is resolved too: on Windows, to resolve a network path is to contact its host.
        if Path(file).drive.lower() not in ("", folder.drive.lower()):
            raise outside
        path = (folder / file).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise outside
        if path.is_file():
            return path.open("rb")
    except (OSError, ValueError, RuntimeError):
        pass
    raise Failure(Code.NOT_FOUND, f"{folder} has no readable file {quote_name(file)}. Check the name.")


async def save_download(call: Call, route: Route, what: str, file_name: str) -> str:
    """Save a download in a private folder of the cache, and say where it is."""
    if call.app.is_shared:
        raise Failure(Code.BLOCKED, "This server is shared over HTTP, so it saves no file. Leave save out.")
    folder = Path(tempfile.mkdtemp(".draft", dir=ensure_private_folder(call.app.cache / "saved")))

    async def write(reply: Reply) -> Path:
        stated = Message()
        stated["content-disposition"] = reply.headers.get("content-disposition", "")
        # The name is a user's text, and the prefix keeps it from being one that Windows reserves.
        file = folder / ("gitea-" + re.sub(r"[^\w.-]", "_", file_name or stated.get_filename("file"))[-60:].rstrip("."))
        with file.open("wb") as opened:
            await copy_download(reply, opened, LARGEST_SAVED)
        return file

    try:
        file = await call.gitea.download(route, write)
        kept = folder.rename(folder.with_suffix(".saved")) / file.name
    finally:
        discard(folder)
    await asyncio.to_thread(evict_to_fit, call.app.cache, call.settings.cache_mb * 10**6, kept.parent)
    return f"{what}: {format_size(kept.stat().st_size)} of data that users wrote, saved as {kept}"


async def copy_download(reply: Reply, file: IO[bytes], max_bytes: int) -> None:
    file.seek(0)
    file.truncate()
    async for chunk in reply.chunks:
        if max(reply.length, file.tell() + len(chunk)) > max_bytes:
            raise Failure(Code.TOO_LARGE, f"The file is over the limit of {format_size(max_bytes)}. Download it.")
        await asyncio.to_thread(file.write, chunk)
