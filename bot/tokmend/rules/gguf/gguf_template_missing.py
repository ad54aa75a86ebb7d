import re
from collections.abc import Iterator

from tokmend.rules import Bundle, FixLevel, Problem, Severity, quote, rule
from tokmend.rules.gguf._source import copy_template, source_chat, source_of
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.extract import IS_EMBEDDER

_ENDS_A_TURN = re.compile(r"im_end|eot|turn|<\|end\|>|<\|return\|>", re.I)


@rule(Severity.WARNING, FixLevel.RECOMMENDED, formats=(Gguf,))
def gguf_template_missing(bundle: Bundle) -> Iterator[Problem]:
    """A chat model's GGUF has no chat template.

    ## What it finds
    No `tokenizer.chat_template`, though the source has a template or, without a source, EOS is a
    token that ends a turn. Base models and embedders need none.

    ## Who is hurt
    llama.cpp's server falls back on ChatML without a word, so the model loses its own format and
    its default system prompt.

    ## Example
    The model was converted by a llama.cpp that did not yet read chat_template.jinja.

    ## Fix
    Unsafe: copies the source's template.
    """
    if IS_EMBEDDER in (vocab := gguf_vocab(bundle)).values:
        return
    if any(text.strip() for text in vocab.templates.values()):
        return
    fix, eos = None, vocab.declared_id("eos")
    if (source := source_of(bundle)) and (chat := source_chat(source)):
        sign, fix = f"{source.name} has one", copy_template(vocab, chat, level=FixLevel.RECOMMENDED)
    elif not source and eos is not None and _ENDS_A_TURN.search(vocab.tokens[eos]):
        sign = f"its EOS, {quote(vocab.tokens[eos])}, is a chat model's"
    else:
        return
    yield Problem(
        vocab.file,
        (keys.CHAT_TEMPLATE,),
        f"the file has no chat template, though {sign}{source.staleness if source else ''}",
        fix=fix,
        advice="Give llama.cpp the model's template with `--chat-template-file`, or convert again.",
    )
