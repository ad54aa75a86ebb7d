"""What it takes to write a tokenizer.json for a vocabulary in another format."""

from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    # The normalizer, pre_tokenizer, post_processor, decoder and model, in that order.
    parts: Json
    # The role tokens, by key such as `eos_token`.
    roles: dict[str, str] = field(default_factory=dict)
    # Further tokens that text must match whole, and whether each is special.
    whole: dict[str, bool] = field(default_factory=dict)
    # The tokens around a text, unless tokenizer_config.json says otherwise.
    first: str | None = None
    last: str | None = None
    # A token that takes the space before it.
    stripping: str | None = None
    # The tokens of `whole` that take the white space after them.
    stripping_after: frozenset[str] = frozenset()


def wordpiece_parts(ids: dict[str, int], unknown: str, options: Json) -> Json:
    """Return BERT's parts. `options` are keys of its tokenizer_config.json."""
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": bool(options.get("tokenize_chinese_chars", True)),
            "strip_accents": options.get("strip_accents"),
            "lowercase": bool(options.get("do_lower_case", True)),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": None,
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": unknown,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }
