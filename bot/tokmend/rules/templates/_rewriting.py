"""Add to a chat template's text, in every file that holds it."""

from collections.abc import Iterator
from dataclasses import replace

from tokmend.jsonedit.edits import Splice
from tokmend.rules import Bundle, Edit, SetValue
from tokmend.tokenizer.chat.rendering import Chat, Renderer, chat_with
from tokmend.tokenizer.chat.templates import ChatTemplate, all_templates

# Pieces of text, by the offset in the template at which they go.
Insertions = dict[int, str]


def body(text: str) -> str:
    """Without the one final line break, which Jinja drops."""
    return text.removesuffix("\n").removesuffix("\r")


def inserted(text: str, insertions: Insertions) -> str:
    for offset in sorted(insertions, reverse=True):
        text = text[:offset] + insertions[offset] + text[offset:]
    return text


def rewritten(bundle: Bundle, chat: Chat, insertions: Insertions) -> Renderer:
    text = inserted(chat.template.text, insertions)
    return chat_with(bundle, replace(chat.template, text=text)).renderer


def edits_to_copies(
    bundle: Bundle, template: ChatTemplate, insertions: Insertions
) -> Iterator[Edit]:
    for copy in all_templates(bundle):
        if copy.name != template.name or body(copy.text) != body(template.text):
            continue
        if copy.path:
            yield SetValue(copy.file, copy.path, inserted(copy.text, insertions))
            continue
        for offset, text in insertions.items():
            start = len(copy.text[:offset].encode())
            yield Splice(copy.file, start, start, text.encode())
