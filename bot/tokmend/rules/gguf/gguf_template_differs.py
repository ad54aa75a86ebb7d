from collections.abc import Iterator

from tokmend.core.text import shared_length, shorten
from tokmend.rules import Bundle, Evidence, FixLevel, Needs, Problem, Severity, recommended_if, rule
from tokmend.rules.gguf._source import Source, compared_source, copy_template, source_chat
from tokmend.tokenizer.chat.conversations import Feature
from tokmend.tokenizer.chat.rendering import Chat, chat_with, default_chat
from tokmend.tokenizer.chat.templates import all_templates
from tokmend.tokenizer.formats.gguf.adapter import Gguf, gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import Vocab


@rule(Severity.WARNING, FixLevel.RECOMMENDED, needs=Needs.BASE, formats=(Gguf,))
def gguf_template_differs(bundle: Bundle) -> Iterator[Problem]:
    """A GGUF's chat template renders a chat otherwise than its source's.

    ## What it finds
    A sample chat that the source's template renders, and the GGUF's renders differently or not at
    all. The finding says when the source has changed since, so that the quant is stale, and when
    the converter took a copy that transformers passes over. Quantizers edit templates on purpose,
    so it is a note when plain chats are alike and the quant is not stale. A leading BOS that
    llama.cpp adds by its flag is no difference.

    ## Who is hurt
    Users of the quant, who do not get the prompt that the model's author settled on.

    ## Example
    The author mended the system prompt a day after the quants were made.

    ## Fix
    Unsafe: copies the source's template.
    """
    if not (source := compared_source(bundle)) or not (theirs := source_chat(source)):
        return
    if not (ours := default_chat(bundle)) or ours.template.text == theirs.template.text:
        return
    if not (found := list(_differences(gguf_vocab(bundle), source, ours, theirs))):
        return
    matters = source.staleness or any(feature is Feature.TEXT for feature, _ in found)
    message = f"the chat template renders chats otherwise than that of {source.name}"
    copies = (copy for copy in all_templates(source.bundle) if copy.text == ours.template.text)
    if copy := next(copies, None):
        message += f"; it is the copy in its {copy.file}, which transformers passes over"
    vocab = gguf_vocab(bundle)
    yield Problem(
        vocab.file,
        ours.template.path,
        message + source.staleness,
        evidence=[evidence for _, evidence in found[:2]],
        fix=copy_template(vocab, theirs, level=recommended_if(not ours.renderer.samples())),
        severity=None if matters else Severity.NOTE,
    )


def _differences(
    vocab: Vocab, source: Source, ours: Chat, theirs: Chat
) -> Iterator[tuple[Feature, Evidence]]:
    # Both get the same special tokens, since other rules report those.
    own = chat_with(source.bundle, ours.template).renderer
    bos = "".join(vocab.tokens[token_id] for token_id in vocab.framing[0])
    for sample, wanted in theirs.renderer.claimed():
        given = own.chat(sample.turns, prompt=sample.prompt, tools=sample.tools)
        given = given if isinstance(given, str) else f"fails: {given.reason}"
        if isinstance(wanted, str) and wanted not in (given, bos + given):
            start = max(0, shared_length(given, wanted) - 30)
            shown = shorten(given[start:], 120), shorten(wanted[start:], 120)
            yield sample.feature, Evidence(f"a chat with {sample.name}", *shown)
