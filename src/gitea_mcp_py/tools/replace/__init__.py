"""Search and replace, in one repository or across many."""
