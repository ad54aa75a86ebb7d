"""The templates that the rules on rendered chats judge, and their switches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from tokmend.rules import Bundle, Problem, Severity, UnreadableError
from tokmend.tokenizer.chat.conversations import ASKED, Conversation
from tokmend.tokenizer.chat.rendering import (
    Chat,
    default_chat,
    describe_setting,
    processor_chats,
    tool_chat,
)
from tokmend.tokenizer.chat.sandbox import Cause, Failure

Renders = list[tuple[Conversation, str]]


def usable_chat(bundle: Bundle) -> Chat | None:
    """Return the default template, if any. One that cannot render skips the rule."""
    chat = default_chat(bundle)
    if chat and not chat.renderer.samples():
        failure = chat.renderer.chat(ASKED, prompt=True)
        is_broken = isinstance(failure, Failure) and failure.cause is not Cause.REFUSAL
        if is_broken and not chat.renderer.text_of(ASKED, prompt=True, tools=True):
            raise UnreadableError("the chat template does not render")
    return chat


def usable_chats(bundle: Bundle) -> list[Chat]:
    """Return the default template, and then a processor's if that is another."""
    by_text: dict[str, Chat] = {}
    for chat in filter(None, (usable_chat(bundle), *processor_chats(bundle))):
        by_text.setdefault(chat.template.text, chat)
    return list(by_text.values())


def judged_chats(bundle: Bundle) -> list[Chat]:
    """Return those, and the template for chats with tools if there is one."""
    return [*usable_chats(bundle), *filter(None, [_own_tool_chat(bundle)])]


def renders_of(bundle: Bundle, chat: Chat) -> Renders:
    """Render the conversations that a template gets and claims to support."""
    for_tools = _own_tool_chat(bundle)
    return [
        (conversation, text)
        for conversation, text in chat.renderer.claimed()
        if isinstance(text, str)
        if not for_tools or bool(conversation.tools) == (chat.template == for_tools.template)
    ]


def under_switches(
    chats: Iterable[Chat], judge: Callable[[Chat], Problem | None]
) -> Iterator[Problem]:
    """Yield one problem a template: under its defaults, or else under a value of a switch.

    A switch wins only where it shows more than a note.
    """
    for chat in chats:
        worst = judge(chat)
        is_settled = worst and worst.severity is not Severity.NOTE
        for variant in () if is_settled else chat.renderer.variants[1:]:
            problem = judge(Chat(chat.template, variant))
            if problem and (not worst or problem.severity is not Severity.NOTE):
                message = f"with {describe_setting(variant.setting)}, {problem.message}"
                worst = replace(problem, message=message)
                if problem.severity is not Severity.NOTE:
                    break
        if worst:
            yield worst


def _own_tool_chat(bundle: Bundle) -> Chat | None:
    chat = tool_chat(bundle)
    return chat if chat != default_chat(bundle) else None
