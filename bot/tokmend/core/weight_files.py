"""Which files hold a model's weights, and which of them go with a tokenizer."""

import posixpath
import re
from collections.abc import Iterable

from tokmend.core.containers import is_model_file

_WEIGHTS = re.compile(
    r".*\.(safetensors|bin|pth?|ckpt|h5|keras|msgpack|npz|onnx|onnx_data|ot|tflite|mlmodel|nemo"
    r"|pdparams|ckpt\.data-[^/]*)",
    re.I,
)
# Trainers save these beside the weights, under the same suffixes.
_TRAINING_STATE = re.compile(r"(training_args|optimizer|scheduler|scaler|rng_state)[^/]*")
# A tokenizer compiled for another engine, such as openvino_tokenizer.bin.
_COMPILED_TOKENIZER = re.compile(r"([^/]*[_-])?(de)?tokenizer\.(bin|onnx)", re.I)
_EXPORT = re.compile(r".*\.(onnx|onnx_data|ot|tflite|mlmodel)|(.*/)?openvino_[^/]*", re.I)


def is_weights(path: str) -> bool:
    name = posixpath.basename(path)
    has_suffix = is_model_file(name) or _WEIGHTS.fullmatch(name)
    is_other = _TRAINING_STATE.fullmatch(name) or _COMPILED_TOKENIZER.fullmatch(name)
    return bool(has_suffix) and not is_other


def is_export(path: str) -> bool:
    """Whether these weights are made from others, so that they can change without training."""
    return bool(_EXPORT.fullmatch(path))


def weights_for(prefix: str, paths: Iterable[str]) -> list[str]:
    """Pick the weights that read the ids of the tokenizer in the folder `prefix`.

    They lie beside it, in its pipeline's text encoder, in a folder above it or, failing that,
    anywhere. Model files bring their own tokenizer, so they count only where there is nothing else.
    """
    found = sorted(filter(is_weights, paths))
    found = [path for path in found if not is_model_file(path)] or found
    parent, name = posixpath.split(prefix)
    places = [prefix, posixpath.join(parent, name.replace("tokenizer", "text_encoder")), parent]
    while parent:
        parent = posixpath.dirname(parent)
        places.append(parent)
    for place in places:
        if beside := [path for path in found if posixpath.dirname(path) == place]:
            return beside
    return found
