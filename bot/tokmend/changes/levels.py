"""Give a verified fix its level. A rule only claims one: what the consumers show decides it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tokmend.changes.candidates import Candidates, changed_ids
from tokmend.changes.expectations import told
from tokmend.changes.trials import Trial
from tokmend.changes.verify import Rehearsal
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel
from tokmend.core.loaders import Loaders
from tokmend.core.patches import LoaderEffect, Verified
from tokmend.core.proofs import worded
from tokmend.core.text import listed, printable
from tokmend.loaders.probe import MODEL_INPUTS
from tokmend.loaders.saved_by import SavedBy
from tokmend.loaders.usage import Feature
from tokmend.rules.base import Fix
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.model_kind import ModelKind, model_kind
from tokmend.tokenizer.probes import PLAIN_TEXTS

_NO_ONE_ANSWER = "only the author can say what was meant"
_ONLY_A_NOTE = "the finding is only a note"


def with_level(
    result: Rehearsal, fix: Fix, signs: SavedBy, *, alters: Sequence[Loaders], is_note: bool
) -> tuple[FixLevel, Verified]:
    """Return the level, and the proof with the reasons for it. Raises RefusedError.

    `signs` come from the files before any fix. `alters` names the loaders to which the defect
    gives other ids.
    """
    verified, facts = result.verified, result.verified.facts
    if fix.level is FixLevel.SAFE:
        facts = replace(facts, not_safe=tuple(_why_not_safe(result)))
        if not facts.not_safe:
            return FixLevel.SAFE, verified

    obstacle = next(_obstacles_without_loaders(fix, is_note=is_note), "")
    if any(trial.after.works for trial in result.trials):
        candidates = Candidates(result, fix, signs)
        # A bare vocabulary is not compared, so the others may all agree against it.
        is_bare = [trial.matching.gives_model_inputs for trial in candidates.trials] == [False]
        # Without the loaders that the defect sets apart, all would seem to agree.
        is_shown = _ran_any(alters, result.all_trials)
        if is_shown and not is_bare:
            facts = replace(facts, agreed_change=_agreed_change(result.all_trials, fix))
        obstacle = next(_obstacles(result, fix, signs, candidates, is_note=is_note), "")
        if not (obstacle or is_shown or any(trial.differences for trial in result.all_trials)):
            obstacle = "it changes nothing in the loaders that were run"
        moves = (trial.changes_ids or not trial.before.works for trial in result.all_trials)
        if not obstacle and any(moves):
            kept = (trial for trial in candidates.trials if not trial.changes_ids)
            facts = replace(facts, kept_by=tuple(trial.loader for trial in kept))
    facts = replace(facts, not_recommended=printable(obstacle))
    notes = (*verified.notes, f"not recommended: {facts.not_recommended}")
    verified = worded(replace(verified, facts=facts, notes=notes if obstacle else verified.notes))
    return FixLevel.UNSAFE if obstacle else FixLevel.RECOMMENDED, verified


def _why_not_safe(result: Rehearsal) -> Iterator[str]:
    yield from _losses(result.verified)
    # Other model inputs change no id, text or size. Losing one that the model takes is a loss.
    for trial in (trial for trial in result.all_trials if trial.runtime):
        felt = [
            told(found, "changes")
            for found in trial.differences
            if not found.mended and found.subject != MODEL_INPUTS
        ]
        felt += (
            f"it changes the {found.feature}"
            for found in trial.usage_differences
            if found.feature is not Feature.MODEL_INPUTS and found.before and not found.mended
        )
        if felt:
            yield f"under {trial.loader}, {felt[0]}"


def _obstacles(
    result: Rehearsal, fix: Fix, signs: SavedBy, candidates: Candidates, *, is_note: bool
) -> Iterator[str]:
    """Yield what keeps a fix from being recommended, the most telling reason first."""
    if fix.level is FixLevel.UNSAFE:
        yield _NO_ONE_ANSWER
    yield from candidates.obstacles()
    yield from _losses(result.verified)
    yield from _prompts_ending_in_eos(result)
    for trial, row in zip(result.further, result.verified.facts.consumers, strict=True):
        is_the_pipelines = trial.runtime and trial.runtime.class_name == signs.pipeline_class
        if is_the_pipelines and row.effect is LoaderEffect.IGNORED:
            yield f"the pipeline loads {trial.loader}, which gives what it gave"
    # It would follow tokenizer.json, so only a change to that file's ids puts it at risk.
    file_moves = any(row.texts_with_other_ids for row in result.verified.facts.built_in)
    if result.unseen_release and file_moves:
        yield f"{result.unseen_release} may have trained the model, and could not be run"
    if is_note:
        yield _ONLY_A_NOTE


def _obstacles_without_loaders(fix: Fix, *, is_note: bool) -> Iterator[str]:
    if fix.needs_loaders:
        yield "no real loader has shown it"
    if fix.level is FixLevel.UNSAFE:
        yield _NO_ONE_ANSWER
    if is_note:
        yield _ONLY_A_NOTE


def _losses(verified: Verified) -> Iterator[str]:
    for row in (*verified.loaders, *verified.facts.consumers):
        if row.loses:
            yield f"{row.loader} would lose {listed(row.loses)}"


def _prompts_ending_in_eos(result: Rehearsal) -> Iterator[str]:
    """A causal model takes EOS for the end of a document, whatever it was trained with."""
    if model_kind(result.after) is not ModelKind.CAUSAL:
        return
    eos = effective_roles(result.after).get("eos_token")
    for trial in result.all_trials:
        was, now = (side.encoded.get(PLAIN_TEXTS[0]) for side in (trial.before, trial.after))
        last_ids = [side.ids[-1] for side in (was, now) if side and side.ids]
        if eos and len(last_ids) == 2 and last_ids[0] != last_ids[1] == trial.id_of(eos):
            yield f"under {trial.loader}, this causal model's prompts would end in EOS"


def _ran_any(alters: Sequence[Loaders], trials: Sequence[Trial]) -> bool:
    ran = [trial.runtime for trial in trials if trial.runtime]
    return not alters or any(hurt.covers(loader) for hurt in alters for loader in ran)


def _agreed_change(trials: Sequence[Trial], fix: Fix) -> str:
    """Refuse a change of ids on which all consumers agree, unless those ids are the defect."""
    working = [
        trial for trial in trials if trial.before.works and trial.matching.gives_model_inputs
    ]
    for found in (found for trial in working for found in changed_ids(trial, fix)):
        if len({trial.before.encoded[found.subject].ids for trial in working} - {None}) > 1:
            continue
        if not fix.ids_are_the_defect:
            raise RefusedError(f"{told(found, 'would change')}, although every loader agrees on it")
        return told(found, "goes")
    return ""
