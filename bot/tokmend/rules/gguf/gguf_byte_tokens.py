from collections.abc import Iterator

from tokmend.rules import (
    ENCODE_FAILURE,
    Aspect,
    Bundle,
    Evidence,
    FixLevel,
    Problem,
    Severity,
    counted,
    rule,
)
from tokmend.rules.gguf._common import CONVERT_AGAIN, IDS_DIFFER, LLAMA_CPP, gguf_fix, set_keys
from tokmend.tokenizer.byte_tokens import POSSIBLE_BYTES, SYMBOLS
from tokmend.tokenizer.formats import working_pipeline
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.models import SPACE, byte_id
from tokmend.tokenizer.probes import STANDARD_TEXTS


@rule(Severity.ERROR, FixLevel.RECOMMENDED, formats=(Gguf,))
def gguf_byte_tokens(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF of the `llama` kind has no token for some bytes, or is really byte-level BPE.

    ## What it finds
    `tokenizer.ggml.model` is `llama`, and some byte has neither a token `<0xNN>` nor one of its
    own. That is also so when a byte-level BPE vocabulary was given this label.

    ## Who is hurt
    llama.cpp loads the file and encodes `Hello`, then aborts on the first text with such a byte.

    ## Example
    A converter replaced `<0x0A>` and its like by padding.

    ## Fix
    Unsafe: labels a byte-level vocabulary with merges `gpt2`. `gguf-tokens-differ` restores lost
    tokens from the source.
    """
    if (vocab := gguf_vocab(bundle)).model != "llama":
        return
    absent = [byte for byte in POSSIBLE_BYTES if byte_id(vocab, byte) is None and byte != ord(" ")]
    if not absent:
        return
    message, fix = f"there is no token for {counted(len(absent), 'byte')}", None
    if SYMBOLS[ord(" ")] in vocab.ids and SPACE not in vocab.ids:
        message = f'the vocabulary is byte-level BPE, but {keys.MODEL} is "llama"'
        if vocab.get(keys.MERGES):
            changes = Aspect.IDS | Aspect.DECODED | Aspect.FRAMING | Aspect.SETTINGS
            fix = gguf_fix(
                f'Set {keys.MODEL} to "gpt2".', set_keys(vocab, {keys.MODEL: "gpt2"}), changes
            )
    loaded = working_pipeline(bundle)
    results = (Evidence(text, loaded.ids_or_error(text)) for text in STANDARD_TEXTS if loaded)
    yield Problem(
        vocab.file,
        (keys.MODEL if "byte-level" in message else keys.TOKENS,),
        f"{message}, so llama.cpp aborts on some texts",
        evidence=[shown for shown in results if isinstance(shown.actual, str)][:1],
        fix=fix,
        advice=CONVERT_AGAIN,
        explains=[IDS_DIFFER, ENCODE_FAILURE, "gguf-flat-scores"],
        breaks=LLAMA_CPP,
    )
