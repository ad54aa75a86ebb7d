import re
from collections.abc import Iterator

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import AUTO_TOKENIZER, Runtime
from tokmend.core.text import listed, printable
from tokmend.jsonedit.edits import SetValue
from tokmend.loaders.answers import LoaderError, NotApplicableError
from tokmend.loaders.consumers import class_consumer
from tokmend.loaders.following import built_by, step_edits
from tokmend.loaders.observing import open_loader
from tokmend.loaders.own_patterns import pattern_edits
from tokmend.loaders.reference import trained_major
from tokmend.loaders.results import result_of
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, Loaders, Needs, Problem, Severity, rule
from tokmend.rules.classes._aligning import aligning_fix, declaring_fix
from tokmend.rules.classes._departures import (
    class_departures,
    departs_whatever_the_settings,
    model_class,
)
from tokmend.tokenizer.byte_tokens import BYTE_PIECES
from tokmend.tokenizer.classes import (
    GENERIC,
    LLAMA,
    class_name,
    class_place,
    is_distrusted,
    is_generic_by_name,
    is_llama_over_bytes,
    registered_class,
)
from tokmend.tokenizer.formats import pipeline, working_pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.probes import CONTROL_TEXTS, STANDARD_TEXTS
from tokmend.tokenizer.steps import model_type, step_types
from tokmend.tokenizer.tokens import token_table

_EARLY_NAME = "early transformers 5"
_EARLY_V5 = Loaders("transformers", since=(5,), below=(5, 22))
# A class of characters, an escape or one character, but no bracket.
_PATTERN_TERM = re.compile(r"\\p\{\w+\}|\\.|[^][()|]")
_BYTE_FALLBACK = SetValue(TOKENIZER, ("model", "byte_fallback"), True)
# Classes that are not byte-level treat odd whitespace in their own way, even in their own files.
_TIDY_TEXTS = tuple(
    text for text in STANDARD_TEXTS if text == " ".join(text.split()) and text not in CONTROL_TEXTS
)


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED, needs=Needs.LOADERS)
def class_rebuilds_pipeline(bundle: Bundle) -> Iterator[Problem]:
    """Transformers 5 gives other ids than tokenizer.json, because the class builds its own steps.

    ## What it finds
    A model's class in transformers 5 takes only the vocabulary from tokenizer.json and builds the
    rest itself. The rule asks the real loaders what they built, and reports the steps that give a
    probe text other ids, or the file's pattern if that is all that differs. A difference that one
    of the class's settings would remove is left to `prefix-space-conflict` and `casing-mismatch`.

    ## Who is hurt
    Users of transformers 5, silently: words or digits split otherwise than in training.

    ## Example
    `GPT2Tokenizer` over a file that splits digits first: the class drops that step.
    `LlamaTokenizer` over a byte-level file loses every space in releases before 5.22.

    ## Fix
    If the model was trained on the ids of tokenizer.json, it declares `PreTrainedTokenizerFast`,
    which runs the file as it is, and writes out what the old class assumed. That cannot be done for
    the model types whose declared class transformers 5 ignores, nor for classes with methods of
    their own, such as NLLB's. If the model was trained on the class's ids, the class's steps go
    into tokenizer.json. Where neither applies and one pattern is all that differs, the class's
    pattern goes there. Each is recommended only if it keeps the reference's ids.
    """
    in_run = filter(AUTO_TOKENIZER.covers, bundle.options.runtimes)
    releases = sorted(in_run, key=lambda runtime: runtime.version)
    if not (releases and bundle.has(TOKENIZER)) or has_remote_tokenizer(bundle):
        return
    if not pipeline(bundle):
        return
    doings = {runtime: _what_it_does(bundle, runtime) for runtime in releases}
    if hurt := {runtime: doing for runtime, doing in doings.items() if doing}:
        yield _problem(bundle, hurt)
    elif _early_releases_pick_llama(bundle):
        yield from _in_early_releases(bundle, releases[-1])


def _problem(bundle: Bundle, hurt: dict[Runtime, str]) -> Problem:
    """`hurt` says what each release does, the oldest first. The newest one is described."""
    *_, newest = hurt
    majors = sorted({runtime.version[0] for runtime in hurt})
    loader = f"transformers {listed(list(map(str, majors)))}"
    described = loader if len(set(hurt.values())) == 1 else f"transformers {newest.version[0]}"
    fails = any(result_of(bundle, runtime).failure for runtime in hurt)
    place, message = class_place(bundle), f"in {described}, {hurt[newest]}"
    fix = aligning_fix(bundle, loader)
    if not fails and (pattern := _sole_pattern(bundle, newest)):
        place = pattern.file, pattern.path
        built = f"the one that {model_class(bundle, newest)} builds in {described}"
        message = f"{_contrast(bundle, pattern, built)}, so text gets other ids there"
        fix = fix or _take_pattern(pattern, described)
    ranges = [Loaders.exactly(runtime) for runtime in hurt]
    return Problem(
        *place,
        message,
        fix=fix,
        advice=_advice(bundle),
        alters=ranges,
        breaks=ranges if fails else (),
        runtimes=[runtime.spec for runtime in hurt],
    )


def _what_it_does(bundle: Bundle, runtime: Runtime) -> str | None:
    """Say how the loader's class departs from tokenizer.json, if it does."""
    result = result_of(bundle, runtime)
    if result.failure:
        name, model = _class_and_model(bundle, runtime)
        is_other = model not in (None, model_type(bundle))
        return f"{name} cannot make its {model} model from this vocabulary" if is_other else None
    if not (result.departures and (name := model_class(bundle, runtime))):
        return None
    texts = _telling_texts(bundle)
    if not departs_whatever_the_settings(bundle, runtime, texts):
        return None
    if not (parts := _replaced_parts(bundle, runtime, texts)):
        return None
    return f"{name} builds its own {listed(parts)}, which gives other ids than {TOKENIZER}"


def _telling_texts(bundle: Bundle) -> tuple[str, ...]:
    return STANDARD_TEXTS if "ByteLevel" in step_types(bundle, "pre_tokenizer") else _TIDY_TEXTS


def _sole_pattern(bundle: Bundle, runtime: Runtime) -> SetValue | None:
    """Find one pattern with which the file would give the class's ids, and return its edit."""
    edits = pattern_edits(bundle, runtime)
    if len(edits) != 1 or not isinstance(edits[0].value, str):
        return None
    edited = apply_edits(bundle, edits)
    if not working_pipeline(edited):
        return None
    left = class_departures(edited, runtime, _telling_texts(bundle), runtime.spec)
    # None means that the loader fails, which is no agreement.
    return None if left is None or left else edits[0]


def _contrast(bundle: Bundle, pattern: SetValue, other: str) -> str:
    """Say how the file's pattern differs from the class's, which `other` names."""
    own = str(bundle.tokenizer.get(*pattern.path))
    terms = [_PATTERN_TERM.findall(text) for text in (own, pattern.value)]
    lacking = [term for term in dict.fromkeys(terms[1]) if term not in terms[0]]
    if not lacking:
        return f"the pattern is not {other}"
    return f"the pattern lacks {printable(' '.join(lacking[:4]))} of {other}"


def _take_pattern(pattern: SetValue, loader: str) -> Fix:
    return Fix(
        title=f"Split text as {loader} does",
        summary=f"Put the class's pattern into {TOKENIZER}; "
        f"its readers then give the ids of {loader}.",
        edits=[pattern],
        may_change=Aspect.IDS,
        level=FixLevel.RECOMMENDED,
    )


def _class_and_model(bundle: Bundle, runtime: Runtime) -> tuple[str | None, str | None]:
    """Name the class that a failing loader chose, and the type of model that it builds."""
    try:
        with open_loader(bundle, runtime) as loader:
            built = built_by(bundle, runtime)
            return loader.identity.name, built["model"]["type"] if built else None
    except LoaderError as error:
        return error.details.get("chosen"), error.details.get("model")
    except NotApplicableError:
        return None, None


def _replaced_parts(bundle: Bundle, runtime: Runtime, texts: tuple[str, ...]) -> list[str]:
    """Name the parts that the class replaced, if they account for a text on which it departs."""
    if not (built := built_by(bundle, runtime)):
        return []
    try:
        edits = step_edits(bundle, built)
    except RefusedError:
        return ["model"]
    edits = [edit for edit in edits if edit.path != ("post_processor",)]
    has_byte_tokens = token_table(bundle).id_of(BYTE_PIECES[ord("A")]) is not None
    if has_byte_tokens:
        # Where only the file's flag is off, the class is right and `byte-fallback-lost` reports.
        edits = [edit for edit in edits if edit != _BYTE_FALLBACK]
    trial = working_pipeline(apply_edits(bundle, edits)) if edits else None
    shown = class_departures(bundle, runtime, texts, runtime.spec) or ()
    if not (trial and any(trial.ids_or_error(found.text) == found.actual for found in shown)):
        return []
    return list(dict.fromkeys(str(edit.path[0]).replace("_", "-") for edit in edits))


def _advice(bundle: Bundle) -> str:
    if trained_major(bundle) == 5:
        return f"The model was saved by transformers 5, so put that pipeline into {TOKENIZER}."
    advice = f"Load the tokenizer with {GENERIC}.from_pretrained"
    if is_distrusted(bundle):
        return f"{advice}: for this model type AutoTokenizer ignores the declared class."
    return f"{advice}."


def _early_releases_pick_llama(bundle: Bundle) -> bool:
    """Tell whether only the special case that 5.22 brought keeps the Llama class away."""
    by_type = (
        is_generic_by_name(bundle)
        or is_distrusted(bundle)
        or registered_class(bundle, 5) == GENERIC
    )
    return not by_type and is_llama_over_bytes(bundle, class_name(bundle))


def _in_early_releases(bundle: Bundle, newest: Runtime) -> Iterator[Problem]:
    """Calling the class in a later release shows what AutoTokenizer did before 5.22."""
    if newest.version < (5,):
        return
    if shown := class_departures(bundle, class_consumer(newest, LLAMA), _TIDY_TEXTS, _EARLY_NAME):
        yield Problem(
            *class_place(bundle),
            f"in {_EARLY_NAME}, {LLAMA} builds its own pipeline, "
            f"which gives other ids than {TOKENIZER}",
            evidence=shown[:2],
            fix=declaring_fix(bundle, _EARLY_NAME),
            advice=_advice(bundle),
            alters=[_EARLY_V5],
            predicted=True,
        )
