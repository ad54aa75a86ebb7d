"""The token ids that config.json and generation_config.json name."""

from dataclasses import dataclass
from typing import Any

from tokmend.core.folders import GENERATION_CONFIG
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.tokenizer.architecture import architecture_of, has_head
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.model_config import config_value, model_config, own_config, text_encoder

_GENERATING_HEADS = ("CausalLM", "LMHeadModel", "ConditionalGeneration", "MTModel", "DecoderModel")
# Signs of a model that writes in another vocabulary than its tokenizer's, such as audio codes.
_OTHER_VOCABULARY_KEYS = (
    "audio_encoder",
    "codec_config",
    "decoder_config",
    "num_codebooks",
    "tgt_vocab_size",
    "vocoder_offset",
)


@dataclass(frozen=True)
class IdSetting:
    file: str
    path: JsonPath
    ids: tuple[int, ...]
    is_list: bool
    # Set for an adapter whose base holds the setting: that file, for a message.
    inherited_from: str | None = None


def id_settings(bundle: Bundle, role: str) -> list[IdSetting]:
    """Those for `bos`, `eos` or `pad`; first, the one that `generate` goes by."""
    key = f"{role}_token_id"
    places: list[tuple[str, JsonPath, Any]] = []
    if bundle.generation_config.readable:
        places.append((GENERATION_CONFIG, (key,), bundle.generation_config.get(key)))
    if (config := own_config(bundle)).readable:
        # A nested config often holds only its class's defaults, so the outer value comes first.
        outer = config.get(key)
        path, value = config_value(bundle, key) if outer is None else ((key,), outer)
        places.append((config.name, path, value))
    settings = []
    for file, path, value in places:
        ids = tuple(value) if isinstance(value, list) else (value,)
        if ids and all(map(is_id, ids)):
            settings.append(IdSetting(file, path, ids, isinstance(value, list)))
    return settings


def roles_in_use(bundle: Bundle) -> tuple[str, ...]:
    """Configs repeat their class's default ids even for roles that the model never looks at."""
    config = own_config(bundle)
    if not config.readable:
        return "bos", "eos", "pad"
    if any(config.get(key) for key in _OTHER_VOCABULARY_KEYS):
        return ()
    if bundle.tokenizer_config.get("separate_vocabs") or _is_dual_encoder(bundle):
        return ()
    if text_encoder(bundle):
        return ("pad",)
    generates = bundle.generation_config.exists or has_head(bundle, *_GENERATING_HEADS)
    return ("bos", "eos", "pad") if generates or not config.get("architectures") else ("pad",)


def _is_dual_encoder(bundle: Bundle) -> bool:
    is_clip = architecture_of(bundle).startswith(("clip", "siglip"))
    return is_clip or model_config(bundle).has("logit_scale_init_value")
