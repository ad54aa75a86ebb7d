from collections.abc import Iterator

from tokmend.rules import Bundle, FixLevel, Problem, Severity, rule
from tokmend.rules.gguf._common import CONVERT_AGAIN, IDS_DIFFER, LLAMA_CPP, gguf_fix, set_keys
from tokmend.rules.gguf._source import source_of, source_scores
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import TokenType


@rule(Severity.WARNING, FixLevel.RECOMMENDED, formats=(Gguf,))
def gguf_flat_scores(bundle: Bundle) -> Iterator[Problem]:
    """A sentencepiece GGUF gives all its tokens the same score.

    ## What it finds
    A `llama` or `t5` tokenizer whose scores are missing or all equal, though it has tokens of
    three or more characters. Converters write such scores when the source has only tokenizer.json.

    ## Who is hurt
    The scores decide which pieces are joined first, so llama.cpp cuts many words otherwise than
    in training. Nothing warns.

    ## Example
    Every entry of `tokenizer.ggml.scores` is -1000.

    ## Fix
    Unsafe: takes the source's scores, or works them out from the order of its merges.
    """
    if (vocab := gguf_vocab(bundle)).model not in ("llama", "t5"):
        return
    listed = zip(vocab.tokens, vocab.scores, vocab.types, strict=True)
    scores = {score for token, score, kind in listed if kind == TokenType.NORMAL and token[2:]}
    if len(scores) != 1 or vocab.is_mistyped(keys.SCORES):
        return
    right = source_scores(source, vocab) if (source := source_of(bundle)) else None
    if right == vocab.scores:
        return
    summary = "Take the scores from the source, so that words are cut as in training."
    yield Problem(
        vocab.file,
        (keys.SCORES,),
        "all tokens have the same score, so llama.cpp joins pieces in the wrong order",
        fix=gguf_fix(summary, set_keys(vocab, {keys.SCORES: right})) if right else None,
        advice=CONVERT_AGAIN,
        explains=[IDS_DIFFER],
        alters=LLAMA_CPP,
    )
