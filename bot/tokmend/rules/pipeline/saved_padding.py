from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.jsonedit.pointers import is_id
from tokmend.processes.guard import StepError
from tokmend.rules import (
    ENCODE_FAILURE,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    Severity,
    counted,
    rule,
)
from tokmend.rules.pipeline._lengths import has_fixed_shape, is_read_by_transformers
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.tokens import role_tokens

_TEXT = "hello"


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def saved_padding(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer.json pads every text to a fixed length.

    ## What it finds
    A saved `padding` whose strategy is `Fixed`. `BatchLongest` is harmless, and so is a fixed
    length for a model that takes no other: SigLIP, or an export with fixed shapes. A length so
    great that encoding runs out of memory is an error.

    ## Who is hurt
    Programs that read tokenizer.json directly. They count, embed or pool the padding, and a batch
    with one longer text comes out ragged. A plain call in transformers ignores the setting.

    ## Example
    A training script pads to 128 and then saves the tokenizer. One word now encodes to 128 ids.

    ## Fix
    Recommended. Remove the padding. transformers takes its pad token and side from that block when
    the config has none, so those move to tokenizer_config.json.
    """
    length = bundle.tokenizer.get("padding", "strategy", "Fixed")
    if not is_id(length) or not length or not (loaded := pipeline(bundle)):
        return
    failure = loaded.saved_settings_failure
    fatal = failure is not None and failure.fatal
    if has_fixed_shape(bundle) and not fatal:
        return
    yield Problem(
        TOKENIZER,
        ("padding", "strategy"),
        f"every text is padded to {counted(length, 'token')}"
        + (f", so encoding {failure}" if fatal else ""),
        evidence=_evidence(loaded, length),
        fix=Fix(
            title=f"Stop padding every text to {length:,} tokens",
            summary=f"Remove the saved padding; readers of {TOKENIZER} then get no pad ids "
            "unless they ask for them.",
            edits=lambda: _edits(bundle, loaded),
            may_change=Aspect.LENGTH,
            level=FixLevel.RECOMMENDED,
        ),
        severity=Severity.ERROR if fatal else None,
        explains=[ENCODE_FAILURE] if fatal else [],
    )


def _evidence(loaded: Pipeline, length: int) -> list[Evidence]:
    try:
        needed = len(loaded.encode(_TEXT))
    except StepError:
        return []
    return [Evidence(_TEXT, counted(length, "id"), counted(needed, "id"))] * (needed < length)


def _edits(bundle: Bundle, loaded: Pipeline) -> Iterator[Edit]:
    yield SetValue(TOKENIZER, ("padding",), None)
    if not is_read_by_transformers(bundle):
        return
    padding = bundle.tokenizer.get("padding")
    if padding["direction"] == "Left" and not bundle.tokenizer_config.has("padding_side"):
        yield SetValue(TOKENIZER_CONFIG, ("padding_side",), "left")
    named = "pad_token" in role_tokens(bundle) or bundle.tokenizer_config.has("pad_token")
    if not named and loaded.id_of(padding["pad_token"]) == padding["pad_id"]:
        yield SetValue(TOKENIZER_CONFIG, ("pad_token",), padding["pad_token"])
