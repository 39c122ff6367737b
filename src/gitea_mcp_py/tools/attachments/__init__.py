"""Attachments of issues, comments and releases."""
