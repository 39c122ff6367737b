"""The async client for Gitea's API. It knows neither MCP nor the settings."""
