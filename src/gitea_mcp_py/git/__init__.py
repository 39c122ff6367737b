"""Git's formats, and the mirror on which the git program works."""
