"""An MCP server for Gitea."""

NAME = "gitea-mcp-py"
__version__ = "0.1.0"
