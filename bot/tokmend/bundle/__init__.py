"""A tokenizer's files, parsed lazily and edited by byte span."""
