"""Checks, runs, logs and workflows."""
