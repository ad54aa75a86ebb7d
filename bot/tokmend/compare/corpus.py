"""Measure the user's corpus, as jobs for a limited worker."""

from contextlib import suppress

from msgspec import Struct

from tokmend.core.corpus import CorpusChange, CorpusFigures
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.loaders.built_in import stand_in
from tokmend.loaders.corpus.figures import count_changes, measure
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.length_limit import declared_limit


class CorpusRequest(Struct, frozen=True):
    options: LintOptions
    # The new content of a target's changed files, by their paths within the target.
    changed: dict[str, bytes] = {}


def measure_corpus(folder: Folder, request: CorpusRequest) -> tuple[CorpusFigures, ...]:
    """Return the figures under the tokenizer's own file, and then under each runtime."""
    bundle, limit = Bundle(folder, request.options), None
    with suppress(UnreadableError):
        limit = declared.tokens if (declared := declared_limit(bundle)) else None
    runtimes = stand_in(bundle), *request.options.runtimes
    return tuple(measure(bundle, runtime, limit) for runtime in runtimes)


def count_changed_texts(folder: Folder, request: CorpusRequest) -> tuple[CorpusChange, ...]:
    """Count the texts that the changed files treat differently. Nothing if none is the folder's."""
    own = folder.own_changes(request.changed)
    before = Bundle(folder, request.options)
    return tuple(count_changes(before, before.with_files(own))) if own else ()
