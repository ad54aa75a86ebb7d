"""What a folder's chat templates make of a conversation."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.chat.conversations import (
    ASKED,
    CALL,
    CONTINUED,
    CONVERSATIONS,
    INSTRUCTED,
    RETURNED,
    SAMPLE_CHATS,
    TOOL,
    TOOL_NAME,
    Conversation,
    Feature,
    Turn,
    Turns,
    asked_about,
)
from tokmend.tokenizer.chat.sandbox import Failure, program
from tokmend.tokenizer.chat.templates import (
    DEFAULT,
    TOOL_USE,
    ChatTemplate,
    processor_template,
    templates_in_use,
)
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.entries import token_entry
from tokmend.tokenizer.tokens import ROLES

_TOKEN_VARIABLE = re.compile(r"\b\w{1,40}_token\b")
# A template claims a feature by using one of these variables, keys or strings.
_CLAIMED_BY = {
    Feature.TOOLS: {"tools"},
    Feature.CALLS: {"tool_calls"},
    Feature.TYPED_CONTENT: {"text"},
    Feature.IMAGES: {"image", "image_url"},
    Feature.REASONING: {"reasoning_content", "reasoning", "thinking"},
}


class CallForm(NamedTuple):
    """How a caller writes a tool call. The defaults are what transformers documents."""

    arguments: Literal["object", "string"] = "object"
    # The content of a message that has only calls.
    content: Literal["", None] = ""


CALL_FORMS = (CallForm(), CallForm("string"), CallForm(content=None), CallForm("string", None))


class Renderer:
    """One template with one tokenizer's special tokens."""

    def __init__(self, text: str, tokens: dict[str, str]) -> None:
        self.text = text
        self.tokens = tokens
        self._rendered: dict[tuple[Turns, bool, bool, CallForm], str | Failure] = {}

    def chat(
        self,
        turns: Turns,
        *,
        prompt: bool = False,
        tools: bool = False,
        form: CallForm | None = None,
    ) -> str | Failure:
        """Render in the form that suits the template. `prompt` is `add_generation_prompt`."""
        form = form or (self._call_form if any(turn.calls for turn in turns) else CallForm())
        if (key := (turns, prompt, tools, form)) not in self._rendered:
            variables = self.variables(turns, prompt=prompt, tools=tools, form=form)
            self._rendered[key] = program(self.text).render(variables)
        return self._rendered[key]

    def text_of(self, turns: Turns, *, prompt: bool = False, tools: bool = False) -> str:
        """Empty if the template fails on this chat."""
        rendered = self.chat(turns, prompt=prompt, tools=tools)
        return rendered if isinstance(rendered, str) else ""

    def variables(
        self, turns: Turns, *, prompt: bool, tools: bool, form: CallForm | None = None
    ) -> dict[str, Any]:
        """What transformers gives a template for this chat."""
        form = form or self._call_form
        return self._variables(turns, self._roles_in_parts, form) | {
            "add_generation_prompt": prompt,
            "tools": [TOOL] if tools else None,
        }

    def samples(self) -> tuple[str, ...]:
        """The sample chats that render."""
        texts = (self.text_of(turns, prompt=prompt) for turns, prompt in SAMPLE_CHATS)
        return tuple(dict.fromkeys(filter(None, texts)))

    def shows_messages(self) -> bool:
        """Whether a chat shows any message's text, or a recording to transcribe."""
        samples = " ".join(self.samples()).lower()
        if any(turn.text.lower() in samples for turn in INSTRUCTED):
            return True
        recorded = self.text_of(asked_about("audio"), prompt=True)
        return recorded not in ("", self.text_of(ASKED, prompt=True))

    def claims(self, feature: Feature) -> bool:
        words = program(self.text).words
        if feature in (Feature.TYPED_CONTENT, Feature.IMAGES) and "text" not in words:
            return False
        return feature is Feature.TEXT or not words.isdisjoint(_CLAIMED_BY[feature])

    def claimed(self) -> Iterator[tuple[Conversation, str | Failure]]:
        """Render the conversations that the template claims to support."""
        for each in CONVERSATIONS:
            if self.claims(each.feature):
                yield each, self.chat(each.turns, prompt=each.prompt, tools=each.tools)

    def _variables(self, turns: Turns, in_parts: tuple[str, ...], form: CallForm) -> dict[str, Any]:
        messages = [_message(turn, turn.role in in_parts, form) for turn in turns]
        unset = {"tools": None, "documents": None, "add_generation_prompt": False}
        return {**self.tokens, "messages": messages, **unset}

    @cached_property
    def _roles_in_parts(self) -> tuple[str, ...]:
        """Multimodal templates may take content only as a list of typed parts."""

        def texts_shown(roles: tuple[str, ...], turns: Turns) -> int:
            rendered = program(self.text).render(self._variables(turns, roles, CallForm()))
            if isinstance(rendered, Failure):
                return 0
            # A list that is printed whole shows its text in Python's quotes.
            return sum(t.text in rendered and f"'{t.text}'}}" not in rendered for t in turns)

        if texts_shown((), INSTRUCTED) == len(INSTRUCTED):
            return ()
        choices = ((), ("system", "user", "assistant"), ("user", "assistant"), ("user",))
        return max(choices, key=lambda c: texts_shown(c, INSTRUCTED) + texts_shown(c, CONTINUED))

    @cached_property
    def _call_form(self) -> CallForm:
        """The first form in which a call shows. Some templates want null content, or a string."""
        forms = sorted(CALL_FORMS, key=lambda form: form.arguments)
        rendered = (
            (form, self.chat(RETURNED, prompt=True, tools=True, form=form)) for form in forms
        )
        shown = (form for form, text in rendered if isinstance(text, str) and CALL.habitat in text)
        return next(shown, CallForm())


@dataclass(frozen=True, slots=True)
class Chat:
    """A template in use, ready to render."""

    template: ChatTemplate
    renderer: Renderer


def chat_with(bundle: Bundle, template: ChatTemplate) -> Chat:
    tokens = ((name, _special_token(bundle, name)) for name in _token_variables(template.text))
    known = tuple((name, token) for name, token in tokens if token is not None)
    return Chat(template, _renderer(template.text, known))


@derived
def default_chat(bundle: Bundle) -> Chat | None:
    """The template that `apply_chat_template` takes for a chat without tools."""
    template = templates_in_use(bundle).get(DEFAULT)
    return chat_with(bundle, template) if template else None


def tool_chat(bundle: Bundle) -> Chat | None:
    """The template that it takes for a chat with tools."""
    template = templates_in_use(bundle).get(TOOL_USE)
    return chat_with(bundle, template) if template else default_chat(bundle)


def processor_chat(bundle: Bundle) -> Chat | None:
    """The template that a processor takes."""
    template = processor_template(bundle)
    return chat_with(bundle, template) if template else None


def chat_probe_texts(bundle: Bundle) -> tuple[str, ...]:
    """A few rendered chats, or none. Encode them without the post-processor's tokens."""
    with suppress(UnreadableError):
        if chat := default_chat(bundle):
            return chat.renderer.samples()[:3]
    return ()


@lru_cache(maxsize=64)
def _renderer(text: str, tokens: tuple[tuple[str, str], ...]) -> Renderer:
    return Renderer(text, dict(tokens))


@lru_cache(maxsize=64)
def _token_variables(text: str) -> list[str]:
    return sorted(set(_TOKEN_VARIABLE.findall(text)))


def _special_token(bundle: Bundle, name: str) -> str | None:
    if bundle.is_lone_template:
        return f"<{name}>"
    if name in ROLES:
        return effective_roles(bundle).get(name)
    config = bundle.tokenizer_config
    value = config.get(name) or config.get("extra_special_tokens", name)
    entry = token_entry(value, config.name, (name,))
    return entry.content if entry else None


def _message(turn: Turn, in_parts: bool, form: CallForm) -> dict[str, Any]:
    def part(kind: str) -> dict[str, str]:
        return {"type": kind, kind: turn.text if kind == "text" else f"otter.{kind}"}

    parts = turn.parts or (("text",) if in_parts else ())
    content: Any = [part(kind) for kind in parts] if parts else turn.text
    message = {"role": turn.role, "content": content}
    if turn.calls:
        as_given = json.dumps if form.arguments == "string" else dict
        functions = [
            (call.id, {"name": TOOL_NAME, "arguments": as_given({"habitat": call.habitat})})
            for call in turn.calls
        ]
        message["tool_calls"] = [{"id": i, "type": "function", "function": f} for i, f in functions]
        if not turn.text and form.content is None:
            message["content"] = None
    if turn.answers:
        message |= {"name": TOOL_NAME, "tool_call_id": turn.answers.id}
    if turn.reasoning:
        message |= dict.fromkeys(_CLAIMED_BY[Feature.REASONING], turn.reasoning)
    return message
