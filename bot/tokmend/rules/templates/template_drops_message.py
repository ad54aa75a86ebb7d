from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from tokmend.rules import (
    ANY_FORMAT,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    Severity,
    listed,
    rule,
)
from tokmend.rules.templates._editing import template_fix
from tokmend.rules.templates._usable import judged_chats, renders_of, under_switches
from tokmend.tokenizer.chat.conversations import (
    ASKED,
    CALL,
    CALLED,
    CONVERSATIONS,
    EXPLAINED,
    QUESTION,
    TOOL_NAME,
    Conversation,
    Feature,
    Turn,
    asked_about,
)
from tokmend.tokenizer.chat.editing import dropped, messages
from tokmend.tokenizer.chat.rendering import Chat, Renderer
from tokmend.tokenizer.chat.sandbox import program
from tokmend.tokenizer.model_config import is_embedder

# What a fix decides, and its repairs, by what is dropped and whether from a call that has text.
_DECISIONS = {
    ("system messages", False): (
        "put the system prompt before the first question, with a blank line between",
        [dropped.keep_system_prompt],
    ),
    ("developer messages", False): (
        "render a developer's message as a system message",
        [messages.accept_developer],
    ),
    ("tool calls", True): (
        "write a message's calls after its text",
        [dropped.keep_call_beside_text, dropped.keep_text_beside_call],
    ),
    ("assistant messages", True): (
        "write a message's text directly before its calls",
        [dropped.keep_text_beside_call],
    ),
}


class _Fault(NamedTuple):
    verb: str
    # Such as `system messages` or `tool calls`.
    subject: str
    conversation: Conversation
    evidence: Evidence


@rule(Severity.WARNING, FixLevel.UNSAFE, formats=ANY_FORMAT)
def template_drops_message(bundle: Bundle) -> Iterator[Problem]:
    """The chat template drops, repeats or reorders a message without saying so.

    ## What it finds
    A message, a tool call or a tool's result that is not in the rendered chat exactly once and in
    order, or tools that are never listed. A template is tried with system prompts and several
    turns, and with whichever it mentions of tools, calls (with and without text, and in parallel),
    typed content, images, reasoning and the developer role. What it does not mention is a feature
    that it lacks, which `tokmend template` shows. It may turn a chat down with `raise_exception`,
    remove reasoning and move the system prompt. Embedders and transcription templates are left
    alone.

    ## Who is hurt
    Anyone who sets a system prompt, sends a history or trains on tool calls: the model never sees
    that part, and nothing fails.

    ## Example
    ```jinja
    {% if m.tool_calls and m.content is none %}{{ m.tool_calls | tojson }}{% endif %}
    ```
    A call is lost when its message has text too.

    ## Fix
    Unsafe, since the template shows no form for what it drops. A system prompt goes before the
    first question, a developer's message becomes a system message, and a call's text goes before
    the call. For anything else, the author must choose between a form and an exception.
    """
    yield from under_switches(judged_chats(bundle), partial(_problem, bundle))


def _problem(bundle: Bundle, chat: Chat) -> Problem | None:
    faults: dict[tuple[str, str], _Fault] = {}
    for conversation, text in renders_of(bundle, chat):
        for fault in _faults(chat.renderer, conversation, text):
            faults.setdefault((fault.verb, fault.subject), fault)
    if not faults or is_embedder(bundle) or _only_transcribes(chat.renderer):
        return None
    return Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template silently {_told(list(faults.values()))}",
        count=len(faults),
        evidence=[fault.evidence for fault in faults.values()],
        fix=_fix(bundle, chat, list(faults.values())),
        advice="Render these messages, or call `raise_exception` so that callers find out.",
    )


def _fix(bundle: Bundle, chat: Chat, faults: list[_Fault]) -> Fix | None:
    keys = [(fault.subject, fault.conversation.turns == EXPLAINED) for fault in faults]
    if any(fault.verb != "drops" for fault in faults) or not _DECISIONS.keys() >= set(keys):
        return None
    decisions = [decision for key, decision in _DECISIONS.items() if key in keys]
    decided = listed([words for words, _ in decisions])
    return template_fix(
        bundle,
        chat,
        [repair for _, repairs in decisions for repair in repairs],
        title="Render what the chat template drops",
        summary=f"The template shows no form for this, so decide to {decided}.",
        level=FixLevel.UNSAFE,
        reveals=("turn-without-stop-token",),
    )


def _faults(renderer: Renderer, conversation: Conversation, rendered: str) -> Iterator[_Fault]:
    def fault(verb: str, subject: str, text: str, wanted: str) -> _Fault:
        return _Fault(verb, subject, conversation, Evidence(text, shown, wanted))

    # The list of tools may fill all that is shown of a chat.
    shown = rendered[max(0, rendered.find(QUESTION)) if conversation.tools else 0 :]
    folded = rendered.lower()
    if conversation.feature is Feature.TOOLS and TOOL_NAME not in folded:
        yield fault("drops", "tools", TOOL_NAME, "a chat that lists this tool")
    # Some formats hold the name in the call's id, and one for a single tool needs none.
    is_named = TOOL_NAME in shown or CALL.id in shown or "name" not in program(renderer.text).words
    if conversation.turns == CALLED and CALL.habitat in shown and not is_named:
        yield fault("drops", "the names of called tools", TOOL_NAME, "a call with this name")
    # Where each part starts, with the number of its turn.
    places: list[tuple[int, int, str, str]] = []
    for number, turn in enumerate(conversation.turns):
        for noun, text in _parts(turn):
            if (count := folded.count(text.lower())) != 1:
                wanted = f"a chat with this {noun} once" if count else f"a chat with this {noun}"
                yield fault("repeats" if count else "drops", f"{noun}s", text, wanted)
            elif turn.role not in ("system", "developer"):
                places.append((folded.index(text.lower()), number, noun, text))
    for (_, first, noun, text), (_, second, _, _) in pairwise(sorted(places)):
        if first > second:
            yield fault("reorders", f"{noun}s", text, "a chat in the order of its messages")


def _parts(turn: Turn) -> Iterator[tuple[str, str]]:
    """What a turn holds, each with the text by which it is found."""
    if turn.text:
        yield "tool result" if turn.answers else f"{turn.role} message", turn.text
    yield from (("tool call", call.habitat) for call in turn.calls)


def _told(faults: list[_Fault]) -> str:
    first = faults[0]
    alike = [
        fault.subject
        for fault in faults
        if (fault.verb, fault.conversation.feature) == (first.verb, first.conversation.feature)
        if first.conversation.feature is Feature.TEXT or fault.conversation == first.conversation
    ]
    if all(subject.endswith(" messages") for subject in alike):
        alike = [listed([subject.removesuffix(" messages") for subject in alike]) + " messages"]
    told = f"{first.verb} {listed(alike)}"
    is_usual = first.conversation is CONVERSATIONS[0] or alike == ["developer messages"]
    return told if is_usual else f"{told} in a chat with {first.conversation.name}"


def _only_transcribes(renderer: Renderer) -> bool:
    """Whether the user's turn is a recording, and never text."""
    if not any("audio" in word.lower() for word in program(renderer.text).words):
        return False
    chats = (ASKED, asked_about("audio"))
    return not any(QUESTION in renderer.text_of(turns, prompt=True) for turns in chats)
