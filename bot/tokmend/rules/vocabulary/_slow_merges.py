"""Compare the merges of tokenizer.json with merges.txt."""

from tokmend.core.folders import MERGES_TXT
from tokmend.processes.guard import guarded
from tokmend.rules import Bundle, Evidence, StepError, main_format
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.formats.vocab_files import text_merges
from tokmend.tokenizer.merges import Merges, Pair, is_header
from tokmend.tokenizer.probes import spread

_MOST_WORDS = 5000


def merge_difference(bundle: Bundle) -> Evidence | None:
    """Find a word that gets other ids from merges.txt. Another order alone need not matter."""
    own = main_format(bundle).merges() if bundle.has(MERGES_TXT) else None
    if not own or not (beside := text_merges(bundle)):
        return None
    lines = (
        beside.entries[1:] if beside.entries and is_header(beside.entries[0]) else beside.entries
    )
    if own.entries == lines or not (loaded := pipeline(bundle)):
        return None
    # Joining is far quicker than splitting, and nearly always settles it.
    if (
        own.entries
        and isinstance(own.entries[0], list)
        and list(map(" ".join, own.entries)) == lines
    ):
        return None
    fast, slow = own.pairs(), beside.pairs()
    # Lines of text cannot hold a part with white space, so the file cannot be blamed for it.
    if fast == slow or any(len(" ".join(pair).split()) != 2 for pair in set(fast) - set(slow)):
        return None
    try:
        with guarded(f"compare merges:{bundle.content_id(MERGES_TXT)}"):
            found = _first_difference(bundle, own, fast, slow)
    except StepError:
        return None  # A merge outside the vocabulary is invalid-merge's to report.
    return found and Evidence(loaded.decode(found[1]), *found, loader="a slow tokenizer")


def _first_difference(
    bundle: Bundle, own: Merges, fast: list[Pair], slow: list[Pair]
) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    from tokenizers.models import BPE

    prefix, suffix = own.prefix, own.suffix
    affixes = {"continuing_subword_prefix": prefix, "end_of_word_suffix": suffix}
    vocabulary = tokenizer_vocabulary(bundle).ids
    models = [BPE(vocabulary, pairs, **affixes) for pairs in (slow, fast)]
    unshared = sorted(set(fast).symmetric_difference(slow))
    moved = [a for a, b in zip(fast, slow, strict=False) if a != b]
    suspects = [a + b.removeprefix(prefix) for a, b in (*unshared, *moved)[:_MOST_WORDS]]
    for token in (*suspects, *spread(list(vocabulary), _MOST_WORDS)):
        word = token.removeprefix(prefix).removesuffix(suffix)
        by_slow, by_fast = (tuple(piece.id for piece in model.tokenize(word)) for model in models)
        if by_slow != by_fast:
            return by_slow, by_fast
    return None
