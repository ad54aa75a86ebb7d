"""Make edits, verify them, and give the result as a patch."""
