"""Ask a real loader for the tokenizer that it builds, and make the files say the same."""

import json
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.loaders import AUTO_TOKENIZER, Runtime
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.jsonedit.pointers import JsonPath, follow, is_id
from tokmend.loaders.compare import Difference, Kind, differences
from tokmend.loaders.observing import exported, observe_both
from tokmend.loaders.results import loader_results
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.declaring import generic_edits, is_replaceable
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.pipeline import load_parts
from tokmend.tokenizer.probes import probe_texts
from tokmend.tokenizer.steps import model_type

Json = dict[str, Any]

_STEPS = ("normalizer", "pre_tokenizer", "post_processor")
_CLEANUP = "clean_up_tokenization_spaces"
_MODEL_OPTIONS = (
    "unk_token",
    "unk_id",
    "byte_fallback",
    "fuse_unk",
    "ignore_merges",
    "continuing_subword_prefix",
    "end_of_word_suffix",
)


@derived
def built_by(bundle: Bundle, runtime: Runtime) -> Json | None:
    """Return the tokenizer.json that a loader would save; None if it fails, or is slow."""
    content = exported(bundle, runtime) if AUTO_TOKENIZER.covers(runtime) else None
    return json.loads(content) if content else None


def differing_parts(one: Json, other: Json) -> list[JsonPath]:
    """Return the places that bear on ids and differ between two files that the library saved."""
    paths: list[JsonPath] = [(key,) for key in _STEPS]
    paths += [("model", key) for key in ("type", "vocab", "merges", *_MODEL_OPTIONS)]

    def value(document: Json, path: JsonPath) -> Any:
        found = follow(document, path)
        return found if is_id(found) else found or None

    return [path for path in paths if value(one, path) != value(other, path)]


def step_edits(bundle: Bundle, built: Json) -> list[SetValue]:
    """Put a loader's own steps and options into tokenizer.json, where they differ."""
    if not (loaded := pipeline(bundle)):
        return []
    steps = load_parts({key: bundle.tokenizer.get(key) for key in _STEPS}).native.to_str()
    shown = {key: built["model"].get(key) for key in ("vocab", "merges")}
    model = bundle.tokenizer.get("model") | shown | {"type": model_type(bundle)}
    paths = differing_parts(json.loads(steps) | {"model": model}, built)
    if ("model", "type") in paths:
        raise RefusedError(f"the loader builds a {built['model']['type']} model instead")
    # Many post-processors are spelt differently and add the same tokens.
    framing = load_parts({"post_processor": built["post_processor"]})
    if framing.encoding("", "").ids == loaded.encoding("", "").ids:
        paths = [path for path in paths if path != ("post_processor",)]
    return [SetValue(TOKENIZER, path, follow(built, path)) for path in paths]


def following_edits(bundle: Bundle, runtime: Runtime) -> list[Edit]:
    """Give every loader the ids of this one. The class is replaced only if it is in the way."""
    if (built := built_by(bundle, runtime)) is None:
        raise RefusedError(f"{runtime.spec} builds no {TOKENIZER} from these files")
    return with_class_edits(bundle, [*step_edits(bundle, built)], runtime)


def with_class_edits(bundle: Bundle, edits: list[Edit], runtime: Runtime) -> list[Edit]:
    """Add what tokenizer_config.json needs, so that loaders run the edited tokenizer.json."""
    edited = apply_edits(bundle, edits)
    results = loader_results(edited)
    if is_replaceable(bundle) and any(shown.failure or shown.departures for shown in results):
        # The new file has ids for the role tokens that the class appended.
        edits += generic_edits(edited)
    # A class that converts a vocabulary may assume this, and no longer does beside the new file.
    if not bundle.tokenizer_config.has(_CLEANUP) and decoded_change(
        bundle, apply_edits(bundle, edits), runtime
    ):
        cleaning = [*edits, SetValue(TOKENIZER_CONFIG, (_CLEANUP,), True)]
        if not decoded_change(bundle, apply_edits(bundle, cleaning), runtime):
            return cleaning
    return edits


def decoded_change(before: Bundle, after: Bundle, runtime: Runtime) -> Difference | None:
    """Return the first probe text whose ids a loader decodes to another text after an edit."""
    found = differences(*observe_both(before, after, runtime, probe_texts(before)))
    return next((change for change in found if change.kind is Kind.DECODED), None)
