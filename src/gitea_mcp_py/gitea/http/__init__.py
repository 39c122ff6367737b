"""Requests and replies, and the connection that carries them."""
