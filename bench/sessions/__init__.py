"""Measures the safety guard on model-written sessions, made from users' jobs and without sight of the guard's rules."""
