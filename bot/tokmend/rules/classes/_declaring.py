"""The edits that declare another class."""

from collections.abc import Iterator

from tokmend.core.folders import MODEL_CONFIG, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.rules import Bundle, Loaders
from tokmend.tokenizer.classes import CLASS_KEY, config_text

PLAIN_INPUTS = ("input_ids", "attention_mask")
TRANSFORMERS_4 = Loaders("transformers", below=(5,))


def declare(bundle: Bundle, name: str) -> Iterator[Edit]:
    in_model_config = config_text(bundle, CLASS_KEY) is not None
    if in_model_config:
        yield SetValue(MODEL_CONFIG, (CLASS_KEY,), name)
    if bundle.tokenizer_config.get(CLASS_KEY) or not in_model_config:
        yield SetValue(TOKENIZER_CONFIG, (CLASS_KEY,), name)


def keep_prefix_space(bundle: Bundle) -> Iterator[Edit]:
    """The generic class of transformers 4 turns the file's prefix space off unless it is named."""
    in_file = bundle.tokenizer.get("pre_tokenizer", "add_prefix_space")
    is_byte_level = bundle.tokenizer.get("pre_tokenizer", "type") == "ByteLevel"
    if is_byte_level and in_file is True and not bundle.tokenizer_config.has("add_prefix_space"):
        yield SetValue(TOKENIZER_CONFIG, ("add_prefix_space",), True)
