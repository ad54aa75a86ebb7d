"""The database and the file cache."""
