from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from tokmend.core.folders import PREPROCESSOR_CONFIG, PROCESSOR_CONFIG
from tokmend.core.text import listed
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.rules import Bundle, Evidence, Fix, FixLevel, Problem, Severity, rule
from tokmend.tokenizer.classes import config_text
from tokmend.tokenizer.processor import has_remote_model, media_ids, processor_class

_BY_PATCHES = ("LlavaProcessor", "LlavaNextProcessor", "LlavaNextVideoProcessor")
_BY_QUERIES = ("Blip2Processor", "InstructBlipProcessor", "InstructBlipVideoProcessor")
_PATCH, _QUERIES = "patch_size", "num_query_tokens"
_STRATEGY, _ADDITIONAL = "vision_feature_select_strategy", "num_additional_image_tokens"
# The features that a vision encoder gives besides those of the patches, such as CLS.
_EXTRA_FEATURES = {"clip_vision_model": 1, "dinov2": 1, "siglip_vision_model": 0}


class _Count(NamedTuple):
    key: str
    # The processor's own, for a key that is absent.
    default: int | None
    # The model's, if config.json tells it.
    wanted: int | None
    in_image_processor: bool = False


@rule(Severity.ERROR, FixLevel.RECOMMENDED)
def processor_token_count(bundle: Bundle) -> Iterator[Problem]:
    """The processor cannot count an image's tokens, or counts other than the model.

    ## What it finds
    A processor of the LLaVA family without `patch_size`, or whose `patch_size`,
    `vision_feature_select_strategy` and `num_additional_image_tokens` give another count than
    config.json; and one of the BLIP-2 family without the model's `num_query_tokens`. Likewise the
    number of tokens for Gemma 3, PaliGemma, Idefics, SmolVLM and LLaVA-OneVision, and the patches
    that make one token for Pixtral, Mistral 3 and Qwen-VL.

    ## Who is hurt
    Everyone who gives the model an image under transformers 4.47 or later, where the processor
    repeats the image token once for each feature. It raises a TypeError, or the model refuses the
    number of tokens.

    ## Example
    A LLaVA checkpoint from before processor_config.json existed.

    ## Fix
    Recommended: writes the values that follow from config.json into the processor's config.
    """
    kind = processor_class(bundle)
    if not kind or not bundle.config.exists or has_remote_model(bundle):
        return
    if kind not in (*_BY_PATCHES, *_BY_QUERIES):
        yield from _by_counts(bundle, kind)
        return
    file = bundle.json(PROCESSOR_CONFIG)
    key = _PATCH if kind in _BY_PATCHES else _QUERIES
    wanted = _patch_settings(bundle) if key == _PATCH else _query_settings(bundle)
    given = {name: file.get(name) for name in (key, *wanted)}
    if given[key] is None:
        message = f"the processor has no {key}, so it cannot count an image's tokens"
    elif given[key] != wanted.get(key, given[key]):
        message = f"the processor's {key} is {given[key]}, and the model's is {wanted[key]}"
    elif _ADDITIONAL in wanted and _surplus(given) != _surplus(wanted):
        key = _ADDITIONAL if (given[_ADDITIONAL] or 0) != wanted[_ADDITIONAL] else _STRATEGY
        message = f"by its {key}, the processor writes another number of tokens than an image has"
    else:
        return
    values = {name: value for name, value in wanted.items() if given[name] != value}
    yield Problem(
        PROCESSOR_CONFIG if file.exists else PREPROCESSOR_CONFIG,
        (key,) if file.exists else (),
        message,
        evidence=[Evidence(name, str(given[name]), str(value)) for name, value in values.items()],
        fix=_fix(bundle, kind, values) if _is_complete(bundle, wanted) else None,
        advice=f"Set {key} in {PROCESSOR_CONFIG} as the vision encoder has it.",
    )


def _by_counts(bundle: Bundle, kind: str) -> Iterator[Problem]:
    counts = _counts(bundle, kind)
    if not counts or not all(count.wanted for count in counts):
        return
    name, section = _place(bundle, counts[0])
    file = bundle.json(name)
    if counts[0].in_image_processor and not file.exists:
        return
    given = {count: file.get(*section, count.key, default=count.default) for count in counts}
    if not all(value is None or is_id(value) for value in given.values()):
        return
    # Pixtral uses only the product of its two.
    if prod(value or 0 for value in given.values()) == prod(count.wanted or 0 for count in counts):
        return
    wrong = [count for count in counts if given[count] != count.wanted]
    first = wrong[0]
    state = f"{first.key} is {given[first]}" if given[first] else f"config has no {first.key}"
    yield Problem(
        name if file.exists else PREPROCESSOR_CONFIG,
        (*section, first.key) if file.exists else (),
        f"the processor's {state}, and the model needs {first.wanted}",
        evidence=[Evidence(count.key, str(given[count]), str(count.wanted)) for count in wrong],
        fix=_fix(bundle, kind, {count.key: count.wanted for count in wrong}, name, section),
    )


def _counts(bundle: Bundle, kind: str) -> list[_Count]:
    def number(*path: str) -> int:
        value = bundle.config.get(*path)
        return value if is_id(value) and value > 0 else 0

    def patches() -> int:
        size, patch = (number("vision_config", key) for key in ("image_size", _PATCH))
        return patch and (size // patch) ** 2

    match kind, config_text(bundle, "model_type"):
        case "Gemma3Processor", "gemma3":
            return [_Count("image_seq_length", 256, number("mm_tokens_per_image"))]
        case "PaliGemmaProcessor", "paligemma":
            return [_Count("image_seq_length", None, patches(), in_image_processor=True)]
        case "Idefics2Processor", "idefics2":
            return [_Count("image_seq_len", 64, number("perceiver_config", "resampler_n_latents"))]
        case "Idefics3Processor" | "SmolVLMProcessor", "idefics3" | "smolvlm":
            scale = number("scale_factor")
            return [_Count("image_seq_len", 169, scale and patches() // scale**2)]
        case "LlavaOnevisionProcessor", "llava_onevision":
            is_siglip = bundle.config.get("vision_config", "model_type") == "siglip_vision_model"
            return [_Count("num_image_tokens", None, patches())] if is_siglip else []
        case "PixtralProcessor", "llava" | "mistral3" as model:
            merged = number("spatial_merge_size") if model == "mistral3" else 1
            patch = number("vision_config", _PATCH)
            return [_Count(_PATCH, 16, patch), _Count("spatial_merge_size", 1, merged)]
        case "Qwen2VLProcessor" | "Qwen2_5_VLProcessor" | "Qwen3VLProcessor", _:
            merged = number("vision_config", "spatial_merge_size")
            return [_Count("merge_size", 2, merged, in_image_processor=True)]
    return []


def _place(bundle: Bundle, count: _Count) -> tuple[str, JsonPath]:
    if not count.in_image_processor:
        return PROCESSOR_CONFIG, ()
    if bundle.json(PROCESSOR_CONFIG).has("image_processor"):
        return PROCESSOR_CONFIG, ("image_processor",)
    return PREPROCESSOR_CONFIG, ()


def _patch_settings(bundle: Bundle) -> dict[str, Any]:
    """Return the counts from config.json. Without a vision config, the class takes CLIP's."""
    vision = bundle.config.get("vision_config") or {_PATCH: 14}
    if not isinstance(vision, dict) or not is_id(vision.get(_PATCH)):
        return {}
    extra = _EXTRA_FEATURES.get(str(vision.get("model_type", "clip_vision_model")))
    strategy = config_text(bundle, _STRATEGY) or "default"
    rest = {} if extra is None else {_ADDITIONAL: extra, _STRATEGY: strategy}
    return {_PATCH: vision[_PATCH], **rest}


def _query_settings(bundle: Bundle) -> dict[str, Any]:
    count = bundle.config.get(_QUERIES, default=32)
    return {_QUERIES: count} if is_id(count) else {}


def _surplus(settings: dict[str, Any]) -> int:
    """Count an image's tokens beyond its patches. The default strategy drops the first one."""
    additional = settings[_ADDITIONAL] if is_id(settings[_ADDITIONAL]) else 0
    return int(additional - (settings[_STRATEGY] == "default"))


def _is_complete(bundle: Bundle, wanted: dict[str, Any]) -> bool:
    # A BLIP-2 of that age also lacks the image token's id, which only its author can choose.
    return _ADDITIONAL in wanted or (_QUERIES in wanted and bool(media_ids(bundle)))


def _fix(
    bundle: Bundle,
    kind: str,
    values: dict[str, Any],
    file: str = PROCESSOR_CONFIG,
    section: JsonPath = (),
) -> Fix:
    written = values if bundle.has(file) else {"processor_class": kind, **values}
    return Fix(
        title="Let the processor count an image's tokens",
        summary=f"Set {listed([f'{k} to {v}' for k, v in values.items()])}, as config.json has it.",
        edits=[SetValue(file, (*section, name), value) for name, value in written.items()],
        level=FixLevel.RECOMMENDED,
    )
