from collections.abc import Iterator
from dataclasses import replace

from tokmend.core.folders import MERGES_TXT, TOKENIZER, VOCAB_JSON, VOCAB_TXT, is_sentencepiece
from tokmend.rules import Bundle, Evidence, Loaders, Problem, Severity, counted, quote, rule
from tokmend.rules.vocabulary._slow_merges import merge_difference
from tokmend.rules.vocabulary._slow_tables import Disagreement, disagreements
from tokmend.tokenizer.classes import GENERIC, loaded_class
from tokmend.tokenizer.formats.sentencepiece import (
    USUAL_NAMES,
    SentencepieceFile,
    sentencepiece_model,
)
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.formats.vocab_files import VocabJson, VocabTxt
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.steps import model_type
from tokmend.tokenizer.vocabulary import Vocabulary

_READERS = (Loaders("transformers", slow=True), Loaders("sentencepiece"))
_ADVICE = "Find out which file the model was trained with, and make the other from it."


@rule(Severity.ERROR)
def slow_fast_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer.json disagrees with the vocabulary files beside it, so ids depend on the loader.

    ## What it finds
    A token that has another id, or none, in vocab.json, vocab.txt or the sentencepiece model; or a
    merges.txt that is shown to cut a word differently. Added tokens are no mismatch, nor is what a
    class does to a sentencepiece model: fairseq's shift of all ids, T5's sentinels, language codes.
    A sentencepiece model that the repo's own code reads is not compared. It is a note when the
    class never opens the file, or is generic and the file is plainly another tokenizer's or differs
    only in the names of sentencepiece's control tokens.

    ## Who is hurt
    Users of the file that the model was not trained with. Slow tokenizers, sentencepiece and many
    converters read the vocabulary files; everything else reads tokenizer.json.

    ## Example
    A token is renamed in tokenizer.json, and vocab.json keeps the old name.

    ## Fix
    None. Only the author knows which file is right.
    """
    if not bundle.has(TOKENIZER):
        return
    slow = _slow_vocabulary(bundle)
    if slow and (found := disagreements(bundle, tokenizer_vocabulary(bundle), slow)):
        problem = _table_problem(slow, found)
        yield replace(problem, severity=Severity.NOTE) if _is_idle(bundle, slow, found) else problem
    elif evidence := merge_difference(bundle):
        yield Problem(
            MERGES_TXT,
            (),
            f"the merges cut words otherwise than those of {TOKENIZER}",
            evidence=[evidence],
            advice=_ADVICE,
            alters=_READERS,
        )


def _slow_vocabulary(bundle: Bundle) -> Vocabulary | None:
    kind = model_type(bundle)
    if kind == "WordPiece":
        return VocabTxt(bundle, VOCAB_TXT).vocabulary() if bundle.has(VOCAB_TXT) else None
    # Beside a table, as in Marian and M2M100, a sentencepiece model only cuts the text.
    if bundle.has(VOCAB_JSON):
        return VocabJson(bundle, VOCAB_JSON).vocabulary()
    name = next(filter(bundle.has, USUAL_NAMES), None)
    if not name or kind == "WordLevel" or bundle.has(VOCAB_TXT) or has_remote_tokenizer(bundle):
        return None
    return SentencepieceFile(bundle, name).vocabulary()


def _is_idle(bundle: Bundle, slow: Vocabulary, found: list[Disagreement]) -> bool:
    """Tell whether the class reads only tokenizer.json, and no other reader is misled."""
    loaded = loaded_class(bundle)
    if not loaded or loaded.name != GENERIC:
        return False
    if 2 * len(slow.ids.keys() & tokenizer_vocabulary(bundle).ids.keys()) < slow.count:
        return True  # It is plainly another tokenizer's.
    # Sentencepiece never finds a control token in a text.
    model = sentencepiece_model(bundle, slow.file) if is_sentencepiece(slow.file) else None
    controls = (
        {i for i, piece in enumerate(model.pieces) if piece.type in (piece.CONTROL, piece.UNKNOWN)}
        if model
        else set()
    )
    return all(
        (mismatch.fast if mismatch.slow is None else mismatch.slow) in controls
        for mismatch in found
    )


def _table_problem(slow: Vocabulary, found: list[Disagreement]) -> Problem:
    first = found[0]
    here, there = ("absent" if i is None else f"id {i}" for i in (first.slow, first.fast))
    more = f"; {counted(len(found), 'token')} differ" if len(found) > 1 else ""
    actual, expected = ("no such token" if i is None else (i,) for i in (first.slow, first.fast))
    is_line = slow.file == VOCAB_TXT and first.slow is not None
    return Problem(
        slow.file,
        () if first.slow is None else slow.path_of(first.token),
        f"{quote(first.token)} is {here} here, but {there} in {TOKENIZER}{more}",
        count=len(found),
        evidence=[Evidence(first.token, actual, expected, "a slow tokenizer")],
        advice=_ADVICE,
        alters=_READERS,
        line=slow.ids[first.token] + 1 if is_line else None,
    )
