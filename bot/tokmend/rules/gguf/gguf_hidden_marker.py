from collections.abc import Iterator

from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    FixLevel,
    Problem,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.rules.gguf._common import gguf_fix, marker_type, set_items
from tokmend.tokenizer.chat.replies import parser_tokens
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import TokenType


@rule(Severity.WARNING, FixLevel.RECOMMENDED, formats=(Gguf,))
def gguf_hidden_marker(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF types a marker of tool calls or reasoning as a control token, so clients never see it.

    ## What it finds
    A control token that the chat template writes around a tool call or reasoning in an assistant's
    turn. Stop tokens are meant to be hidden. So are markers such as `<|channel|>` and
    `[TOOL_CALLS]`, which every converter types so, and which llama.cpp's own parsers ask for by id.

    ## Who is hurt
    Everyone who parses the model's output: llama.cpp leaves control tokens out of the text, so a
    tool call arrives without its tags.

    ## Example
    `<function` and `</function>` have type 3, and a call arrives as ` name="search">`.

    ## Fix
    Recommended: makes the tokens user-defined. No id changes.
    """
    vocab = gguf_vocab(bundle)
    hidden = {
        token: token_id
        for token in parser_tokens(bundle)
        if (token_id := vocab.ids.get(token)) is not None and token_id not in vocab.stop_ids
        if vocab.types[token_id] == TokenType.CONTROL and token.startswith("<")
        if marker_type(token, special=False) == TokenType.USER_DEFINED
    }
    if not hidden:
        return
    first, *others = hidden
    like = f", like {counted(len(others), 'other')}" if others else ""
    types = dict.fromkeys(hidden.values(), int(TokenType.USER_DEFINED))
    summary = f"Type {counted(len(hidden), 'marker')} as user-defined, so that output shows each."
    yield Problem(
        vocab.file,
        (keys.TOKEN_TYPES, hidden[first]),
        f"the marker {quote(first)} is a control token, so llama.cpp drops it from output{like}",
        count=len(hidden),
        evidence=[Evidence(first, "is left out of the output", "is in the output")],
        fix=gguf_fix(summary, set_items(vocab, keys.TOKEN_TYPES, types), Aspect.DECODED),
    )
