"""The tokenizer against the model's embedding table."""
