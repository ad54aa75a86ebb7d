"""A derived model's tokenizer against that of its base."""
