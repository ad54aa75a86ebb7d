"""What the other files say about the length of the model's inputs."""

from dataclasses import dataclass
from typing import Any

from tokmend.core.folders import SENTENCE_CONFIG, TOKENIZER_CONFIG
from tokmend.jsonedit.pointers import is_id
from tokmend.rules import Bundle
from tokmend.tokenizer.architecture import architecture_of
from tokmend.tokenizer.model_config import config_value, model_config, model_file, shown_name

# transformers writes about 1e30 for "no limit".
_NO_LIMIT = 10**9
_POSITION_KEYS = ("max_position_embeddings", "n_positions", "max_target_positions")
_STATIC_GRAPHS = ("*.mlmodel", "*.tflite", "*.neuron", "*.rknn", "*.axmodel", "*.pte")
_ORDINARY_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class Limit:
    tokens: int
    file: str


def declared_limit(bundle: Bundle) -> Limit | None:
    """That of sentence-transformers, which overrides the others; else the lowest."""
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
    rows = next(filter(is_id, (config_value(bundle, key)[1] for key in _POSITION_KEYS)), None)
    # RoBERTa and its kin keep two rows for padding: 514 for 512 tokens, 8,194 for 8,192.
    return rows - 2 if rows and rows % 32 == 2 else rows


def has_fixed_shape(bundle: Bundle) -> bool:
    """Whether the model takes inputs of one length only, so that fixing it is right."""
    # SigLIP pools the last position, and was trained on inputs padded to the full length.
    if model_config(bundle).get("neuron") or architecture_of(bundle).startswith("siglip"):
        return True
    exported = any(map(bundle.has_other, _STATIC_GRAPHS))
    return exported and not any(map(bundle.has_other, _ORDINARY_WEIGHTS))


def is_read_by_transformers(bundle: Bundle) -> bool:
    return bundle.tokenizer_config.exists or bundle.config.exists
