"""Issues, and what pull requests share with them."""
