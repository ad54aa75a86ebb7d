from collections.abc import Iterator

from tokmend.rules import (
    Aspect,
    Bundle,
    Edit,
    Fix,
    FixLevel,
    Problem,
    Severity,
    counted,
    recommended_if,
    rule,
)
from tokmend.rules.gguf._common import (
    CONVERT_AGAIN,
    LLAMA_CPP,
    MARKER,
    gguf_fix,
    marker_type,
    set_items,
)
from tokmend.rules.gguf._source import source_of, source_scores
from tokmend.tokenizer.byte_tokens import BYTE_PIECES
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.extract import EMBEDDING_ROWS, EMBEDDINGS
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab, placeholder

_MOST_PADDING = 10_000


@rule(Severity.ERROR, FixLevel.RECOMMENDED, formats=(Gguf,))
def gguf_size_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF has another number of tokens than of embedding rows, types or scores.

    ## What it finds
    `token_embd.weight` has more or fewer rows than there are tokens; unlike in safetensors, spare
    rows fail too. Or `token_type` or `scores` is shorter than `tokens`. The rows are read from the
    header, so they are not known when the tensor lies in a later shard.

    ## Who is hurt
    llama.cpp refuses the file.

    ## Example
    The embeddings were padded to 32,064 rows, and the file lists 32,011 tokens.

    ## Fix
    Unsafe: fills spare rows with unused tokens. Completes the types by the source or by each
    token's look, and the scores by the source.
    """
    vocab = gguf_vocab(bundle)
    count, rows = len(vocab.tokens), vocab.get(EMBEDDING_ROWS)
    for key in (keys.TOKEN_TYPES, keys.SCORES):
        if (length := len(vocab.get(key, vocab.tokens))) < count:
            yield _problem(vocab, key, f"{key} has {length:,} entries", _fill(bundle, key, length))
    if rows not in (None, count):
        fix = _pad(vocab, range(count, rows)) if 0 < rows - count <= _MOST_PADDING else None
        yield _problem(vocab, keys.TOKENS, f"{EMBEDDINGS} has {counted(rows, 'row')}", fix)


def _problem(vocab: Vocab, key: str, size: str, fix: Fix | None) -> Problem:
    message = f"{size} for {counted(len(vocab.tokens), 'token')}, so llama.cpp refuses the file"
    return Problem(vocab.file, (key,), message, fix=fix, advice=CONVERT_AGAIN, breaks=LLAMA_CPP)


def _fill(bundle: Bundle, key: str, length: int) -> Fix | None:
    vocab, source = gguf_vocab(bundle), source_of(bundle)
    lacking = range(length, len(vocab.tokens))
    if key == keys.TOKEN_TYPES:
        special = source.special if source else {}
        items = {i: _likely_type(vocab.tokens[i], i, special) for i in lacking}
        summary = f"Give {counted(len(items), 'token')} a type."
        return gguf_fix(
            summary, set_items(vocab, key, items), level=recommended_if(source is not None)
        )
    if not source or not (scores := source_scores(source, vocab)):
        return None
    edits = set_items(vocab, key, {i: _as_stored(vocab, scores[i]) for i in lacking})
    return gguf_fix(f"Give {counted(len(edits), 'token')} the source's score.", edits)


def _likely_type(token: str, index: int, special: dict[str, bool]) -> int:
    if token == placeholder(index):
        return int(TokenType.UNUSED)
    if token in BYTE_PIECES:
        return int(TokenType.BYTE)
    if token in special or (not special and MARKER.fullmatch(token)):
        return marker_type(token, special.get(token))
    return int(TokenType.NORMAL)


def _as_stored(vocab: Vocab, score: float) -> float:
    return int(score) if vocab.values[keys.SCORES].type_name == "i32[]" else score


def _pad(vocab: Vocab, spare: range) -> Fix:
    edits: list[Edit] = set_items(vocab, keys.TOKENS, {i: placeholder(i) for i in spare})
    for key, value in ((keys.TOKEN_TYPES, int(TokenType.UNUSED)), (keys.SCORES, -10_000)):
        if len(vocab.get(key, ())) >= spare.start:
            edits += set_items(vocab, key, dict.fromkeys(spare, value))
    summary = f"Add {counted(len(spare), 'unused token')}, one for each spare row."
    return gguf_fix(summary, edits, Aspect.SIZE)
