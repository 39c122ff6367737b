"""An MCP server for Gitea."""

from importlib import metadata

NAME = "gitea-mcp-py"
__version__ = metadata.version(NAME)
