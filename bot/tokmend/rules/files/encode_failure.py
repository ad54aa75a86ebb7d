from collections.abc import Iterator

from tokmend.core.text import shorten
from tokmend.jsonedit.pointers import JsonPath
from tokmend.loaders.built_in import BuiltIn
from tokmend.loaders.corpus.examples import failing_examples
from tokmend.processes.guard import StepError, guarded
from tokmend.rules import Bundle, Evidence, Problem, Severity, rule
from tokmend.tokenizer.formats import main_format, pipeline
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import PLAIN_TEXTS, STANDARD_TEXTS
from tokmend.tokenizer.tokens import pipeline_added_tokens

# Long runs that end otherwise are what makes a backtracking pattern give up or stall.
_RUNS = tuple(unit * 48 + "!" for unit in ("a", " ", "1"))


@rule(Severity.ERROR, fatal=True)
def encode_failure(bundle: Bundle) -> Iterator[Problem]:
    """The tokenizer loads, but raises, panics or hangs on some text.

    ## What it finds
    A failure to encode or decode one of the probe texts, or a pair of texts, that no other rule
    explains. The finding names the step at fault and shows the text.

    ## Who is hurt
    Everyone who meets such a text, often long after the model was deployed.

    ## Example
    A post-processor whose template uses a special token that it does not define: the file loads,
    and the first call to `encode` panics.

    ## Fix
    None. Correct the step that the finding names.
    """
    if not (loaded := pipeline(bundle)):
        return
    for text in _texts(bundle, loaded):
        if failure := _failure(loaded, text):
            yield _problem(bundle, loaded, *failure)
            return
    try:
        pair = loaded.encoding(PLAIN_TEXTS[0], PLAIN_TEXTS[1])
    except StepError as error:
        yield _problem(bundle, loaded, "encoding a pair", error)
        return
    if len(pair.ids) != len(pair.tokens):
        uneven = StepError("it gives more or fewer ids than tokens", detail=PLAIN_TEXTS[0])
        yield _problem(bundle, loaded, "encoding", uneven, ("post_processor",))
    elif saved := loaded.saved_settings_failure:
        path = ("padding",) if saved.fatal and bundle.tokenizer.get("padding") else ("truncation",)
        yield _problem(bundle, loaded, f"encoding with the saved {path[0]}", saved, path)


def _texts(bundle: Bundle, loaded: Pipeline) -> Iterator[str]:
    yield from (*STANDARD_TEXTS, *_RUNS)
    yield " ".join(entry.content for entry in pipeline_added_tokens(bundle)[:8])
    yield from failing_examples(bundle, BuiltIn(loaded))


def _failure(loaded: Pipeline, text: str) -> tuple[str, StepError] | None:
    try:
        ids = loaded.encode(text)
    except StepError as error:
        return "encoding", error
    try:
        loaded.decode(ids)
    except StepError as error:
        return "decoding", StepError(str(error), fatal=error.fatal, detail=text)
    return None


def _problem(
    bundle: Bundle, loaded: Pipeline, action: str, error: StepError, path: JsonPath = ()
) -> Problem:
    if not path:
        path = ("decoder",) if action == "decoding" else _step_at_fault(bundle, loaded, error)
    outcome = str(error) if error.fatal else f"fails: {shorten(str(error), 200)}"
    return Problem(
        main_format(bundle).file,
        path,
        f"{action} {outcome}",
        evidence=[Evidence(shorten(error.detail, 200), shorten(str(error), 200))],
        advice=f"Correct the {path[0]}.",
    )


def _step_at_fault(bundle: Bundle, loaded: Pipeline, error: StepError) -> JsonPath:
    native, text = loaded.native, error.detail
    present = [key for key in ("normalizer", "pre_tokenizer") if bundle.tokenizer.get(key)]
    if error.fatal and len(present) == 1:
        # Finding out for certain would cost another process and its whole allowance.
        return (present[0],)
    step = "normalizer"
    try:
        with guarded(f"{step}:{loaded.name}"):
            text = native.normalizer.normalize_str(text) if native.normalizer else text
        step = "pre_tokenizer"
        with guarded(f"{step}:{loaded.name}"):
            if native.pre_tokenizer:
                native.pre_tokenizer.pre_tokenize_str(text)
        step = "model"
        loaded.encode(error.detail, special=False)
    except StepError:
        return (step,)
    return ("post_processor",)
