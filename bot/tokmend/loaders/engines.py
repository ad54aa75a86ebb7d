"""Compare another template engine with transformers' Jinja, and find the tag at fault."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import LoaderError, Rendered
from tokmend.loaders.backend import Backend
from tokmend.loaders.backends import backend_of
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.chat.cases import claimed_cases
from tokmend.tokenizer.chat.conversations import Conversation
from tokmend.tokenizer.chat.editing.proof import Revised
from tokmend.tokenizer.chat.rendering import Renderer
from tokmend.tokenizer.chat.sandbox import TODAY, program

# The expression of each tag that has one, as the last group.
_EXPRESSION = re.compile(
    r"\{#.*?#\}|\{\{[-+]?(?P<shown>.{1,4000}?)[-+]?\}\}|"
    r"\{%[-+]?\s*(?:(?:el)?if\b|for\b[^%]{1,200}?\bin\b|set\b[^=%]{1,200}=)"
    r"(?P<used>.{1,4000}?)[-+]?%\}",
    re.S,
)
_NOW = re.compile(r"\bstrftime_now\((\"[^\"\\]*\"|'[^'\\]*')\)")


@dataclass(frozen=True)
class Mismatch:
    conversation: Conversation
    expected: str
    actual: Rendered
    # The tag with which the engines begin to differ, and its offset in the template.
    tag: str
    offset: int | None


def has_engine(runtime: Runtime) -> bool:
    """Tell whether a library renders chat templates with an engine of its own."""
    return type(backend_of(runtime)).render is not Backend.render


def find_mismatch(runtime: Runtime, renderer: Renderer) -> Mismatch | None:
    """Find the first conversation that the engine fails on, or else renders differently."""
    works = [chat for chat, rendered in renderer.claimed() if isinstance(rendered, str)]
    chats = [renderer.variables(chat.turns, prompt=chat.prompt, tools=chat.tools) for chat in works]
    found = {n: pair for n, pair in enumerate(_compare(runtime, renderer.text, chats)) if pair}
    if not found:
        return None
    first = min(found, key=lambda n: found[n][1].error is None)
    conversation, variables, (expected, actual) = works[first], chats[first], found[first]
    tags = [tag for tag in _EXPRESSION.finditer(renderer.text) if tag.lastgroup]

    def differs(kept: int) -> bool:
        (pair,) = _compare(runtime, _blanked(renderer.text, tags[kept:]), [variables])
        return pair is not None and (pair[1].error is None) == (actual.error is None)

    # With every expression blanked, only the syntax or the whitespace is left to be at fault.
    kept = bisect_left(range(len(tags)), True, key=differs)
    tag = tags[kept - 1] if kept else None
    return Mismatch(conversation, expected, actual, tag[0] if tag else "", tag and tag.start())


def prove_on_engines(runtimes: Sequence[Runtime], revised: Sequence[Revised]) -> Iterator[str]:
    """Refuse an edit of templates that spoils a chat on another engine. Yield what was shown."""
    for runtime in filter(has_engine, runtimes):
        for done in revised:
            renderer = done.chat.renderer
            cases = [
                case
                for variant in renderer.variants
                for case in claimed_cases(variant)
                if case.text
            ]
            chats = [case.variables for case in cases]
            before, after = (
                _compare(runtime, text, chats) for text in (renderer.text, done.revision.text)
            )
            for case, was, now in zip(cases, before, after, strict=True):
                if now and (not was or (now[1].error and not was[1].error)):
                    fault = f"fail ({now[1].error})" if now[1].error else "write another text"
                    raise RefusedError(f"{runtime.spec} would {fault} on {case}")
        yield f"{runtime.spec} still renders each test chat that it rendered."


def _compare(
    runtime: Runtime, text: str, chats: Sequence[dict[str, Any]]
) -> list[tuple[str, Rendered] | None]:
    """Return what Jinja and the engine give for each chat, where Jinja works and they differ."""
    renew_allowance()
    # Each engine would write the day of the check.
    text = _NOW.sub(lambda call: TODAY.strftime(call[1]), text)
    backend = backend_of(runtime)
    try:
        theirs = backend.render(runtime, [(text, variables) for variables in chats])
    except LoaderError as error:
        theirs = [Rendered(error=str(error))] * len(chats)
    pairs = zip(map(program(text).render, chats), theirs, strict=True)
    return [
        (own, other) if isinstance(own, str) and not backend.renders_alike(other, own) else None
        for own, other in pairs
    ]


def _blanked(text: str, tags: Sequence[re.Match[str]]) -> str:
    for tag in reversed(tags):
        start, end = tag.span(tag.lastgroup or 0)
        text = f"{text[:start]} '' {text[end:]}"
    return text
