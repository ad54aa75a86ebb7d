"""Read and edit the padding and the truncation that are saved in tokenizer.json."""

from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.jsonedit.pointers import is_id
from tokmend.tokenizer.architecture import architecture_of
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.model_config import model_config

TRUNCATION_LENGTH = ("truncation", "max_length")
PADDING_STRATEGY = ("padding", "strategy")
# It keeps a batch rectangular, and leaves a single text as it is.
PAD_TO_LONGEST = SetValue(TOKENIZER, PADDING_STRATEGY, "BatchLongest")

_STATIC_GRAPHS = ("*.mlmodel", "*.tflite", "*.neuron", "*.rknn", "*.axmodel", "*.pte")
_ORDINARY_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")


def has_fixed_shape(bundle: Bundle) -> bool:
    """Tell whether the model takes inputs of one length only, so that fixing it is right."""
    # SigLIP pools the last position, and was trained on inputs padded to the full length.
    if model_config(bundle).get("neuron") or architecture_of(bundle).startswith("siglip"):
        return True
    exported = any(map(bundle.has_other, _STATIC_GRAPHS))
    return exported and not any(map(bundle.has_other, _ORDINARY_WEIGHTS))


def fixed_padding(bundle: Bundle) -> int | None:
    """Return the length to which tokenizer.json pads every text."""
    length = bundle.tokenizer.get(*PADDING_STRATEGY, "Fixed")
    return length if is_id(length) and length else None


def cutting_edits(bundle: Bundle, limit: int) -> Iterator[Edit]:
    """Move a saved truncation to `limit`, so that a batch still has one length."""
    cut = bundle.tokenizer.get(*TRUNCATION_LENGTH)
    if not is_id(cut) or cut == limit:
        return
    yield SetValue(TOKENIZER, TRUNCATION_LENGTH, limit)
    if bundle.tokenizer_config.get("max_length") == cut:
        yield SetValue(TOKENIZER_CONFIG, ("max_length",), limit)
    if fixed_padding(bundle):
        yield PAD_TO_LONGEST
