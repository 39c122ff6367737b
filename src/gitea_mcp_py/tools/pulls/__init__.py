"""Pull requests, with their reviews, comments and merging."""
