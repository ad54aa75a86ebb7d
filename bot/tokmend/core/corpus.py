"""The user's own texts, and the figures that are measured on them. No type here holds a text."""

from msgspec import Struct

from tokmend.core.folders import FileRef

# The share of texts that may be damaged before `corpus-loss` warns.
DEFAULT_LOSS_THRESHOLD = 0.001


class Corpus(Struct, frozen=True, kw_only=True):
    """A corpus file that has been read through once and found sound."""

    file: FileRef
    is_json_lines: bool
    # Chats count as texts too.
    texts: int
    chats: int


class LostCharacter(Struct, frozen=True):
    character: str
    count: int


class CorpusFigures(Struct, frozen=True, kw_only=True):
    """What one loader makes of a corpus."""

    # The tokenizer's folder within the target; empty for its root.
    folder: str = ""
    # A runtime's spec, or the name of the file that the built-in loader ran.
    loader: str = ""
    # Why there are no figures: the loader fails, or does not apply to these files.
    error: str | None = None
    skipped: str | None = None

    texts: int = 0
    characters: int = 0
    # With the special tokens that the loader adds to a text.
    tokens: int = 0
    tokens_per_text: float = 0
    median_tokens: int = 0
    most_tokens: int = 0
    # The most tokens that the model takes, if its files say so, and the texts with more.
    limit: int | None = None
    texts_over_limit: int = 0

    # Texts that lose something. Some of them get unknown tokens, and some fail to encode.
    damaged_texts: int = 0
    unknown_texts: int = 0
    failed_texts: int = 0
    # Texts that change only as the tokenizer intends: in letter case, accents or spacing.
    normalized_texts: int = 0
    lost_characters: int = 0
    most_lost: tuple[LostCharacter, ...] = ()

    chats: int = 0
    # Chats that the template does not render, and why not the first. Their contents stand in.
    unrendered_chats: int = 0
    chat_failure: str | None = None

    @property
    def works(self) -> bool:
        return self.error is None and self.skipped is None


class CorpusChange(Struct, frozen=True, kw_only=True):
    """How many texts of a corpus get other ids, or decode differently, under one loader."""

    folder: str = ""
    loader: str
    texts: int
    changed: int


def share(part: int, whole: int) -> str:
    """Write a share as a percentage that is 0% or 100% only if it is exactly so."""
    percent = 100 * part / max(whole, 1)
    if 0 < percent < 0.01:
        return "under 0.01%"
    if 99.9 < percent < 100:
        return "over 99.9%"
    return f"{round(percent, 2 if percent < 1 else 1):g}%"
