"""The steps of tokenizer.json around the model."""
