"""The steps of tokenizer.json around its model."""

from collections.abc import Iterable, Iterator
from typing import Any

from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.tokenizer.bundle import Bundle

# Where a Sequence of each kind keeps its steps.
SEQUENCE_KEYS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}


def steps(bundle: Bundle, component: str) -> list[tuple[JsonPath, dict[str, Any]]]:
    """The steps of the normalizer, pre_tokenizer, post_processor or decoder, with their paths."""
    return flatten_steps(component, bundle.tokenizer.get(component))


def flatten_steps(component: str, value: Any) -> list[tuple[JsonPath, dict[str, Any]]]:
    def flatten(path: JsonPath, step: Any) -> Iterator[tuple[JsonPath, dict[str, Any]]]:
        if not isinstance(step, dict):
            return
        inner = step.get(SEQUENCE_KEYS[component])
        if not isinstance(inner, list):
            yield path, step
            return
        for index, each in enumerate(inner):
            yield from flatten((*path, SEQUENCE_KEYS[component], index), each)

    return list(flatten((component,), value))


def step_types(bundle: Bundle, component: str) -> list[str]:
    return [str(step.get("type")) for _, step in steps(bundle, component)]


def model_type(bundle: Bundle) -> str | None:
    """BPE, WordPiece, WordLevel or Unigram. Old files do not say, so their keys decide."""
    model = bundle.tokenizer.get("model")
    if not isinstance(model, dict):
        return None
    if isinstance(model.get("type"), str):
        return str(model["type"])
    if "merges" in model:
        return "BPE"
    if isinstance(model.get("vocab"), list):
        return "Unigram"
    return "WordPiece" if is_id(model.get("max_input_chars_per_word")) else "WordLevel"


def is_byte_level(bundle: Bundle) -> bool:
    return any("ByteLevel" in step_types(bundle, each) for each in ("pre_tokenizer", "normalizer"))


def sequence(component: str, members: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "Sequence", SEQUENCE_KEYS[component]: list(members)}
