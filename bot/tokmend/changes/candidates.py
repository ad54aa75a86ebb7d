"""Hold a fix against the candidates: the consumers that could have trained the model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tokmend.changes.expectations import told
from tokmend.changes.trials import Trial, source_trial, trial_of
from tokmend.changes.verify import Rehearsal
from tokmend.core.loaders import Consumer
from tokmend.core.text import quote, show_value
from tokmend.loaders.compare import ID_KINDS, Difference
from tokmend.loaders.consumers import further_consumers
from tokmend.loaders.matching import loosest
from tokmend.loaders.saved_by import SavedBy
from tokmend.loaders.tolerances import without_rare
from tokmend.loaders.usage import Feature, UsageDifference
from tokmend.rules.base import Aspect, Fix
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.probes import named_tokens

# What a model is fed besides the ids of single texts, by its field of `Usage`.
_FED_TO_MODEL = {
    Feature.PAIR: "pair",
    Feature.PAIR_TYPES: "pair_types",
    Feature.PADDING_SIDE: "padding_side",
    Feature.CHAT: "chat",
}


class Candidates:
    def __init__(self, result: Rehearsal, fix: Fix, signs: SavedBy) -> None:
        self._trials, self._fix = result.all_trials, fix
        self._tokens = (*named_tokens(result.before), *named_tokens(result.after))
        self.trials = _candidates(result, signs)

    def obstacles(self) -> Iterator[str]:
        """Yield each way in which the fix changes a candidate, or leads a consumer elsewhere."""
        for trial in self.trials:
            role = "is the reference" if len(self.trials) == 1 else "may have trained the model"
            for change in self._changes(trial):
                yield f"under {trial.loader}, which {role}, {change}"
        for trial in self._trials:
            if trial in self.trials or not trial.after.works:
                continue
            if trial.before.works:
                yield from self._wrong_moves(trial)
            elif not trial.runtime or trial.runtime.consumer in (Consumer.AUTO, Consumer.FILE):
                yield from self._wrong_start(trial)

    def _changes(self, trial: Trial) -> Iterator[str]:
        yield from (told(found, "changes") for found in changed_ids(trial, self._fix))
        for found in self._changed_inputs(trial):
            yield f"the {found.feature} would change from {found.before} to {found.after}"

    def _changed_inputs(self, trial: Trial) -> Iterator[UsageDifference]:
        for found in trial.usage_differences:
            if found.feature not in _FED_TO_MODEL or not (found.before and found.after):
                continue
            is_meant = found.feature is Feature.CHAT and Aspect.CHAT in self._fix.may_change
            has_ids = found.feature in (Feature.PAIR, Feature.CHAT)
            if not is_meant and not (has_ids and _is_unusable(found.before, self._fix)):
                yield found

    def _wrong_moves(self, trial: Trial) -> Iterator[str]:
        """Whatever changes in a consumer that worked must become what every candidate gives."""
        for candidate in self.trials:
            matching = loosest(trial.matching, candidate.matching)
            simplify = matching.simplifier(self._tokens)
            changed = [found.subject for found in changed_ids(trial, self._fix)]
            for text in matching.fair_texts(changed, self._tokens):
                wanted = candidate.after.encoded[text]
                was, now = trial.before.encoded[text], trial.after.encoded[text]
                if wanted.ids is None or matching.ids(now) == matching.ids(wanted):
                    continue
                leaves = matching.ids(was) == matching.ids(wanted) and without_rare(text) == text
                # A fix of the tokens around a text does not answer for how a loader splits it,
                # and no fix answers for texts on which the libraries differ in any repo.
                is_excused = was.bare == now.bare != wanted.bare or simplify(text) != text
                if leaves or not is_excused:
                    yield _contrast(trial, candidate, text)
            yield from self._wrong_inputs(trial, candidate)

    def _wrong_inputs(self, trial: Trial, candidate: Trial) -> Iterator[str]:
        own, wanted = trial.after.usage, candidate.after.usage
        if not (own and wanted):
            return
        # One that splits a pair in its own way cannot match, but must not stop matching.
        must_match = type(trial.matching) is type(candidate.matching)
        must_match &= own.bare_pair == wanted.bare_pair
        for found in self._changed_inputs(trial):
            value = getattr(wanted, _FED_TO_MODEL[found.feature])
            if value and found.after != value and (must_match or found.before == value):
                yield f"{trial.loader} would differ from {candidate.loader} in the {found.feature}"

    def _wrong_start(self, trial: Trial) -> Iterator[str]:
        """A failure must not turn into silent wrong ids."""
        if self.trials:
            contrasts = [self._first_contrast(trial, candidate) for candidate in self.trials]
            if all(contrasts):
                yield contrasts[0]
            return
        # Nothing worked before, so only the loaders' agreement speaks for their ids.
        for other in self._trials:
            if other.after.works and other.runtime and other.runtime.consumer is Consumer.AUTO:
                yield from filter(None, [self._first_contrast(trial, other)])

    def _first_contrast(self, trial: Trial, other: Trial) -> str:
        matching = loosest(trial.matching, other.matching)
        simplify = matching.simplifier(self._tokens)
        for text in matching.fair_texts(list(other.after.encoded), self._tokens):
            wanted = other.after.encoded[text]
            differs = matching.ids(trial.after.encoded[text]) != matching.ids(wanted)
            if differs and wanted.ids is not None and simplify(text) == text:
                return _contrast(trial, other, text)
        return ""


def changed_ids(trial: Trial, fix: Fix) -> Iterator[Difference]:
    """Yield the texts whose ids change, but for those that failed or that no model could take."""
    for found in trial.differences:
        is_change = found.kind in ID_KINDS and not found.mended
        if is_change and not _is_unusable(trial.before.encoded[found.subject].ids, fix):
            yield found


def _is_unusable(ids: object, fix: Fix) -> bool:
    return isinstance(ids, tuple) and any(token_id in fix.unusable_ids for token_id in ids)


def _candidates(result: Rehearsal, signs: SavedBy) -> Sequence[Trial]:
    # One that fails after a fix has been refused by the verifier, or is reported as a loss.
    working = [trial for trial in result.all_trials if trial.before.works and trial.after.works]
    if main_format(result.before).is_export and not signs.asked:
        source = source_trial(result.before, result.texts)
        return [source] if source else working
    if on_source := _candidates_on_source(result, signs):
        return on_source
    consumers = signs.candidates([trial.runtime for trial in working if trial.runtime])
    found = [trial for trial in working if trial.runtime in consumers]
    # The vocabulary's own library counts where nothing points at transformers.
    has_evidence = bool(found) and bool(signs.asked or signs.major)
    return [*found, *(trial for trial in working if not trial.runtime and not has_evidence)]


def _candidates_on_source(result: Rehearsal, signs: SavedBy) -> list[Trial]:
    """Return what the candidates give on the files that a quant or a conversion was made from."""
    source = result.before.base if result.before.is_converted else None
    if not source or main_format(result.before).is_export:
        return []
    ran = (trial.runtime for trial in result.all_trials if trial.runtime)
    consumers = signs.candidates(list(dict.fromkeys([*ran, *further_consumers(source)])))
    trials = (trial_of(source, source, consumer, result.texts) for consumer in consumers)
    return [
        replace(trial, loader=f"{trial.loader} on the source")
        for trial in trials
        if trial.before.works
    ]


def _contrast(trial: Trial, other: Trial, text: str) -> str:
    matching = loosest(trial.matching, other.matching)
    given, wanted = (show_value(matching.ids(side.after.encoded[text])) for side in (trial, other))
    return f"{trial.loader} would give {given} for {quote(text, 40)}, and {other.loader} {wanted}"
