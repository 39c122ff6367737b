"""Finds the folders that the user works in: the client's roots if it has any, or else the working directory."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mcp import MCPError
from mcp.server.mcpserver import Context
from mcp.shared.message import ServerMessageMetadata
from mcp.types import InputRequiredResult, ListRootsRequest, ListRootsResult

from gitea_mcp_py.config.workspace import Workspace, working_directory
from gitea_mcp_py.server.clients import traits_of
from gitea_mcp_py.server.rounds import answers_so_far, has_rounds, next_round

ROOTS_SECONDS = 5
KEY = "roots"
ZED = "Zed may start a server in another window's folder"


class RootsWanted(Exception):
    """Ends a round of a call, in order to ask the client for its roots."""

    def __init__(self, result: InputRequiredResult) -> None:
        super().__init__()
        self.result = result


async def workspace_of(context: Context[None, Any] | None) -> Workspace:
    """Return the folders that the client has open, or else the working directory."""
    if context is None:
        return working_directory()
    capabilities = context.client_capabilities
    if capabilities and capabilities.roots is not None:
        roots = await _ask_for_roots(context)
        if roots is None:
            return working_directory()._replace(doubt="the client did not say which folder is open")
        addresses = [urlsplit(str(root.uri)) for root in roots.roots]
        folders = [Path(folder_of_root(url.path)) for url in addresses if url.netloc in ("", "localhost")]
        if folders:
            return Workspace(folders)
    return working_directory()._replace(doubt=ZED if traits_of(context).is_folder_uncertain else "")


def folder_of_root(path: str) -> str:
    """Return the local folder in the path of a file URL. VS Code encodes the colon of a drive, as in /c%3A/src."""
    return url2pathname(re.sub(r"(?i)^/([a-z])%3A", r"/\1:", path))


async def _ask_for_roots(context: Context[None, Any]) -> ListRootsResult | None:
    if has_rounds(context):
        answer = answers_so_far(context).get(KEY)
        if answer is None:
            raise RootsWanted(next_round(context, KEY, ListRootsRequest()))
        return ListRootsResult.model_validate(answer) if "roots" in answer else None
    with suppress(MCPError, TimeoutError, ValueError):
        async with asyncio.timeout(ROOTS_SECONDS):
            related = ServerMessageMetadata(related_request_id=context.request_id)
            roots: ListRootsResult = await context.session.send_request(
                ListRootsRequest(), ListRootsResult, metadata=related
            )
            return roots
    return None
