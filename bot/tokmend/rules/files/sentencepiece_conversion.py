from collections.abc import Iterator, Sequence

from tokmend.core.folders import TOKENIZER, is_sentencepiece
from tokmend.core.loaders import Runtime
from tokmend.core.text import listed
from tokmend.loaders.following import built_by, differing_parts
from tokmend.loaders.results import LoaderResult
from tokmend.rules import Bundle, FixLevel, Needs, Problem, Severity, counted, rule
from tokmend.rules.files._generation import generation_fix
from tokmend.tokenizer.formats import main_format

_PARTS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pre-tokenizers",
    "merges": "merges",
    "vocab": "vocabularies or scores",
    "byte_fallback": "byte fallback",
    "type": "kinds of model",
    "unk_id": "unknown tokens",
}


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED, needs=Needs.LOADERS)
def sentencepiece_conversion(bundle: Bundle, results: Sequence[LoaderResult]) -> Iterator[Problem]:
    """Releases of transformers convert the sentencepiece model differently, and give other ids.

    ## What it finds
    A folder with a sentencepiece model and no tokenizer.json, on which two releases disagree. Each
    converts the model whenever it loads the folder. The finding names the parts in which the
    tokenizers that they built differ.

    ## Who is hurt
    Everyone who serves the model with another release than it was trained with: with Llama and
    Mistral on indented code, and with some models on half of all ordinary texts.

    ## Example
    Transformers 4 and 5 order the merges of runs of spaces differently, so four spaces are one
    token in one and two in the other.

    ## Fix
    It writes the tokenizer.json that the reference builds. If the class would still rebuild it, it
    also declares `PreTrainedTokenizerFast`, with the old class's tokens and inputs.
    """
    source = main_format(bundle).file
    if not is_sentencepiece(source):
        return
    runtimes = {runtime.spec: runtime for runtime in bundle.options.runtimes}
    parts = {
        result.spec: _parts(bundle, runtimes[result.spec], runtimes[result.baseline])
        for result in results
        if result.departures and result.baseline
    }
    if not (apart := [result for result in results if parts.get(result.spec)]):
        return
    first = apart[0]
    assert first.disagreement
    assert first.baseline
    kinds = [_model_kind(bundle, runtimes[spec]) for spec in (first.baseline, first.spec)]
    cause = f"other {listed(parts[first.spec])} give"
    if kinds[0] != kinds[1]:
        cause = f"the one builds a {kinds[0]} model and the other a {kinds[1]} model, which gives"
    yield Problem(
        source,
        (),
        f"there is no {TOKENIZER}, and {first.baseline} and {first.spec} convert {source} "
        f"differently: {cause} other ids for "
        f"{first.disagreement.count:,} of {counted(first.disagreement.probed, 'probe text')}",
        # The converted tokenizer has had these defects all along.
        fix=generation_fix(bundle, reveals=("byte-fallback-lost", "incomplete-byte-alphabet")),
        advice="Load the tokenizer with the release that the model was trained with, and save it.",
        explains=["missing-tokenizer-file"],
        runtimes=[result.spec for result in apart],
    )


def _model_kind(bundle: Bundle, runtime: Runtime) -> str:
    built = built_by(bundle, runtime)
    return str(built and built["model"]["type"])


def _parts(bundle: Bundle, *runtimes: Runtime) -> list[str]:
    one, other = (built_by(bundle, runtime) for runtime in runtimes)
    paths = differing_parts(one, other) if one and other else []
    return [name for path in paths if (name := _PARTS.get(str(path[-1])))]
