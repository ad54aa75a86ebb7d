"""Facts from config.json."""

from typing import Any

from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.bundle import Bundle

# Multimodal models keep their language model's settings under one of these.
_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")


def config_value(bundle: Bundle, key: str) -> tuple[JsonPath, Any]:
    """A setting of the language model, with its path; the value is None if it is not set."""
    for section in _TEXT_SECTIONS:
        if (value := bundle.config.get(section, key)) is not None:
            return (section, key), value
    return (key,), bundle.config.get(key)


def has_remote_tokenizer(bundle: Bundle) -> bool:
    """Whether the repo brings its own tokenizer class, whose behaviour cannot be known."""
    auto_map = bundle.tokenizer_config.get("auto_map")
    if isinstance(auto_map, list) or bundle.tokenizer_config.get("auto_map", "AutoTokenizer"):
        return True
    return bundle.config.readable and bool(bundle.config.get("auto_map", "AutoTokenizer"))
