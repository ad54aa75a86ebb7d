"""Render what a template silently drops. It shows no form for that, so each edit decides one."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from jinja2 import nodes

from tokmend.tokenizer.chat.cases import Case, every_case
from tokmend.tokenizer.chat.conversations import (
    ASIDE,
    CALL,
    EXPLAINED,
    INSTRUCTED,
    INSTRUCTION,
    Turn,
    Turns,
)
from tokmend.tokenizer.chat.editing import layout
from tokmend.tokenizer.chat.editing.conditions import settled_conditions
from tokmend.tokenizer.chat.editing.layout import Tag
from tokmend.tokenizer.chat.editing.proof import Expectation, Revision
from tokmend.tokenizer.chat.editing.repairs import revise
from tokmend.tokenizer.chat.editing.rewrites import key_read_by
from tokmend.tokenizer.chat.editing.search import Rewrite
from tokmend.tokenizer.chat.editing.source import Source, Splice
from tokmend.tokenizer.chat.editing.tracing import Tracer
from tokmend.tokenizer.chat.masks import INSIDE, TurnFinder
from tokmend.tokenizer.chat.rendering import Renderer


def keep_system_prompt(renderer: Renderer) -> Revision | None:
    """Put the system prompt before the first question, so that no new marker is needed."""
    if INSTRUCTION in renderer.text_of(INSTRUCTED):
        return None
    expectations = (
        Expectation(case, replace(case, turns=_folded(case.turns)).text)
        for case in every_case(renderer)
        if case.text and case.turns[0].role == "system" and INSTRUCTION not in case.text
    )

    def folded(source: Source) -> Iterator[Rewrite]:
        content = "messages[0].content + '\\n\\n' + messages[1].content"
        test = (
            "messages | length > 1 and messages[0].role == 'system' and messages[1].role == 'user'"
        )
        merged = Tag(
            f"set messages = [{{'role': 'user', 'content': {content}}}] + messages[2:]", depth=1
        )
        tags = [Tag(f"if {test}"), merged, Tag("endif")]
        yield layout.at_start(source, tags)

    decided = "The system prompt opens the first user message, with a blank line after it."
    return revise(renderer, expectations, [folded], decided)


def keep_call_beside_text(renderer: Renderer) -> Revision | None:
    """Render a call whether or not its message has text. That text may still be dropped."""
    expectations = [
        Expectation(case, plain)
        for case in every_case(renderer)
        if case.has_calls and case.text and CALL.habitat not in case.text
        if (plain := _with_calls_shown(case))
    ]
    # Such a template takes any message without content for a call.
    expectations += (
        Expectation(case, case.with_form(content="").text, required=False)
        for case in every_case(renderer)
        if case.has_empty_message and not case.has_calls
    )
    return revise(
        renderer, expectations, [_tests_for_calls], "A call renders when its message has text."
    )


def keep_text_beside_call(renderer: Renderer) -> Revision | None:
    """Write a message's text before its calls."""
    finder = TurnFinder(renderer)
    starts = {
        case: marks.index(INSIDE)
        for case in every_case(renderer)
        if case.turns == EXPLAINED and ASIDE not in case.text and (marks := finder.marks(case))
    }
    expectations = (
        Expectation(case, case.text[:start] + ASIDE + case.text[start:])
        for case, start in starts.items()
    )

    def at_the_start(source: Source) -> Iterator[Rewrite]:
        case, start = next(iter(starts.items()))
        tracer = Tracer(source)
        trace = tracer.trace(case.variables, case.text) or {}
        for boundary, message in layout.boundaries_at(source, tracer, trace, start):
            if message:
                name = message.variable
                yield layout.writing(source, boundary, f"{name}.content or ''")
                for test in (
                    f"{name}.tool_calls and {name}.content",
                    f"loop.first and {name}.content",
                ):
                    yield layout.writing(source, boundary, f"{name}.content", test)

    decided = "The text of a message with tool calls comes directly before its first call."
    return revise(renderer, expectations, [at_the_start], decided)


def _folded(turns: Turns) -> Turns:
    system, question, *rest = turns
    return (Turn("user", f"{system.text}\n\n{question.text}"), *rest)


def _with_calls_shown(case: Case) -> Callable[[str], bool] | None:
    """Return a test for the chat as it renders with null content, with or without its text."""
    silent = (turn._replace(text="") if turn.calls else turn for turn in case.turns)
    plain = replace(case, turns=tuple(silent)).with_form(content=None).text
    return (lambda text: text.replace(ASIDE, "") == plain) if CALL.habitat in plain else None


def _tests_for_calls(source: Source) -> Iterator[Rewrite]:
    """Ask whether a message has calls wherever the template asks whether it lacks content."""
    splices = []
    for test in source.tree.find_all((nodes.Test, nodes.Not)):
        read = test.node  # type: ignore[attr-defined]
        if isinstance(read, nodes.Filter) and read.name == "default":
            read = read.node
        if key_read_by(read) != "content" or getattr(test, "name", "none") != "none":
            continue
        parent = source.parent_of(test)
        # Jinja reads `is not none` as one expression.
        is_negated = isinstance(parent, nodes.Not) and not source.span_of(test)
        span = source.span_of(parent if is_negated and parent else test)
        message = next(read.find_all(nodes.Name), None)
        if span and message:
            splices.append(
                Splice(*span, f"{'not ' if is_negated else ''}{message.name}.tool_calls")
            )
    for node, rewrite in settled_conditions(source):
        if "content" in source.text_of(node) and not rewrite[0].text:
            yield rewrite
    yield from ([splice] for splice in splices)
    yield splices
