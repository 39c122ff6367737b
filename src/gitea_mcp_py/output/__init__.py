"""Reports, the output budget and shared wording."""
