import re
from collections.abc import Iterator

from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Problem, Severity, counted, quote, rule
from tokmend.rules.templates._usable import usable_chats
from tokmend.tokenizer.chat.conversations import ANSWER, ANSWERED, MEDIA, asked_about
from tokmend.tokenizer.chat.markers import (
    BARRED_MARKER,
    MARKER_SHAPE,
    find_markers,
    markers_in,
    turn_end,
)
from tokmend.tokenizer.chat.rendering import Chat
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import base_vocabulary, main_format, pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.processor import media_ids
from tokmend.tokenizer.tokens import token_table

_DECORATION = re.compile(r"[^a-z0-9/]")
_MOST_JUDGED = 32


@rule(Severity.WARNING, formats=ANY_FORMAT)
def template_marker_split(bundle: Bundle) -> Iterator[Problem]:
    """A marker of the chat template is not one token.

    ## What it finds
    A marker such as `<|im_end|>` that encodes to several ids, where it was meant to be one: a
    token has nearly its name, or the template's other markers are tokens, or nothing else ends
    the assistant's turn. Formats with plain-text markers and a real EOS, such as Zephyr's and
    Llama 2's, are left alone.

    ## Who is hurt
    The model gets a prompt unlike those it was trained on. It may write placeholder names, and
    never stop.

    ## Example
    The template writes `<|im_end|>`, and the tokenizer calls that token `<|im-end|>`.

    ## Fix
    None: the author knows which name is right. `tokmend rename` renames a token at its id.
    """
    for chat in usable_chats(bundle):
        is_known = main_format(bundle).standalone or not has_remote_tokenizer(bundle)
        if is_known and base_vocabulary(bundle):
            yield from _problems(bundle, chat)


def _problems(bundle: Bundle, chat: Chat) -> Iterator[Problem]:
    # A text model may carry the template of its multimodal sibling.
    kinds = {setting.purpose for setting in media_ids(bundle)}.intersection(MEDIA)
    with_media = (chat.renderer.text_of(asked_about(kind), prompt=True) for kind in sorted(kinds))
    text = "\0".join((*chat.renderer.samples(), *with_media))
    whole = list(dict.fromkeys(markers_in(bundle, text)))
    if not (split := _split_markers(bundle, text)):
        return
    namesakes = _namesakes(bundle, split, whole)
    meant = [m for m in split if m in namesakes or _has_whole_siblings(bundle, m, whole)]
    if closer := _plain_turn_end(bundle, chat, split):
        meant = [closer, *meant, *filter(BARRED_MARKER.fullmatch, split)]
    if meant:
        yield _problem(
            bundle, chat, sorted(dict.fromkeys(meant), key=lambda m: m not in namesakes), namesakes
        )


def _split_markers(bundle: Bundle, text: str) -> list[str]:
    edges = [edge for at, whole in find_markers(bundle, text) for edge in (at, at + len(whole))]
    rest = "\0".join(text[a:b] for a, b in zip([0, *edges[1::2]], [*edges[::2], None], strict=True))
    found = list(dict.fromkeys(MARKER_SHAPE.findall(rest)))[:_MOST_JUDGED]
    if not found:
        return []  # Spares most repos the load.
    table = token_table(bundle)
    if loaded := pipeline(bundle):
        encoded = {marker: loaded.encode(marker, special=False) for marker in found}
        return [m for m, ids in encoded.items() if len(ids) > 1 and table.id_of(m) not in ids]
    return [marker for marker in found if table.id_of(marker) is None]


def _namesakes(bundle: Bundle, split: list[str], whole: list[str]) -> dict[str, str]:
    """For each marker, a token that differs from it at most in case and punctuation."""
    table = token_table(bundle)
    spare = (token for token in table.added.keys() - whole if not token.isalnum())
    by_letters = {_letters(token): token for token in sorted(spare)}
    alike = {m: m if m in table.base.ids else by_letters.get(_letters(m)) for m in split}
    return {marker: token for marker, token in alike.items() if token and _letters(marker)}


def _letters(token: str) -> str:
    return _DECORATION.sub("", token.lower())


def _has_whole_siblings(bundle: Bundle, marker: str, whole: list[str]) -> bool:
    """BOS and EOS are tokens in plain-text formats too, so they count only by their stem."""
    roles = effective_roles(bundle).values()

    def stem(token: str) -> str:
        return token.partition("_")[0]

    siblings = (token for token in whole if token not in roles or stem(token) == stem(marker))
    return bool(BARRED_MARKER.fullmatch(marker)) and any(map(BARRED_MARKER.fullmatch, siblings))


def _plain_turn_end(bundle: Bundle, chat: Chat, split: list[str]) -> str | None:
    """The split marker that follows the assistant's text, when no token there can stop it."""
    tail = chat.renderer.text_of(ANSWERED).partition(ANSWER)[2].lstrip()
    return None if turn_end(bundle, chat.renderer) else next(filter(tail.startswith, split), None)


def _problem(bundle: Bundle, chat: Chat, markers: list[str], namesakes: dict[str, str]) -> Problem:
    table, loaded = token_table(bundle), pipeline(bundle)

    def evidence(marker: str) -> Evidence:
        wanted = table.id_of(namesakes[marker]) if marker in namesakes else None
        actual = loaded.encode(marker, special=False) if loaded else "several ids"
        return Evidence(marker, actual, "one id" if wanted is None else (wanted,))

    first = markers[0]
    message = f"the chat template's marker {quote(first)} is not one token"
    if len(markers) > 1:
        message += f", like {counted(len(markers) - 1, 'other')}"
    if namesakes.get(first) == first:
        message += "; it is in the vocabulary, but is no added token"
    elif first in namesakes:
        message += f"; the tokenizer has {quote(namesakes[first])}"
    return Problem(
        chat.template.file,
        chat.template.path,
        message,
        count=len(markers),
        evidence=[evidence(marker) for marker in markers],
        advice="Make the template and the tokenizer's added tokens use the same names.",
        explains=["turn-without-stop-token", "template-drops-media"],
    )
