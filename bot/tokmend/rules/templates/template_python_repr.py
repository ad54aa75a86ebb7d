import re
from collections.abc import Iterator

from tokmend.core.text import shared_length
from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Problem, Severity, rule
from tokmend.rules.templates._usable import rendered_chats
from tokmend.tokenizer.chat.conversations import CALL, RETURNED, TOOL_NAME, Feature
from tokmend.tokenizer.chat.rendering import CallForm, Renderer
from tokmend.tokenizer.chat.sandbox import Failure

# What Python's repr makes of the values in the conversations.
_REPRS = {
    "a message": re.compile(r"\{'role': '(system|user|assistant|tool)', 'content'"),
    "a message's typed content": re.compile(r"\{'type': '(text|image)'"),
    "a tool call": re.compile(rf"\{{'habitat': '{CALL.habitat}'"),
    "the tools": re.compile(rf"\{{'name': '{TOOL_NAME}', 'description'|\{{'habitat': \{{'type'"),
    "a Python object": re.compile(r"<(generator object|(built-in|bound) method) |dict_items\("),
}
_CONTEXT = 40


@rule(Severity.WARNING, formats=ANY_FORMAT)
def template_python_repr(bundle: Bundle) -> Iterator[Problem]:
    """The chat template prints a Python value instead of text or JSON.

    ## What it finds
    A message, typed content, a tool call's arguments or the tools in Python's notation, or `None`
    for the null content of a tool call. Only what the template mentions is tried.

    ## Who is hurt
    The model reads single quotes and `None`, learns to write them, and its calls do not parse.
    Servers whose Jinja is not Python's print something else, so they give it yet another prompt.

    ## Example
    ```jinja
    <tool_call>{{ call.function.arguments }}</tool_call>
    ```

    ## Fix
    None: the model may have been trained on this text. Usually the value lacks `| tojson`.
    """
    for chat, texts in rendered_chats(bundle):
        leaks = {
            subject: Evidence(f"a chat with {conversation.name}", _around(found))
            for conversation, text in reversed(texts)
            for subject, pattern in _REPRS.items()
            if (found := pattern.search(text))
        }
        if any(each.feature is Feature.CALLS for each, _ in texts) and (
            found := _printed_null(chat.renderer)
        ):
            leaks["a tool call's null content"] = Evidence('"content": null', _around(found))
        if leaks:
            yield Problem(
                chat.template.file,
                chat.template.path,
                f"the chat template prints {next(iter(leaks))} in Python's notation",
                count=len(leaks),
                evidence=list(leaks.values()),
                advice="Print objects with `| tojson`, and text with `content or ''`.",
            )


def _printed_null(renderer: Renderer) -> re.Match[str] | None:
    empty, null = (
        renderer.chat(RETURNED, prompt=True, tools=True, form=CallForm(content=content))
        for content in ("", None)
    )
    if isinstance(empty, Failure) or isinstance(null, Failure):
        return None
    printed = re.compile("None").search(null, shared_length(empty, null))
    return printed if null.count("None") > empty.count("None") else None


def _around(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - _CONTEXT) : found.end() + _CONTEXT]
