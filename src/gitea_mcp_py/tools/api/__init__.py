"""The rest of Gitea's API, by path."""
