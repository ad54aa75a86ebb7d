import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tokmend.rules import (
    ANY_FORMAT,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    Severity,
    quote,
    rule,
)
from tokmend.rules.templates._editing import template_fix
from tokmend.rules.templates._usable import under_switches, usable_chats
from tokmend.tokenizer.chat.conversations import (
    ANSWER,
    ANSWERED,
    ASKED,
    CONTINUED,
    FOLLOW_UP,
    QUESTION,
    RETURNED,
    Feature,
)
from tokmend.tokenizer.chat.editing.prompts import add_header, write_header_on_request
from tokmend.tokenizer.chat.markers import NAMES_ASSISTANT, turn_end
from tokmend.tokenizer.chat.rendering import Chat, Renderer, tool_chat

_SPEAKER = re.compile(r"\b(assistant|model|bot|gpt)\b")
_REASONING_MARK = re.compile(r"[<\[]/?think[>\]]", re.IGNORECASE)
_LONGEST_HEADER = 120
_TITLE = "Make the chat template obey add_generation_prompt"


@rule(Severity.WARNING, FixLevel.RECOMMENDED, formats=ANY_FORMAT)
def generation_prompt_ignored(bundle: Bundle) -> Iterator[Problem]:
    """The chat template ignores `add_generation_prompt`, or opens no reply with it.

    ## What it finds
    Assistant turns have a header, yet a chat renders alike with and without the setting: the
    header is never added, or it is always there. Formats such as `[INST]`, in which the reply
    follows the user's turn directly, need none. Also a prompt that closes the turn which it opened,
    that opens another speaker's turn, or that is left out after a tool's result. It is a note when
    the reply after a result opens otherwise than any other, and past turns show that to be meant.

    ## Who is hurt
    Those who chat with the model or tune it. Without the header, it may go on with the user's turn
    instead of answering. With a header that is always there, training texts and their loss masks
    come out wrong.

    ## Example
    ```jinja
    {% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|>{% endfor %}
    ```

    ## Fix
    Recommended: [edits the template](templates.md#how-an-edit-is-proved) so that the setting adds
    the header with which it begins a reply, and nothing else changes.
    """

    def judge(chat: Chat) -> Problem | None:
        return _ignored(bundle, chat) or _not_open(bundle, chat)

    found = list(under_switches(usable_chats(bundle), judge))
    yield from found
    if not found and (chat := tool_chat(bundle)) and chat.renderer.claims(Feature.CALLS):
        yield from under_switches([chat], partial(_after_result, bundle))


def _not_open(bundle: Bundle, chat: Chat) -> Problem | None:
    renderer = chat.renderer
    ending = renderer.text_of(ASKED, prompt=True).partition(QUESTION)[2]
    between = renderer.text_of(ANSWERED).partition(QUESTION)[2].partition(ANSWER)[0]
    if _ignores_setting(renderer) or not (ending and between):
        return None
    added = ending.removeprefix(renderer.text_of(ASKED).partition(QUESTION)[2]).strip()
    before_user = renderer.text_of(CONTINUED).partition(ANSWER)[2].partition(FOLLOW_UP)[0]
    if closer := _closer(bundle, chat, ending, between):
        predicate = f"ends with {quote(closer)}, which closes the turn"
    elif added and added not in between and before_user.rstrip().endswith(added):
        predicate = "opens a user's turn"
    elif (named := _speakers(added)) and (wanted := _speakers(between)) and not named & wanted:
        predicate = f"opens a turn of {quote(min(named))}, and answers are by {quote(min(wanted))}"
    else:
        return None
    return _wrong_prompt(chat, predicate, QUESTION, ending, between)


def _speakers(header: str) -> set[str]:
    return set(_SPEAKER.findall(header.lower()))


def _closer(bundle: Bundle, chat: Chat, ending: str, between: str) -> str | None:
    """The end of a turn, if a prompt ends with it and an answer does not follow it."""
    end = turn_end(bundle, chat.renderer)
    if end and ending.rstrip().endswith(end.token) and not between.rstrip().endswith(end.token):
        return end.token
    return None


def _wrong_prompt(chat: Chat, predicate: str, last: str, ending: str, between: str) -> Problem:
    return Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template's generation prompt {predicate}",
        evidence=[Evidence(last, last + ending, last + between.rstrip(" "))],
        advice="End the prompt as the template begins an assistant's turn.",
    )


def _after_result(bundle: Bundle, chat: Chat) -> Problem | None:
    renderer, result = chat.renderer, RETURNED[-1].text
    plain, prompted = (
        renderer.text_of(RETURNED, prompt=asked, tools=True) for asked in (False, True)
    )
    answered = renderer.text_of((*RETURNED, ANSWERED[-1]), tools=True)
    if result not in plain or ANSWER not in answered:
        return None
    ending = prompted.partition(result)[2]
    between = answered.partition(result)[2].partition(ANSWER)[0]
    header = _missing_header(ending, between) if between.startswith(ending) else ""
    if plain == prompted and header:
        repair = partial(add_header, header=header, after="tool")
        summary = f"Add {quote(header)} after a tool's result when add_generation_prompt is set."
        fix = template_fix(bundle, chat, [repair], title=_TITLE, summary=summary)
        evidence = Evidence(result, result + ending, result + between.rstrip(" "))
        return _problem(chat, "adds no header after a tool's result", evidence, fix)
    if between and (closer := _closer(bundle, chat, ending, between)):
        predicate = f"ends with {quote(closer)} after a tool's result, so no turn is open"
        return _wrong_prompt(chat, predicate, result, ending, between)
    usual = renderer.text_of(ASKED, prompt=True, tools=True)
    opening = usual.removeprefix(renderer.text_of(ASKED, tools=True))
    if opening == usual or ending.endswith(opening) or not opening.strip():
        return None
    predicate = "opens the reply after a tool's result otherwise than any other"
    problem = _wrong_prompt(chat, predicate, result, ending, plain.partition(result)[2] + opening)
    # Where past replies to a result lack the header too, the turn is meant to go on.
    has_header = bool(NAMES_ASSISTANT.search(prompted.removeprefix(plain)))
    return (
        problem
        if has_header and prompted.startswith(plain)
        else replace(problem, severity=Severity.NOTE)
    )


def _ignored(bundle: Bundle, chat: Chat) -> Problem | None:
    renderer = chat.renderer
    asked, answered = renderer.text_of(ASKED), renderer.text_of(ANSWERED)
    if QUESTION not in asked or ANSWER not in answered or not _ignores_setting(renderer):
        return None
    ending = asked.rpartition(QUESTION)[2]
    between = answered.rpartition(ANSWER)[0].rpartition(QUESTION)[2]
    if NAMES_ASSISTANT.search(ending):
        # A task's own wording may name the assistant too, but no reply follows that.
        if not NAMES_ASSISTANT.search(between) or len(ending) > _LONGEST_HEADER:
            return None
        summary = "End a chat with the assistant's header only when add_generation_prompt is set."
        fix = template_fix(bundle, chat, [write_header_on_request], title=_TITLE, summary=summary)
        evidence = Evidence(QUESTION, QUESTION + ending, "no header unless it is asked for")
        return _problem(chat, "always adds the assistant's header", evidence, fix)
    if not (header := _missing_header(ending, between)):
        return None
    summary = f"End a chat with {quote(header)} when add_generation_prompt is set."
    repair = partial(add_header, header=header)
    fix = template_fix(bundle, chat, [repair], title=_TITLE, summary=summary)
    evidence = Evidence(QUESTION, QUESTION + ending, QUESTION + between.rstrip(" "))
    # A chat with an ending of its own, such as a final EOS, needs more than an added header.
    return _problem(
        chat,
        "never adds the assistant's header",
        evidence,
        fix if between.startswith(ending) else None,
    )


def _ignores_setting(renderer: Renderer) -> bool:
    return renderer.chat(ASKED) == renderer.chat(ASKED, prompt=True)


def _missing_header(ending: str, between: str) -> str:
    """What comes before a reply and not after a question. A last space belongs to the reply."""
    if between.startswith(ending):
        header = _REASONING_MARK.split(between.removeprefix(ending))[0].rstrip(" ")
        return header if header.strip() else ""
    # The chat has an ending of its own, such as a final EOS.
    return between.rstrip(" ") if NAMES_ASSISTANT.search(between) else ""


def _problem(chat: Chat, predicate: str, evidence: Evidence, fix: Fix | None) -> Problem:
    return Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template {predicate}, whatever add_generation_prompt says",
        evidence=[evidence],
        fix=fix,
        advice="End the chat with the assistant's header only if `add_generation_prompt` is set.",
    )
