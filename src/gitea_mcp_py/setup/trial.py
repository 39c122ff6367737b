"""Starts an entry as its client would, and calls it."""

import os
import re
import sys
import tempfile

import anyio
from mcp import Client as McpClient
from mcp import StdioServerParameters, stdio_client
from mcp.types import TextContent

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import clip, plural
from gitea_mcp_py.setup.clients import Client
from gitea_mcp_py.setup.entries import Launch

START_SECONDS = 60
MAC_APP_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
PLACEHOLDERS = re.compile(r"\$\{(?:env:)?(\w+)\}|\{env:(\w+)\}|^\$(\w+)$")
# The first that the entry offers is called. Each asks Gitea, and none needs an argument that we lack.
HARMLESS_CALLS: dict[str, dict[str, object]] = {
    "get_me": {},
    "api_read": {"path": "/version"},
    "search_repos": {},
    "list_issues": {"repo": "*", "limit": 1},
}


def expanded_launch(client: Client, name: str) -> Launch:
    """Return an entry's command and variables, with placeholders expanded if its client does that."""
    launch = client.launch(name)
    if sys.platform == "darwin" and client.key == "claude-desktop":  # an app from the Dock lacks the shell's PATH
        launch = Launch(launch.command, {"PATH": MAC_APP_PATH, **launch.variables})
    if not client.expands_variables:
        return launch

    def expand(text: str) -> str:
        return PLACEHOLDERS.sub(lambda found: os.environ.get(found[1] or found[2] or found[3], found[0]), text)

    return Launch([*map(expand, launch.command)], {key: expand(value) for key, value in launch.variables.items()})


async def try_launch(launch: Launch) -> str:
    """Start an entry and call a harmless tool. Return a summary, or raise a Failure that says why it did not work.

    Like a client, the SDK passes on only a few of the shell's variables.
    """
    if not launch.command:
        raise Failure(Code.SETUP, "The entry has no command: it is for a remote server. Run `gitea-mcp-py init`.")
    program, *arguments = launch.command
    parameters = StdioServerParameters(command=program, args=arguments, env=launch.variables)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as stderr:
        try:
            with anyio.fail_after(START_SECONDS):
                async with McpClient(stdio_client(parameters, stderr), mode="legacy") as session:
                    summary, problem = await _call_harmless_tool(session)
        except Exception as error:
            stderr.seek(0)
            last_error = stderr.read().strip().rpartition("\n")[2] or (
                error.strerror if isinstance(error, OSError) else ""
            )
            raise Failure(
                Code.SETUP,
                f"{program} did not start a server ({clip(last_error or 'no answer', 300)}). "
                "Run `gitea-mcp-py init` again.",
            ) from None
    if problem:
        raise Failure(Code.SETUP, f"It started, but a call gave {problem}")
    return summary


async def _call_harmless_tool(session: McpClient) -> tuple[str, str]:
    """Return a summary, and the text of the error if the call failed."""
    offered = [tool.name for tool in (await session.list_tools()).tools]
    started = f"it starts, and offers {plural(len(offered), 'tool')}"
    for name, arguments in HARMLESS_CALLS.items():
        if name in offered:
            result = await session.call_tool(name, arguments)
            text = " ".join(block.text for block in result.content if isinstance(block, TextContent))
            is_broken = result.is_error and not text.startswith((Code.BLOCKED, Code.SCOPE))
            return f"{started}; {name} answers", text if is_broken else ""
    return f"{started}, none of which can be called without arguments", ""
