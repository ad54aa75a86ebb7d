"""Give a token another name at the same id, in every file that holds it."""
