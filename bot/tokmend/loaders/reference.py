"""Work out which ids the model was trained with, from the loaders that could have trained it."""

from collections.abc import Mapping

from msgspec import Struct

from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import AUTO_TOKENIZER, TRANSFORMERS, Consumer, Runtime
from tokmend.core.text import listed
from tokmend.loaders.answers import Ids
from tokmend.loaders.backends import backend_of, matching_of
from tokmend.loaders.consumers import FILE_ALONE, further_consumers, older_release
from tokmend.loaders.results import LoaderResult, result_of
from tokmend.loaders.saved_by import SavedBy, saved_by
from tokmend.loaders.tolerances import without_rare
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.formats import main_format, working_pipeline

Results = Mapping[Runtime, LoaderResult]


class Reference(Struct, frozen=True, kw_only=True):
    # A sentence that says which it is and how we know, or why we do not.
    reason: str
    # The candidates all give the same ids.
    known: bool = True
    # A loader of this run that gives those ids. None if only the file itself does.
    runtime: Runtime | None = None
    # The release of transformers in this run that is the best guess, whether or not it is known.
    likeliest: Runtime | None = None


@derived
def reference(bundle: Bundle) -> Reference:
    """Run the candidates, and compare them."""
    in_run = {runtime: result_of(bundle, runtime) for runtime in bundle.options.runtimes}
    working = {runtime: result for runtime, result in in_run.items() if result.works}
    if asked := bundle.options.reference:
        if runtime := next((runtime for runtime in working if runtime.spec == asked), None):
            likeliest = runtime if AUTO_TOKENIZER.covers(runtime) else None
            reason = f"The reference is {asked}, as asked."
            return Reference(reason=reason, runtime=runtime, likeliest=likeliest)
        return Reference(reason=f"The reference is {asked}, but it gives no ids.", known=False)
    if (main := main_format(bundle)).is_export:
        known = bundle.base is not None
        reason = f"{main.label}'s source" if known else f"unknown, since {main.label}'s source is"
        return Reference(reason=f"The reference is {reason}.", known=known)
    comparable = {
        runtime: result
        for runtime, result in working.items()
        if matching_of(runtime).gives_model_inputs
    }
    return judge_candidates(saved_by(bundle), comparable, _other_candidates(bundle, comparable))


def judge_candidates(signs: SavedBy, in_run: Results, others: Results) -> Reference:
    """Find the reference among the working loaders of the run and the `others` that were asked."""
    results = {**in_run, **others}
    candidates = signs.candidates(list(results))
    sides = {results[candidate].departures for candidate in candidates}
    # Without tokenizer.json, a slow tokenizer is the nearest to the vocabulary's own library.
    guide = min(candidates, key=lambda guess: (not guess.slow, guess.version), default=None)
    nearest = _nearest(results[guide], in_run) if guide else None
    releases = {runtime: in_run[runtime] for runtime in filter(AUTO_TOKENIZER.covers, in_run)}
    likeliest = _nearest(results[guide], releases) if guide else None
    names, evidence = listed([candidate.spec for candidate in candidates]), _evidence(signs)
    if len(sides) != 1 or not guide:
        return Reference(
            reason=f"The reference is unknown: {evidence}, and {names} could each have trained the "
            "model. `--reference` settles it."
            if candidates
            else "The reference is unknown, since no loader works.",
            known=False,
            likeliest=likeliest,
        )
    # A slow tokenizer has its own ways with rare text, so the nearest loader stands for it.
    gives_its_ids = nearest and (guide.slow or in_run[nearest].departures in sides)
    return Reference(
        reason=f"The reference is {names}, since {evidence}."
        if signs.major
        else "The reference is the ids that every working loader gives.",
        known=bool(gives_its_ids) or not results[guide].departures,
        runtime=nearest if gives_its_ids else None,
        likeliest=likeliest,
    )


def _other_candidates(bundle: Bundle, in_run: Results) -> Results:
    """Run the candidates that the run lacks, where they could change the answer."""
    signs, others = saved_by(bundle), {}
    if main_format(bundle).standalone and working_pipeline(bundle):
        # The others are compared with this file, so it departs from nothing.
        others[FILE_ALONE] = LoaderResult(spec=FILE_ALONE.spec, compared=True)
    wanted = []
    if not bundle.has(TOKENIZER) and signs.major != 5:
        wanted = [way for way in further_consumers(bundle) if way.consumer is Consumer.SLOW]
    elif signs.allows_older_release and any(
        result.departures for runtime, result in in_run.items() if _is_auto_4(runtime)
    ):
        wanted = list(filter(None, [older_release(bundle)]))
    results = ((consumer, result_of(bundle, consumer)) for consumer in wanted)
    return others | {consumer: result for consumer, result in results if result.works}


def _nearest(wanted: LoaderResult, in_run: Results) -> Runtime | None:
    """Return the loader that differs from `wanted` on the fewest texts; of equals, the oldest."""

    def distance(runtime: Runtime) -> tuple[int, bool, tuple[int, ...]]:
        apart = _differing(in_run[runtime]) ^ _differing(wanted)
        return len({text for text, _ in apart}), not AUTO_TOKENIZER.covers(runtime), runtime.version

    return min(in_run, key=distance, default=None)


def _differing(result: LoaderResult) -> set[tuple[str, Ids | str]]:
    examples = result.disagreement.examples if result.disagreement else ()
    return {
        (shown.text, shown.actual) for shown in examples if without_rare(shown.text) == shown.text
    }


def _evidence(signs: SavedBy) -> str:
    if not signs.major:
        return "the files do not show what saved the tokenizer"
    if signs.slow:
        return f"the tokenizer was saved without {TOKENIZER}, as only a slow tokenizer does"
    saved = f"the tokenizer was saved as transformers {signs.major} does it"
    stamp = ".".join(map(str, signs.release or ()))
    return f"{saved} and the model by {stamp}" if stamp else saved


def trained_major(bundle: Bundle) -> int | None:
    """Return the major version of transformers that the user or the files name."""
    if asked := bundle.options.reference:
        named = (runtime for runtime in bundle.options.runtimes if runtime.spec == asked)
        return next((runtime.version[0] for runtime in named if TRANSFORMERS.covers(runtime)), None)
    return saved_by(bundle).major


def is_training_loader(bundle: Bundle, runtime: Runtime) -> bool:
    """Tell whether the user or the files point at this loader, whether or not it works."""
    signs = saved_by(bundle)
    if signs.asked:
        return runtime.spec == signs.asked
    if main_format(bundle).is_export:
        return backend_of(runtime).could_train_a_model()
    # Without a stamp, files that look like its work may have been put together by hand. A quant's
    # reference is its source's files.
    if not (signs.release and AUTO_TOKENIZER.covers(runtime)) or bundle.is_converted:
        return False
    # An older release than the one that saved the files may well fail on them.
    return runtime.version[0] == signs.major and runtime.version >= signs.release[:2]


def _is_auto_4(runtime: Runtime) -> bool:
    return AUTO_TOKENIZER.covers(runtime) and runtime.version[0] == 4
