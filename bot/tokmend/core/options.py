"""The resolved choices that decide what an analysis reports."""

from collections.abc import Iterable

from msgspec import Struct, field

from tokmend.core.corpus import DEFAULT_LOSS_THRESHOLD, Corpus
from tokmend.core.findings import Severity, Status
from tokmend.core.folders import Folder
from tokmend.core.loaders import Runtime, Version
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.text import listed

# How the reason starts when a target was not checked for lack of the default loaders.
LOADERS_NOT_RUN = "the default loaders could not run"


class LintOptions(Struct, frozen=True, kw_only=True):
    # The rules to report; None stands for all.
    select: tuple[str, ...] | None = None
    # These are not reported, but still keep the symptoms of their cause quiet.
    ignore: tuple[str, ...] = ()
    # Patterns of the folders within a target that are not read.
    exclude_paths: tuple[str, ...] = ()
    severity: dict[str, Severity] = field(default_factory=dict)
    oldest_tokenizers: Version | None = None
    oldest_transformers: Version | None = None
    runtimes: tuple[Runtime, ...] = ()
    # The spec of the runtime that the user says the model was trained with.
    reference: str | None = None
    # Nobody named the runtimes, so none is missed on a file that they cannot read.
    default_runtimes: bool = False
    # The specs of default runtimes that could not be installed, and why.
    absent_runtimes: tuple[str, ...] = ()
    absent_reason: str = ""
    # The user's own texts. Only `loaders.corpus` reads them.
    corpus: Corpus | None = None
    corpus_loss_threshold: float = DEFAULT_LOSS_THRESHOLD
    weights: bool = False
    # The regular expression that splits a text, for a format that does not state it.
    split_pattern: str = ""


def loaders_not_run(options: LintOptions, folders: Iterable[Folder]) -> str | None:
    """Say which default loaders are absent, unless they would read none of these tokenizers."""
    if not options.absent_runtimes or all(folder.alias for folder in folders):
        return None
    cause = options.absent_reason or "not installed"
    return f"{LOADERS_NOT_RUN} ({listed(options.absent_runtimes)}): {cause}"


def require_loaders(options: LintOptions, folders: Iterable[Folder]) -> None:
    """Raise NotCheckedError if default loaders are absent. No change is proved without them."""
    if reason := loaders_not_run(options, folders):
        raise NotCheckedError(Status.ERROR, reason)
