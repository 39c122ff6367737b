"""Commits, refs and comparisons."""
