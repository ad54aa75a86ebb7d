from collections.abc import Iterator

from tokmend.rules import (
    TOKENIZER,
    TOKENIZER_CONFIG,
    TRANSFORMERS_4,
    Aspect,
    Bundle,
    Edit,
    Evidence,
    Fix,
    FixLevel,
    Prediction,
    Problem,
    SetValue,
    Severity,
    quote,
    recommended_if,
    rule,
)
from tokmend.rules.special_tokens._prompt_end import FLAG, AppendedEos, appended_eos
from tokmend.tokenizer.classes import resolved_class
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.framing import Conflict, obeying_edits

_PROMPT = "Once upon a time"


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def prompt_ends_in_eos(bundle: Bundle) -> Iterator[Problem]:
    """The tokenizer of a causal model appends EOS to every prompt.

    ## What it finds
    `add_eos_token` under a class that obeys it, or a post-processor that appends the EOS token,
    where config.json or adapter_config.json says that the model continues text. It is reported
    even when every file agrees. Embedders, classifiers and encoder-decoder models rightly end a
    text so.

    ## Who is hurt
    Everyone who generates from a plain prompt. The model sees a finished text, so it stops at
    once or starts an unrelated one.

    ## Example
    A fine-tuning script passes `add_eos_token=True` for its training texts, and then saves the
    tokenizer.

    ## Fix
    It sets the flag to false, and takes EOS out of the post-processor. That is recommended where
    only the flag appends it. Otherwise it is unsafe: every loader's ids change, and a training
    script may count on the token.
    """
    if not (eos := appended_eos(bundle)):
        return
    tokenizer_class = resolved_class(bundle, 4)
    obeys = tokenizer_class is not None and tokenizer_class.obeys_flags
    loaders_differ = bundle.has(TOKENIZER) and obeys and eos.by_file != eos.by_flag
    cause = f"{FLAG} is true" if eos.by_flag else "the post-processor appends the EOS"
    where = " under transformers 4" if loaders_differ and eos.by_flag else ""
    yield Problem(
        *((TOKENIZER_CONFIG, (FLAG,)) if eos.by_flag else (TOKENIZER, ("post_processor",))),
        f"{cause}, so every prompt of this causal model ends in {quote(eos.token[0])}{where}",
        evidence=_evidence(bundle, eos),
        fix=_fix(bundle, eos),
        advice="Stop appending the token, and add it to the training texts instead.",
        alters=[TRANSFORMERS_4] if loaders_differ else [],
    )


def _evidence(bundle: Bundle, eos: AppendedEos) -> list[Evidence]:
    if not (loaded := pipeline(bundle)):
        return [Evidence(_PROMPT, f"ids that end in {eos.token[1]}", "no id after the text")]
    ids = loaded.encode(_PROMPT)
    if eos.by_file:
        return [Evidence(_PROMPT, ids, ids[:-1])]
    return [Prediction.of(TRANSFORMERS_4, _PROMPT, (*ids, eos.token[1]), ids)]


def _fix(bundle: Bundle, eos: AppendedEos) -> Fix | None:
    edits: list[Edit] = []
    if eos.by_file:
        edits = obeying_edits(bundle, [Conflict("eos", wanted=False, written=True, token=None)])
        if not edits:
            return None
    if bundle.tokenizer_config.get(FLAG) is True:
        edits.append(SetValue(TOKENIZER_CONFIG, (FLAG,), False))
    return Fix(
        title=f"Stop ending prompts in {eos.token[0]}",
        summary=f"Stop appending {quote(eos.token[0])} to every text, so that the model continues "
        "a prompt. A training script that wants the token must add it itself.",
        edits=edits,
        may_change=Aspect.FRAMING,
        level=recommended_if(bundle.has(TOKENIZER) and not eos.by_file),
        ids_are_the_defect=True,
        unusable_ids={eos.token[1]},
    )
