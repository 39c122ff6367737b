"""Settings, flags, logging and the working directory."""
