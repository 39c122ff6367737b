"""Reading files, and committing without a clone."""
