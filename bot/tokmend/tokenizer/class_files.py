"""Which files a folder's class opens, as far as it can be told without reading them."""

from contextlib import suppress
from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from tokmend.core.folders import MERGES_TXT, TOKENIZER, VOCAB_JSON, VOCAB_TXT, is_sentencepiece
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.model_config import has_remote_tokenizer

# Other classes shift a sentencepiece model's ids, or add tokens of their own to it.
PLAIN_SENTENCEPIECE = ("LlamaTokenizer", "GemmaTokenizer")


class _Survey(Struct):
    """The part of transformers4.json that says which files each class reads."""

    model_types: dict[str, str]
    files: dict[str, list[str]]


@cache
def _survey() -> _Survey:
    content = files(__package__).joinpath("transformers4.json").read_bytes()
    return msgspec.json.decode(content, type=_Survey)


def is_stray(bundle: Bundle, name: str) -> bool:
    """Whether it is a vocabulary that the class passes over in favour of its own."""
    if name not in (VOCAB_JSON, VOCAB_TXT, MERGES_TXT) and not is_sentencepiece(name):
        return False
    wanted = _survey().files.get(_family(bundle), [])
    return name not in wanted and any(map(bundle.has, wanted))


def renumbers(bundle: Bundle, file: str) -> bool:
    """Whether the class numbers added tokens on from that vocabulary, whatever they declare.

    Slow classes keep the declared ids, and most classes extend a sentencepiece model first.
    """
    family = _family(bundle)
    if is_sentencepiece(file):
        return family in PLAIN_SENTENCEPIECE
    return not has_remote_tokenizer(bundle) and TOKENIZER in _survey().files.get(
        family, [TOKENIZER]
    )


def _family(bundle: Bundle) -> str:
    """The class's name without `Fast`; empty if it is not known."""
    with suppress(UnreadableError):
        name = bundle.tokenizer_config.get("tokenizer_class") or bundle.config.get(
            "tokenizer_class"
        )
        name = name or _survey().model_types.get(str(bundle.config.get("model_type")), "")
        return "" if has_remote_tokenizer(bundle) else str(name).removesuffix("Fast")
    return ""
