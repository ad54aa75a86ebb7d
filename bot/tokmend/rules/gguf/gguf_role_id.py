from collections.abc import Iterator
from contextlib import suppress

from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    Severity,
    UnreadableError,
    quote,
    recommended_if,
    rule,
)
from tokmend.rules.gguf._common import LLAMA_CPP, gguf_fix, set_keys
from tokmend.rules.gguf._source import source_of
from tokmend.tokenizer.chat.markers import turn_end
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import Vocab

_USUAL_TOKENS = {
    "bos": "<|begin_of_text|> <s> <bos> <|startoftext|> <｜begin▁of▁sentence｜> <BOS_TOKEN> [CLS]",
    "eos": "<|end_of_text|> <|endoftext|> </s> <eos> <｜end▁of▁sentence｜> [EOS]",
}
_ANYTHING = Aspect.FRAMING | Aspect.SETTINGS | Aspect.CHAT | Aspect.DECODED | Aspect.IDS


@rule(Severity.ERROR, FixLevel.SAFE, formats=(Gguf,))
def gguf_role_id(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF's id for EOS, BOS or another role is missing, out of range or mistyped.

    ## What it finds
    An id that is not stored as u32, or is no token's. A missing EOS, and a missing BOS that is
    added to texts or that the template writes. It is a warning where llama.cpp's default is a
    special token, and a note for roles such as padding.

    ## Who is hurt
    llama.cpp refuses a mistyped id. For a missing one it takes a default, which for BPE is 11:
    an ordinary character then ends generation, or starts every text.

    ## Example
    Without `tokenizer.ggml.eos_token_id`, GPT-2 stops at its first comma.

    ## Fix
    Safe: stores a valid id as u32. Unsafe: sets the source's token or, without a source, the end
    of a turn or the token that usually has the role. A BOS that cannot be named is no longer added.
    """
    if not (vocab := gguf_vocab(bundle)).model:
        return
    for role, key in keys.ROLE_KEYS.items():
        declared = vocab.declared_id(role)
        if vocab.is_mistyped(key):
            yield _mistyped(bundle, vocab, role)
        elif declared is None and (key in vocab.values or _is_needed(vocab, role)):
            yield _absent(bundle, vocab, role)


def _is_needed(vocab: Vocab, role: str) -> bool:
    has_default = (
        vocab.model not in keys.BPE_MODELS and vocab.role_id(role) in vocab.matched.values()
    )
    if role == "bos" and not has_default:
        return vocab.adds_bos or any("bos_token" in text for text in vocab.templates.values())
    return role == "eos" and vocab.model != "bert"


def _mistyped(bundle: Bundle, vocab: Vocab, role: str) -> Problem:
    key, declared = keys.ROLE_KEYS[role], vocab.declared_id(role)
    fix = gguf_fix(
        f"Store {key} as u32.", set_keys(vocab, {key: declared}), Aspect.NOTHING, FixLevel.SAFE
    )
    return Problem(
        vocab.file,
        (key,),
        f"{key} is stored as {vocab.values[key].type_name}, not as u32, "
        "so llama.cpp refuses the file",
        fix=_fix(bundle, vocab, role) if declared is None else fix,
        advice="Store the token's id as u32.",
        breaks=LLAMA_CPP,
    )


def _absent(bundle: Bundle, vocab: Vocab, role: str) -> Problem:
    key, used = keys.ROLE_KEYS[role], vocab.role_id(role)
    state = f"{vocab.get(key)}, which is no token's id" if key in vocab.values else "missing"
    effect = "has none" if used is None else f"takes {used}, {quote(vocab.tokens[used])}"
    evidence = []
    if role != "eos" and not (role == "bos" and _is_needed(vocab, role)):
        severity = Severity.WARNING if role in ("bos", "eot", "eom") else Severity.NOTE
    elif vocab.model in keys.BPE_MODELS or used not in vocab.matched.values():
        severity = Severity.WARNING if used is None else Severity.ERROR
        if used is not None:
            action = "ends generation" if role == "eos" else "starts a text"
            evidence = [Evidence(vocab.tokens[used], action, "is an ordinary token")]
    else:
        severity = Severity.WARNING
    return Problem(
        vocab.file,
        (key,),
        f"{key} is {state}, so llama.cpp {effect}",
        evidence=evidence if used not in vocab.matched.values() else [],
        fix=_fix(bundle, vocab, role),
        advice=f"Set it to the id of the model's {role.upper()} token.",
        severity=severity,
        alters=LLAMA_CPP,
    )


def _fix(bundle: Bundle, vocab: Vocab, role: str) -> Fix | None:
    key = keys.ROLE_KEYS[role]
    if token := next(filter(vocab.ids.__contains__, _candidates(bundle, vocab, role)), None):
        summary = f"Set {key} to {vocab.ids[token]}, {quote(token)}."
        edits, is_known = set_keys(vocab, {key: vocab.ids[token]}), source_of(bundle) is not None
        return gguf_fix(summary, edits, _ANYTHING, level=recommended_if(is_known))
    if role == "bos" and vocab.adds_bos and key not in vocab.values:
        summary = f"Set {keys.ADD_BOS} to false, so that no text starts with a stray token."
        return gguf_fix(
            summary, set_keys(vocab, {keys.ADD_BOS: False}), _ANYTHING, level=FixLevel.UNSAFE
        )
    return None


def _candidates(bundle: Bundle, vocab: Vocab, role: str) -> Iterator[str]:
    with suppress(UnreadableError):
        if source := source_of(bundle):
            yield effective_roles(source.bundle).get(f"{role}_token", "")
        if role in ("eos", "eot") and (end := turn_end(bundle)):
            yield end.token
    yield from filter(vocab.matched.__contains__, _USUAL_TOKENS.get(role, "").split())
