"""Facts from the model's configs, wherever they lie: beside the tokenizer or elsewhere."""

from typing import Any

from tokmend.core.folders import ADAPTER_CONFIG, MODEL_CONFIG, SENTENCE_CONFIG
from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.bundle import Bundle, JsonFile

_WHOLE_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
# Multimodal models keep their language model's settings under one of these.
_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")


def is_adapter(bundle: Bundle) -> bool:
    """A merged model may keep the config of its adapter, but has weights of its own."""
    merged = bundle.config.exists and any(map(bundle.has_other, _WHOLE_WEIGHTS))
    return bundle.has(ADAPTER_CONFIG) and not merged


def text_encoder(bundle: Bundle) -> JsonFile | None:
    """In a diffusers pipeline, the config of the encoder that this tokenizer serves."""
    index, config = bundle.borrowed("model_index.json"), bundle.borrowed(MODEL_CONFIG)
    named = index and config and index.readable and index.get(config.name.split("/")[1], 1)
    return config if named else None


def model_file(bundle: Bundle, name: str) -> JsonFile:
    """The model's config of this name: the folder's own, its neighbour's, or an adapter's base's.

    Loaders choose a tokenizer's class by `bundle.config` alone. To edit, take `own_config`.
    """
    own = bundle.json(name)
    if own.exists:
        return own
    if bundle.borrowed("model_index.json"):
        return (name == MODEL_CONFIG and text_encoder(bundle)) or own
    if is_adapter(bundle) and bundle.base:
        return bundle.base.json(name)
    return bundle.borrowed(name) or own


def model_config(bundle: Bundle) -> JsonFile:
    return model_file(bundle, MODEL_CONFIG)


def own_config(bundle: Bundle) -> JsonFile:
    """The model's config if it is this tokenizer's to report on, or else one that is absent."""
    config = model_config(bundle)
    return config if config.bundle is bundle and bundle.owns(config.name) else bundle.config


def may_draw_on(bundle: Bundle, file: JsonFile) -> bool:
    """Whether a fix may publish what a file from `model_file` says."""
    return file.bundle is bundle or not (bundle.origin and bundle.origin.confidential)


def shown_name(file: JsonFile) -> str:
    """A file from `model_file`, as a message names it."""
    return file.bundle.whose + file.name


def is_embedder(bundle: Bundle) -> bool:
    """Whether the model only encodes text: for sentence-transformers, or within a pipeline."""
    in_modules = model_file(bundle, SENTENCE_CONFIG).exists or bundle.has_other("*modules.json")
    return in_modules or text_encoder(bundle) is not None


def text_section(bundle: Bundle) -> JsonPath:
    """Return the path at which config.json keeps the language model's settings."""
    config = model_config(bundle)
    return next(
        ((name,) for name in _TEXT_SECTIONS if config.keys(name, matching="model_type")), ()
    )


def config_value(bundle: Bundle, key: str) -> tuple[JsonPath, Any]:
    """A setting of the language model, with its path; the value is None if it is not set."""
    config = model_config(bundle)
    for section in _TEXT_SECTIONS:
        if (value := config.get(section, key)) is not None:
            return (section, key), value
    return (key,), config.get(key)


def has_remote_tokenizer(bundle: Bundle) -> bool:
    """Whether the repo brings its own tokenizer class, whose behaviour cannot be known."""
    auto_map = bundle.tokenizer_config.get("auto_map")
    if isinstance(auto_map, list) or bundle.tokenizer_config.get("auto_map", "AutoTokenizer"):
        return True
    return bundle.config.readable and bool(bundle.config.get("auto_map", "AutoTokenizer"))
