from collections.abc import Iterator

from tokmend.core.folders import MERGES_TXT, TOKENIZER_CONFIG
from tokmend.core.loaders import TRANSFORMERS_4
from tokmend.jsonedit.edits import SetValue
from tokmend.rules import Bundle, Fix, FixLevel, Prediction, Problem, Severity, rule
from tokmend.tokenizer.formats import base_vocabulary, pipeline
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_model
from tokmend.tokenizer.model_kind import may_write_code
from tokmend.tokenizer.steps import step_types

_KEY = "clean_up_tokenization_spaces"
_TEXT, _CLEANED = "if a != b , run ./test", "if a!= b, run./test"


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def lossy_space_cleanup(bundle: Bundle) -> Iterator[Problem]:
    """Decoding deletes spaces before punctuation, although the tokenizer keeps text exactly.

    ## What it finds
    `clean_up_tokenization_spaces` is true for a byte-level or byte-fallback tokenizer. The
    clean-up is meant for WordPiece, which cannot tell where the spaces were. It is a warning for
    a model that may write code, going by its name or by a token for an indentation. For one that
    writes prose, transcribes speech or only reads, it is a note.

    ## Who is hurt
    Users of transformers 4, above all on code. Recent releases of 5 ignore the flag for BPE.

    ## Example
    `a != b` decodes to `a!= b`.

    ## Fix
    Recommended. It sets the flag to false. Ids stay the same; decoded text keeps its spaces.
    """
    if bundle.tokenizer_config.get(_KEY) is not True or not _is_lossless(bundle):
        return
    yield Problem(
        TOKENIZER_CONFIG,
        (_KEY,),
        "decoding removes spaces before punctuation, although the tokenizer keeps text exactly",
        evidence=[Prediction.of(TRANSFORMERS_4, _TEXT, _CLEANED, _TEXT)],
        fix=Fix(
            title="Keep the spaces before punctuation when decoding",
            summary=f"Set {_KEY} to false; ids stay the same, and decoded text keeps its spaces.",
            edits=[SetValue(TOKENIZER_CONFIG, (_KEY,), False)],
            level=FixLevel.RECOMMENDED,
        ),
        severity=Severity.WARNING if may_write_code(bundle) else Severity.NOTE,
    )


def _is_lossless(bundle: Bundle) -> bool:
    if loaded := pipeline(bundle):
        by_bytes = "ByteLevel" in step_types(bundle, "pre_tokenizer")
        if not (by_bytes or bundle.tokenizer.get("model", "byte_fallback")):
            return False
        return loaded.decode(loaded.encode(_TEXT, special=False)).lstrip() == _TEXT
    if bundle.has(MERGES_TXT):
        # CLIP's vocabulary is byte-level too, but marks the ends of words and drops the spaces.
        vocabulary = base_vocabulary(bundle)
        return bool(vocabulary and "Ġ" in vocabulary.ids and "a</w>" not in vocabulary.ids)
    model = bundle.has("tokenizer.model") and sentencepiece_model(bundle, "tokenizer.model")
    return bool(model and model.trainer_spec.byte_fallback)
