"""Reading and rendering that more than one tool needs."""
