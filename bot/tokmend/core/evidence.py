"""Cut evidence to size, and lay it out for the terminal, the reports and pull requests."""

from typing import NamedTuple

from tokmend.core.findings import Evidence
from tokmend.core.text import printable, quote, shared_length, shorten, show_value

_CONTEXT_IDS = 6
_CONTEXT_CHARACTERS = 40
_SHOWN_IDS = 24
_STORED_IDS = 200


def bounded(evidence: Evidence) -> Evidence:
    """Return the evidence at a size that can be sent and stored."""

    def side(value: tuple[int, ...] | str) -> tuple[int, ...] | str:
        return storable(value) if isinstance(value, str) else tuple(value[:_STORED_IDS])

    expected = None if evidence.expected is None else side(evidence.expected)
    text, actual = storable(evidence.text), side(evidence.actual)
    return Evidence(text, actual, expected, evidence.loader, evidence.observed)


def storable(text: str) -> str:
    """Shorten a text, and escape lone surrogates, which can be neither sent nor stored."""
    return shorten(text, 1000).encode(errors="backslashreplace").decode()


class Line(NamedTuple):
    """A label and a value in three parts. The middle one differs from the other side's."""

    label: str
    before: str
    differing: str = ""
    after: str = ""

    @property
    def value(self) -> str:
        return self.before + self.differing + self.after


def evidence_lines(evidence: Evidence, labels: tuple[str, str] = ("gets", "wants")) -> list[Line]:
    """Lay out a text, what it gets and what it should get. A failed loader is one line."""
    actual, expected = evidence.actual, evidence.expected
    loader = printable(evidence.loader or "")
    if loader and not evidence.text and expected is None:
        return [Line("loader", f"{loader} fails: {show_value(actual)}")]
    text = Line("text", quote(evidence.text, 160) + (loader and f" under {loader}"))
    if expected is None:
        return [text, Line(labels[0], show_value(actual))]
    return [text, _side(labels[0], actual, expected), _side(labels[1], expected, actual)]


def _side(label: str, own: tuple[int, ...] | str, other: tuple[int, ...] | str) -> Line:
    """Show one side's value. A long one is cut, but never where the two sides part."""
    start = shared_length(own, other)
    if isinstance(own, str) and start > 2 * _CONTEXT_CHARACTERS:
        own = f"…{own[start - _CONTEXT_CHARACTERS :]}"
    if isinstance(own, str) or isinstance(other, str):
        return Line(label, show_value(own))
    end = len(own) - shared_length(own[start:][::-1], other[start:][::-1])
    first = max(start - _CONTEXT_IDS, 0) if max(len(own), len(other)) > _SHOWN_IDS else 0
    last = min(first + _SHOWN_IDS, len(own))
    words = [f"{number}, " for number in own[first:last]]
    if words and last == len(own):
        words[-1] = words[-1].removesuffix(", ")
    before, middle, after = (
        "".join(words[low - first : high - first])
        for low, high in ((first, start), (start, end), (end, len(own)))
    )
    marked = middle.removesuffix(", ")
    after = middle[len(marked) :] + after + ("]" if last == len(own) else f"… {len(own):,} ids]")
    return Line(label, f"[{'…, ' if first else ''}{before}", marked, after)
