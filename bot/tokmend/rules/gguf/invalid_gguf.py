from collections.abc import Iterator

from tokmend.rules import Aspect, Bundle, FixLevel, Problem, Severity, quote, rule
from tokmend.rules.gguf._common import CONVERT_AGAIN, LLAMA_CPP, gguf_fix, set_keys
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, parsed_vocab
from tokmend.tokenizer.formats.gguf.encoder import can_encode
from tokmend.tokenizer.formats.gguf.vocab import Vocab
from tokmend.tokenizer.formats.wrong_formats import wrong_format


@rule(Severity.ERROR, FixLevel.SAFE, formats=(Gguf,))
def invalid_gguf(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF is damaged, or a tokenizer key is missing or has the wrong type.

    ## What it finds
    A file that is cut short, in its header or in its tensors, or has impossible counts.
    A tokenizer without `model` or `tokens`.
    A key that is not stored as the type that llama.cpp asks for. A `model` that llama.cpp did not
    know at build 9222 is a warning, since it may be newer.

    ## Who is hurt
    llama.cpp, and everything that is built on it, refuses the file.

    ## Example
    `tokenizer.ggml.add_bos_token` is stored as the integer 1.

    ## Fix
    Safe: stores a flag that is 0 or 1, or a list of numbers, with the right type.
    """
    file = main_format(bundle).file
    if wrong_format(bundle, file):
        return
    vocab = parsed_vocab(bundle)
    if isinstance(vocab, str):
        message, advice = f"the file is no valid GGUF: {vocab}", "Download or copy it again."
        yield Problem(file, (), message, advice=advice, breaks=LLAMA_CPP)
        return
    for key in filter(vocab.is_mistyped, vocab.values):
        if key not in keys.ROLE_KEYS.values():
            yield _mistyped(vocab, key)
    for key in (keys.MODEL, keys.TOKENS):
        if not vocab.get(key) and not vocab.is_mistyped(key):
            message = f"{key} is missing or empty, so llama.cpp refuses the file"
            yield Problem(vocab.file, (key,), message, advice=CONVERT_AGAIN, breaks=LLAMA_CPP)
    if vocab.model and vocab.model not in keys.MODELS:
        yield Problem(
            vocab.file,
            (keys.MODEL,),
            f"llama.cpp refuses the tokenizer model {quote(vocab.model)}, unless it is a new one",
            advice="Check the spelling, and try the file with `--runtime llama.cpp`.",
            severity=Severity.WARNING,
            breaks=LLAMA_CPP,
        )
    if vocab.model and not can_encode(vocab):
        kind = f"pre-tokenizer {quote(vocab.pre_name)}" if vocab.model == "gpt2" else "model"
        raise UnreadableError(f"tokmend does not encode with this GGUF's {kind}")


def _mistyped(vocab: Vocab, key: str) -> Problem:
    found, wanted, value = vocab.values[key].type_name, keys.KEY_TYPES[key][0], vocab.stored(key)
    right: object = None
    if wanted == "bool" and value in (0, 1):
        right = bool(value)
    elif isinstance(value, list | bytes) and value and found != "string[]":
        if key == keys.SCORES and all(abs(score) < 1e38 for score in value):
            right = list(map(float, value))
        elif key == keys.TOKEN_TYPES and all(kind in range(7) for kind in value):
            right = list(map(int, value))
    edits = set_keys(vocab, {key: right})
    fix = gguf_fix(f"Store {key} as {wanted}.", edits, Aspect.NOTHING, FixLevel.SAFE)
    return Problem(
        vocab.file,
        (key,),
        f"{key} is stored as {found}, not as {wanted}, so llama.cpp refuses the file",
        fix=None if right is None else fix,
        advice=CONVERT_AGAIN,
        breaks=LLAMA_CPP,
    )
