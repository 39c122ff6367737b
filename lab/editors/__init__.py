"""Real clients, set up by `init` and driven by a scripted model."""
