"""The tokens that a chat template writes around the messages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.chat.conversations import ANSWER, ANSWERED, CONTINUED, QUESTION
from tokmend.tokenizer.chat.rendering import Renderer, default_chat
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.tokens import config_added_tokens, pipeline_added_tokens, token_table

BARRED_MARKER = re.compile(r"[<\[][|｜][^<>\[\]|｜\n\0]{1,40}[|｜][>\]]")
# What looks like a marker, whether or not it is a token.
MARKER_SHAPE = re.compile(
    BARRED_MARKER.pattern + r"|</?[A-Za-z][\w-]{0,40}>|\[/?[A-Z][A-Z_\d]{1,40}\]"
)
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
    closing = closing or last
    entries = (*pipeline_added_tokens(bundle), *config_added_tokens(bundle))
    special = {entry.content for entry in entries if entry.flag("special")}
    # A plain token such as `</answer>` may come before the one that is meant to stop.
    token = next(filter(special.__contains__, closing), closing[0])
    table = token_table(bundle)
    if (token_id := table.id_of(token)) is None:
        return None
    ids = tuple(i for i in map(table.id_of, closing) if i is not None)
    return TurnEnd(token, token_id, ids, ANSWER + tail)
