"""What transformers makes of tokenizer_config.json."""
