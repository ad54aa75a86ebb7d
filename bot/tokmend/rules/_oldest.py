"""The oldest release of tokenizers that the user wants to support."""

from tokmend.core.loaders import Version
from tokmend.core.options import LintOptions

# From which release transformers requires at least which tokenizers, the newest first.
_PINS: tuple[tuple[Version, Version], ...] = (
    ((4, 56), (0, 22)),
    ((4, 47), (0, 21)),
    ((4, 45), (0, 20)),
    ((4, 40), (0, 19)),
    ((4, 34), (0, 14)),
    ((), (0, 11)),
)


def supports_tokenizers_below(options: LintOptions, version: Version) -> bool:
    """False unless the user declared an oldest version of tokenizers or transformers."""
    declared = [options.oldest_tokenizers]
    if transformers := options.oldest_transformers:
        declared.append(next(pin for since, pin in _PINS if since <= transformers))
    return any(oldest < version for oldest in declared if oldest)
