from collections.abc import Iterator

from tokmend.rules import Bundle, FixLevel, Problem, Severity, counted, quote, rule
from tokmend.rules.gguf._common import (
    IDS_DIFFER,
    LLAMA_CPP,
    MARKER,
    gguf_fix,
    marker_type,
    predicted,
    set_items,
    set_keys,
)
from tokmend.rules.gguf._source import source_of
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import TokenType

_MOST_JUDGED = 2000


@rule(Severity.ERROR, FixLevel.RECOMMENDED, formats=(Gguf,))
def gguf_token_type(bundle: Bundle) -> Iterator[Problem]:
    """A marker is in a GGUF's vocabulary, but is typed so that text never matches it.

    ## What it finds
    A token of the type normal or unused that the chat template writes, and that does not encode
    to its id. It is a warning when sample chats do not show the token, or only the source calls it
    special. User-defined tokens such as `<think>` match as they are, and so do the well-known
    ends of a turn.

    ## Who is hurt
    Every prompt holds the marker's letters in place of the marker. Nothing warns.

    ## Example
    `<|im_start|>` has type 1, and encodes to seven ids.

    ## Fix
    Unsafe: makes the tokens control tokens, or user-defined where clients need to see them.
    """
    vocab, loaded, source = gguf_vocab(bundle), pipeline(bundle), source_of(bundle)
    chats = " ".join(chat_probe_texts(bundle))
    special = source.special if source else {}
    written = MARKER.findall(" ".join([chats, *vocab.templates.values()]))
    named = [token for token in special if special[token] or token in chats]
    mistyped = {
        token: index
        for token in (*written, *named)
        if (index := vocab.ids.get(token)) is not None and token.strip()
        if vocab.types[index] == TokenType.NORMAL
        or (vocab.types[index] == TokenType.UNUSED and token in written)
    }
    split = []
    for token in [token for token in mistyped if token not in vocab.matched][:_MOST_JUDGED]:
        ids = loaded.encode(token, special=False) if loaded else None
        if ids is None or mistyped[token] not in ids:
            split.append(predicted(token, ids or "several ids", (mistyped[token],)))
    if not split:
        return
    # Those that llama.cpp rescues by their text are mended too, for the file's other readers.
    retyped = [*(shown.text for shown in split), *filter(vocab.matched.__contains__, mistyped)]
    types = {mistyped[token]: marker_type(token, special.get(token)) for token in retyped}
    if keys.TOKEN_TYPES in vocab.values:
        edits = set_items(vocab, keys.TOKEN_TYPES, types)
    else:
        edits = set_keys(
            vocab, {keys.TOKEN_TYPES: [types.get(i, 1) for i in range(len(vocab.tokens))]}
        )
    first = split[0].text
    others = f", like {counted(len(split) - 1, 'other')}" if split[1:] else ""
    yield Problem(
        vocab.file,
        (keys.TOKEN_TYPES, mistyped[first]),
        f"the marker {quote(first)} is typed as ordinary text, so it is split{others}",
        count=len(split),
        evidence=split,
        fix=gguf_fix(f"Type {counted(len(types), 'marker')} so that each is one id.", edits),
        severity=None if any(shown.text in chats for shown in split) else Severity.WARNING,
        explains=["template-marker-split", IDS_DIFFER],
        alters=LLAMA_CPP,
    )
