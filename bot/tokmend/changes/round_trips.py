"""Refuse an edit after which a text no longer decodes to itself."""

from collections.abc import Collection

from tokmend.changes.trials import Trial
from tokmend.core.errors import RefusedError
from tokmend.core.text import quote
from tokmend.loaders.answers import Encoded
from tokmend.loaders.built_in import stand_in_pipeline
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.token_edits import is_marker


def would_split_words(bundle: Bundle, tokens: Collection[str]) -> bool:
    """Tell whether these are words that, matched inside a longer one, decode with spaces around.

    WordPiece does that. Such tokens have to match as whole words only.
    """
    loaded = stand_in_pipeline(bundle)
    if not (loaded and tokens) or any(map(is_marker, tokens)):
        return False
    return " " in loaded.decode_tokens(["a", "b"])


def require_round_trips(trial: Trial) -> None:
    """Texts with a marker such as `<pad>` are exempt: it is markup, which decoding may drop."""
    markers = [text for text in trial.after.encoded if is_marker(text)]
    broken = [
        (text, decoded)
        for text, encoded in trial.after.encoded.items()
        if (decoded := _decoded(encoded)) not in (text, None)
        # A special token is left out of `decoded` on purpose.
        and not any(text in whole for whole in encoded.decoded[:1] if whole != decoded)
        and _decoded(trial.before.encoded.get(text, Encoded())) == text
        and not any(marker in text for marker in markers)
    ]
    if broken:
        # A sentence shows the harm better than a token between two letters.
        text, decoded = max(broken, key=lambda pair: 1 < len(pair[0].split()) < 6)
        raise RefusedError(
            f"it would corrupt text: under {trial.loader}, {quote(text)} would decode as "
            f"{quote(decoded)}"
        )


def _decoded(encoded: Encoded) -> str | None:
    """Return the text without the tokens that the loader puts around it."""
    return encoded.decoded[-1] if encoded.decoded else encoded.round_trip
