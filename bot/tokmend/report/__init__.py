"""Render findings, one module a format."""
