"""Make texts from what differs between two tokenizers, which fixed probe texts would miss."""

from contextlib import suppress

from tokmend.core.folders import TOKENIZER
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.probes import spread
from tokmend.tokenizer.steps import steps
from tokmend.tokenizer.tokens import config_added_tokens, pipeline_added_tokens, token_table

_MOST_WORDS = 100
_LONGEST_WORD = 200


def telling_texts(old: Bundle, new: Bundle) -> list[str]:
    """Return ordinary texts that the changed parts of a tokenizer act on."""
    texts = []
    for find in (_reworked_words, _matched_words, _chats_with_changed_markers):
        with suppress(UnreadableError, StepError):
            texts += find(old, new)
    return texts


def _matched_words(old: Bundle, new: Bundle) -> list[str]:
    """Return the literal texts that only one side replaces or splits on."""
    words = sorted(_literal_patterns(old) ^ _literal_patterns(new))
    return [f"a{word}b {word} c" for word in spread(words, _MOST_WORDS) if _is_word(word.strip())]


def _literal_patterns(bundle: Bundle) -> set[str]:
    components = ("normalizer", "pre_tokenizer") if bundle.has(TOKENIZER) else ()
    patterns = [step.get("pattern") for name in components for _, step in steps(bundle, name)]
    literals = (pattern.get("String") for pattern in patterns if isinstance(pattern, dict))
    return {literal[:_LONGEST_WORD] for literal in literals if isinstance(literal, str)}


def _chats_with_changed_markers(old: Bundle, new: Bundle) -> list[str]:
    """Return the chats that hold a token which may keep its id, but is matched in another way."""
    changed = token_table(old).added.keys() - token_table(new).added.keys()
    changed |= {token for token, _ in _matching_flags(old) ^ _matching_flags(new)}
    chats = chat_probe_texts(old) if changed else ()
    return [chat for chat in chats if any(token in chat for token in changed)]


def _matching_flags(bundle: Bundle) -> set[tuple[str, str]]:
    """Return each added token with each of its flags that is on, as the files set them."""
    return {
        (entry.content, flag)
        for entry in (*pipeline_added_tokens(bundle), *config_added_tokens(bundle))
        for flag in ("lstrip", "rstrip", "single_word", "normalized")
        if entry.flag(flag)
    }


def _reworked_words(old: Bundle, new: Bundle) -> list[str]:
    """Return a sample of the words of `old` whose merge or score is another in `new`."""
    if not (loaded := working_pipeline(old)):
        return []
    ids = map(loaded.id_of, spread(_reworked_tokens(old, new), _MOST_WORDS))
    words = (loaded.decode([token_id]).strip() for token_id in ids if token_id is not None)
    # The second copy follows a space, which many tokenizers make part of the token.
    return [f"{word} {word}" for word in words if _is_word(word)]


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
