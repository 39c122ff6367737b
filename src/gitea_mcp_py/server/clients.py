"""What is known about each MCP client from its name."""

from typing import Any, NamedTuple

from mcp.server.mcpserver import Context


class ClientTraits(NamedTuple):
    call_seconds: float = 60
    """How long it waits for one call."""
    shows_questions: bool = True
    """False if it declares elicitation and then never shows the question."""
    is_folder_uncertain: bool = False


# By the name that the client gives when it connects.
KNOWN_CLIENTS = {
    "zed": ClientTraits(is_folder_uncertain=True),
    "claude-ai": ClientTraits(240, shows_questions=False),
    "claude-code": ClientTraits(3600),
    "visual studio code": ClientTraits(3600),
    "visual studio code - insiders": ClientTraits(3600),
    "cursor-vscode": ClientTraits(3000),
}


def traits_of(context: Context[None, Any] | None) -> ClientTraits:
    client = context.session.client_params if context else None
    return KNOWN_CLIENTS.get(client.client_info.name.lower(), ClientTraits()) if client else ClientTraits()
