"""Editing text and matching patterns. Nothing here knows Gitea or git."""
