from collections.abc import Iterator
from functools import cache

from tokmend.processes.guard import StepError
from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Loaders, Problem, Severity, counted, rule
from tokmend.tokenizer.byte_tokens import BYTE_PIECES, POSSIBLE_BYTES, SYMBOLS
from tokmend.tokenizer.formats import base_vocabulary, front_end, main_format, working_pipeline
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.tokens import assigned_ids
from tokmend.tokenizer.vocabulary import Vocabulary

_CONTROL = {*range(0x20), 0x7F} - set(b"\t\n\r")
# These lead Syriac, Thaana and N'Ko, private use, and the planes that are nearly empty.
_RARE = _CONTROL | {*range(0xDC, 0xE0), 0xEE, *range(0xF1, 0xF5)}
_BYTES_SHOWN = 6


@rule(Severity.WARNING, formats=ANY_FORMAT)
def incomplete_byte_alphabet(bundle: Bundle) -> Iterator[Problem]:
    """Some bytes have no token, so the characters that hold them are lost.

    ## What it finds
    A byte-level vocabulary without a symbol for each byte, or `byte_fallback` without each
    `<0xNN>` piece. A byte counts only if some text brings it to the model: UTF-8 never uses C0, C1
    or F5 to FF, and a normalizer may remove others. It is a note when only control bytes (other
    than tab and line ends) and the lead bytes of rare characters are lost.

    ## Who is hurt
    Everyone whose text has such a character. It vanishes without an error, or becomes unknown.
    tokenizers 1.0 refuses a file whose byte fallback is incomplete.

    ## Example
    A tokenizer is trained without `initial_alphabet` on text that has no carriage return.

    ## Fix
    None: a new token needs a trained embedding.
    """
    names = main_format(bundle).byte_tokens()
    if not names or not (vocabulary := base_vocabulary(bundle)):
        return
    absent = [byte for byte in POSSIBLE_BYTES if names[byte] not in vocabulary.ids]
    if not absent:
        return
    front = front_end(bundle)
    found = {byte: _lost_character(bundle, vocabulary, front, names, byte) for byte in absent}
    lost = sorted((byte for byte in found if found[byte]), key=lambda byte: byte in _RARE)
    if not lost:
        return
    listed = ", ".join(f"0x{byte:02X}" for byte in lost[:_BYTES_SHOWN])
    listed += ", …" if len(lost) > _BYTES_SHOWN else ""
    minor = lost[0] in _RARE
    yield Problem(
        vocabulary.file,
        vocabulary.path,
        f"there is no token for {counted(len(lost), 'byte')} ({listed}), so "
        f"{'control or rare' if minor else 'some'} characters are lost",
        count=len(lost),
        evidence=list(_evidence(front, f"a{found[lost[0]]}b")) if working_pipeline(bundle) else [],
        advice="Train with all 256 bytes in the alphabet, or add the tokens and train their rows.",
        severity=Severity.NOTE if minor else None,
        breaks=[Loaders("tokenizers", since=(1,))] if names is BYTE_PIECES else [],
        explains=["spaces-lost"] if ord(" ") in lost else [],
        alters=_altered(bundle, names),
    )


def _altered(bundle: Bundle, names: tuple[str, ...]) -> list[Loaders]:
    """Loaders disagree on whether a lost character becomes unknown or vanishes."""
    if names is BYTE_PIECES:
        return [Loaders("transformers", since=(5,))]
    return [] if main_format(bundle).standalone else [Loaders("transformers", slow=True)]


def _lost_character(
    bundle: Bundle, vocabulary: Vocabulary, front: Pipeline, names: tuple[str, ...], byte: int
) -> str | None:
    for character in _characters()[byte]:
        if not main_format(bundle).standalone:
            return character
        if character in assigned_ids(bundle):
            continue
        given = "".join(front.pieces(f"0{character}0"))
        if names is SYMBOLS:
            needed = SYMBOLS[byte] in given
        else:
            needed = character in given and character not in vocabulary.ids
        if needed:
            return character
    return None


@cache
def _characters() -> dict[int, list[str]]:
    """List, for each byte, a few characters whose UTF-8 holds it."""
    found: dict[int, list[str]] = {byte: [] for byte in POSSIBLE_BYTES}
    points = [*range(0x80), *range(0x4E00, 0x4E40), *range(0x3400, 0x3480), *range(0xA9, 0x800, 17)]
    points += [*range(0x905, 0xD800, 0x7F1), *range(0xE000, 0x10000, 0x7F1), 0x1F600]
    for character in map(chr, [*points, *range(0x20000, 0x110000, 0x20000)]):
        for byte in set(character.encode()):
            if len(found[byte]) < 4:
                found[byte].append(character)
    return found


def _evidence(loaded: Pipeline, text: str) -> Iterator[Evidence]:
    try:
        yield Evidence(text, loaded.decode(loaded.encode(text, special=False)), text)
    except StepError:
        return
