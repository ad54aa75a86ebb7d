"""Find and repair defects in the tokenizers of Hugging Face Hub repos."""

__version__ = "0.1.0"
