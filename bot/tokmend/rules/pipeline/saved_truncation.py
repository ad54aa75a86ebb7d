from collections.abc import Iterator

from tokmend.rules import (
    TOKENIZER,
    TOKENIZER_CONFIG,
    Aspect,
    Bundle,
    Edit,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    RemoveValue,
    SetValue,
    Severity,
    counted,
    is_id,
    recommended_if,
    rule,
)
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.length_limit import declared_limit
from tokmend.tokenizer.model_kind import (
    ModelKind,
    has_readers_of_saved_settings,
    is_read_by_transformers,
    model_kind,
)
from tokmend.tokenizer.saved_lengths import (
    PAD_TO_LONGEST,
    TRUNCATION_LENGTH,
    cutting_edits,
    fixed_padding,
    has_fixed_shape,
)

_SHORTEST_LIMIT = 16


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def saved_truncation(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer.json cuts texts shorter than the model's declared limit.

    ## What it finds
    A saved `truncation.max_length` below `max_seq_length` of sentence_bert_config.json or, without
    that, below both `model_max_length` and the positions in config.json. A cut at the limit itself
    protects the model and is not reported, nor is one in an export with fixed shapes. Where no
    file declares a limit, the finding is a note, unless the cut is below 16 tokens. It is also a
    note in a [repo that only transformers loads](checking.md#findings), unless the model continues
    a prompt.

    ## Who is hurt
    Programs that read tokenizer.json directly, and multimodal processors: they lose the end of a
    long text without notice. A plain call in transformers ignores the setting.

    ## Example
    A training script calls the tokenizer with `max_length=128` and then saves it. The model takes
    256 tokens, but an embedding server reads only the first 128.

    ## Fix
    Recommended where a file declares the limit. For a model that generates text, remove the
    truncation; for any other, raise it to that limit. A copy in tokenizer_config.json follows.
    Padding to a fixed length becomes padding to a batch's longest text, or batches would be ragged.
    """
    cut = bundle.tokenizer.get(*TRUNCATION_LENGTH)
    if not is_id(cut) or has_fixed_shape(bundle):
        return
    loaded = pipeline(bundle)
    if loaded and loaded.saved_settings_failure and not loaded.saved_settings_failure.fatal:
        return  # Nothing is cut: encoding fails.
    found = f"texts are cut at {counted(cut, 'token')}"
    limit = declared_limit(bundle)
    if limit is None and cut < _SHORTEST_LIMIT:
        message = f"{found}, less than a sentence"
        yield Problem(TOKENIZER, TRUNCATION_LENGTH, message, fix=_fix(bundle, cut, None))
    elif limit is None:
        yield Problem(
            TOKENIZER,
            TRUNCATION_LENGTH,
            f"{found}, and no file declares the model's limit",
            severity=Severity.NOTE,
            advice="Set `truncation` to null, unless this is the model's limit.",
        )
    elif cut < limit.tokens:
        kept, whole = counted(cut, "id"), counted(limit.tokens, "id")
        # Cutting the end off a prompt is never right, while an encoder needs the protection.
        is_prompted = model_kind(bundle) is ModelKind.CAUSAL
        # An adapter's tokenizer goes into the merged model, which engines then serve.
        hurts = is_prompted or has_readers_of_saved_settings(bundle)
        yield Problem(
            TOKENIZER,
            TRUNCATION_LENGTH,
            f"{found}, while {limit.file} allows {limit.tokens:,}",
            evidence=[Evidence(f"any text of {limit.tokens:,} tokens", kept, whole)],
            fix=_fix(bundle, cut, None if is_prompted else limit.tokens),
            severity=Severity.WARNING if hurts else Severity.NOTE,
        )


def _fix(bundle: Bundle, cut: int, limit: int | None) -> Fix:
    """Raise the truncation to `limit`, or remove it if that is None."""
    action = f"Cut at {limit:,} tokens" if limit else "Remove the saved truncation"
    edits = list(cutting_edits(bundle, limit) if limit else _removing_edits(bundle, cut))
    if fixed_padding(bundle):
        action += ", and pad a batch to its longest text so that it keeps one length"
    return Fix(
        title=f"Stop cutting texts at {cut:,} tokens",
        summary=f"{action}; readers of {TOKENIZER} then get more than {cut:,} ids for long texts.",
        edits=edits,
        may_change=Aspect.LENGTH,
        level=recommended_if(declared_limit(bundle) is not None),
    )


def _removing_edits(bundle: Bundle, cut: int) -> Iterator[Edit]:
    config = bundle.tokenizer_config
    yield SetValue(TOKENIZER, ("truncation",), None)
    if fixed_padding(bundle):
        yield PAD_TO_LONGEST
    if config.get("max_length") == cut:
        yield RemoveValue(TOKENIZER_CONFIG, ("max_length",))
    # transformers takes its default side from the block that is going.
    from_left = bundle.tokenizer.get("truncation", "direction") == "Left"
    if from_left and is_read_by_transformers(bundle) and not config.has("truncation_side"):
        yield SetValue(TOKENIZER_CONFIG, ("truncation_side",), "left")
