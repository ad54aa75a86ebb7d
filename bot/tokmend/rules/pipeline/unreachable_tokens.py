import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from tokmend.jsonedit.pointers import follow
from tokmend.loaders.built_in import with_parts
from tokmend.rules import (
    TOKENIZER,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    SetValue,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.tokenizer.byte_tokens import from_symbols
from tokmend.tokenizer.formats import base_vocabulary, pipeline
from tokmend.tokenizer.steps import is_byte_level, sequence, steps

_LETTERS, _MARKS = r"\p{L}", r"\p{M}"
# In the byte-level alphabet: the first bytes of combining accents, and of the marks of Hebrew,
# Arabic and the scripts of South and South-East Asia.
_MAY_HOLD_A_MARK = re.compile("[ÌÍÖÙàá]")
_DEVANAGARI = re.compile("[\u0900-\u097f]")
# A few such tokens may have been put in by hand, or have come with another vocabulary.
_LEAST_TOKENS, _LEAST_SHARE = 3, 0.25
_MOST_TRIED = 50


@rule(Severity.WARNING, fix=FixLevel.UNSAFE)
def unreachable_tokens(bundle: Bundle) -> Iterator[Problem]:
    """The split pattern cuts words at their marks, though the vocabulary was not trained so.

    ## What it finds
    A byte-level tokenizer whose pattern takes `\\p{L}` for a word and lacks `\\p{M}`, while many of
    its merges join a letter to the mark that follows it. No text can reach those tokens. The rule
    reports only if the pattern with `\\p{M}` reaches them, and not for Qwen2's vocabulary, whose
    models were trained with such tokens out of reach.

    ## Who is hurt
    Users who write Hindi, Thai, Tamil or vocalized Arabic: their words fall into many more tokens
    than the model was trained on.

    ## Example
    A quant is saved with an older class's pattern, and `नमस्ते दुनिया` gets 14 ids in place of 2.

    ## Fix
    Unsafe: adds `\\p{M}` to the pattern. If the repo names its base, `differs-from-base` reports
    instead, and takes the base's own pattern.
    """
    if not (bundle.has(TOKENIZER) and is_byte_level(bundle)):
        return
    splitters = steps(bundle, "pre_tokenizer")
    for path, step in splitters:
        pattern = follow(step, ("pattern", "Regex"))
        if not isinstance(pattern, str) or f"{_LETTERS}+" not in pattern or _MARKS in pattern:
            continue
        words = bundle.fact(TOKENIZER, _words_with_marks, lambda: _words_with_marks(bundle))
        if not (words and (loaded := pipeline(bundle))):
            return
        mended = _with_marks(pattern)
        changed = step | {"pattern": {"Regex": mended}}
        members = (changed if other is step else other for _, other in splitters)
        trial = with_parts(bundle, pre_tokenizer=sequence("pre_tokenizer", members))
        for word, token_id in list(words.items())[:_MOST_TRIED]:
            ids = loaded.encode(word, special=False)
            if ids != (token_id,) and trial.encode(word, special=False) == (token_id,):
                place = (*path, "pattern", "Regex")
                yield Problem(
                    TOKENIZER,
                    place,
                    f"the split pattern lacks {_MARKS}, so no text reaches "
                    f"{counted(len(words), 'token')} such as {quote(word)}",
                    count=len(words),
                    evidence=[Evidence(word, ids, (token_id,))],
                    fix=Fix(
                        title="Keep marks in their words when splitting text",
                        summary=f"Add {_MARKS} to the pattern; words with marks get other ids.",
                        edits=[SetValue(TOKENIZER, place, mended)],
                        may_change=Aspect.IDS,
                        probes=[word],
                        ids_are_the_defect=True,
                    ),
                    explains=["class-rebuilds-pipeline"],
                    # A class that builds the whole pattern differs from the file for this cause.
                    alters=[Loaders("transformers", since=(5,))],
                )
                return


def _words_with_marks(bundle: Bundle) -> dict[str, int]:
    """Find the tokens in which a mark follows a letter, longest first, if there are many."""
    vocabulary = base_vocabulary(bundle)
    ids = vocabulary.ids if vocabulary else {}
    marked, joined = [], {}
    for token in filter(_MAY_HOLD_A_MARK.search, ids):
        text = from_symbols(token).decode(errors="replace")
        kinds = [unicodedata.category(char)[0] for char in text]
        if "M" in kinds:
            marked.append(text)
        if ("L", "M") in pairwise(kinds) and "\ufffd" not in text:
            joined[text] = ids[token]
    if len(joined) < max(_LEAST_TOKENS, _LEAST_SHARE * len(marked)):
        return {}
    # Qwen2 added Thai words that its pattern never reached to a vocabulary trained without marks.
    # Such a vocabulary shows in its Devanagari, where no mark is joined to its letter.
    if any(map(_DEVANAGARI.search, marked)) and not any(map(_DEVANAGARI.search, joined)):
        return {}
    return dict(sorted(joined.items(), key=lambda item: -len(item[0])))


def _with_marks(pattern: str) -> str:
    """Count marks as letters, and no longer as punctuation."""
    words = pattern.replace(f"{_LETTERS}+", f"[{_LETTERS}{_MARKS}]+")
    return words.replace(rf"[^\s{_LETTERS}", rf"[^\s{_LETTERS}{_MARKS}")
