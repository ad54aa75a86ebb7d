"""Run every configured loader on a tokenizer, and say how each one fares."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property

from cachetools import LRUCache
from msgspec import Struct

from tokmend.core.folders import TOKENIZER, blob_id
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Loader
from tokmend.loaders.built_in import BuiltIn
from tokmend.loaders.disagreement import Comparison, Disagreement
from tokmend.loaders.layout import NotApplicableError
from tokmend.loaders.likeness import likeness
from tokmend.loaders.loading import Probed, open_loader
from tokmend.loaders.probe_process import ProbeError
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import named_tokens, probe_texts


class Verdict(Struct, frozen=True, kw_only=True):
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


_remembered = LRUCache[Hashable, Verdict](1024)


@derived
def survey(bundle: Bundle) -> tuple[Verdict, ...]:
    """One for each runtime, in their order. Raises NotCheckedError if a runtime is at fault."""
    with ExitStack() as stack:
        return tuple(map(_Survey(bundle, stack).verdict, bundle.options.runtimes))


class _Survey:
    def __init__(self, bundle: Bundle, stack: ExitStack) -> None:
        self._bundle, self._stack = bundle, stack

    def verdict(self, runtime: Runtime) -> Verdict:
        try:
            key = (likeness(self._bundle, runtime), self._question)
            if key not in _remembered:
                if (verdict := self._probe(runtime)).failure:
                    return verdict
                _remembered[key] = verdict
            return _remembered[key]
        except NotApplicableError as error:
            return Verdict(spec=runtime.spec, skipped=str(error), matters=error.matters)

    @cached_property
    def _question(self) -> Hashable:
        """All that a verdict depends on besides the files that its own loader reads."""
        bundle = self._bundle
        asked = blob_id(ascii((probe_texts(bundle), named_tokens(bundle))).encode())
        if bundle.has(TOKENIZER):
            return asked, bundle.content_id(TOKENIZER)
        references = []
        for runtime in _by_seniority(bundle.options.runtimes):
            with suppress(NotApplicableError):
                references.append(likeness(bundle, runtime))
        return asked, *references

    def _probe(self, runtime: Runtime) -> Verdict:
        bundle, reference, loaded = self._bundle, self._reference, False
        if isinstance(reference, Probed) and reference.runtime == runtime:
            return Verdict(spec=runtime.spec)
        try:
            with open_loader(bundle, runtime) as loader:
                loaded = True
                if reference is None:
                    return Verdict(spec=runtime.spec)
                comparison = Comparison(loader, reference, named_tokens(bundle))
                found = comparison.disagreement(probe_texts(bundle))
        except ProbeError as error:
            return Verdict(spec=runtime.spec, failure=str(error), loaded=loaded)
        against = reference.runtime.spec if isinstance(reference, Probed) else None
        return Verdict(spec=runtime.spec, disagreement=found, reference=against)

    @cached_property
    def _reference(self) -> Loader | None:
        """tokenizer.json; without one, the oldest transformers that loads the folder."""
        bundle = self._bundle
        if bundle.has(TOKENIZER):
            own = main_format(bundle).load()
            return BuiltIn(own) if isinstance(own, Pipeline) else None
        for runtime in _by_seniority(bundle.options.runtimes):
            with suppress(NotApplicableError, ProbeError):
                loader = self._stack.enter_context(open_loader(bundle, runtime))
                # A loader that dies on a text would have its death blamed on the others.
                loader.encode(probe_texts(bundle))
                return loader
        return None


def _by_seniority(runtimes: Sequence[Runtime]) -> list[Runtime]:
    candidates = (runtime for runtime in runtimes if runtime.library == "transformers")
    return sorted(candidates, key=lambda runtime: (runtime.version, runtime.slow))
