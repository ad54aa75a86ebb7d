"""The templates that the rules on rendered chats judge."""

from collections.abc import Iterator

from tokmend.rules import Bundle, UnreadableError
from tokmend.tokenizer.chat.conversations import ASKED, Conversation
from tokmend.tokenizer.chat.rendering import Chat, default_chat, processor_chat, tool_chat
from tokmend.tokenizer.chat.sandbox import Cause, Failure


def usable_chat(bundle: Bundle) -> Chat | None:
    """None without a template. One that cannot render skips the rule rather than passing it."""
    chat = default_chat(bundle)
    if chat and not chat.renderer.samples():
        failure = chat.renderer.chat(ASKED, prompt=True)
        is_broken = isinstance(failure, Failure) and failure.cause is not Cause.REFUSAL
        if is_broken and not chat.renderer.text_of(ASKED, prompt=True, tools=True):
            raise UnreadableError("the chat template does not render")
    return chat


def usable_chats(bundle: Bundle) -> list[Chat]:
    """The default template, and the processor's if that is another."""
    chats = filter(None, (processor_chat(bundle), usable_chat(bundle)))
    return list({chat.template.text: chat for chat in chats}.values())[::-1]


def rendered_chats(bundle: Bundle) -> Iterator[tuple[Chat, list[tuple[Conversation, str]]]]:
    """Each template, with what it makes of the conversations that it gets and claims."""
    chats, with_tools = usable_chats(bundle), tool_chat(bundle)
    own = with_tools if with_tools and with_tools != default_chat(bundle) else None
    for chat in (*chats, *filter(None, [own])):
        texts = [
            (conversation, text)
            for conversation, text in chat.renderer.claimed()
            if isinstance(text, str) and (not own or conversation.tools == (chat is own))
        ]
        yield chat, texts
