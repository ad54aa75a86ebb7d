"""Turn private texts that show a fault into short ones that may be published.

A text is cut down until the fault needs every character that is left. Each of those is then
replaced with a filler, unless the fault needs that very character. So the result describes the
tokenizer, and not the text that led to it.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tokmend.processes.guard import renew_allowance

# Tells for each text whether it shows the fault.
Test = Callable[[Sequence[str]], Sequence[bool]]

# A fault that needs more of a text than this many characters gets no example.
MOST_CHARACTERS_KEPT = 32

_FILLERS = "a0A"
_MOST_EXAMPLES, _MOST_ATTEMPTS = 16, 40
_LONGEST_EXAMPLE = 256
_CUTS_AT_ONCE = 16


class Examples(NamedTuple):
    texts: tuple[str, ...] = ()
    # Whether some text shows a fault for which no example can be made.
    incomplete: bool = False


def distil(private: Sequence[str], shows_fault: Test) -> Examples:
    """Return an example of each distinct fault in these texts."""
    examples: dict[str, None] = {}
    waiting, incomplete = _showing(private, shows_fault), False
    for _ in range(_MOST_ATTEMPTS):
        if not waiting or len(examples) == _MOST_EXAMPLES:
            break
        first = min(waiting, key=len)
        core = _shortest(first, shows_fault)
        if (example := _publishable(core, shows_fault)) is None:
            incomplete = True
        else:
            examples[example] = None
        # One fault must not hide another in the same text, so take it out and look again.
        waiting = [rest for text in waiting if (rest := _without(text, core, example)) != first]
        waiting = _showing(waiting, shows_fault)
    return Examples(tuple(examples), incomplete)


def _showing(texts: Sequence[str], shows_fault: Test) -> list[str]:
    renew_allowance()
    texts = list(dict.fromkeys(filter(None, texts)))
    return [text for text, shows in zip(texts, shows_fault(texts), strict=True) if shows]


def _shortest(text: str, shows_fault: Test) -> str:
    """Cut out ever smaller stretches, until no single character can go."""
    width = max(1, len(text) // 2)
    while width:
        if shorter := _first_cut(text, width, shows_fault):
            text, width = shorter, max(1, min(width, len(shorter) // 2))
        elif len(text) > width * _LONGEST_EXAMPLE:
            break
        else:
            width //= 2
    return text


def _first_cut(text: str, width: int, shows_fault: Test) -> str | None:
    starts = range(0, len(text), width)
    for group in (starts[at : at + _CUTS_AT_ONCE] for at in range(0, len(starts), _CUTS_AT_ONCE)):
        cuts = (text[:start] + text[start + width :] for start in group)
        fair = [cut for cut in cuts if _odd_spacing(cut) <= _odd_spacing(text)]
        if showing := _showing(fair, shows_fault):
            return showing[0]
    return None


def _odd_spacing(text: str) -> set[str]:
    """Loaders often differ on such spaces, so a cut that adds them may show another fault."""
    found = {"start": text[:1].isspace(), "end": text[-1:].isspace(), "double": "  " in text}
    return {kind for kind, present in found.items() if present}


def _publishable(core: str, shows_fault: Test) -> str | None:
    if len(core) > _LONGEST_EXAMPLE:
        return None
    needed = 0
    for place in range(len(core)):
        showing = [] if core[place] == " " else _showing(list(_filled(core, place)), shows_fault)
        if showing:
            core = showing[0]
        else:
            needed += 1
    return core if needed <= MOST_CHARACTERS_KEPT else None


def _filled(text: str, place: int) -> Iterator[str]:
    return (text[:place] + filler + text[place + 1 :] for filler in _FILLERS)


def _without(text: str, core: str, example: str | None) -> str:
    """Take a known fault out of a text: the characters that it needs, or else its whole core."""
    needed = (example or "").strip(_FILLERS)
    if needed and not needed.strip():
        return " ".join(text.split())
    known = needed if needed and needed in text else core
    return text.replace(known, "a" if known != "a" else "b")
