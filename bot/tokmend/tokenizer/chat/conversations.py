"""The table of conversations on which chat templates are judged."""

from enum import StrEnum
from typing import Any, Literal, NamedTuple

INSTRUCTION = "Answer like a sailor"
QUESTION = "Where do otters sleep"
ANSWER = "Mostly in kelp beds"
FOLLOW_UP = "And what about seals"
REMINDER = "Keep it short now"
ASIDE = "Let me look that up"
THOUGHT = "They hold on to plants"

MEDIA = ("image", "video", "audio")

TOOL_NAME = "find_animals"
_DESCRIPTION = "Lists the animals of a habitat."
_HABITAT = {"type": "string", "description": "The place to search."}


def _parameters(**more: Any) -> dict[str, Any]:
    return {"type": "object", "properties": {"habitat": _HABITAT, **more}, "required": ["habitat"]}


def _tool(**fields: Any) -> dict[str, Any]:
    return {"type": "function", "function": {"name": TOOL_NAME, **fields}}


Schema = Literal["plain", "undescribed", "parameterless", "nested", "nullable"]
SCHEMAS: dict[Schema, dict[str, Any]] = {
    "plain": _tool(description=_DESCRIPTION, parameters=_parameters()),
    "undescribed": _tool(parameters=_parameters(habitat={"type": "string"})),
    "parameterless": _tool(description=_DESCRIPTION),
    "nested": _tool(
        description=_DESCRIPTION,
        parameters=_parameters(
            filters={
                "type": "object",
                "description": "What to keep.",
                "properties": {"wild": {"type": "boolean", "description": "Not in a zoo."}},
            },
            tags={"type": "array", "description": "Kinds of animal.", "items": {"type": "string"}},
        ),
    ),
    "nullable": _tool(
        description=_DESCRIPTION,
        parameters=_parameters(
            season={"type": ["string", "null"], "description": "When to look."},
            limit={"anyOf": [{"type": "integer"}, {"type": "null"}], "description": "How many."},
        ),
    ),
}
# Whether a chat offers the tool, or with which schema. True stands for the plain one.
Tools = bool | Schema


class Call(NamedTuple):
    """A call of the tool. Some templates insist on an id of nine letters and digits."""

    id: str
    # The word by which the call is found in a rendered chat.
    habitat: str
    # Comes before that word in the argument.
    lead: str = ""

    @property
    def arguments(self) -> dict[str, str]:
        return {"habitat": self.lead + self.habitat}


class Turn(NamedTuple):
    role: str
    text: str
    calls: tuple[Call, ...] = ()
    # For a tool's result: the call that it answers.
    answers: Call | None = None
    reasoning: str = ""
    # Whether the reasoning is in the content, between think tags, instead of in a field.
    thinks_aloud: bool = False
    # The types of its parts, when the content is a list.
    parts: tuple[str, ...] = ()
    # A tool's result may be its text as a number, or an object that holds the text.
    data: Literal["", "number", "object"] = ""

    @property
    def texts(self) -> tuple[str, ...]:
        """The texts by which the turn is found in a rendered chat, but for its reasoning."""
        return tuple(filter(None, (self.text, *(call.habitat for call in self.calls))))


Turns = tuple[Turn, ...]


class Feature(StrEnum):
    """What a template may support. Every template takes plain text."""

    TEXT = "text"
    SYSTEM = "system"
    LATE_SYSTEM = "late-system"
    DEVELOPER = "developer"
    TYPED_CONTENT = "typed-content"
    IMAGES = "images"
    TOOLS = "tools"
    CALLS = "tool-calls"
    PARALLEL_CALLS = "parallel-calls"
    NULL_CONTENT = "null-content"
    REASONING = "reasoning"
    ASSISTANT_MASK = "assistant-mask"
    PREFIX_PRESERVING = "prefix-preserving"


class Conversation(NamedTuple):
    # Completes "in a chat with ...".
    name: str
    # What a template must claim to support before the rules judge it on this conversation.
    feature: Feature
    turns: Turns
    schema: Schema = "plain"

    @property
    def tools(self) -> Tools:
        return self.feature in (Feature.TOOLS, Feature.CALLS) and self.schema

    @property
    def prompt(self) -> bool:
        """Whether the assistant speaks next."""
        return self.turns[-1].role != "assistant"


def asked_about(kind: str) -> Turns:
    """A question on an image, a video or a recording."""
    return (Turn("user", QUESTION, parts=(kind, "text")),)


CALL, _SECOND_CALL = Call("call12345", "Monterey"), Call("call67890", "Shetland")
_SYSTEM, _REPLY = Turn("system", INSTRUCTION), Turn("assistant", ANSWER)
_RESULT = Turn("tool", "Forty sea lions", answers=CALL)
_COUNT, _RECORD = _RESULT._replace(text="40417", data="number"), _RESULT._replace(data="object")
_SECOND_RESULT = Turn("tool", "Twelve puffins", answers=_SECOND_CALL)

ASKED: Turns = (Turn("user", QUESTION),)
ANSWERED = (*ASKED, _REPLY)
CONTINUED = (*ANSWERED, Turn("user", FOLLOW_UP))
INSTRUCTED = (_SYSTEM, *CONTINUED)
CALLED = (*ASKED, Turn("assistant", "", (CALL,)))
RETURNED = (*CALLED, _RESULT)
TYPED = tuple(turn._replace(parts=("text",)) for turn in CONTINUED)
PARALLEL = (*ASKED, Turn("assistant", "", (CALL, _SECOND_CALL)), _RESULT, _SECOND_RESULT)
EXPLAINED = (*ASKED, Turn("assistant", ASIDE, (CALL,)), _RESULT)
ILLUSTRATED = (*asked_about("image"), *CONTINUED[1:])
AWKWARD_CALL = CALL._replace(lead='it\'s "wet"\nin C:\\new ')
_LONG = (
    *CONTINUED,
    Turn("assistant", "On rocks and beaches"),
    Turn("user", "Do whales rest too"),
    Turn("assistant", "Half a brain at a time"),
    Turn("user", "Tell me about walruses"),
)
AWKWARD = (*ASKED, Turn("assistant", "", (AWKWARD_CALL,)), _RESULT)
REASONED = (*ASKED, _REPLY._replace(reasoning=THOUGHT))
REASONED_CALL = (*ASKED, Turn("assistant", "", (CALL,), reasoning=THOUGHT), _RESULT)
# As a client sends an answer back when its server has not parsed the reasoning out.
_THOUGHT_ALOUD = (*ASKED, _REPLY._replace(reasoning=THOUGHT, thinks_aloud=True))
_TWO_STEPS = (*RETURNED, Turn("assistant", "", (_SECOND_CALL,)), _SECOND_RESULT, _REPLY)
DIRECTED = (Turn("developer", INSTRUCTION), *CONTINUED)
REMINDED = (_SYSTEM, *ANSWERED, Turn("system", REMINDER), CONTINUED[-1])

# Together, these take a template through what most chats need. True asks for a generation prompt.
SAMPLE_CHATS = ((ASKED, True), (ANSWERED, False), (INSTRUCTED, True), (CONTINUED, True))

CONVERSATIONS = (
    Conversation("a system prompt", Feature.TEXT, INSTRUCTED),
    Conversation("several turns", Feature.TEXT, CONTINUED),
    Conversation("an answer", Feature.TEXT, ANSWERED),
    Conversation("one question", Feature.TEXT, ASKED),
    Conversation("a system prompt and an answer", Feature.TEXT, (_SYSTEM, *ANSWERED)),
    Conversation("many turns", Feature.TEXT, _LONG),
    Conversation("tools", Feature.TOOLS, ASKED),
    Conversation("tools and a system prompt", Feature.TOOLS, INSTRUCTED),
    Conversation("a tool call", Feature.CALLS, CALLED),
    Conversation("a tool result", Feature.CALLS, RETURNED),
    Conversation("an answer after a tool result", Feature.CALLS, (*RETURNED, *CONTINUED[1:])),
    Conversation("a tool call that has text too", Feature.CALLS, EXPLAINED),
    Conversation("parallel tool calls", Feature.CALLS, PARALLEL),
    Conversation("typed content", Feature.TYPED_CONTENT, TYPED),
    Conversation("an image", Feature.IMAGES, ILLUSTRATED),
    Conversation("reasoning", Feature.REASONING, REASONED),
    Conversation("earlier reasoning", Feature.REASONING, (*REASONED, CONTINUED[-1])),
    Conversation("a late system message", Feature.LATE_SYSTEM, REMINDED),
    Conversation("a developer message", Feature.DEVELOPER, DIRECTED),
    Conversation("a tool without a description", Feature.TOOLS, ASKED, "undescribed"),
    Conversation("a tool without parameters", Feature.TOOLS, ASKED, "parameterless"),
    Conversation("a nested schema", Feature.TOOLS, ASKED, "nested"),
    Conversation("a nullable schema", Feature.TOOLS, ASKED, "nullable"),
    Conversation("quotes in an argument", Feature.CALLS, AWKWARD),
    Conversation("two rounds of tool calls", Feature.CALLS, _TWO_STEPS),
    Conversation("reasoning before a tool call", Feature.CALLS, (*REASONED_CALL, *CONTINUED[1:])),
    Conversation(
        "an empty answer", Feature.NULL_CONTENT, (*ASKED, Turn("assistant", ""), CONTINUED[-1])
    ),
    Conversation("think tags in an answer", Feature.REASONING, (*_THOUGHT_ALOUD, CONTINUED[-1])),
)
# No rule asks a template to take these, but an edit must not change what it makes of them.
UNUSUAL_CONVERSATIONS = (
    Conversation("a number as a tool result", Feature.CALLS, (*CALLED, _COUNT)),
    Conversation("an object as a tool result", Feature.CALLS, (*CALLED, _RECORD)),
)
