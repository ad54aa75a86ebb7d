"""Files that are missing, malformed or do not load."""
