"""One adapter for each kind of file that can hold a tokenizer."""
