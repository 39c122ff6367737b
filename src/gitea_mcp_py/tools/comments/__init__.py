"""Comments on issues and pull requests, and replies in review threads."""
