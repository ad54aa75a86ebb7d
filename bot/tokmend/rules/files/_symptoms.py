"""What follows when a whole file is unusable."""

from tokmend.core import folders
from tokmend.core.loaders import Loaders
from tokmend.rules.base import LOAD_FAILURE


def symptoms_of(name: str) -> tuple[str, ...]:
    return (LOAD_FAILURE,) if name == folders.TOKENIZER else ()


def broken_by(name: str) -> tuple[Loaders, ...]:
    if name == folders.TOKENIZER:
        return (Loaders("tokenizers"),)
    if folders.is_sentencepiece(name):
        return Loaders("transformers"), Loaders("sentencepiece")
    return (Loaders("transformers"),)
