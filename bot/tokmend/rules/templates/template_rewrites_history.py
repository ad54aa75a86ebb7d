from collections.abc import Iterator

from tokmend.core.text import shared_length
from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Problem, Severity, rule
from tokmend.rules.templates._usable import rendered_chats
from tokmend.tokenizer.chat.conversations import Conversation
from tokmend.tokenizer.chat.rendering import Renderer
from tokmend.tokenizer.model_kind import may_write_text

_CONTEXT = 40


@rule(Severity.NOTE, formats=ANY_FORMAT)
def template_rewrites_history(bundle: Bundle) -> Iterator[Problem]:
    """A longer chat does not begin with the prompt of the shorter one.

    ## What it finds
    A template that renders earlier turns differently once the chat goes on. Many reasoning models
    do so on purpose, so it is a note.

    ## Who is hurt
    Servers cannot reuse their cache of the prompt, and trainers that mask the prompt by its length
    cut in the wrong place.

    ## Example
    The prompt ends with `<think>`, which the template leaves out of a finished turn.

    ## Fix
    None: the model may have been trained this way.
    """
    for chat, texts in rendered_chats(bundle):
        rewrites = (_rewrite(chat.renderer, *each) for each in texts)
        if (evidence := next(filter(None, rewrites), None)) and may_write_text(bundle):
            yield Problem(
                chat.template.file,
                chat.template.path,
                f"{evidence.text} does not begin with the prompt that the assistant answered",
                evidence=[evidence],
                advice="If that is not meant, render each turn the same whatever follows it.",
            )


def _rewrite(renderer: Renderer, conversation: Conversation, text: str) -> Evidence | None:
    turns = conversation.turns
    for end in (n for n, turn in enumerate(turns) if turn.role == "assistant"):
        # A last space belongs to the reply's first token.
        prompt = renderer.text_of(turns[:end], prompt=True, tools=conversation.tools).rstrip(" ")
        if not text.startswith(prompt):
            start = max(0, shared_length(text, prompt) - _CONTEXT)
            shown = slice(start, start + 3 * _CONTEXT)
            return Evidence(f"a chat with {conversation.name}", text[shown], prompt[shown])
    return None
