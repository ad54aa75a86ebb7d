"""Run every configured loader on a tokenizer, and say how each one fares."""

from contextlib import ExitStack, suppress

from msgspec import Struct

from tokmend.core.findings import Evidence
from tokmend.core.loaders import TRANSFORMERS, Runtime
from tokmend.loaders.answers import Ids, Loader, LoaderError, NotApplicableError
from tokmend.loaders.backends import matching_of
from tokmend.loaders.built_in import BuiltIn
from tokmend.loaders.corpus.examples import loader_examples
from tokmend.loaders.disagreement import Comparison, Disagreement
from tokmend.loaders.observing import open_loader
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.probes import PLAIN_TEXTS, SCRIPT_TEXTS, named_tokens, probe_texts
from tokmend.tokenizer.prompts import prompt_texts

_EVERYDAY = (*PLAIN_TEXTS[:2], *SCRIPT_TEXTS[:6:2])


class LoaderResult(Struct, frozen=True, kw_only=True):
    """At most one of `skipped`, `failure` and `disagreement` is set."""

    spec: str
    skipped: str | None = None
    # The skip leaves unchecked a way in which people load this repo.
    matters: bool = False
    failure: str | None = None
    # The failure came after loading, on some text.
    loaded: bool = False
    disagreement: Disagreement | None = None
    # The spec of the loader that it was compared with; None stands for tokenizer.json itself.
    baseline: str | None = None
    # It gives whole encodings, which were compared with that or served as it.
    compared: bool = False

    @property
    def works(self) -> bool:
        return not (self.skipped or self.failure)

    @property
    def departures(self) -> frozenset[tuple[str, Ids | str]]:
        """The texts on which it differs, with its ids. They are equal for loaders that agree."""
        found = self.disagreement
        examples = found.examples if found and not found.generic else ()
        return frozenset((example.text, example.actual) for example in examples)

    def ids_of(self, example: Evidence) -> Ids | str | None:
        """Return what it gives for the text of any loader's example; None if that was not kept."""
        if not (found := self.disagreement):
            return example.expected
        unlisted = example.expected if found.count == len(found.examples) else None
        return next((own.actual for own in found.examples if own.text == example.text), unlisted)


def loader_results(bundle: Bundle) -> tuple[LoaderResult, ...]:
    """Return the result of each runtime of the run, in their order."""
    return tuple(result_of(bundle, runtime) for runtime in bundle.options.runtimes)


@derived
def result_of(bundle: Bundle, runtime: Runtime) -> LoaderResult:
    """Run any loader or consumer. Raises NotCheckedError if the runtime itself is at fault."""
    try:
        with ExitStack() as stack:
            return _compare(bundle, runtime, *open_baseline(bundle, stack))
    except NotApplicableError as error:
        return LoaderResult(spec=runtime.spec, skipped=str(error), matters=error.matters)


def require_usable(loader: Loader) -> None:
    """Raise LoaderError if an open loader fails on ordinary text or in a server."""
    if error := next(filter(None, (encoded.error for encoded in loader.encode(_EVERYDAY))), None):
        raise LoaderError(error)
    loader.require_servable()


def open_baseline(bundle: Bundle, stack: ExitStack) -> tuple[Loader | None, Runtime | None]:
    """Open what loaders are compared with, and return it with its runtime, if it is a real one.

    That is the main file if it says how to encode, and else the oldest transformers that works.
    """
    if main_format(bundle).standalone:
        loaded = working_pipeline(bundle)
        return BuiltIn(loaded) if loaded else None, None
    releases = filter(TRANSFORMERS.covers, bundle.options.runtimes)
    for runtime in sorted(releases, key=lambda runtime: (runtime.version, runtime.slow)):
        with suppress(NotApplicableError, LoaderError):
            loader = stack.enter_context(open_loader(bundle, runtime))
            # A loader that dies on a text would have its death blamed on the others.
            loader.encode(probe_texts(bundle))
            require_usable(loader)
            return loader, runtime
    return None, None


def _compare(
    bundle: Bundle, runtime: Runtime, baseline: Loader | None, against: Runtime | None
) -> LoaderResult:
    if runtime == against:
        return LoaderResult(spec=runtime.spec, compared=True)
    loaded = False
    try:
        with open_loader(bundle, runtime) as loader:
            loaded = True
            require_usable(loader)
            if baseline is None:
                return LoaderResult(spec=runtime.spec)
            comparison = Comparison(loader, baseline, (runtime, against), named_tokens(bundle))
            sides = (runtime, loader), (against, baseline)
            texts = (*probe_texts(bundle), *loader_examples(bundle, sides, comparison.differ_on))
            found = comparison.disagreement(texts, prompt_texts(bundle))
    except LoaderError as error:
        return LoaderResult(spec=runtime.spec, failure=str(error), loaded=loaded)
    return LoaderResult(
        spec=runtime.spec,
        disagreement=found,
        baseline=against.spec if against else None,
        compared=matching_of(runtime).gives_model_inputs,
    )
