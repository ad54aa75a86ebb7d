"""The operations that a user asks for by name, one a file."""
