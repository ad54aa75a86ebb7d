"""The vocabulary, its merges and its added tokens."""
