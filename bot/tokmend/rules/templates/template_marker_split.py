import re
from collections.abc import Iterator

from tokmend.rules import Bundle, Evidence, Problem, Severity, counted, quote, rule
from tokmend.rules.templates._usable import usable_chat
from tokmend.tokenizer.chat.markers import markers_in, turn_end
from tokmend.tokenizer.chat.rendering import ANSWER, ANSWERED, Chat
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import base_vocabulary, main_format, pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.tokens import token_table

_BARRED = re.compile(r"[<\[][|｜][^<>\[\]|｜\n\0]{1,40}[|｜][>\]]")
_MARKER = re.compile(_BARRED.pattern + r"|</?[A-Za-z][\w-]{0,40}>|\[/?[A-Z][A-Z_\d]{1,40}\]")
_DECORATION = re.compile(r"[^a-z0-9/]")
_MOST_JUDGED = 32


@rule(Severity.WARNING)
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
    chat = usable_chat(bundle)
    if not chat or not base_vocabulary(bundle):
        return
    if not main_format(bundle).standalone and has_remote_tokenizer(bundle):
        return
    text = "\0".join(chat.renderer.samples())
    whole = list(dict.fromkeys(markers_in(bundle, text)))
    if not (split := _split_markers(bundle, text, whole)):
        return
    namesakes = _namesakes(bundle, split, whole)
    meant = [m for m in split if m in namesakes or _has_whole_siblings(bundle, m, whole)]
    if closer := _plain_turn_end(bundle, chat, split):
        meant = [closer, *meant, *filter(_BARRED.fullmatch, split)]
    if meant:
        yield _problem(
            bundle, chat, sorted(dict.fromkeys(meant), key=lambda m: m not in namesakes), namesakes
        )


def _split_markers(bundle: Bundle, text: str, whole: list[str]) -> list[str]:
    for marker in sorted(whole, key=len, reverse=True):
        text = text.replace(marker, "\0")
    found = list(dict.fromkeys(_MARKER.findall(text)))[:_MOST_JUDGED]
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

    siblings = (each for each in whole if each not in roles or stem(each) == stem(marker))
    return bool(_BARRED.fullmatch(marker)) and any(map(_BARRED.fullmatch, siblings))


def _plain_turn_end(bundle: Bundle, chat: Chat, split: list[str]) -> str | None:
    """The split marker that follows the assistant's text, when no token there can stop it."""
    tail = chat.renderer.text_of(ANSWERED).partition(ANSWER)[2].lstrip()
    return None if turn_end(bundle) else next(filter(tail.startswith, split), None)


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
    )
