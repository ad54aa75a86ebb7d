"""What a folder's chat templates make of a conversation."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice, product
from typing import Any, Literal, NamedTuple

from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.chat.conversations import (
    ASKED,
    CALL,
    CONTINUED,
    CONVERSATIONS,
    INSTRUCTED,
    REASONED,
    REASONED_CALL,
    RETURNED,
    SAMPLE_CHATS,
    SCHEMAS,
    TOOL_NAME,
    Conversation,
    Feature,
    Tools,
    Turn,
    Turns,
    asked_about,
)
from tokmend.tokenizer.chat.sandbox import Failure, Value, program
from tokmend.tokenizer.chat.templates import (
    DEFAULT,
    TOOL_USE,
    ChatTemplate,
    processor_choices,
    templates_in_use,
)
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.entries import token_entry
from tokmend.tokenizer.tokens import ROLES

_TOKEN_VARIABLE = re.compile(r"\b\w{1,40}_token\b")
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
# A template claims a feature by using one of these variables, keys or strings.
_CLAIMED_BY = {
    Feature.DEVELOPER: {"developer"},
    Feature.TOOLS: {"tools"},
    Feature.CALLS: {"tool_calls"},
    Feature.TYPED_CONTENT: {"text"},
    Feature.IMAGES: {"image", "image_url"},
    Feature.REASONING: {*REASONING_KEYS, "</think>"},
}
_MOST_TRIED, _MOST_VARIANTS = 24, 10
# The chats on which a switch shows, as turns, `add_generation_prompt` and whether there are tools.
_SWITCH_PROBES = (
    (ASKED, True, False),
    (REASONED, False, False),
    ((INSTRUCTED[0], *REASONED, CONTINUED[-1]), True, False),
    (REASONED_CALL, True, True),
    ((*REASONED_CALL, *CONTINUED[1:]), True, True),
)


class CallForm(NamedTuple):
    """How a caller writes a tool call. The defaults are what transformers documents."""

    arguments: Literal["object", "string"] = "object"
    # The content of a message that has no text. transformers 5 leaves a null one out.
    content: Literal["", None, "absent"] = ""


CALL_FORMS = (CallForm(), CallForm("string"), CallForm(content=None), CallForm("string", None))


# The switches that a caller sets, with their values. It is empty for the template's defaults.
Setting = tuple[tuple[str, Value], ...]


def describe_setting(setting: Setting) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in setting)


class Renderer:
    """One template with one tokenizer's special tokens, and one setting of its switches."""

    def __init__(self, text: str, tokens: dict[str, str], setting: Setting = ()) -> None:
        self.text = text
        self.tokens = tokens
        self.setting = setting
        self._rendered: dict[tuple[Turns, bool, Tools, CallForm], str | Failure] = {}

    def with_text(self, text: str) -> "Renderer":
        """Return the renderer of an edited template, under its default switches."""
        return _renderer(text, tuple(self.tokens.items()))

    def chat(
        self,
        turns: Turns,
        *,
        prompt: bool = False,
        tools: Tools = False,
        form: CallForm | None = None,
    ) -> str | Failure:
        """Render in the form that suits the template. `prompt` is `add_generation_prompt`."""
        form = form or (self.call_form if any(turn.calls for turn in turns) else CallForm())
        tools = "plain" if tools is True else tools
        if (key := (turns, prompt, tools, form)) not in self._rendered:
            variables = self.variables(turns, prompt=prompt, tools=tools, form=form)
            self._rendered[key] = program(self.text).render(variables)
        return self._rendered[key]

    def text_of(
        self,
        turns: Turns,
        *,
        prompt: bool = False,
        tools: Tools = False,
        form: CallForm | None = None,
    ) -> str:
        """Empty if the template fails on this chat."""
        rendered = self.chat(turns, prompt=prompt, tools=tools, form=form)
        return rendered if isinstance(rendered, str) else ""

    def variables(
        self, turns: Turns, *, prompt: bool, tools: Tools, form: CallForm | None = None
    ) -> dict[str, Any]:
        """What transformers gives a template for this chat."""
        form = form or self.call_form
        return self._variables(turns, self._roles_in_parts, form) | {
            "add_generation_prompt": prompt,
            "tools": [SCHEMAS["plain" if tools is True else tools]] if tools else None,
        }

    @cached_property
    def variants(self) -> tuple["Renderer", ...]:
        """This renderer, and one for each setting of a switch that changes what it writes."""
        options = program(self.text).options
        settings = [((name, value),) for name, values in options.items() for value in values]
        found, idle = [self], []
        for setting in settings[:_MOST_TRIED]:
            variant = Renderer(self.text, self.tokens, setting)
            if variant._differs_from(self):
                found.append(variant)
            else:
                idle.append(setting)
        # An effort may count only once thinking is on.
        effective = {variant.setting[0][0] for variant in found[1:]}
        for base, setting in islice(product(found[1:], idle), _MOST_TRIED):
            variant = Renderer(self.text, self.tokens, base.setting + setting)
            if setting[0][0] not in effective and variant._differs_from(base):
                found.append(variant)
        return tuple(found[:_MOST_VARIANTS])

    @property
    def switches(self) -> dict[str, tuple[Value, ...]]:
        """The variables that change what the template writes, with the values that it knows."""
        names = {name for variant in self.variants for name, _ in variant.setting}
        return {
            name: values for name, values in program(self.text).options.items() if name in names
        }

    def _differs_from(self, other: "Renderer") -> bool:
        return any(
            (text := self.text_of(turns, prompt=prompt, tools=tools))
            and text != other.text_of(turns, prompt=prompt, tools=tools)
            for turns, prompt, tools in _SWITCH_PROBES
        )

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
        return feature is Feature.TEXT or not words.isdisjoint(_CLAIMED_BY.get(feature, ()))

    def claimed(self) -> Iterator[tuple[Conversation, str | Failure]]:
        """Render the conversations that the template claims to support."""
        for chat in CONVERSATIONS:
            if self.claims(chat.feature):
                yield chat, self.chat(chat.turns, prompt=chat.prompt, tools=chat.tools)

    def _variables(self, turns: Turns, in_parts: tuple[str, ...], form: CallForm) -> dict[str, Any]:
        messages = [_message(turn, turn.role in in_parts, form) for turn in turns]
        unset = {"tools": None, "documents": None, "add_generation_prompt": False}
        return {**self.tokens, **dict(self.setting), "messages": messages, **unset}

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
    def call_form(self) -> CallForm:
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


def processor_chats(bundle: Bundle) -> list[Chat]:
    """Return the template that a processor takes, or the two on which releases disagree."""
    return [chat_with(bundle, template) for template in processor_choices(bundle)]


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
    text = f"<think>\n{turn.reasoning}\n</think>\n\n{turn.text}" if turn.thinks_aloud else turn.text

    def part(kind: str) -> dict[str, str]:
        return {"type": kind, kind: text if kind == "text" else f"otter.{kind}"}

    parts = turn.parts or (("text",) if in_parts else ())
    content: Any = [part(kind) for kind in parts] if parts else text
    if turn.data:
        content = int(text) if turn.data == "number" else {"seen": text}
    message = {"role": turn.role, "content": content}
    if turn.calls:
        as_given = json.dumps if form.arguments == "string" else dict
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": TOOL_NAME, "arguments": as_given(call.arguments)},
            }
            for call in turn.calls
        ]
    if not text and form.content is None:
        message["content"] = None
    elif not text and form.content == "absent":
        del message["content"]
    if turn.answers:
        message |= {"name": TOOL_NAME, "tool_call_id": turn.answers.id}
    if turn.reasoning and not turn.thinks_aloud:
        message |= dict.fromkeys(REASONING_KEYS, turn.reasoning)
    return message
