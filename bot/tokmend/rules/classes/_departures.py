"""Find texts to which a class of transformers gives other ids than tokenizer.json."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER_CONFIG
from tokmend.core.loaders import Runtime
from tokmend.jsonedit.edits import SetValue
from tokmend.loaders.answers import LoaderError, NotApplicableError
from tokmend.loaders.built_in import BuiltIn
from tokmend.loaders.compare import other_ids
from tokmend.loaders.observing import open_loader
from tokmend.rules import Bundle, Evidence
from tokmend.tokenizer.classes import GENERIC, V5_GENERIC_NAMES, resolved_class
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.steps import steps

PREFIX_SCHEMES = {
    "always": "adds a space at the start and after special tokens",
    "first": "adds a space only at the start",
    "never": "adds no space",
}
# The settings of a BERT class, and the fields of the normalizer that they become.
_NORMALIZER_FIELDS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def class_departures(
    bundle: Bundle, runtime: Runtime, texts: Sequence[str], label: str
) -> list[Evidence] | None:
    """Ask a real loader, leaving out the tokens around a text. None if it fails."""
    own = pipeline(bundle)
    with suppress(LoaderError, NotApplicableError), open_loader(bundle, runtime) as loader:
        return list(other_ids(loader, [BuiltIn(own, special=False)], texts, label)) if own else None
    return None


def model_class(bundle: Bundle, runtime: Runtime) -> str | None:
    """Name the class that a loader picks, unless that is the generic one or it fails."""
    with suppress(LoaderError, NotApplicableError), open_loader(bundle, runtime) as loader:
        if loader.identity.fast and loader.identity.name not in (GENERIC, *V5_GENERIC_NAMES):
            return loader.identity.name.removesuffix("Fast")
    return None


def departs_whatever_the_settings(bundle: Bundle, runtime: Runtime, texts: Sequence[str]) -> bool:
    """Tell whether a class still departs when its settings say what tokenizer.json does."""
    if not class_departures(bundle, runtime, texts, ""):
        return False
    config, found = bundle.tokenizer_config, resolved_class(bundle, 5)
    defaults = found.defaults if found else {}
    edits = [
        SetValue(TOKENIZER_CONFIG, (key,), value)
        for key, value in _settings_in_file(bundle).items()
        if config.get(key, default=defaults.get(key, value)) != value
    ]
    with suppress(RefusedError):
        return not edits or bool(class_departures(apply_edits(bundle, edits), runtime, texts, ""))
    return False


def prefix_scheme(bundle: Bundle) -> str | None:
    """Return the key of `PREFIX_SCHEMES` that tokenizer.json follows, if it marks spaces."""
    normalizers = [step for _, step in steps(bundle, "normalizer")]
    if any(step.get("type") == "Prepend" for step in normalizers):
        return "always"
    for _, step in steps(bundle, "pre_tokenizer"):
        adds_space = step.get("add_prefix_space")
        if step.get("type") == "ByteLevel":
            return "always" if adds_space else "never"
        if step.get("type") == "Metaspace":
            scheme = "never" if adds_space is False else step.get("prepend_scheme", "always")
            return scheme if scheme in tuple(PREFIX_SCHEMES) else None
    return "never" if any(step.get("content") == "▁" for step in normalizers) else None


def _settings_in_file(bundle: Bundle) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if scheme := prefix_scheme(bundle):
        settings["add_prefix_space"] = scheme != "never"
    found = resolved_class(bundle, 5)
    if found and "tokenize_chinese_chars" in found.defaults and (loaded := pipeline(bundle)):
        settings["do_lower_case"] = loaded.normalize("A") == "a"
        for _, step in steps(bundle, "normalizer"):
            if step.get("type") == "BertNormalizer":
                settings |= {key: step.get(field) for key, field in _NORMALIZER_FIELDS.items()}
    return settings
