from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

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
    token_table,
)
from tokmend.rules.templates._editing import template_fix
from tokmend.rules.templates._usable import judged_chats, renders_of, under_switches
from tokmend.tokenizer.bundle import derived
from tokmend.tokenizer.chat.conversations import (
    ANSWER,
    ANSWERED,
    ASKED,
    CONTINUED,
    QUESTION,
    Conversation,
)
from tokmend.tokenizer.chat.editing.prompts import end_answers_with_eos
from tokmend.tokenizer.chat.markers import call_end, markers_in, shared_start, turn_end
from tokmend.tokenizer.chat.rendering import Chat, Renderer
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.model_kind import may_write_text
from tokmend.tokenizer.stops import eos_id, stop_ids, stop_settings

_ANSWER = "an answer"


@rule(Severity.WARNING, FixLevel.UNSAFE, formats=ANY_FORMAT)
def turn_without_stop_token(bundle: Bundle) -> Iterator[Problem]:
    """The chat template writes no stop token after an assistant's turn.

    ## What it finds
    An answer or a tool call, at the end of a chat or within it, that no token closes. A format in
    which the next turn's header is a stop token is fine. `turn-end-not-stop-token` reports a
    closing token that the configs do not stop on. It is an error for a model with a stop list
    whose template closes no answer at all.

    ## Who is hurt
    A model that is tuned with this template never sees where an answer ends, so it never stops.

    ## Example
    ```jinja
    {% if m.role == 'user' %}[INST]{{ m.content }}[/INST]{% else %}{{ m.content }}{% endif %}
    ```

    ## Fix
    Unsafe: writes `eos_token` after each answer, if the chats otherwise render as before. A model
    that was tuned without it has to be tuned again.
    """
    yield from under_switches(judged_chats(bundle), partial(_problem, bundle))


def _problem(bundle: Bundle, chat: Chat) -> Problem | None:
    renders, renderer = renders_of(bundle, chat), chat.renderer
    if not (renders and may_write_text(bundle) and _stop_tokens(bundle, renderer)):
        return None
    found = [turn for render in renders for turn in _unclosed(bundle, renderer, *render)]
    if not found:
        return None
    subject, evidence = min(found, key=lambda turn: (turn[0] != _ANSWER, len(turn[1].actual)))
    # Only the model's own stop list can tell whether the user's header is meant to stop it.
    is_unsure = not stop_settings(bundle) and "user" in _next_header(bundle, renderer)
    never_stops = stop_settings(bundle) and all(
        any(_unclosed(bundle, renderer, conversation, text))
        for conversation, text in renders
        if conversation.turns in (ANSWERED, CONTINUED)
    )
    severity = Severity.ERROR if subject == _ANSWER and never_stops else None
    return Problem(
        chat.template.file,
        chat.template.path,
        f"the chat template writes no stop token after {subject}",
        evidence=[evidence],
        fix=_fix(bundle, chat) if subject == _ANSWER and not is_unsure else None,
        advice="End each of the assistant's turns with a token that generation stops on.",
        severity=Severity.NOTE if is_unsure else severity,
    )


def _unclosed(
    bundle: Bundle, renderer: Renderer, conversation: Conversation, text: str
) -> Iterator[tuple[str, Evidence]]:
    """The turns that nothing closes, each with its text up to the next message."""
    stops = _stop_tokens(bundle, renderer)
    if _next_header(bundle, renderer) in stops:
        return
    for turn, following in zip_longest(conversation.turns, conversation.turns[1:]):
        last = turn.calls[-1].habitat if turn.calls else turn.text
        if turn.role != "assistant" or last not in text or (following or turn).text not in text:
            continue
        tail = text.rpartition(last)[2].partition(following.text if following else "\0")[0]
        markers = markers_in(bundle, tail)
        if turn.calls:
            # The header of the result may be the stop token, and only a stop list can rule it out.
            closed = not following or (bool(markers) and not stop_settings(bundle))
        else:
            closed = bool(markers) and markers[0] not in _headers(bundle, renderer)
        if not closed and stops.isdisjoint(markers):
            evidence = Evidence(f"a chat with {conversation.name}", last + tail, "a stop token")
            yield "a tool call" if turn.calls else _ANSWER, evidence


@derived
def _stop_tokens(bundle: Bundle, renderer: Renderer) -> set[str | None]:
    """Those that some config stops on, and those that close the template's answers and calls."""
    if bundle.is_lone_template:
        return {renderer.tokens.get("eos_token")}
    if not base_vocabulary(bundle) or not (ids := stop_ids(bundle)):
        return set()
    if end := turn_end(bundle, renderer):
        ids.update(end.closing_ids)
    if end := call_end(bundle, renderer):
        ids.add(end.id)
    return set(map(token_table(bundle).token_of, ids))


def _headers(bundle: Bundle, renderer: Renderer) -> list[str]:
    """The markers that open a user's turn or a reply, and so close nothing."""
    before, _, after = renderer.text_of(ASKED, prompt=True).partition(QUESTION)
    ending = markers_in(bundle, renderer.text_of(ASKED).partition(QUESTION)[2])
    prompted = markers_in(bundle, after)
    return markers_in(bundle, before)[-1:] + prompted[len(shared_start(ending, prompted)) :]


def _next_header(bundle: Bundle, renderer: Renderer) -> str:
    """The header of the user's turn, if it is the first marker after an answer."""
    midway = markers_in(bundle, renderer.text_of(CONTINUED).partition(ANSWER)[2])
    return midway[0] if midway and midway[0] in _headers(bundle, renderer) else ""


def _fix(bundle: Bundle, chat: Chat) -> Fix | None:
    eos = effective_roles(bundle).get("eos_token")
    stops = {stop for setting in stop_settings(bundle)[:1] for stop in setting.ids}
    if not eos or (stops and eos_id(bundle) not in stops):
        return None
    if any(ANSWER + eos in sample for sample in chat.renderer.samples()):
        return None
    return template_fix(
        bundle,
        chat,
        [partial(end_answers_with_eos, eos=eos)],
        title=f"End each answer with {eos}",
        summary=f"Write {quote(eos)} after each of the assistant's answers.",
        level=FixLevel.UNSAFE,
    )
