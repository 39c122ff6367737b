"""What the settings allow."""
