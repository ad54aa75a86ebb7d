"""Find words that could show a change of merges or scores, which fixed probe texts would miss."""

from contextlib import suppress

from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.probes import spread

_MOST_WORDS = 100


def reworked_words(old: Bundle, new: Bundle) -> list[str]:
    """Return a sample of the words of `old` whose merge or score is another in `new`."""
    with suppress(UnreadableError, StepError):
        if loaded := working_pipeline(old):
            ids = map(loaded.id_of, spread(_reworked_tokens(old, new), _MOST_WORDS))
            words = (loaded.decode([token_id]).strip() for token_id in ids if token_id is not None)
            # The second copy follows a space, which many tokenizers make part of the token.
            return [f"{word} {word}" for word in words if _is_word(word)]
    return []


def _reworked_tokens(old: Bundle, new: Bundle) -> list[str]:
    before, after = main_format(old), main_format(new)
    merges, vocabulary, new_merges = before.merges(), before.vocabulary(), after.merges()
    if not (merges and vocabulary):
        scores = after.scores()
        return [piece for piece, score in before.scores().items() if scores.get(piece) != score]
    was, now = list(merges.pairs()), list(new_merges.pairs() if new_merges else ())
    kept = set(now)
    lost = [pair for pair in was if pair not in kept]
    moved = [pair for pair, other in zip(was, now, strict=False) if pair != other]
    rules = merges.rules(vocabulary.ids)
    return [rules.joined(*pair) for pair in lost or moved]


def _is_word(text: str) -> bool:
    return bool(text) and text.isprintable() and "\ufffd" not in text
