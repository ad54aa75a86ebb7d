"""What the rules on saved padding and saved truncation share."""

from tokmend.rules import TOKENIZER, Bundle, SetValue, is_id
from tokmend.tokenizer.architecture import architecture_of
from tokmend.tokenizer.model_config import model_config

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
