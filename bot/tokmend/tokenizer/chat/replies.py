"""What a template writes within an assistant's turn, which a server's parser has to see."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.chat.cases import Case
from tokmend.tokenizer.chat.conversations import (
    ANSWER,
    ANSWERED,
    CALLED,
    PARALLEL,
    REASONED,
    REASONED_CALL,
    THOUGHT,
    Turns,
)
from tokmend.tokenizer.chat.markers import find_markers, markers_in, turn_end
from tokmend.tokenizer.chat.masks import INSIDE, MARKER, TurnFinder
from tokmend.tokenizer.chat.rendering import Renderer, default_chat, tool_chat
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.steps import steps
from tokmend.tokenizer.stops import stop_ids
from tokmend.tokenizer.tokens import token_table


class ReplyMarkers(NamedTuple):
    """The markers around reasoning and around tool calls, in the order of writing."""

    reasoning: tuple[str, ...]
    tool_calls: tuple[str, ...]


def turn_finder(bundle: Bundle, renderer: Renderer) -> TurnFinder:
    """Return the finder of a template's turns, which knows on what this repo's model stops."""
    stops = {renderer.tokens.get("eos_token")}
    if bundle.is_lone_template or not base_vocabulary(bundle):
        return TurnFinder(renderer, frozenset(filter(None, stops)))
    end = turn_end(bundle, renderer)
    stops.add(end.token if end else None)
    with suppress(UnreadableError):
        stops.update(map(token_table(bundle).token_of, stop_ids(bundle)))
    return TurnFinder(
        renderer, frozenset(filter(None, stops)), trims_offsets=_trims_offsets(bundle)
    )


def reply_markers(bundle: Bundle, finder: TurnFinder) -> ReplyMarkers:
    """Return the markers that only a turn with reasoning has, and only one with calls."""

    def markers_of(text: str) -> list[str]:
        tokens = {} if bundle.is_lone_template else dict(find_markers(bundle, text))
        shaped = {found.start(): found[0] for found in MARKER.finditer(text) if "=" not in found[0]}
        return [marker for _, marker in sorted((shaped | tokens).items())]

    renderer = finder.renderer
    reasoning: dict[str, None] = {}
    for variant in renderer.variants:
        for turns in (REASONED, REASONED_CALL[:2]):
            before, is_shown, after = _case(variant, turns).text.partition(THOUGHT)
            if is_shown:
                around = (*markers_of(before[-60:])[-1:], *markers_of(after)[:1])
                reasoning |= dict.fromkeys(around)
    reply = _reply(finder, ANSWERED)
    answer = markers_of(reply)
    calls = [
        marker for turns in (CALLED, PARALLEL[:2]) for marker in markers_of(_reply(finder, turns))
    ]
    closers = {*finder.stops, *markers_of(reply.partition(ANSWER)[2])[-1:]}
    return ReplyMarkers(
        tuple(marker for marker in reasoning if marker not in closers),
        tuple(
            marker
            for marker in dict.fromkeys(calls)
            if marker not in {*answer, *closers, *reasoning}
        ),
    )


def parser_tokens(bundle: Bundle) -> Iterator[str]:
    """Yield the added tokens that mark reasoning or a tool call. Decoding must not drop them."""
    chats = {chat.template.text: chat for chat in (default_chat(bundle), tool_chat(bundle)) if chat}
    found: dict[str, None] = {}
    for chat in () if bundle.is_lone_template else chats.values():
        markers = reply_markers(bundle, turn_finder(bundle, chat.renderer))
        found |= dict.fromkeys((*markers.reasoning, *markers.tool_calls))
    yield from (marker for marker in found if markers_in(bundle, marker) == [marker])


def _case(renderer: Renderer, turns: Turns) -> Case:
    case = Case(renderer, "", turns, prompt=False)
    if case.has_calls:
        return replace(case, tools=True, form=renderer.call_form)
    return case if case.text else replace(case, tools=True)


def _reply(finder: TurnFinder, turns: Turns) -> str:
    case = _case(finder.renderer, turns)
    marks = finder.marks(case) or ""
    return case.text[marks.find(INSIDE) : marks.rfind(INSIDE) + 1] if INSIDE in marks else ""


def _trims_offsets(bundle: Bundle) -> bool:
    return any(step.get("trim_offsets") is True for _, step in steps(bundle, "post_processor"))
