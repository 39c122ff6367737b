"""Two clients ignore a tool's annotations, and need to be told which tools to ask about."""

from collections.abc import Mapping, Sequence
from typing import Any

from gitea_mcp_py.setup.clients import Client, KeyValues
from gitea_mcp_py.toolkit.tool import Effect
from gitea_mcp_py.tools import all_tools


def zed_reading_tools(zed: Client, name: str) -> KeyValues:
    """Zed asks before every call. What the user has ruled on stays."""
    keys = ("agent", "tool_permissions", "tools")
    reading = [f"mcp:{name}:{tool.name}" for tool in all_tools() if tool.effect is Effect.READS]
    return {(*keys, tool): {"default": "allow"} for tool in reversed(reading) if tool not in _at(zed, keys)}


def opencode_writing_tools(opencode: Client, name: str) -> KeyValues:
    """opencode asks before none. Its last matching rule wins, and ours go in first, so the user's own still hold."""
    if isinstance(opencode.settings().get("permission"), str):
        return {}
    rules = _at(opencode, ("permission",))
    writing = [f"{name}_{tool.name}" for tool in all_tools() if tool.effect is not Effect.READS]
    return {("permission", tool): "ask" for tool in reversed(writing) if tool not in rules}


def _at(client: Client, keys: Sequence[str]) -> Mapping[str, object]:
    found: Any = client.settings()
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
