"""Pull requests, with their reviews and merging."""
