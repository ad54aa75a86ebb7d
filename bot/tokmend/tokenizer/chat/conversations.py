"""The table of conversations on which chat templates are judged."""

from enum import Enum, auto
from typing import NamedTuple

INSTRUCTION = "Answer like a sailor"
QUESTION = "Where do otters sleep"
ANSWER = "Mostly in kelp beds"
FOLLOW_UP = "And what about seals"
ASIDE = "Let me look that up"
THOUGHT = "They hold on to plants"

MEDIA = ("image", "video", "audio")

TOOL_NAME = "find_animals"
TOOL = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": "Lists the animals of a habitat.",
        "parameters": {
            "type": "object",
            "properties": {"habitat": {"type": "string", "description": "The place to search."}},
            "required": ["habitat"],
        },
    },
}


class Call(NamedTuple):
    """A call of the tool. Some templates insist on an id of nine letters and digits."""

    id: str
    habitat: str


class Turn(NamedTuple):
    role: str
    text: str
    calls: tuple[Call, ...] = ()
    # For a tool's result: the call that it answers.
    answers: Call | None = None
    reasoning: str = ""
    # The types of its parts, when the content is a list.
    parts: tuple[str, ...] = ()


Turns = tuple[Turn, ...]


class Feature(Enum):
    """What a template must claim to support before it is judged on a conversation."""

    TEXT = auto()
    TOOLS = auto()
    CALLS = auto()
    TYPED_CONTENT = auto()
    IMAGES = auto()
    REASONING = auto()


class Conversation(NamedTuple):
    # Completes "in a chat with ...".
    name: str
    feature: Feature
    turns: Turns

    @property
    def tools(self) -> bool:
        return self.feature in (Feature.TOOLS, Feature.CALLS)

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
_SECOND_RESULT = Turn("tool", "Twelve puffins", answers=_SECOND_CALL)

ASKED: Turns = (Turn("user", QUESTION),)
ANSWERED = (*ASKED, _REPLY)
CONTINUED = (*ANSWERED, Turn("user", FOLLOW_UP))
INSTRUCTED = (_SYSTEM, *CONTINUED)
CALLED = (*ASKED, Turn("assistant", "", (CALL,)))
RETURNED = (*CALLED, _RESULT)
TYPED = tuple(turn._replace(parts=("text",)) for turn in CONTINUED)
_PARALLEL = (Turn("assistant", "", (CALL, _SECOND_CALL)), _RESULT, _SECOND_RESULT)
_LONG = (
    *CONTINUED,
    Turn("assistant", "On rocks and beaches"),
    Turn("user", "Do whales rest too"),
    Turn("assistant", "Half a brain at a time"),
    Turn("user", "Tell me about walruses"),
)
_REASONED = (*ASKED, _REPLY._replace(reasoning=THOUGHT))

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
    Conversation(
        "a tool call that has text too",
        Feature.CALLS,
        (*ASKED, Turn("assistant", ASIDE, (CALL,)), _RESULT),
    ),
    Conversation("parallel tool calls", Feature.CALLS, (*ASKED, *_PARALLEL)),
    Conversation("typed content", Feature.TYPED_CONTENT, TYPED),
    Conversation("an image", Feature.IMAGES, (*asked_about("image"), *CONTINUED[1:])),
    Conversation("reasoning", Feature.REASONING, _REASONED),
    Conversation("earlier reasoning", Feature.REASONING, (*_REASONED, CONTINUED[-1])),
)
