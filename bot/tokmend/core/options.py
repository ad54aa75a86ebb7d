"""The resolved choices that decide what an analysis reports."""

from msgspec import Struct, field

from tokmend.core.findings import Severity
from tokmend.core.loaders import Runtime, Version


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
    # The specs of default runtimes that could not be installed.
    absent_runtimes: tuple[str, ...] = ()
    # The user's own probe texts.
    corpus: tuple[str, ...] = ()
    weights: bool = False
