"""The benchmark: `uv run python -m bench`. docs/performance.md has its method and figures."""
