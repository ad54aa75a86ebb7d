"""All network access."""
