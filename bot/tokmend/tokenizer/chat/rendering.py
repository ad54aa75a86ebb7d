"""Sample chats, and what a folder's templates make of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.chat.sandbox import Failure, program
from tokmend.tokenizer.chat.templates import DEFAULT, ChatTemplate, templates_in_use
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.entries import token_entry
from tokmend.tokenizer.tokens import ROLES

INSTRUCTION = "Answer like a sailor"
QUESTION = "Where do otters sleep"
ANSWER = "Mostly in kelp beds"
FOLLOW_UP = "And what about seals"

# A role and its text.
Turn = tuple[str, str]
ASKED: tuple[Turn, ...] = (("user", QUESTION),)
ANSWERED = (*ASKED, ("assistant", ANSWER))
CONTINUED = (*ANSWERED, ("user", FOLLOW_UP))
INSTRUCTED = (("system", INSTRUCTION), *CONTINUED)
# Together, these take a template through what most chats need.
SAMPLE_CHATS = ((ASKED, True), (ANSWERED, False), (INSTRUCTED, True), (CONTINUED, True))

_TOKEN_VARIABLE = re.compile(r"\b\w{1,40}_token\b")


class Renderer:
    """One template with one tokenizer's special tokens."""

    def __init__(self, text: str, tokens: dict[str, str]) -> None:
        self.text = text
        self.tokens = tokens
        self._rendered: dict[tuple[tuple[Turn, ...], bool], str | Failure] = {}

    def chat(self, turns: tuple[Turn, ...], *, prompt: bool = False) -> str | Failure:
        """`prompt` is transformers' `add_generation_prompt`."""
        if (turns, prompt) not in self._rendered:
            messages = [self.message(*turn) for turn in turns]
            self._rendered[turns, prompt] = self.render(messages, add_generation_prompt=prompt)
        return self._rendered[turns, prompt]

    def text_of(self, turns: tuple[Turn, ...], *, prompt: bool = False) -> str:
        """Empty if the template fails on this chat."""
        rendered = self.chat(turns, prompt=prompt)
        return rendered if isinstance(rendered, str) else ""

    def samples(self) -> tuple[str, ...]:
        """The sample chats that render."""
        texts = (self.text_of(turns, prompt=prompt) for turns, prompt in SAMPLE_CHATS)
        return tuple(dict.fromkeys(filter(None, texts)))

    def message(self, role: str, text: str) -> dict[str, Any]:
        return _message(role, text, in_parts=role in self._roles_in_parts)

    def render(self, messages: Sequence[dict[str, Any]], **variables: Any) -> str | Failure:
        given = {"tools": None, "documents": None, "add_generation_prompt": False, **variables}
        return program(self.text).render({**self.tokens, "messages": messages, **given})

    @cached_property
    def _roles_in_parts(self) -> tuple[str, ...]:
        """Multimodal templates may take content only as a list of typed parts."""

        def texts_shown(roles: tuple[str, ...], turns: tuple[Turn, ...]) -> int:
            rendered = self.render([_message(*turn, in_parts=turn[0] in roles) for turn in turns])
            if isinstance(rendered, Failure):
                return 0
            # A list that is printed whole shows its text in Python's quotes.
            return sum(text in rendered and f"'{text}'}}" not in rendered for _, text in turns)

        if texts_shown((), INSTRUCTED) == len(INSTRUCTED):
            return ()
        choices = ((), ("system", "user", "assistant"), ("user", "assistant"), ("user",))
        return max(choices, key=lambda c: texts_shown(c, INSTRUCTED) + texts_shown(c, CONTINUED))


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
    if name in ROLES:
        return effective_roles(bundle).get(name)
    config = bundle.tokenizer_config
    value = config.get(name) or config.get("extra_special_tokens", name)
    entry = token_entry(value, config.name, (name,))
    return entry.content if entry else None


def _message(role: str, text: str, *, in_parts: bool) -> dict[str, Any]:
    return {"role": role, "content": [{"type": "text", "text": text}] if in_parts else text}
