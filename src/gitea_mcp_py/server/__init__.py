"""The MCP server: tools, resources and prompts, over stdio or HTTP."""
