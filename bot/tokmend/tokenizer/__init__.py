"""What a tokenizer's files say: formats, tokens, merges, classes and chats."""
