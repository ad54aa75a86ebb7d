from collections.abc import Iterator

from tokmend.core.folders import GENERATION_CONFIG, TOKENIZER, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import Edit, RemoveValue, SetValue
from tokmend.jsonedit.pointers import is_id
from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    Severity,
    counted,
    recommended_if,
    rule,
)
from tokmend.rules.pipeline._lengths import has_fixed_shape, is_read_by_transformers
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.length_limit import declared_limit
from tokmend.tokenizer.model_config import is_embedder, model_config, model_file

_PATH = ("truncation", "max_length")
_SHORTEST_LIMIT = 16
_GENERATIVE = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def saved_truncation(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer.json cuts texts shorter than the model's declared limit.

    ## What it finds
    A saved `truncation.max_length` below `max_seq_length` of sentence_bert_config.json or, without
    that, below both `model_max_length` and the positions in config.json. A cut at the limit itself
    protects the model and is not reported, nor is one in an export with fixed shapes. Where no
    file declares a limit, the finding is a note, unless the cut is below 16 tokens.

    ## Who is hurt
    Programs that read tokenizer.json directly, and multimodal processors: they lose the end of a
    long text without notice. A plain call in transformers ignores the setting.

    ## Example
    A training script calls the tokenizer with `max_length=128` and then saves it. The model takes
    256 tokens, but an embedding server reads only the first 128.

    ## Fix
    Recommended where a file declares the limit. For a model that generates text, remove the
    truncation; for any other, raise it to that limit. A copy in tokenizer_config.json follows.
    """
    cut = bundle.tokenizer.get(*_PATH)
    if not is_id(cut) or has_fixed_shape(bundle):
        return
    loaded = pipeline(bundle)
    if loaded and loaded.saved_settings_failure and not loaded.saved_settings_failure.fatal:
        return  # Nothing is cut: encoding fails.
    found = f"texts are cut at {counted(cut, 'token')}"
    limit = declared_limit(bundle)
    if limit is None and cut < _SHORTEST_LIMIT:
        yield Problem(
            TOKENIZER, _PATH, f"{found}, less than a sentence", fix=_fix(bundle, cut, None)
        )
    elif limit is None:
        yield Problem(
            TOKENIZER,
            _PATH,
            f"{found}, and no file declares the model's limit",
            severity=Severity.NOTE,
            advice="Set `truncation` to null, unless this is the model's limit.",
        )
    elif cut < limit.tokens:
        kept, whole = counted(cut, "id"), counted(limit.tokens, "id")
        yield Problem(
            TOKENIZER,
            _PATH,
            f"{found}, while {limit.file} allows {limit.tokens:,}",
            evidence=[Evidence(f"any text of {limit.tokens:,} tokens", kept, whole)],
            fix=_fix(bundle, cut, None if _generates(bundle) else limit.tokens),
        )


def _generates(bundle: Bundle) -> bool:
    if is_embedder(bundle) or model_config(bundle).get("is_encoder_decoder"):
        return False
    name = model_config(bundle).get("architectures", 0)
    if isinstance(name, str):
        return name.endswith(_GENERATIVE)
    return model_file(bundle, GENERATION_CONFIG).exists


def _fix(bundle: Bundle, cut: int, limit: int | None) -> Fix:
    def edits() -> Iterator[Edit]:
        config = bundle.tokenizer_config
        copied = config.get("max_length") == cut
        if limit:
            yield SetValue(TOKENIZER, _PATH, limit)
            if copied:
                yield SetValue(TOKENIZER_CONFIG, ("max_length",), limit)
            return
        yield SetValue(TOKENIZER, ("truncation",), None)
        if copied:
            yield RemoveValue(TOKENIZER_CONFIG, ("max_length",))
        # transformers takes its default side from the block that is going.
        from_left = bundle.tokenizer.get("truncation", "direction") == "Left"
        if from_left and is_read_by_transformers(bundle) and not config.has("truncation_side"):
            yield SetValue(TOKENIZER_CONFIG, ("truncation_side",), "left")

    action = f"Cut at {limit:,} tokens" if limit else "Remove the saved truncation"
    return Fix(
        title=f"Stop cutting texts at {cut:,} tokens",
        summary=f"{action}; readers of {TOKENIZER} then get more than {cut:,} ids for long texts.",
        edits=edits,
        may_change=Aspect.LENGTH,
        level=recommended_if(declared_limit(bundle) is not None),
    )
