"""The user, and repositories as a whole."""
