"""The operations of `tokmend edit`, one a file."""
