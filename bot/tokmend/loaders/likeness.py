"""Tell when a loader that worked on one folder must do the same on another, such as a fine-tune."""

from collections.abc import Hashable
from typing import Any

from tokmend.core.folders import MODEL_CONFIG, blob_id
from tokmend.core.loaders import Runtime
from tokmend.loaders.layout import files_for
from tokmend.loaders.loading import accepts_config
from tokmend.tokenizer.bundle import Bundle

# Training rewrites these and the numbers. A valid config's tokenizer depends on neither.
_TRAINING_KEYS = frozenset(
    {
        "_name_or_path",
        "architectures",
        "dtype",
        "finetuning_task",
        "id2label",
        "label2id",
        "problem_type",
        "torch_dtype",
    }
)


def likeness(bundle: Bundle, runtime: Runtime) -> Hashable:
    """Equal for folders that the runtime cannot tell apart. Raises NotApplicableError."""
    names = files_for(bundle, runtime)
    return runtime, *((name, _essence(bundle, runtime, name)) for name in names)


def _essence(bundle: Bundle, runtime: Runtime, name: str) -> str:
    content_id = bundle.content_id(name)
    if name == MODEL_CONFIG and bundle.config.readable and accepts_config(bundle, runtime):
        return blob_id(ascii(_without_training(bundle.config.data)).encode())
    return content_id


def _without_training(config: dict[str, Any]) -> list[tuple[str, Any]]:
    return [
        (key, value)
        for key, value in sorted(config.items())
        if key not in _TRAINING_KEYS and not isinstance(value, int | float | None)
    ]
