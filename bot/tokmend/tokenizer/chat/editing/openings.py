"""Write into a past turn what its prompt had and its history lacks, such as `<think>`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from jinja2 import nodes

from tokmend.core.text import shared_length
from tokmend.tokenizer.chat.editing import layout
from tokmend.tokenizer.chat.editing.capturing import switch_test
from tokmend.tokenizer.chat.editing.layout import literal
from tokmend.tokenizer.chat.editing.source import Source, Splice
from tokmend.tokenizer.chat.editing.tracing import Message, Tracer
from tokmend.tokenizer.chat.history import Rewriting
from tokmend.tokenizer.chat.masks import MARKER
from tokmend.tokenizer.chat.rendering import REASONING_KEYS, Renderer
from tokmend.tokenizer.chat.sandbox import program

_MOST_GAPS, _LONGEST_GAP, _LONGEST_MARKER = 4, 80, 42
_THINK = "<think>"


class _Gap(NamedTuple):
    """What is missing from a past turn, between which markers."""

    missing: str
    marker_before: str
    marker_after: str
    # The end of `missing`, if the prompt leaves its reasoning open and the turn does not close it.
    added_closer: str


def restored_openings(
    source: Source, renderer: Renderer, found: Sequence[Rewriting]
) -> Iterator[str]:
    """Yield candidate texts of the template."""
    places: dict[_Gap, list[tuple[int, Rewriting]]] = defaultdict(list)
    for rewriting in found:
        if rewriting.is_prompt and (located := _gap(renderer, rewriting)):
            places[located[1]].append((located[0], rewriting))
    tracer, settings = Tracer(source), {variant.setting for variant in renderer.variants}
    for gap, group in list(places.items())[:_MOST_GAPS]:
        wanted = {rewriting.case.renderer.setting for _, rewriting in group}
        switches = switch_test(wanted, settings - wanted) if settings != wanted else None
        examples = {
            rewriting.case.has_calls: (offset, rewriting) for offset, rewriting in reversed(group)
        }
        for test in filter(lambda test: test is not None, ("", switches)):
            if gap.marker_before and gap.marker_after:
                yield source.edited(_in_strings(source, gap, test or ""))
            for offset, rewriting in examples.values():
                trace = tracer.trace(rewriting.case.variables, rewriting.text) or {}
                for boundary, message in layout.boundaries_at(source, tracer, trace, offset):
                    for value, guard in _writings(source, gap, message):
                        tests = " and ".join(filter(None, (guard, test)))
                        yield source.edited(layout.writing(source, boundary, value, tests))


@lru_cache(maxsize=256)
def closer_of(template: str, marker: str) -> str:
    """Return the marker that ends the reasoning which `marker` opens, if it opens any."""
    is_reasoning = re.search("think|reason|thought", marker, re.IGNORECASE)
    if not is_reasoning or re.search("/|end", marker, re.IGNORECASE):
        return ""
    slashed = f"{marker[0]}/{marker[1:]}"
    names = (slashed, marker.replace("START", "END"), re.sub("start|begin", "end", marker))
    known = (name for name in names if name != marker and name in template)
    return next(known, "" if "|" in marker else slashed)


def _writings(source: Source, gap: _Gap, message: Message | None) -> Iterator[tuple[str, str]]:
    """Yield each expression that may fill the gap, with a test of when it does."""
    guards = list(_guards(source, message.variable)) if message else [""]
    yield from ((literal(gap.missing), guard) for guard in guards)
    if not message or not gap.missing.startswith(_THINK):
        return
    # An answer may come back with its tags, or with the closing one alone.
    content = f"({message.variable}.content or '')"
    opening = literal(gap.missing.removesuffix(gap.added_closer))
    value = f"({opening} if {content}[:{len(_THINK)}] != '{_THINK}' else '')"
    if gap.added_closer:
        closer = literal(gap.added_closer)
        value += f" + ({closer} if {closer} not in {content} else '')"
    yield from ((value, guard) for guard in guards if guard != "loop.first")


def _guards(source: Source, variable: str) -> Iterator[str]:
    """Yield tests for the turns that lack the text, the simplest first."""
    yield from ("", "loop.first", is_assistant := f"{variable}.role == 'assistant'")
    words = program(source.text).words
    if fields := [f"{variable}.{key}" for key in REASONING_KEYS if key in words]:
        has_none = f"not ({' or '.join(fields)})" if len(fields) > 1 else f"not {fields[0]}"
        yield from (has_none, f"{is_assistant} and {has_none}")


def _in_strings(source: Source, gap: _Gap, test: str) -> Iterator[Splice]:
    """Edit each string of the loop that has both markers, as it may pass through variables."""
    pair = gap.marker_before + gap.marker_after
    for node in source.tree.find_all(nodes.Const):
        span = source.span_of(node)
        in_loop = any(isinstance(outer, nodes.For) for outer in source.ancestors_of(node))
        if span and in_loop and isinstance(node.value, str) and pair in node.value:
            filled = gap.marker_before + gap.missing + gap.marker_after
            longer = literal(node.value.replace(pair, filled))
            yield Splice(
                *span, f"({longer} if {test} else {source.text_of(node)})" if test else longer
            )


def _gap(renderer: Renderer, rewriting: Rewriting) -> tuple[int, _Gap] | None:
    """Return where a past turn lacks the end of its prompt, and what to write there."""
    text, prompt = rewriting.text, rewriting.earlier
    offset = shared_length(text, prompt)
    markers = list(MARKER.finditer(prompt, max(offset - _LONGEST_MARKER, 0)))
    offset = next(
        (found.start() for found in markers if found.start() < offset < found.end()), offset
    )
    missing = prompt[offset:]
    foreign = (
        *(part for turn in rewriting.case.turns for part in turn.texts),
        *renderer.tokens.values(),
    )
    if len(missing) > _LONGEST_GAP or any(part in missing for part in foreign):
        return None
    closer = closer_of(renderer.text, markers[-1][0]) if markers else ""
    added = "" if text.startswith(closer, offset) else closer
    before = next((found[0] for found in markers if found.end() == offset), "")
    after = MARKER.match(text, offset)
    return offset, _Gap(missing + added, before, after[0] if after else "", added)
