"""Find why a real loader fails or differs, by taking things away until it no longer does."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from tokmend.core.errors import RefusedError
from tokmend.core.limits import MB
from tokmend.loaders.answers import Loader, LoaderError, NotApplicableError
from tokmend.loaders.backends import backend_of
from tokmend.loaders.built_in import BuiltIn
from tokmend.loaders.disagreement import Comparison
from tokmend.loaders.observing import open_loader
from tokmend.loaders.resets import Reset, milder, parts_of, suspects, with_resets
from tokmend.loaders.results import LoaderResult, require_usable
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.probes import named_tokens

# Each trial loads the tokenizer. Counting them, not seconds, keeps the result the same anywhere.
_MOST_TRIALS, _FEWEST_TRIALS = 60, 16
_BYTES_LOADED = 160 * MB


@dataclass(frozen=True)
class Cure:
    """The smallest set of changes after which these loaders work, or agree with the baseline."""

    results: list[LoaderResult]
    # Empty if the search found none.
    resets: list[Reset]


def find_cures(bundle: Bundle, results: Sequence[LoaderResult]) -> list[Cure]:
    """One for each cause. Loaders that the same changes cure share one."""
    if not results:
        return []
    search, left, found, uncured = _Search(bundle), list(results), [], []
    while left:
        first = left.pop(0)
        if not (resets := search.cause_of(first)):
            uncured.append(first)
            continue
        alike = [each for each in left if search.works_after(each, resets)]
        left = [each for each in left if each not in alike]
        found.append(Cure([first, *alike], resets))
    return [*found, Cure(uncured, [])] if uncured else found


class _Search:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._runtimes = {each.spec: each for each in bundle.options.runtimes}
        main = main_format(bundle).file
        size = len(bundle.content(main)) if bundle.has(main) else 0
        self._trials_left = min(_MOST_TRIALS, max(_FEWEST_TRIALS, _BYTES_LOADED // (size + 1)))
        self._tried: dict[tuple[str, str], bool] = {}
        # Changes that left a loader's ids as they were. No part of one is worth a trial.
        self._idle: list[tuple[str, list[Reset]]] = []

    def cause_of(self, result: LoaderResult) -> list[Reset]:
        runtime = self._runtimes[result.spec]
        read = backend_of(runtime).files(self._bundle, runtime)
        with suppress(UnreadableError):
            for resets in suspects(self._bundle, read, result.failure or ""):
                if resets and self._cures(result, resets):
                    return self._innermost(result, self._fewest(result, [], resets))
        return []

    def _fewest(self, result: LoaderResult, kept: list[Reset], resets: list[Reset]) -> list[Reset]:
        """The part of `resets` that is needed beside `kept`, by halving."""
        if len(resets) == 1 or self._trials_left <= 0:
            return resets
        first, second = resets[: len(resets) // 2], resets[len(resets) // 2 :]
        for half in (first, second):
            if self._cures(result, kept + half):
                return self._fewest(result, kept, half)
        first = self._fewest(result, kept + second, first)
        return first + self._fewest(result, kept + first, second)

    def _innermost(self, result: LoaderResult, resets: list[Reset]) -> list[Reset]:
        """Go into a table or list for as long as only some of its members matter."""
        while len(resets) == 1 and (parts := parts_of(self._bundle, resets[0])):
            if (mild := milder(self._bundle, resets[0])) and self._cures(result, [mild]):
                return [mild]
            if not self._cures(result, parts):
                break
            if len(needed := self._fewest(result, [], parts)) == len(parts) > 1:
                break
            resets = needed
        return resets

    def _cures(self, result: LoaderResult, resets: list[Reset]) -> bool:
        key = result.spec, repr(resets)
        if any(spec == result.spec and all(e in idle for e in resets) for spec, idle in self._idle):
            return False
        if key not in self._tried and self._trials_left > 0:
            self._trials_left -= 1
            self._tried[key] = self.works_after(result, resets)
        return self._tried.get(key, False)

    def works_after(self, result: LoaderResult, resets: list[Reset]) -> bool:
        renew_allowance()
        runtime = self._runtimes[result.spec]
        expected = RefusedError, UnreadableError, LoaderError, NotApplicableError
        with suppress(*expected), ExitStack() as stack:
            trial = with_resets(self._bundle, resets)
            loader = stack.enter_context(open_loader(trial, runtime))
            if not result.disagreement:
                require_usable(loader)
                return True
            against = self._runtimes[result.reference] if result.reference else None
            baseline: Loader
            if against:
                baseline = stack.enter_context(open_loader(trial, against))
            elif loaded := working_pipeline(trial):
                baseline = BuiltIn(loaded)
            else:
                return False
            comparison = Comparison(loader, baseline, (runtime, against), named_tokens(trial))
            if comparison.repeats(result.disagreement.evidence):
                self._idle.append((result.spec, resets))
            return comparison.agree_on(result.disagreement.evidence.text)
        return False
