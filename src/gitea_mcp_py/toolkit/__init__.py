"""What every tool is given, and what it returns."""
