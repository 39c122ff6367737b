"""Git's formats, and the cached clones that the git program works on."""
