import json
import re
from collections.abc import Iterator
from dataclasses import replace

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
from tokmend.rules.templates._rewriting import Insertions, body, edits_to_copies, rewritten
from tokmend.rules.templates._usable import usable_chats
from tokmend.tokenizer.chat.conversations import (
    ANSWER,
    ANSWERED,
    ASKED,
    CONTINUED,
    FOLLOW_UP,
    INSTRUCTED,
    QUESTION,
    RETURNED,
    Feature,
)
from tokmend.tokenizer.chat.markers import turn_end
from tokmend.tokenizer.chat.rendering import Chat, Renderer, tool_chat
from tokmend.tokenizer.chat.templates import ChatTemplate

_NAMES_ASSISTANT = re.compile(r"assistant|model|bot|response|gpt|\bai\b", re.IGNORECASE)
_SPEAKER = re.compile(r"\b(assistant|model|bot|gpt)\b")
_REASONING_MARK = re.compile(r"[<\[]/?think[>\]]", re.IGNORECASE)
_END_OF_LOOP = re.compile(r"\{%[-+]?\s*endfor\s*[-+]?%\}(\r?\n)?")
_LONGEST_HEADER = 120
_IF_ASKED = "{% if add_generation_prompt %}"


@rule(Severity.WARNING, FixLevel.RECOMMENDED, formats=ANY_FORMAT)
def generation_prompt_ignored(bundle: Bundle) -> Iterator[Problem]:
    """The chat template ignores `add_generation_prompt`, or opens no reply with it.

    ## What it finds
    Assistant turns have a header, yet a chat renders alike with and without the setting: the
    header is never added, or it is always there. Formats such as `[INST]`, in which the reply
    follows the user's turn directly, need none. Also a prompt that closes the turn which it opened,
    that opens another speaker's turn, or that is left out after a tool's result.

    ## Who is hurt
    Those who chat with the model or tune it. Without the header, it may go on with the user's turn
    instead of answering. With a header that is always there, training texts and their loss masks
    come out wrong.

    ## Example
    ```jinja
    {% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}<|im_end|>{% endfor %}
    ```

    ## Fix
    Makes the header depend on the setting, in every copy of the template, when the sample chats
    then render as before but for that header. Adding a missing header is recommended. Taking one
    away is unsafe, since callers that never set the flag rely on it.
    """
    chats = usable_chats(bundle)
    found = [p for chat in chats for p in (*_ignored(bundle, chat), *_not_open(bundle, chat))]
    yield from found
    if not found and (chat := tool_chat(bundle)) and chat.renderer.claims(Feature.CALLS):
        yield from _ignored_after_result(bundle, chat)


def _not_open(bundle: Bundle, chat: Chat) -> Iterator[Problem]:
    renderer = chat.renderer
    ending = renderer.text_of(ASKED, prompt=True).partition(QUESTION)[2]
    between = renderer.text_of(ANSWERED).partition(QUESTION)[2].partition(ANSWER)[0]
    if _ignores_setting(renderer) or not (ending and between):
        return
    added = ending.removeprefix(renderer.text_of(ASKED).partition(QUESTION)[2]).strip()
    before_user = renderer.text_of(CONTINUED).partition(ANSWER)[2].partition(FOLLOW_UP)[0]
    if closer := _closer(bundle, chat, ending, between):
        predicate = f"ends with {quote(closer)}, which closes the turn"
    elif added and added not in between and before_user.rstrip().endswith(added):
        predicate = "opens a user's turn"
    elif (named := _speakers(added)) and (wanted := _speakers(between)) and not named & wanted:
        predicate = f"opens a turn of {quote(min(named))}, and answers are by {quote(min(wanted))}"
    else:
        return
    yield _wrong_prompt(chat, predicate, QUESTION, ending, between)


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


def _ignored_after_result(bundle: Bundle, chat: Chat) -> Iterator[Problem]:
    renderer, result = chat.renderer, RETURNED[-1].text
    plain, prompted = (renderer.text_of(RETURNED, prompt=p, tools=True) for p in (False, True))
    answered = renderer.text_of((*RETURNED, ANSWERED[-1]), tools=True)
    ending = prompted.partition(result)[2]
    between = answered.partition(result)[2].partition(ANSWER)[0]
    lacks_header = between.startswith(ending) and _missing_header(ending, between)
    if result in plain and ANSWER in answered and plain == prompted and lacks_header:
        evidence = Evidence(result, result + ending, result + between.rstrip(" "))
        yield _problem(chat, "adds no header after a tool's result", evidence, None)
    elif ANSWER in answered and between and (closer := _closer(bundle, chat, ending, between)):
        predicate = f"ends with {quote(closer)} after a tool's result, so no turn is open"
        yield _wrong_prompt(chat, predicate, result, ending, between)


def _ignored(bundle: Bundle, chat: Chat) -> Iterator[Problem]:
    renderer = chat.renderer
    asked, answered = renderer.text_of(ASKED), renderer.text_of(ANSWERED)
    if QUESTION not in asked or ANSWER not in answered or not _ignores_setting(renderer):
        return
    ending = asked.rpartition(QUESTION)[2]
    before, _, closing = answered.rpartition(ANSWER)
    between = before.rpartition(QUESTION)[2]
    if _NAMES_ASSISTANT.search(ending):
        # A task's own wording may name the assistant too, but no reply follows that.
        if _NAMES_ASSISTANT.search(between) and len(ending) <= _LONGEST_HEADER:
            fix = _guarding_fix(bundle, chat) or _trimming_fix(bundle, chat, ending, closing)
            evidence = Evidence(QUESTION, QUESTION + ending, "no header unless it is asked for")
            yield _problem(chat, "always adds the assistant's header", evidence, fix)
    elif header := _missing_header(ending, between):
        fix = _adding_fix(bundle, chat, header)
        evidence = Evidence(QUESTION, QUESTION + ending, QUESTION + between.rstrip(" "))
        yield _problem(chat, "never adds the assistant's header", evidence, fix)


def _ignores_setting(renderer: Renderer) -> bool:
    return renderer.chat(ASKED) == renderer.chat(ASKED, prompt=True)


def _missing_header(ending: str, between: str) -> str:
    """What comes before a reply and not after a question. A last space belongs to the reply."""
    if between.startswith(ending):
        header = _REASONING_MARK.split(between.removeprefix(ending))[0].rstrip(" ")
        return header if header.strip() else ""
    # The chat has an ending of its own, such as a final EOS.
    return between.rstrip(" ") if _NAMES_ASSISTANT.search(between) else ""


def _problem(chat: Chat, predicate: str, evidence: Evidence, fix: Fix | None) -> Problem:
    return Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template {predicate}, whatever add_generation_prompt says",
        evidence=[evidence],
        fix=fix,
        advice="End the chat with the assistant's header only if `add_generation_prompt` is set.",
    )


def _adding_fix(bundle: Bundle, chat: Chat, header: str) -> Fix | None:
    addition = f"{_IF_ASKED}{{{{ {_literal(header)} }}}}{{% endif %}}"
    insertions = {len(body(chat.template.text)): addition}
    new = rewritten(bundle, chat, insertions)
    # The prompt must be how the template itself starts a reply.
    if not chat.renderer.text_of(ANSWERED).startswith(new.text_of(ASKED, prompt=True)):
        return None
    if not _only_adds(header, chat.renderer, new, same_with=False):
        return None
    summary = f"End a chat with {quote(header)} when add_generation_prompt is set."
    return replace(_fix(bundle, chat.template, insertions, summary), level=FixLevel.RECOMMENDED)


def _guarding_fix(bundle: Bundle, chat: Chat) -> Fix | None:
    """For a header that is written after the loop over the messages."""
    text = body(chat.template.text)
    loops = list(_END_OF_LOOP.finditer(text))
    if not loops or loops[-1].end() == len(text):
        return None
    return _removing_fix(bundle, chat, {loops[-1].end(): _IF_ASKED, len(text): "{% endif %}"})


def _trimming_fix(bundle: Bundle, chat: Chat, ending: str, closing: str) -> Fix | None:
    """For a header that comes with each user's turn, after what closes any turn."""
    if not closing or ending == closing or not ending.startswith(closing):
        return None
    header = ending.removeprefix(closing)
    unasked = f"not add_generation_prompt and chat[-{len(header)}:] == {_literal(header)}"
    trim = f"{{% endset %}}{{{{ chat[:-{len(header)}] if {unasked} else chat }}}}"
    return _removing_fix(bundle, chat, {0: "{% set chat %}", len(body(chat.template.text)): trim})


def _removing_fix(bundle: Bundle, chat: Chat, insertions: Insertions) -> Fix | None:
    new = rewritten(bundle, chat, insertions)
    header = new.text_of(ASKED, prompt=True).removeprefix(new.text_of(ASKED))
    before_reply = chat.renderer.text_of(ANSWERED).rpartition(ANSWER)[0]
    opens_reply = _NAMES_ASSISTANT.search(header) and header.strip() in before_reply
    if not opens_reply or not _only_adds(header, chat.renderer, new, same_with=True):
        return None
    summary = f"End a chat with {quote(header)} only when add_generation_prompt is set."
    return _fix(bundle, chat.template, insertions, summary)


def _only_adds(header: str, old: Renderer, new: Renderer, *, same_with: bool) -> bool:
    """Whether the setting now adds just the header, and one of its values renders as before."""
    for turns in (ASKED, ANSWERED, CONTINUED, INSTRUCTED):
        plain, prompted = new.text_of(turns), new.text_of(turns, prompt=True)
        if new.text_of(turns, prompt=same_with) != old.text_of(turns, prompt=same_with):
            return False
        if prompted != plain + header and (prompted != plain or (plain and turns != ANSWERED)):
            return False
    return True


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _fix(bundle: Bundle, template: ChatTemplate, insertions: Insertions, summary: str) -> Fix:
    return Fix(
        title="Make the chat template obey add_generation_prompt",
        summary=summary,
        edits=lambda: edits_to_copies(bundle, template, insertions),
        prove=lambda repaired: ["The sample chats render as before, but for that header."],
    )
