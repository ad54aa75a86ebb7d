"""Decide on, open and follow pull requests."""
