from collections.abc import Iterator

from tokmend.rules import (
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Needs,
    Problem,
    Severity,
    counted,
    quote,
    rule,
    token_table,
)
from tokmend.rules.gguf._common import (
    CONVERT_AGAIN,
    IDS_DIFFER,
    LLAMA_CPP,
    gguf_fix,
    marker_type,
    set_items,
)
from tokmend.rules.gguf._source import Source, compared_source
from tokmend.tokenizer.byte_tokens import BYTE_PIECES
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.models import SPACE
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab, placeholder


@rule(Severity.ERROR, FixLevel.RECOMMENDED, needs=Needs.BASE, formats=(Gguf,))
def gguf_tokens_differ(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF has another token than its source at some id.

    ## What it finds
    An id at which the source has a token, and the GGUF has padding such as `[PAD32001]`, a
    duplicate or another token. It is an error when the chat template writes a lost token, and a
    warning otherwise.

    ## Who is hurt
    Text that holds the token gets other ids than the model was trained with.

    ## Example
    The converter did not read tokenizer.json's added tokens, so `<|im_start|>` became padding.

    ## Fix
    Unsafe: puts the source's tokens in the place of padding and duplicates. A token that was
    renamed stays, since the template may use its new name.
    """
    if not (source := compared_source(bundle)):
        return
    vocab, own = gguf_vocab(bundle), token_table(bundle)
    differing = {
        index: wanted
        for index in range(min(source.table.max_id + 1, len(vocab.tokens)))
        if (wanted := source.table.token_of(index)) and wanted != (given := own.token_of(index))
        # Converters write the spaces of added tokens in either way.
        if _plain(wanted) != _plain(given or "")
    }
    if not differing:
        return
    repeated = {token for i, token in enumerate(vocab.tokens) if vocab.ids[token] != i}
    lost = {i: token for i, token in differing.items() if _is_vacant(vocab, repeated, i, token)}
    chats = " ".join(chat_probe_texts(bundle))
    written = [index for index, token in lost.items() if token in source.special and token in chats]
    shown = list(dict.fromkeys([*written, *lost, *differing]))
    others = f", and so for {counted(len(shown) - 1, 'other id')}" if shown[1:] else ""
    yield Problem(
        vocab.file,
        (keys.TOKENS, shown[0]),
        f"id {shown[0]} is {quote(vocab.tokens[shown[0]])}, but {quote(differing[shown[0]])} "
        f"in {source.name}{others}{source.staleness}",
        count=len(shown),
        evidence=[Evidence(f"id {i}", vocab.tokens[i], differing[i]) for i in shown[:3]],
        fix=_restore(vocab, source, lost) if lost else None,
        advice=CONVERT_AGAIN,
        severity=None if written else Severity.WARNING,
        explains=[
            *([IDS_DIFFER] if written or lost else []),
            *(["template-marker-split"] if written else []),
        ],
        alters=LLAMA_CPP,
    )


def _plain(token: str) -> str:
    return token.replace(SPACE, " ").strip(" ")


def _is_vacant(vocab: Vocab, repeated: set[str], index: int, wanted: str) -> bool:
    token = vocab.tokens[index]
    return wanted not in vocab.ids and (token == placeholder(index) or token in repeated)


def _restore(vocab: Vocab, source: Source, lost: dict[int, str]) -> Fix:
    def kind(token: str) -> int:
        if token in source.special:
            return marker_type(token, source.special[token])
        return int(TokenType.BYTE if token in BYTE_PIECES else TokenType.NORMAL)

    def spelt(token: str) -> str:
        if vocab.model != "bert" or token in source.special:
            return token
        return token[2:] if token.startswith("##") else SPACE + token

    edits = set_items(vocab, keys.TOKENS, {index: spelt(token) for index, token in lost.items()})
    typed = len(vocab.get(keys.TOKEN_TYPES, ()))
    edits += set_items(vocab, keys.TOKEN_TYPES, {i: kind(lost[i]) for i in lost if i < typed})
    return gguf_fix(f"Restore {counted(len(lost), 'token')} from the source.", edits)
