import re
from collections.abc import Iterator
from functools import partial

from tokmend.core.text import shared_length
from tokmend.rules import ANY_FORMAT, Bundle, Evidence, FixLevel, Problem, Severity, rule
from tokmend.rules.templates._editing import template_fix
from tokmend.rules.templates._usable import judged_chats, renders_of, under_switches
from tokmend.tokenizer.chat.cases import REPRS
from tokmend.tokenizer.chat.conversations import RETURNED, Feature
from tokmend.tokenizer.chat.editing import messages, repairs
from tokmend.tokenizer.chat.rendering import CallForm, Chat, Renderer

_CONTEXT = 40
_NULL = "a tool call's null content"
# What has one right form. Nobody can tell what a whole message should have been.
_REPAIRS = {
    "a tool call": repairs.write_objects_as_json,
    "the tools": repairs.write_objects_as_json,
    "a message's typed content": messages.accept_typed_content,
    _NULL: repairs.accept_null_content,
}


@rule(Severity.WARNING, FixLevel.RECOMMENDED, formats=ANY_FORMAT)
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
    Recommended: [edits the template](templates.md#how-an-edit-is-proved) to write objects as JSON,
    typed content as its text, and null as nothing. A whole message has no fix.
    """
    yield from under_switches(judged_chats(bundle), partial(_problem, bundle))


def _problem(bundle: Bundle, chat: Chat) -> Problem | None:
    renders = renders_of(bundle, chat)
    leaks: dict[str, Evidence] = {}
    for conversation, text in renders:
        for subject, pattern in REPRS.items():
            if found := pattern.search(text):
                leaks.setdefault(
                    subject, Evidence(f"a chat with {conversation.name}", _around(found))
                )
    has_calls = any(conversation.feature is Feature.CALLS for conversation, _ in renders)
    if has_calls and (found := _printed_null(chat.renderer)):
        leaks[_NULL] = Evidence('"content": null', _around(found))
    if not leaks:
        return None
    fix = template_fix(
        bundle,
        chat,
        list(dict.fromkeys(_REPAIRS[subject] for subject in leaks if subject in _REPAIRS)),
        title="Keep Python's notation out of the chat template's prompts",
        summary="Write these values as JSON or as text; no other chat changes.",
    )
    return Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template prints {next(iter(leaks))} in Python's notation",
        count=len(leaks),
        evidence=list(leaks.values()),
        fix=fix if leaks.keys() <= _REPAIRS.keys() else None,
        advice="Print objects with `| tojson`, and text with `content or ''`.",
    )


def _printed_null(renderer: Renderer) -> re.Match[str] | None:
    empty, null = (
        renderer.text_of(RETURNED, prompt=True, tools=True, form=CallForm(content=content))
        for content in ("", None)
    )
    printed = re.compile("None").search(null, shared_length(empty, null))
    return printed if empty and null.count("None") > empty.count("None") else None


def _around(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - _CONTEXT) : found.end() + _CONTEXT]
