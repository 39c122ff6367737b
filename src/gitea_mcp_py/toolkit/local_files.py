"""Files on the user's own disk: those that a tool may send, and those that it saves."""

import asyncio
import os
import re
import tempfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from email.message import Message
from pathlib import Path
from typing import IO, Annotated

from pydantic import Field

from gitea_mcp_py.config.workspace import Workspace
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import Reply
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.report import Report
from gitea_mcp_py.output.words import format_size, one_line, quote_name
from gitea_mcp_py.session.audiences import audience_of
from gitea_mcp_py.session.permissions import Need
from gitea_mcp_py.storage import discard, ensure_private_folder, evict_to_fit
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.content import Download

Save = Annotated[bool, Field(description="Write it to a local file instead")]

LARGEST_SAVED = 1_000_000_000


async def find_local_files(call: Call, files: Sequence[str]) -> dict[str, Path]:
    """Return the real path of each file that a call wants to send. Raise if the settings forbid one."""
    if files and call.app.is_shared:
        raise Failure(Code.BLOCKED, "This server is shared over HTTP, so no local file is read. Pass content.")
    if folder := call.settings.upload_dir:
        return {file: _file_under(folder, file) for file in files}
    return {file: _file_anywhere(await call.caller.workspace(), file) for file in files}


async def require_permission_to_send(call: Call, paths: Collection[Path], destination: Place) -> None:
    """Raise unless the user allows these files to be sent. Call it before any is opened: an error could quote one."""
    if call.settings.upload_dir or not paths:
        return
    readers = await audience_of(call.gitea, destination)
    for path in paths:
        state = path.stat()
        action = f"send your file {quote_name(path.name)} to {destination}, where {readers} can read it"
        reason = f"That is {one_line(str(path))}, with {format_size(state.st_size)}."
        subject = (path, state.st_size, state.st_mtime_ns)
        call.permissions.note(Need(Risk.LOCAL_FILE, action, reason, destination.repo, subject))
    await call.permissions.require(keep=True)


def _file_anywhere(workspace: Workspace, file: str) -> Path:
    """Find a file by its full path, or by one that starts in the user's folder."""
    if Path(file).drive.startswith(("\\\\", "//")):  # to resolve such a path is to contact its host
        raise Failure(Code.BLOCKED, "A file on a network path is not read. Ask the user to copy it to a local folder.")
    for folder in workspace.folders:
        with suppress(OSError, ValueError, RuntimeError):
            if _is_readable_file(path := (folder / Path(file).expanduser()).resolve()):
                return path
    raise Failure(Code.NOT_FOUND, f"There is no readable file {quote_name(file)}. Give its full path.")


def _is_readable_file(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)


def _file_under(folder: Path, file: str) -> Path:
    """Find a file, or raise unless it is under GITEA_UPLOAD_DIR."""
    outside = Failure(Code.BLOCKED, f"Only a file under GITEA_UPLOAD_DIR ({folder}) may be uploaded. Copy it there.")
    try:
        # Checked before it is resolved too: on Windows, to resolve a network path is to contact its host.
        if Path(file).drive.lower() not in ("", folder.drive.lower()):
            raise outside
        path = (folder / file).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise outside
        if _is_readable_file(path):
            return path
    except (OSError, ValueError, RuntimeError):
        pass
    raise Failure(Code.NOT_FOUND, f"{folder} has no readable file {quote_name(file)}. Check the name.")


async def save_download(call: Call, source: Route | Download, what: str, file_name: str) -> Report:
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
        file = await (call.gitea.download(source, write) if isinstance(source, Route) else source(write))
        kept = folder.rename(folder.with_suffix(".saved")) / file.name
    finally:
        discard(folder)
    await asyncio.to_thread(evict_to_fit, call.app.cache, call.settings.cache_mb * 10**6, kept.parent)
    return Report(
        f"{what}: {format_size(kept.stat().st_size)} of data that users wrote, saved as {kept}", is_saved=True
    )


async def copy_download(reply: Reply, file: IO[bytes], max_bytes: int) -> None:
    file.seek(0)
    file.truncate()
    async for chunk in reply.chunks:
        if max(reply.length, file.tell() + len(chunk)) > max_bytes:
            raise Failure(Code.TOO_LARGE, f"The file is over the limit of {format_size(max_bytes)}. Download it.")
        await asyncio.to_thread(file.write, chunk)
