"""Which other folder of a repo holds the model that a tokenizer's folder belongs to."""

import posixpath
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG, SENTENCE_CONFIG, FolderPlan

PIPELINE_INDEX = "../model_index.json"
SENTENCE_MODULES = "modules.json"
# Exporters put a copy of the tokenizer there, beside the converted weights.
EXPORTS = ("onnx", "openvino")
_ENCODER_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model.fp16.safetensors")


def is_borrowed(name: str) -> bool:
    return name.startswith("../")


def with_neighbours(plan: FolderPlan, name: str, has: Callable[[str], bool]) -> FolderPlan:
    """Add the configs of the folder's model. `name` is the folder's own, and `has` tells whether
    a path relative to it is a file.
    """
    encoder = posixpath.join("..", name.replace("tokenizer", "text_encoder"), MODEL_CONFIG)
    is_module = has(f"../{SENTENCE_MODULES}") and SENTENCE_MODULES not in plan.others
    if "tokenizer" in name and has(PIPELINE_INDEX) and has(encoder):
        weights = filter(has, (encoder.replace(MODEL_CONFIG, name) for name in _ENCODER_WEIGHTS))
        return FolderPlan(
            plan.prefix, (PIPELINE_INDEX, encoder, *plan.wanted), (*plan.others, *weights)
        )
    if name not in EXPORTS and not is_module:
        return plan
    lacking = (
        n for n in (MODEL_CONFIG, GENERATION_CONFIG, SENTENCE_CONFIG) if n not in plan.wanted
    )
    borrowed = filter(has, (f"../{name}" for name in lacking))
    others = (*plan.others, f"../{SENTENCE_MODULES}") if is_module else plan.others
    return replace(plan, wanted=(*borrowed, *plan.wanted), others=others)


def plan_without_tokenizer(paths: Iterable[str]) -> FolderPlan | None:
    """Plan to read the root of a model that has only configs, which an adapter needs."""
    names = [path for path in paths if "/" not in path]
    wanted = tuple(name for name in (MODEL_CONFIG, GENERATION_CONFIG) if name in names)
    return FolderPlan("", wanted, tuple(sorted({*names} - {*wanted}))) if wanted else None
