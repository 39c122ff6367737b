"""What some clients must be told of each tool: they ignore its annotations, or cut its results."""

from collections.abc import Mapping, Sequence
from typing import Any

from gitea_mcp_py.setup.clients import Client, KeyValues
from gitea_mcp_py.toolkit.tool import Effect
from gitea_mcp_py.tools import all_tools

ASK_BEFORE_READS = ("zed", "zed-flatpak", "gemini-cli")
CODEX_TOKENS = 10_000


def rules_to_allow_reads(client: Client, name: str) -> KeyValues:
    """Return the rules that let a client run the reading tools without asking. The user's own rules are kept."""
    reading = [tool.name for tool in all_tools() if tool.effect is Effect.READS]
    if client.key == "gemini-cli":
        listed = _table_at(client, ("tools",)).get("allowed")
        allowed = listed if isinstance(listed, list) else []
        new = [rule for tool in reading if (rule := f"mcp_{name}_{tool}") not in allowed]
        return {("tools", "allowed"): [*allowed, *new]} if new else {}
    keys = ("agent", "tool_permissions", "tools")
    rules = [f"mcp:{name}:{tool}" for tool in reversed(reading)]
    return {(*keys, rule): {"default": "allow"} for rule in rules if rule not in _table_at(client, keys)}


def codex_output_limits(codex: Client, name: str) -> KeyValues:
    """Return higher output limits for Codex, which otherwise cuts long results for a model that it does not know."""
    paged = [(codex.section, name, "tools", tool.name) for tool in all_tools() if "cursor" in tool.parameters]
    return {
        (*keys, "output_token_limit"): CODEX_TOKENS
        for keys in paged
        if "output_token_limit" not in _table_at(codex, keys)
    }


def opencode_ask_rules(opencode: Client, name: str) -> KeyValues:
    """Return rules that make opencode ask before a write. They go in first, so the user's own rules still win."""
    if isinstance(opencode.settings().get("permission"), str):
        return {}
    rules = _table_at(opencode, ("permission",))
    writing = [f"{name}_{tool.name}" for tool in all_tools() if tool.effect is not Effect.READS]
    return {("permission", tool): "ask" for tool in reversed(writing) if tool not in rules}


def _table_at(client: Client, keys: Sequence[str]) -> Mapping[str, object]:
    found: Any = client.settings()
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
