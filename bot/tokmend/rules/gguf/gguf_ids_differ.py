from collections.abc import Iterator
from typing import Any

from tokmend.rules import Bundle, Evidence, FixLevel, Needs, Problem, Severity, counted, rule
from tokmend.rules.gguf._common import CONVERT_AGAIN, LLAMA_CPP, gguf_fix, set_keys
from tokmend.rules.gguf._source import (
    Source,
    compared_source,
    ordinary_texts,
    source_charsmap,
    source_merges,
    source_scores,
)
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import Vocab
from tokmend.tokenizer.probes import PLAIN_TEXTS


@rule(Severity.WARNING, FixLevel.RECOMMENDED, needs=Needs.BASE, formats=(Gguf,))
def gguf_ids_differ(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF gives texts other ids than its source.

    ## What it finds
    Probe texts and chats whose ids differ, and the key that causes it: a flag for spaces, the
    table of normalization, the scores or the merges. llama.cpp cannot express all that a source
    does, such as a space before the first piece only. So without such a key it is a note, unless
    plain English differs.

    ## Who is hurt
    The model reads other tokens than it was trained on, and its answers get worse.

    ## Example
    With `tokenizer.ggml.add_space_prefix` false, Phi-3 gets 10994 for `Hello` in place of 15043.

    ## Fix
    Unsafe: gives the key the value with which the ids agree.
    """
    if not (source := compared_source(bundle)):
        return
    vocab, texts = gguf_vocab(bundle), ordinary_texts(bundle)
    wrong = source.differences(vocab, texts)
    for key, value in _suspects(vocab, source) if wrong else ():
        left = source.differences(vocab.changed({key: value}), texts)
        if {shown.text for shown in left} < {shown.text for shown in wrong}:
            yield _caused_by(
                vocab, key, value, source, [shown for shown in wrong if shown not in left]
            )
            return
    is_plain = any(shown.text in PLAIN_TEXTS for shown in wrong)
    if source.pipeline:
        wrong += source.differences(vocab, chat_probe_texts(source.bundle))
    if wrong:
        yield Problem(
            vocab.file,
            (),
            f"llama.cpp gives {counted(len(wrong), 'probe text')} other ids than {source.name}",
            count=len(wrong),
            evidence=wrong[:3],
            advice=_advice(vocab, is_plain),
            severity=None if is_plain else Severity.NOTE,
        )


def _suspects(vocab: Vocab, source: Source) -> Iterator[tuple[str, Any]]:
    """Keys with the value that they might need."""
    if vocab.model in ("llama", "t5"):
        yield keys.ADD_SPACE_PREFIX, not vocab.adds_space_prefix
        if scores := source_scores(source, vocab):
            yield keys.SCORES, scores
    if vocab.model == "t5":
        yield keys.REMOVE_SPACES, not vocab.get(keys.REMOVE_SPACES)
        if charsmap := source_charsmap(source):
            yield keys.CHARSMAP, charsmap
    if vocab.model in keys.BPE_MODELS and (merges := source_merges(source)):
        yield keys.MERGES, merges


def _caused_by(
    vocab: Vocab, key: str, value: Any, source: Source, wrong: list[Evidence]
) -> Problem:
    is_flag = isinstance(value, bool)
    summary = f"Set {key} to {str(value).lower()}" if is_flag else f"Take {key} from the source"
    return Problem(
        vocab.file,
        (key,),
        f"{key} makes llama.cpp give {counted(len(wrong), 'probe text')} other ids than "
        f"{source.name}{source.staleness}",
        count=len(wrong),
        evidence=wrong[:3],
        fix=gguf_fix(f"{summary}, so that the ids agree.", set_keys(vocab, {key: value})),
        alters=LLAMA_CPP,
    )


def _advice(vocab: Vocab, is_plain: bool) -> str:
    if not is_plain:
        return "No key of GGUF changes this; try such texts with `tokmend encode`."
    if vocab.model == "bert":
        return f"llama.cpp lower-cases text; builds after 9222 obey {keys.LOWERCASE}."
    return CONVERT_AGAIN
