"""The building blocks that all tools use."""
