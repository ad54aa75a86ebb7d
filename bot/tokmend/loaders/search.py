"""Find why a real loader fails or differs, by changing a copy of the files until it stops."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER
from tokmend.core.limits import MB
from tokmend.loaders.answers import Loader, LoaderError, NotApplicableError
from tokmend.loaders.backends import backend_of
from tokmend.loaders.built_in import BuiltIn
from tokmend.loaders.disagreement import Comparison
from tokmend.loaders.observing import open_loader
from tokmend.loaders.own_patterns import pattern_edits
from tokmend.loaders.resets import (
    Reset,
    member_removals,
    milder,
    renumberings,
    suspects,
    with_resets,
)
from tokmend.loaders.results import LoaderResult, require_usable
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.probes import named_tokens

# Each trial loads the tokenizer. Counting them, not seconds, keeps the result the same anywhere.
_MOST_TRIALS, _FEWEST_TRIALS = 60, 16
_BYTES_LOADED = 160 * MB
# A config is refused before the tokenizer is loaded, so these trials are cheap at any size.
_MOST_NUMBERS_TRIED = 40
_NO_CURE = RefusedError, UnreadableError, LoaderError, NotApplicableError


@dataclass(frozen=True)
class Cure:
    """The smallest set of changes after which these loaders work, or agree with the baseline."""

    results: list[LoaderResult]
    # Empty if the search found none.
    resets: list[Reset]
    # They put the loader's own patterns into tokenizer.json. Other changes to it only show a place.
    follows_loader: bool = False


def find_cures(bundle: Bundle, results: Sequence[LoaderResult]) -> list[Cure]:
    """Find a cure for each cause. Loaders that the same changes cure share one."""
    if not results:
        return []
    search, left, found, uncured = _Search(bundle), list(results), [], []
    while left:
        first = left.pop(0)
        own_patterns = search.own_patterns(first)
        if not (resets := own_patterns or search.cause_of(first)):
            uncured.append(first)
            continue
        alike = [result for result in left if search.works_after(result, resets)]
        left = [result for result in left if result not in alike]
        found.append(Cure([first, *alike], resets, follows_loader=bool(own_patterns)))
    return [*found, Cure(uncured, [])] if uncured else found


class _Search:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._runtimes = {runtime.spec: runtime for runtime in bundle.options.runtimes}
        main = main_format(bundle).file
        size = len(bundle.content(main)) if bundle.has(main) else 0
        self._trials_left = min(_MOST_TRIALS, max(_FEWEST_TRIALS, _BYTES_LOADED // (size + 1)))
        self._tried: dict[tuple[str, str], bool] = {}
        # Changes that left a loader's ids as they were. No part of one is worth a trial.
        self._idle: list[tuple[str, list[Reset]]] = []

    def own_patterns(self, result: LoaderResult) -> list[Reset]:
        """Find a pattern in tokenizer.json for which a loader that differs has one of its own."""
        if not result.disagreement or result.baseline:
            return []
        with suppress(UnreadableError):
            patterns = pattern_edits(self._bundle, self._runtimes[result.spec])
            resets = [Reset(TOKENIZER, edit.path, edit.value) for edit in patterns]
            if resets and self._cures(result, resets):
                return self._fewest(result, [], resets)
        return []

    def cause_of(self, result: LoaderResult) -> list[Reset]:
        runtime = self._runtimes[result.spec]
        read = backend_of(runtime).files(self._bundle, runtime)
        with suppress(UnreadableError):
            if result.failure and (resets := self._follow_errors(result, read)):
                return resets
            for resets in suspects(self._bundle, read, result.failure or ""):
                if resets and self._cures(result, resets):
                    return self._innermost(result, self._fewest(result, [], resets))
        return []

    def _follow_errors(self, result: LoaderResult, read: Sequence[str]) -> list[Reset]:
        """Retype the number that each error names, for a loader that reports one at a time."""
        kept: list[Reset] = []
        error = result.failure
        untried = renumberings(self._bundle, read, error or "")
        for _ in range(_MOST_NUMBERS_TRIED):
            changed = {(reset.file, reset.path) for reset in kept}
            fresh = (reset for reset in untried if (reset.file, reset.path) not in changed)
            if (trial := next(fresh, None)) is None:
                break
            if (next_error := self._error_after(result, [*kept, trial])) is None:
                return [*kept, trial]
            if next_error != error and f"'{trial.path[-1]}'" not in next_error:
                kept.append(trial)
                error, untried = next_error, renumberings(self._bundle, read, next_error)
        return []

    def _error_after(self, result: LoaderResult, resets: list[Reset]) -> str | None:
        renew_allowance()
        try:
            trial = with_resets(self._bundle, resets)
            with open_loader(trial, self._runtimes[result.spec]) as loader:
                require_usable(loader)
        except _NO_CURE as error:
            return str(error)
        return None

    def _fewest(self, result: LoaderResult, kept: list[Reset], resets: list[Reset]) -> list[Reset]:
        """Find the part of `resets` that is needed beside `kept`, by halving."""
        if len(resets) == 1 or self._trials_left <= 0:
            return resets
        first, second = resets[: len(resets) // 2], resets[len(resets) // 2 :]
        for half in (first, second):
            if self._cures(result, kept + half):
                return self._fewest(result, kept, half)
        first = self._fewest(result, kept + second, first)
        return first + self._fewest(result, kept + first, second)

    def _innermost(self, result: LoaderResult, resets: list[Reset]) -> list[Reset]:
        """Go into a table, a list or a step for as long as only some of its members matter."""
        while len(resets) == 1:
            for smaller in milder(self._bundle, resets[0]):
                if self._cures(result, [smaller]):
                    return [smaller]
            members = member_removals(self._bundle, resets[0])
            if not (members and self._cures(result, members)):
                break
            if len(needed := self._fewest(result, [], members)) == len(members) > 1:
                break
            resets = needed
        return resets

    def _cures(self, result: LoaderResult, resets: list[Reset]) -> bool:
        for spec, idle in self._idle:
            if spec == result.spec and all(reset in idle for reset in resets):
                return False
        key = result.spec, repr(resets)
        if key not in self._tried and self._trials_left > 0:
            self._trials_left -= 1
            self._tried[key] = self.works_after(result, resets)
        return self._tried.get(key, False)

    def works_after(self, result: LoaderResult, resets: list[Reset]) -> bool:
        if not result.disagreement:
            return self._error_after(result, resets) is None
        renew_allowance()
        runtime = self._runtimes[result.spec]
        against = self._runtimes[result.baseline] if result.baseline else None
        with suppress(*_NO_CURE), ExitStack() as stack:
            trial = with_resets(self._bundle, resets)
            loader = stack.enter_context(open_loader(trial, runtime))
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
