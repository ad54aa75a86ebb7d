"""Edit a chat template's source in place, and prove what the edit changes."""
