"""Run every configured loader on a tokenizer, and say how each one fares."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property

from msgspec import Struct

from tokmend.core.findings import Evidence
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Ids, Loader, LoaderError, NotApplicableError
from tokmend.loaders.backends import backend_of
from tokmend.loaders.built_in import BuiltIn
from tokmend.loaders.disagreement import Comparison, Disagreement
from tokmend.loaders.observing import open_loader
from tokmend.loaders.probed import Probed
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import PLAIN_TEXTS, SCRIPT_TEXTS, named_tokens, probe_texts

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
    reference: str | None = None
    # It gives whole encodings, which were compared with that or served as it.
    compared: bool = False

    @property
    def works(self) -> bool:
        return not (self.skipped or self.failure)

    @property
    def departures(self) -> frozenset[tuple[str, Ids | str]]:
        """The texts and ids in which it differs. Loaders that agree have the same."""
        found = self.disagreement
        examples = found.examples if found and not found.generic else ()
        return frozenset((each.text, each.actual) for each in examples)

    def ids_of(self, example: Evidence) -> Ids | str | None:
        """What it gives for the text of any loader's example; None if that was not kept."""
        if not (found := self.disagreement):
            return example.expected
        unlisted = example.expected if found.count == len(found.examples) else None
        return next((each.actual for each in found.examples if each.text == example.text), unlisted)


@derived
def loader_results(bundle: Bundle) -> tuple[LoaderResult, ...]:
    """One for each runtime, in their order. Raises NotCheckedError if a runtime is at fault."""
    with ExitStack() as stack:
        return tuple(map(_Run(bundle, stack).result, bundle.options.runtimes))


def require_usable(loader: Loader) -> None:
    """Raise LoaderError if an open loader fails on ordinary text or in a server."""
    if error := next(filter(None, (each.error for each in loader.encode(_EVERYDAY))), None):
        raise LoaderError(error)
    if isinstance(loader, Probed):
        loader.ask("serve", type(None))


class _Run:
    def __init__(self, bundle: Bundle, stack: ExitStack) -> None:
        self._bundle, self._stack = bundle, stack

    def result(self, runtime: Runtime) -> LoaderResult:
        try:
            return self._probe(runtime)
        except NotApplicableError as error:
            return LoaderResult(spec=runtime.spec, skipped=str(error), matters=error.matters)

    def _probe(self, runtime: Runtime) -> LoaderResult:
        bundle, (baseline, others), loaded = self._bundle, self._baseline, False
        backend = backend_of(runtime)
        if runtime in others:
            return LoaderResult(spec=runtime.spec, compared=True)
        try:
            with open_loader(bundle, runtime) as loader:
                loaded = True
                require_usable(loader)
                if baseline is None:
                    return LoaderResult(spec=runtime.spec)
                comparison = Comparison(loader, baseline, [runtime, *others], named_tokens(bundle))
                found = comparison.disagreement(probe_texts(bundle), chat_probe_texts(bundle))
        except LoaderError as error:
            return LoaderResult(spec=runtime.spec, failure=str(error), loaded=loaded)
        against = others[0].spec if others else None
        return LoaderResult(
            spec=runtime.spec, disagreement=found, reference=against, compared=not backend.by_pieces
        )

    @cached_property
    def _baseline(self) -> tuple[Loader | None, list[Runtime]]:
        """tokenizer.json or a GGUF; without one, the oldest runtime that loads the folder."""
        bundle = self._bundle
        if main_format(bundle).standalone:
            own = main_format(bundle).load()
            return BuiltIn(own) if isinstance(own, Pipeline) else None, []
        for runtime in _by_seniority(bundle.options.runtimes):
            with suppress(NotApplicableError, LoaderError):
                loader = self._stack.enter_context(open_loader(bundle, runtime))
                # A loader that dies on a text would have its death blamed on the others.
                loader.encode(probe_texts(bundle))
                require_usable(loader)
                return loader, [runtime]
        return None, []


def _by_seniority(runtimes: Sequence[Runtime]) -> list[Runtime]:
    candidates = (runtime for runtime in runtimes if backend_of(runtime).reads_folder)
    return sorted(candidates, key=lambda runtime: (runtime.version, runtime.slow))
