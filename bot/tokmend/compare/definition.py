"""What a tokenizer's files say, in a form that saving them again does not change."""

from typing import Any

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.templates import templates_in_use
from tokmend.tokenizer.classes import class_name, effective_roles, loaded_class
from tokmend.tokenizer.formats.comparing import flags_by_token
from tokmend.tokenizer.model_config import config_value
from tokmend.tokenizer.stops import stop_settings
from tokmend.tokenizer.tokens import (
    ROLES,
    config_added_tokens,
    extra_special_tokens,
    pipeline_added_tokens,
)

Json = dict[str, Any]

_ID_KEYS = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")
# Compared in another form, or only a record of where and how the files were saved.
_NOT_SETTINGS = frozenset(
    {
        *ROLES,
        "added_tokens_decoder",
        "additional_special_tokens",
        "extra_special_tokens",
        "model_specific_special_tokens",
        "chat_template",
        "tokenizer_class",
        "name_or_path",
        "backend",
        "is_local",
        "local_files_only",
        "from_slow",
        "use_fast",
    }
)
# What transformers assumes, and writes out when it saves.
_DEFAULTS = {
    "clean_up_tokenization_spaces": False,
    "do_basic_tokenize": True,
    "errors": "replace",
    "padding_side": "right",
    "split_special_tokens": False,
    "tokenize_chinese_chars": True,
    "trim_offsets": True,
    "truncation_side": "right",
}
_NO_LIMIT = 10**12


def flags_of(bundle: Bundle) -> dict[str, list[str]]:
    """Return each added token's flags. Those of tokenizer_config.json win, as in transformers."""
    return flags_by_token([*pipeline_added_tokens(bundle), *config_added_tokens(bundle)])


def settings_of(bundle: Bundle, other: Bundle) -> Json:
    """Return what transformers takes from tokenizer_config.json and the files beside it.

    Where only the `other` side writes a setting out, this side has its class's default.
    """
    found = loaded_class(bundle)
    assumed = _DEFAULTS | (found.defaults if found else {})
    written = _written_settings(bundle)
    settings = {key: assumed.get(key) for key in _written_settings(other)} | written
    older = settings.pop("max_len", None)
    limit = written.get("model_max_length", older or settings.get("model_max_length"))
    return settings | {
        "model_max_length": None
        if isinstance(limit, int | float) and limit >= _NO_LIMIT
        else limit,
        "tokenizer_class": found.name if found else class_name(bundle),
        **effective_roles(bundle),
        "additional_special_tokens": sorted({e.content for e in extra_special_tokens(bundle)}),
        "chat_template": {
            name: template.text for name, template in templates_in_use(bundle).items()
        },
    }


def _written_settings(bundle: Bundle) -> Json:
    return {
        key: value
        for key, value in bundle.tokenizer_config.data.items()
        if key not in _NOT_SETTINGS and not key.endswith("_file") and value not in (None, {}, [])
    }


def shared_settings(*sides: Bundle) -> list[Json]:
    """Return what both a model file and a folder say. The former may stop on more tokens."""
    roles = [effective_roles(side) for side in sides]
    stops = [{i for place in stop_settings(side)[:1] for i in place.ids} for side in sides]
    asked = set().union(*(s for s, side in zip(stops, sides, strict=True) if not side.container))
    return [
        {role: named[role] for role in ROLES if all(role in side_roles for side_roles in roles)}
        | {
            "stop tokens": sorted(own & asked),
            "chat_template": {
                name: template.text for name, template in templates_in_use(bundle).items()
            },
        }
        for bundle, named, own in zip(sides, roles, stops, strict=True)
    ]


def model_ids_of(bundle: Bundle) -> Json:
    return {key: config_value(bundle, key)[1] for key in _ID_KEYS}


def generation_ids_of(bundle: Bundle) -> Json:
    """Return the ids that `generate` uses: generation_config.json's, or else the model's."""
    if not bundle.generation_config.exists:
        return model_ids_of(bundle)
    return {key: bundle.generation_config.get(key) for key in _ID_KEYS}
