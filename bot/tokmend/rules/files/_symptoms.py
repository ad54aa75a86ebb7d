"""What follows when a whole file is unusable."""

from tokmend.core import folders
from tokmend.rules import LOAD_FAILURE, Loaders


def symptoms_of(name: str) -> tuple[str, ...]:
    return (LOAD_FAILURE,) if name == folders.TOKENIZER else ()


def broken_by(name: str) -> tuple[Loaders, ...]:
    if name == folders.TOKENIZER:
        return (Loaders("tokenizers"),)
    if folders.is_sentencepiece(name):
        return Loaders("transformers"), Loaders("sentencepiece")
    return (Loaders("transformers"),)
