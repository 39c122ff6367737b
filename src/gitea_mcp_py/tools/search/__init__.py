"""Code search: snapshots of a commit in the user's cache, and scanning them."""
