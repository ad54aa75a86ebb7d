from collections.abc import Iterator

from tokmend.rules import (
    ENCODE_FAILURE,
    TOKENIZER,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    Severity,
    StepError,
    counted,
    rule,
)
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.model_kind import has_readers_of_saved_settings
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.saved_lengths import (
    PAD_TO_LONGEST,
    PADDING_STRATEGY,
    fixed_padding,
    has_fixed_shape,
)

_TEXT = "hello"


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def saved_padding(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer.json pads every text to a fixed length.

    ## What it finds
    A saved `padding` whose strategy is `Fixed`. `BatchLongest` is harmless, and so is a fixed
    length for a model that takes no other: SigLIP, or an export with fixed shapes. It is a note
    in a [repo that only transformers loads](checking.md#findings). A length so great that
    encoding runs out of memory is an error.

    ## Who is hurt
    Programs that read tokenizer.json directly: they count, embed or pool the padding. A plain call
    in transformers ignores the setting.

    ## Example
    A training script pads to 128 and then saves the tokenizer. One word now encodes to 128 ids.

    ## Fix
    Recommended. It pads to the longest text of a batch instead, so a single text gets no padding
    and a batch still has one length.
    """
    if not (length := fixed_padding(bundle)) or not (loaded := pipeline(bundle)):
        return
    failure = loaded.saved_settings_failure
    is_fatal = failure is not None and failure.fatal
    if has_fixed_shape(bundle) and not is_fatal:
        return
    message = f"every text is padded to {counted(length, 'token')}"
    severity = Severity.WARNING if has_readers_of_saved_settings(bundle) else Severity.NOTE
    yield Problem(
        TOKENIZER,
        PADDING_STRATEGY,
        f"{message}, so encoding {failure}" if is_fatal else message,
        evidence=_evidence(loaded, length),
        fix=Fix(
            title=f"Stop padding every text to {length:,} tokens",
            summary=f"Pad to the longest text of a batch instead; readers of {TOKENIZER} then get "
            "no pad ids for a single text, and a batch still has one length.",
            edits=[PAD_TO_LONGEST],
            may_change=Aspect.LENGTH,
            level=FixLevel.RECOMMENDED,
        ),
        severity=Severity.ERROR if is_fatal else severity,
        explains=[ENCODE_FAILURE] if is_fatal else [],
    )


def _evidence(loaded: Pipeline, length: int) -> list[Evidence]:
    try:
        needed = len(loaded.encode(_TEXT))
    except StepError:
        return []
    if needed >= length:
        return []
    return [Evidence(_TEXT, counted(length, "id"), counted(needed, "id"))]
