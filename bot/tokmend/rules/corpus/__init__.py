"""Rules on what a tokenizer does to the user's own texts."""
