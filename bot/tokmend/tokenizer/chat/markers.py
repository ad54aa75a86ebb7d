"""The tokens that a chat template writes around the messages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.chat.conversations import (
    ANSWER,
    ANSWERED,
    CALL,
    CALLED,
    CONTINUED,
    PARALLEL,
    QUESTION,
    RETURNED,
    Feature,
)
from tokmend.tokenizer.chat.rendering import Renderer, default_chat
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.tokens import config_added_tokens, pipeline_added_tokens, token_table

BARRED_MARKER = re.compile(r"[<\[][|｜][^<>\[\]|｜\n\0]{1,40}[|｜][>\]]")
# What looks like a marker, whether or not it is a token.
MARKER_SHAPE = re.compile(
    BARRED_MARKER.pattern + r"|</?[A-Za-z][\w-]{0,40}>|\[/?[A-Z][A-Z_\d]{1,40}\]"
)
NAMES_ASSISTANT = re.compile(r"assistant|model|bot|response|gpt|\bai\b", re.IGNORECASE)
# With no tokens to go by, anything in brackets may be one.
_BRACKETED = re.compile(r"<[^<>\s]{1,40}>|\[[^\[\]\s]{1,40}[\[\]]")


@dataclass(frozen=True, slots=True)
class TurnEnd:
    """How a template closes an assistant's turn."""

    token: str
    id: int
    # Of every token that closes the turn, as in `</answer><|end|>`. Any of them may be the stop.
    closing_ids: tuple[int, ...]
    # The end of the rendered chat, from the assistant's text on.
    text: str


def find_markers(bundle: Bundle, text: str) -> Iterator[tuple[int, str]]:
    """The added and role tokens in a text, with their offsets. Whitespace is no marker.

    The cost grows with the text alone, which an alternation of all the tokens would not give.
    """
    if bundle.is_lone_template:
        yield from ((found.start(), found[0]) for found in _BRACKETED.finditer(text))
        return
    tokens, lengths = _markers(bundle)
    end = 0
    for first in re.finditer(f"[{re.escape(''.join(lengths))}]" if tokens else "(?!)", text):
        start = first.start()
        pieces = (text[start : start + length] for length in lengths[first[0]])
        if start >= end and (marker := next(filter(tokens.__contains__, pieces), None)):
            end = start + len(marker)
            yield start, marker


def markers_in(bundle: Bundle, text: str) -> list[str]:
    return [marker for _, marker in find_markers(bundle, text)]


def shared_start(first: list[str], second: list[str]) -> list[str]:
    """The markers with which both lists begin."""
    pairs = zip(first, second, strict=False)
    return [marker for marker, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


@derived
def _markers(bundle: Bundle) -> tuple[set[str], dict[str, list[int]]]:
    """With the lengths that they have, by first character and the longest first."""
    if not base_vocabulary(bundle):
        return set(), {}
    table = token_table(bundle)
    tokens = set(
        filter(str.strip, (*table.added, *table.appended, *effective_roles(bundle).values()))
    )
    lengths = defaultdict(set)
    for token in tokens:
        lengths[token[0]].add(len(token))
    return tokens, {first: sorted(found, reverse=True) for first, found in sorted(lengths.items())}


@derived
def turn_end(bundle: Bundle, renderer: Renderer | None = None) -> TurnEnd | None:
    """Of the default template, unless another is given. None if no token closes the turn."""
    if renderer is None:
        chat = default_chat(bundle)
        return turn_end(bundle, chat.renderer) if chat else None
    if bundle.is_lone_template:
        return None
    before, found, tail = renderer.text_of(ANSWERED).rpartition(ANSWER)
    if not (found and (last := markers_in(bundle, tail))):
        return None
    # What follows only the chat's last turn, such as a final EOS, does not close each turn.
    midway = markers_in(bundle, renderer.text_of(CONTINUED).rpartition(ANSWER)[2])
    closing = shared_start(last, midway)
    if not closing and last[0] in markers_in(bundle, before.rpartition(QUESTION)[2]):
        return None  # The header of another reply.
    closing, special = closing or last, _special_tokens(bundle)
    # A plain token such as `</answer>` may come before the one that is meant to stop.
    token = next(filter(special.__contains__, closing), closing[0])
    table = token_table(bundle)
    if (token_id := table.id_of(token)) is None:
        return None
    ids = tuple(i for i in map(table.id_of, closing) if i is not None)
    return TurnEnd(token, token_id, ids, ANSWER + tail)


def call_end(bundle: Bundle, renderer: Renderer) -> TurnEnd | None:
    """Return how a turn of tool calls is closed, if a special token does that."""
    if bundle.is_lone_template or not renderer.claims(Feature.CALLS):
        return None
    # Some templates close the turn only after a second call.
    turns, last_word = PARALLEL[:2], PARALLEL[1].calls[-1].habitat
    if last_word not in renderer.text_of(turns, tools=True):
        turns, last_word = CALLED, CALL.habitat
    lead, found, tail = renderer.text_of(turns, tools=True).rpartition(last_word)
    midway = renderer.text_of((*turns, RETURNED[-1]), tools=True).rpartition(last_word)[2]
    closing = shared_start(markers_in(bundle, tail), markers_in(bundle, midway))
    if not (found and closing and closing[-1] in _special_tokens(bundle)):
        return None
    # A tag such as `</tool_call>` also stands between the calls of one turn, which must go on.
    between = lead.partition(CALL.habitat)[2]
    if closing[-1] in between and not NAMES_ASSISTANT.search(between):
        return None
    ids = [token_table(bundle).id_of(token) for token in closing]
    # The stop token may be the header of the result, which a chat's end does not show.
    ids += map(
        token_table(bundle).id_of, markers_in(bundle, midway.partition(RETURNED[-1].text)[0])
    )
    if (token_id := ids[len(closing) - 1]) is None:
        return None
    known = tuple(found_id for found_id in ids if found_id is not None)
    return TurnEnd(closing[-1], token_id, known, last_word + tail)


def _special_tokens(bundle: Bundle) -> set[str]:
    entries = (*pipeline_added_tokens(bundle), *config_added_tokens(bundle))
    return {entry.content for entry in entries if entry.flag("special")}
