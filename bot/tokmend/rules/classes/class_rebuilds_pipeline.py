from collections.abc import Iterator
from itertools import islice

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.core.text import listed
from tokmend.loaders.following import built_by, step_edits
from tokmend.loaders.reference import opens_folder, trained_major
from tokmend.loaders.results import LoaderResult, loader_results
from tokmend.rules import Bundle, Evidence, FixLevel, Loaders, Problem, Severity, rule
from tokmend.rules.classes._aligning import EARLY_5, aligning_fix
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
    is_distrusted,
    is_generic_by_name,
    is_llama_over_bytes,
    registered_class,
    release,
    resolved_class,
)
from tokmend.tokenizer.formats import pipeline, working_pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.probes import CONTROL_TEXTS, STANDARD_TEXTS
from tokmend.tokenizer.steps import model_type

_V5 = Loaders("transformers", since=(5,))
_EARLY_V5 = Loaders("transformers", since=(5,), below=(5, 22))
# Other classes treat odd whitespace in their own way even for the files that they saved.
_TIDY_TEXTS = tuple(
    text for text in STANDARD_TEXTS if text == " ".join(text.split()) and text not in CONTROL_TEXTS
)


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def class_rebuilds_pipeline(bundle: Bundle) -> Iterator[Problem]:
    """Transformers 5 gives other ids than tokenizer.json, because the class builds its own steps.

    ## What it finds
    A model's class in transformers 5 takes only the vocabulary from tokenizer.json and builds the
    rest itself. The rule builds the same pipeline and reports it if a probe text gets other ids.
    It knows the GPT-2, RoBERTa, GPT-NeoX, Qwen, Llama, Gemma, BERT, T5 and XLM-R classes and
    their close kin; a difference that one of their options would remove is left to
    `prefix-space-conflict` and `casing-mismatch`. For any other class, such as those of ALBERT,
    DeBERTa-v2, mBART and NLLB, it asks the real loaders what they built.

    ## Who is hurt
    Users of transformers 5, silently: words or digits split otherwise than in training.

    ## Example
    `GPT2Tokenizer` over a file that splits digits first: the class drops that step.
    `LlamaTokenizer` over a byte-level file loses every space in releases before 5.22.

    ## Fix
    Unsafe. If the model was trained on the ids of tokenizer.json, it declares
    `PreTrainedTokenizerFast`, which runs the file as it is, and writes out what the old class
    assumed. That cannot be done for the model types whose declared class transformers 5 ignores,
    nor for classes with methods of their own, such as NLLB's. If the model was trained on the
    class's ids, as when transformers 5 saved it, the class's steps go into tokenizer.json.
    """
    if not bundle.has(TOKENIZER) or has_remote_tokenizer(bundle):
        return
    current = resolved_class(bundle, 5)
    if current and (problem := _problem(bundle, current, _V5, "transformers 5")):
        yield problem
    elif current and current.fast and current.name != GENERIC and not current.recipes:
        yield from _observed(bundle, current)
    elif _was_llama_over_bytes(bundle):
        llama = release(5).find(LLAMA)
        if llama and (problem := _problem(bundle, llama, _EARLY_V5, EARLY_5)):
            yield problem


def _observed(bundle: Bundle, tokenizer_class: TokenizerClass) -> Iterator[Problem]:
    """For a class whose pipeline is not known, ask the loaders what it built."""
    if not any(map(opens_folder, bundle.options.runtimes)):
        return
    results = zip(bundle.options.runtimes, loader_results(bundle), strict=True)
    changed = {runtime: _changed_steps(bundle, runtime, result) for runtime, result in results}
    if not (hurt := [runtime for runtime, steps in changed.items() if steps]):
        return
    loaders = f"transformers {listed(sorted({str(each.version[0]) for each in hurt}))}"
    yield Problem(
        *class_place(bundle),
        f"in {loaders}, {tokenizer_class.name} builds its own {listed(changed[hurt[-1]])}, "
        f"which gives other ids than {TOKENIZER}",
        fix=aligning_fix(bundle, loaders),
        advice=_advice(bundle),
        runtimes=[each.spec for each in hurt],
    )


def _changed_steps(bundle: Bundle, runtime: Runtime, result: LoaderResult) -> list[str]:
    """The parts that the loader replaced, if they account for the text on which it differs."""
    if not (result.departures and result.disagreement and (built := built_by(bundle, runtime))):
        return []
    try:
        edits = step_edits(bundle, built)
    except RefusedError:
        return ["model"]
    shown, trial = result.disagreement.evidence, working_pipeline(apply_edits(bundle, edits))
    if not trial or trial.encode(shown.text) != shown.actual:
        return []
    return list(dict.fromkeys(str(each.path[0]).replace("_", "-") for each in edits))


def _advice(bundle: Bundle) -> str:
    if trained_major(bundle) == 5:
        return f"The model was saved by transformers 5, so put that pipeline into {TOKENIZER}."
    ignored = ": for this model type AutoTokenizer ignores the declared class"
    return f"Load the tokenizer with {GENERIC}.from_pretrained{ignored * is_distrusted(bundle)}."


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
    fails = not evidence or any(isinstance(each.actual, str) for each in evidence)
    return Problem(
        *class_place(bundle),
        f"in {loader}, {tokenizer_class.name} {outcome}",
        evidence=evidence or (),
        fix=aligning_fix(bundle, loader),
        advice=_advice(bundle),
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
