"""Add tags to a template in its own style, without changing the whitespace that it writes.

mistral.rs deletes `generation` tags before it parses a template, so a new tag never relies on its
own dashes: it gets a line of its own only where a neighbour strips that whitespace anyway.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tokmend.tokenizer.chat.editing.source import Source, Splice, Statement
from tokmend.tokenizer.chat.editing.tracing import Message, Term, Trace, Tracer

_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_INDENTED = re.compile(r"(\A|\n)[^\S\n]+\Z")
# One character of a string literal, which may be an escape.
_CHARACTER = re.compile(r"""\\(?:x..|u....|U.{8}|[0-7]{1,3}|[abfnrtv'"\\])|.""", re.DOTALL)
_PLAIN_LITERAL = re.compile(r"""'[^'"]*'""")
_NOTHING = "{{ '' }}"


class Tag(NamedTuple):
    """What stands between a tag's delimiters."""

    code: str
    is_output: bool = False
    # How many levels deeper than its neighbours it stands on a line of its own.
    depth: int = 0

    def written(self, left: str = "", right: str = "") -> str:
        opening, closing = ("{{", "}}") if self.is_output else ("{%", "%}")
        return f"{opening}{left} {self.code} {right}{closing}"


class Boundary(NamedTuple):
    """A place where tags can go. It spans whitespace that is not written, or an operator."""

    start: int
    end: int
    statement: Statement
    # Within a `{{ }}` tag: the quote of the string that it cuts, or "" between two operands.
    quote: str | None = None


Placement = tuple[Boundary, Sequence[Tag]]


def output(code: str, depth: int = 0) -> Tag:
    return Tag(code, is_output=True, depth=depth)


def literal(text: str) -> str:
    return f"'{text.translate(_ESCAPES)}'"


def before(source: Source, statement: Statement) -> Boundary:
    previous = source.token_before(statement.span.start)
    return Boundary(previous.end if previous else 0, statement.span.start, statement)


def after(source: Source, statement: Statement) -> Boundary:
    end = statement.span.end
    following = source.token_after(end)
    return Boundary(end, following.start if following else end, statement)


def at_start(source: Source, tags: Sequence[Tag]) -> list[Splice]:
    """Put tags before all else, but for a byte order mark."""
    first, text = source.body[0], source.text
    if text.startswith(("{% ", "{{ ", "{# ")) and text.count("\n") > len(tags):
        lines = (*_on_lines(source, tags[:-1], "\n", "-", ""), "\n" + tags[-1].written("-", "-"))
        return [Splice(0, 0, "".join(lines)[1:] + "\n")]
    is_marked = source.text[slice(*first.span)] == "\ufeff"
    return splices(source, (after if is_marked else before)(source, first), tags)


def between_terms(source: Source, first: Term, second: Term) -> Boundary:
    left, right = (source.span_of(term.node, parenthesized=True) for term in (first, second))
    assert left and right
    return Boundary(left.end, right.start, first.statement, quote="")


def within_term(source: Source, term: Term) -> list[Boundary] | None:
    """Return the place before each character of constant text; None for any other term."""
    statement = term.statement
    if statement.is_text:
        return [Boundary(offset, offset, statement) for offset in range(*statement.span)]
    span, value = source.span_of(term.node), getattr(term.node, "value", None)
    if not isinstance(value, str) or span != source.span_of(term.node, parenthesized=True):
        return None
    assert span
    characters = _CHARACTER.finditer(source.text, span.start + 1, span.end - 1)
    quote = source.text[span.start]
    places = [Boundary(found.start(), found.start(), statement, quote) for found in characters]
    return places if len(places) == len(value) else None


def boundaries_at(
    source: Source, tracer: Tracer, trace: Trace, offset: int
) -> Iterator[tuple[Boundary, Message | None]]:
    """Yield the places that the template passes when it has written `offset` characters."""
    for statement in source.statements():
        for (start, end), message in trace.get(statement, ()):
            if start < end == offset:
                yield after(source, statement), message
            elif offset == start < end:
                yield before(source, statement), message
        terms = tracer.terms.get(statement, [])
        for number, term in enumerate(terms):
            for (start, end), message in trace.get(term, ()):
                if offset == start and number:
                    yield between_terms(source, terms[number - 1], term), message
                elif start < offset < end and (places := within_term(source, term)):
                    yield places[offset - start], message


def with_tags(source: Source, placements: Iterable[Placement]) -> str:
    """Return the template with the tags added. Tags at one place keep their order."""
    merged: dict[tuple[int, int], tuple[Boundary, list[Tag]]] = {}
    for boundary, tags in placements:
        merged.setdefault((boundary.start, boundary.end), (boundary, []))[1].extend(tags)
    return source.edited(splice for place in merged.values() for splice in splices(source, *place))


def writing(source: Source, boundary: Boundary, value: str, test: str = "") -> list[Splice]:
    """Make the template write an expression's value at a place, always or when the test holds."""
    start, end, _, quote = boundary
    code = f"{value} if {test} else ''" if test else value
    if quote is None:
        return splices(source, boundary, [output(code)])
    is_constant = bool(_PLAIN_LITERAL.fullmatch(code))
    if quote and is_constant:
        return [Splice(start, end, code[1:-1])]
    term = code if is_constant or code.isidentifier() else f"({code})"
    return [Splice(start, start, f"{quote} + {term} + {quote}" if quote else f" + {term}")]


def splices(source: Source, boundary: Boundary, tags: Sequence[Tag]) -> list[Splice]:
    start, end, statement, quote = boundary
    if quote is None:
        return _between(source, start, end, tags, statement)
    return [Splice(start, end, quote + _cut_output(source, statement, tags) + quote)]


def _cut_output(source: Source, statement: Statement, tags: Sequence[Tag]) -> str:
    """Return what closes a `{{ }}` tag midway, adds the tags, and opens it again."""
    start, end = statement.span
    is_trimmed = source.text.startswith("{{-", start) or source.text[:start].rstrip()[-3:] == "-%}"
    if not is_trimmed or not _begins_line(source, start):
        return " }}" + "".join(tag.written() for tag in tags) + "{{ "
    line = "\n" + _indent(source, start)
    right = "-" if source.text.endswith("-}}", start, end) else ""
    return f" {right}}}}}" + "".join(_on_lines(source, tags, line, "-", right)) + line + "{{- "


def _between(
    source: Source, start: int, end: int, tags: Sequence[Tag], neighbour: Statement
) -> list[Splice]:
    """Put tags into the gap between two tokens, which holds only whitespace that is not written."""
    text, line = source.text, "\n" + _indent(source, neighbour.span.start)
    strips_before = text[end : end + 3] in ("{{-", "{%-", "{#-")
    strips_after = text[max(start - 3, 0) : start] in ("-}}", "-%}", "-#}")
    if strips_before and text[:start] in ("", "\ufeff") and "\n" in text:
        return [Splice(end, end, "".join(_on_lines(source, tags, "\n", "-", ""))[1:] + "\n")]
    if "\n" in text[start:end] and strips_before:
        right = "-" if strips_after else ""
        return [Splice(start, start, "".join(_on_lines(source, tags, line, "-", right)))]
    if "\n" in text[start:end] and strips_after:
        return [Splice(start, start, "".join(_on_lines(source, tags, line, "-", "-")))]
    return _inline(source, start, end, tags)


def _inline(source: Source, start: int, end: int, tags: Sequence[Tag]) -> list[Splice]:
    text, written = source.text, "".join(tag.written() for tag in tags)
    if start == end and not tags[0].is_output and _INDENTED.search(text[max(end - 200, 0) : end]):
        written = _NOTHING + written  # Or lstrip_blocks would take the spaces before it.
    elif start < end and tags[0].is_output:
        written = tags[0].written("-") + "".join(tag.written() for tag in tags[1:])
    if not text.startswith("\n", end) or end + 1 == len(text) or tags[-1].is_output:
        return [Splice(end, end, written)]
    # trim_blocks would take the line break after a block tag.
    if text[end + 1] in " \t":
        return [Splice(end, end, written + _NOTHING)]
    return [Splice(end, end + 1, written + "{{ '\\n' }}")]


def _on_lines(source: Source, tags: Sequence[Tag], line: str, left: str, right: str) -> list[str]:
    indents = re.findall(r"^[ \t]+(?=\{[{%])", source.text, re.MULTILINE)
    step = min(indents, key=len, default="    ")
    return [line + step * tag.depth + tag.written(left, right) for tag in tags]


def _line_start(source: Source, offset: int) -> str:
    return source.text[source.text.rfind("\n", 0, offset) + 1 : offset]


def _begins_line(source: Source, offset: int) -> bool:
    return not _line_start(source, offset).strip()


def _indent(source: Source, offset: int) -> str:
    line = _line_start(source, offset)
    return line[: len(line) - len(line.lstrip())]
