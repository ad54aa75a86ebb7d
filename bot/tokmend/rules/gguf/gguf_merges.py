from collections.abc import Iterator

from tokmend.rules import Bundle, FixLevel, Problem, Severity, counted, rule
from tokmend.rules.gguf._common import (
    CONVERT_AGAIN,
    IDS_DIFFER,
    LLAMA_CPP,
    MARKER,
    gguf_fix,
    predicted,
    set_keys,
)
from tokmend.rules.gguf._source import source_merges, source_of
from tokmend.tokenizer.byte_tokens import from_symbols
from tokmend.tokenizer.formats import working_pipeline
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab

# Sound vocabularies have a few tokens that were added without merges.
_MOST_UNMADE = 0.05


@rule(Severity.ERROR, FixLevel.RECOMMENDED, formats=(Gguf,))
def gguf_merges(bundle: Bundle) -> Iterator[Problem]:
    """A BPE GGUF has no merges, or far too few.

    ## What it finds
    `tokenizer.ggml.merges` is missing, or no merge makes over 5% of the ordinary tokens. Under
    half is a warning. The `llama` model and the `kimi-k2` pre-tokenizer need no merges, and a
    file that has its source's merges is left alone.

    ## Who is hurt
    llama.cpp refuses a file without merges. With too few, it cuts nearly every word into small
    pieces, and nothing warns.

    ## Example
    A converter kept only the first tenth of the list.

    ## Fix
    Unsafe: copies the source's merges.
    """
    if (vocab := gguf_vocab(bundle)).model not in keys.BPE_MODELS:
        return
    if vocab.pre_name == "kimi-k2" or vocab.is_mistyped(keys.MERGES):
        return
    unmade, missing = _unmade(vocab), keys.MERGES not in vocab.values
    if not missing and len(unmade) <= _MOST_UNMADE * len(vocab.tokens):
        return
    right = source_merges(source) if (source := source_of(bundle)) else None
    if right and right == vocab.get(keys.MERGES):
        return
    evidence = []
    if loaded := working_pipeline(bundle):
        for index in unmade[:3]:
            text = from_symbols(vocab.tokens[index]).decode(errors="replace")
            evidence.append(predicted(text, loaded.ids_or_error(text), (index,)))
    summary = f"Copy the source's {counted(len(right or ()), 'merge')}."
    yield Problem(
        vocab.file,
        (keys.MERGES,),
        f"{keys.MERGES} is missing, so llama.cpp refuses the file"
        if missing
        else f"no merge makes {len(unmade):,} of the {counted(len(vocab.tokens), 'token')}",
        evidence=[shown for shown in evidence if shown.actual != shown.expected],
        fix=gguf_fix(summary, set_keys(vocab, {keys.MERGES: right})) if right else None,
        advice=CONVERT_AGAIN,
        severity=None if missing or 2 * len(unmade) > len(vocab.tokens) else Severity.WARNING,
        explains=[IDS_DIFFER, "gguf-pre-tokenizer"],
        breaks=LLAMA_CPP if missing else (),
        alters=() if missing else LLAMA_CPP,
    )


def _unmade(vocab: Vocab) -> list[int]:
    made = {merge[:1] + merge[1:].replace(" ", "", 1) for merge in vocab.get(keys.MERGES, ())}
    return [
        index
        for index, (token, kind) in enumerate(zip(vocab.tokens, vocab.types, strict=True))
        if token not in made and kind == TokenType.NORMAL and len(token) > 1
        if not MARKER.fullmatch(token)
    ]
