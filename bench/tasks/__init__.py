"""Measures the guard with real models, on tasks that were written without sight of its rules."""
