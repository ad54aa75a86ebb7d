"""Compare the id table of tokenizer.json with that of a file which slow tokenizers read."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, filterfalse
from operator import ne

from tokmend.core.folders import is_sentencepiece
from tokmend.rules import Bundle
from tokmend.tokenizer.classes import class_name
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_model
from tokmend.tokenizer.probes import spread
from tokmend.tokenizer.tokens import (
    assigned_ids,
    config_added_tokens,
    extra_special_tokens,
    legacy_added_tokens,
    role_tokens,
)
from tokmend.tokenizer.vocabulary import Vocabulary

# These classes use a sentencepiece model's ids as they are. Others shift them, as fairseq does.
_UNSHIFTED = ("Llama", "CodeLlama", "Gemma", "T5", "MT5", "Albert", "XLNet", "DebertaV2")
# What classes put around a sentencepiece model: sentinels, masks and language codes.
_CLASS_TOKEN = re.compile(r"▁?[<\[].*[>\]].*|[a-z]{2,3}_[A-Za-z]{2,4}|__\w+__|madeupword\d+")


@dataclass(frozen=True)
class Disagreement:
    token: str
    # None where that side lacks the token.
    fast: int | None
    slow: int | None


def disagreements(bundle: Bundle, fast: Vocabulary, slow: Vocabulary) -> list[Disagreement]:
    """Keep the differences that make ids depend on the loader, and have no rule of their own."""
    if fast.count == slow.count and fast.ids == slow.ids:
        return []
    offset = _offset(bundle, fast, slow)
    found = list(_differences(bundle, fast, slow, offset))
    if is_sentencepiece(slow.file):
        found = [
            mismatch for mismatch in found if not _is_class_work(bundle, slow, offset, mismatch)
        ]
    # A repeated token or id shifts or hides others, and is duplicate-token's to report.
    if not found or _has_duplicates(bundle, fast) or _has_duplicates(bundle, slow):
        return []
    declared = [*config_added_tokens(bundle), *legacy_added_tokens(bundle)]
    # Slow tokenizers obey these entries, and token-name-conflict compares them.
    settled = {entry.id for entry in declared}
    named = {
        entry.content for entry in (*role_tokens(bundle).values(), *extra_special_tokens(bundle))
    }
    named |= {entry.content for entry in declared}

    def counts(mismatch: Disagreement) -> bool:
        if mismatch.fast is None:
            is_hole = mismatch.slow not in fast.tokens and (mismatch.slow or 0) < fast.max_id
            return not (is_hole or mismatch.slow in settled or mismatch.token in named)
        if mismatch.slow is None:
            appended = mismatch.fast > slow.max_id + offset and mismatch.token in assigned_ids(
                bundle
            )
            return not (appended or mismatch.fast in settled)
        return True

    # Readers of text files disagree on white space at the end of a line.
    return [
        mismatch
        for mismatch in found
        if mismatch.token.strip() == mismatch.token != "" and counts(mismatch)
    ]


def _offset(bundle: Bundle, fast: Vocabulary, slow: Vocabulary) -> int:
    if not is_sentencepiece(slow.file):
        return 0
    sample = ((i, (slow.listed or ())[i]) for i in spread(range(slow.count), 101))
    shifts = Counter(fast.ids[piece] - index for index, piece in sample if piece in fast.ids)
    usual = max(shifts, key=shifts.__getitem__, default=0)
    return 0 if usual and (class_name(bundle) or "").startswith(_UNSHIFTED) else usual


def _differences(
    bundle: Bundle, fast: Vocabulary, slow: Vocabulary, offset: int
) -> Iterator[Disagreement]:
    in_slow, in_fast = _suspects(fast, slow, offset)
    # Indexing the whole slow table would cost more than all the rest.
    slow_ids = slow.ids_among({*in_slow, *in_fast})
    for token in in_slow:
        fast_id = fast.ids.get(token, assigned_ids(bundle).get(token))
        if fast_id != slow_ids[token] + offset:
            yield Disagreement(token, fast_id, slow_ids[token] + offset)
    for token in filterfalse(slow_ids.__contains__, in_fast):
        yield Disagreement(token, fast.ids[token], None)


def _suspects(fast: Vocabulary, slow: Vocabulary, offset: int) -> tuple[list[str], Iterable[str]]:
    """Return each side's tokens that may differ, without a Python loop over the table."""
    if fast.listed and slow.listed and 0 <= offset <= fast.count - slow.count:
        # Walking two lists in step is several times quicker than looking each token up.
        end = offset + slow.count
        shared = fast.listed[offset:end]
        unequal = list(map(ne, slow.listed, shared))
        rest = [*fast.listed[:offset], *compress(shared, unequal), *fast.listed[end:]]
        return list(compress(slow.listed, unequal)), rest
    expected = map(offset.__add__, slow.ids.values())
    in_slow = list(compress(slow.ids, map(ne, map(fast.ids.get, slow.ids), expected)))
    common = len(slow.ids) - sum(token not in fast.ids for token in in_slow)
    return in_slow, fast.ids if len(fast.ids) > common else ()


def _is_class_work(bundle: Bundle, slow: Vocabulary, offset: int, mismatch: Disagreement) -> bool:
    """Tell whether a slow class or its converter makes this difference to a sentencepiece model."""
    if "<extra_id_" in mismatch.token:  # mT5 and its kin spell these with a word mark.
        return True
    model = sentencepiece_model(bundle, slow.file)
    assert model is not None
    index = ((mismatch.fast or 0) if mismatch.slow is None else mismatch.slow) - offset
    if not 0 <= index < slow.count:
        return bool(_CLASS_TOKEN.fullmatch(mismatch.token))
    piece = model.pieces[index]
    if piece.type == piece.BYTE:
        return mismatch.fast is None or mismatch.slow is None
    # A class that shifts the ids also numbers the control tokens by itself.
    return bool(offset) and piece.type != piece.NORMAL


def _has_duplicates(bundle: Bundle, table: Vocabulary) -> bool:
    if table.listed is not None:
        return table.count != len(table.ids)
    return table.id_count != len(table.ids) or bool(bundle.json(table.file).parsed.repeated)
