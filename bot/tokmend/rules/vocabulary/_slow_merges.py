"""Compare the merges of tokenizer.json with merges.txt."""

from typing import Any

from tokmend.core.findings import Evidence
from tokmend.core.folders import MERGES_TXT
from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.pipeline import model_type, pipeline
from tokmend.tokenizer.probes import spread
from tokmend.tokenizer.vocabulary import text_lines, tokenizer_vocabulary

_MOST_WORDS = 5000

Pairs = list[tuple[str, ...]]


def merge_difference(bundle: Bundle) -> Evidence | None:
    """A word that gets other ids from merges.txt. Another order alone need not matter."""
    if not bundle.has(MERGES_TXT) or model_type(bundle) != "BPE":
        return None
    lines = text_lines(bundle, MERGES_TXT)
    lines = lines[1:] if lines and lines[0].lstrip("\ufeff").startswith("#version") else lines
    merges = bundle.tokenizer.get("model", "merges")
    if merges == lines or not (loaded := pipeline(bundle)):
        return None
    if merges and isinstance(merges[0], list) and list(map(" ".join, merges)) == lines:
        return None
    fast = [tuple(merge.split(" ") if isinstance(merge, str) else merge) for merge in merges]
    # fastBPE writes a count after each merge.
    slow = [tuple(line.split(" ")[:2]) for line in lines if line.strip()]
    # Lines of text cannot hold a part with white space, so the file cannot be blamed for it.
    if fast == slow or any(len(" ".join(pair).split()) != 2 for pair in set(fast) - set(slow)):
        return None
    try:
        with guarded(f"compare merges:{bundle.content_id(MERGES_TXT)}"):
            found = _first_difference(bundle, loaded.native.model, fast, slow)
    except StepError:
        return None  # A merge outside the vocabulary is invalid-merge's to report.
    return found and Evidence(loaded.decode(found[1]), *found, loader="a slow tokenizer")


def _first_difference(
    bundle: Bundle, model: Any, fast: Pairs, slow: Pairs
) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    from tokenizers.models import BPE

    prefix, suffix = model.continuing_subword_prefix or "", model.end_of_word_suffix or ""
    affixes = {"continuing_subword_prefix": prefix, "end_of_word_suffix": suffix}
    vocabulary = tokenizer_vocabulary(bundle).ids
    models = [BPE(vocabulary, pairs, **affixes) for pairs in (slow, fast)]
    unshared = sorted(set(fast).symmetric_difference(slow))
    moved = [a for a, b in zip(fast, slow, strict=False) if a != b]
    suspects = [a + b.removeprefix(prefix) for a, b in (*unshared, *moved)[:_MOST_WORDS]]
    for token in (*suspects, *spread(list(vocabulary), _MOST_WORDS)):
        word = token.removeprefix(prefix).removesuffix(suffix)
        by_slow, by_fast = (tuple(piece.id for piece in each.tokenize(word)) for each in models)
        if by_slow != by_fast:
            return by_slow, by_fast
    return None
