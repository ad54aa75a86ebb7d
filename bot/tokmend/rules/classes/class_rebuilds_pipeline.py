from collections.abc import Iterator
from itertools import islice

from tokmend.core.folders import TOKENIZER
from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    Loaders,
    Problem,
    Safety,
    Severity,
    quote,
    rule,
)
from tokmend.rules.classes._variants import (
    builds_byte_level,
    differences,
    possible_recipes,
    rebuilt,
)
from tokmend.tokenizer.classes import (
    GENERIC,
    LLAMA,
    Recipe,
    TokenizerClass,
    class_name,
    class_place,
    default_roles,
    is_distrusted,
    is_generic_by_name,
    is_llama_over_bytes,
    registered_class,
    release,
    resolved_class,
)
from tokmend.tokenizer.declaring import generic_edits, is_replaceable
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.framing import flag_conflicts, obeying_edits
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.probes import CONTROL_TEXTS, STANDARD_TEXTS
from tokmend.tokenizer.steps import model_type
from tokmend.tokenizer.tokens import token_table

_V5 = Loaders("transformers", since=(5,))
_EARLY_V5 = Loaders("transformers", since=(5,), below=(5, 22))
# Other classes treat odd whitespace in their own way even for the files that they saved.
_TIDY_TEXTS = tuple(
    text for text in STANDARD_TEXTS if text == " ".join(text.split()) and text not in CONTROL_TEXTS
)


@rule(Severity.WARNING, fix=Safety.UNSAFE)
def class_rebuilds_pipeline(bundle: Bundle) -> Iterator[Problem]:
    """Transformers 5 gives other ids than tokenizer.json, because the class builds its own steps.

    ## What it finds
    A model's class in transformers 5 takes only the vocabulary from tokenizer.json and builds the
    rest itself. The rule builds the same pipeline and reports it if a probe text gets other ids.
    It knows the GPT-2, RoBERTa, GPT-NeoX, Qwen, Llama, Gemma, BERT, T5 and XLM-R classes and
    their close kin. A difference that one of the class's options would remove is left to
    `prefix-space-conflict` and `casing-mismatch`.

    ## Who is hurt
    Users of transformers 5, silently: words or digits split otherwise than in training.

    ## Example
    `GPT2Tokenizer` over a file that splits digits first: the class drops that step.
    `LlamaTokenizer` over a byte-level file loses every space in releases before 5.22.

    ## Fix
    Unsafe. It declares `PreTrainedTokenizerFast`, which runs the file as it is, and writes out
    what the old class assumed. A model that was fine-tuned under transformers 5 has learned the
    rebuilt pipeline and should keep it. There is no fix for the model types whose declared class
    transformers 5 ignores.
    """
    if not bundle.has(TOKENIZER) or has_remote_tokenizer(bundle):
        return
    current = resolved_class(bundle, 5)
    if current and (problem := _problem(bundle, current, _V5, "transformers 5")):
        yield problem
    elif _was_llama_over_bytes(bundle):
        llama = release(5).find(LLAMA)
        if llama and (problem := _problem(bundle, llama, _EARLY_V5, "early transformers 5")):
            yield problem


def _was_llama_over_bytes(bundle: Bundle) -> bool:
    """Whether only the special case that 5.22 brought keeps the Llama class away."""
    by_type = (
        is_generic_by_name(bundle)
        or is_distrusted(bundle)
        or registered_class(bundle, 5) == GENERIC
    )
    return not by_type and is_llama_over_bytes(bundle, class_name(bundle))


def _problem(
    bundle: Bundle, tokenizer_class: TokenizerClass, hurt: Loaders, loader: str
) -> Problem | None:
    if not (tokenizer_class.recipes and pipeline(bundle)):
        return None
    chosen, *others = possible_recipes(bundle, tokenizer_class)
    evidence = _evidence(bundle, chosen, loader)
    if evidence == [] or (evidence and any(_evidence(bundle, r, loader) == [] for r in others)):
        return None
    if evidence:
        outcome = "builds its own pipeline, which gives other ids than tokenizer.json"
    elif chosen.model["type"] != model_type(bundle):
        outcome = f"cannot make its {chosen.model['type']} model from this vocabulary"
    else:
        return None
    ignored = is_distrusted(bundle)
    fixable = is_replaceable(bundle)
    fails = not evidence or any(isinstance(each.actual, str) for each in evidence)
    return Problem(
        *class_place(bundle),
        f"in {loader}, {tokenizer_class.name} {outcome}",
        evidence=evidence or (),
        fix=_fix(bundle, loader) if fixable else None,
        advice=f"Load the tokenizer with {GENERIC}.from_pretrained"
        + (": for this model type AutoTokenizer ignores the declared class." if ignored else "."),
        alters=[hurt] if evidence else [],
        breaks=[hurt] if fails else [],
        predicted=True,
    )


def _evidence(bundle: Bundle, recipe: Recipe, loader: str) -> list[Evidence] | None:
    """None if the pipeline cannot be built."""
    if (built := rebuilt(bundle, recipe)) is None:
        return None
    texts = STANDARD_TEXTS if builds_byte_level(recipe) else _TIDY_TEXTS
    return list(islice(differences(bundle, built, texts, loader), 2))


def _fix(bundle: Bundle, loader: str) -> Fix:
    old = resolved_class(bundle, 4)
    conflicts = flag_conflicts(bundle) if old and old.obeys_flags else []
    # The old class followed the flags, and the generic one follows the post-processor.
    framing = obeying_edits(bundle, [each for each in conflicts if each.written])
    effects = [f"{loader} and use_fast=False then give the ids of tokenizer.json"]
    if framing:
        effects.append("the post-processor follows add_bos_token and add_eos_token")
    elif conflicts:
        effects.append("transformers 4 then adds the same BOS and EOS as tokenizer.json")
    if absent := [
        t for t in default_roles(bundle).values() if token_table(bundle).id_of(t) is None
    ]:
        effects.append(f"loading no longer appends {quote(absent[0])}")
    return Fix(
        summary=f"Declare {GENERIC} and write out the old class's tokens, inputs and padding "
        f"side: {'; '.join(effects)}.",
        edits=lambda: [*generic_edits(bundle), *framing],
        may_change=Aspect.FRAMING if framing else Aspect.NOTHING,
    )
