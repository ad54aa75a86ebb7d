"""Replace the chat template."""

from collections.abc import Iterator

from tokmend.core.errors import RefusedError
from tokmend.core.folders import CHAT_TEMPLATE, TOKENIZER_CONFIG
from tokmend.core.text import counted, quote
from tokmend.jsonedit.edits import AppendItem, Edit, SetValue, WriteFile
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.conversations import ASKED
from tokmend.tokenizer.chat.rendering import default_chat
from tokmend.tokenizer.chat.templates import DEFAULT, KEY, all_templates, file_templates
from tokmend.tokenizer.operation import Aspect, Operation


def replace_template(text: str, bundle: Bundle) -> Operation | None:
    """None if every copy of the default template is this one already."""
    if not (edits := list(_edits(bundle, text))):
        return None
    others = dict.fromkeys(copy.name for copy in all_templates(bundle) if copy.name != DEFAULT)
    verb = "Replace" if default_chat(bundle) else "Add"
    return Operation(
        title=f"{verb} the chat template",
        summary=f"{verb} the chat template; chats render as it says, and other text keeps its ids.",
        edits=edits,
        may_change=Aspect.CHAT,
        prove=_prove,
        notes=[f"the template named {quote(name)} stays as it is" for name in others],
    )


def _edits(bundle: Bundle, text: str) -> Iterator[Edit]:
    copies = [copy for copy in all_templates(bundle) if copy.name == DEFAULT]
    for copy in copies:
        if copy.text != text and copy.path:
            yield SetValue(copy.file, copy.path, text)
        elif copy.text != text:
            yield WriteFile(copy.file, text.encode())
    # transformers reads no inline template beside a file, and no tokenizer reads a processor's.
    if file_templates(bundle) or not (copies or bundle.tokenizer_config.exists):
        if not bundle.has(CHAT_TEMPLATE):
            yield WriteFile(CHAT_TEMPLATE, text.encode())
    elif bundle.tokenizer_config.exists and not any(e.file == TOKENIZER_CONFIG for e in copies):
        yield _inline(bundle.tokenizer_config.get(KEY), text)


def _inline(present: object, text: str) -> Edit:
    if isinstance(present, list):
        return AppendItem(TOKENIZER_CONFIG, (KEY,), {"name": DEFAULT, "template": text})
    return SetValue(TOKENIZER_CONFIG, (KEY, DEFAULT) if isinstance(present, dict) else (KEY,), text)


def _prove(after: Bundle) -> Iterator[str]:
    chat = default_chat(after)
    assert chat
    if not (samples := chat.renderer.samples()):
        outcome = chat.renderer.chat(ASKED, prompt=True)
        reason = "it writes nothing" if isinstance(outcome, str) else outcome.reason
        raise RefusedError(f"the template renders no chat: {reason}")
    if not chat.renderer.shows_messages():
        example = quote(samples[0], 200)
        raise RefusedError(f"the template drops every message: a chat renders as {example}")
    yield f"It renders {counted(len(samples), 'sample chat')}, such as {quote(samples[0], 200)}."
