"""Pure functions on text and bytes: no network, no files."""
