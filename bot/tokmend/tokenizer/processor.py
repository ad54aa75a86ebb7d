"""A multimodal model's processor, and the tokens that stand for images, video and audio."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokmend.core.folders import PROCESSOR_CONFIG, PROCESSOR_CONFIGS
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.classes import config_text
from tokmend.tokenizer.entries import TokenEntry, token_entry
from tokmend.tokenizer.tokens import token_table

# Such as `image`, `vision_start` or `boi` (begin of image).
_PURPOSE = r"((?:[a-z]+_)*(?:image|video|audio|vision|[be]o[ia])(?:_[a-z]+)*?)"
_ID_KEY = re.compile(rf"{_PURPOSE}_token_(?:id|index)")
_TOKEN_KEY = re.compile(rf"{_PURPOSE}_token")
_SECTIONS: tuple[JsonPath, ...] = ((), ("text_config",), ("thinker_config",))
# Other models keep the ids of an encoder's own vocabulary there.
_SECTIONS_OF_TYPE = {"phi4_multimodal": (("vision_config",), ("audio_config",))}
# What processors write unless the files name another token, by a pattern for their class's name.
_BUILT_IN = {
    r"Llava\w*|VideoLlava": {"image": "<image>", "video": "<video>"},
    r"Qwen(2|2_5_|3)VL": {"image": "<|image_pad|>", "video": "<|video_pad|>"},
    r"Idefics[23]|SmolVLM|PaliGemma": {"image": "<image>"},
    r"Glm4v|Mllama": {"image": "<|image|>"},
    r"Pixtral": {"image": "[IMG]"},
    r"Qwen2Audio": {"audio": "<|AUDIO|>"},
}
# Processor classes fall back on these names, besides those that spell the purpose.
_USUAL_NAMES = {
    "image": ("<image_soft_token>", "[IMG]", "<IMG_CONTEXT>", "<imgpad>"),
    **{f"{kind}_start": (f"<|begin_of_{kind}|>",) for kind in ("image", "video", "audio")},
    **{f"{kind}_end": (f"<|end_of_{kind}|>",) for kind in ("image", "video", "audio")},
    "audio": ("<audio_soft_token>",),
    "boi": ("<start_of_image>",),
    "eoi": ("<end_of_image>",),
    "boa": ("<start_of_audio>",),
    "eoa": ("<end_of_audio>",),
}
_FILLERS = {
    "aya_vision": "<|IMG_PATCH|>",
    "cohere2_vision": "<|IMG_PATCH|>",
    "internvl": "<IMG_CONTEXT>",
    "llama4": "<|patch|>",
    "ovis2": "<IMG_ATOM>",
}
# The processors of these model types are older than the `processor_class` key.
_CLASS_OF_TYPE = {
    "llava": "LlavaProcessor",
    "vipllava": "LlavaProcessor",
    "llava_next": "LlavaNextProcessor",
    "llava_next_video": "LlavaNextVideoProcessor",
    "blip-2": "Blip2Processor",
    "instructblip": "InstructBlipProcessor",
    "instructblipvideo": "InstructBlipVideoProcessor",
}
# These look every id up in the embedding table, and only then put the features in its place.
_EMBEDDING_FIRST = re.compile(
    r"(vip|video_)?llava\w*|qwen[23]\w*_(vl|audio)\w*|mistral3|idefics[23]|smolvlm|internvl|glm4v|"
    r"blip-2|instructblip\w*"
)


@dataclass(frozen=True, slots=True)
class MediaId:
    """An id in config.json, such as `image_token_index`, whose purpose is `image`."""

    purpose: str
    path: JsonPath
    id: int


def has_remote_model(bundle: Bundle) -> bool:
    """Whether the repo's own code makes the model or its processor, and so may do anything."""
    files = (bundle.config, *map(bundle.json, PROCESSOR_CONFIGS))
    return any(file.get("auto_map") for file in files)


def embeds_media_tokens(bundle: Bundle) -> bool:
    """Whether the model is known to need an embedding row for its image and audio tokens."""
    known = _EMBEDDING_FIRST.fullmatch(config_text(bundle, "model_type") or "")
    return known is not None and not bundle.config.get("auto_map")


def processor_class(bundle: Bundle) -> str | None:
    """As `AutoProcessor` finds it. None if the folder has no processor's config."""
    own = list(map(bundle.json, PROCESSOR_CONFIGS))
    if not any(file.exists for file in own):
        return None
    named = (file.get("processor_class") for file in (*own, bundle.tokenizer_config, bundle.config))
    default = _CLASS_OF_TYPE.get(config_text(bundle, "model_type") or "")
    return next((name for name in named if name and isinstance(name, str)), default)


@derived
def media_ids(bundle: Bundle) -> list[MediaId]:
    if not bundle.config.readable:
        return []
    nested = _SECTIONS_OF_TYPE.get(config_text(bundle, "model_type") or "", ())
    found = [
        MediaId(match[1], (*section, key), value)
        for section in (*_SECTIONS, *nested)
        for key in bundle.config.keys(*section, matching=_ID_KEY.pattern)
        if (match := _ID_KEY.fullmatch(key)) and is_id(value := bundle.config.get(*section, key))
    ]
    # A negative id is a sentinel that never reaches a tokenizer.
    return [media_id for media_id in found if media_id.id >= 0]


@derived
def named_media_tokens(bundle: Bundle) -> dict[str, TokenEntry]:
    """The tokens that the files name, by purpose. Processors prefer the tokenizer's."""
    places: list[tuple[Any, JsonPath]] = [
        (bundle.json(PROCESSOR_CONFIG), ()),
        (bundle.tokenizer_config, ()),
        (bundle.tokenizer_config, ("extra_special_tokens",)),
        (bundle.tokenizer_config, ("model_specific_special_tokens",)),
    ]
    return {
        key.removesuffix("_token"): entry
        for file, section in places
        for key in file.keys(*section, matching=_TOKEN_KEY.pattern)
        if (entry := token_entry(file.get(*section, key), file.name, (*section, key)))
        if entry.content
    }


def media_tokens(bundle: Bundle, purpose: str) -> list[str]:
    """The token that the files name for a purpose, or else those that have a usual name."""
    if named := named_media_tokens(bundle).get(purpose):
        return [named.content]
    table = token_table(bundle)
    usual = [token for token in _usual_names(purpose) if table.id_of(token) is not None]
    built_in = built_in_tokens(bundle).get(purpose) if usual[1:] else None
    return [built_in] if built_in in usual else usual


def built_in_tokens(bundle: Bundle) -> dict[str, str]:
    """The defaults of the processor's class, by purpose."""
    kind = (processor_class(bundle) or "").removesuffix("Processor")
    return next((found for name, found in _BUILT_IN.items() if re.fullmatch(name, kind)), {})


def image_filler(bundle: Bundle) -> str | None:
    """The token that the processor writes in a placeholder's stead, if it is known to."""
    return _FILLERS.get(config_text(bundle, "model_type") or "")


def _usual_names(purpose: str) -> Iterator[str]:
    for name in (f"{purpose}_pad", purpose, purpose.upper()):
        yield from (f"<|{name}|>", f"<{name}>")
    yield from _USUAL_NAMES.get(purpose, ())
