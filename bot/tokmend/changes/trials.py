"""Observe each loader before and after an operation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Loader, Observation
from tokmend.loaders.backends import backend_of, matching_of
from tokmend.loaders.built_in import BuiltIn, BuiltInPieces, stand_in_pipeline
from tokmend.loaders.compare import ID_KINDS, Difference, differences
from tokmend.loaders.matching import Matching, PieceMatching
from tokmend.loaders.observing import observe, observe_both, preload
from tokmend.loaders.probed import ProbedBackend
from tokmend.loaders.usage import UsageDifference, usage_differences
from tokmend.processes.guard import StepError
from tokmend.tokenizer.architecture import rejects_type_ids
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.formats.sentencepiece import (
    SentencepieceFile,
    load_sentencepiece,
    sentencepiece_names,
)
from tokmend.tokenizer.model_config import model_config


@dataclass(frozen=True, eq=False)
class Trial:
    loader: str
    before: Observation
    after: Observation
    # The id that the loader should have for a token afterwards; None if it has no such token.
    id_of: Callable[[str], int | None]
    matching: Matching = field(default_factory=Matching)
    # None for a built-in loader.
    runtime: Runtime | None = None
    # What the loader returns and the model does not take.
    unused_inputs: tuple[str, ...] = ()

    @property
    def applies(self) -> bool:
        return not (self.before.skipped and self.after.skipped)

    @cached_property
    def differences(self) -> list[Difference]:
        return list(differences(self.before, self.after))

    @cached_property
    def usage_differences(self) -> list[UsageDifference]:
        return list(usage_differences(self.before.usage, self.after.usage, self.unused_inputs))

    @property
    def changes_ids(self) -> bool:
        return any(found.kind in ID_KINDS for found in self.differences)


def file_trials(before: Bundle, after: Bundle, texts: Sequence[str]) -> Iterator[Trial]:
    """Yield the built-in loader's trial if the main file is edited, and loads before and after."""
    both_load, file = working_pipeline(before) and working_pipeline(after), main_format(after).file
    if both_load and before.content_id(file) != after.content_id(file):
        yield from _fast_trials(before, after, texts)


def built_in_trials(before: Bundle, after: Bundle, texts: Sequence[str]) -> Iterator[Trial]:
    """Yield the trials of tokenizer.json or its stand-in, and of edited sentencepiece models."""
    yield from _fast_trials(before, after, texts)
    for name in filter(after.changed.__contains__, sentencepiece_names(before)):
        yield _piece_trial(before, after, name, texts)


def own_trial(before: Bundle, after: Bundle, texts: Sequence[str]) -> Trial | None:
    """Return the trial of the main file under its own library, whether or not it is edited."""
    main = main_format(before)
    if main.standalone:
        return next(_fast_trials(before, after, texts), None) if working_pipeline(before) else None
    with suppress(UnreadableError, StepError):
        if isinstance(main, SentencepieceFile) and main.vocabulary():
            return _piece_trial(before, after, main.file, texts)
    return None


def start_trials(before: Bundle, after: Bundle, texts: Sequence[str]) -> None:
    """Ask the real loaders while they still hold the old files, and let them load the new ones.

    Their answers are kept, so each loads once, and does so while this process runs the rules.
    """
    for runtime in before.options.runtimes:
        if isinstance(backend_of(runtime), ProbedBackend):
            observe(before, runtime, texts, usage=True)
    preload(after)


def source_trial(bundle: Bundle, texts: Sequence[str]) -> Trial | None:
    """Return the trial of the tokenizer that an export was converted from. It never changes."""
    with suppress(UnreadableError, StepError):
        if bundle.base and (loaded := stand_in_pipeline(bundle.base)):
            seen = _observe(BuiltIn(loaded), texts)
            return Trial("the source", seen, seen, loaded.id_of)
    return None


def trial_of(before: Bundle, after: Bundle, consumer: Runtime, texts: Sequence[str]) -> Trial:
    was, now = observe_both(before, after, consumer, texts, usage=True)
    backend = backend_of(consumer)
    id_of = partial(backend.token_id, after)
    return Trial(consumer.spec, was, now, id_of, matching_of(consumer), consumer, _unused(after))


def _unused(bundle: Bundle) -> tuple[str, ...]:
    """Only a model with embeddings for two segments reads `token_type_ids`."""
    with suppress(UnreadableError):
        config = model_config(bundle)
        if rejects_type_ids(bundle) or (config.exists and not config.get("type_vocab_size")):
            return ("token_type_ids",)
    return ()


def _fast_trials(before: Bundle, after: Bundle, texts: Sequence[str]) -> Iterator[Trial]:
    if (old := stand_in_pipeline(before)) and (new := stand_in_pipeline(after)):
        was, now = (_observe(BuiltIn(side), texts) for side in (old, new))
        main = main_format(after)
        encoder = main.encoder_name if main.standalone else "tokenizers"
        yield Trial(encoder, was, now, new.id_of)


def _piece_trial(before: Bundle, after: Bundle, name: str, texts: Sequence[str]) -> Trial:
    sides = (BuiltInPieces(load_sentencepiece(files, name)) for files in (before, after))
    was, now = (_observe(side, texts) for side in sides)
    return Trial(f"sentencepiece ({name})", was, now, _piece_ids(after, name), PieceMatching())


def _observe(loader: Loader, texts: Sequence[str]) -> Observation:
    return Observation.of(loader, texts, "round_trip", traits=True)


def _piece_ids(bundle: Bundle, name: str) -> Callable[[str], int | None]:
    table = SentencepieceFile(bundle, name).vocabulary()
    return (table.ids if table else {}).get
