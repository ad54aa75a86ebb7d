"""tokenizer.json as a class of transformers changes it while loading."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from tokmend.core.folders import TOKENIZER
from tokmend.loaders import compare
from tokmend.loaders.answers import Observation
from tokmend.loaders.built_in import BuiltIn
from tokmend.processes.guard import StepError, guarded
from tokmend.rules import Bundle, Evidence
from tokmend.tokenizer.classes import Recipe, TokenizerClass, class_option
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.pipeline import Pipeline, load_native, load_parts
from tokmend.tokenizer.steps import model_type, step_types, steps
from tokmend.tokenizer.tokens import role_tokens

_CHARSMAP = "_spm_precompiled_charsmap"
_MODEL_OPTIONS = ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges", "unk_id")


def variant(bundle: Bundle, model: Any = None, **components: Any) -> Pipeline:
    """The file's pipeline with other components, and without a post-processor."""
    original = pipeline(bundle)
    assert original
    kept = {key: bundle.tokenizer.get(key) for key in ("normalizer", "pre_tokenizer", "decoder")}
    name = f"variant of {bundle.content_id(TOKENIZER)}"
    native = load_parts(kept | components).native
    with guarded(f"complete:{name}"):
        native.model = model or original.native.model
        added = original.native.get_added_tokens_decoder()
        native.add_tokens([added[token_id] for token_id in sorted(added)])
    return Pipeline(native, name)


def differences(
    bundle: Bundle, changed: Pipeline, texts: Sequence[str], loader: str
) -> Iterator[Evidence]:
    """The texts that get other ids than from the file itself."""
    original = pipeline(bundle)
    assert original
    was, now = (Observation.of(BuiltIn(each, special=False), texts) for each in (original, changed))
    found = (each for each in compare.differences(was, now) if not each.mended)
    return (Evidence(each.subject, each.after, each.before, loader) for each in found)


def possible_recipes(bundle: Bundle, tokenizer_class: TokenizerClass) -> list[Recipe]:
    """What the class can build from this file; first, what it builds with the repo's options."""

    def is_chosen(recipe: Recipe) -> bool:
        options = (each for each in recipe.options.items() if each[0] != _CHARSMAP)
        return all(class_option(bundle, tokenizer_class, key) in (value,) for key, value in options)

    has_map = _charsmap(bundle) is not None
    recipes = [r for r in tokenizer_class.recipes if r.options.get(_CHARSMAP, has_map) == has_map]
    return sorted(recipes, key=lambda recipe: not is_chosen(recipe))


def rebuilt(bundle: Bundle, recipe: Recipe) -> Pipeline | None:
    """None if the recipe's model cannot be made from the file's vocabulary."""
    options = recipe.model
    if "unk_token" in options and (unknown := role_tokens(bundle).get("unk_token")):
        options = options | {"unk_token": unknown.content}

    def build() -> Pipeline | None:
        try:
            return variant(
                bundle,
                None if _keeps_model(bundle, recipe) else _model(bundle, options),
                normalizer=_charsmap(bundle)
                if recipe.options.get(_CHARSMAP)
                else recipe.normalizer,
                pre_tokenizer=recipe.pre_tokenizer,
                decoder=recipe.decoder,
            )
        except (StepError, UnicodeEncodeError):
            return None

    return bundle.fact(TOKENIZER, (rebuilt, repr(recipe), repr(options)), build)


def builds_byte_level(recipe: Recipe) -> bool:
    return (recipe.decoder or {}).get("type") == "ByteLevel"


def _charsmap(bundle: Bundle) -> dict[str, Any] | None:
    return next((s for _, s in steps(bundle, "normalizer") if s.get("type") == "Precompiled"), None)


def _keeps_model(bundle: Bundle, recipe: Recipe) -> bool:
    """Whether the loaded model gives the ids of the recipe's, which saves loading another."""
    model, wanted = bundle.tokenizer.get("model"), recipe.model
    if model_type(bundle) != wanted["type"]:
        return False
    if any((model.get(key) or None) != (wanted.get(key) or None) for key in _MODEL_OPTIONS):
        return False
    if wanted.get("byte_fallback"):
        # Where only the file's flag is off, the class is right and `byte-fallback-lost` reports.
        return "<0x41>" in tokenizer_vocabulary(bundle).ids
    if builds_byte_level(recipe):
        return "ByteLevel" in step_types(bundle, "pre_tokenizer")
    return not model.get("byte_fallback")


def _model(bundle: Bundle, options: dict[str, Any]) -> Any:
    def load() -> Any:
        model = options | {"vocab": tokenizer_vocabulary(bundle).ids}
        if model["type"] == "Unigram":
            model["vocab"] = bundle.tokenizer.get("model", "vocab")
        elif model["type"] == "BPE":
            model["merges"] = bundle.tokenizer.get("model", "merges", default=[])
        name = f"{model['type']} model of {bundle.content_id(TOKENIZER)}"
        return load_native(msgspec.json.encode({"model": model}), name).model

    return bundle.fact(TOKENIZER, (_model, repr(options)), load)
