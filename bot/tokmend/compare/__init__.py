"""Show how loaders encode a text, and how two tokenizers differ."""
