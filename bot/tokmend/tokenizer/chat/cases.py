"""Every call of `apply_chat_template` on which a template's features and edits are judged."""

import ast
import html
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tokmend.tokenizer.chat.conversations import (
    AWKWARD_CALL,
    CALL,
    CONVERSATIONS,
    TOOL_NAME,
    UNUSUAL_CONVERSATIONS,
    Conversation,
    Tools,
    Turns,
)
from tokmend.tokenizer.chat.rendering import CALL_FORMS, CallForm, Renderer, describe_setting
from tokmend.tokenizer.chat.sandbox import Failure

# What Python's repr makes of the values in the conversations.
REPRS = {
    "a message": re.compile(r"\{'role': '(system|developer|user|assistant|tool)', 'content'"),
    "a message's typed content": re.compile(r"\{'type': '(text|image)'"),
    "a tool call": re.compile(rf"\{{'habitat': '(it.{{0,30}})?({CALL.habitat}|Shetland)'"),
    "the tools": re.compile(rf"\{{'name': '{TOOL_NAME}', '|\{{'habitat': \{{'type'"),
    "a Python object": re.compile(r"<(generator object|(built-in|bound) method) |dict_items\("),
}
_FORMS = (*CALL_FORMS, CallForm(content="absent"))


@dataclass(frozen=True)
class Case:
    """One chat, as one caller sends it to the template of `renderer`."""

    renderer: Renderer
    # Completes "a chat with ...".
    name: str
    turns: Turns
    prompt: bool
    tools: Tools = False
    form: CallForm = CALL_FORMS[0]

    @classmethod
    def of(cls, renderer: Renderer, conversation: Conversation) -> "Case":
        """Return the conversation in the form that suits the template."""
        name, _, turns, _ = conversation
        form = renderer.call_form if any(turn.calls for turn in turns) else CallForm()
        return cls(renderer, name, turns, conversation.prompt, conversation.tools, form)

    @cached_property
    def variables(self) -> dict[str, Any]:
        return self.renderer.variables(
            self.turns, prompt=self.prompt, tools=self.tools, form=self.form
        )

    @property
    def rendered(self) -> str | Failure:
        return self.renderer.chat(self.turns, prompt=self.prompt, tools=self.tools, form=self.form)

    @property
    def text(self) -> str:
        """The rendered chat; empty if the template fails on it."""
        return rendered if isinstance(rendered := self.rendered, str) else ""

    @property
    def has_calls(self) -> bool:
        return any(turn.calls for turn in self.turns)

    @property
    def has_empty_message(self) -> bool:
        return any(not turn.text for turn in self.turns)

    @property
    def key(self) -> object:
        """What the template is given. Two cases with one key differ only in name."""
        arguments = self.form.arguments if self.has_calls else "object"
        content = self.form.content if self.has_empty_message else ""
        return self.renderer.setting, self.turns, self.prompt, self.tools, arguments, content

    def up_to(self, end: int, *, prompt: bool) -> "Case":
        """Return the same chat with only its first `end` turns."""
        return replace(self, turns=self.turns[:end], prompt=prompt)

    def with_form(self, **changes: Any) -> "Case":
        return replace(self, form=self.form._replace(**changes))

    def __str__(self) -> str:
        details = [describe_setting(self.renderer.setting)] if self.renderer.setting else []
        if self.has_calls and self.form.arguments == "string":
            details.append("arguments as a string")
        if self.has_empty_message and self.form.content != "":
            details.append("null content" if self.form.content is None else "no content")
        return f"a chat with {self.name}" + (f" ({', '.join(details)})" if details else "")


def every_case(renderer: Renderer) -> Iterator[Case]:
    """Yield each conversation under each switch, in each form, with and without a prompt."""
    for variant in renderer.variants:
        for conversation in (*CONVERSATIONS, *UNUSUAL_CONVERSATIONS):
            usual = Case.of(variant, conversation)
            yield usual
            yield replace(usual, prompt=not usual.prompt)
            forms = (replace(usual, form=form) for form in _FORMS)
            yield from {case.key: case for case in forms if case.key != usual.key}.values()


def claimed_cases(renderer: Renderer) -> Iterator[Case]:
    """Yield the conversations that the template claims to support, in the form that suits it."""
    for conversation in CONVERSATIONS:
        if renderer.claims(conversation.feature):
            yield Case.of(renderer, conversation)


def mishandles_null(case: Case) -> bool:
    """Tell whether a chat fails on its null content, or spells it out, and is fine with ""."""
    plain = case.with_form(content="").text
    spelt = any(case.text.count(word) > plain.count(word) for word in ("None", "null"))
    return bool(plain) and (not case.text or spelt)


def garbles_argument(text: str, plain: str) -> bool:
    """Tell whether the awkward call in `text` does not parse back. `plain` has the plain call."""
    start, value = plain.find(CALL.habitat), AWKWARD_CALL.arguments["habitat"]
    if start < 1 or text[:start] != plain[:start] or CALL.habitat not in text:
        return False
    end = text.index(CALL.habitat) + len(CALL.habitat)
    quote, written = plain[start - 1], text[start:end]
    if quote not in "'\"" or plain[start + len(CALL.habitat) :][:1] != quote:
        # Without quotes, a format has delimiters of its own, and may or may not escape.
        return False
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if ast.literal_eval(quote + written + quote) == value:
            return False
    return quote in written or html.unescape(written) != value


def shows(text: str, turns: Turns) -> bool:
    """Tell whether a rendered chat holds every message and call, and no Python value."""
    folded = text.lower()
    is_whole = all(part.lower() in folded for turn in turns for part in turn.texts)
    return bool(text) and is_whole and not printed_values(text)


def printed_values(text: str) -> set[str]:
    """Name what a rendered chat holds in Python's notation."""
    return {subject for subject, pattern in REPRS.items() if pattern.search(text)}
