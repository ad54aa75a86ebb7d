"""What the other files say about the length of the model's inputs."""

from tokmend.rules import Bundle
from tokmend.tokenizer.architecture import architecture_of
from tokmend.tokenizer.model_config import model_config

_STATIC_GRAPHS = ("*.mlmodel", "*.tflite", "*.neuron", "*.rknn", "*.axmodel", "*.pte")
_ORDINARY_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")


def has_fixed_shape(bundle: Bundle) -> bool:
    """Whether the model takes inputs of one length only, so that fixing it is right."""
    # SigLIP pools the last position, and was trained on inputs padded to the full length.
    if model_config(bundle).get("neuron") or architecture_of(bundle).startswith("siglip"):
        return True
    exported = any(map(bundle.has_other, _STATIC_GRAPHS))
    return exported and not any(map(bundle.has_other, _ORDINARY_WEIGHTS))


def is_read_by_transformers(bundle: Bundle) -> bool:
    return bundle.tokenizer_config.exists or bundle.config.exists
