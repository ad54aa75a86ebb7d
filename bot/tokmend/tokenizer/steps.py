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
    return list(flatten_steps((component,), bundle.tokenizer.get(component)))


def flatten_steps(path: JsonPath, step: Any) -> Iterator[tuple[JsonPath, dict[str, Any]]]:
    """The steps within a Sequence, or else the step. `path` starts with the component."""
    key = SEQUENCE_KEYS[str(path[0])]
    if isinstance(step, dict) and isinstance(step.get(key), list):
        for index, inner in enumerate(step[key]):
            yield from flatten_steps((*path, key, index), inner)
    elif isinstance(step, dict):
        yield path, step


def differing_values(path: JsonPath, one: Any, other: Any) -> Iterator[JsonPath]:
    """Yield the innermost places at which two steps, both at this path, differ."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for key in one:
            yield from differing_values((*path, key), one[key], other[key])
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, sides in enumerate(zip(one, other, strict=True)):
            yield from differing_values((*path, index), *sides)
    elif one != other:
        yield path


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
    return any(
        "ByteLevel" in step_types(bundle, stage) for stage in ("pre_tokenizer", "normalizer")
    )


def sequence(component: str, members: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "Sequence", SEQUENCE_KEYS[component]: list(members)}
