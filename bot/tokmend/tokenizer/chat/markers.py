"""The tokens that a chat template writes around the messages."""

import re
from dataclasses import dataclass
from itertools import takewhile

from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.chat.rendering import ANSWER, ANSWERED, CONTINUED, QUESTION, default_chat
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.tokens import config_added_tokens, pipeline_added_tokens, token_table


@dataclass(frozen=True, slots=True)
class TurnEnd:
    """How the default template closes an assistant's turn."""

    token: str
    id: int
    # Of every token that closes the turn, as in `</answer><|end|>`. Any of them may be the stop.
    closing_ids: tuple[int, ...]
    # The end of the rendered chat, from the assistant's text on.
    text: str


def markers_in(bundle: Bundle, text: str) -> list[str]:
    """The added and role tokens in a text, in order. Tokens of whitespace are no markers."""
    if not base_vocabulary(bundle):
        return []
    table = token_table(bundle)
    named = [*effective_roles(bundle).values(), *table.appended]
    present = {token for token in (*table.added, *named) if token in text and token.strip()}
    longest_first = sorted(present, key=len, reverse=True)
    return re.findall("|".join(map(re.escape, longest_first)), text) if present else []


@derived
def turn_end(bundle: Bundle) -> TurnEnd | None:
    """None without a template, or if no token with an id closes the turn."""
    chat = default_chat(bundle)
    before, found, tail = (chat.renderer.text_of(ANSWERED) if chat else "").rpartition(ANSWER)
    if not (chat and found and (last := markers_in(bundle, tail))):
        return None
    # What follows only the chat's last turn, such as a final EOS, does not close each turn.
    midway = markers_in(bundle, chat.renderer.text_of(CONTINUED).rpartition(ANSWER)[2])
    closing = [
        a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(last, midway, strict=False))
    ]
    if not closing and last[0] in markers_in(bundle, before.rpartition(QUESTION)[2]):
        return None  # The header of another reply.
    closing = closing or last
    # A plain token such as `</answer>` may come before the one that is meant to stop.
    token = next((each for each in closing if _is_special(bundle, each)), closing[0])
    table = token_table(bundle)
    if (token_id := table.id_of(token)) is None:
        return None
    ids = tuple(i for i in map(table.id_of, closing) if i is not None)
    return TurnEnd(token, token_id, ids, ANSWER + tail)


def _is_special(bundle: Bundle, token: str) -> bool:
    entries = (*pipeline_added_tokens(bundle), *config_added_tokens(bundle))
    return any(entry.content == token and entry.flag("special") for entry in entries)
