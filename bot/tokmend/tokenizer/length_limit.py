"""The most tokens that a model takes, as its files declare it."""

from dataclasses import dataclass
from typing import Any

from tokmend.core.folders import SENTENCE_CONFIG, TOKENIZER_CONFIG
from tokmend.jsonedit.pointers import is_id
from tokmend.tokenizer.architecture import usable_positions
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.model_config import config_value, model_config, model_file, shown_name

# transformers writes about 1e30 for "no limit".
_NO_LIMIT = 10**9
_POSITION_KEYS = ("max_position_embeddings", "n_positions", "max_target_positions")


@dataclass(frozen=True)
class Limit:
    tokens: int
    file: str


def declared_limit(bundle: Bundle) -> Limit | None:
    """Return the limit of sentence-transformers, which overrides the others, or else the lowest."""
    sentence = model_file(bundle, SENTENCE_CONFIG)
    if limit := _limit(sentence.get("max_seq_length"), shown_name(sentence)):
        return limit
    limits = (
        _limit(bundle.tokenizer_config.get("model_max_length"), TOKENIZER_CONFIG),
        _limit(_positions(bundle), shown_name(model_config(bundle))),
    )
    return min(filter(None, limits), key=lambda limit: limit.tokens, default=None)


def _limit(value: Any, file: str) -> Limit | None:
    usable = type(value) in (int, float) and 1 <= value < _NO_LIMIT
    return Limit(int(value), file) if usable else None


def _positions(bundle: Bundle) -> int | None:
    if usable := usable_positions(bundle):
        return usable[1]
    rows = next(filter(is_id, (config_value(bundle, key)[1] for key in _POSITION_KEYS)), None)
    # RoBERTa and its kin keep two rows for padding: 514 for 512 tokens, 8,194 for 8,192.
    return rows - 2 if rows and rows % 32 == 2 else rows
